use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use seams::Clock;
use tokio::sync::Semaphore;

use crate::Side;

#[derive(Default)]
pub struct Counts {
    /// Versions and delete markers too.
    pub copied: AtomicU64,
    pub bytes: AtomicU64,
    /// Their tags, retention or legal hold.
    pub amended: AtomicU64,
    pub removed: AtomicU64,
    /// Only at the destination, and left there.
    pub extra: AtomicU64,
}

/// A source and a destination.
pub struct Pair {
    pub from: Side,
    pub to: Side,
    /// Both have versioning. Otherwise only current objects count.
    pub with_versions: bool,
    /// The source has the copies, and the destination the originals.
    pub is_backwards: bool,
    pub counts: Arc<Counts>,
    pub(crate) clock: Arc<dyn Clock>,
    /// One for each large body in flight.
    pub(crate) streams: Arc<Semaphore>,
    /// The destination encrypts what it is not asked to.
    pub(crate) to_encrypts: bool,
    pub(crate) to_hides_md5: AtomicBool,
}

pub(crate) fn count(counter: &AtomicU64, amount: u64) {
    counter.fetch_add(amount, Relaxed);
}

impl Pair {
    /// With the same limit on streams, and counts of its own.
    pub(crate) fn between(&self, from: Side, to: Side) -> Self {
        Self {
            from,
            to,
            counts: Arc::default(),
            clock: self.clock.clone(),
            streams: self.streams.clone(),
            to_hides_md5: self.to_hides_md5.load(Relaxed).into(),
            ..*self
        }
    }
}
