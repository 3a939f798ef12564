//! One rising sequence numbers every bucket, object, part, chunk and shard file.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seams::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BucketId(pub u64);

/// Names an object version, an upload or a part as the owner of extents. An upload hands its id to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId(pub u64);

pub const IDS_PER_MILLISECOND: u64 = 1000;

/// An id means nothing outside this process until a commit, and each commit reserves all ids given out so far.
pub struct Ids {
    next: AtomicU64,
    /// Ranges that this catalog never gave out. The last is the one that this run skipped.
    gaps: Vec<Range<u64>>,
    /// Gaps below this no longer count.
    claimed_below: AtomicU64,
}

impl Ids {
    /// Starting no lower than the clock keeps ids fresh even when the catalog is an old copy.
    pub fn resume(reserved: u64, mut gaps: Vec<Range<u64>>, now: Timestamp) -> Self {
        let first = reserved.max(now.millis() * IDS_PER_MILLISECOND);
        gaps.push(reserved..first);
        Self { next: AtomicU64::new(first), gaps, claimed_below: AtomicU64::new(0) }
    }

    pub fn next(&self) -> u64 {
        self.next.fetch_add(1, Relaxed)
    }

    /// Returns the first.
    pub fn next_many(&self, count: u64) -> u64 {
        self.next.fetch_add(count, Relaxed)
    }

    pub fn skip_past(&self, id: u64) {
        self.next.fetch_max(id + 1, Relaxed);
    }

    pub fn claim_below(&self, id: u64) {
        self.claimed_below.store(id, Relaxed);
    }

    pub fn unused_from(&self) -> u64 {
        self.next.load(Relaxed)
    }

    pub fn skipped(&self) -> &Range<u64> {
        self.gaps.last().expect("each run adds one")
    }

    /// A file with any other id was made under a catalog that knew more than this one.
    pub fn has_issued(&self, id: u64) -> bool {
        let is_claimed = id < self.claimed_below.load(Relaxed);
        is_claimed || (id < self.unused_from() && !self.gaps.iter().any(|gap| gap.contains(&id)))
    }
}
