//! Bringing old data to the layout that its owners ask for now.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chunks::{Chunk, ReworkError};
use drive::ChunkId;
use erasure::{Code, Layout};
use tokio::time::Instant;

use super::agenda::Recode;
use super::board::Claim;
use super::tasks::TaskError;
use super::{TICK, Worker};
use crate::ledger::{ChunkRecord, Lease, Owner};
use crate::{Bucket, BucketId, Duty, Master, MasterError, Settings, keys, record};

const PAGE_CHUNKS: usize = 1024;
const REMEMBERED_CHUNKS: usize = 1 << 16;

/// What is asked for, at one moment.
pub struct Wishes {
    settings: Arc<Settings>,
    pub buckets: HashMap<BucketId, Arc<Bucket>>,
    set_sizes: HashMap<drive::SetId, u8>,
}

impl Wishes {
    pub fn of(master: &Master) -> Self {
        Self {
            settings: master.settings(),
            buckets: master.buckets_by_id(),
            set_sizes: master.topology().sets().collect(),
        }
    }

    pub fn layout(&self, set: drive::SetId, bucket: Option<&Bucket>, class: crate::StorageClass) -> Option<Layout> {
        self.settings.protection_in(bucket, class).layout(*self.set_sizes.get(&set)?).ok()
    }

    /// The safest layout that any owner asks for. `None` if the chunk has it.
    pub fn change_for(&self, ChunkRecord { chunk, .. }: &ChunkRecord, owners: &BTreeSet<Owner>) -> Option<Layout> {
        let asked = owners
            .iter()
            .filter_map(|owner| self.layout(chunk.set, self.buckets.get(&owner.bucket).map(|b| &**b), owner.class));
        asked.max_by_key(|&layout| (layout.parity(), layout == chunk.layout)).filter(|&layout| layout != chunk.layout)
    }
}

impl Worker {
    pub(super) async fn recode(self) {
        let (work, mut seen, mut seen_by, mut turn) = (&self.master.work, BTreeSet::new(), 0, 0);
        loop {
            let next = {
                let recodes = &work.agenda.lock().recodes;
                recodes.get(turn % recodes.len().max(1)).cloned()
            };
            let Some(recode) = next.filter(|_| !work.is_stopped(Duty::Recode)) else {
                work.note_stuck(Duty::Recode, false);
                tokio::time::sleep(TICK).await;
                continue;
            };
            if std::mem::replace(&mut seen_by, recode.id) != recode.id || seen.len() > REMEMBERED_CHUNKS {
                seen.clear();
            }
            let outcome = self.recode_some(&recode, &mut seen).await;
            work.note_stuck(Duty::Recode, outcome.is_err());
            if outcome.is_err() {
                // One that is blocked must not hold up the others.
                turn += 1;
                tokio::time::sleep(TICK).await;
            }
        }
    }

    /// The next chunks to look at, and the cursor after them.
    async fn walk(&self, recode: &Recode) -> Result<(BTreeSet<ChunkId>, Option<Vec<u8>>), MasterError> {
        let (master, cursor) = (&self.master, recode.cursor.clone());
        // The trash and unfinished uploads are filled too, so this goes by chunks and not by names.
        if recode.fills_replicas {
            let page = master
                .catalog
                .scan(move |view| record::page::<Chunk>(view, keys::CHUNKS, &cursor, PAGE_CHUNKS))
                .await?;
            let copied =
                page.iter().filter(|(_, chunk)| chunk.layout.code() == Code::Copies).map(|(_, chunk)| chunk.id);
            return Ok((copied.collect(), page.last().map(|(key, _)| keys::next(key))));
        }
        let [current, older] = keys::all_versions(recode.bucket, &recode.prefix);
        let (range, then) = if cursor < older.start { (current, Some(older.start)) } else { (older, None) };
        let (page, next) = master.content_page(range.start.max(cursor)..range.end, true).await?;
        Ok((page.iter().flat_map(|(_, content)| content.chunks()).collect(), next.or(then)))
    }

    async fn recode_some(&self, recode: &Recode, seen: &mut BTreeSet<ChunkId>) -> Result<(), TaskError> {
        let (master, (chunks, next)) = (&self.master, self.walk(recode).await?);
        for chunk in chunks {
            if !seen.contains(&chunk) && master.work.agenda.lock().recodes.iter().any(|current| current.id == recode.id)
            {
                match self.recode_chunk(chunk, recode.fills_replicas).await {
                    // It would hold up all the rest. `status` goes on counting it.
                    Err(error @ TaskError::Rework(ReworkError::Read(_))) => {
                        tracing::warn!("recode skips a chunk: {error}")
                    }
                    outcome => outcome?,
                }
                seen.insert(chunk);
            }
        }
        let save = master.edit_agenda(|agenda| {
            agenda.recodes.retain(|current| current.id != recode.id || next.is_some());
            let current = agenda.recodes.iter_mut().find(|current| current.id == recode.id);
            current.zip(next).into_iter().for_each(|(current, next)| current.cursor = next);
        });
        Ok(save.await?)
    }

    async fn recode_chunk(&self, id: ChunkId, only_fills: bool) -> Result<(), TaskError> {
        let (master, began) = (&self.master, Instant::now());
        let _claim = Claim::take(master, id, Duty::Recode).ok_or(TaskError::Outdated)?;
        let Some(record) = master.chunk_record(id).await? else { return Ok(()) };
        let (old, needs) = (record.chunk.layout, self.needs(id).await?);
        let fills = |new: &Layout| [old.code(), new.code()] == [Code::Copies; 2] && new.shards() > old.shards();
        let Some(layout) =
            Wishes::of(master).change_for(&record, &needs.owners).filter(|new| !only_fills || fills(new))
        else {
            return Ok(());
        };
        if record.lease != Lease::Ended {
            master.begin_epoch();
            return Err(TaskError::Outdated);
        }
        let fleet = master.fleet();
        let placement =
            fleet.sets.get(&record.chunk.set).and_then(|set| set.place_whole(layout, layout, master.dice()));
        let bytes = needs.bytes();
        self.rewrite(&record, needs, &placement.ok_or(TaskError::Outdated)?, Duty::Recode).await?;
        tracing::debug!("recode of chunk {id} is done");
        master.work.note_done(Duty::Recode, began, bytes);
        Ok(())
    }
}
