//! A leased chunk, and appending stripes to it under the write quorum.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use drive::block::{self, BLOCK_BYTES, PAYLOAD_BYTES, Stamp};
use drive::{Append, Buffer, ChunkId, Pending, Room, ShardDrive, ShardError};
use erasure::{Codec, Layout, Protection};
use parking_lot::Mutex;

use super::{Receipt, WriteError};
use crate::{Chunk, ChunkMaster, ChunkStore, Epoch, Extent, Overloaded, Place, ShardState};

/// A chunk is sealed once it holds this much.
const CHUNK_BYTES: usize = 128 << 20;
/// Encoded and checksummed in one go, while it is in the CPU's cache.
const SLICE_BYTES: usize = 8 * BLOCK_BYTES;

pub struct Lease {
    chunk: ChunkId,
    master: Arc<dyn ChunkMaster>,
    leased: Arc<Mutex<BTreeSet<ChunkId>>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leased.lock().remove(&self.chunk);
        self.master.release(self.chunk);
    }
}

pub struct OpenChunk {
    chunk: Chunk,
    /// `None` while the master rewrites the chunk.
    lease: Option<(Arc<Lease>, Epoch)>,
    /// As they were when the chunk was opened. One that has gone and come back may have lost what was not synced.
    drives: Vec<Option<Arc<dyn ShardDrive>>>,
    codec: Codec,
    next_block: u32,
    synced_blocks: u32,
    /// The good length of each shard that has missed a write.
    short: Vec<Option<u32>>,
    must_close: bool,
}

/// A stripe on its way to the drives.
pub struct InFlight {
    appends: Vec<(usize, Pending<Result<Room, ShardError>>)>,
    syncs_to: Option<u32>,
}

impl OpenChunk {
    pub async fn grant(store: &ChunkStore, protection: Protection) -> Result<Self, WriteError> {
        let epoch = store.master.epoch();
        let chunk = store.master.grant(protection).await?;
        store.leased.lock().insert(chunk.id);
        let lease = Lease { chunk: chunk.id, master: store.master.clone(), leased: store.leased.clone() };
        Ok(Self { lease: Some((Arc::new(lease), epoch)), ..Self::unleased(store, chunk) })
    }

    pub fn unleased(store: &ChunkStore, chunk: Chunk) -> Self {
        Self {
            lease: None,
            drives: chunk.shards.iter().map(|shard| store.reach.drive(shard.drive)).collect(),
            codec: Codec::new(chunk.layout),
            next_block: 0,
            synced_blocks: 0,
            short: chunk.shards.iter().map(|shard| (shard.state != ShardState::Current).then_some(0)).collect(),
            must_close: false,
            chunk,
        }
    }

    pub fn layout(&self) -> Layout {
        self.chunk.layout
    }

    pub fn next_block(&self) -> u32 {
        self.next_block
    }

    /// Whether the chunk should be sealed once `more_blocks` have been added to each shard.
    pub fn is_spent_after(&self, more_blocks: u32) -> bool {
        let bytes = (self.next_block + more_blocks) as usize * self.layout().data() * PAYLOAD_BYTES;
        bytes >= CHUNK_BYTES
            || self.must_close
            || self.lease.as_ref().is_some_and(|(lease, epoch)| *epoch != lease.master.epoch())
    }

    pub fn stripe_bytes(&self, cell_blocks: u32) -> usize {
        self.layout().shards() * cell_blocks as usize * BLOCK_BYTES
    }

    /// Makes the next stripe of a buffer whose data cells hold `length` bytes of payload.
    pub fn encode(&self, mut stripe: Buffer, length: usize) -> Bytes {
        let (data_shards, cell_bytes) = (self.layout().data(), stripe.len() / self.layout().shards());
        block::pad(&mut stripe[..data_shards * cell_bytes], length);
        let stamps: Vec<Stamp> =
            (0..self.layout().shards()).map(|index| Stamp::of(self.chunk.shard_id(index))).collect();
        for start in (0..cell_bytes).step_by(SLICE_BYTES) {
            let end = cell_bytes.min(start + SLICE_BYTES);
            let mut slices: Vec<&mut [u8]> = stripe.chunks_mut(cell_bytes).map(|cell| &mut cell[start..end]).collect();
            let (data, parity) = slices.split_at_mut(data_shards);
            self.codec.encode(&data.iter().map(|slice| &**slice).collect::<Vec<_>>(), parity);
            for (stamp, slice) in stamps.iter().zip(slices) {
                stamp.seal(self.next_block + (start / BLOCK_BYTES) as u32, slice);
            }
        }
        stripe.freeze()
    }

    /// Sends each drive its cell, all at once.
    pub fn send(&mut self, stripe: &Bytes, sync: bool) -> InFlight {
        let cell_bytes = stripe.len() / self.layout().shards();
        let append = |index: usize| -> Pending<_> {
            let Some(drive) = self.drives[index].clone() else {
                return Box::pin(std::future::ready(Err(ShardError::Offline)));
            };
            drive.append(Append {
                shard: self.chunk.shard_id(index),
                version: self.chunk.version,
                first_block: self.next_block,
                blocks: stripe.slice(index * cell_bytes..(index + 1) * cell_bytes),
                sync,
                makes_room: self.lease.is_none(),
            })
        };
        let targets = (0..self.short.len()).filter(|&index| self.short[index].is_none());
        let appends = targets.map(|index| (index, append(index))).collect();
        self.next_block += (cell_bytes / BLOCK_BYTES) as u32;
        InFlight { appends, syncs_to: sync.then_some(self.next_block) }
    }

    /// Waits for every drive's answer. After an error the chunk must not be written again.
    pub async fn confirm(&mut self, stripe: InFlight) -> Result<(), WriteError> {
        let mut shortage = None;
        // The last to start tends to end last, so this order wakes the task least often.
        for (index, append) in stripe.appends.into_iter().rev() {
            match append.await {
                Ok(room) => self.must_close |= room == Room::None,
                // Neither is a reason to settle for fewer shards.
                Err(ShardError::Full) => shortage = Some(WriteError::Full),
                Err(ShardError::Exhausted) => shortage = Some(Overloaded.into()),
                Err(_) => {
                    self.short[index] = Some(self.synced_blocks);
                    self.must_close = true;
                }
            }
        }
        shortage.map_or(Ok(()), Err)?;
        let available = self.short.iter().filter(|short| short.is_none()).count();
        // A rewrite replaces shards that may all be good, so it settles for no fewer than were planned.
        let planned = || self.chunk.shards.iter().filter(|shard| shard.state == ShardState::Current).count();
        let needed = if self.lease.is_some() { self.chunk.configured.write_quorum() } else { planned() };
        if available < needed {
            return Err(WriteError::NoQuorum { needed, available });
        }
        self.synced_blocks = stripe.syncs_to.unwrap_or(self.synced_blocks);
        Ok(())
    }

    /// What to commit for `place`, which must be synced.
    pub fn account_for(&self, place: Place) -> (Extent, Receipt) {
        assert!(place.run.first_block + place.run.blocks <= self.synced_blocks, "only synced stripes are committed");
        let short = (0..).zip(&self.short).filter_map(|(index, short)| Some((index, (*short)?))).collect();
        let (chunk, version) = (self.chunk.id, self.chunk.version);
        (
            Extent { chunk, place, keystream: None },
            Receipt {
                chunk,
                version,
                blocks: self.synced_blocks,
                short,
                _lease: self.lease.clone().map(|(lease, _)| lease),
                _batch: None,
            },
        )
    }
}
