//! openraft's storage traits, over the log and the index. Any error would stop Raft, so faults are waited out.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use drive::Buffers;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, IOFlushed, RaftLogStorage, RaftStateMachine, Snapshot};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{LogState, RaftLogReader, RaftSnapshotBuilder, SnapshotMeta};

use super::{Entry, LogId, Progress, Types, Vote};
use crate::checkpoint::{self, Batches};
use crate::index::IndexKeeper;
use crate::log::Log;
use crate::mirrors::{Mirrors, RETRY_EVERY};

#[derive(Clone)]
pub struct Storage {
    pub mirrors: Arc<Mirrors>,
    pub log: Arc<Log>,
    pub index: Arc<IndexKeeper>,
    pub buffers: Buffers,
}

async fn until_some<T, F: Future<Output = Option<T>>>(mut attempt: impl FnMut() -> F) -> T {
    loop {
        match attempt().await {
            Some(value) => return value,
            None => tokio::time::sleep(RETRY_EVERY).await,
        }
    }
}

impl Storage {
    async fn current_checkpoint(&self) -> SnapshotOf<Types, Batches> {
        let (progress, snapshot) = until_some(|| async { checkpoint::read(&self.mirrors).await.ok() }).await;
        Snapshot {
            meta: SnapshotMeta { last_log_id: progress.applied, last_membership: progress.membership },
            snapshot,
        }
    }
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let index = |bound: Bound<&u64>, unbounded, included| match bound {
            Bound::Included(index) => index.saturating_add(included),
            Bound::Excluded(index) => index.saturating_add(1 - included),
            Bound::Unbounded => unbounded,
        };
        let mut left = index(range.start_bound(), 0, 0)..index(range.end_bound(), u64::MAX, 1);
        let mut entries = Vec::new();
        loop {
            left = self.log.clamp(left);
            if left.is_empty() {
                return Ok(entries);
            }
            let Some(some) = self.log.read_some(left.clone()).await else {
                tokio::time::sleep(RETRY_EVERY).await;
                continue;
            };
            left.start += some.len() as u64;
            entries.extend(some);
        }
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.log.head().vote)
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(LogState { last_purged_log_id: self.log.purged(), last_log_id: self.log.head().last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.log.save_vote(*vote).await;
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        self.log.append(entries.into_iter().collect()).await;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.log.truncate_after(last).await;
        Ok(())
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.log.purge(through);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Storage {
    type SnapshotData = Batches;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let Progress { applied, membership } = self.index.progress().await;
        Ok((applied, membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.index.apply(entry).await;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, batches: Batches) -> io::Result<()> {
        let progress = Progress { applied: meta.last_log_id, membership: meta.last_membership.clone() };
        let stored = checkpoint::write(&self.mirrors, &self.buffers, &progress, batches).await;
        stored.ok_or_else(|| io::Error::other("no mirror took the checkpoint"))?;
        self.index.reset(progress).await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Batches>>> {
        Ok(Some(self.current_checkpoint().await).filter(|checkpoint| checkpoint.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<Types> for Storage {
    type SnapshotData = Batches;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Batches>> {
        let write = || async {
            let (progress, batches) = self.index.dump().await?;
            checkpoint::write(&self.mirrors, &self.buffers, &progress, batches).await
        };
        until_some(write).await;
        Ok(self.current_checkpoint().await)
    }
}
