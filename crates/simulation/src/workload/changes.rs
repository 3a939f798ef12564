//! Every way to change a name, each noted in the history.

use access::UserId;
use bytes::Bytes;
use chunks::{Stored, WriteError};
use master::{
    Appendix, Attribute, Attributes, Author, CallKind, Completion, Conditions, CopySource, Deletion, EtagMatch, Event,
    Header, MasterError, NewObject, NewUpload, PartContent, Rename, Requester, Scope, StorageClass, Transfer,
    UploadName, VersionId, Which,
};

use super::reads::Found;
use super::{Client, Outcome, any_key, bucket, is_versioned, name, prefix, rest};
use crate::history::Outcome::{Done, Failed, InDoubt, Refused};
use crate::inspection;
use crate::model::{Change, KEYS, Key, Value, When};
use crate::world::{self, chance};

/// Two of these fill a batch of a large operation.
const BULKY_METADATA_BYTES: usize = 66 << 10;

/// An upload's bytes on the drives, and what is wrong if they are now acknowledged.
type Written = (Stored, Option<String>);

pub fn random_bytes(size: usize) -> Bytes {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(fastrand::u64(..)).fill(&mut bytes);
    bytes.into()
}

fn source(family: usize, key: Key, found: &Found) -> CopySource {
    CopySource { name: name(family, key), which: Which::Current, id: found.object.id, size: found.value.size }
}

fn absent() -> (When, Conditions) {
    (When::Absent, Conditions { if_none_match: Some(EtagMatch::Any), ..Conditions::default() })
}

fn tree(family: usize, tree: usize) -> Scope {
    Scope { bucket: bucket(family).into(), key: format!("{}{tree}/", prefix(family)) }
}

impl Client {
    fn new_bytes(&self) -> Bytes {
        let size = match fastrand::u32(..100) {
            0..4 if self.stage.scenario.has_large_objects => fastrand::usize(1 << 20..world::pick(&[2, 2, 2, 6]) << 20),
            0..12 => fastrand::usize(20_000..150_000),
            12..50 => fastrand::usize(16..500),
            _ => fastrand::usize(500..20_000),
        };
        random_bytes(size)
    }

    fn value_of(&self, bytes: impl Into<Bytes>) -> Value {
        self.stage.contents.lock().add(bytes.into())
    }

    fn attributes(&self) -> Attributes {
        let is_bulky = self.stage.scenario.has_bulky_records && chance(60);
        let header = is_bulky.then(|| Header { name: "bulk".into(), value: vec![0; BULKY_METADATA_BYTES] });
        let mut attributes = Attributes::default();
        attributes.extend(header.map(|header| Attribute::Headers(vec![header])));
        attributes
    }

    fn new_object(&self) -> NewObject {
        NewObject {
            class: StorageClass::Standard,
            checksum: None,
            owner: UserId::ROOT,
            attributes: self.attributes(),
            event: Event::Put,
        }
    }

    async fn write(&self, family: usize, bytes: &[u8]) -> Outcome<Written> {
        let (stage, protection) =
            (&self.stage, self.namespace()?.protection(bucket(family), StorageClass::Standard).await?);
        let (mut upload, is_slow) = (self.store()?.chunks.upload(protection, bytes.len() as u64), chance(20));
        for piece in bytes.chunks(300_000) {
            upload.write(piece).await?;
            rest(if is_slow { 700 } else { 0 }).await;
        }
        let stored = upload.finish().await?;
        let set_size = stage.scenario.set_size();
        let needed = protection.layout(set_size as u8).map_or(1, |layout| layout.data());
        for receipt in stored.receipts.iter().filter(|receipt| !receipt.short.is_empty()) {
            let would_survive = |volumes: &[_]| inspection::durable_shards(volumes, receipt, set_size) >= needed;
            stage.damage.lock().note_short_write(self.life.machine, &stage.volumes, would_survive);
        }
        let lack = |receipt| inspection::lack_of_durability(&stage.volumes, receipt, protection, set_size);
        let lack = stored.receipts.iter().find_map(lack).filter(|_| !stage.damage.lock().has_losses);
        Ok((stored, lack))
    }

