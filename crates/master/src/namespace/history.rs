//! Changing which versions a key has. `History::remove` is the only way by which one leaves a versioned bucket, and so
//! the only place that must mind object lock.

use access::UserId;

use super::content::{ANY_PROTECTION, Content};
use super::deletion::BY_CLIENT;
use super::{Attribute, Author, Bucket, Object, Summary, Version, VersionId, Versioning, versions};
use crate::commit::Change;
use crate::ledger::Owner;
use crate::{Alteration, Master, MasterError, keys};

/// One key, as a change that holds its lock has left it so far.
pub struct History<'a> {
    pub(super) master: &'a Master,
    bucket: &'a Bucket,
    key: &'a str,
    pub current: Option<Content>,
    /// The serials that the change has taken out of the older versions.
    taken: Vec<u64>,
}

impl Change {
    fn file_older(&mut self, bucket: &Bucket, key: &str, object: &Object) {
        let Version { serial, is_numbered } = object.summary.version;
        self.put(&keys::version(bucket.id, key, serial), object);
        if !is_numbered && serial > 0 {
            self.put(&keys::null_version(bucket.id, key), &serial);
        }
    }

    fn unfile_older(&mut self, bucket: &Bucket, key: &str, Version { serial, is_numbered }: Version) {
        self.batch.delete(&keys::version(bucket.id, key, serial));
        if !is_numbered && serial > 0 {
            self.batch.delete(&keys::null_version(bucket.id, key));
        }
    }
}

/// These steps read nothing and lose no version, so a large operation can take them batch after batch. With versioning
/// suspended it makes numbered versions all the same.
impl Master {
    /// Takes the current object off its name: among the older versions or, without versioning, to the trash.
    pub(super) fn displace(&self, change: &mut Change, bucket: &Bucket, key: &str, current: &Content) {
        change.batch.delete(&keys::object(bucket.id, key));
        match bucket.is_versioned() {
            true => change.file_older(bucket, key, &current.object),
            false => self.discard(change, bucket, key, current),
        }
    }

    /// Files `content` under a name that has no current object. Its extents must be held already, or by this change.
    pub(super) fn publish(
        &self,
        change: &mut Change,
        bucket: &Bucket,
        key: &str,
        mut content: Content,
        is_numbered: bool,
    ) -> Summary {
        let Object { summary, attributes, .. } = &mut content.object;
        summary.version = Version::default();
        if bucket.is_versioned() {
            // Its time is also when the one before it became noncurrent.
            (summary.version, summary.modified) =
                (Version { serial: self.ids.next(), is_numbered }, self.seams.clock.now());
        }
        if let Some(Some(default)) = bucket.attributes.object_lock().filter(|_| attributes.retention().is_none()) {
            attributes.set(Attribute::Retention(default.from(summary.modified)));
        }
        change.put(&keys::object(bucket.id, key), &content.object);
        content.part_keys().zip(&content.parts).for_each(|(part_key, part)| change.put(&part_key, part));
        change.count_object(bucket, &content.object, 1);
        content.object.summary
    }

    /// Leaves the key with no current object.
    pub(super) fn clear_key(&self, change: &mut Change, bucket: &Bucket, key: &str, current: &Content, by: &Author) {
        self.displace(change, bucket, key, current);
        let marker = self.mark_deleted(change, bucket, key, true);
        self.announce_deletion(change, (bucket, key), marker, BY_CLIENT, by);
    }

    /// The first half of a rename: returns what to file under the new name. A version stays behind a delete marker,
    /// locked as it was, and what goes on is a copy. Within a bucket that has none, `current` needs no parts.
    pub(super) fn take_away(
        &self,
        change: &mut Change,
        [from, to]: [&Bucket; 2],
        key: &str,
        mut current: Content,
        by: &Author,
    ) -> Content {
        if from.is_versioned() {
            self.clear_key(change, from, key, &current, by);
            return self.share(change, to, current);
        }
        change.batch.delete(&keys::object(from.id, key));
        change.count_object(from, &current.object, -1);
        self.announce_deletion(change, (from, key), None, BY_CLIENT, by);
        current.object.attributes.set(Attribute::Arrived(self.seams.clock.now()));
        if from.id != to.id {
            let owner = Owner { bucket: to.id, class: current.object.summary.class };
            current.holdings().for_each(|(holder, held)| change.refer(holder, owner, held, Some(ANY_PROTECTION)));
        }
        current
    }

    /// A copy for `bucket`, which asks for no more protection than the bytes have.
    pub(super) fn share(&self, change: &mut Change, bucket: &Bucket, content: Content) -> Content {
        let (owner, mut copy) =
            (Owner { bucket: bucket.id, class: content.object.summary.class }, content.duplicate(&self.ids));
        copy.object.attributes.set(Attribute::Arrived(self.seams.clock.now()));
        copy.holdings().for_each(|(holder, extents)| change.hold(holder, owner, extents, Some(ANY_PROTECTION)));
        copy
    }

