//! What the catalog records about a chunk.

use drive::{ChunkId, ChunkVersion, DriveId, FileId, SetId, ShardId};
use erasure::Layout;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub id: ChunkId,
    pub set: SetId,
    pub layout: Layout,
    /// The layout before any parity upgrade. It sets the write quorum.
    pub configured: Layout,
    pub version: ChunkVersion,
    /// The committed length of each shard.
    pub blocks: u32,
    pub shards: Vec<Shard>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub drive: DriveId,
    pub file: FileId,
    pub state: ShardState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShardState {
    Current,
    /// Its drive missed a write or a lease. It is good up to `blocks`.
    Behind {
        version: ChunkVersion,
        blocks: u32,
    },
    /// A read found no file.
    Missing,
    /// A read found a bad block.
    Corrupt,
}

impl Chunk {
    pub fn shard_id(&self, index: usize) -> ShardId {
        ShardId { chunk: self.id, index: index as u8, file: self.shards[index].file }
    }

    /// Whether this very file is one of the chunk's shards.
    pub fn has(&self, shard: ShardId) -> bool {
        self.shards.get(usize::from(shard.index)).is_some_and(|own| own.file == shard.file)
    }

    pub fn is_current(&self, shard: ShardId) -> bool {
        self.has(shard) && self.shards[usize::from(shard.index)].state == ShardState::Current
    }

    /// The least version that a shard's file must have. One known to be bad was left out when the version rose.
    pub fn shard_version(&self, index: usize) -> ChunkVersion {
        match self.shards[index].state {
            ShardState::Current => self.version,
            ShardState::Behind { version, .. } => version,
            ShardState::Missing | ShardState::Corrupt => ChunkVersion::FIRST,
        }
    }

    /// Whether a shard is current, and sound as far as we know, up to block `end`.
    pub fn is_good_to(&self, index: usize, end: u32) -> bool {
        match self.shards[index].state {
            ShardState::Current => true,
            ShardState::Behind { version, blocks } => version == self.version && end <= blocks,
            ShardState::Missing | ShardState::Corrupt => false,
        }
    }

    /// Whether a shard was ever given the blocks up to `end`.
    /// No block is written twice, so whatever passes its checksum there is right.
    pub fn was_written_to(&self, index: usize, end: u32) -> bool {
        !matches!(self.shards[index].state, ShardState::Behind { blocks, .. } if blocks < end)
    }
}
