//! Small uploads share a stripe: one write and one sync per drive for all that arrived while the last was syncing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use drive::{Buffer, block};
use erasure::Protection;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::idle::{IdleChunks, Use};
use super::open::OpenChunk;
use super::{Receipt, Sink, WriteError};
use crate::budget::{Charge, FREE_BYTES};
use crate::extent::cell_blocks_for;
use crate::hasher::Input;
use crate::{ChunkStore, Extent, Place, Run};

const BATCH_BYTES: usize = 6 << 20;
/// A backlog this large is worth a stripe of its own, beside the one that is syncing.
const SECOND_WRITER_BYTES: usize = 3 << 20;
/// Only matters when a commit is held up.
const LONGEST_GATHERING: Duration = Duration::from_millis(2);

type Placed = Result<(Extent, Receipt), WriteError>;

/// Collects one upload's bytes. It takes several pieces only when memory is short.
#[derive(Default)]
pub struct Gatherer(Option<Piece>);

struct Piece {
    buffer: Buffer,
    filled: usize,
    charge: Charge,
}

impl Gatherer {
    pub async fn take(&mut self, sink: &mut Sink, bytes: &[u8]) -> Result<usize, WriteError> {
        if self.0.as_ref().is_some_and(|piece| piece.filled == piece.buffer.len()) {
            self.flush(sink).await?;
        }
        let piece = match &mut self.0 {
            Some(piece) => piece,
            None => {
                let copies = sink.copies();
                let length = (sink.store.budget.share() / copies).min(sink.unplaced as usize);
                let charge = sink.store.budget.charge(&mut sink.transfer, length * copies).await;
                let (length, charge) =
                    charge.map_or((FREE_BYTES / copies, Charge::default()), |charge| (length, charge));
                sink.unplaced -= length as u64;
                self.0.insert(Piece { buffer: sink.store.buffers.take(length), filled: 0, charge })
            }
        };
        let taken = bytes.len().min(piece.buffer.len() - piece.filled);
        piece.buffer[piece.filled..][..taken].copy_from_slice(&bytes[..taken]);
        piece.filled += taken;
        Ok(taken)
    }

    pub async fn flush(&mut self, sink: &mut Sink) -> Result<(), WriteError> {
        let Some(Piece { mut buffer, filled, charge }) = self.0.take() else { return Ok(()) };
        buffer.truncate(filled);
        let bytes = charge.attach(buffer.freeze());
        let stored = sink.encrypt(&bytes, filled, [filled; 2]).map_or_else(|| bytes.clone(), Buffer::freeze);
        let placed = Batches::submit(&sink.store, sink.protection, stored);
        sink.hash(Input::plain(bytes)).await;
        sink.keep(placed.await.map_err(|_| WriteError::Unavailable("the server is stopping".into()))??);
        Ok(())
    }
}

pub struct Batches {
    queues: Mutex<HashMap<Protection, Queue>>,
    most_writers: usize,
    /// Pieces that are durable, and whose uploads have not ended.
    committing: AtomicUsize,
    has_changed: Notify,
}

/// Counts a batch's pieces as committing, until the last of their receipts is dropped.
pub struct Committing(Arc<ChunkStore>, usize);

impl Committing {
    fn new(store: &Arc<ChunkStore>, pieces: usize) -> Self {
        store.batches.committing.fetch_add(pieces, Relaxed);
        Self(store.clone(), pieces)
    }
}

impl Drop for Committing {
    fn drop(&mut self) {
        self.0.batches.committing.fetch_sub(self.1, Relaxed);
        self.0.batches.has_changed.notify_waiters();
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Bytes, oneshot::Sender<Placed>)>,
    bytes: usize,
    writers: usize,
}

impl Batches {
    pub fn new(most_writers: usize) -> Self {
        Self { queues: Mutex::default(), most_writers, committing: AtomicUsize::new(0), has_changed: Notify::new() }
    }

