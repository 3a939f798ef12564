//! What a gateway may ask of a drive, wherever that drive is.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{DriveError, DriveId, Pending, SHARDS_DIRECTORY, block};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId(pub u64);

/// Tells a shard's file from any earlier or later file for the same shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(#[serde(with = "postcard::fixint::le")] pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkVersion(pub u32);

impl ChunkVersion {
    pub const FIRST: Self = Self(1);
}

impl fmt::Display for ChunkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShardId {
    pub chunk: ChunkId,
    /// Data shards come first, then parity.
    pub index: u8,
    pub file: FileId,
}

impl ChunkId {
    /// Which of a drive's 256 shard directories holds its shard.
    pub fn slice(self) -> u8 {
        block::mix(self.0) as u8
    }
}

impl ShardId {
    pub(crate) fn directory(slice: u8) -> String {
        format!("{SHARDS_DIRECTORY}/{slice:02x}")
    }

    fn name(self) -> String {
        format!("{}.{}.{:x}", self.chunk, self.index, self.file.0)
    }

    /// `None` for a file that is not a shard.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let ((chunk, rest), hex) = (name.split_once('.')?, |digits| u64::from_str_radix(digits, 16).ok());
        let (index, file) = rest.split_once('.')?;
        Some(Self { chunk: ChunkId(hex(chunk)?), index: index.parse().ok()?, file: FileId(hex(file)?) })
            .filter(|id| id.name() == name)
    }

    /// The file's path within its drive.
    pub fn path(self) -> String {
        format!("{}/{}", Self::directory(self.chunk.slice()), self.name())
    }
}

/// What a drive has left after an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Room {
    Some,
    /// It has dipped into its reserve, or the shard is as long as a drive of its size allows: finish up the chunk.
    None,
}

#[derive(Serialize, Deserialize)]
pub struct ShardFile {
    pub version: ChunkVersion,
    pub length: u64,
    /// Both slots of its header are sound.
    pub is_intact: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Append {
    pub shard: ShardId,
    pub version: ChunkVersion,
    /// An append at block 0 creates the file.
    pub first_block: u32,
    /// Whole, sealed and aligned blocks.
    #[serde(skip)]
    pub blocks: Bytes,
    /// Makes this append, all earlier ones and the file's name durable.
    pub sync: bool,
    /// It takes the place of a file on this drive, so it may go deeper into the drive's reserve.
    pub makes_room: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Raise {
    pub shard: ShardId,
    pub from: ChunkVersion,
    pub to: ChunkVersion,
    /// The committed length, which the shard must have.
    pub blocks: u32,
    /// Cuts off what lies beyond it.
    pub trims: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ShardError {
    /// Try another drive.
    #[error("the drive is offline")]
    Offline,
    /// Put the chunk elsewhere; the drive is sound.
    #[error("the drive is full")]
    Full,
    /// The server is short of descriptors or memory; neither drive nor shard is at fault.
    #[error("the server is out of file descriptors or memory")]
    Exhausted,
    #[error("the shard's file is missing")]
    Missing,
    /// Decode around it and queue a repair.
    #[error("block {block} is damaged")]
    Corrupt { block: u32 },
    /// The drive missed a lease, or the caller did.
    #[error("the shard has version {}", found.0)]
    Stale { found: ChunkVersion },
    #[error("the shard has format {0}, which is newer than this release reads")]
    NewerFormat(u16),
}

impl ShardError {
    /// Whether the shard needs repair.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Missing | Self::Corrupt { .. } | Self::Stale { .. })
    }
}

impl From<DriveError> for ShardError {
    fn from(error: DriveError) -> Self {
        match error {
            DriveError::Offline => Self::Offline,
            DriveError::Full => Self::Full,
            DriveError::Exhausted => Self::Exhausted,
        }
    }
}

/// Each call ends when the drive answers or is marked offline. Appends and reads start at once, without being polled.
pub trait ShardDrive: Send + Sync {
    /// Some call has been running for so long that reads should go around this drive.
    fn is_slow(&self) -> bool;

    /// It is in this node's zone.
    fn is_near(&self) -> bool;

    fn append(self: Arc<Self>, append: Append) -> Pending<Result<Room, ShardError>>;

    /// The checked payloads of `blocks`, joined. The shard must have `version` or a later one.
    fn read(
        self: Arc<Self>,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
    ) -> Pending<Result<Bytes, ShardError>>;

    /// Checks `blocks` on the disk itself, and returns nothing of them.
    fn verify(
        self: Arc<Self>,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
    ) -> Pending<Result<(), ShardError>>;

    /// Looks at the file afresh. It must have `version` or a later one.
    fn inspect(self: Arc<Self>, shard: ShardId, version: ChunkVersion) -> Pending<Result<ShardFile, ShardError>>;

    /// Stores a higher version, durably, after which appends under the old one are refused.
    fn raise(self: Arc<Self>, raise: Raise) -> Pending<Result<(), ShardError>>;

    /// The shards whose chunks are in these slices.
    fn list(self: Arc<Self>, slices: RangeInclusive<u8>) -> Pending<Result<Vec<ShardId>, ShardError>>;

    fn remove(self: Arc<Self>, shard: ShardId) -> Pending<Result<(), ShardError>>;
}

/// The way to every drive of the store.
pub trait Reach: Send + Sync {
    /// `None` while the drive is offline.
    fn drive(&self, id: DriveId) -> Option<Arc<dyn ShardDrive>>;
    fn is_online(&self, id: DriveId) -> bool;
}
