//! Reading, storing, copying and deleting objects.

use std::sync::Arc;

use access::UserId;
use async_trait::async_trait;
use catalog::View;
use chunks::{Extent, Stored};
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::deletion::BY_CLIENT;
use super::history::History;
use super::listing::{self, ListQuery, Page, Table};
use super::locks::{self, Lock, Mode, key_path};
use super::reading::{self, Place, Reading, Selection};
use super::{
    Appendix, Attribute, AttributeKind, Attributes, Author, Bucket, Checksum, Conditions, Deleted, Deletion, Edit,
    Etag, Event, Listed, Name, Object, ObjectEdit, Recovery, Rename, StorageClass, Summary, VersionId, Which, fences,
    versions,
};
use crate::commit::Change;
use crate::ledger::Owner;
use crate::{Alteration, Master, MasterError, ObjectId, keys};

#[derive(Serialize, Deserialize)]
pub struct NewObject {
    pub class: StorageClass,
    pub checksum: Option<Checksum>,
    pub owner: UserId,
    pub attributes: Attributes,
    /// How it came about.
    pub event: Event,
}

/// An object as it was read. If its name has another by now, the copy fails with `Changed`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CopySource {
    pub name: Name,
    pub which: Which,
    pub id: ObjectId,
    /// An append keeps the id.
    pub size: u64,
}

/// A change of one attribute of a version that was read. If that has gone, it fails with `Changed`.
#[derive(Serialize, Deserialize)]
pub struct Amendment {
    pub version: VersionId,
    pub id: ObjectId,
    pub edit: ObjectEdit,
    pub bypasses_governance: bool,
}

type Outcome<T> = Result<T, MasterError>;

#[async_trait]
pub trait Objects: Send + Sync {
    async fn read(&self, name: &Name, which: Which, selection: Selection, wants_bytes: bool) -> Outcome<Reading>;
    async fn list(&self, bucket: &str, query: ListQuery) -> Outcome<Page<Summary>>;
    /// With `after`, the versions of the key `query.after` that are older than that are listed too.
    async fn list_versions(
        &self,
        bucket: &str,
        query: ListQuery,
        after: Option<VersionId>,
    ) -> Outcome<Page<Listed<Summary>>>;
    async fn put(&self, name: &Name, new: NewObject, stored: Stored, when: &Conditions, by: Author)
    -> Outcome<Summary>;
    async fn append(&self, name: &Name, appendix: Appendix, when: &Conditions, by: Author) -> Outcome<Summary>;
    /// Returns what was renamed; `None` for a repeated request.
    async fn rename(&self, rename: Rename, by: Author) -> Outcome<Option<Summary>>;
    /// Shares the source's bytes.
    async fn copy(
        &self,
        from: &CopySource,
        to: &Name,
        new: NewObject,
        when: &Conditions,
        by: Author,
    ) -> Outcome<Summary>;
    async fn amend(&self, name: &Name, amendment: Amendment, by: Author) -> Outcome<()>;
    /// One commit, with an outcome for each.
    async fn delete(&self, bucket: &str, deletions: Vec<Deletion>, by: Author) -> Outcome<Vec<Deleted>>;
}

impl Master {
    /// Commits `change` with `content` as the name's object. The change holds a write lock on the name.
    pub(super) async fn replace(
        &self,
        mut change: Change,
        (bucket, key): (&Bucket, &str),
        content: Content,
        when: &Conditions,
        (event, by): (Event, &Author),
    ) -> Outcome<Summary> {
        let history = History::open(self, bucket, key).await?;
        if let Some(Recovery::Refill(version)) = by.recovery {
            let summary = history.refill(&mut change, version, content).await?;
            return self.commit_answering(change, summary).await;
        }
        when.check(history.object())?;
        let summary = history.add(&mut change, content).await?;
        self.announce(&mut change, (bucket, key), event, Some(&summary), by);
        self.commit_answering(change, summary).await
    }

    /// The name's bucket, unless the name is in a read-only snapshot.
    pub(super) fn alterable(&self, name: &Name, by: &Author) -> Outcome<Arc<Bucket>> {
        let bucket = self.bucket_for(&name.bucket, by)?;
        if !matches!(by.recovery, Some(Recovery::Refill(_))) {
            self.snapshots.check_key(bucket.id, &name.bucket, &name.key)?;
        }
        Ok(bucket)
    }

