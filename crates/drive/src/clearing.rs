//! A sync is much quicker when the write before it needed no new space. So small appends clear some ahead.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seams::{Caching, File};

use crate::Buffers;

const CLEARED_BYTES: usize = 256 << 10;
const SMALL_APPEND_BYTES: usize = CLEARED_BYTES / 8;

/// How far a file has been written, with data or with zeros.
#[derive(Default)]
pub struct Clearing(AtomicU64);

impl Clearing {
    /// Call before each append that is about to be synced. Nothing may have been written past `offset` but zeros.
    pub fn prepare(&self, file: &dyn File, buffers: &Buffers, offset: u64, length: usize) -> io::Result<()> {
        let end = offset + length as u64;
        if length <= SMALL_APPEND_BYTES && end > self.0.load(Relaxed) {
            let mut zeros = buffers.take(CLEARED_BYTES);
            zeros.fill(0);
            file.write_at(&zeros, end, Caching::Direct)?;
            self.0.store(end + CLEARED_BYTES as u64, Relaxed);
        }
        Ok(())
    }
}
