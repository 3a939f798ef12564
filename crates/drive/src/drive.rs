//! What the master and the catalog may ask of a drive, wherever that drive is.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use seams::Space;
use tokio::time::Instant;

use crate::{DriveError, DriveId, Location, Pending, SetId, ShardDrive};

/// A drive, for as long as it stays online. One that comes back is a new `Drive`.
pub trait Drive: ShardDrive {
    fn id(&self) -> DriveId;
    fn set(&self) -> SetId;
    fn location(&self) -> Location;
    fn is_mount(&self) -> bool;
    fn attached(&self) -> Instant;
    /// As of the last probe, less what shards have taken since.
    fn space(&self) -> Space;

    /// Its node is about to stop, so new chunks should do without it.
    fn is_stopping(&self) -> bool;

    /// Records that the catalog knows this drive, and where its node has drives that no command line names.
    fn confirm(self: Arc<Self>, added: Vec<PathBuf>) -> Pending<Result<(), DriveError>>;

    /// A small file in the catalog's directory. Empty if there is none.
    fn read_note(self: Arc<Self>, name: String) -> Pending<Result<Bytes, DriveError>>;

    /// Replaces such a file, durably and whole.
    fn write_note(self: Arc<Self>, name: String, bytes: Bytes) -> Pending<Result<(), DriveError>>;

    /// Kept free, so that deletes, compaction and the catalog work on a full drive.
    fn reserve_bytes(&self) -> u64 {
        let total_bytes = self.space().total_bytes;
        (total_bytes / 100).clamp(256 << 20, 16 << 30).min(total_bytes / 4)
    }

    /// What new data may still take.
    fn room_bytes(&self) -> u64;
}
