//! Granting chunks to writers, and recording what writers and readers report.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use chunks::{Chunk, ChunkMaster, Epoch, Shard, ShardState, WriteError};
use drive::{ChunkId, ChunkVersion, FileId, ShardError, ShardId};
use erasure::Protection;

use super::ChunkEdit;
use crate::Master;
use crate::commit::Change;

const MOST_DAMAGE_REPORTS: usize = 4096;
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// Gives a lease back if its grant is abandoned on the way to the writer.
struct Undelivered<'a>(&'a Master, ChunkId);

impl Drop for Undelivered<'_> {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

#[async_trait]
impl ChunkMaster for Master {
    async fn grant(&self, protection: Protection) -> Result<Chunk, WriteError> {
        let placement = self.place(protection)?;
        let (id, version) = (self.ids.next(), ChunkVersion::FIRST);
        let shard = |&(drive, is_online)| {
            let state = if is_online { ShardState::Current } else { ShardState::Behind { version, blocks: 0 } };
            Shard { drive, file: FileId(id), state }
        };
        let chunk = Chunk {
            id: ChunkId(id),
            set: placement.set,
            layout: placement.layout,
            configured: placement.configured,
            version,
            blocks: 0,
            shards: placement.drives.iter().map(shard).collect(),
        };
        let undelivered = Undelivered(self, chunk.id);
        self.commit(Change::editing(chunk.id, ChunkEdit::Grant(chunk.clone()))).await?;
        std::mem::forget(undelivered);
        Ok(chunk)
    }

    fn release(&self, chunk: ChunkId) {
        self.released.lock().push(chunk);
        self.has_reports.notify_one();
    }

    fn epoch(&self) -> Epoch {
        Epoch(self.epoch.load(Relaxed))
    }

    fn report(&self, shard: ShardId, error: ShardError) {
        let is_missing = match error {
            ShardError::Missing => true,
            ShardError::Corrupt { .. } | ShardError::Stale { .. } => false,
            ShardError::Offline | ShardError::Full | ShardError::Exhausted | ShardError::NewerFormat(_) => return,
        };
        let mut damaged = self.damaged.lock();
        // A report that finds no room here comes again with the next read.
        if damaged.len() < MOST_DAMAGE_REPORTS && damaged.insert((shard, is_missing)) {
            tracing::warn!("shard {} of chunk {} cannot be read: {error}", shard.index, shard.chunk);
            self.has_reports.notify_one();
        }
    }
}

impl Master {
    pub(crate) async fn record_reports(self: Arc<Self>) {
        loop {
            let (released, damaged) = (self.released.lock().clone(), self.damaged.lock().clone());
            if released.is_empty() && damaged.is_empty() {
                self.has_reports.notified().await;
                continue;
            }
            let mut change = Change::default();
            change.chunk_edits.extend(released.iter().map(|&chunk| (chunk, ChunkEdit::Seal)));
            change.chunk_edits.extend(damaged.iter().map(|&(shard, is_missing)| {
                let state = if is_missing { ShardState::Missing } else { ShardState::Corrupt };
                (shard.chunk, ChunkEdit::Damaged(shard, state))
            }));
            if self.commit_own(change).await.is_ok() {
                self.released.lock().drain(..released.len());
                self.damaged.lock().retain(|report| !damaged.contains(report));
            } else {
                tokio::time::sleep(RETRY_EVERY).await;
            }
        }
    }
}
