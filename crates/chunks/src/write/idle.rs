//! Open chunks between writers. Reusing one spares a commit and a new file on every drive.

use std::sync::Weak;
use std::time::Duration;

use erasure::Protection;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::WriteError;
use super::open::OpenChunk;
use crate::ChunkStore;

const LONGEST_IDLE: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_millis(250);

/// Objects of like size share chunks, since they tend to be read and deleted alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Batches,
    Streams,
}

struct Idle {
    kind: (Protection, Use),
    chunk: OpenChunk,
    since: Instant,
}

#[derive(Default)]
pub struct IdleChunks(Mutex<Vec<Idle>>);

impl IdleChunks {
    pub(super) async fn take(store: &ChunkStore, kind: (Protection, Use)) -> Result<OpenChunk, WriteError> {
        let found = {
            let mut idle = store.idle.0.lock();
            let at = idle.iter().rposition(|idle| idle.kind == kind && !idle.chunk.is_spent_after(0));
            at.map(|at| idle.remove(at).chunk)
        };
        match found {
            Some(chunk) => Ok(chunk),
            None => OpenChunk::grant(store, kind.0).await,
        }
    }

    /// All that was sent to the chunk must have been confirmed.
    pub(super) fn give_back(&self, kind: (Protection, Use), chunk: OpenChunk) {
        if !chunk.is_spent_after(0) {
            self.0.lock().push(Idle { kind, chunk, since: Instant::now() });
        }
    }

    /// Closes the chunks that have had their time, and renews the leases of all others.
    pub async fn tend(store: Weak<ChunkStore>) {
        while let Some(store) = store.upgrade() {
            store.idle.0.lock().retain(|idle| idle.since.elapsed() < LONGEST_IDLE && !idle.chunk.is_spent_after(0));
            let leased: Vec<_> = store.leased.lock().iter().copied().collect();
            store.master.renew(&leased);
            let _ = tokio::time::timeout(SWEEP_EVERY, store.master.await_new_epoch()).await;
        }
    }
}
