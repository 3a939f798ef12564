//! The trash: deleted and overwritten objects, under hidden names, until they are restored or purged.

use std::time::Duration;

use catalog::View;
use seams::Timestamp;
use serde_bytes::ByteBuf;

use super::content::Content;
use super::history::History;
use super::locks::{self, Lock, Mode, key_path, prefix_path};
use super::{Attribute, Author, Bucket, Event, Object, Scope, Summary, TrashVersion, fences};
use crate::commit::Change;
use crate::{BucketId, Master, MasterError, keys, record};

const PAGE_ENTRIES: usize = 512;

#[derive(Clone)]
pub struct Trashed {
    pub key: String,
    pub serial: u64,
    pub deleted: Timestamp,
    pub summary: Summary,
}

#[derive(Default)]
pub struct Restore {
    /// Only what was deleted no longer ago than this.
    pub since: Option<Duration>,
    /// Without one, each key gets its last object back.
    pub version: Option<TrashVersion>,
    /// Sends an object that has the name now to the trash. Otherwise it stays, and the old one is left where it is.
    pub replaces: bool,
    pub by: Author,
}

#[derive(Default)]
pub struct Restored {
    pub objects: u64,
    /// Names that have a newer object, or are in a read-only snapshot.
    pub kept: u64,
}

impl Trashed {
    fn of(hidden: &[u8], summary: Summary) -> Self {
        let (serial, deleted) = keys::deletion(hidden);
        Self { key: keys::name_in(hidden), serial, deleted, summary }
    }

    pub fn version(&self) -> TrashVersion {
        TrashVersion::new((self.serial, self.deleted))
    }

    fn position(&self) -> (&str, u64) {
        (&self.key, self.serial)
    }

    fn hidden(&self, bucket: BucketId) -> Vec<u8> {
        keys::trashed(bucket, &self.key, self.serial, self.deleted)
    }
}

/// Deletes only add to the trash, so they need not take it.
pub(super) fn lock(bucket: BucketId) -> Lock {
    locks::trash(bucket, Mode::Write)
}

impl Change {
    /// Its caller gives it a name.
    pub(super) fn undelete(&mut self, bucket: BucketId, hidden: &[u8], content: &mut Content, now: Timestamp) {
        self.unhide(bucket, hidden, &content.object);
        self.count_live(content, 1);
        content.object.attributes.unlock();
        content.object.attributes.set(Attribute::Arrived(now));
    }

    /// Takes an object out of the trash's tables.
    fn unhide(&mut self, bucket: BucketId, hidden: &[u8], object: &Object) {
        self.batch.delete(hidden);
        self.batch.delete(&keys::trash_queued(bucket, keys::deletion(hidden).0));
        self.totals.trash_objects -= 1;
        self.totals.trash_bytes -= object.summary.size as i64;
    }
}

impl Master {
    /// The catalog's key for it.
    pub(super) async fn hidden_name(
        &self,
        bucket: BucketId,
        name: &str,
        version: TrashVersion,
    ) -> Result<Vec<u8>, MasterError> {
        let queued = keys::trash_queued(bucket, version.serial);
        let key = self.catalog.look_up(move |view| record::get::<ByteBuf>(view, &queued)).await?;
        let is_it = |key: &ByteBuf| keys::name_in(key) == name && TrashVersion::new(keys::deletion(key)) == version;
        key.filter(is_it).map(ByteBuf::into_vec).ok_or(MasterError::NoSuchVersion)
    }

    /// Waits for operations that are still moving objects under `prefix` to the trash.
    async fn await_removals(&self, bucket: BucketId, prefix: &str) -> Result<(), MasterError> {
        self.fences.pass(fences::under(&keys::object(bucket, prefix))).await.map(drop)
    }

