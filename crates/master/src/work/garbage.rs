//! Deleting shard files. Each needs proof: a committed record that has no use for it, and no read that may have.

use std::collections::HashMap;

use drive::{DriveId, Reach, ShardId};
use futures::future::join_all;

use super::readers::Moment;
use super::{Board, TICK, Worker};
use crate::commit::Change;
use crate::ledger::{ChunkEdit, ChunkRecord};
use crate::{Master, MasterError};

/// What finds no room here is found again by the audit.
const MOST_FILES: usize = 1 << 16;
const DELETED_AT_ONCE: usize = 64;

#[derive(Default)]
pub struct Garbage(HashMap<(DriveId, ShardId), Moment>);

impl Board {
    pub fn has_garbage_on(&self, drive: DriveId) -> bool {
        self.may_delete() && self.garbage.lock().0.keys().any(|&(holder, _)| holder == drive)
    }

    pub(super) fn has_deletable_garbage(&self) -> bool {
        self.may_delete() && !self.garbage.lock().0.is_empty()
    }
}

impl Master {
    fn condemn(&self, files: impl Iterator<Item = (DriveId, ShardId)>) {
        for file in files {
            let (barrier, garbage) = (self.readers.barrier(), &mut self.work.garbage.lock().0);
            if garbage.len() < MOST_FILES {
                garbage.entry(file).or_insert(barrier);
            }
        }
    }

    /// Call once the change from `old` to `new` is committed.
    pub(crate) fn note_displaced(&self, old: Option<&ChunkRecord>, new: Option<&ChunkRecord>) {
        if let Some(ChunkRecord { chunk, .. }) = old {
            let files = chunk.shards.iter().enumerate().map(|(index, shard)| (shard.drive, chunk.shard_id(index)));
            self.condemn(files.filter(|&(_, shard)| new.is_none_or(|new| !new.chunk.has(shard))));
        }
    }

    /// Condemns those of `files` that the catalog made and has no use for. They must have existed before this call.
    pub(super) async fn disown(&self, mut files: Vec<(DriveId, ShardId)>) -> Result<(), MasterError> {
        // Only a master that can commit knows that what it reads is final, and only one that has not been deposed since
        // the files were seen knows that no other has made them.
        self.check_writable_catalog()?;
        self.catalog.confirm().await?;
        files.retain(|(_, shard)| self.ids.has_issued(shard.file.0));
        let mut change = Change::default();
        for record in self.chunk_records(files.iter().map(|(_, shard)| shard.chunk)).await?.into_values().flatten() {
            let abandoned = record.target.filter(|_| !self.work.is_working_on(record.chunk.id));
            change.chunk_edits.extend(abandoned.map(|file| (record.chunk.id, ChunkEdit::Abandon(file))));
        }
        if !change.chunk_edits.is_empty() {
            self.commit_own(change).await?;
        }
        let records = self.chunk_records(files.iter().map(|(_, shard)| shard.chunk)).await?;
        let is_owned = |shard: ShardId| {
            records[&shard.chunk].as_ref().is_some_and(|r| r.chunk.has(shard) || r.target == Some(shard.file))
        };
        self.condemn(files.into_iter().filter(|&(_, shard)| !is_owned(shard)));
        Ok(())
    }
}

impl Worker {
    pub(super) async fn delete_garbage(self) {
        let master = &self.master;
        loop {
            let mut files: Vec<(DriveId, ShardId)> = Vec::new();
            if master.work.has_deletable_garbage()
                && master.catalog.is_writable()
                && master.catalog.confirm().await.is_ok()
            {
                // In this order, every read from before a barrier that is still running is among the users.
                let garbage = master.work.garbage.lock().0.clone();
                let uses = [master.gateways.uses(), vec![master.readers.uses()]].concat();
                let is_used = |chunk, barrier| uses.iter().any(|uses| uses.holds(chunk, barrier));
                files.extend(
                    garbage
                        .into_iter()
                        .filter(|&((_, shard), barrier)| !is_used(shard.chunk, barrier))
                        .map(|(file, _)| file),
                );
            }
            for files in files.chunks(DELETED_AT_ONCE) {
                // A file that cannot be deleted now is found by the audit when its drive is back.
                join_all(files.iter().filter_map(|&(drive, shard)| Some(master.drives.drive(drive)?.remove(shard))))
                    .await;
                let garbage = &mut master.work.garbage.lock().0;
                for file in files {
                    garbage.remove(file);
                }
                master.work.note_reclaimed();
            }
            tokio::time::sleep(TICK / 2).await;
        }
    }
}
