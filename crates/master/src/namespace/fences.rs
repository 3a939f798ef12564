//! Keeping reads away from names that a large operation has changed only some of.
//!
//! A read takes no lock. It waits for the fences in its way, reads, and tries again if one went up meanwhile.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use chunks::Overloaded;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::locks::PATIENCE;
use crate::MasterError;

const REMEMBERED_FENCES: u64 = 64;

type Keys = Range<Vec<u8>>;

#[derive(Default)]
pub struct Fences(Arc<State>);

#[derive(Default)]
struct State {
    raised: AtomicU64,
    standing: AtomicU64,
    /// Those that stand, and the latest of the others.
    recent: Mutex<Vec<Entry>>,
}

struct Entry {
    number: u64,
    keys: Vec<Keys>,
    lowered: CancellationToken,
}

/// Stands until it is dropped.
pub struct Fence(Arc<State>, CancellationToken);

/// How many fences had been raised when a read set out.
#[derive(Clone, Copy)]
pub struct Passage(u64);

/// For a read of all keys that start with `prefix`.
pub fn under(prefix: &[u8]) -> impl Fn(&Keys) -> bool {
    move |keys| keys.start.starts_with(prefix) || at(prefix)(keys)
}

/// For a read of one key.
pub fn at(key: &[u8]) -> impl Fn(&Keys) -> bool {
    move |keys| keys.start.as_slice() <= key && key < keys.end.as_slice()
}

impl Fences {
    pub fn raise(&self, keys: Vec<Keys>) -> Fence {
        let (mut recent, lowered) = (self.0.recent.lock(), CancellationToken::new());
        self.0.standing.fetch_add(1, SeqCst);
        let number = self.0.raised.fetch_add(1, SeqCst);
        recent.retain(|entry| entry.number + REMEMBERED_FENCES > number || !entry.lowered.is_cancelled());
        recent.push(Entry { number, keys, lowered: lowered.clone() });
        Fence(self.0.clone(), lowered)
    }

    pub async fn pass(&self, overlaps: impl Fn(&Keys) -> bool) -> Result<Passage, MasterError> {
        let passage = Passage(self.0.raised.load(SeqCst));
        if self.0.standing.load(SeqCst) > 0 {
            let is_in_the_way = |entry: &&Entry| entry.keys.iter().any(&overlaps);
            let waits: Vec<_> =
                self.0.recent.lock().iter().filter(is_in_the_way).map(|entry| entry.lowered.clone()).collect();
            let all = futures::future::join_all(waits.iter().map(CancellationToken::cancelled));
            tokio::time::timeout(PATIENCE, Box::pin(all)).await.map_err(|_| MasterError::Write(Overloaded.into()))?;
        }
        Ok(passage)
    }

    /// Whether what was read since `passage` may be used.
    pub fn was_clear(&self, Passage(before): Passage, overlaps: impl Fn(&Keys) -> bool) -> bool {
        if self.0.raised.load(SeqCst) == before {
            return true;
        }
        let recent = self.0.recent.lock();
        let elsewhere = recent.iter().filter(|entry| entry.number >= before && !entry.keys.iter().any(&overlaps));
        elsewhere.count() as u64 == self.0.raised.load(SeqCst) - before
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        self.1.cancel();
        self.0.standing.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_reads_that_overlap_a_fence_wait_or_try_again() {
        let fences = Fences::default();
        let early = fences.pass(at(b"b/1")).await.unwrap();
        let fence = fences.raise(vec![b"b/".to_vec()..b"b0".to_vec()]);
        let waits = |overlaps: &dyn Fn(&Keys) -> bool| fences.pass(overlaps).now_or_never().is_none();
        assert!(waits(&at(b"b/1")) && waits(&under(b"b")) && waits(&under(b"b/1")));
        assert!(!waits(&at(b"b")) && !waits(&under(b"b0")));
        drop(fence);
        assert!(!waits(&at(b"b/1")));
        assert!(!fences.was_clear(early, at(b"b/1")) && fences.was_clear(early, at(b"c")));
    }
}
