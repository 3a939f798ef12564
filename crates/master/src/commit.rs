//! The committer: the one task that writes to the catalog. It joins waiting changes into one log entry, and is alone
//! in editing what they share: chunk records and counters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::{Batch, CatalogError};
use drive::ChunkId;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::ledger::{ChunkEdit, ChunkRecord};
use crate::namespace::Held;
use crate::sums::{Additions, Sums};
use crate::{Master, MasterError, Membership, keys, record};

/// An entry takes no further change once it has this size. A single change is never split.
const ENTRY_BYTES: usize = 768 << 10;
const ENTRY_CHUNK_EDITS: usize = 512;
pub const QUEUED_CHANGES: usize = 8192;
const PATIENCE_SECONDS: usize = 30;

/// Sums over the whole namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub objects: i64,
    pub live_bytes: i64,
    pub trash_objects: i64,
    pub trash_bytes: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counters {
    pub reserved_ids: u64,
    pub totals: Totals,
}

type Effect = Box<dyn FnOnce(&Master) + Send + Sync>;

/// All of it happens, or none.
#[derive(Default)]
pub struct Change {
    pub batch: Batch,
    pub chunk_edits: Vec<(ChunkId, ChunkEdit)>,
    pub totals: Totals,
    pub sums: Additions,
    /// Each with its webhook or replication. They are numbered as they are committed, so that a queue only grows at its end.
    pub notices: Vec<(u64, Vec<u8>)>,
    /// They bring the master's memory in line, once the change is applied and before its locks are let go.
    pub effects: Vec<Effect>,
    /// Kept here so that they last until the change is applied, even if its caller gives up.
    pub _locks: Option<Held>,
}

pub struct Proposal {
    change: Change,
    reply: oneshot::Sender<Result<(), MasterError>>,
}

impl Change {
    pub fn under(locks: Held) -> Self {
        Self { _locks: Some(locks), ..Self::default() }
    }

    pub fn put(&mut self, key: &[u8], record: &impl Serialize) {
        record::put(&mut self.batch, key, record);
    }

    pub fn then(&mut self, effect: impl FnOnce(&Master) + Send + Sync + 'static) {
        self.effects.push(Box::new(effect));
    }

    fn size_bytes(&self) -> usize {
        self.batch.size_bytes() + self.notices.iter().map(|(_, notice)| notice.len()).sum::<usize>()
    }

    /// Whether a change that could stop here is big enough to.
    pub fn is_large(&self) -> bool {
        self.size_bytes() >= ENTRY_BYTES / 4 || self.chunk_edits.len() >= ENTRY_CHUNK_EDITS * 2
    }

    pub fn editing(chunk: ChunkId, edit: ChunkEdit) -> Self {
        Self { chunk_edits: vec![(chunk, edit)], ..Self::default() }
    }
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.objects += other.objects;
        self.live_bytes += other.live_bytes;
        self.trash_objects += other.trash_objects;
        self.trash_bytes += other.trash_bytes;
    }
}

impl Master {
    /// Commits a change that a client asked for. A store that cannot take data takes no deletes either.
    pub(crate) async fn commit(&self, change: Change) -> Result<(), MasterError> {
        self.check_writable()?;
        self.commit_own(change).await
    }

    pub(crate) fn check_writable_catalog(&self) -> Result<(), MasterError> {
        self.catalog.is_writable().ok_or_else(|| CatalogError::ReadOnly.into())
    }

    /// Commits the master's own bookkeeping, which needs only the catalog's quorum.
    pub(crate) async fn commit_own(&self, change: Change) -> Result<(), MasterError> {
        self.check_writable_catalog()?;
        let (reply, mut answer) = oneshot::channel();
        self.proposals
            .try_send(Proposal { change, reply })
            .map_err(|_| MasterError::Write(chunks::Overloaded.into()))?;
        for _ in 0..PATIENCE_SECONDS {
            match tokio::time::timeout(Duration::from_secs(1), &mut answer).await {
                Ok(answer) => {
                    return answer.unwrap_or_else(|_| Err(MasterError::unavailable("the server is stopping")));
                }
                Err(_) if self.catalog.is_writable() => {}
                Err(_) => break,
            }
        }
        Err(MasterError::unavailable("the catalog's write quorum did not answer; the change may still take effect"))
    }

