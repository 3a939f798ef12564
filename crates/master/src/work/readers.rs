//! The chunks that running reads are using. Their shards are not deleted until those reads end.
//!
//! A read has the moment at which it began. On a gateway that is the last one that it has heard of from the master.

use std::collections::HashMap;
use std::sync::Arc;

use catalog::Tenure;
use drive::ChunkId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Readers(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    now: Moment,
    next: u64,
    /// `None` for a read that has yet to learn its chunks.
    reads: HashMap<u64, (Moment, Option<Vec<ChunkId>>)>,
}

pub struct Read(Arc<Mutex<State>>, u64);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(Tenure, u64);

/// When the oldest read of each chunk began. `None` stands for every chunk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Uses(HashMap<Option<ChunkId>, Moment>);

impl Uses {
    pub fn everything() -> Self {
        Self(HashMap::from([(None, Moment::default())]))
    }

    /// Whether any read from before `barrier` may be using the chunk.
    pub fn holds(&self, chunk: ChunkId, barrier: Moment) -> bool {
        [Some(chunk), None].iter().any(|key| self.0.get(key).is_some_and(|&began| began < barrier))
    }
}

impl Readers {
    pub fn of(tenure: Tenure) -> Self {
        Self(Arc::new(Mutex::new(State { now: Moment(tenure, 0), ..State::default() })))
    }

    pub fn begin(&self) -> Read {
        let mut state = self.0.lock();
        let (number, now) = (state.next, state.now);
        state.next += 1;
        state.reads.insert(number, (now, None));
        Read(self.0.clone(), number)
    }

    pub fn now(&self) -> Moment {
        self.0.lock().now
    }

    pub fn move_on_to(&self, moment: Moment) {
        self.0.lock().now = moment;
    }

    /// Divides the reads that began before this call from those after it.
    pub(super) fn barrier(&self) -> Moment {
        let now = &mut self.0.lock().now;
        now.1 += 1;
        *now
    }

    /// It also covers the reads that begin from now on.
    pub fn uses(&self) -> Uses {
        let state = self.0.lock();
        let mut oldest = HashMap::from([(None, state.now)]);
        for &(began, ref chunks) in state.reads.values() {
            for chunk in chunks.iter().flatten().copied().map(Some).chain(chunks.is_none().then_some(None)) {
                oldest.entry(chunk).and_modify(|oldest| *oldest = began.min(*oldest)).or_insert(began);
            }
        }
        Uses(oldest)
    }
}

impl Read {
    pub fn keep(self, chunks: Vec<ChunkId>) -> chunks::Pin {
        self.0.lock().reads.entry(self.1).and_modify(|(_, known)| *known = Some(chunks));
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
        assert!(readers.uses().holds(other, barrier));
        let early = early.keep(vec![dropped]);
        assert!(readers.uses().holds(dropped, barrier) && !readers.uses().holds(other, barrier));
        drop(early);
        assert!(!readers.uses().holds(dropped, barrier));
    }

    #[test]
    fn a_gateway_holds_a_drop_up_until_it_has_heard_of_it() {
        let (master, gateway) = (Readers::default(), Readers::default());
        let barrier = master.barrier();
        assert!(gateway.uses().holds(ChunkId(1), barrier));
        gateway.move_on_to(master.now());
        assert!(!gateway.uses().holds(ChunkId(1), barrier));
    }
}
