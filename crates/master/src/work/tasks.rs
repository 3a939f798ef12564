//! The work on one chunk. The target is logged, its files are made durable, and one commit switches to them.
//! Whatever that commit displaces is garbage, and so is a target that it never came to.

use std::sync::Arc;

use catalog::View;
use chunks::{Chunk, Piece, ReadError, ReworkError, Run, Shard, ShardState};
use drive::{ChunkId, DriveId, FileId};
use tokio::time::Instant;

use super::Worker;
use super::board::Claim;
use super::errands::Errand;
use super::pace::Pacer;
use crate::backup::Lineage;
use crate::commit::Change;
use crate::ledger::{ChunkEdit, ChunkRecord, Generation, Needs, Standing, Tally, Usage, locate};
use crate::namespace::{Mode, layouts_lock};
use crate::plan::{Fleet, Order, Placement, Task};
use crate::{Duty, MasterError, keys, record};

const KEYS_PER_COMMIT: usize = 8192;

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("the order no longer fits the chunk or the drives")]
    Outdated,
    #[error(transparent)]
    Master(#[from] MasterError),
    #[error(transparent)]
    Rework(#[from] ReworkError),
}

impl TaskError {
    /// Whether it is worth a warning.
    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::Outdated | Self::Rework(ReworkError::Paused) | Self::Master(MasterError::Changed))
    }
}

impl Worker {
    pub(super) async fn carry_out(&self, id: ChunkId, order: Order, _claim: Claim) -> Result<(), TaskError> {
        let (master, began, duty) = (&self.master, Instant::now(), order.rank.duty);
        let (record, fleet) = (self.record_of(id).await?, master.fleet());
        let tally = Tally::of(&record).filter(|tally| tally.group.id() == order.group).ok_or(TaskError::Outdated)?;
        let (chunk, set) = (&record.chunk, fleet.sets.get(&record.chunk.set).ok_or(TaskError::Outdated));
        let mut bytes = tally.data_bytes();
        match order.task {
            Task::Shift { most_shard_bytes, .. } | Task::Move { most_shard_bytes, .. }
                if tally.shard_bytes > most_shard_bytes =>
            {
                return Err(TaskError::Outdated);
            }
            Task::Rebuild => {
                let set = set?;
                match self.rebuild(chunk, set.retarget(chunk), duty).await {
                    // The blocks that cannot be read may be ones that nothing needs.
                    Err(error @ TaskError::Rework(ReworkError::Read(ReadError::NoQuorum { .. }))) => {
                        let placement = set.place_compacted(chunk, false, master.dice()).ok_or(error)?;
                        self.rewrite(&record, self.needs(id).await?, &placement, duty).await?;
                    }
                    outcome => outcome?,
                }
            }
            Task::Shift { from, to, .. } => {
                let index = chunk.shards.iter().position(|shard| shard.drive == from);
                self.rebuild(chunk, index.map(|index| (index, to)).into_iter().collect(), duty).await?;
                bytes = tally.shard_bytes;
            }
            Task::Move { to, .. } => {
                let refuges = fleet.refuges(&tally.group).filter(|(set, _)| to.is_none_or(|to| to == set.id)).collect();
                let (set, (layout, configured)) = Fleet::draw(refuges, master.dice()).ok_or(TaskError::Outdated)?;
                let placement = set.place_whole(layout, configured, master.dice()).ok_or(TaskError::Outdated)?;
                self.rewrite(&record, self.needs(id).await?, &placement, duty).await?;
            }
            Task::Compact => {
                let placement = set?.place_compacted(chunk, fleet.is_short_of_space(), master.dice());
                self.compact(id, &placement.ok_or(TaskError::Outdated)?, tally.group.standing).await?;
            }
            Task::Drop => {
                // With no reference left, none can come.
                if !self.needs(id).await?.places.is_empty() {
                    return Err(MasterError::unavailable("it is counted as empty, and has references").into());
                }
                self.remove_maps(id, None).await?;
                master.commit_own(Change::editing(id, ChunkEdit::Drop)).await?;
            }
        }
        tracing::debug!("{duty} of chunk {id} is done: {:?}", order.task);
        master.work.note_done(duty, began, bytes);
        Ok(())
    }

    pub(super) async fn needs(&self, chunk: ChunkId) -> Result<Needs, MasterError> {
        Ok(self.master.catalog.scan(move |view| Needs::read(view, chunk)).await?)
    }

    async fn log_target(&self, chunk: &Chunk, lineage: Lineage) -> Result<FileId, MasterError> {
        let file = lineage.new_file(&self.master.ids);
        self.master
            .commit_own(Change::editing(chunk.id, ChunkEdit::Target { file, basis: chunk.clone() }))
            .await
            .map(|()| file)
    }

    /// On the node of `taker`, which gets one of the new shards.
    async fn run_errand(&self, taker: DriveId, errand: Errand, duty: Duty) -> Result<Option<Run>, TaskError> {
        let node = self.master.drives.get(taker).ok_or(TaskError::Outdated)?.location().node;
        Ok(self.errands.run_on(&node, errand, &mut Pacer::new(self, duty)).await?)
    }

    /// Commits the switch to `new`, or else gives up its files.
    async fn switch(&self, new: &Chunk, target: FileId, change: Result<Change, TaskError>) -> Result<(), TaskError> {
        let master = &self.master;
        let outcome = match change {
            Ok(change) => master.commit_own(change).await.map_err(Into::into),
            Err(error) => Err(error),
        };
        if outcome.is_err() && master.commit_own(Change::editing(new.id, ChunkEdit::Abandon(target))).await.is_ok() {
            master
                .disown(
                    new.shards.iter().enumerate().map(|(index, shard)| (shard.drive, new.shard_id(index))).collect(),
                )
                .await?;
        }
        outcome
    }

