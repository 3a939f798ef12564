//! Rules that are checked on the disks themselves, whatever the store says of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunks::{Chunk, Piece, Receipt, ShardState};
use drive::block::Stamp;
use drive::{ChunkId, FileId, Location, ShardId};
use erasure::Protection;
use parking_lot::Mutex;

use crate::disk::{Content, Volume};
use crate::workload::KEY_MARK;
use crate::world;

const HEADER_PAGES: usize = 2;

pub struct Inspector {
    /// A gateway that is silent for a minute loses its hold on what it reads.
    pub are_reads_protected: AtomicBool,
    /// Why no file that starts with one of these paths may be deleted.
    pub untouchable: Mutex<(&'static str, Vec<String>)>,
    removed: Mutex<BTreeSet<String>>,
    /// How many running reads need each shard file.
    in_use: Mutex<BTreeMap<String, usize>>,
}

/// Lasts as long as a read.
pub struct Use<'a>(&'a Inspector, Vec<String>);

pub fn paths_of(chunk: &Chunk) -> impl Iterator<Item = String> {
    (0..chunk.shards.len()).map(|index| chunk.shard_id(index).path())
}

impl Inspector {
    pub fn new(are_reads_protected: bool) -> Self {
        Self {
            are_reads_protected: are_reads_protected.into(),
            untouchable: Mutex::default(),
            removed: Mutex::default(),
            in_use: Mutex::default(),
        }
    }

    pub fn check_name(&self, path: &str) {
        if path.contains(KEY_MARK) {
            world::fail(format!("a key has become the path {path}"));
        }
    }

    pub fn note_removal(&self, path: &str) {
        if self.are_reads_protected.load(Relaxed) && self.in_use.lock().get(path).is_some_and(|&reads| reads > 0) {
            world::fail(format!("{path} was deleted under a running read"));
        }
        let (reason, untouchable) = &*self.untouchable.lock();
        if untouchable.iter().any(|start| path.starts_with(start)) {
            world::fail(format!("{path} was deleted {reason}"));
        }
        self.removed.lock().insert(path.into());
    }

    pub fn begin_use(&self, pieces: &[Piece]) -> Use<'_> {
        let paths = Vec::from_iter(BTreeSet::from_iter(pieces.iter().flat_map(|piece| paths_of(&piece.chunk))));
        if let Some(path) =
            paths.iter().find(|path| self.are_reads_protected.load(Relaxed) && self.removed.lock().contains(*path))
        {
            world::fail(format!("{path} was deleted, and an object needs it"));
        }
        paths.iter().for_each(|path| *self.in_use.lock().entry(path.clone()).or_default() += 1);
        Use(self, paths)
    }
}

impl Drop for Use<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|path| _ = self.0.in_use.lock().entry(path.clone()).and_modify(|reads| *reads -= 1));
    }
}

fn has_blocks(file: &Content, shard: ShardId, mut blocks: std::ops::Range<u32>) -> bool {
    blocks.all(|block| Stamp::of(shard).unseal(block, &mut file.page(HEADER_PAGES + block as usize).clone()).is_ok())
}

/// Worked out apart from the store's own arithmetic.
fn write_quorum(protection: Protection, set_size: usize) -> usize {
    match protection {
        Protection::Replicas(copies) => usize::from(copies) / 2 + 1,
        Protection::Parity(parity) => (set_size - usize::from(parity)).max(set_size / 2 + 1),
        other => unreachable!("no run asks for {other:?}"),
    }
}

/// Says so if a power cut now could leave the last stripe of a write on fewer drives than the write quorum.
pub fn lack_of_durability(
    volumes: &[Arc<Volume>],
    receipt: &Receipt,
    protection: Protection,
    set_size: usize,
) -> Option<String> {
    let (durable, needed) = (durable_shards(volumes, receipt, set_size), write_quorum(protection, set_size));
    (durable < needed)
        .then(|| format!("a write to chunk {} was durable on {durable} drives, not {needed}", receipt.chunk))
}

pub fn durable_shards(volumes: &[Arc<Volume>], receipt: &Receipt, set_size: usize) -> usize {
    let ChunkId(id) = receipt.chunk;
    let holds = |index: usize| {
        let shard = ShardId { chunk: receipt.chunk, index: index as u8, file: FileId(id) };
        let (path, last) = (shard.path(), receipt.blocks - 1..receipt.blocks);
        volumes.iter().any(|volume| {
            volume.state.lock().files.durable(&path).is_some_and(|file| has_blocks(file, shard, last.clone()))
        })
    };
    (0..set_size).filter(|&index| holds(index)).count()
}

/// Says which shard is not durable, sound and current, if any.
pub fn lack_of_shards(volumes: &[Arc<Volume>], Piece { chunk, place }: &Piece) -> Option<String> {
    let is_whole = |index: usize| {
        let (shard, first) = (chunk.shard_id(index), place.run.first_block);
        let is_sound = |file: &Content| {
            let version = |slot| u32::from_le_bytes(*file.page(slot)[10..].first_chunk().expect("a page is longer"));
            version(0).max(version(1)) >= chunk.version.0 && has_blocks(file, shard, first..first + place.run.blocks)
        };
        let path = shard.path();
        chunk.shards[index].state == ShardState::Current
            && volumes.iter().any(|volume| volume.state.lock().files.durable(&path).is_some_and(is_sound))
    };
    let lacking = (0..chunk.shards.len()).find(|&index| !is_whole(index))?;
    Some(format!("the store is called healthy, and lacks shard {lacking} of {chunk:?}"))
}

pub fn shard_files(volumes: &[Arc<Volume>], members: &[Location]) -> BTreeSet<String> {
    let members = volumes.iter().filter(|volume| members.contains(&volume.at));
    let files = members.flat_map(|volume| volume.state.lock().files.files());
    files.map(|(path, _)| path).filter(|path| path.starts_with("shards/")).collect()
}
