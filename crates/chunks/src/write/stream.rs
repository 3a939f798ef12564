//! A larger upload has a chunk to itself while it runs. It fills one stripe while the last is hashed and written.

use std::time::Duration;

use drive::Buffer;
use drive::block::{self, BLOCK_BYTES, PAYLOAD_BYTES};
use tokio::time::Instant;

use super::idle::{IdleChunks, Use};
use super::open::{InFlight, OpenChunk};
use super::{Sink, WriteError};
use crate::budget::{Charge, FEW_TRANSFERS};
use crate::extent::cell_blocks_for;
use crate::hasher::Input;
use crate::{Place, Run};

/// From here on an upload shares its chunks with no other, so deleting it frees them whole.
const OWN_CHUNKS_BYTES: u64 = 48 << 20;
const STRIPE_BYTES: usize = 4 << 20;
const SMALLEST_CELL_BLOCKS: u32 = 4;
const SHORTEST_STARVED_RUN_BLOCKS: u32 = 64;
/// Drives may go and come while a stripe takes this long to fill. So it is synced, and the next can go to another chunk.
const SLOW_STRIPE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Streamer {
    chunk: Option<OpenChunk>,
    /// What has been sent of the present run.
    sent: Option<Place>,
    in_flight: Option<InFlight>,
    filling: Option<Stripe>,
}

struct Stripe {
    buffer: Buffer,
    cell_blocks: u32,
    filled: usize,
    length: usize,
    charge: Charge,
    began: Instant,
}

fn affordable_cell_blocks(sink: &Sink, chunk: &OpenChunk) -> u32 {
    let row_bytes = chunk.layout().shards() * BLOCK_BYTES;
    (((sink.store.budget.share() / sink.copies()).min(STRIPE_BYTES) / row_bytes) as u32).max(SMALLEST_CELL_BLOCKS)
}

impl Streamer {
    pub async fn take(&mut self, sink: &mut Sink, bytes: &[u8]) -> Result<usize, WriteError> {
        self.flush(sink).await?;
        let stripe = match self.filling.take() {
            Some(stripe) => stripe,
            None => self.next_stripe(sink).await?,
        };
        let stripe = self.filling.insert(stripe);
        let taken = bytes.len().min(stripe.length - stripe.filled);
        block::copy_in(&mut stripe.buffer, stripe.filled, &bytes[..taken]);
        stripe.filled += taken;
        Ok(taken)
    }

    async fn next_stripe(&mut self, sink: &mut Sink) -> Result<Stripe, WriteError> {
        let chunk = match self.chunk.take() {
            Some(chunk) => chunk,
            None if sink.length >= OWN_CHUNKS_BYTES => OpenChunk::grant(&sink.store, sink.protection).await?,
            None => IdleChunks::take(&sink.store, (sink.protection, Use::Streams)).await?,
        };
        let chunk = self.chunk.insert(chunk);
        let data_shards = chunk.layout().data();
        let usual = self.sent.map_or_else(|| affordable_cell_blocks(sink, chunk), |place| place.run.cell_blocks);
        let wanted = usual.min(cell_blocks_for(sink.unplaced, data_shards));
        let held_bytes = chunk.stripe_bytes(wanted) * sink.copies();
        let charge = match wanted {
            1 => None,
            _ => sink.store.budget.charge(&mut sink.transfer, held_bytes).await,
        };
        let (cell_blocks, charge) = charge.map_or((1, Charge::default()), |charge| (wanted, charge));
        let run = Run { first_block: chunk.next_block(), blocks: 0, cell_blocks };
        self.sent.get_or_insert(Place { run, offset: 0, length: 0 });
        let length = sink.unplaced.min((data_shards * PAYLOAD_BYTES) as u64 * u64::from(cell_blocks));
        sink.unplaced -= length;
        let buffer = sink.store.buffers.take(chunk.stripe_bytes(cell_blocks));
        Ok(Stripe { buffer, cell_blocks, filled: 0, length: length as usize, charge, began: Instant::now() })
    }

