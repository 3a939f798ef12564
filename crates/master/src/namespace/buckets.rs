use std::ops::Bound;
use std::sync::Arc;

use async_trait::async_trait;
use erasure::Protection;

use super::locks::{Mode, path};
use super::{Bucket, BucketAttribute, StorageClass};
use crate::commit::Change;
use crate::{BucketId, Master, MasterError, keys, record};

const MOST_BUCKETS: usize = 100_000;

#[async_trait]
pub trait Buckets: Send + Sync {
    async fn create_bucket(&self, name: String, attributes: Vec<BucketAttribute>) -> Result<(), MasterError>;
    async fn delete_bucket(&self, name: String) -> Result<(), MasterError>;
    async fn bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError>;
    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<Arc<Bucket>>, MasterError>;
    /// How to store new data in a bucket. Fails before any is sent if the store cannot take it.
    async fn protection(&self, bucket: &str, class: StorageClass) -> Result<Protection, MasterError>;
}

impl Master {
    pub(crate) fn bucket_id(&self, name: &str) -> Result<BucketId, MasterError> {
        self.buckets.read().get(name).map(|bucket| bucket.id).ok_or(MasterError::NoSuchBucket)
    }
}

#[async_trait]
impl Buckets for Master {
    async fn create_bucket(&self, name: String, attributes: Vec<BucketAttribute>) -> Result<(), MasterError> {
        let mut change = Change::under(self.locks.take([(path(&name, ""), Mode::Write)]).await?);
        if self.bucket_id(&name).is_ok() {
            return Err(MasterError::BucketExists);
        }
        if self.buckets.read().len() >= MOST_BUCKETS {
            return Err(MasterError::TooManyBuckets(MOST_BUCKETS));
        }
        let bucket = Bucket { id: BucketId(self.ids.next()), name, created: self.seams.clock.now(), attributes };
        change.put(&keys::bucket(&bucket.name), &bucket);
        change.then(|master| drop(master.buckets.write().insert(bucket.name.clone(), Arc::new(bucket))));
        self.commit(change).await
    }

    async fn delete_bucket(&self, name: String) -> Result<(), MasterError> {
        let mut change = Change::under(self.locks.take([(path(&name, ""), Mode::Write)]).await?);
        let bucket = self.bucket(&name).await?;
        let objects = keys::object(bucket.id, "");
        if self.catalog.scan(move |view| record::any(view, &objects)).await? {
            return Err(MasterError::BucketNotEmpty);
        }
        change.batch.delete(&keys::bucket(&name));
        // Its trash and its unfinished uploads are filed under its id, which no later bucket will have.
        change.put(&keys::deleted_bucket(bucket.id), &(&*bucket, self.seams.clock.now()));
        change.then(move |master| drop(master.buckets.write().remove(&name)));
        self.commit(change).await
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
        self.bucket_id(bucket)?;
        self.check_writable()?;
        Ok(self.settings.read().protection(class))
    }
}
