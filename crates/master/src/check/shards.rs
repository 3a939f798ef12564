//! The shards that the catalog names, and the files that the drives have.

use std::collections::BTreeSet;
use std::sync::Arc;

use catalog::View;
use chunks::{Chunk, ShardState};
use drive::{ChunkId, ChunkVersion, Drive, Reach, ShardError, ShardId, file_bytes};
use futures::future::join_all;

use super::CheckReport;
use crate::ledger::{ChunkRecord, Lease};
use crate::{Master, MasterError, keys, record};

const RECORDS_AT_ONCE: usize = 64;
const FILES_AT_ONCE: usize = 1024;
/// The objects in any further ones are counted only once the catalog knows of the damage.
const MOST_LOST_CHUNKS: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Sound,
    Offline,
    Missing,
    Short,
    Stale { is_whole: bool },
    Corrupt,
}

impl Master {
    /// Returns the chunks that cannot be read.
    pub(super) async fn check_shards(&self, report: &mut CheckReport) -> Result<BTreeSet<ChunkId>, MasterError> {
        let (mut lost, mut start, mut offline) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        loop {
            let read = move |view: &dyn View| record::page::<ChunkRecord>(view, keys::CHUNKS, &start, RECORDS_AT_ONCE);
            let page = self.catalog.scan(read).await?;
            let Some((last, _)) = page.last() else { break };
            start = keys::next(last);
            for (_, record) in page {
                let Some((chunk, conditions)) = self.settled_conditions(record).await? else { continue };
                let shards = chunk.shards.iter().zip(&conditions);
                offline.extend(shards.filter(|(_, found)| **found == Condition::Offline).map(|(shard, _)| shard.drive));
                if self.note_conditions(&chunk, &conditions, report) && lost.len() < MOST_LOST_CHUNKS {
                    lost.insert(chunk.id);
                }
            }
        }
        for member in self.topology().present() {
            let is_listed = match self.drives.get(member.drive) {
                Some(drive) => self.check_files(drive, report).await?,
                None => false,
            };
            // A drain may have ended meanwhile.
            let is_present = || self.topology().present().any(|now| now.drive == member.drive);
            if (!is_listed || offline.contains(&member.drive)) && is_present() {
                report.offline_drives.add(&member.location);
            }
        }
        Ok(lost)
    }

    /// A fault counts only if the record is still the same afterwards: repair or collection may have taken the file.
    /// `None` for a chunk that nothing needs, whose shards are not kept up.
    async fn settled_conditions(
        &self,
        mut record: ChunkRecord,
    ) -> Result<Option<(Chunk, Vec<Condition>)>, MasterError> {
        while record.usage.references != 0 {
            let conditions = join_all((0..record.chunk.shards.len()).map(|index| self.condition(&record, index))).await;
            let conditions = conditions.into_iter().collect::<Result<Vec<_>, _>>()?;
            if conditions.iter().all(|&condition| condition == Condition::Sound) {
                return Ok(Some((record.chunk, conditions)));
            }
            match self.chunk_record(record.chunk.id).await? {
                Some(now) if now.chunk.shards == record.chunk.shards => return Ok(Some((record.chunk, conditions))),
                Some(now) => record = now,
                None => break,
            }
        }
        Ok(None)
    }

    async fn condition(&self, record: &ChunkRecord, index: usize) -> Result<Condition, MasterError> {
        let (chunk, shard) = (&record.chunk, record.chunk.shards[index]);
        let Some(drive) = self.drives.get(shard.drive) else {
            let is_awaited = self.topology().present().any(|member| member.drive == shard.drive);
            return Ok(if is_awaited { Condition::Offline } else { Condition::Missing });
        };
        let is_behind = match shard.state {
            ShardState::Current => false,
            ShardState::Behind { blocks, .. } if blocks >= chunk.blocks => true,
            ShardState::Behind { .. } => return Ok(Condition::Stale { is_whole: false }),
            ShardState::Missing => return Ok(Condition::Missing),
            ShardState::Corrupt => return Ok(Condition::Corrupt),
        };
        let found = match record.lease {
            Lease::Ended => inspect_sealed(drive, chunk, index).await,
            Lease::Writing | Lease::Sealing => inspect_open(drive, chunk, index).await,
        };
        match found {
            Ok(Condition::Sound) if is_behind => Ok(Condition::Stale { is_whole: true }),
            Ok(condition) => Ok(condition),
            Err(ShardError::Stale { .. }) => Ok(Condition::Stale { is_whole: true }),
            Err(ShardError::Missing) => Ok(Condition::Missing),
            Err(ShardError::Corrupt { .. }) => Ok(Condition::Corrupt),
            Err(ShardError::Offline) => Ok(Condition::Offline),
            Err(error) => Err(MasterError::unavailable(error)),
        }
    }

