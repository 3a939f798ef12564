//! Appending to and reading the shard files of a local drive.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures::TryFutureExt;
use seams::{Caching, File, Open};
use tokio::sync::Mutex;

use crate::Drive;
use crate::block::{BLOCK_BYTES, Stamp};
use crate::header::{self, HEADER_BYTES};
use crate::local::shortage;
use crate::popular::Popularity;
use crate::{
    Append, Buffer, ChunkVersion, Clearing, LocalDrive, Pending, Raise, Room, SHARDS_DIRECTORY, ShardDrive, ShardError,
    ShardFile, ShardId,
};

/// A cached read up to this size is not worth handing to another thread.
const INLINE_READ_BLOCKS: usize = 32;

pub(crate) struct OpenShards {
    files: quick_cache::sync::Cache<ShardId, Arc<OpenShard>>,
    /// The shard directories whose own names are known to be durable.
    durable_slices: [AtomicBool; 256],
    popularity: Popularity,
    /// A header is raised or inspected by one call at a time. Chunks share these by their slice.
    header_turns: [Arc<Mutex<()>>; 32],
}

struct OpenShard {
    file: Box<dyn File>,
    slots: [Option<ChunkVersion>; 2],
    has_durable_name: AtomicBool,
    clearing: Clearing,
}

/// The outer error is the drive's, the inner one the shard's alone.
type Outcome<T> = io::Result<Result<T, ShardError>>;

impl OpenShards {
    pub fn new(capacity: usize) -> Self {
        Self {
            files: quick_cache::sync::Cache::new(capacity),
            durable_slices: [const { AtomicBool::new(false) }; 256],
            popularity: Popularity::new(),
            header_turns: Default::default(),
        }
    }

    pub fn close_all(&self) {
        self.files.clear();
    }
}

impl OpenShard {
    fn new(file: Box<dyn File>, slots: [Option<ChunkVersion>; 2]) -> Arc<Self> {
        Arc::new(Self { file, slots, has_durable_name: AtomicBool::new(false), clearing: Clearing::default() })
    }

    fn check(&self, accepts: impl FnOnce(ChunkVersion) -> bool) -> Result<ChunkVersion, ShardError> {
        match self.slots.iter().flatten().max() {
            None => Err(ShardError::Corrupt { block: 0 }),
            Some(&found) if accepts(found) => Ok(found),
            Some(&found) => Err(ShardError::Stale { found }),
        }
    }

    fn read(&self, buffer: &mut [u8], stamp: Stamp, first: u32, caching: Caching) -> Result<usize, ShardError> {
        let length =
            self.file.read_at(buffer, file_bytes(first), caching).map_err(|error| unreadable(&error, first))?;
        if length < buffer.len() {
            return Err(ShardError::Corrupt { block: first + (length / BLOCK_BYTES) as u32 });
        }
        stamp.unseal(first, buffer).map_err(|block| ShardError::Corrupt { block })
    }
}

/// The length of a shard file with this many blocks, and so the offset of the next.
pub fn file_bytes(blocks: u32) -> u64 {
    HEADER_BYTES as u64 + u64::from(blocks) * BLOCK_BYTES as u64
}

/// One bad sector or inode condemns a shard, not its drive.
fn unreadable(error: &io::Error, block: u32) -> ShardError {
    match shortage(error) {
        Some(shortage) => shortage.into(),
        None if error.kind() == io::ErrorKind::NotFound => ShardError::Missing,
        None => ShardError::Corrupt { block },
    }
}

fn payload(mut buffer: Buffer, length: usize) -> Bytes {
    buffer.truncate(length);
    buffer.freeze()
}

impl LocalDrive {
    fn create_shard(&self, shard: ShardId, version: ChunkVersion) -> io::Result<Arc<OpenShard>> {
        let is_durable = &self.shards.durable_slices[usize::from(shard.chunk.slice())];
        if !is_durable.load(Relaxed) {
            self.directory.create_directory(&ShardId::directory(shard.chunk.slice()))?;
            self.directory.sync(SHARDS_DIRECTORY)?;
            is_durable.store(true, Relaxed);
        }
        let file = match self.directory.open(&shard.path(), Open::New) {
            // Someone has removed the directory, and the drive is otherwise sound.
            Err(error) if error.kind() == io::ErrorKind::NotFound && is_durable.swap(false, Relaxed) => {
                self.probe()?;
                return self.create_shard(shard, version);
            }
            file => file?,
        };
        let mut header = self.buffers.take(HEADER_BYTES);
        header.chunks_mut(BLOCK_BYTES).for_each(|slot| header::write_slot(slot, shard, version));
        file.write_at(&header, 0, Caching::Direct)?;
        let open = OpenShard::new(file, [Some(version); 2]);
        self.shards.files.insert(shard, open.clone());
        Ok(open)
    }

