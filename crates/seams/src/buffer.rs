//! Memory that is aligned for direct I/O.
//!
//! Large buffers come from one mapping on huge pages and are reused without being cleared. That makes direct I/O
//! half as fast again, since the kernel pins one page where it would pin 512, and no library allocator offers it.

use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use parking_lot::Mutex;

use crate::DIRECT_ALIGN_BYTES;

/// Up to here the allocator is quicker than the arena's lock.
const HEAP_BYTES: usize = 12 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Never refuses or waits: callers keep to their own budgets, and what the arena cannot hold goes on the heap.
#[derive(Clone)]
pub struct Buffers(Arc<Arena>);

struct Arena {
    memory: MmapRaw,
    /// Lengths of the free ranges, by offset. Neighbours are always merged.
    free: Mutex<BTreeMap<usize, usize>>,
    /// The end of the highest range claimed since the last `trim`. It changes only under the lock.
    reached: AtomicUsize,
}

/// Holds whatever its last user left in it.
pub struct Buffer {
    home: Home,
    length: usize,
}

enum Home {
    Heap { memory: Vec<u8>, start: usize },
    Arena { arena: Arc<Arena>, range: Range<usize> },
}

impl Buffers {
    /// Pages of the arena count as used memory only once a buffer has touched them.
    pub fn new(arena_bytes: usize) -> io::Result<Self> {
        let memory = MmapRaw::from(MmapOptions::new().len(arena_bytes).map_anon()?);
        // A kernel without huge pages is only slower.
        let _ = memory.advise(Advice::HugePage);
        let free = Mutex::new(BTreeMap::from([(0, arena_bytes)]));
        Ok(Self(Arc::new(Arena { memory, free, reached: AtomicUsize::new(0) })))
    }

    /// Gives the system back the end of the arena, as far as no buffer has needed it since the last call.
    pub fn trim(&self) {
        let Arena { memory, free, reached } = &*self.0;
        let free = free.lock();
        let unused = free.last_key_value().filter(|&(start, length)| start + length == memory.len());
        let start = reached.swap(0, Relaxed).max(unused.map_or(memory.len(), |(&start, _)| start));
        let start = start.next_multiple_of(HUGE_PAGE_BYTES);
        if start < memory.len() {
            // SAFETY: the range is free, and stays so while the lock is held, so nothing borrows its bytes.
            #[allow(unsafe_code)]
            let _ = unsafe { memory.unchecked_advise_range(UncheckedAdvice::DontNeed, start, memory.len() - start) };
        }
    }

    pub fn take(&self, length: usize) -> Buffer {
        let range = (length > HEAP_BYTES).then(|| self.0.claim(length.next_multiple_of(DIRECT_ALIGN_BYTES))).flatten();
        let home = match range {
            Some(range) => Home::Arena { arena: self.0.clone(), range },
            None => {
                let memory = vec![0; length + DIRECT_ALIGN_BYTES];
                let start = memory.as_ptr().align_offset(DIRECT_ALIGN_BYTES);
                Home::Heap { memory, start }
            }
        };
        Buffer { home, length }
    }
}

impl Arena {
    /// Takes the lowest range that fits, which keeps the touched part of the arena small.
    fn claim(&self, length: usize) -> Option<Range<usize>> {
        let mut free = self.free.lock();
        let (&start, &available) = free.iter().find(|&(_, &available)| available >= length)?;
        free.remove(&start);
        if available > length {
            free.insert(start + length, available - length);
        }
        self.reached.fetch_max(start + length, Relaxed);
        Some(start..start + length)
    }

    fn release(&self, range: Range<usize>) {
        let mut free = self.free.lock();
        let length = range.len() + free.remove(&range.end).unwrap_or(0);
        match free.range_mut(..range.start).next_back() {
            Some((start, before)) if start + *before == range.start => *before += length,
            _ => drop(free.insert(range.start, length)),
        }
    }
}

impl Buffer {
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Home::Arena { arena, range } = &self.home {
            arena.release(range.clone());
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[allow(unsafe_code)]
    fn deref(&self) -> &[u8] {
        match &self.home {
            Home::Heap { memory, start } => &memory[*start..][..self.length],
            // SAFETY: the range is within the mapping, which is initialised and lives as long as `arena`.
            // It left the free list for this buffer alone, and `length` never exceeds it.
            Home::Arena { arena, range } => unsafe {
                std::slice::from_raw_parts(arena.memory.as_ptr().add(range.start), self.length)
            },
        }
    }
}

impl DerefMut for Buffer {
    #[allow(unsafe_code)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.home {
            Home::Heap { memory, start } => &mut memory[*start..][..self.length],
            // SAFETY: as in `deref`, and `&mut self` rules out any other borrow of the range.
            Home::Arena { arena, range } => unsafe {
                std::slice::from_raw_parts_mut(arena.memory.as_mut_ptr().add(range.start), self.length)
            },
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn trimming_spares_what_is_held_or_was_needed_lately() {
        let (buffers, length) = (Buffers::new(4 * HUGE_PAGE_BYTES).unwrap(), HUGE_PAGE_BYTES);
        let [mut held, mut dropped] = [(); 2].map(|()| buffers.take(length));
        held.fill(1);
        dropped.fill(2);
        drop(dropped);
        buffers.trim();
        assert_eq!(buffers.take(length)[0], 2);
        buffers.trim();
        buffers.trim();
        assert_eq!((held[length - 1], buffers.take(length)[0]), (1, 0));
    }

    proptest! {
        #[test]
        fn buffers_are_aligned_and_never_overlap(steps in prop::collection::vec((0usize..200_000, 0usize..24), 1..60)) {
            let buffers = Buffers::new(1 << 20).unwrap();
            let mut held: Vec<(u8, Buffer)> = Vec::new();
            for (mark, (length, dropped)) in steps.into_iter().enumerate() {
                let mut buffer = buffers.take(length);
                prop_assert_eq!((buffer.len(), buffer.as_ptr() as usize % DIRECT_ALIGN_BYTES), (length, 0));
                buffer.fill(mark as u8);
                held.push((mark as u8, buffer));
                if dropped < held.len() {
                    held.swap_remove(dropped);
                }
            }
            for (mark, buffer) in held {
                prop_assert!(*buffer == *vec![mark; buffer.len()]);
            }
            prop_assert_eq!(buffers.0.free.lock().clone(), BTreeMap::from([(0, 1 << 20)]));
        }
    }
}
