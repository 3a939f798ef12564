//! After a restore: finding the shards that had been repaired or moved since the backup, and using their new files.

use std::collections::BTreeMap;
use std::sync::Arc;

use chunks::{Chunk, Shard, ShardState};
use drive::{ChunkId, ChunkVersion, DriveId, ShardId, file_bytes};
use futures::future::join_all;
use tokio::time::sleep;

use super::board::Claim;
use super::{TICK, Worker};
use crate::backup::Lineage;
use crate::commit::Change;
use crate::ledger::{ChunkEdit, ChunkRecord};
use crate::{Duty, Master, MasterError};

type Files = Vec<(DriveId, ShardId)>;

/// Whether a file that the backup's catalog went on to make has the bytes that the record's shard should have.
fn is_heir(record: &ChunkRecord, file: ShardId) -> bool {
    // A rewrite since the restore may have come to the lineage of one that the restore undid.
    let is_later = record.generation.is_none_or(|generation| generation.map < file.file);
    let has_index = usize::from(file.index) < record.chunk.shards.len();
    is_later && has_index && Lineage::of_file(file.file) == Lineage::of(&record.chunk)
}

impl Worker {
    /// Goes through the drives again whenever they change, for as long as the hold lasts.
    pub(super) async fn reunite(self) {
        let mut changes = self.master.drives.changes();
        while self.master.work.is_held() {
            changes.mark_unchanged();
            if self.master.reunite_all().await.is_ok() {
                tracing::info!("looked through the drives for shards that were repaired or moved after the backup");
                let _ = changes.changed().await;
            }
            // The roll call comes first.
            sleep(TICK).await;
        }
    }
}

impl Master {
    /// Fails unless every online drive has been gone through.
    pub(crate) async fn reunite_all(self: &Arc<Self>) -> Result<(), MasterError> {
        let Some(hold) = self.work.restores.lock().hold.clone() else { return Ok(()) };
        for slice in 0..=u8::MAX {
            while let Err(error) = self.reunite_slice(slice, hold.ids_end).await {
                // Other work has a chunk for the moment.
                (error == MasterError::Changed).ok_or(error)?;
                sleep(TICK).await;
            }
        }
        Ok(())
    }

    async fn reunite_slice(self: &Arc<Self>, slice: u8, ids_end: u64) -> Result<(), MasterError> {
        let drives = self.drives.online();
        let listings = join_all(drives.iter().map(|drive| drive.clone().list(slice..=slice))).await;
        let mut chunks: BTreeMap<ChunkId, Files> = BTreeMap::new();
        for (drive, files) in drives.iter().zip(listings) {
            for file in files.map_err(MasterError::unavailable)? {
                chunks.entry(file.chunk).or_default().push((drive.id(), file));
            }
        }
        for (id, files) in chunks {
            let has_other_files = files.iter().any(|(_, file)| file.file.0 != id.0);
            if has_other_files && let Some(record) = self.chunk_record(id).await? {
                self.reunite_chunk(record, &files, ids_end).await?;
            }
        }
        Ok(())
    }

    async fn reunite_chunk(
        self: &Arc<Self>,
        record: ChunkRecord,
        files: &Files,
        ids_end: u64,
    ) -> Result<(), MasterError> {
        let (old, topology) = (&record.chunk, self.topology());
        let is_there = |chunk: &Chunk, index: usize| {
            chunk.is_good_to(index, chunk.blocks) && files.contains(&(chunk.shards[index].drive, chunk.shard_id(index)))
        };
        let mut new = old.clone();
        for &(drive, file) in files {
            let index = file.index.into();
            if file.file.0 >= ids_end || !is_heir(&record, file) || old.has(file) || is_there(&new, index) {
                continue;
            }
            let is_member = topology.members_of(old.set).any(|member| member.drive == drive);
            let is_taken = (0..new.shards.len()).any(|other| new.shards[other].drive == drive && is_there(&new, other));
            if is_member
                && !is_taken
                && let Some(state) = self.state_of(old, drive, file).await?
            {
                // The drive's old place in the chunk goes to the drive that this shard has left.
                let left = std::mem::replace(&mut new.shards[index], Shard { drive, file: file.file, state }).drive;
                let others = new.shards.iter_mut().enumerate().filter(|(at, own)| *at != index && own.drive == drive);
                others.for_each(|(_, own)| (own.drive, own.state) = (left, ShardState::Missing));
            }
        }
        if new == *old {
            return Ok(());
        }
        // Once the hold is lifted, these files may be condemned.
        let _editing = self.work.editing.lock().await;
        if !self.work.is_held() {
            return Ok(());
        }
        let _claim = Claim::take(self, old.id, Duty::Repair).ok_or(MasterError::Changed)?;
        self.commit_own(Change::editing(old.id, ChunkEdit::Reunited { old: old.clone(), new })).await?;
        tracing::info!("chunk {} uses shards that were repaired or moved after the backup", old.id);
        Ok(())
    }

    /// `None` for a file that was never finished.
    async fn state_of(&self, chunk: &Chunk, drive: DriveId, file: ShardId) -> Result<Option<ShardState>, MasterError> {
        let drive = self.drives.get(drive).ok_or(MasterError::Changed)?;
        let found = match drive.inspect(file, ChunkVersion::FIRST).await {
            Err(error) if error.is_damage() => return Ok(None),
            found => found.map_err(MasterError::unavailable)?,
        };
        let behind = ShardState::Behind { version: found.version, blocks: chunk.blocks };
        let state = if found.version < chunk.version { behind } else { ShardState::Current };
        Ok((found.length >= file_bytes(chunk.blocks)).then_some(state))
    }
}
