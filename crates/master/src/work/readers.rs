//! The chunks that running reads are using. Their shards are not deleted until those reads end.

use std::collections::HashMap;
use std::sync::Arc;

use drive::ChunkId;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Readers(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    next: u64,
    /// `None` for a read that has yet to learn its chunks.
    reads: HashMap<u64, Option<Vec<ChunkId>>>,
}

pub struct Read(Arc<Mutex<State>>, u64);

/// Divides the reads that began before some moment from those after it.
#[derive(Clone, Copy)]
pub struct Barrier(u64);

impl Readers {
    pub fn begin(&self) -> Read {
        let mut state = self.0.lock();
        let number = state.next;
        state.next += 1;
        state.reads.insert(number, None);
        Read(self.0.clone(), number)
    }

    pub(super) fn barrier(&self) -> Barrier {
        Barrier(self.0.lock().next)
    }

    /// A test of whether any read from before a barrier may be using a chunk.
    pub(super) fn users(&self) -> impl Fn(ChunkId, Barrier) -> bool + use<> {
        let mut oldest: HashMap<Option<ChunkId>, u64> = HashMap::new();
        for (&number, chunks) in &self.0.lock().reads {
            for chunk in chunks.iter().flatten().copied().map(Some).chain(chunks.is_none().then_some(None)) {
                oldest.entry(chunk).and_modify(|oldest| *oldest = number.min(*oldest)).or_insert(number);
            }
        }
        move |chunk, barrier| {
            [Some(chunk), None].iter().any(|key| oldest.get(key).is_some_and(|&number| number < barrier.0))
        }
    }
}

impl Read {
    pub fn keep(self, chunks: Vec<ChunkId>) -> chunks::Pin {
        self.0.lock().reads.insert(self.1, Some(chunks));
        Box::new(self)
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        self.0.lock().reads.remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_from_before_a_drop_hold_it_up() {
        let (readers, [dropped, other]) = (Readers::default(), [ChunkId(1), ChunkId(2)]);
        let early = readers.begin();
        let barrier = readers.barrier();
        let _late = readers.begin();
        assert!(readers.users()(other, barrier));
        let early = early.keep(vec![dropped]);
        assert!(readers.users()(dropped, barrier) && !readers.users()(other, barrier));
        drop(early);
        assert!(!readers.users()(dropped, barrier));
    }
}