    fn submit(store: &Arc<ChunkStore>, protection: Protection, bytes: Bytes) -> oneshot::Receiver<Placed> {
        let (reply, answer) = oneshot::channel();
        let mut queues = store.batches.queues.lock();
        let queue = queues.entry(protection).or_default();
        queue.bytes += bytes.len();
        queue.waiting.push_back((bytes, reply));
        if queue.writers < store.batches.most_writers && queue.bytes >= queue.writers * SECOND_WRITER_BYTES {
            queue.writers += 1;
            tokio::spawn(write_batches(store.clone(), protection));
        }
        store.batches.has_changed.notify_waiters();
        answer
    }

    /// A stripe costs the same syncs however little it holds. So while more uploads are about to finish than are
    /// waiting here, and are likely to be followed by others, the few wait for them. A lone upload never waits.
    async fn gather(&self, protection: Protection) {
        let is_worth_writing = || {
            let queue = &self.queues.lock()[&protection];
            let count = queue.waiting.len();
            count == 0 || count >= self.committing.load(Relaxed) || queue.bytes >= SECOND_WRITER_BYTES
        };
        let wait = async {
            loop {
                let changed = self.has_changed.notified();
                if is_worth_writing() {
                    return;
                }
                changed.await;
            }
        };
        let _ = tokio::time::timeout(LONGEST_GATHERING, wait).await;
    }

    /// `None` ends the writer that asked.
    fn next(&self, protection: Protection) -> Option<(Vec<Bytes>, Vec<oneshot::Sender<Placed>>)> {
        let mut queues = self.queues.lock();
        let queue = queues.entry(protection).or_default();
        if queue.waiting.is_empty() || (queue.writers > 1 && queue.bytes < SECOND_WRITER_BYTES) {
            queue.writers -= 1;
            return None;
        }
        let copies = if let Protection::Replicas(copies) = protection { usize::from(copies) } else { 1 };
        let (mut count, mut bytes) = (0, 0);
        while count < queue.waiting.len() && bytes * copies < BATCH_BYTES {
            bytes += queue.waiting[count].0.len();
            count += 1;
        }
        queue.bytes -= bytes;
        Some(queue.waiting.drain(..count).unzip())
    }
}

async fn write_batches(store: Arc<ChunkStore>, protection: Protection) {
    loop {
        store.batches.gather(protection).await;
        let Some((pieces, replies)) = store.batches.next(protection) else { return };
        let committing = Arc::new(Committing::new(&store, pieces.len()));
        let written = match write_stripe(&store, protection, &pieces).await {
            // A new chunk may find another set, or room.
            Err(WriteError::NoQuorum { .. } | WriteError::Full) => write_stripe(&store, protection, &pieces).await,
            written => written,
        };
        let mut offset = 0;
        for (piece, reply) in pieces.into_iter().zip(replies) {
            let length = piece.len() as u32;
            let placed = written.as_ref().map(|(chunk, run)| chunk.account_for(Place { run: *run, offset, length }));
            let placed =
                placed.map(|(extent, receipt)| (extent, Receipt { _batch: Some(committing.clone()), ..receipt }));
            let _ = reply.send(placed.map_err(Clone::clone));
            offset += length;
        }
        if let Ok((chunk, _)) = written {
            store.idle.give_back((protection, Use::Batches), chunk);
        }
    }
}

async fn write_stripe(
    store: &ChunkStore,
    protection: Protection,
    pieces: &[Bytes],
) -> Result<(OpenChunk, Run), WriteError> {
    let mut chunk = IdleChunks::take(store, (protection, Use::Batches)).await?;
    let length: usize = pieces.iter().map(Bytes::len).sum();
    let cell_blocks = cell_blocks_for(length as u64, chunk.layout().data());
    let mut stripe = store.buffers.take(chunk.stripe_bytes(cell_blocks));
    let mut offset = 0;
    for piece in pieces {
        block::copy_in(&mut stripe, offset, piece);
        offset += piece.len();
    }
    let run = Run { first_block: chunk.next_block(), blocks: cell_blocks, cell_blocks };
    let in_flight = chunk.send(&chunk.encode(stripe, length), true);
    chunk.confirm(in_flight).await?;
    Ok((chunk, run))
}
