//! Shard files in one directory, the watch that tells which directories are usable, and the way to other nodes' drives.

mod all;
pub mod block;
mod clearing;
mod drive;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod header;
mod identity;
mod local;
mod location;
mod popular;
mod remote;
mod shard;
mod shard_files;
mod survey;
mod watch;

pub use all::AllDrives;
pub use clearing::Clearing;
pub use drive::Drive;
pub use identity::{DriveId, Identity, SetId, StoreId};
pub use local::{DriveError, LocalDrive, Pending, shortage};
pub use location::Location;
pub use seams::{Buffer, Buffers};
pub use shard::{
    Append, ChunkId, ChunkVersion, FileId, Raise, Reach, Room, ShardDrive, ShardError, ShardFile, ShardId,
};
pub use shard_files::file_bytes;
pub use survey::Finding;
pub use watch::{Drives, Sighting};

/// Holds a drive's copies of the catalog.
pub const CATALOG_DIRECTORY: &str = "catalog";
const SHARDS_DIRECTORY: &str = "shards";
