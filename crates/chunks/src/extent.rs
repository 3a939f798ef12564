//! Where bytes lie in a chunk. An extent carries its stripes' shape, so a read needs no table of stripes.

use std::ops::Range;

use drive::ChunkId;
use drive::block::PAYLOAD_BYTES;
use serde::{Deserialize, Serialize};

use crate::Position;

const PAYLOAD: u32 = PAYLOAD_BYTES as u32;

/// Stripes that follow each other and have cells of one size. The last may have smaller ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub first_block: u32,
    /// The run's length on each shard.
    pub blocks: u32,
    pub cell_blocks: u32,
}

/// A byte range of a run's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub run: Run,
    pub offset: u32,
    pub length: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub chunk: ChunkId,
    pub place: Place,
    /// Of its first byte, if it is encrypted.
    pub keystream: Option<Position>,
}

/// The part of a place that lies in one cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    pub shard: usize,
    pub blocks: Range<u32>,
    /// Within the payload of `blocks`.
    pub bytes: Range<usize>,
}

impl Cut {
    pub fn whole(shard: usize, blocks: Range<u32>) -> Self {
        Self { shard, bytes: 0..blocks.len() * PAYLOAD_BYTES, blocks }
    }

    /// It must have two blocks or more.
    pub fn halves(&self) -> [Self; 2] {
        let Self { shard, blocks, bytes } = self.clone();
        let (middle, middle_byte) = (blocks.start + blocks.len() as u32 / 2, blocks.len() / 2 * PAYLOAD_BYTES);
        [
            Self { shard, blocks: blocks.start..middle, bytes: bytes.start..middle_byte },
            Self { shard, blocks: middle..blocks.end, bytes: 0..bytes.end - middle_byte },
        ]
    }
}

struct Stripe {
    first_block: u32,
    /// Within the run's payload.
    bytes: Range<u32>,
}

impl Extent {
    pub fn slice(self, bytes: Range<u32>) -> Self {
        let keystream = self.keystream.map(|first| first.after(bytes.start.into()));
        Self { place: self.place.slice(bytes), keystream, ..self }
    }

    pub fn total(extents: &[Self]) -> u64 {
        extents.iter().map(|extent| u64::from(extent.place.length)).sum()
    }
}

impl Place {
    /// Orders the places of one chunk, and is the same for the same first byte.
    pub fn address(self) -> u64 {
        u64::from(self.run.first_block) << 32 | u64::from(self.offset)
    }

    pub fn slice(self, bytes: Range<u32>) -> Self {
        debug_assert!(bytes.start <= bytes.end && bytes.end <= self.length);
        Self { offset: self.offset + bytes.start, length: bytes.end - bytes.start, ..self }
    }

    pub fn split_at(self, length: u32) -> (Self, Self) {
        (self.slice(0..length), self.slice(length..self.length))
    }

    fn first_stripe(self, data_shards: usize) -> Stripe {
        let row_bytes = data_shards as u32 * PAYLOAD;
        let rows_before = self.offset / (row_bytes * self.run.cell_blocks) * self.run.cell_blocks;
        let rows_through = (rows_before + self.run.cell_blocks).min(self.run.blocks);
        Stripe {
            first_block: self.run.first_block + rows_before,
            bytes: rows_before * row_bytes..rows_through * row_bytes,
        }
    }

    /// How much of the place lies in the stripe where it starts.
    pub(crate) fn length_in_stripe(self, data_shards: usize) -> u32 {
        self.length.min(self.first_stripe(data_shards).bytes.end - self.offset)
    }

    /// The place must lie within one stripe.
    pub(crate) fn cuts(self, data_shards: usize) -> impl Iterator<Item = Cut> {
        let stripe = self.first_stripe(data_shards);
        let cell_bytes = (stripe.bytes.end - stripe.bytes.start) / data_shards as u32;
        let (start, end) = (self.offset - stripe.bytes.start, self.offset - stripe.bytes.start + self.length);
        (start / cell_bytes..end.div_ceil(cell_bytes)).map(move |cell| {
            let (from, to) = (start.saturating_sub(cell * cell_bytes), (end - cell * cell_bytes).min(cell_bytes));
            let skipped = from / PAYLOAD * PAYLOAD;
            Cut {
                shard: cell as usize,
                blocks: stripe.first_block + from / PAYLOAD..stripe.first_block + to.div_ceil(PAYLOAD),
                bytes: (from - skipped) as usize..(to - skipped) as usize,
            }
        })
    }
}

/// The cell size at which one stripe holds `bytes`.
pub fn cell_blocks_for(bytes: u64, data_shards: usize) -> u32 {
    bytes.div_ceil((data_shards * PAYLOAD_BYTES) as u64).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The shard and block of each block of a run's payload, in the order of writing.
    fn model(run: Run, data_shards: usize) -> Vec<(usize, u32)> {
        let rows: Vec<u32> = (run.first_block..run.first_block + run.blocks).collect();
        let cell = |shard, rows: &[u32]| rows.iter().map(|&block| (shard, block)).collect::<Vec<_>>();
        let stripe = |rows| (0..data_shards).flat_map(move |shard| cell(shard, rows));
        rows.chunks(run.cell_blocks as usize).flat_map(stripe).collect()
    }

    proptest! {
        #[test]
        fn cuts_name_each_byte_where_it_was_written(
            data_shards in 1usize..=32,
            (first_block, blocks, cell_blocks) in (0u32..9, 1u32..12, 1u32..6),
            (start, length) in (any::<u32>(), 1u32..60_000),
        ) {
            let run = Run { first_block, blocks, cell_blocks };
            let written = model(run, data_shards);
            let total = written.len() as u32 * PAYLOAD;
            let mut place = Place { run, offset: start % total, length: length.min(total - start % total) };
            let mut at = place.offset as usize;
            let end = at + place.length as usize;
            while place.length > 0 {
                let window;
                (window, place) = place.split_at(place.length_in_stripe(data_shards));
                for cut in window.cuts(data_shards) {
                    prop_assert_eq!(cut.blocks.len(), cut.bytes.end.div_ceil(PAYLOAD_BYTES));
                    for byte in cut.bytes {
                        let found = (cut.shard, cut.blocks.start + (byte / PAYLOAD_BYTES) as u32);
                        assert_eq!((found, byte % PAYLOAD_BYTES), (written[at / PAYLOAD_BYTES], at % PAYLOAD_BYTES));
                        at += 1;
                    }
                }
            }
            prop_assert_eq!(at, end);
        }
    }
}