    /// True if the chunk is lost.
    fn note_conditions(&self, chunk: &Chunk, conditions: &[Condition], report: &mut CheckReport) -> bool {
        report.chunks += 1;
        report.shards += conditions.len() as u64;
        for (index, condition) in conditions.iter().enumerate() {
            let cases = match condition {
                Condition::Sound | Condition::Offline => continue,
                Condition::Missing => &mut report.missing_shards,
                Condition::Short => &mut report.short_shards,
                Condition::Stale { .. } => &mut report.stale_shards,
                Condition::Corrupt => &mut report.corrupt_shards,
            };
            let path = chunk.shard_id(index).path();
            match self.drive_location(chunk.shards[index].drive) {
                Some(at) => cases.add(format_args!("{at}/{path}")),
                None => cases.add(format_args!("{path}, of a drive that has been replaced")),
            }
        }
        let is_whole = |found: &&Condition| matches!(found, Condition::Sound | Condition::Stale { is_whole: true });
        let (whole, needed) = (conditions.iter().filter(is_whole).count(), chunk.layout.read_quorum());
        if whole < needed {
            report.lost_chunks.add(format_args!("{} has {whole} of the {needed} shards that it needs", chunk.id));
        }
        whole < needed
    }

    /// False if the drive has gone meanwhile.
    async fn check_files(&self, drive: Arc<dyn Drive>, report: &mut CheckReport) -> Result<bool, MasterError> {
        let chunks: u64 = self.census.read().tallies().map(|tally| tally.chunks).sum();
        let width = (256 * FILES_AT_ONCE as u64 / chunks.max(1)).clamp(1, 256) as usize;
        for first in (0..=u8::MAX).step_by(width) {
            let Ok(files) = drive.clone().list(first..=first.saturating_add((width - 1) as u8)).await else {
                return Ok(false);
            };
            for files in files.chunks(FILES_AT_ONCE) {
                // A file is younger than the record that asks for it, so the records are read last.
                let records = self.chunk_records(files.iter().map(|file| file.chunk)).await?;
                let is_owned = |file: &ShardId| {
                    let is_being_made =
                        |record: &ChunkRecord| record.target == Some(file.file) && self.work.is_working_on(file.chunk);
                    records[&file.chunk].as_ref().is_some_and(|record| record.chunk.has(*file) || is_being_made(record))
                };
                for file in files.iter().filter(|file| !is_owned(file)) {
                    let is_ours = self.ids.has_issued(file.file.0);
                    let cases = if is_ours { &mut report.garbage_files } else { &mut report.unknown_files };
                    cases.add(format_args!("{}/{}", drive.location(), file.path()));
                }
            }
        }
        Ok(self.drives.is_online(drive.id()))
    }
}

async fn inspect_sealed(drive: Arc<dyn Drive>, chunk: &Chunk, index: usize) -> Result<Condition, ShardError> {
    Ok(match drive.inspect(chunk.shard_id(index), ChunkVersion::FIRST).await? {
        file if file.length < file_bytes(chunk.blocks) => Condition::Short,
        file if file.version < chunk.version => Condition::Stale { is_whole: true },
        _ => Condition::Sound,
    })
}

/// Inspecting opens the file afresh, which must not happen under a writer or a seal. So its last block is read.
async fn inspect_open(drive: Arc<dyn Drive>, chunk: &Chunk, index: usize) -> Result<Condition, ShardError> {
    let (shard, slice) = (chunk.shard_id(index), chunk.id.slice());
    if !drive.clone().list(slice..=slice).await?.contains(&shard) {
        return Ok(Condition::Missing);
    }
    match drive.verify(shard, chunk.version, chunk.blocks.saturating_sub(1)..chunk.blocks).await {
        Err(ShardError::Corrupt { block }) if block + 1 == chunk.blocks => Ok(Condition::Short),
        outcome => outcome.map(|()| Condition::Sound),
    }
}