    /// Sends the stripe that is being filled, if it is full.
    pub async fn flush(&mut self, sink: &mut Sink) -> Result<(), WriteError> {
        while let Some(stripe) = self.filling.take_if(|stripe| stripe.filled == stripe.length) {
            let (chunk, place) = self.chunk.take().zip(self.sent.take()).expect("a stripe has a chunk and a run");
            if stripe.began.elapsed() > SLOW_STRIPE && self.in_flight.is_none() && chunk.is_spent_after(0) {
                if place.length > 0 {
                    sink.keep(chunk.account_for(place));
                }
                drop(chunk);
                Box::pin(self.start_over(sink, stripe)).await?;
            } else {
                self.send(sink, stripe, chunk, place).await?;
            }
        }
        Ok(())
    }

    /// Takes a stripe's bytes again, for a chunk that may have another layout.
    async fn start_over(&mut self, sink: &mut Sink, stripe: Stripe) -> Result<(), WriteError> {
        let (Stripe { buffer, filled, charge, began, .. }, mut at) = (stripe, 0);
        drop(charge);
        sink.unplaced += filled as u64;
        while at < filled {
            let (block, within) = (at / PAYLOAD_BYTES * BLOCK_BYTES, at % PAYLOAD_BYTES);
            at += self.take(sink, &buffer[block + within..][..(PAYLOAD_BYTES - within).min(filled - at)]).await?;
            // The upload is as slow as before, however fast these bytes are copied.
            self.filling.as_mut().expect("bytes were just taken").began = began;
        }
        Ok(())
    }

    /// Syncs if the stripe ends a run, or was slow.
    async fn send(
        &mut self,
        sink: &mut Sink,
        stripe: Stripe,
        mut chunk: OpenChunk,
        mut place: Place,
    ) -> Result<(), WriteError> {
        // In a crowd every stripe is slow, and so many syncs would make them slower.
        let is_slow = stripe.began.elapsed() > SLOW_STRIPE && sink.store.budget.transfers() <= FEW_TRANSFERS;
        let (stored, plain) = match sink.encrypt(&stripe.buffer, stripe.filled, [PAYLOAD_BYTES, BLOCK_BYTES]) {
            Some(encrypted) => (encrypted, Some(stripe.buffer.freeze())),
            None => (stripe.buffer, None),
        };
        let encoded = stripe.charge.attach(chunk.encode(stored, stripe.filled));
        sink.hash(Input::payload(plain.unwrap_or_else(|| encoded.clone()), stripe.filled)).await;
        if let Some(previous) = self.in_flight.take() {
            chunk.confirm(previous).await?;
        }
        place.run.blocks += stripe.cell_blocks;
        place.length += stripe.filled as u32;

        // Cells have one size within a run, but for a smaller last one. So a change in memory needs a new run.
        let is_resized = stripe.cell_blocks < place.run.cell_blocks
            || affordable_cell_blocks(sink, &chunk) < place.run.cell_blocks / 2
            || (place.run.cell_blocks == 1
                && place.run.blocks >= SHORTEST_STARVED_RUN_BLOCKS
                && sink.store.budget.is_ample());
        let ends_run = sink.unplaced == 0 || is_resized || chunk.is_spent_after(stripe.cell_blocks);
        let in_flight = chunk.send(&encoded, ends_run || is_slow);
        drop(encoded);
        if ends_run || is_slow {
            chunk.confirm(in_flight).await?;
        } else {
            self.in_flight = Some(in_flight);
        }
        if !ends_run {
            (self.chunk, self.sent) = (Some(chunk), Some(place));
            return Ok(());
        }
        sink.keep(chunk.account_for(place));
        if sink.length < OWN_CHUNKS_BYTES {
            sink.store.idle.give_back((sink.protection, Use::Streams), chunk);
        } else if !chunk.is_spent_after(0) {
            self.chunk = Some(chunk);
        }
        Ok(())
    }
}