    pub(super) fn new_content(
        &self,
        change: &mut Change,
        bucket: &Bucket,
        new: NewObject,
        stored: Stored,
        etag: Etag,
    ) -> Content {
        let (Stored { extents, receipts, .. }, NewObject { class, checksum, owner, attributes, .. }) = (stored, new);
        let summary = Summary::new(Extent::total(&extents), etag, self.seams.clock.now(), class, owner);
        let id = ObjectId(self.ids.next());
        change.account_for(receipts);
        change.hold(id, Owner { bucket: bucket.id, class }, &extents, None);
        Content { object: Object { summary, id, checksum, attributes, parts: 0, extents }, parts: Vec::new() }
    }

    /// What keeps the source as it is, under its name or in the trash.
    pub(super) fn source_lock(&self, source: &CopySource) -> Outcome<Lock> {
        Ok(match source.which {
            Which::Trashed(_) => locks::trash(self.bucket_id(&source.name.bucket)?, Mode::Read),
            _ => source.name.lock(Mode::Read),
        })
    }

    async fn place_of(&self, bucket: &Bucket, key: &str, which: Which) -> Outcome<Place> {
        Ok(match which {
            Which::Current if bucket.is_versioned() => Place::Latest(bucket.id, key.into()),
            Which::Current => Place::At(keys::object(bucket.id, key)),
            Which::Version(id) => Place::Version(bucket.id, key.into(), id),
            Which::Trashed(version) => Place::At(self.hidden_name(bucket.id, key, version).await?),
        })
    }

    pub(super) async fn copy_source(&self, source: &CopySource) -> Outcome<Content> {
        let place = self.place_of(&*self.live_bucket(&source.name.bucket)?, &source.name.key, source.which).await?;
        let object = self.catalog.look_up(move |view| place.find(view)).await?;
        let is_same = |object: &Object| (object.id, object.summary.size) == (source.id, source.size);
        self.with_parts(object.filter(is_same).ok_or(MasterError::Changed)?).await
    }

    pub(crate) async fn lock_keys(&self, bucket: &str, deletions: &[Deletion]) -> Outcome<Change> {
        let leaves: Vec<_> = deletions.iter().map(|deletion| (key_path(bucket, &deletion.key), Mode::Write)).collect();
        self.locks.take(leaves).await.map(Change::under)
    }

    /// Reads the keys under `prefix` when no large operation is half way through them.
    async fn scan_names<T: Send + 'static>(
        &self,
        prefix: &[u8],
        read: impl Fn(&dyn View) -> std::io::Result<T> + Clone + Send + 'static,
    ) -> Outcome<T> {
        loop {
            let passage = self.fences.pass(fences::under(prefix)).await?;
            let page = self.catalog.scan(read.clone()).await?;
            if self.fences.was_clear(passage, fences::under(prefix)) {
                return Ok(page);
            }
        }
    }
}

#[async_trait]
impl Objects for Master {
    async fn read(&self, name: &Name, which: Which, selection: Selection, wants_bytes: bool) -> Outcome<Reading> {
        loop {
            let bucket = self.live_bucket(&name.bucket)?;
            let (key, place) = (keys::object(bucket.id, &name.key), self.place_of(&bucket, &name.key, which).await?);
            let passage = self.fences.pass(fences::at(&key)).await?;
            let reading = reading::read(self, place, selection, wants_bytes).await?;
            if self.fences.was_clear(passage, fences::at(&key)) {
                return match reading {
                    Some(found) if found.object.summary.is_marker => Err(MasterError::Deleted(found.object.summary)),
                    Some(found) => Ok(found),
                    None if which == Which::Current => Err(MasterError::NoSuchKey),
                    None => Err(MasterError::NoSuchVersion),
                };
            }
        }
    }

    async fn list(&self, bucket: &str, query: ListQuery) -> Outcome<Page<Summary>> {
        let bucket = self.bucket_id(bucket)?;
        let prefix = keys::object(bucket, &query.prefix);
        let list = move |view: &dyn View| {
            let start = query.after.as_ref().map(|after| keys::next(&keys::object(bucket, after)));
            listing::walk(view, &Table::objects(bucket), start.unwrap_or_default(), &query)
        };
        self.scan_names(&prefix, list).await
    }