    async fn commit<T>(
        &self,
        family: usize,
        change: Change,
        lack: Option<String>,
        call: impl Future<Output = Outcome<T>>,
    ) -> Outcome<()> {
        let is_conditional = matches!(change, Change::Put { .. } | Change::Rename { .. });
        let number = self.stage.history.lock().begin(family, change);
        let answer = self.hear(call).await;
        let outcome = match &answer {
            Ok(_) => lack.map_or(Done, |lack| world::fail(lack)),
            Err(MasterError::PreconditionFailed | MasterError::NoSuchKey) if is_conditional => Refused,
            Err(MasterError::Write(WriteError::Unavailable(_))) => InDoubt,
            Err(MasterError::NoSuchUpload) => world::fail("an upload has gone"),
            Err(_) => Failed,
        };
        self.stage.history.lock().end(family, number, outcome);
        answer.map(drop).or_else(|error| if outcome == Refused { Ok(()) } else { Err(error) })
    }

    async fn conditions(&self, family: usize, key: Key) -> Outcome<(When, Conditions)> {
        if chance(65) {
            return Ok((When::Always, Conditions::default()));
        }
        let unchanged = |Found { object, value, .. }| {
            let if_match = Some(EtagMatch::OneOf(vec![object.summary.etag.to_string()]));
            (When::Is(value), Conditions { if_match, ..Conditions::default() })
        };
        Ok(self.get(family, key, Which::Current, false).await?.filter(|_| chance(80)).map_or_else(absent, unchanged))
    }

    pub async fn put(&self, family: usize, key: Key, bytes: Bytes) -> Outcome<()> {
        let (when, conditions) = self.conditions(family, key).await?;
        let ((stored, lack), name) = (self.write(family, &bytes).await?, name(family, key));
        let put = self.namespace()?.put(&name, self.new_object(), stored, &conditions, Author::default());
        self.commit(family, Change::Put { key, value: self.value_of(bytes), when }, lack, put).await
    }

    /// Parts are sent twice, copied and left out, and some uploads are given up.
    async fn upload_parts(&self, family: usize, key: Key) -> Outcome<()> {
        let (namespace, name, attributes) = (self.namespace()?, name(family, key), self.attributes());
        let (class, owner) = (StorageClass::Standard, UserId::ROOT);
        let new = NewUpload { class, checksum: None, initiator: None, owner, attributes, asked: Vec::new() };
        let upload = UploadName { id: namespace.begin_upload(&name, new, Author::default()).await?, name };
        let (mut parts, mut bytes, mut lack, count) = (Vec::new(), Vec::new(), None, fastrand::u32(1..6));
        for number in 1..=count {
            let from = any_key();
            let copied =
                if number < count && chance(20) { self.get(family, from, Which::Current, false).await? } else { None };
            let (content, own) = match copied {
                Some(found) => {
                    let (source, md5) = (source(family, from, &found), found.object.summary.etag.md5);
                    (
                        PartContent::Shared { source, extents: found.extents, md5 },
                        self.stage.contents.lock().bytes(found.value),
                    )
                }
                None => {
                    let own = self.new_bytes();
                    let (stored, own_lack) = self.write(family, &own).await?;
                    lack = lack.or(own_lack);
                    (PartContent::Stored(stored), own)
                }
            };
            let is_kept = number == count || chance(80);
            let part = namespace.put_part(&upload, if is_kept { number } else { count }, content, None).await?;
            if is_kept {
                parts.push(part.id);
                bytes.extend_from_slice(&own);
            }
        }
        if chance(10) {
            return namespace.abort_upload(&upload).await;
        }
        let (when, conditions) = self.conditions(family, key).await?;
        let complete =
            namespace.complete_upload(&upload, Completion { parts, checksum: None }, &conditions, Author::default());
        self.commit(family, Change::Put { key, value: self.value_of(bytes), when }, lack, complete).await
    }

    async fn append(&self, family: usize, key: Key) -> Outcome<()> {
        let Some(Found { object, value: base, .. }) = self.get(family, key, Which::Current, false).await? else {
            return Ok(());
        };
        let (old, more) = (self.stage.contents.lock().bytes(base), self.new_bytes());
        let more = more.slice(..more.len().min(3000));
        let ((stored, lack), tail) =
            (self.write(family, &more).await?, &old[old.len() - object.bytes_to_merge() as usize..]);
        let merged = if tail.is_empty() { None } else { Some(self.write(family, tail).await?.0) };
        let appendix = Appendix { base: Some(object.id), offset: base.size, stored, merged, new: self.new_object() };
        let (name, always) = (name(family, key), Conditions::default());
        let append = self.namespace()?.append(&name, appendix, &always, Author::default());
        self.commit(family, Change::Append { key, base, value: self.value_of([old, more].concat()) }, lack, append)
            .await
    }