    fn load_shard(&self, shard: ShardId) -> Result<Arc<OpenShard>, ShardError> {
        let file = self.directory.open(&shard.path(), Open::Existing).map_err(|error| unreadable(&error, 0))?;
        let mut header = self.buffers.take(HEADER_BYTES);
        if file.read_at(&mut header, 0, Caching::Direct).map_err(|error| unreadable(&error, 0))? < HEADER_BYTES {
            return Err(ShardError::Corrupt { block: 0 });
        }
        Ok(OpenShard::new(file, header::read(&mut header, shard)?))
    }

    fn open_shard(&self, shard: ShardId) -> Result<Arc<OpenShard>, ShardError> {
        self.shards.files.get_or_insert_with(&shard, || self.load_shard(shard))
    }

    fn append_now(&self, append: Append) -> Outcome<Room> {
        let Append { shard, version, first_block, blocks, sync, makes_room } = append;
        if let Err(full) = self.claim_room(blocks.len() as u64, makes_room) {
            return Ok(Err(full.into()));
        }
        let open = if first_block == 0 { Ok(self.create_shard(shard, version)?) } else { self.open_shard(shard) };
        let open = match open.and_then(|open| open.check(|found| found == version).map(|_| open)) {
            Ok(open) => open,
            Err(error) => return Ok(Err(error)),
        };
        // Compacting a shard on a full drive takes room from the reserve.
        let is_long = file_bytes(first_block) + blocks.len() as u64 >= self.reserve_bytes() / 16;
        if sync && first_block > 0 {
            open.clearing.prepare(&*open.file, &self.buffers, file_bytes(first_block), blocks.len())?;
        }
        open.file.write_at(&blocks, file_bytes(first_block), Caching::Direct)?;
        drop(blocks);
        if sync {
            match open.file.sync() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Err(ShardError::Missing)),
                result => result?,
            }
            if !open.has_durable_name.load(Relaxed) {
                self.directory.sync(&ShardId::directory(shard.chunk.slice()))?;
                open.has_durable_name.store(true, Relaxed);
            }
        }
        Ok(Ok(if self.room_bytes() > 0 && !is_long { Room::Some } else { Room::None }))
    }

    fn raise_now(&self, Raise { shard, from, to, blocks, trims }: Raise) -> Outcome<()> {
        let found = self.inspect_now(shard, from).and_then(|file| match file {
            ShardFile { version, .. } if version > to => Err(ShardError::Stale { found: version }),
            ShardFile { length, .. } if length < file_bytes(blocks) => Err(ShardError::Corrupt { block: blocks - 1 }),
            _ => self.open_shard(shard),
        });
        let open = match found {
            Ok(open) => open,
            Err(error) => return Ok(Err(error)),
        };
        let older = usize::from(open.slots[1] < open.slots[0]);
        let mut slot = self.buffers.take(BLOCK_BYTES);
        header::write_slot(&mut slot, shard, to);
        open.file.write_at(&slot, (older * BLOCK_BYTES) as u64, Caching::Direct)?;
        // Whoever has opened the file so far, or is opening it, knows the old version.
        self.shards.files.remove(&shard);
        if trims {
            open.file.set_length(file_bytes(blocks))?;
        }
        open.file.sync().map(Ok)
    }

    fn inspect_now(&self, shard: ShardId, version: ChunkVersion) -> Result<ShardFile, ShardError> {
        // An open file could be one that has since been removed or replaced.
        self.shards.files.remove(&shard);
        let open = self.open_shard(shard)?;
        let version = open.check(|found| found >= version)?;
        let is_intact = open.slots.iter().all(Option::is_some);
        Ok(ShardFile { version, length: open.file.length().map_err(|error| unreadable(&error, 0))?, is_intact })
    }

    fn list_now(&self, slices: RangeInclusive<u8>) -> io::Result<Vec<ShardId>> {
        let mut shards = Vec::new();
        for slice in slices {
            let names = match self.directory.list(&ShardId::directory(slice)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                names => names?,
            };
            shards.extend(names.iter().filter_map(|name| ShardId::parse(name)));
        }
        Ok(shards)
    }

    fn read_now(
        &self,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
        caching: Caching,
    ) -> Result<Bytes, ShardError> {
        let open = self.open_shard(shard)?;
        open.check(|found| found >= version)?;
        let mut buffer = self.buffers.take(blocks.len() * BLOCK_BYTES);
        let mut read = |caching| open.read(&mut buffer, Stamp::of(shard), blocks.start, caching);
        // Only the disk's own copy can condemn a block.
        let cached = (caching == Caching::PageCache).then(|| read(Caching::PageCache).ok()).flatten();
        let length = cached.map_or_else(|| read(Caching::Direct), Ok)?;
        Ok(payload(buffer, length))
    }

    /// Serves a small read on the caller's thread if nothing has to come from the disk.
    fn read_from_cache(&self, shard: ShardId, version: ChunkVersion, blocks: &Range<u32>) -> Option<Bytes> {
        if blocks.len() > INLINE_READ_BLOCKS {
            return None;
        }
        let open = self.shards.files.get(&shard)?;
        open.check(|found| found >= version).ok()?;
        let mut buffer = self.buffers.take(blocks.len() * BLOCK_BYTES);
        open.file.read_if_cached(&mut buffer, file_bytes(blocks.start)).then_some(())?;
        let length = Stamp::of(shard).unseal(blocks.start, &mut buffer).ok()?;
        Some(payload(buffer, length))
    }

    fn run_on_shard<T: Send + 'static>(
        self: Arc<Self>,
        job: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Pending<Result<T, ShardError>> {
        let job = |drive: &Self| match job(drive)? {
            // A shard is only to blame if its drive is still there and working.
            Err(error) if error.is_damage() => drive.probe_disk().map(|()| Err(error)),
            outcome => Ok(outcome),
        };
        Box::pin(self.run(job).unwrap_or_else(|error| Err(error.into())))
    }

    fn run_on_header<T: Send + 'static>(
        self: Arc<Self>,
        shard: ShardId,
        job: impl FnOnce(&Self) -> Outcome<T> + Send + Sync + 'static,
    ) -> Pending<Result<T, ShardError>> {
        let turns = &self.shards.header_turns;
        let turn = turns[usize::from(shard.chunk.slice()) % turns.len()].clone().lock_owned();
        Box::pin(async move {
            let turn = tokio::select! { biased; turn = turn => turn, () = self.gone() => Err(ShardError::Offline)? };
            self.run_on_shard(move |drive| job(drive).inspect(|_| drop(turn))).await
        })
    }
}

