//! Reading, storing, copying and deleting objects.

use async_trait::async_trait;
use catalog::View;
use chunks::{Extent, Stored};
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::listing::{self, ListQuery, Page};
use super::locks::{self, Lock, Mode, key_path};
use super::reading::{self, Reading, Selection};
use super::{
    Appendix, Attribute, Buckets, Checksum, Etag, Name, Object, Rename, StorageClass, Summary, TrashVersion, fences,
};
use crate::commit::Change;
use crate::ledger::Owner;
use crate::{BucketId, Master, MasterError, ObjectId, keys};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EtagMatch {
    Any,
    /// Without quotes.
    OneOf(Vec<String>),
}

/// What must be true of a name's present object for a change to go ahead.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub if_match: Option<EtagMatch>,
    pub if_none_match: Option<EtagMatch>,
    pub if_size: Option<u64>,
    pub if_modified_at_second: Option<i64>,
    pub if_modified_since_second: Option<i64>,
    pub if_unmodified_since_second: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct NewObject {
    pub class: StorageClass,
    pub checksum: Option<Checksum>,
    pub attributes: Vec<Attribute>,
}

/// An object as it was read. If its name has another by now, the copy fails with `Changed`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CopySource {
    pub name: Name,
    pub hidden: Option<TrashVersion>,
    pub id: ObjectId,
    /// An append keeps the id.
    pub size: u64,
}

#[async_trait]
pub trait Objects: Send + Sync {
    async fn read(
        &self,
        name: &Name,
        hidden: Option<TrashVersion>,
        selection: Selection,
        wants_bytes: bool,
    ) -> Result<Reading, MasterError>;
    async fn list(&self, bucket: &str, query: ListQuery) -> Result<Page<Summary>, MasterError>;
    async fn put(&self, name: &Name, new: NewObject, stored: Stored, when: &Conditions)
    -> Result<Summary, MasterError>;
    async fn append(&self, name: &Name, appendix: Appendix, when: &Conditions) -> Result<Summary, MasterError>;

    /// Returns what was renamed; `None` for a repeated request.
    async fn rename(&self, rename: Rename) -> Result<Option<Summary>, MasterError>;

    /// Shares the source's bytes.
    async fn copy(
        &self,
        from: &CopySource,
        to: &Name,
        new: NewObject,
        when: &Conditions,
    ) -> Result<Summary, MasterError>;
    /// One commit, with an outcome for each key. A key that is absent counts as deleted.
    async fn delete(
        &self,
        bucket: &str,
        keys: &[(String, Conditions)],
    ) -> Result<Vec<Result<(), MasterError>>, MasterError>;
}

impl EtagMatch {
    pub fn matches(&self, etag: Etag) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(etags) => etags.contains(&etag.to_string()),
        }
    }
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self, present: Option<&Summary>) -> Result<(), MasterError> {
        let Some(present) = present else {
            return match self {
                Self { if_match: Some(_), .. } => Err(MasterError::NoSuchKey),
                Self { if_modified_since_second: Some(_), .. } => Err(MasterError::PreconditionFailed),
                _ => Ok(()),
            };
        };
        let holds = self.if_match.as_ref().is_none_or(|etags| etags.matches(present.etag))
            && self.if_none_match.as_ref().is_none_or(|etags| !etags.matches(present.etag))
            && self.if_size.is_none_or(|size| size == present.size)
            && self.if_modified_at_second.is_none_or(|second| second == present.modified.seconds())
            && self.if_modified_since_second.is_none_or(|second| second < present.modified.seconds())
            && self.if_unmodified_since_second.is_none_or(|second| second >= present.modified.seconds());
        if holds { Ok(()) } else { Err(MasterError::PreconditionFailed) }
    }
}

impl Master {
    /// Commits `change` with `content` as the name's object. The change holds a write lock on the name.
    pub(super) async fn replace(
        &self,
        mut change: Change,
        name: &Name,
        content: Content,
        when: &Conditions,
    ) -> Result<Summary, MasterError> {
        let bucket = self.alterable(name)?;
        self.vacate(&mut change, bucket, &name.key, when).await?;
        change.publish(bucket, &name.key, &content);
        self.commit_answering(change, content.object.summary).await
    }

    /// Sends the name's object, if it has one, to the trash.
    pub(super) async fn vacate(
        &self,
        change: &mut Change,
        bucket: BucketId,
        key: &str,
        when: &Conditions,
    ) -> Result<(), MasterError> {
        let present = self.content(bucket, key).await?;
        when.check(present.as_ref().map(|present| &present.object.summary))?;
        present.inspect(|present| self.discard(change, bucket, key, present));
        Ok(())
    }

    /// The name's bucket, unless the name is in a read-only snapshot.
    pub(super) fn alterable(&self, name: &Name) -> Result<BucketId, MasterError> {
        let bucket = self.bucket_id(&name.bucket)?;
        self.snapshots.check_key(bucket, &name.bucket, &name.key).map(|()| bucket)
    }

    pub(super) fn new_object(
        &self,
        change: &mut Change,
        name: &Name,
        new: NewObject,
        stored: Stored,
        etag: Etag,
    ) -> Result<Object, MasterError> {
        let (Stored { extents, receipts, .. }, NewObject { class, checksum, attributes }) = (stored, new);
        let summary = Summary { size: Extent::total(&extents), etag, modified: self.seams.clock.now(), class };
        let id = ObjectId(self.ids.next());
        change.account_for(receipts);
        change.hold(id, self.owner(name, class)?, &extents, None);
        Ok(Object { summary, id, checksum, attributes, parts: 0, extents })
    }

