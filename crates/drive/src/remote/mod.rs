//! Other nodes' drives: the calls, who makes them (`drive`), and who answers (`service`).

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use bytes::Bytes;
use seams::Space;
use serde::{Deserialize, Serialize};

use crate::{Append, ChunkVersion, DriveId, Finding, Identity, Raise, SetId, ShardId};

mod drive;
mod service;

pub use drive::{PATIENCE, RemoteDrive, RemoteNode};

/// One stay of a drive. A call for an earlier one is refused: the drive may have lost what was not synced.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    pub drive: DriveId,
    pub number: u64,
}

/// What a node posts about its directories.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Shelf {
    pub directories: BTreeMap<PathBuf, Result<(Label, Gauges), Finding>>,
    pub is_stopping: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub stay: Stay,
    pub set: SetId,
    pub is_mount: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Gauges {
    pub space: Space,
    pub room_bytes: u64,
    pub is_slow: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// A stripe's cells for one node, each with its length in the body.
    Append(Vec<(Stay, Append, usize)>),
    On(Stay, Operation),
    Survey(PathBuf),
    Format {
        path: PathBuf,
        identity: Identity,
        create: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Operation {
    Read(ShardId, ChunkVersion, Range<u32>),
    Verify(ShardId, ChunkVersion, Range<u32>),
    Inspect(ShardId, ChunkVersion),
    Raise(Raise),
    List(RangeInclusive<u8>),
    Remove(ShardId),
    Confirm(Vec<PathBuf>),
    ReadNote(String),
    WriteNote(String, Bytes),
}
