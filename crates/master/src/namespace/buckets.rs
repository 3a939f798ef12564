use std::ops::Bound;
use std::sync::Arc;

use access::{Ownership, UserId};
use async_trait::async_trait;
use erasure::Protection;

use super::locks::{self, Mode, prefix_path};
use super::{
    Author, Bucket, BucketAttribute, BucketAttributes, BucketEdit, Edit, Scope, StorageClass, Versioning, fences,
};
use crate::commit::Change;
use crate::sums::Sum;
use crate::{BucketId, Master, MasterError, Settings, keys};

const MOST_BUCKETS: usize = 100_000;

#[async_trait]
pub trait Buckets: Send + Sync {
    async fn create_bucket(&self, name: String, owner: UserId, attributes: BucketAttributes)
    -> Result<(), MasterError>;
    async fn delete_bucket(&self, name: String, by: Author) -> Result<(), MasterError>;
    async fn edit_bucket(&self, name: &str, edit: BucketEdit, by: Author) -> Result<(), MasterError>;
    async fn bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError>;
    /// Each with its location, and no other attribute.
    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<Bucket>, MasterError>;
    /// How to store new data in a bucket. Fails before any is sent if the store cannot take it.
    async fn protection(&self, bucket: &str, class: StorageClass) -> Result<Protection, MasterError>;
}

/// Whether the attributes go together.
fn check_attributes(Bucket { owner, attributes, .. }: &Bucket) -> Result<(), MasterError> {
    if attributes.object_lock().is_some() && attributes.versioning() != Some(&Versioning::Enabled) {
        return Err(MasterError::BucketState("a bucket with object lock must have versioning enabled".into()));
    }
    let has_acl = attributes.acl().is_some_and(|acl| !acl.grants_only(*owner));
    if has_acl && attributes.ownership() == Some(&Ownership::BucketOwnerEnforced) {
        return Err(MasterError::AclIsInUse);
    }
    Ok(())
}

impl Settings {
    pub fn protection_in(&self, bucket: Option<&Bucket>, class: StorageClass) -> Protection {
        bucket
            .and_then(|bucket| bucket.attributes.protection().copied())
            .filter(|_| class == StorageClass::Standard)
            .unwrap_or(self.protection(class))
    }
}

impl Master {
    pub(crate) fn buckets_by_id(&self) -> std::collections::HashMap<BucketId, Arc<Bucket>> {
        self.buckets.read().values().map(|bucket| (bucket.id, bucket.clone())).collect()
    }

    pub(super) fn file_bucket(change: &mut Change, bucket: Bucket) {
        change.put(&keys::bucket(&bucket.name), &bucket);
        change.then(|master| drop(master.buckets.write().insert(bucket.name.clone(), Arc::new(bucket))));
        change.then(Self::revise);
    }

    pub(super) fn retire_bucket(change: &mut Change, bucket: Arc<Bucket>) {
        change.batch.delete(&keys::bucket(&bucket.name));
        change.batch.delete(&keys::sweep(bucket.id));
        // Its trash and its unfinished uploads are filed under its id, which no later bucket will have.
        change.put(&keys::deleted_bucket(bucket.id), &bucket);
        change.then(move |master| drop(master.buckets.write().remove(&bucket.name)));
        change.then(Self::revise);
    }

    pub(super) fn check_room_for_bucket(&self) -> Result<(), MasterError> {
        if self.buckets.read().len() < MOST_BUCKETS { Ok(()) } else { Err(MasterError::TooManyBuckets(MOST_BUCKETS)) }
    }

    fn check_absent(&self, name: &str) -> Result<(), MasterError> {
        self.bucket_id(name).map_or(Ok(()), |_| Err(MasterError::BucketExists))
    }

    async fn check_empty(&self, name: &str) -> Result<(), MasterError> {
        let ranges = keys::all_versions(self.bucket_id(name)?, "");
        self.fences.pass(fences::under(&ranges[0].start)).await?;
        for range in ranges {
            if self.has_objects(range).await? {
                return Err(MasterError::BucketNotEmpty);
            }
        }
        Ok(())
    }

    /// A change that has the bucket's record to itself. Only with `stops_writes` does it wait for long operations.
    pub(crate) async fn lock_record(&self, name: &str, stops_writes: bool) -> Result<Change, MasterError> {
        let bucket = (prefix_path(name, ""), if stops_writes { Mode::Write } else { Mode::Read });

        self.locks.take([bucket, locks::named(&format!("record of {name}"))]).await.map(Change::under)
    }

