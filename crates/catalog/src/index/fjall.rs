//! The index on fjall.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fjall::compaction::Leveled;
use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, LsmError, PersistMode, Readable, Snapshot};
use parking_lot::RwLock;
use seams::Directory;

use super::tidying::{Counts, DELETES_KEY, tidy};
use super::{Index, IndexEngine, Order, View, Visit};
use crate::Batch;

const CACHE_BYTES: u64 = 24 << 20;
/// A memtable takes about twice its nominal size, and a few can be waiting to be flushed.
const MEMTABLE_BYTES: u64 = 8 << 20;
/// Syncing a new table holds up commits on the same disk, for 100 ms at the default size.
const TABLE_BYTES: u64 = 8 << 20;
const OPEN_FILES: usize = 128;
/// The first never compacts, and spins for as long as no other is free to.
const WORKERS: usize = 3;
/// One more of either halts a commit within fjall, where it stays for ever if the worker that it waits for has failed.
const MOST_SEALED_MEMTABLES: usize = 3;
const MOST_TOP_TABLES: usize = 26;
const STALL_STEP: Duration = Duration::from_millis(5);

pub struct Fjall;

/// One keyspace only: after a power cut, two could disagree.
struct FjallIndex {
    parts: Option<(Database, Keyspace, Arc<dyn Directory>)>,
    /// What readers see while a batch goes in. A flush or compaction that ends meanwhile makes fjall show part of it.
    before_batch: RwLock<Option<Snapshot>>,
    counts: Arc<Counts>,
    _stops_tidying: mpsc::Sender<()>,
}

struct FjallView(Snapshot, Keyspace);

fn failure(error: fjall::Error) -> io::Error {
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(LsmError::Io(error)) => error,
        other => io::Error::other(other),
    }
}

impl IndexEngine for Fjall {
    fn open(&self, parent: Arc<dyn Directory>, name: &str) -> io::Result<Arc<dyn Index>> {
        // fjall creates missing parents, so by its own path it would re-create a drive that has just gone.
        let database = Database::builder(parent.pinned_path().join(name))
            .cache_size(CACHE_BYTES)
            .max_cached_files(Some(OPEN_FILES))
            .worker_threads(WORKERS)
            .open()
            .map_err(failure)?;
        // Below the top level, filters and block indexes are read in pieces through the cache, to bound memory.
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)))
                .index_block_pinning_policy(PinningPolicy::new([true, true, false]))
                .filter_block_pinning_policy(PinningPolicy::new([true, true, false]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, false, true]))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, false, true]))
        };
        let keyspace = database.keyspace("catalog", options).map_err(failure)?;
        let deletes = keyspace.get(DELETES_KEY).map_err(failure)?.and_then(|bytes| bytes.first_chunk().copied());
        let counts = Arc::new(Counts { deletes: deletes.map_or(0, u64::from_le_bytes).into(), ..Counts::default() });
        let (parts, (_stops_tidying, stop)) = ((database, keyspace, parent), mpsc::channel());
        let (own, own_counts) = (parts.clone(), counts.clone());
        std::thread::Builder::new().name("index-tidying".into()).spawn(move || {
            // The thread keeps all three, so that the directory stays pinned while it works.
            let parts = own;
            if let Err(error) = tidy(&parts.1, &own_counts, &stop) {
                tracing::warn!("deleted keys cannot be cleared out of the index, so listings may be slow: {error}");
            }
        })?;
        Ok(Arc::new(FjallIndex { parts: Some(parts), before_batch: RwLock::default(), counts, _stops_tidying }))
    }
}

impl FjallIndex {
    fn parts(&self) -> &(Database, Keyspace, Arc<dyn Directory>) {
        self.parts.as_ref().expect("taken only on drop")
    }
}

impl Index for FjallIndex {
    fn apply(&self, batch: &Batch) -> io::Result<()> {
        let (database, keyspace, _) = self.parts();
        while keyspace.sealed_memtable_count() >= MOST_SEALED_MEMTABLES || keyspace.l0_table_count() >= MOST_TOP_TABLES
        {
            // This fails once a worker has.
            database.persist(PersistMode::Buffer).map_err(failure)?;
            std::thread::park_timeout(STALL_STEP);
        }
        // A batch has one sequence number, so it must name each key once: the last edit wins.
        let mut edits: Vec<_> = batch.edits().collect();
        edits.reverse();
        edits.sort_by_key(|&(key, _)| key);
        edits.dedup_by_key(|&mut (key, _)| key);
        let (mut writes, deletes) =
            (database.batch(), edits.iter().filter(|(_, value)| value.is_none()).count() as u64);
        self.counts.edits.fetch_add(edits.len() as u64, Relaxed);
        if deletes > 0 {
            writes.insert(
                keyspace,
                DELETES_KEY,
                (self.counts.deletes.fetch_add(deletes, Relaxed) + deletes).to_le_bytes(),
            );
        }
        for edit in edits {
            match edit {
                (key, Some(value)) => writes.insert(keyspace, key, value),
                (key, None) => writes.remove(keyspace, key),
            }
        }
        *self.before_batch.write() = Some(database.snapshot());
        writes.commit().map_err(failure)?;
        *self.before_batch.write() = None;
        Ok(())
    }

    fn view(&self) -> Box<dyn View> {
        let (database, keyspace, _) = self.parts();
        // No batch can begin while this is held.
        let before_batch = self.before_batch.read();
        Box::new(FjallView(before_batch.clone().unwrap_or_else(|| database.snapshot()), keyspace.clone()))
    }
}

impl Drop for FjallIndex {
    /// Closing waits for fjall's threads, which may be stuck on a dead drive.
    fn drop(&mut self) {
        let parts = (self.before_batch.get_mut().take(), self.parts.take());
        let _ = std::thread::Builder::new().spawn(move || drop(parts));
    }
}

impl View for FjallView {
    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        if let Some(value) = self.0.get(&self.1, key).map_err(failure)? {
            found(&value);
        }
        Ok(())
    }

    fn scan(&self, start: &[u8], end: &[u8], order: Order, visit: Visit<'_>) -> io::Result<()> {
        if start >= end {
            return Ok(());
        }
        let mut items = self.0.range(&self.1, start..end);
        while let Some(item) = if order == Order::Ascending { items.next() } else { items.next_back() } {
            let (key, value) = item.into_inner().map_err(failure)?;
            if visit(&key, &value)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_flush_shows_no_reader_half_of_a_batch() {
        let directory = tempfile::tempdir().unwrap();
        let index = Fjall.open(seams::os::seams().disk.open(directory.path()).unwrap(), "index").unwrap();
        let is_done = AtomicBool::new(false);
        let value = |view: &dyn View, key: u16| {
            let mut first = None;
            view.get(&key.to_be_bytes(), &mut |value| first = Some(value[0])).unwrap();
            first
        };
        let keys = 1 << 8..10_000u16;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // These fill some memtables.
                for round in 0..20 {
                    let mut batch = Batch::default();
                    keys.clone().for_each(|key| batch.put(&key.to_be_bytes(), &[round; 200]));
                    index.apply(&batch).unwrap();
                }
                is_done.store(true, Relaxed);
            });
            while !is_done.load(Relaxed) {
                let view = index.view();
                assert_eq!(value(&*view, keys.start), value(&*view, keys.end - 1));
                std::thread::park_timeout(Duration::from_millis(1));
            }
        });
    }
}
