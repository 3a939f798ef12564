//! Reading, storing, copying and deleting objects.

use async_trait::async_trait;
use catalog::View;
use chunks::{Extent, Stored};

use super::content::Content;
use super::listing::{self, ListQuery, Page};
use super::locks::{Mode, path};
use super::reading::{self, Reading, Selection};
use super::{Attribute, Buckets, Checksum, Etag, Name, Object, StorageClass, Summary};
use crate::commit::Change;
use crate::ledger::Owner;
use crate::{Master, MasterError, ObjectId, keys};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EtagMatch {
    Any,
    /// Without quotes.
    OneOf(Vec<String>),
}

/// What must be true of a name's present object for a change to go ahead.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub if_match: Option<EtagMatch>,
    pub if_none_match: Option<EtagMatch>,
    pub if_size: Option<u64>,
    pub if_modified_at_second: Option<i64>,
}

pub struct NewObject {
    pub class: StorageClass,
    pub checksum: Option<Checksum>,
    pub attributes: Vec<Attribute>,
}

/// An object as it was read. If its name has another by now, the copy fails with `Changed`.
#[derive(Clone)]
pub struct CopySource {
    pub name: Name,
    pub id: ObjectId,
}

#[async_trait]
pub trait Objects: Send + Sync {
    async fn read(&self, name: &Name, selection: Selection, wants_bytes: bool) -> Result<Reading, MasterError>;
    async fn list(&self, bucket: &str, query: ListQuery) -> Result<Page<Summary>, MasterError>;
    async fn put(&self, name: &Name, new: NewObject, stored: Stored, when: &Conditions)
    -> Result<Summary, MasterError>;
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
        matches!(self, Self { if_match: None, if_none_match: None, if_size: None, if_modified_at_second: None })
    }

    pub fn check(&self, present: Option<&Summary>) -> Result<(), MasterError> {
        let Some(present) = present else {
            return if self.if_match.is_some() { Err(MasterError::NoSuchKey) } else { Ok(()) };
        };
        let holds = self.if_match.as_ref().is_none_or(|etags| etags.matches(present.etag))
            && self.if_none_match.as_ref().is_none_or(|etags| !etags.matches(present.etag))
            && self.if_size.is_none_or(|size| size == present.size)
            && self.if_modified_at_second.is_none_or(|second| second == present.modified.seconds());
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
        let bucket = self.bucket_id(&name.bucket)?;
        let present = self.content(bucket, &name.key).await?;
        when.check(present.as_ref().map(|present| &present.object.summary))?;
        if let Some(present) = &present {
            self.discard(&mut change, bucket, &name.key, present);
        }
        change.publish(bucket, &name.key, &content);
        self.commit(change).await?;
        Ok(content.object.summary)
    }

    pub(super) fn owner(&self, name: &Name, class: StorageClass) -> Result<Owner, MasterError> {
        Ok(Owner { bucket: self.bucket_id(&name.bucket)?, class })
    }

    pub(super) async fn copy_source(&self, source: &CopySource) -> Result<Content, MasterError> {
        let content = self.content(self.bucket_id(&source.name.bucket)?, &source.name.key).await?;
        content.filter(|content| content.object.id == source.id).ok_or(MasterError::Changed)
    }
}

impl Name {
    pub(super) fn lock(&self, mode: Mode) -> (bytes::Bytes, Mode) {
        (path(&self.bucket, &self.key), mode)
    }
}

#[async_trait]
impl Objects for Master {
    async fn read(&self, name: &Name, selection: Selection, wants_bytes: bool) -> Result<Reading, MasterError> {
        let key = keys::object(self.bucket_id(&name.bucket)?, &name.key);
        reading::read(self, key, selection, wants_bytes).await
    }

    async fn list(&self, bucket: &str, query: ListQuery) -> Result<Page<Summary>, MasterError> {
        let table = keys::object(self.bucket_id(bucket)?, "");
        let list = move |view: &dyn View| {
            let start = query.after.as_ref().map(|after| [&table, after.as_bytes(), &[0]].concat());
            listing::walk(view, &table, 0, start.unwrap_or_default(), &query)
        };
        Ok(self.catalog.scan(list).await?)
    }

    async fn put(
        &self,
        name: &Name,
        new: NewObject,
        stored: Stored,
        when: &Conditions,
    ) -> Result<Summary, MasterError> {
        let mut change = Change::under(self.locks.take([name.lock(Mode::Write)]).await?);
        let (size, etag, modified) =
            (Extent::total(&stored.extents), Etag::of_whole(stored.md5), self.seams.clock.now());
        let object = Object {
            summary: Summary { size, etag, modified, class: new.class },
            id: ObjectId(self.ids.next()),
            checksum: new.checksum,
            attributes: new.attributes,
            extents: stored.extents,
        };
        change.account_for(stored.receipts);
        change.hold(object.id, self.owner(name, new.class)?, &object.extents, None);
        self.replace(change, name, Content { object, parts: Vec::new() }, when).await
    }

    async fn copy(
        &self,
        from: &CopySource,
        to: &Name,
        new: NewObject,
        when: &Conditions,
    ) -> Result<Summary, MasterError> {
        let mut change = Change::under(self.locks.take([from.name.lock(Mode::Read), to.lock(Mode::Write)]).await?);
        let Content { object, mut parts } = self.copy_source(from).await?;
        parts.iter_mut().for_each(|part| part.id = ObjectId(self.ids.next()));
        let object = Object {
            summary: Summary { modified: self.seams.clock.now(), class: new.class, ..object.summary },
            id: ObjectId(self.ids.next()),
            checksum: new.checksum,
            attributes: new.attributes,
            extents: object.extents,
        };
        let content = Content { object, parts };
        let (owner, asked) = (self.owner(to, new.class)?, self.protection(&to.bucket, new.class).await?);
        content.holdings().for_each(|(holder, extents)| change.hold(holder, owner, extents, Some(asked)));
        self.replace(change, to, content, when).await
    }

    async fn delete(
        &self,
        bucket: &str,
        keys: &[(String, Conditions)],
    ) -> Result<Vec<Result<(), MasterError>>, MasterError> {
        let leaves: Vec<_> = keys.iter().map(|(key, _)| (path(bucket, key), Mode::Write)).collect();
        let mut change = Change::under(self.locks.take(leaves).await?);
        let bucket = self.bucket_id(bucket)?;
        self.check_writable()?;
        let (mut outcomes, mut deleted) = (Vec::with_capacity(keys.len()), std::collections::BTreeSet::new());
        for (key, when) in keys {
            let present = self.content(bucket, key).await?.filter(|_| !deleted.contains(key));
            outcomes.push(present.map_or(Ok(()), |present| {
                when.check(Some(&present.object.summary))?;
                self.discard(&mut change, bucket, key, &present);
                deleted.insert(key);
                Ok(())
            }));
        }
        if !deleted.is_empty() {
            self.commit(change).await?;
        }
        Ok(outcomes)
    }
}
