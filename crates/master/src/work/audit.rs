//! The audit: the master lists a slice of each drive's shards at a time, and compares that with the catalog.
//!
//! That finds garbage and missing files. A drive that has just come online is gone through at once, and its headers
//! are read too, which finds stale shards and grants that were cut short.

use std::collections::{BTreeMap, HashSet};
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Arc, Weak};
use std::time::Duration;

use catalog::{Order, View};
use chunks::ChunkMaster;
use drive::{Drive, DriveId, ShardError, ShardId, file_bytes};
use futures::future::join_all;
use tokio::time::Instant;

use super::{Board, TICK, Worker};
use crate::ledger::{ChunkRecord, Lease};
use crate::{MasterError, keys, record};

/// All 256 slices of a small store take about a minute.
const BEAT: Duration = Duration::from_millis(250);
/// In a large one the beats are slower, to keep an idle server idle.
const BEAT_PER_CHUNK: Duration = Duration::from_millis(5);
/// After two rounds in which nothing has changed, the disks are left alone until something does, or for this long.
const QUIET_BEATS: u32 = 2 * 256;
const LONGEST_PAUSE: Duration = Duration::from_hours(12);
const CHUNKS_PER_STEP: u64 = 2048;
/// A drive that is not yet checked keeps the store from being healthy, but not for all the hours that it may take.
const SUSPECT_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Audits {
    checked: Vec<Weak<dyn Drive>>,
    has_seen_all: bool,
    /// Files that this catalog never made, by slice and drive.
    unknown: BTreeMap<(u8, DriveId), usize>,
}

impl Audits {
    fn has_checked(&self, drive: &Arc<dyn Drive>) -> bool {
        self.checked.iter().any(|checked| std::ptr::addr_eq(checked.as_ptr(), Arc::as_ptr(drive)))
    }
}

impl Board {
    pub fn is_checking(&self, online: &[Arc<dyn Drive>]) -> bool {
        let audits = self.audits.lock();
        online.iter().any(|drive| !audits.has_checked(drive) && drive.attached().elapsed() < SUSPECT_FOR)
    }

    /// So that a small store is healthy from its first moment.
    pub async fn await_first_audit(&self) {
        let _ = tokio::time::timeout(TICK * 2, self.audited.notified()).await;
    }

    /// Until then, garbage from before this master is not known.
    pub fn has_seen_all(&self) -> bool {
        self.audits.lock().has_seen_all
    }

    pub fn unknown_files(&self) -> usize {
        self.audits.lock().unknown.values().sum()
    }

    /// Unknown files mean that the catalog is an old copy, and so cannot prove anything to be garbage.
    pub(super) fn may_delete(&self) -> bool {
        let audits = self.audits.lock();
        audits.has_seen_all && audits.unknown.is_empty() && !self.is_held()
    }

    /// For the end of a hold: unknown files have become garbage, and some garbage has become shards again.
    pub fn audit_afresh(&self) {
        *self.garbage.lock() = Default::default();
        let mut audits = self.audits.lock();
        audits.unknown.clear();
        audits.checked.clear();
    }
}