    pub(crate) async fn run_committer(self: Arc<Self>, mut queue: mpsc::Receiver<Proposal>) {
        while let Some(first) = queue.recv().await {
            // Lets the requests that are ready join in.
            tokio::task::yield_now().await;
            let (mut proposals, mut next) = (Vec::new(), Some(first));
            let (mut bytes, mut edits) = (0, 0);
            while let Some(proposal) = next {
                bytes += proposal.change.size_bytes();
                edits += proposal.change.chunk_edits.len();
                proposals.push(proposal);
                next = (bytes < ENTRY_BYTES && edits < ENTRY_CHUNK_EDITS).then(|| queue.try_recv().ok()).flatten();
            }
            proposals.retain(|proposal| !proposal.reply.is_closed());
            let outcome = self.commit_together(&mut proposals).await;
            for Proposal { mut change, reply } in proposals {
                for effect in change.effects.drain(..).filter(|_| outcome.is_ok()) {
                    effect(&self);
                }
                drop(change);
                let _ = reply.send(outcome.clone());
            }
        }
    }

    /// Answers and removes the proposals that the chunks' records or a limit do not allow.
    async fn commit_together(&self, proposals: &mut Vec<Proposal>) -> Result<(), MasterError> {
        let edits = proposals.iter().flat_map(|proposal| &proposal.change.chunk_edits);
        let before: BTreeMap<ChunkId, Option<ChunkRecord>> = self.chunk_records(edits.map(|(id, _)| *id)).await?;
        let mut after = before.clone();
        let (mut batch, mut totals) = (Batch::default(), *self.totals.lock());
        let (mut counted, topology) = (Sums::default(), self.topology());
        // Work that began before a drain must not end on its drives, which are let go as soon as they hold nothing.
        let is_leaving = |drive| topology.member(drive).is_some_and(|member| member.membership != Membership::Active);
        for proposal in std::mem::take(proposals) {
            let change = &proposal.change;
            let is_allowed = |(id, edit): &(ChunkId, ChunkEdit)| {
                edit.is_allowed(after[id].as_ref()) && !edit.takers().any(is_leaving)
            };
            let admitted = match change.chunk_edits.iter().all(is_allowed) {
                true => self.sums.lock().admit(&mut counted, &change.sums),
                false => Err(MasterError::Changed),
            };
            if admitted.is_err() {
                let _ = proposal.reply.send(admitted);
                continue;
            }
            for (webhook, notice) in &change.notices {
                batch.put(&keys::notice(*webhook, self.ids.next()), notice);
            }
            for (id, edit) in &change.chunk_edits {
                edit.apply(after.entry(*id).or_default());
            }
            batch.extend(&change.batch);
            totals.add(change.totals);
            proposals.push(proposal);
        }
        if proposals.is_empty() {
            return Ok(());
        }
        counted.write(&mut batch);
        let tallies = self.census.read().write_changes(&before, &after, &mut batch);
        record::put(&mut batch, keys::COUNTERS, &Counters { reserved_ids: self.ids.unused_from(), totals });
        if !self.has_committed.load(Relaxed) {
            record::put(&mut batch, &keys::id_gap(self.ids.skipped().start), self.ids.skipped());
        }
        self.catalog.commit(batch).await?;
        self.has_committed.store(true, Relaxed);
        for (old, new) in before.values().zip(after.values()) {
            self.note_displaced(old.as_ref(), new.as_ref());
        }
        self.census.write().update(tallies);
        *self.totals.lock() = totals;
        self.sums.lock().update(counted);
        if proposals.iter().any(|proposal| !proposal.change.notices.is_empty()) {
            self.has_notices.notify_one();
            self.replications.news.send_replace(());
        }
        Ok(())
    }
}
