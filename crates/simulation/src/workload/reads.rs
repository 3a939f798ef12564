//! Every way to read, each noted in the history.

use chunks::{Extent, Piece};
use master::{
    ByteRange, CallKind, ListQuery, MasterError, Object, Reading, Selected, Selection, TrashVersion, VersionId, Which,
};

use super::{Client, FAMILIES, Outcome, any_key, bucket, is_versioned, key_of, name, prefix, rest, unavailable};
use crate::model::{KEYS, Key, Sight, Value};
use crate::world::{self, chance};

/// A family, a key in it, and which of its objects.
pub type Address = (usize, Key, Which);

pub struct Found {
    pub object: Object,
    pub value: Value,
    pub extents: Vec<Extent>,
    pub pieces: Vec<Piece>,
}

fn everything_in(family: usize) -> ListQuery {
    ListQuery { prefix: prefix(family), limit: 10_000, ..ListQuery::default() }
}

fn unless_absent(reading: Outcome<Reading>) -> Outcome<Option<Reading>> {
    match reading {
        Err(MasterError::NoSuchKey | MasterError::NoSuchVersion | MasterError::Deleted(_)) => Ok(None),
        reading => reading.map(Some),
    }
}

impl Client {
    fn instant(&self) -> u64 {
        self.stage.history.lock().instant()
    }

    /// Also gives the instants between which it was answered.
    async fn timed<T>(&self, answer: impl Future<Output = T>) -> (T, (u64, u64)) {
        let began = self.instant();
        (self.hear(answer).await, (began, self.instant()))
    }

    /// A slow client takes so long that its shards are moved and collected meanwhile.
    async fn download(&self, size: u64, selected: Selected, since: u64, is_slow: bool) -> Outcome<Value> {
        let stage = &self.stage;
        let is_settled = !stage.history.lock().has_had_stand_in_since(since);
        let (_in_use, mut bytes) = (is_settled.then(|| stage.inspector.begin_use(&selected.pieces)), Vec::new());
        // The pin is kept here, so that it outlasts `_in_use`.
        let (pin, store) = (selected.pin, self.store()?);
        let outcome = self.hear(async {
            let mut download = store.chunks.download(selected.pieces, Some(Box::new(())))?;
            while let Some(next) = download.next().await? {
                bytes.extend_from_slice(&next);
                if is_slow && chance(30) {
                    rest(1500).await;
                }
            }
            Ok::<_, chunks::ReadError>(())
        });
        let outcome = outcome.await;
        drop((_in_use, pin));
        let value = stage.contents.lock().recognise(size, selected.bytes.start, &bytes);
        let value = value.unwrap_or_else(|| world::fail("a read gave bytes that nobody wrote"));
        match outcome {
            Ok(()) if bytes.len() as u64 == selected.bytes.end - selected.bytes.start => Ok(value),
            Ok(()) => world::fail("a body is short, and looks whole"),
            Err(error)
                if is_settled && stage.damage.lock().allows_reading(self.life.machine, stage.scenario.nodes == 1) =>
            {
                world::fail(format!("with no more drives impaired than there is parity, {error}"))
            }
            Err(error) => Err(unavailable(error)),
        }
    }

    pub async fn get(&self, family: usize, key: Key, which: Which, is_slow: bool) -> Outcome<Option<Found>> {
        let (reading, span) =
            self.timed(self.namespace()?.read(&name(family, key), which, Selection::Whole, true)).await;
        let found = match unless_absent(reading)? {
            None => None,
            Some(Reading { object, selected }) => {
                let selected = selected.expect("the whole can be selected");
                let (extents, pieces) =
                    (selected.extents.iter().map(|&(_, extent)| extent).collect(), selected.pieces.clone());
                let value = self.download(object.summary.size, selected, span.0, is_slow).await?;
                Some(Found { object, value, extents, pieces })
            }
        };
        let value = found.as_ref().map(|found| found.value);
        match which {
            Which::Current => self.stage.history.lock().add_read(family, span, Sight::Object { key, value }),
            Which::Version(VersionId::Numbered(id)) => {
                self.stage.history.lock().add_read(family, span, Sight::Version { key, id, value })
            }
            _ => {}
        }
        Ok(found)
    }

    async fn get_range(&self, family: usize) -> Outcome<()> {
        let (first, key) = (fastrand::u64(..20_000), any_key());
        let range = world::pick(&[
            ByteRange::Last(first),
            ByteRange::From { first, last: Some(first + fastrand::u64(..50_000)) },
        ]);
        let (reading, span) =
            self.timed(self.namespace()?.read(&name(family, key), Which::Current, Selection::Range(range), true)).await;
        let reading = unless_absent(reading)?;
        let size = reading.as_ref().map(|reading| reading.object.summary.size);
        self.stage.history.lock().add_read(family, span, Sight::Size { key, size });
        if let Some(Reading { object, selected: Ok(selected) }) = reading {
            self.download(object.summary.size, selected, span.0, false).await?;
        }
        Ok(())
    }

