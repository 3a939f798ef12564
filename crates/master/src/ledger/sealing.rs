//! Sealing chunks whose leases have ended, and recording damage.
//!
//! Sealing is a lease of its own: its version is logged, stored by the drives that can be reached, and then committed
//! with the list of those that took it. Only that commit makes the others stale.

use std::sync::Arc;
use std::time::Duration;

use chunks::{ChunkMaster, ShardState};
use drive::{ChunkId, ChunkVersion, Raise, Reach, ShardError};
use futures::future::join_all;

use super::leases::Ending;
use super::{ChunkEdit, ChunkRecord, Lease};
use crate::commit::Change;
use crate::{Master, MasterError};

const SEALED_AT_ONCE: usize = 16;
const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Master {
    pub(crate) async fn record_reports(self: Arc<Self>) {
        loop {
            let all_heard_since = self.gateways.all_heard_since();
            self.leases.lock().expire(all_heard_since);
            if !self.leases.lock().has_news() {
                let _ = tokio::time::timeout(LOOK_EVERY, self.has_reports.notified()).await;
            } else if self.record_damage().await.and(self.seal_some().await).is_err() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    async fn record_damage(&self) -> Result<(), MasterError> {
        let reports = self.leases.lock().damaged.clone();
        let records = self.chunk_records(reports.keys().map(|shard| shard.chunk)).await?;
        let (mut change, mut is_leased) = (Change::default(), false);
        for (&shard, error) in &reports {
            let Some(record) = records[&shard.chunk].as_ref().filter(|record| record.chunk.is_current(shard)) else {
                continue;
            };
            let member = self.drive_location(record.chunk.shards[usize::from(shard.index)].drive);
            tracing::warn!(
                "{}/{} needs repair: {error}",
                member.map(|at| at.to_string()).unwrap_or_default(),
                shard.path()
            );
            let state = match *error {
                ShardError::Missing => ShardState::Missing,
                ShardError::Stale { found } => ShardState::Behind { version: found, blocks: record.chunk.blocks },
                _ => ShardState::Corrupt,
            };
            change.chunk_edits.push((shard.chunk, ChunkEdit::Damaged(shard, state)));
            is_leased |= record.lease == Lease::Writing;
        }
        if !change.chunk_edits.is_empty() {
            self.commit_own(change).await?;
        }
        if is_leased {
            // Only a sealed chunk can be repaired.
            self.begin_epoch();
        }
        self.leases.lock().damaged.retain(|shard, _| !reports.contains_key(shard));
        Ok(())
    }

    async fn seal_some(&self) -> Result<(), MasterError> {
        let ended: Vec<(ChunkId, Ending)> =
            self.leases.lock().ended.iter().take(SEALED_AT_ONCE).map(|(&id, &why)| (id, why)).collect();
        let outcomes = join_all(ended.iter().map(|&(chunk, ending)| self.seal(chunk, ending))).await;
        let mut leases = self.leases.lock();
        for ((chunk, _), outcome) in ended.iter().zip(outcomes) {
            outcome?;
            leases.ended.remove(chunk);
        }
        Ok(())
    }

    async fn seal(&self, chunk: ChunkId, ending: Ending) -> Result<(), MasterError> {
        let above = if let Ending::Overtaken(found) = ending { found } else { ChunkVersion::FIRST };
        self.commit_own(Change::editing(chunk, ChunkEdit::Revoke { above })).await?;
        let Some(record) = self.chunk_record(chunk).await? else { return Ok(()) };
        let shards = 0..record.chunk.shards.len();
        let trims = ending == Ending::Released && !self.work.is_held();
        let took = join_all(shards.map(|index| self.raise(&record, index, trims))).await;
        self.record_damage().await?;
        let needed = match ending {
            Ending::Overtaken(_) => {
                record.chunk.shards.iter().filter(|shard| shard.state == ShardState::Current).count()
            }
            Ending::Released | Ending::Expired => record.chunk.layout.read_quorum(),
        };
        let took = Some(took).filter(|took| took.iter().filter(|&&took| took).count() >= needed);
        self.commit_own(Change::editing(chunk, ChunkEdit::Sealed { version: record.granted, took })).await
    }

    async fn raise(&self, ChunkRecord { chunk, granted, .. }: &ChunkRecord, index: usize, trims: bool) -> bool {
        let shard = chunk.shard_id(index);
        let Some(drive) = self.drives.drive(chunk.shards[index].drive).filter(|_| chunk.is_current(shard)) else {
            return false;
        };
        match drive.raise(Raise { shard, from: chunk.version, to: *granted, blocks: chunk.blocks, trims }).await {
            Ok(()) => true,
            // It is ahead of the grant, and so not stale. The next audit has its version adopted.
            Err(ShardError::Stale { found }) if found > *granted => true,
            Err(error) => {
                self.report(shard, error);
                false
            }
        }
    }
}
