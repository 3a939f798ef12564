//! The report behind `shardwell object info`.

use chunks::{Chunk, Piece, ShardState};
use drive::ShardError;
use futures::future::join_all;
use master::{Master, MasterError, Name, Objects, Selection, Which};
use serde::{Deserialize, Serialize};

use crate::Here;

#[derive(Serialize, Deserialize)]
pub struct ObjectReport {
    pub size: u64,
    pub etag: String,
    pub parts: Vec<ExtentReport>,
}

#[derive(Serialize, Deserialize)]
pub struct ExtentReport {
    pub part: u32,
    pub length: u32,
    pub pool: u16,
    pub set: u16,
    pub chunk: String,
    pub version: u32,
    /// Such as `12+4` or `3 replicas`. Replicas are one data shard and parity shards that equal it.
    pub layout: String,
    pub data: usize,
    pub parity: usize,
    pub shards: Vec<ShardReport>,
}

#[derive(Serialize, Deserialize)]
pub struct ShardReport {
    /// Empty, like `drive` and `file`, if the drive has been replaced.
    pub node: String,
    pub drive: String,
    pub file: String,
    pub size: u64,
    pub state: String,
}

pub async fn report(master: &Master, name: &Name, here: &Here) -> Result<ObjectReport, MasterError> {
    let reading = master.read(name, Which::Current, Selection::Whole, true).await?;
    let selected = reading.selected.unwrap_or_default();
    let mut parts = Vec::new();
    for (&(part, _), Piece { chunk, place }) in selected.extents.iter().zip(&selected.pieces) {
        parts.push(ExtentReport {
            part,
            length: place.length,
            pool: chunk.set.pool,
            set: chunk.set.set,
            chunk: chunk.id.to_string(),
            version: chunk.version.0,
            layout: chunk.layout.to_string(),
            data: chunk.layout.data(),
            parity: chunk.layout.parity(),
            shards: join_all((0..chunk.shards.len()).map(|index| shard_report(master, chunk, index, here))).await,
        });
    }
    Ok(ObjectReport { size: reading.object.summary.size, etag: reading.object.summary.etag.to_string(), parts })
}

/// Asks the drive as well as the catalog. It looks at the file's header and length, not at every block.
async fn shard_report(master: &Master, chunk: &Chunk, index: usize, here: &Here) -> ShardReport {
    let (shard, id) = (chunk.shards[index], chunk.shard_id(index));
    let (node, path) = master.drive_location(shard.drive).map(|at| (at.node, at.path)).unzip();
    let found = match master.reach().drive(shard.drive) {
        Some(drive) => drive.inspect(id, chunk.shard_version(index)).await,
        None if path.is_none() => Err(ShardError::Missing),
        None => Err(ShardError::Offline),
    };
    let state = match (&found, shard.state) {
        (Err(ShardError::Offline | ShardError::Full | ShardError::Exhausted), _) => "offline",
        (Err(ShardError::Missing), _) | (_, ShardState::Missing) => "missing",
        (Err(ShardError::Stale { .. }), _) | (_, ShardState::Behind { .. }) => "stale",
        (Ok(file), ShardState::Current) if file.length >= drive::file_bytes(chunk.blocks) => "ok",
        _ => "corrupt",
    };
    let text = |path: Option<std::path::PathBuf>| path.unwrap_or_default().display().to_string();
    ShardReport {
        node: node.map(|node| here.name(&node)).unwrap_or_default(),
        file: text(path.as_ref().map(|path| path.join(id.path()))),
        drive: text(path),
        size: found.map_or(0, |file| file.length),
        state: state.into(),
    }
}
