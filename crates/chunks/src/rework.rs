//! The bytes' side of background work: rebuilding shards, rewriting a chunk, and checking one.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use drive::block::{self, BLOCK_BYTES, PAYLOAD_BYTES, Stamp};
use drive::{Append, Pending, Room, ShardError};
use serde::{Deserialize, Serialize};

use crate::extent::{Cut, cell_blocks_for};
use crate::read::Window;
use crate::write::OpenChunk;
use crate::{Chunk, ChunkStore, Piece, ReadError, Run, ShardState, WriteError};

/// Of all shards together, in one step.
const STEP_BYTES: usize = 4 << 20;
/// Dead bytes up to this many are read and dropped, which is cheaper than one more read.
const SKIPPED_BYTES: u32 = 256 << 10;

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum ReworkError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("a target failed: {0}")]
    Target(#[from] ShardError),
    #[error("it was paused")]
    Paused,
}

/// Asked after each step, so that it can hold the work back or stop it.
#[async_trait]
pub trait Pace: Send {
    /// `bytes` were written, or for a check, read.
    async fn step(&mut self, bytes: usize) -> Result<(), ReworkError>;
}

fn step_blocks(chunk: &Chunk) -> u32 {
    (STEP_BYTES / BLOCK_BYTES / chunk.shards.len()) as u32
}

fn steps(chunk: &Chunk) -> impl Iterator<Item = Range<u32>> + use<> {
    let (blocks, step) = (chunk.blocks, step_blocks(chunk));
    (0..blocks).step_by(step as usize).map(move |start| start..blocks.min(start + step))
}

impl ChunkStore {
    /// Writes each shard of `new` that has another file than in `old`: copied if the old one is good, decoded if not.
    pub async fn rebuild(&self, old: &Chunk, new: &Chunk, pace: &mut dyn Pace) -> Result<(), ReworkError> {
        let old = Arc::new(old.clone());
        let wanted: Vec<usize> =
            (0..new.shards.len()).filter(|&at| new.shards[at].file != old.shards[at].file).collect();
        // Looked up once: a drive that goes and comes back may have lost what was not synced.
        let drives: Option<Vec<_>> = wanted.iter().map(|&index| self.reach.drive(new.shards[index].drive)).collect();
        let drives = drives.ok_or(ShardError::Offline)?;
        let mut windows = steps(&old).map(|blocks| {
            let mut window =
                Window::plan(self, old.clone(), wanted.iter().map(|&at| Cut::whole(at, blocks.clone())).collect());
            window.start(self);
            (blocks, window)
        });
        let (mut next, mut appends) = (windows.next(), Vec::new());
        while let Some((blocks, window)) = next {
            let payloads = window.finish(self).await?;
            next = windows.next();
            let (cell_bytes, mut offset) = (blocks.len() * BLOCK_BYTES, 0);
            let mut cells = self.buffers.take(cell_bytes * wanted.len());
            for payload in payloads {
                block::copy_in(&mut cells, offset, &payload);
                offset += payload.len();
            }
            for (&index, cell) in wanted.iter().zip(cells.chunks_mut(cell_bytes)) {
                Stamp::of(new.shard_id(index)).seal(blocks.start, cell);
            }
            let mut cells = cells.freeze();
            confirm(&mut appends).await?;
            for (&index, drive) in wanted.iter().zip(&drives) {
                appends.push(drive.clone().append(Append {
                    shard: new.shard_id(index),
                    version: new.version,
                    first_block: blocks.start,
                    blocks: cells.split_to(cell_bytes),
                    sync: next.is_none(),
                    makes_room: new.shards[index].drive == old.shards[index].drive
                        && old.shards[index].state != ShardState::Missing,
                }));
            }
            pace.step(cell_bytes * wanted.len()).await?;
        }
        Ok(confirm(&mut appends).await?)
    }

    /// Writes `pieces` one after the other into the empty chunk `new`, durably and on every current shard.
    pub async fn rewrite(
        self: &Arc<Self>,
        pieces: Vec<Piece>,
        new: &Chunk,
        pace: &mut dyn Pace,
    ) -> Result<Run, ReworkError> {
        let mut left: u64 = pieces.iter().map(|piece| u64::from(piece.place.length)).sum();
        let (spans, kept) = bridge_gaps(pieces);
        let mut source = Sieve {
            download: self.download(spans, None)?,
            kept: kept.into_iter(),
            range: 0..0,
            at: 0,
            rest: Bytes::new(),
        };
        let (mut chunk, data_shards) = (OpenChunk::unleased(self, new.clone()), new.layout.data());
        let mut run = Run { first_block: 0, blocks: 0, cell_blocks: step_blocks(new) };
        while left > 0 {
            let cell_blocks = run.cell_blocks.min(cell_blocks_for(left, data_shards));
            let length = (cell_blocks as usize * data_shards * PAYLOAD_BYTES).min(left as usize);
            let (mut stripe, mut filled) = (self.buffers.take(chunk.stripe_bytes(cell_blocks)), 0);
            while filled < length {
                let bytes = source.next(length - filled).await?;
                block::copy_in(&mut stripe, filled, &bytes);
                filled += bytes.len();
            }
            left -= length as u64;
            run.blocks += cell_blocks;
            let in_flight = chunk.send(&chunk.encode(stripe, length), left == 0);
            chunk.confirm(in_flight).await?;
            pace.step(chunk.stripe_bytes(cell_blocks)).await?;
        }
        Ok(run)
    }