    /// What keeps the source as it is, under its name or in the trash.
    pub(super) fn source_lock(&self, source: &CopySource) -> Result<Lock, MasterError> {
        Ok(match source.hidden {
            Some(_) => locks::trash(self.bucket_id(&source.name.bucket)?, Mode::Read),
            None => source.name.lock(Mode::Read),
        })
    }

    pub(super) fn owner(&self, name: &Name, class: StorageClass) -> Result<Owner, MasterError> {
        Ok(Owner { bucket: self.bucket_id(&name.bucket)?, class })
    }

    pub(super) async fn copy_source(&self, source: &CopySource) -> Result<Content, MasterError> {
        let content = self.content_at(self.place_of(&source.name, source.hidden).await?).await?;
        let is_same = |Content { object, .. }: &Content| (object.id, object.summary.size) == (source.id, source.size);
        content.filter(is_same).ok_or(MasterError::Changed)
    }
}

#[async_trait]
impl Objects for Master {
    async fn read(
        &self,
        name: &Name,
        hidden: Option<TrashVersion>,
        selection: Selection,
        wants_bytes: bool,
    ) -> Result<Reading, MasterError> {
        loop {
            let key = self.place_of(name, hidden).await?;
            let passage = self.fences.pass(fences::at(&key)).await?;
            let reading = reading::read(self, key.clone(), selection, wants_bytes).await?;
            if self.fences.was_clear(passage, fences::at(&key)) {
                return reading.ok_or(if hidden.is_some() {
                    MasterError::NoSuchVersion
                } else {
                    MasterError::NoSuchKey
                });
            }
        }
    }

    async fn list(&self, bucket: &str, query: ListQuery) -> Result<Page<Summary>, MasterError> {
        let table = keys::object(self.bucket_id(bucket)?, "");
        let prefix = [&table, query.prefix.as_bytes()].concat();
        let list = move |view: &dyn View| {
            let start = query.after.as_ref().map(|after| [&table, after.as_bytes(), &[0]].concat());
            listing::walk(view, &table, 0, start.unwrap_or_default(), &query)
        };
        loop {
            let passage = self.fences.pass(fences::under(&prefix)).await?;
            let page = self.catalog.scan(list.clone()).await?;
            if self.fences.was_clear(passage, fences::under(&prefix)) {
                return Ok(page);
            }
        }
    }

    async fn put(
        &self,
        name: &Name,
        new: NewObject,
        stored: Stored,
        when: &Conditions,
    ) -> Result<Summary, MasterError> {
        let mut change = Change::under(self.locks.take([name.lock(Mode::Write)]).await?);
        let etag = Etag::of_whole(stored.md5);
        let object = self.new_object(&mut change, name, new, stored, etag)?;
        self.replace(change, name, Content { object, parts: Vec::new() }, when).await
    }

    async fn append(&self, name: &Name, appendix: Appendix, when: &Conditions) -> Result<Summary, MasterError> {
        self.append_to(name, appendix, when).await
    }

    async fn rename(&self, rename: Rename) -> Result<Option<Summary>, MasterError> {
        self.rename_one(rename).await
    }

    async fn copy(
        &self,
        from: &CopySource,
        to: &Name,
        new: NewObject,
        when: &Conditions,
    ) -> Result<Summary, MasterError> {
        let mut change = Change::under(self.locks.take([self.source_lock(from)?, to.lock(Mode::Write)]).await?);
        let mut content = self.copy_source(from).await?.duplicate(&self.ids);
        let object = &mut content.object;
        (object.summary.modified, object.summary.class) = (self.seams.clock.now(), new.class);
        (object.checksum, object.attributes) = (new.checksum, new.attributes);
        let (owner, asked) = (self.owner(to, new.class)?, self.protection(&to.bucket, new.class).await?);
        content.holdings().for_each(|(holder, extents)| change.hold(holder, owner, extents, Some(asked)));
        self.replace(change, to, content, when).await
    }

    async fn delete(
        &self,
        name: &str,
        keys: &[(String, Conditions)],
    ) -> Result<Vec<Result<(), MasterError>>, MasterError> {
        let leaves: Vec<_> = keys.iter().map(|(key, _)| (key_path(name, key), Mode::Write)).collect();
        let mut change = Change::under(self.locks.take(leaves).await?);
        let bucket = self.bucket_id(name)?;
        self.check_writable()?;
        let (mut outcomes, mut deleted) = (Vec::with_capacity(keys.len()), std::collections::BTreeSet::new());
        for (key, when) in keys {
            if let Err(refusal) = self.snapshots.check_key(bucket, name, key) {
                outcomes.push(Err(refusal));
                continue;
            }
            let present = self.content(bucket, key).await?.filter(|_| !deleted.contains(key));
            outcomes.push(present.map_or(Ok(()), |present| {
                when.check(Some(&present.object.summary))?;
                self.discard(&mut change, bucket, key, &present);
                deleted.insert(key);
                Ok(())
            }));
        }
        if deleted.is_empty() { Ok(outcomes) } else { self.commit_answering(change, outcomes).await }
    }
}
