//! Clearing out what deletes and overwrites leave in fjall. It compacts only when writes push it to, and until then a
//! listing steps over every key that was deleted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fjall::Keyspace;
use tokio::time::Instant;

/// Has the count of deletes, so that a restart does not forget them.
pub const DELETES_KEY: &[u8] = &[0, 0];
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Fewer are stepped over in a few milliseconds.
const FEWEST_EDITS: u64 = 10_000;
/// A compaction rewrites everything, so each delete pays for at most this many entries.
const ENTRIES_PER_DELETE: u64 = 32;
/// No other compaction runs meanwhile. With more entries, that would hold up writes.
const MOST_ENTRIES: u64 = 32_000_000;
/// Edits that never pause are cleared out after this many looks.
const MOST_LOOKS: u32 = 15;
/// Compacting takes at most a tenth of the time.
const REST_FACTOR: u32 = 9;

#[derive(Default)]
pub struct Counts {
    /// Since the last compaction.
    pub deletes: AtomicU64,
    /// Since the memtable was last flushed from here.
    pub edits: AtomicU64,
}

/// Runs until `stop` is dropped.
pub fn tidy(keyspace: &Keyspace, counts: &Counts, stop: &mpsc::Receiver<()>) -> fjall::Result<()> {
    let (mut last, mut looks, mut wait, mut flushed) = ((0, 0), 0, LOOK_EVERY, Instant::now());
    while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let (deletes, edits) = (counts.deletes.load(Relaxed), counts.edits.load(Relaxed));
        let ((last_deletes, last_edits), entries) = (last, keyspace.approximate_len() as u64);
        let is_due = deletes >= FEWEST_EDITS.max(entries / ENTRIES_PER_DELETE) && entries <= MOST_ENTRIES;
        (last, looks, wait) = ((deletes, edits), if is_due { looks + 1 } else { 0 }, LOOK_EVERY);
        let compacts = is_due && (deletes == last_deletes || looks > MOST_LOOKS);
        // A key that is written again and again has all its values in the memtable.
        if compacts || (edits >= FEWEST_EDITS && (edits == last_edits || flushed.elapsed() > LOOK_EVERY * MOST_LOOKS)) {
            keyspace.rotate_memtable()?;
            while keyspace.sealed_memtable_count() > 0 {
                if stop.recv_timeout(LOOK_EVERY / 20) != Err(RecvTimeoutError::Timeout) {
                    return Ok(());
                }
            }
            counts.edits.fetch_sub(edits, Relaxed);
            flushed = Instant::now();
        }
        if compacts {
            let began = Instant::now();
            keyspace.major_compact()?;
            keyspace.insert(DELETES_KEY, (counts.deletes.fetch_sub(deletes, Relaxed) - deletes).to_le_bytes())?;
            // The old tables are kept until the next rotation, which on a quiet store would never come.
            keyspace.rotate_memtable()?;
            (looks, wait) = (0, LOOK_EVERY.max(began.elapsed() * REST_FACTOR));
        }
    }
    Ok(())
}