    async fn list(&self, family: usize) -> Outcome<()> {
        let (page, span) = self.timed(self.namespace()?.list(bucket(family), everything_in(family))).await;
        let mut sizes = [None; KEYS];
        page?.entries.iter().for_each(|(key, summary)| sizes[key_of(family, key)] = Some(summary.size));
        self.stage.history.lock().add_read(family, span, Sight::Sizes(sizes));
        Ok(())
    }

    /// Gives none if a stand-in has answered, since the model learns no ids from that.
    pub(super) async fn list_versions(&self, family: usize) -> Outcome<Vec<(Key, u64)>> {
        let (page, span) =
            self.timed(self.namespace()?.list_versions(bucket(family), everything_in(family), None)).await;
        let (mut versions, mut all): ([Vec<_>; KEYS], Vec<_>) = Default::default();
        for (key, listed) in page?.entries.iter().rev() {
            let (key, summary) = (key_of(family, key), listed.version);
            let VersionId::Numbered(id) = summary.version.id() else { world::fail("a version has no number") };
            versions[key].push((id, (!summary.is_marker).then_some(summary.size)));
            all.push((key, id));
        }
        let history = &mut self.stage.history.lock();
        history.add_read(family, span, Sight::Versions(versions));
        Ok(if history.has_had_stand_in_since(span.0) { Vec::new() } else { all })
    }

    pub(super) async fn list_trash(&self, family: usize) -> Outcome<Vec<(Key, TrashVersion)>> {
        let list = self.on_master(CallKind::Read, move |master| async move {
            let mut all = Vec::<master::Trashed>::new();
            loop {
                let after = all.last().map(|last| (last.key.clone(), last.serial));
                let page = master
                    .list_trash(bucket(family), &prefix(family), after.as_ref().map(|(key, serial)| (&**key, *serial)))
                    .await?;
                let is_last = page.len() < 100;
                all.extend(page);
                if is_last {
                    return Ok(all);
                }
            }
        });
        let (entries, span) = self.timed(list).await;
        let entries = entries?;
        let mut sizes: Vec<_> = entries.iter().map(|entry| (key_of(family, &entry.key), entry.summary.size)).collect();
        sizes.sort_unstable();
        self.stage.history.lock().add_read(family, span, Sight::Trash(sizes));
        Ok(entries.iter().map(|entry| (key_of(family, &entry.key), entry.version())).collect())
    }

    pub(super) async fn read_something(&self, family: usize) -> Outcome<()> {
        match fastrand::u32(..100) {
            0..35 if is_versioned(family) => match fastrand::choice(self.list_versions(family).await?) {
                Some((key, id)) => {
                    self.get(family, key, Which::Version(VersionId::Numbered(id)), false).await.map(drop)
                }
                None => Ok(()),
            },
            0..65 => self.get(family, any_key(), Which::Current, chance(20)).await.map(drop),
            65..75 => self.get_range(family).await,
            75..90 => self.list(family).await,
            _ => self.list_trash(family).await.map(drop),
        }
    }

    /// Of every key, every version and all the trash.
    pub async fn addresses(&self) -> Outcome<Vec<Address>> {
        let mut all = Vec::new();
        for family in 0..FAMILIES {
            all.extend((0..KEYS).map(|key| (family, key, Which::Current)));
            if is_versioned(family) {
                let versions = self.list_versions(family).await?;
                all.extend(
                    versions.into_iter().map(|(key, id)| (family, key, Which::Version(VersionId::Numbered(id)))),
                );
            }
            all.extend(
                self.list_trash(family).await?.into_iter().map(|(key, version)| (family, key, Which::Trashed(version))),
            );
        }
        Ok(all)
    }

    /// For when no client is at work. Goes on past failures, and gives the first.
    pub async fn read_everything(&self) -> Outcome<Vec<(Address, Found)>> {
        let (mut outcomes, began) = (Vec::new(), self.instant());
        for address @ (family, key, which) in self.addresses().await? {
            let found = self.get(family, key, which, false).await;
            let must_be_there = matches!(which, Which::Trashed(_)) && self.stage.keeps_trash();
            if must_be_there && matches!(found, Ok(None)) && !self.stage.history.lock().has_had_stand_in_since(began) {
                world::fail(format!("{address:?} is listed, and is not there"));
            }
            outcomes.extend(found.transpose().map(|found| Ok((address, found?))));
        }
        outcomes.into_iter().collect()
    }
}
