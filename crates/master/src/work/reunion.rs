//! After a restore: finding the shards that had been repaired or moved since the backup, and using their new files.

use std::collections::BTreeMap;
use std::ops::Range;

use chunks::{Chunk, Shard, ShardState};
use drive::{ChunkId, ChunkVersion, DriveId, ShardId, file_bytes};
use futures::future::join_all;
use tokio::time::sleep;

use super::board::Claim;
use super::{TICK, Worker};
use crate::backup::Lineage;
use crate::commit::Change;
use crate::ledger::{ChunkEdit, ChunkRecord};
use crate::{Duty, MasterError};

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
        loop {
            let Some(hold) = self.master.work.restores.lock().hold.clone() else { return };
            changes.mark_unchanged();
            for slice in 0..=u8::MAX {
                while self.reunite_slice(slice, &hold.later_ids).await.is_err() {
                    sleep(TICK).await;
                }
            }
            tracing::info!("looked through the drives for shards that were repaired or moved after the backup");
            let _ = changes.changed().await;
            // The roll call comes first.
            sleep(TICK).await;
        }
    }

    async fn reunite_slice(&self, slice: u8, later_ids: &Range<u64>) -> Result<(), MasterError> {
        let drives = self.master.drives.online();
        let listings = join_all(drives.iter().map(|drive| drive.clone().list(slice..=slice))).await;
        let mut chunks: BTreeMap<ChunkId, Files> = BTreeMap::new();
        for (drive, files) in drives.iter().zip(listings) {
            files.into_iter().flatten().for_each(|file| chunks.entry(file.chunk).or_default().push((drive.id(), file)));
        }
        for (id, files) in chunks {
            let has_other_files = files.iter().any(|(_, file)| file.file.0 != id.0);
            if has_other_files && let Some(record) = self.master.chunk_record(id).await? {
                self.reunite_chunk(record, &files, later_ids).await?;
            }
        }
        Ok(())
    }

    async fn reunite_chunk(
        &self,
        record: ChunkRecord,
        files: &Files,
        later_ids: &Range<u64>,
    ) -> Result<(), MasterError> {
        let (master, old, topology) = (&self.master, &record.chunk, self.master.topology());
        let is_there = |chunk: &Chunk, index: usize| {
            chunk.is_good_to(index, chunk.blocks) && files.contains(&(chunk.shards[index].drive, chunk.shard_id(index)))
        };
        let mut new = old.clone();
        for &(drive, file) in files {
            let (index, is_later) =
                (file.index.into(), later_ids.contains(&file.file.0) || record.target == Some(file.file));
            if !is_later || !is_heir(&record, file) || old.has(file) || is_there(&new, index) {
                continue;
            }
            let is_member = topology.members_of(old.set).any(|member| member.drive == drive);
            let is_taken = (0..new.shards.len()).any(|other| new.shards[other].drive == drive && is_there(&new, other));
            if is_member
                && !is_taken
                && let Some(state) = self.state_of(old, drive, file).await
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
        let _editing = master.work.editing.lock().await;
        if !master.work.is_held() {
            return Ok(());
        }
        let _claim = Claim::take(master, old.id, Duty::Repair).ok_or(MasterError::Changed)?;
        master.commit_own(Change::editing(old.id, ChunkEdit::Reunited { old: old.clone(), new })).await?;
        tracing::info!("chunk {} uses shards that were repaired or moved after the backup", old.id);
        Ok(())
    }

    /// `None` for a file that was never finished.
    async fn state_of(&self, chunk: &Chunk, drive: DriveId, file: ShardId) -> Option<ShardState> {
        let found = self.master.drives.get(drive)?.inspect(file, ChunkVersion::FIRST).await.ok()?;
        let behind = ShardState::Behind { version: found.version, blocks: chunk.blocks };
        let state = if found.version < chunk.version { behind } else { ShardState::Current };
        (found.length >= file_bytes(chunk.blocks)).then_some(state)
    }
}
