//! openraft's storage traits, over the log and the index. Any error would stop Raft, so faults are waited out.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use drive::Buffers;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, IOFlushed, RaftLogStorage, RaftStateMachine, Snapshot};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{LogState, RaftLogReader, RaftSnapshotBuilder, SnapshotMeta};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Entry, Era, LogId, Progress, Types, Vote};
use crate::Options;
use crate::checkpoint::{self, Batches};
use crate::index::IndexKeeper;
use crate::log::Log;
use crate::mirrors::{Draft, Mirrors, RETRY_EVERY};

const HOLE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Storage {
    pub mirrors: Arc<Mirrors>,
    pub log: Arc<Log>,
    pub index: Arc<IndexKeeper>,
    pub buffers: Buffers,
    stop: CancellationToken,
}

pub enum Checkpoint {
    Stored(Batches),
    Received(Draft),
}

fn unless_stopped<T>(outcome: Option<T>) -> io::Result<T> {
    outcome.ok_or_else(|| io::Error::other("the voter has been closed"))
}

impl Storage {
    pub async fn open(mirrors: Arc<Mirrors>, options: &Options, era: Era) -> Option<Self> {
        let (checkpointed, _) = checkpoint::read(&mirrors).await.ok()?;
        let log = Log::load(mirrors.clone(), options, checkpointed.applied, era).await?;
        let index = IndexKeeper::start(options, mirrors.clone(), log.clone()).await?.into();
        Some(Self { mirrors, log, index, buffers: options.buffers.clone(), stop: options.stop.clone() })
    }

    async fn until_some<T, F: Future<Output = Option<T>>>(&self, mut attempt: impl FnMut() -> F) -> io::Result<T> {
        loop {
            if let Some(value) = attempt().await {
                return Ok(value);
            }
            unless_stopped(self.stop.run_until_cancelled(tokio::time::sleep(RETRY_EVERY)).await)?;
        }
    }

    async fn write_checkpoint(&self) -> Option<()> {
        let (progress, batches) = self.index.dump().await?;
        checkpoint::draft(&self.mirrors, &self.buffers, &progress, batches).await?.finish().await?;
        tracing::debug!("wrote a checkpoint");
        Some(())
    }

    /// The entries that the index has and the checkpoint lacks.
    async fn only_indexed(&self) -> Range<u64> {
        let checkpointed = self.mirrors.files(|files| files.checkpoint.map_or(0, |file| file.next_index));
        checkpointed..super::next_index(self.index.progress().await.applied)
    }

    /// For a hole that keeps Raft from starting, and so from asking for a checkpoint.
    pub async fn checkpoint_without_raft(&self) {
        if *self.mirrors.is_writable.borrow() && !self.only_indexed().await.is_empty() {
            self.write_checkpoint().await;
        }
    }

    /// Only while Raft is not running.
    pub async fn purge_checkpointed(&self) {
        if let Some(applied) = checkpoint::read(&self.mirrors).await.ok().and_then(|(progress, _)| progress.applied) {
            self.log.purge(applied);
        }
    }

    /// Raft applies nothing while it waits for this, so one that cannot be read is written again here.
    async fn current_checkpoint(&self) -> io::Result<SnapshotOf<Types, Checkpoint>> {
        let read = || async {
            let read = checkpoint::read(&self.mirrors).await.ok();
            if read.is_none() && *self.mirrors.has_hole.borrow() {
                self.write_checkpoint().await;
            }
            read
        };
        let (progress, batches) = self.until_some(read).await?;
        let meta = SnapshotMeta { last_log_id: progress.applied, last_membership: progress.membership };
        Ok(Snapshot { meta, snapshot: Checkpoint::Stored(batches) })
    }

    /// Empty only if the log has nothing of `range`.
    async fn first_entries(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        let began = Instant::now();
        let read = || async {
            let held = self.log.clamp(range.clone());
            match if held.is_empty() { Some(Vec::new()) } else { self.log.read_first_held(held.clone()).await } {
                None if began.elapsed() > HOLE_PATIENCE && self.is_past_mending(held.start).await => {
                    Some(Err(io::Error::other(format!("no mirror has entry {}", held.start))))
                }
                entries => entries.map(Ok),
            }
        };
        self.until_some(read).await?
    }

    /// Whether waiting for an entry in a hole leads nowhere: the index lacks it too, or a checkpoint has it and Raft
    /// will not purge what it is reading. An error then has the voter opened again, or replaced.
    async fn is_past_mending(&self, index: u64) -> bool {
        let is_in_hole = *self.mirrors.has_hole.borrow() && !self.mirrors.current_drives().is_empty();
        is_in_hole && !self.only_indexed().await.contains(&index)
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
            let some = self.first_entries(left.clone()).await?;
            let Some(last) = some.last() else { return Ok(entries) };
            left.start = last.log_id.index + 1;
            entries.extend(some);
        }
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.first_entries(start..end).await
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
        unless_stopped(self.log.save_vote(*vote).await)
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.log.note_committed(committed);
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.log.head().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        unless_stopped(self.log.append(entries.into_iter().collect(), || flushed.io_completed(Ok(()))).await)
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        unless_stopped(self.log.truncate_after(last).await)
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.log.purge(through);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Storage {
    type SnapshotData = Checkpoint;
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
            unless_stopped(self.stop.run_until_cancelled(self.index.apply(entry)).await)?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, checkpoint: Checkpoint) -> io::Result<()> {
        let progress = Progress { applied: meta.last_log_id, membership: meta.last_membership.clone() };
        let draft = match checkpoint {
            Checkpoint::Stored(batches) => checkpoint::draft(&self.mirrors, &self.buffers, &progress, batches).await,
            Checkpoint::Received(draft) => Some(draft),
        };
        async { draft?.finish().await }.await.ok_or_else(|| io::Error::other("no mirror took the checkpoint"))?;
        self.index.reset(progress).await;
        tracing::debug!("installed a checkpoint from the leader");
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Checkpoint>>> {
        Ok(Some(self.current_checkpoint().await?).filter(|checkpoint| checkpoint.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<Types> for Storage {
    type SnapshotData = Checkpoint;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Checkpoint>> {
        self.until_some(|| self.write_checkpoint()).await?;
        self.current_checkpoint().await
    }
}