    async fn list_versions(
        &self,
        bucket: &str,
        query: ListQuery,
        after: Option<VersionId>,
    ) -> Outcome<Page<Listed<Summary>>> {
        let bucket = self.bucket_id(bucket)?;
        let prefix = keys::object(bucket, &query.prefix);
        let list = move |view: &dyn View| {
            let below = query.after.as_ref().zip(after).map(|(key, id)| versions::serial_after(view, bucket, key, id));
            versions::list(view, bucket, &query, below.transpose()?.unwrap_or(0))
        };
        self.scan_names(&prefix, list).await
    }

    async fn put(
        &self,
        name: &Name,
        new: NewObject,
        stored: Stored,
        when: &Conditions,
        by: Author,
    ) -> Outcome<Summary> {
        let mut change = Change::under(self.locks.take([name.lock(Mode::Write)]).await?);
        let (bucket, etag, event) = (self.alterable(name, &by)?, Etag::of_whole(stored.md5), new.event);
        let content = self.new_content(&mut change, &bucket, new, stored, etag);
        self.replace(change, (&bucket, &name.key), content, when, (event, &by)).await
    }

    async fn append(&self, name: &Name, appendix: Appendix, when: &Conditions, by: Author) -> Outcome<Summary> {
        self.append_to(name, appendix, when, &by).await
    }

    async fn rename(&self, rename: Rename, by: Author) -> Outcome<Option<Summary>> {
        self.rename_one(rename, &by).await
    }

    async fn copy(
        &self,
        from: &CopySource,
        to: &Name,
        new: NewObject,
        when: &Conditions,
        by: Author,
    ) -> Outcome<Summary> {
        let mut change = Change::under(self.locks.take([self.source_lock(from)?, to.lock(Mode::Write)]).await?);
        let (bucket, mut content) = (self.alterable(to, &by)?, self.copy_source(from).await?.duplicate(&self.ids));
        let Object { summary, checksum, attributes, .. } = &mut content.object;
        *summary = Summary::new(summary.size, summary.etag, self.seams.clock.now(), new.class, new.owner);
        (*checksum, *attributes) = (new.checksum, new.attributes);
        let (owner, asked) = (Owner { bucket: bucket.id, class: new.class }, self.protection_in(&bucket, new.class)?);
        content.holdings().for_each(|(holder, extents)| change.hold(holder, owner, extents, Some(asked)));
        self.replace(change, (&bucket, &to.key), content, when, (new.event, &by)).await
    }

    async fn amend(&self, name: &Name, amendment: Amendment, by: Author) -> Outcome<()> {
        let Amendment { version, id, edit, bypasses_governance } = amendment;
        let mut change = Change::under(self.locks.take([name.lock(Mode::Write)]).await?);
        let bucket = self.alterable(name, &by)?;
        let history = History::open(self, &bucket, &name.key).await?;
        let mut object = history.find(version).await?.filter(|object| object.id == id).ok_or(MasterError::Changed)?;
        let event = match edit {
            Edit::Set(Attribute::Tags(_)) => Some(Event::Tagged),
            Edit::Clear(AttributeKind::Tags) => Some(Event::Untagged),
            Edit::Set(Attribute::Acl(_)) | Edit::Clear(AttributeKind::Acl) => Some(Event::AclSet),
            _ => None,
        };
        let before = object.attributes.clone();
        object.attributes.edit(edit);
        before.check_retention_change(object.attributes.retention(), bypasses_governance, self.seams.clock.now())?;
        history.rewrite(&mut change, &object);
        match event {
            Some(event) => self.announce(&mut change, (&bucket, &name.key), event, Some(&object.summary), &by),
            None if by.recovery.is_some() => {}
            None => self.feed_replication(&mut change, &bucket.name, &name.key, Alteration::Written(Some(version))),
        }
        self.commit_answering(change, ()).await
    }

    async fn delete(&self, name: &str, deletions: Vec<Deletion>, by: Author) -> Outcome<Vec<Deleted>> {
        let mut change = self.lock_keys(name, &deletions).await?;
        let bucket = self.bucket_for(name, &by)?;
        self.check_writable()?;
        let outcomes = self.delete_all(&mut change, &bucket, &deletions, BY_CLIENT, &by).await?;
        if change.batch.size_bytes() == 0 { Ok(outcomes) } else { self.commit_answering(change, outcomes).await }
    }
}