impl ShardDrive for LocalDrive {
    fn is_slow(&self) -> bool {
        LocalDrive::is_slow(self)
    }

    fn is_near(&self) -> bool {
        true
    }

    fn append(self: Arc<Self>, append: Append) -> Pending<Result<Room, ShardError>> {
        self.run_on_shard(move |drive| drive.append_now(append))
    }

    fn read(
        self: Arc<Self>,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
    ) -> Pending<Result<Bytes, ShardError>> {
        let caching = self.shards.popularity.note(shard, blocks.start, blocks.len());
        match (caching == Caching::PageCache).then(|| self.read_from_cache(shard, version, &blocks)).flatten() {
            Some(bytes) => Box::pin(std::future::ready(Ok(bytes))),
            None => self.run_on_shard(move |drive| Ok(drive.read_now(shard, version, blocks, caching))),
        }
    }

    fn verify(
        self: Arc<Self>,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
    ) -> Pending<Result<(), ShardError>> {
        self.run_on_shard(move |drive| Ok(drive.read_now(shard, version, blocks, Caching::Direct).map(drop)))
    }

    fn inspect(self: Arc<Self>, shard: ShardId, version: ChunkVersion) -> Pending<Result<ShardFile, ShardError>> {
        self.run_on_header(shard, move |drive| Ok(drive.inspect_now(shard, version)))
    }

    fn raise(self: Arc<Self>, raise: Raise) -> Pending<Result<(), ShardError>> {
        self.run_on_header(raise.shard, move |drive| drive.raise_now(raise))
    }

    fn list(self: Arc<Self>, slices: RangeInclusive<u8>) -> Pending<Result<Vec<ShardId>, ShardError>> {
        self.run_on_shard(move |drive| drive.list_now(slices).map(Ok))
    }

    fn remove(self: Arc<Self>, shard: ShardId) -> Pending<Result<(), ShardError>> {
        self.run_on_shard(move |drive| {
            let removed = drive.directory.remove(&shard.path());
            // Only now can no read open it again, which would keep its space.
            drive.shards.files.remove(&shard);
            removed.map(Ok)
        })
    }
}

#[cfg(test)]
mod tests;
