//! One rising sequence numbers every bucket, object, part, chunk and shard file.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seams::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BucketId(pub(crate) u64);

/// Names an object version, an upload or a part as the owner of extents. An upload hands its id to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId(pub u64);

/// An id means nothing outside this process until a commit, and each commit reserves all ids given out so far.
pub struct Ids(AtomicU64);

impl Ids {
    /// Starting no lower than the clock keeps ids fresh even when the catalog is an old copy.
    pub fn resume(reserved: u64, now: Timestamp) -> Self {
        Self(AtomicU64::new(reserved.max(now.millis() * 1000)))
    }

    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }

    pub fn unused_from(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