    async fn copy(&self, family: usize, from: Key, to: Key) -> Outcome<()> {
        let Some(found) = self.get(family, from, Which::Current, false).await? else { return Ok(()) };
        let (source, name, always) = (source(family, from, &found), name(family, to), Conditions::default());
        let copy = self.namespace()?.copy(&source, &name, self.new_object(), &always, Author::default());
        self.commit(family, Change::Copy { from, value: found.value, to }, None, copy).await
    }

    async fn rename(&self, family: usize, from: Key, to: Key) -> Outcome<()> {
        let ((when, conditions), source_when) = (self.conditions(family, to).await?, Conditions::default());
        let rename = Rename {
            key: name(family, from).key,
            hidden: None,
            to: name(family, to),
            source_when,
            when: conditions,
            token: None,
        };
        self.commit(
            family,
            Change::Rename { from, to, when },
            None,
            self.namespace()?.rename(rename, Author::default()),
        )
        .await
    }

    async fn delete(&self, family: usize, key: Key, id: Option<u64>) -> Outcome<()> {
        let deletion =
            Deletion { key: name(family, key).key, version: id.map(VersionId::Numbered), ..Deletion::default() };
        let delete =
            async { self.namespace()?.delete(bucket(family), vec![deletion], Author::default()).await?.remove(0) };
        self.commit(family, id.map_or(Change::Delete { key }, |id| Change::DeleteVersion { key, id }), None, delete)
            .await
    }

    async fn undelete(&self, family: usize) -> Outcome<()> {
        let Some((key, version)) = fastrand::choice(self.list_trash(family).await?) else { return Ok(()) };
        let Some(Found { value, .. }) = self.get(family, key, Which::Trashed(version), false).await? else {
            return Ok(());
        };
        let (to, (source_when, when)) = (name(family, key), Default::default());
        let rename = Rename { key: to.key.clone(), hidden: Some(version), to, source_when, when, token: None };
        self.commit(family, Change::Undelete { key, value }, None, self.namespace()?.rename(rename, Author::default()))
            .await
    }

    pub async fn purge(&self, family: usize) -> Outcome<()> {
        let purge = self.on_master(CallKind::Once, move |master| async move {
            let purged = master.purge_trash(&Scope { bucket: bucket(family).into(), key: prefix(family) }, false).await;
            // It takes several commits, so any failure may come after one.
            purged.map_err(super::unavailable)
        });
        self.commit(family, Change::Purge, None, purge).await
    }

    pub async fn change_tree(&self, family: usize, from: usize) -> Outcome<()> {
        if chance(20) {
            let remove = move |master: std::sync::Arc<master::Master>| async move {
                master.remove(&tree(family, from), Author::default()).await
            };
            return self
                .commit(family, Change::Remove { tree: from }, None, self.on_master(CallKind::Once, remove))
                .await;
        }
        let is_rename = chance(40);
        let transfer = self.on_master(CallKind::Once, move |master| async move {
            let how = if is_rename { Transfer::Rename } else { Transfer::Snapshot { is_read_only: false } };
            let requester = Requester { author: Author::default(), source: None, user: UserId::ROOT };
            master.transfer(&tree(family, from), &tree(family, 1 - from), how, true, requester).await
        });
        self.commit(family, Change::Transfer { tree: from, is_rename }, None, transfer).await
    }

    pub(super) async fn change_something(&self, family: usize) -> Outcome<()> {
        let key = any_key();
        let other = (key + fastrand::usize(1..KEYS)) % KEYS;
        match fastrand::u32(..200) {
            0..2 => self.put(family, key, Bytes::new()).await,
            2..70 => self.put(family, key, self.new_bytes()).await,
            70..90 => self.upload_parts(family, key).await,
            90..110 => self.append(family, key).await,
            // Enough for its small extents to be merged.
            110 => {
                for _ in 0..18 {
                    self.append(family, key).await?;
                }
                Ok(())
            }
            111..122 => self.copy(family, key, other).await,
            122..134 => self.rename(family, key, other).await,
            134..155 if is_versioned(family) => match fastrand::choice(self.list_versions(family).await?) {
                Some((key, id)) => self.delete(family, key, Some(id)).await,
                None => Ok(()),
            },
            134..162 => self.delete(family, key, None).await,
            162..172 => self.undelete(family).await,
            172..182 => self.purge(family).await,
            _ => self.change_tree(family, key % 2).await,
        }
    }
}
