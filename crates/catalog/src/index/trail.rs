//! A view of the index, and the keys that have changed since it was taken.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::View;
use super::live::LiveIndex;
use crate::Batch;

/// A view keeps in memory whatever is written after it, so it is given up after this much.
const LONGEST_TRAIL_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Pinned {
    pub view: Arc<dyn View>,
    pub live: Arc<LiveIndex>,
}

pub struct Stretch {
    pub from: Pinned,
    pub changed: BTreeSet<Vec<u8>>,
    bytes: usize,
}

/// Empty before its first stretch, and once one has grown too long.
#[derive(Default)]
pub struct Trail(Mutex<Option<Stretch>>);

#[derive(Default)]
pub struct Trails(Mutex<Vec<Weak<Trail>>>);

impl Trails {
    pub fn add(&self) -> Arc<Trail> {
        let trail = Arc::default();
        self.0.lock().push(Arc::downgrade(&trail));
        trail
    }

    pub fn note(&self, batch: &Batch) {
        self.0.lock().retain(|trail| trail.upgrade().inspect(|trail| trail.note(batch)).is_some());
    }
}

impl Trail {
    /// Begins a stretch, and returns the last one. Nothing may be applied meanwhile.
    pub(super) fn restart(&self, live: Arc<LiveIndex>) -> (Option<Stretch>, Pinned) {
        let now = Pinned { view: live.view().into(), live };
        (self.0.lock().replace(Stretch { from: now.clone(), changed: BTreeSet::new(), bytes: 0 }), now)
    }

    fn note(&self, batch: &Batch) {
        let mut slot = self.0.lock();
        slot.take_if(|stretch| stretch.bytes > LONGEST_TRAIL_BYTES);
        if let Some(stretch) = &mut *slot {
            stretch.bytes += batch.size_bytes();
            stretch.changed.extend(batch.edits().map(|(key, _)| key.to_vec()));
        }
    }
}