    async fn rebuild(&self, old: &Chunk, targets: Vec<(usize, DriveId)>, duty: Duty) -> Result<(), TaskError> {
        let &(_, taker) = targets.first().ok_or(TaskError::Outdated)?;
        self.master.note_creations(targets.iter().map(|&(_, drive)| drive));
        let (target, mut new) = (self.log_target(old, Lineage::of(old)).await?, old.clone());
        for (index, drive) in targets {
            new.shards[index] = Shard { drive, file: target, state: ShardState::Current };
        }
        let rebuilt = self.run_errand(taker, Errand::Rebuild { old: old.clone(), new: new.clone() }, duty).await;
        self.switch(
            &new,
            target,
            rebuilt.map(|_| Change::editing(old.id, ChunkEdit::Rebuilt { target, chunk: new.clone() })),
        )
        .await
    }

    /// The count of needed bytes is only a lower bound, so the chunk is measured first, and may turn out full.
    async fn compact(&self, id: ChunkId, placement: &Placement, standing: Standing) -> Result<(), TaskError> {
        let measure = move |view: &dyn View| Ok((ChunkRecord::get(view, id)?, Needs::read(view, id)?));
        let (record, needs) = self.master.catalog.scan(measure).await.map_err(MasterError::from)?;
        let mut record = record.ok_or(TaskError::Outdated)?;
        let kept_bytes = needs.bytes() as i64 - record.usage.kept_bytes;
        if kept_bytes != 0 {
            self.master
                .commit_own(Change::editing(id, ChunkEdit::Used(Usage { kept_bytes, ..Usage::default() })))
                .await?;
            record.usage.kept_bytes += kept_bytes;
        }
        if Tally::of(&record).is_some_and(|tally| tally.group.standing == standing) {
            self.rewrite(&record, needs, placement, Duty::Collection).await?;
        }
        Ok(())
    }

    /// Writes what is needed of the chunk as its next generation. `needs` must have been read after `record`.
    pub(super) async fn rewrite(
        &self,
        record: &ChunkRecord,
        needs: Needs,
        placement: &Placement,
        duty: Duty,
    ) -> Result<(), TaskError> {
        let id = record.chunk.id;
        if needs.places.is_empty() {
            return Err(TaskError::Outdated);
        }
        self.master.note_creations(placement.drives.iter().map(|&(drive, _)| drive));
        let target = self.log_target(&record.chunk, Lineage::of(&record.chunk).rewritten()).await?;
        let new = placement.chunk(id, target, record.chunk.version);
        let outcome = self.switch(&new, target, self.write_generation(record, needs, &new, target, duty).await).await;
        // A switch whose commit timed out may yet happen, so only a record with no target tells which map is in use.
        if let Some(settled) = self.master.chunk_record(id).await?.filter(|record| record.target.is_none()) {
            self.remove_maps(id, settled.generation).await?;
        }
        outcome
    }

    async fn write_generation(
        &self,
        record: &ChunkRecord,
        needs: Needs,
        new: &Chunk,
        map: FileId,
        duty: Duty,
    ) -> Result<Change, TaskError> {
        let (old, generation, places) = (Arc::new(record.chunk.clone()), record.generation, Arc::new(needs.places));
        let wanted = places.clone();
        let locate_all = move |view: &dyn View| {
            wanted
                .iter()
                .map(|&place| Ok(Piece { chunk: old.clone(), place: locate(view, old.id, generation, place)? }))
                .collect()
        };
        let pieces = self.master.catalog.scan(locate_all).await.map_err(MasterError::from)?;
        let taker =
            new.shards.iter().find(|shard| shard.state == ShardState::Current).ok_or(TaskError::Outdated)?.drive;
        let run = self
            .run_errand(taker, Errand::Rewrite { pieces, new: new.clone() }, duty)
            .await?
            .ok_or(TaskError::Outdated)?;
        let mut offset = 0;
        for places in places.chunks(KEYS_PER_COMMIT) {
            let mut change = Change::default();
            for place in places {
                change.put(&keys::mapped(new.id, map, place.address()), &(offset, place.length));
                offset += place.length;
            }
            self.master.commit_own(change).await?;
        }
        let chunk = Chunk { blocks: run.blocks, ..new.clone() };
        let edit = ChunkEdit::Rewritten { chunk, generation: Generation { map, run }, shares: record.shares };
        let mut change = Change::editing(new.id, edit);
        if new.configured.parity() < record.chunk.configured.parity() {
            change._locks = Some(self.master.locks.try_take([layouts_lock(Mode::Write)]).ok_or(TaskError::Outdated)?);
        }
        Ok(change)
    }

    async fn remove_maps(&self, chunk: ChunkId, keep: Option<Generation>) -> Result<(), MasterError> {
        let (kept, mut start) = (keep.map(|generation| keys::map(chunk, generation.map)), Vec::new());
        loop {
            let read = move |view: &dyn View| record::page::<()>(view, &keys::maps(chunk), &start, KEYS_PER_COMMIT);
            let page = self.master.catalog.scan(read).await?;
            let Some((last, ())) = page.last() else { return Ok(()) };
            start = keys::next(last);
            let mut change = Change::default();
            page.iter()
                .filter(|(key, ())| kept.as_ref().is_none_or(|kept| !key.starts_with(kept)))
                .for_each(|(key, ())| change.batch.delete(key));
            if change.batch.size_bytes() > 0 {
                self.master.commit_own(change).await?;
            }
        }
    }
}