    /// For a name that has no current object. `None` without versioning.
    fn mark_deleted(&self, change: &mut Change, bucket: &Bucket, key: &str, is_numbered: bool) -> Option<Summary> {
        bucket.attributes.versioning()?;
        let marker =
            Object::marker(Version { serial: self.ids.next(), is_numbered }, self.seams.clock.now(), bucket.owner);
        change.file_older(bucket, key, &marker);
        Some(marker.summary)
    }
}

impl Object {
    fn marker(version: Version, modified: seams::Timestamp, owner: UserId) -> Self {
        let summary = Summary::new(0, super::Etag::of_whole([0; 16]), modified, super::StorageClass::Standard, owner);
        Self {
            summary: Summary { version, is_marker: true, ..summary },
            id: crate::ObjectId(version.serial),
            checksum: None,
            attributes: Default::default(),
            parts: 0,
            extents: Vec::new(),
        }
    }
}

impl<'a> History<'a> {
    pub async fn open(master: &'a Master, bucket: &'a Bucket, key: &'a str) -> Result<Self, MasterError> {
        let current = master.content_at(keys::object(bucket.id, key)).await?;
        Ok(Self { master, bucket, key, current, taken: Vec::new() })
    }

    pub fn object(&self) -> Option<&Object> {
        self.current.as_ref().map(|current| &current.object)
    }

    fn is_current(&self, id: VersionId) -> bool {
        self.object().is_some_and(|current| current.summary.version.id() == id)
    }

    pub async fn find(&self, id: VersionId) -> Result<Option<Object>, MasterError> {
        if self.is_current(id) || !self.bucket.is_versioned() {
            return Ok(self.object().filter(|_| self.is_current(id)).cloned());
        }
        let (bucket, key) = (self.bucket.id, self.key.to_owned());
        let found = self.master.catalog.look_up(move |view| versions::older(view, bucket, &key, id)).await?;
        Ok(found.filter(|found| !self.taken.contains(&found.summary.version.serial)))
    }

    /// Stores new attributes for a version that `find` gave.
    pub fn rewrite(&self, change: &mut Change, object: &Object) {
        match self.is_current(object.summary.version.id()) {
            true => change.put(&keys::object(self.bucket.id, self.key), object),
            false => change.file_older(self.bucket, self.key, object),
        }
    }

    /// Sends a version that `find` gave to the trash. `settle`, `add` or `delete` must follow.
    pub async fn remove(&mut self, change: &mut Change, object: Object, bypasses: bool) -> Result<(), MasterError> {
        object.attributes.check_removable(bypasses, self.master.seams.clock.now())?;
        let (version, content) = (object.summary.version, self.master.with_parts(object).await?);
        if self.is_current(version.id()) {
            change.batch.delete(&keys::object(self.bucket.id, self.key));
            self.current = None;
        } else {
            change.unfile_older(self.bucket, self.key, version);
            self.taken.push(version.serial);
        }
        if !content.object.summary.is_marker {
            self.master.discard(change, self.bucket, self.key, &content);
        }
        Ok(())
    }

    pub async fn newest_older(&self) -> Result<Option<Object>, MasterError> {
        let (bucket, key, taken) = (self.bucket.id, self.key.to_owned(), self.taken.clone());
        Ok(self.master.catalog.scan(move |view| versions::newest_older(view, bucket, &key, &taken)).await?)
    }

    /// If the latest version has been removed, the one before it takes its place.
    pub async fn settle(&mut self, change: &mut Change) -> Result<(), MasterError> {
        if self.current.is_some() || !self.bucket.is_versioned() {
            return Ok(());
        }
        if let Some(object) = self.newest_older().await?.filter(|newest| !newest.summary.is_marker) {
            let content = self.master.with_parts(object).await?;
            change.unfile_older(self.bucket, self.key, content.object.summary.version);
            change.put(&keys::object(self.bucket.id, self.key), &content.object);
            self.taken.push(content.object.summary.version.serial);
            self.current = Some(content);
        }
        Ok(())
    }

    /// Returns whether the next version is numbered.
    async fn make_way(&mut self, change: &mut Change) -> Result<bool, MasterError> {
        let is_suspended = self.bucket.attributes.versioning() == Some(&Versioning::Suspended);
        if is_suspended && let Some(null) = self.find(VersionId::Null).await? {
            self.master.feed_replication(change, &self.bucket.name, self.key, Alteration::Removed(Some(null.summary)));
            self.remove(change, null, false).await?;
        }
        self.current.take().inspect(|current| self.master.displace(change, self.bucket, self.key, current));
        Ok(!is_suspended)
    }

    /// Makes `content` the current object.
    pub async fn add(mut self, change: &mut Change, content: Content) -> Result<Summary, MasterError> {
        let is_numbered = self.make_way(change).await?;
        Ok(self.master.publish(change, self.bucket, self.key, content, is_numbered))
    }

    /// Leaves the key with no current object. Returns the delete marker, if the bucket has versioning.
    pub async fn delete(mut self, change: &mut Change) -> Result<Option<Summary>, MasterError> {
        let is_numbered = self.make_way(change).await?;
        Ok(self.master.mark_deleted(change, self.bucket, self.key, is_numbered))
    }
}