    /// Reads the whole of each good shard from its disk. Reports those that fail, and returns how many did.
    pub async fn verify(&self, chunk: &Chunk, pace: &mut dyn Pace) -> Result<usize, ReworkError> {
        let good = (0..chunk.shards.len()).filter(|&index| chunk.is_good_to(index, chunk.blocks));
        let mut shards: Vec<_> = good
            .filter_map(|index| Some((chunk.shard_id(index), self.reach.drive(chunk.shards[index].drive)?)))
            .collect();
        let mut damaged = 0;
        // The headers come first, as a step without blocks.
        for blocks in [None].into_iter().chain(steps(chunk).map(Some)) {
            let check = |(shard, drive): &(_, Arc<dyn drive::ShardDrive>)| -> Pending<_> {
                let Some(blocks) = blocks.clone() else {
                    let file = drive.clone().inspect(*shard, chunk.version);
                    return Box::pin(async { file.await?.is_intact.ok_or(ShardError::Corrupt { block: 0 }) });
                };
                drive.clone().verify(*shard, chunk.version, blocks)
            };
            let mut outcomes = futures::future::join_all(shards.iter().map(check)).await.into_iter();
            shards.retain(|(shard, _)| {
                let Some(Err(error)) = outcomes.next() else { return true };
                damaged += usize::from(error.is_damage());
                self.master.report(*shard, error);
                false
            });
            pace.step(blocks.map_or(0, |blocks| blocks.len()) * BLOCK_BYTES * chunk.shards.len()).await?;
        }
        Ok(damaged)
    }
}

async fn confirm(appends: &mut Vec<Pending<Result<Room, ShardError>>>) -> Result<(), ShardError> {
    futures::future::try_join_all(appends.drain(..)).await.map(drop)
}

/// Joins pieces that lie close together. Also returns which bytes of the joined pieces are wanted.
fn bridge_gaps(pieces: Vec<Piece>) -> (Vec<Piece>, Vec<Range<u64>>) {
    let (mut spans, mut kept, mut at) = (Vec::<Piece>::new(), Vec::new(), 0);
    for piece in pieces {
        let place = piece.place;
        let last = spans.last_mut().map(|last| &mut last.place).filter(|last| last.run == place.run);
        let gap = last.as_ref().and_then(|last| place.offset.checked_sub(last.offset + last.length));
        // In a damaged chunk, a gap may be just what cannot be read.
        let is_sound = piece.chunk.shards.iter().all(|shard| shard.state != ShardState::Corrupt);
        match last.zip(gap.filter(|&gap| is_sound && gap <= SKIPPED_BYTES)) {
            Some((last, gap)) => {
                last.length += gap + place.length;
                at += u64::from(gap);
            }
            None => spans.push(piece),
        }
        kept.push(at..at + u64::from(place.length));
        at += u64::from(place.length);
    }
    (spans, kept)
}

/// A download, less the bytes that are not kept.
struct Sieve {
    download: crate::Download,
    kept: std::vec::IntoIter<Range<u64>>,
    range: Range<u64>,
    /// Where `rest` starts in the download.
    at: u64,
    rest: Bytes,
}

impl Sieve {
    async fn next(&mut self, most: usize) -> Result<Bytes, ReadError> {
        if self.at == self.range.end {
            self.range = self.kept.next().expect("no more is asked for than is kept");
        }
        while self.at + self.rest.len() as u64 <= self.range.start.max(self.at) {
            self.at += self.rest.len() as u64;
            self.rest = self.download.next().await?.expect("what is kept lies within the download");
        }
        let skipped = self.range.start.saturating_sub(self.at);
        self.rest.advance(skipped as usize);
        let bytes = self.rest.split_to(most.min(self.rest.len()).min((self.range.end - self.at - skipped) as usize));
        self.at += skipped + bytes.len() as u64;
        Ok(bytes)
    }
}