    /// For what only an administrator sets: the layout, how long trash is kept, the quota and the owner.
    pub async fn change_bucket(
        &self,
        name: &str,
        edits: Vec<BucketEdit>,
        owner: Option<UserId>,
    ) -> Result<(), MasterError> {
        let mut change = self.lock_record(name, false).await?;
        let _configuring = self.begin_configuring().await?;
        let mut bucket = Bucket::clone(&*self.live_bucket(name)?);
        let asked = |edit: &BucketEdit| {
            if let Edit::Set(BucketAttribute::Protection(asked)) = edit { Some(*asked) } else { None }
        };
        let protection = edits.iter().find_map(asked);
        for size in self.topology().set_sizes() {
            protection.map(|asked| asked.layout(size)).transpose().map_err(MasterError::refused)?;
        }
        self.catalog.mirror(&self.seating(&self.settings(), protection)).await?;

        edits.into_iter().for_each(|edit| bucket.attributes.edit(edit));
        if let Some(owner) = owner.filter(|&owner| owner != bucket.owner) {
            // The old owner must keep no way in, by an ACL or by the objects that it wrote.
            bucket.owner = owner;
            bucket.attributes.clear(super::BucketAttributeKind::Acl);
            bucket.attributes.set(BucketAttribute::Ownership(Ownership::BucketOwnerEnforced));
        }
        Self::file_bucket(&mut change, bucket);
        self.commit(change).await?;
        self.work.reconsider();
        if matches!(protection, Some(Protection::Replicas(_))) {
            self.order_recode(name, "", true).await?;
        }
        Ok(())
    }

    /// Of all its versions and unfinished uploads.
    pub fn bytes_in(&self, bucket: &Bucket) -> u64 {
        self.sums.lock().get(Sum::Bytes(bucket.id))
    }

    pub(crate) fn live_bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError> {
        self.buckets.read().get(name).cloned().ok_or(MasterError::NoSuchBucket)
    }

    pub(super) fn bucket_for(&self, name: &str, by: &Author) -> Result<Arc<Bucket>, MasterError> {
        let bucket = self.live_bucket(name)?;
        if by.bucket.is_none_or(|allowed| allowed == bucket.id) { Ok(bucket) } else { Err(MasterError::NoSuchBucket) }
    }

    pub(crate) fn bucket_id(&self, name: &str) -> Result<BucketId, MasterError> {
        self.live_bucket(name).map(|bucket| bucket.id)
    }

    pub(super) fn protection_in(&self, bucket: &Bucket, class: StorageClass) -> Result<Protection, MasterError> {
        self.check_writable()?;
        Ok(self.settings.read().protection_in(Some(bucket), class))
    }
}

#[async_trait]
impl Buckets for Master {
    async fn create_bucket(
        &self,
        name: String,
        owner: UserId,
        attributes: BucketAttributes,
    ) -> Result<(), MasterError> {
        // Many clients ask before every upload. Waiting for the lock would hold up all else in the bucket.
        self.check_absent(&name)?;
        let mut change = Change::under(self.locks.take([(prefix_path(&name, ""), Mode::Write)]).await?);
        self.check_absent(&name)?;
        self.check_room_for_bucket()?;
        let bucket = Bucket { id: BucketId(self.ids.next()), name, created: self.seams.clock.now(), owner, attributes };
        check_attributes(&bucket)?;
        Self::file_bucket(&mut change, bucket);
        self.commit_answering(change, ()).await
    }

    async fn delete_bucket(&self, name: String, by: Author) -> Result<(), MasterError> {
        self.check_empty(&name).await?;
        let whole = Scope { bucket: name, key: String::new() };
        let mut change = Change::under(self.locks.take([whole.lock()]).await?);
        self.check_empty(&whole.bucket).await?;
        self.replications.check_none(&whole.bucket)?;
        let tree = self.tree(&whole)?;
        self.snapshots.check_tree(&tree)?;
        self.snapshots.forget(&mut change, &tree, false);
        Self::retire_bucket(&mut change, self.bucket_for(&whole.bucket, &by)?);
        self.commit_answering(change, ()).await
    }

    async fn edit_bucket(&self, name: &str, edit: BucketEdit, by: Author) -> Result<(), MasterError> {
        // No change of a key may be half way under the old rules for versions.
        let stops_writes = matches!(edit, Edit::Set(BucketAttribute::Versioning(_) | BucketAttribute::ObjectLock(_)));
        let mut change = self.lock_record(name, stops_writes).await?;
        let mut bucket = Bucket::clone(&*self.bucket_for(name, &by)?);
        if let Edit::Set(BucketAttribute::Subscriptions(all)) = &edit {
            all.iter().try_for_each(|one| self.accounts.webhooks.require(&one.webhook).map(drop))?;
        }
        bucket.attributes.edit(edit);
        check_attributes(&bucket)?;
        Self::file_bucket(&mut change, bucket);
        self.commit_answering(change, ()).await
    }

    async fn bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError> {
        self.live_bucket(name)
    }

    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<Bucket>, MasterError> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let buckets = self.buckets.read();
        let matching =
            buckets.range::<str, _>((start, Bound::Unbounded)).take_while(|(name, _)| name.starts_with(prefix));
        let brief = |(name, bucket): (&String, &Arc<Bucket>)| {
            let attributes = bucket.attributes.only(&[super::BucketAttributeKind::Location]);
            Bucket { name: name.clone(), attributes, ..**bucket }
        };
        Ok(matching.take(limit).map(brief).collect())
    }

    async fn protection(&self, bucket: &str, class: StorageClass) -> Result<Protection, MasterError> {
        self.protection_in(&*self.live_bucket(bucket)?, class)
    }
}
