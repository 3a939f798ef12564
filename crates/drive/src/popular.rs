//! Which reads are worth the page cache. Filling it costs more than a direct read, and pays only for what is read again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seams::Caching;

use crate::{ShardId, block};

/// Reads this small always use it: they cost a whole I/O and take hardly any room.
const SMALL_BLOCKS: usize = 4;
const SLOTS: usize = 256;
/// Kept in the low bits of a slot, under the hash of what was read.
const POPULAR_READS: u64 = 3;

/// Counts the latest reads of one drive, roughly.
pub struct Popularity([AtomicU64; SLOTS]);

impl Popularity {
    pub fn new() -> Self {
        Self([const { AtomicU64::new(0) }; SLOTS])
    }

    /// Counts a read, and says how to do it.
    pub fn note(&self, shard: ShardId, first_block: u32, blocks: usize) -> Caching {
        if blocks <= SMALL_BLOCKS {
            return Caching::PageCache;
        }
        let hash = block::mix(block::mix(shard.file.0) ^ u64::from(first_block));
        let (slot, mark) = (&self.0[(hash >> 32) as usize % SLOTS], hash & !POPULAR_READS);
        let before = slot.load(Relaxed).checked_sub(mark).filter(|&reads| reads <= POPULAR_READS).unwrap_or(0);
        slot.store(mark + (before + 1).min(POPULAR_READS), Relaxed);
        if before == POPULAR_READS { Caching::PageCache } else { Caching::Direct }
    }
}
