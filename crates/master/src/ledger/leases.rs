//! Granting chunks to writers, and taking in what writers and readers report.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use chunks::{Chunk, ChunkMaster, Epoch, WriteError};
use drive::{ChunkId, ChunkVersion, DriveId, FileId, ShardError, ShardId};
use erasure::Protection;
use tokio::time::Instant;

use super::{ChunkEdit, ChunkRecord, Lease};
use crate::commit::Change;
use crate::{Master, MasterError};

const LEASE_TIME: Duration = Duration::from_secs(60);
/// By then a writer has its lease, and names it in each heartbeat.
const CLAIMED_WITHIN: Duration = Duration::from_secs(5);
const RECALL_PATIENCE: Duration = Duration::from_secs(1);
/// A report that finds no room comes again with the next read.
pub const MOST_REPORTS: usize = 4096;

/// Leases that are running or have ended, and reports, until the catalog has them.
#[derive(Default)]
pub struct Leases {
    renewed: HashMap<ChunkId, Instant>,
    pub(super) ended: BTreeMap<ChunkId, Ending>,
    pub(super) damaged: HashMap<ShardId, ShardError>,
    pub read_around: BTreeSet<ChunkId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// The writer said so, and nothing past the committed length can matter.
    Released,
    Expired,
    /// A drive has this version, which is above the catalog's: a grant was cut short.
    Overtaken(ChunkVersion),
}

impl Leases {
    /// In a cluster they count as just renewed. On one machine their writers ended with its last run.
    pub fn inherit(leased: Vec<ChunkId>, is_in_cluster: bool) -> Self {
        match is_in_cluster {
            true => {
                Self { renewed: leased.into_iter().map(|chunk| (chunk, Instant::now())).collect(), ..Self::default() }
            }
            false => {
                Self { ended: leased.into_iter().map(|chunk| (chunk, Ending::Expired)).collect(), ..Self::default() }
            }
        }
    }

    /// One that no gateway names, though all are heard from, ends early: its writer has been restarted.
    pub(super) fn expire(&mut self, all_heard_since: Option<Instant>) {
        let is_unclaimed = |renewed: Instant| all_heard_since.is_some_and(|since| since > renewed + CLAIMED_WITHIN);
        let expired = self.renewed.extract_if(|_, renewed| renewed.elapsed() > LEASE_TIME || is_unclaimed(*renewed));
        self.ended.extend(expired.map(|(chunk, _)| (chunk, Ending::Expired)));
    }

    pub fn running_among(&self, chunks: &BTreeSet<ChunkId>) -> Vec<ChunkId> {
        chunks.iter().copied().filter(|chunk| self.renewed.contains_key(chunk)).collect()
    }

    pub fn has_news(&self) -> bool {
        !self.ended.is_empty() || self.has_damage()
    }

    pub fn has_damage(&self) -> bool {
        !self.damaged.is_empty()
    }
}

/// Gives a lease back if its grant is abandoned on the way to the writer.
struct Undelivered<'a>(&'a Master, ChunkId);

impl Drop for Undelivered<'_> {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

impl Master {
    /// Has writers give these leases up, and waits a little for the seals. They first commit what they have written,
    /// so no other client's upload fails for it.
    pub(crate) async fn recall(&self, chunks: Vec<ChunkId>) {
        let is_open = |record: &ChunkRecord| record.lease != Lease::Ended;
        let sealed = async {
            while self.chunk_records(chunks.iter().copied()).await.is_ok_and(|all| all.values().flatten().any(is_open))
            {
                tokio::time::sleep(RECALL_PATIENCE / 200).await;
            }
        };
        if !chunks.is_empty() {
            self.begin_epoch();
            let _ = tokio::time::timeout(RECALL_PATIENCE, sealed).await;
        }
    }

    /// `usable` are the drives that the writer can reach, if it is on another node.
    pub(crate) async fn grant_on(
        &self,
        protection: Protection,
        usable: Option<&[DriveId]>,
    ) -> Result<Chunk, MasterError> {
        let chunk = match self.try_grant(protection, usable).await {
            // A drain has just begun.
            Err(MasterError::Changed) => self.try_grant(protection, usable).await?,
            granted => granted?,
        };
        self.leases.lock().renewed.insert(chunk.id, Instant::now());
        Ok(chunk)
    }

    async fn try_grant(&self, protection: Protection, usable: Option<&[DriveId]>) -> Result<Chunk, MasterError> {
        let placement = self.place_or_make_room(protection, usable).await?;
        let id = self.ids.next();
        let chunk = placement.chunk(ChunkId(id), FileId(id), ChunkVersion::FIRST);
        let undelivered = Undelivered(self, chunk.id);
        self.commit(Change::editing(chunk.id, ChunkEdit::Grant(chunk.clone()))).await?;
        std::mem::forget(undelivered);
        Ok(chunk)
    }

    pub(crate) fn report_version(&self, chunk: ChunkId, found: ChunkVersion) {
        self.leases.lock().ended.entry(chunk).or_insert(Ending::Overtaken(found));
        self.has_reports.notify_one();
    }
}

#[async_trait]
impl ChunkMaster for Master {
    async fn grant(&self, protection: Protection) -> Result<Chunk, WriteError> {
        Ok(self.grant_on(protection, None).await?)
    }

    fn renew(&self, chunks: &[ChunkId]) {
        let renewed = &mut self.leases.lock().renewed;
        for chunk in chunks {
            renewed.entry(*chunk).and_modify(|renewed| *renewed = Instant::now());
        }
    }

    fn release(&self, chunk: ChunkId) {
        let mut leases = self.leases.lock();
        leases.renewed.remove(&chunk);
        leases.ended.insert(chunk, Ending::Released);
        self.has_reports.notify_one();
    }

    fn epoch(&self) -> Epoch {
        self.epochs.current()
    }

    async fn await_new_epoch(&self) {
        self.epochs.await_new().await;
    }

    fn report(&self, shard: ShardId, error: ShardError) {
        let damaged = &mut self.leases.lock().damaged;
        if error.is_damage() && damaged.len() < MOST_REPORTS && damaged.insert(shard, error).is_none() {
            self.has_reports.notify_one();
        }
    }

    fn read_around(&self, chunk: ChunkId) {
        let read_around = &mut self.leases.lock().read_around;
        if read_around.len() < MOST_REPORTS {
            read_around.insert(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_lease_that_was_not_renewed_expires() {
        let mut leases = Leases::default();
        leases.renewed.insert(ChunkId(1), Instant::now());
        tokio::time::sleep(LEASE_TIME).await;
        leases.renewed.insert(ChunkId(2), Instant::now());
        tokio::time::sleep(Duration::from_secs(1)).await;
        leases.expire(None);
        assert_eq!(leases.ended.keys().collect::<Vec<_>>(), [&ChunkId(1)]);
    }
}