fn records_in(view: &dyn View, slices: &RangeInclusive<u8>) -> std::io::Result<Vec<ChunkRecord>> {
    let (mut records, end) = (Vec::new(), keys::after(&keys::chunk_slice(*slices.end())));
    view.scan(&keys::chunk_slice(*slices.start()), &end, Order::Ascending, &mut |_, value| {
        records.push(record::decode(value)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(records)
}

impl Worker {
    pub(super) async fn audit(self) {
        let (work, mut changes, mut slice) = (&self.master.work, self.master.drives.changes(), 0u8);
        let (mut log_length, mut quiet_beats, mut last_beat) = (0, 0, Instant::now());
        loop {
            let mut fresh = self.master.drives.online();
            fresh.retain(|drive| !work.audits.lock().has_checked(drive));
            let has_commits = std::mem::replace(&mut log_length, self.master.catalog.log_length()) != log_length;
            if has_commits || !fresh.is_empty() || work.has_deletable_garbage() || last_beat.elapsed() > LONGEST_PAUSE {
                quiet_beats = 0;
            }
            let rest = if quiet_beats >= QUIET_BEATS {
                TICK
            } else if fresh.is_empty() {
                slice = slice.wrapping_add(1);
                let mut drives = self.master.drives.online();
                let (count, chunks) = (drives.len(), self.audit_slices(slice..=slice, &mut drives, false).await.ok());
                let chunks = chunks.filter(|_| drives.len() == count);
                (quiet_beats, last_beat) = (chunks.map_or(0, |_| quiet_beats + 1), Instant::now());
                work.audits.lock().has_seen_all |= count > 0 && chunks.is_some();
                BEAT.max(BEAT_PER_CHUNK * chunks.unwrap_or(0) as u32)
            } else if matches!(self.check(fresh).await, Ok(true)) {
                continue;
            } else {
                TICK
            };
            let _ = tokio::time::timeout(rest, changes.changed()).await;
        }
    }

    /// False if a drive has dropped out, and so is still to be checked.
    async fn check(&self, mut drives: Vec<Arc<dyn Drive>>) -> Result<bool, MasterError> {
        let (work, count) = (&self.master.work, drives.len());
        let chunks: u64 = self.master.census.read().tallies().map(|tally| tally.chunks).sum();
        let width = (256 * CHUNKS_PER_STEP / chunks.max(1)).clamp(1, 256) as usize;
        // Names alone are quick, and collection waits for them.
        for reads_headers in [false, true] {
            for first in (0..=u8::MAX).step_by(width) {
                self.audit_slices(first..=first.saturating_add((width - 1) as u8), &mut drives, reads_headers).await?;
                if drives.is_empty() {
                    return Ok(false);
                }
            }
            work.audits.lock().has_seen_all |= drives.len() == count;
        }
        let checked = &mut work.audits.lock().checked;
        checked.retain(|drive| drive.strong_count() > 0);
        checked.extend(drives.iter().map(Arc::downgrade));
        work.audited.notify_one();
        Ok(drives.len() == count)
    }

    /// Returns how many chunks the slices have. A drive that cannot list them is taken out of `drives`.
    async fn audit_slices(
        &self,
        slices: RangeInclusive<u8>,
        drives: &mut Vec<Arc<dyn Drive>>,
        reads_headers: bool,
    ) -> Result<usize, MasterError> {
        let (master, wanted) = (&self.master, slices.clone());
        // The files of a committed shard are older than its record, so the records are read first.
        let records = master.catalog.scan(move |view| records_in(view, &wanted)).await?;
        let listings = join_all(drives.iter().map(|drive| drive.clone().list(slices.clone()))).await;
        let listed = drives
            .iter()
            .zip(listings)
            .filter_map(|(drive, files)| Some((drive.id(), (drive.clone(), HashSet::from_iter(files.ok()?)))));
        let mut listed: BTreeMap<DriveId, (Arc<dyn Drive>, HashSet<ShardId>)> = listed.collect();
        drives.retain(|drive| listed.contains_key(&drive.id()));

        for record in &records {
            let mut inspections = Vec::new();
            for (index, shard) in record.chunk.shards.iter().enumerate() {
                let (id, Some((drive, files))) = (record.chunk.shard_id(index), listed.get_mut(&shard.drive)) else {
                    continue;
                };
                match (files.remove(&id), record.chunk.blocks > 0 && record.chunk.is_current(id)) {
                    (false, true) => master.report(id, ShardError::Missing),
                    (true, true) if reads_headers => inspections.push(self.inspect(drive.clone(), record, id)),
                    _ => {}
                }
            }
            join_all(inspections).await;
        }
        let strays: Vec<_> =
            listed.iter().flat_map(|(&drive, (_, files))| files.iter().map(move |&file| (drive, file))).collect();
        {
            let unknown = &mut master.work.audits.lock().unknown;
            unknown.retain(|(slice, drive), _| {
                master.drives.get(*drive).is_some() && !(slices.contains(slice) && listed.contains_key(drive))
            });
            for (drive, file) in strays.iter().filter(|(_, file)| !master.ids.has_issued(file.file.0)) {
                *unknown.entry((file.chunk.slice(), *drive)).or_default() += 1;
            }
        }
        if !strays.is_empty() && master.catalog.is_writable() {
            master.disown(strays).await?;
        }
        Ok(records.len())
    }

    async fn inspect(&self, drive: Arc<dyn Drive>, record: &ChunkRecord, shard: ShardId) {
        let chunk = &record.chunk;
        match drive.inspect(shard, chunk.version).await {
            Err(error) => self.master.report(shard, error),
            Ok(file) if file.length < file_bytes(chunk.blocks) => {
                self.master.report(shard, ShardError::Corrupt { block: chunk.blocks - 1 })
            }
            Ok(file) if file.version > chunk.version && record.lease == Lease::Ended => {
                self.master.report_version(chunk.id, file.version)
            }
            Ok(_) => {}
        }
    }
}