    /// The buckets that have had this name, the latest first.
    async fn incarnations(&self, name: &str) -> Result<Vec<Bucket>, MasterError> {
        let deleted = self.catalog.scan(|view| record::all::<Bucket>(view, keys::DELETED_BUCKETS)).await?;
        let deleted = deleted.into_iter().rev().map(|(_, bucket)| bucket).filter(|bucket| bucket.name == name);
        let live = self.buckets.read().get(name).map(|bucket| Bucket::clone(bucket));
        Some(live.into_iter().chain(deleted).collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
            .ok_or(MasterError::NoSuchBucket)
    }

    /// The bucket whose trash a name stands for: the live one, or else the last deleted one that has any.
    async fn trash_bucket(&self, name: &str) -> Result<Bucket, MasterError> {
        let mut buckets = self.incarnations(name).await?;
        for (at, bucket) in buckets.iter().enumerate() {
            let queue = keys::trash_queue(bucket.id);
            if self.bucket_id(name) == Ok(bucket.id) || self.catalog.scan(move |view| record::any(view, &queue)).await?
            {
                return Ok(buckets.swap_remove(at));
            }
        }
        Ok(buckets.swap_remove(0))
    }

    async fn trash_page(
        &self,
        bucket: BucketId,
        prefix: &str,
        after: Option<(&str, u64)>,
    ) -> Result<Vec<Trashed>, MasterError> {
        let start = after
            .map(|(key, serial)| keys::trashed(bucket, key, serial.saturating_add(1), Timestamp::default()))
            .unwrap_or_default();
        let prefix = [&keys::trash(bucket), prefix.as_bytes()].concat();
        let page = self.catalog.scan(move |view| record::page(view, &prefix, &start, PAGE_ENTRIES)).await?;
        Ok(page.iter().map(|(hidden, summary)| Trashed::of(hidden, *summary)).collect())
    }

    /// One page of the keys that start with `prefix`, each from its first deletion to its last. Empty at the end.
    pub async fn list_trash(
        &self,
        name: &str,
        prefix: &str,
        after: Option<(&str, u64)>,
    ) -> Result<Vec<Trashed>, MasterError> {
        let bucket = self.trash_bucket(name).await?.id;
        self.await_removals(bucket, prefix).await?;
        self.trash_page(bucket, prefix, after).await
    }

    /// Drops objects from the trash for good. Returns how many were still there, and their bytes.
    pub(crate) async fn purge(&self, bucket: BucketId, hidden: Vec<Vec<u8>>) -> Result<(u64, u64), MasterError> {
        let (mut hidden, mut objects, mut bytes) = (hidden.into_iter().peekable(), 0, 0);
        while hidden.peek().is_some() {
            let mut change = Change::under(self.locks.take([lock(bucket)]).await?);
            while let Some(key) = hidden.next_if(|_| !change.is_large()) {
                let Some(content) = self.content_at(key.clone()).await? else { continue };
                change.unhide(bucket, &key, &content.object);
                content.part_keys().for_each(|part| change.batch.delete(&part));
                content.holdings().for_each(|(holder, extents)| change.let_go(holder, extents, false));
                (objects, bytes) = (objects + 1, bytes + content.object.summary.size);
            }
            self.commit(change).await?;
        }
        self.work.note_purged(objects);
        Ok((objects, bytes))
    }

    /// Also purges from the other buckets that have had that name, unless it is to take `only_listed`.
    pub async fn purge_trash(&self, scope: &Scope, only_listed: bool) -> Result<(u64, u64), MasterError> {
        let mut total = (0, 0);
        let buckets = if only_listed {
            vec![self.trash_bucket(&scope.bucket).await?]
        } else {
            self.incarnations(&scope.bucket).await?
        };
        for bucket in buckets {
            self.await_removals(bucket.id, &scope.key).await?;
            let (began, mut after) = (self.ids.next(), None);
            loop {
                let mut page = self.trash_page(bucket.id, &scope.key, after.as_ref().map(Trashed::position)).await?;
                let doomed = page.iter().filter(|entry| scope.includes(&entry.key) && entry.serial < began);
                let (objects, bytes) =
                    self.purge(bucket.id, doomed.map(|entry| entry.hidden(bucket.id)).collect()).await?;
                total = (total.0 + objects, total.1 + bytes);
                after = page.pop();
                if after.is_none() {
                    break;
                }
            }
        }
        // Open chunks hold their garbage until they are sealed.
        self.begin_epoch();
        self.work.reconsider();
        Ok(total)
    }

    /// A bucket's hidden names, oldest first, from the queue's key `start` on. Each comes with the key after it.
    pub(crate) async fn oldest_trash(
        &self,
        bucket: BucketId,
        start: Vec<u8>,
    ) -> Result<Vec<(Vec<u8>, Vec<u8>)>, MasterError> {
        let read =
            move |view: &dyn View| record::page::<ByteBuf>(view, &keys::trash_queue(bucket), &start, PAGE_ENTRIES);
        Ok(self
            .catalog
            .scan(read)
            .await?
            .into_iter()
            .map(|(key, hidden)| (hidden.into_vec(), keys::next(&key)))
            .collect())
    }

    /// Brings back a deleted bucket too.
    pub async fn restore(&self, scope: &Scope, how: &Restore) -> Result<Restored, MasterError> {
        if !scope.key.is_empty() {
            let first = self.list_trash(&scope.bucket, &scope.key, None).await?;
            if !first.iter().any(|entry| scope.includes(&entry.key)) {
                return Ok(Restored::default());
            }
        }
        let bucket = self.revive_bucket(&scope.bucket).await?;
        self.await_removals(bucket, &scope.key).await?;
        let (began, now) = (self.ids.next(), self.seams.clock.now());
        let is_wanted = |entry: &Trashed| {
            scope.includes(&entry.key)
                && entry.serial < began
                && how.since.is_none_or(|since| now.since(entry.deleted) <= since)
                && how.version.is_none_or(|version| version == entry.version())
        };
        let (mut restored, mut chosen, mut after) = (Restored::default(), Vec::<Trashed>::new(), None);
        loop {
            let page = self.trash_page(bucket, &scope.key, after.as_ref().map(Trashed::position)).await?;
            after = page.last().cloned();
            for entry in page.into_iter().filter(is_wanted) {
                chosen.pop_if(|earlier| earlier.key == entry.key);
                chosen.push(entry);
            }
            // The last key may have a later entry on the next page.
            let open = chosen.pop_if(|_| after.is_some());
            self.restore_all(&scope.bucket, bucket, std::mem::take(&mut chosen), how, &mut restored).await?;
            chosen.extend(open);
            if after.is_none() {
                return Ok(restored);
            }
        }
    }

    async fn restore_all(
        &self,
        name: &str,
        bucket: BucketId,
        entries: Vec<Trashed>,
        Restore { replaces, version, by, .. }: &Restore,
        tally: &mut Restored,
    ) -> Result<(), MasterError> {
        let mut entries = entries.as_slice();
        while !entries.is_empty() {
            let leaves = entries.iter().map(|entry| (key_path(name, &entry.key), Mode::Write)).chain([lock(bucket)]);
            let mut change = Change::under(self.locks.take(leaves.collect::<Vec<_>>()).await?);
            let live = self.bucket_for(name, &Author { bucket: Some(bucket), ..by.clone() })?;
            while !change.is_large()
                && let Some(entry) = entries.split_off_first()
            {
                let Some(mut content) = self.content_at(entry.hidden(bucket)).await? else { continue };
                let history = History::open(self, &live, &entry.key).await?;
                // What is behind a delete marker may be newer than anything in the trash.
                let is_taken = history.current.is_some()
                    || (live.is_versioned() && version.is_none() && history.newest_older().await?.is_some());
                if self.snapshots.check_key(bucket, name, &entry.key).is_err() || (is_taken && !replaces) {
                    tally.kept += 1;
                    continue;
                }
                change.undelete(bucket, &entry.hidden(bucket), &mut content, self.seams.clock.now());
                let summary = history.add(&mut change, content).await?;
                self.announce(&mut change, (&live, &entry.key), Event::Copied, Some(&summary), by);
                tally.objects += 1;
            }
            self.commit(change).await?;
        }
        Ok(())
    }

    async fn revive_bucket(&self, name: &str) -> Result<BucketId, MasterError> {
        if let Ok(live) = self.bucket_id(name) {
            return Ok(live);
        }
        let mut change = Change::under(self.locks.take([(prefix_path(name, ""), Mode::Write)]).await?);
        let bucket = self.trash_bucket(name).await?;
        let id = bucket.id;
        change.batch.delete(&keys::deleted_bucket(id));
        Self::file_bucket(&mut change, bucket);
        self.commit(change).await.map(|()| id)
    }
}
