use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use erasure::Protection;

use super::fences;
use super::locks::{Mode, prefix_path};
use super::{Bucket, BucketAttribute, Scope, StorageClass};
use crate::commit::Change;
use crate::{BucketId, Master, MasterError, Settings, keys};

const MOST_BUCKETS: usize = 100_000;

/// `Some(None)` goes back to the store's setting.
#[derive(Default)]
pub struct BucketChange {
    pub protection: Option<Option<Protection>>,
    pub trash_keep: Option<Option<Duration>>,
}

#[async_trait]
pub trait Buckets: Send + Sync {
    async fn create_bucket(&self, name: String, attributes: Vec<BucketAttribute>) -> Result<(), MasterError>;
    async fn delete_bucket(&self, name: String) -> Result<(), MasterError>;
    async fn bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError>;
    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<Arc<Bucket>>, MasterError>;
    /// How to store new data in a bucket. Fails before any is sent if the store cannot take it.
    async fn protection(&self, bucket: &str, class: StorageClass) -> Result<Protection, MasterError>;
}

impl Settings {
    pub fn protection_in(&self, bucket: Option<&Bucket>, class: StorageClass) -> Protection {
        bucket
            .and_then(Bucket::protection)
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
    }

    pub(super) fn retire_bucket(change: &mut Change, bucket: Arc<Bucket>) {
        change.batch.delete(&keys::bucket(&bucket.name));
        // Its trash and its unfinished uploads are filed under its id, which no later bucket will have.
        change.put(&keys::deleted_bucket(bucket.id), &bucket);
        change.then(move |master| drop(master.buckets.write().remove(&bucket.name)));
    }

    pub(super) fn check_room_for_bucket(&self) -> Result<(), MasterError> {
        if self.buckets.read().len() < MOST_BUCKETS { Ok(()) } else { Err(MasterError::TooManyBuckets(MOST_BUCKETS)) }
    }

    fn check_absent(&self, name: &str) -> Result<(), MasterError> {
        self.bucket_id(name).map_or(Ok(()), |_| Err(MasterError::BucketExists))
    }

    async fn check_empty(&self, name: &str) -> Result<(), MasterError> {
        let objects = keys::object(self.bucket_id(name)?, "");
        self.fences.pass(fences::under(&objects)).await?;
        if self.has_objects(keys::under(objects)).await? { Err(MasterError::BucketNotEmpty) } else { Ok(()) }
    }

    pub async fn change_bucket(&self, name: &str, asked: BucketChange) -> Result<Arc<Bucket>, MasterError> {
        // Enough to keep it from being deleted or renamed. A write lock would wait for long operations in it.
        let mut change = Change::under(self.locks.take([(prefix_path(name, ""), Mode::Read)]).await?);
        let _configuring = self.configuring.lock().await;
        self.bucket_id(name)?;
        let protection = asked.protection.flatten();
        for size in self.topology().set_sizes() {
            protection.map(|asked| asked.layout(size)).transpose().map_err(MasterError::refused)?;
        }
        self.catalog.mirror(&self.seating(&self.settings(), protection)).await?;

        let mut bucket = Bucket::clone(&*self.bucket(name).await?);
        bucket.attributes.retain(|attribute| match attribute {
            BucketAttribute::Protection(_) => asked.protection.is_none(),
            BucketAttribute::TrashKeep(_) => asked.trash_keep.is_none(),
            BucketAttribute::Location(_) => true,
        });
        bucket.attributes.extend(protection.map(BucketAttribute::Protection));
        bucket.attributes.extend(asked.trash_keep.flatten().map(BucketAttribute::TrashKeep));
        Self::file_bucket(&mut change, bucket);
        self.commit(change).await?;
        self.work.reconsider();
        if matches!(protection, Some(Protection::Replicas(_))) {
            self.order_recode(name, "", true).await?;
        }
        self.bucket(name).await
    }

    pub(crate) fn bucket_id(&self, name: &str) -> Result<BucketId, MasterError> {
        self.buckets.read().get(name).map(|bucket| bucket.id).ok_or(MasterError::NoSuchBucket)
    }
}

#[async_trait]
impl Buckets for Master {
    async fn create_bucket(&self, name: String, attributes: Vec<BucketAttribute>) -> Result<(), MasterError> {
        // Many clients ask before every upload. Waiting for the lock would hold up all else in the bucket.
        self.check_absent(&name)?;
        let mut change = Change::under(self.locks.take([(prefix_path(&name, ""), Mode::Write)]).await?);
        self.check_absent(&name)?;
        self.check_room_for_bucket()?;
        let bucket = Bucket { id: BucketId(self.ids.next()), name, created: self.seams.clock.now(), attributes };
        Self::file_bucket(&mut change, bucket);
        self.commit_answering(change, ()).await
    }

    async fn delete_bucket(&self, name: String) -> Result<(), MasterError> {
        self.check_empty(&name).await?;
        let whole = Scope { bucket: name, key: String::new() };
        let mut change = Change::under(self.locks.take([whole.lock()]).await?);
        self.check_empty(&whole.bucket).await?;
        let tree = self.tree(&whole)?;
        self.snapshots.check_tree(&tree)?;
        self.snapshots.forget(&mut change, &tree, false);
        Self::retire_bucket(&mut change, self.bucket(&whole.bucket).await?);
        self.commit_answering(change, ()).await
    }

    async fn bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError> {
        self.buckets.read().get(name).cloned().ok_or(MasterError::NoSuchBucket)
    }

    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<Arc<Bucket>>, MasterError> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let buckets = self.buckets.read();
        let matching =
            buckets.range::<str, _>((start, Bound::Unbounded)).take_while(|(name, _)| name.starts_with(prefix));
        Ok(matching.take(limit).map(|(_, bucket)| bucket.clone()).collect())
    }

    async fn protection(&self, bucket: &str, class: StorageClass) -> Result<Protection, MasterError> {
        let bucket = self.bucket(bucket).await?;
        self.check_writable()?;
        Ok(self.settings.read().protection_in(Some(&bucket), class))
    }
}
