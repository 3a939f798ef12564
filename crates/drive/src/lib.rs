//! Shard files in one directory, and the watch that tells which directories are usable.

pub mod block;
mod buffer;
mod clearing;
mod header;
mod identity;
mod local;
mod popular;
mod shard;
mod shard_files;
mod survey;
mod watch;

pub use buffer::{Buffer, Buffers};
pub use clearing::Clearing;
pub use identity::{DriveId, Identity, SetId, StoreId};
pub use local::{DriveError, LocalDrive, Pending, shortage};
pub use shard::{
    Append, ChunkId, ChunkVersion, FileId, Raise, Reach, Room, ShardDrive, ShardError, ShardFile, ShardId,
};
pub use shard_files::file_bytes;
pub use survey::{Finding, format, survey};
pub use watch::{Drives, Sighting};

/// Holds a drive's copies of the catalog.
pub const CATALOG_DIRECTORY: &str = "catalog";
const SHARDS_DIRECTORY: &str = "shards";
