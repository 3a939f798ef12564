//! Reading a range of one stripe: from its data shards, and by decoding around those that are missing, bad or slow.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use drive::block::{BLOCK_BYTES, PAYLOAD_BYTES};
use drive::{Pending, ShardError};
use erasure::Code;

use super::{Piece, ReadError};
use crate::extent::Cut;
use crate::{Chunk, ChunkStore, Overloaded};

/// How often a waiting read asks whether its drive has turned slow. A long queue alone is no reason to read more.
const GLANCE_EVERY: Duration = Duration::from_millis(200);

pub struct Window {
    chunk: Arc<Chunk>,
    cuts: Vec<Cut>,
    /// For each cut, whether its own shard is worth asking first.
    is_direct: Vec<bool>,
    fetches: Vec<Fetch>,
}

struct Fetch {
    shard: usize,
    blocks: Range<u32>,
    state: State,
}

enum State {
    Running { read: Pending<Result<Bytes, ShardError>>, is_slow: bool },
    Done(Bytes),
    Failed(ShardError),
}

impl Fetch {
    fn covers(&self, shard: usize, blocks: &Range<u32>) -> bool {
        self.shard == shard && self.blocks.start <= blocks.start && blocks.end <= self.blocks.end
    }

    fn is_hopeful(&self) -> bool {
        matches!(self.state, State::Done(_) | State::Running { is_slow: false, .. })
    }

    fn settle(&mut self, store: &ChunkStore, chunk: &Chunk, result: Result<Bytes, ShardError>) {
        let report = |error: &ShardError| store.master.report(chunk.shard_id(self.shard), error.clone());
        self.state = result.inspect_err(report).map_or_else(State::Failed, State::Done);
    }
}

impl Window {
    /// `cuts` are in the order of their shards.
    pub fn plan(store: &ChunkStore, chunk: Arc<Chunk>, cuts: Vec<Cut>) -> Self {
        let is_direct = cuts.iter().map(|cut| is_first_choice(store, &chunk, cut.shard, cut.blocks.end)).collect();
        Self { chunk, cuts, is_direct, fetches: Vec::new() }
    }

    /// Replicas are alike, so reads take turns among those that are good, in their own zone if it has any.
    pub fn of_piece(store: &ChunkStore, Piece { chunk, place }: Piece) -> Self {
        let mut cuts: Vec<Cut> = place.cuts(chunk.layout.data()).collect();
        if let (Code::Copies, [cut]) = (chunk.layout.code(), cuts.as_mut_slice()) {
            let good = (0..chunk.shards.len()).filter(|&shard| is_first_choice(store, &chunk, shard, cut.blocks.end));
            let is_near = |&shard: &usize| store.reach.drive(chunk.shards[shard].drive).is_some_and(|d| d.is_near());
            let (near, far): (Vec<_>, Vec<_>) = good.partition(is_near);
            let choice = if near.is_empty() { far } else { near };
            cut.shard = choice.get(store.turns.fetch_add(1, Relaxed) % choice.len().max(1)).copied().unwrap_or(0);
        }
        Self::plan(store, chunk, cuts)
    }

    pub fn needs_decoding(&self) -> bool {
        self.is_direct.contains(&false)
    }

    /// Keeps whole cells, up to about `bytes`. A window that needs decoding stays whole, since it reads every shard.
    pub fn shorten(&mut self, bytes: usize) {
        if !self.needs_decoding() {
            let mut kept = 0;
            self.cuts.retain(|cut| {
                let has_room = kept < bytes;
                kept += if has_room { cut.bytes.len() } else { 0 };
                has_room
            });
        }
    }

    pub fn length(&self) -> u32 {
        self.cuts.iter().map(|cut| cut.bytes.len() as u32).sum()
    }

    /// The memory that it needs, if no further shard fails.
    pub fn cost_bytes(&self) -> usize {
        let lost = || self.cuts.iter().zip(&self.is_direct).filter(|(_, is_direct)| !**is_direct).map(|(cut, _)| cut);
        let direct: usize = self.cuts.iter().map(|cut| cut.blocks.len()).sum();
        let decoding = hull(lost()).map_or(0, |hull| hull.len() * (self.chunk.layout.data() + lost().count()));
        direct.max(decoding) * BLOCK_BYTES
    }

    pub fn start(&mut self, store: &ChunkStore) {
        for at in 0..self.cuts.len() {
            if self.is_direct[at] {
                self.fetch(store, self.cuts[at].shard, self.cuts[at].blocks.clone());
            }
        }
        self.widen(store);
    }

    fn fetch(&mut self, store: &ChunkStore, shard: usize, blocks: Range<u32>) {
        let chunk = &self.chunk;
        let state = match store.reach.drive(chunk.shards[shard].drive) {
            None => State::Failed(ShardError::Offline),
            Some(drive) => State::Running {
                read: drive.read(chunk.shard_id(shard), chunk.shard_version(shard), blocks.clone()),
                is_slow: false,
            },
        };
        self.fetches.push(Fetch { shard, blocks, state });
    }

    fn is_expected(&self, shard: usize, blocks: &Range<u32>) -> bool {
        self.fetches.iter().any(|fetch| fetch.covers(shard, blocks) && fetch.is_hopeful())
    }

    fn payload(&self, shard: usize, blocks: &Range<u32>) -> Option<(&Bytes, Range<usize>)> {
        self.fetches.iter().find_map(|fetch| match &fetch.state {
            State::Done(bytes) if fetch.covers(shard, blocks) => {
                let start = (blocks.start - fetch.blocks.start) as usize * PAYLOAD_BYTES;
                Some((bytes, start..start + blocks.len() * PAYLOAD_BYTES))
            }
            _ => None,
        })
    }

    /// Asks more shards until enough are expected to decode the cuts that will not come. True if it asked any.
    fn widen(&mut self, store: &ChunkStore) -> bool {
        let Some(blocks) = hull(self.cuts.iter().filter(|cut| !self.is_expected(cut.shard, &cut.blocks))) else {
            return false;
        };
        let chunk = self.chunk.clone();
        let expected = (0..chunk.shards.len()).filter(|&shard| self.is_expected(shard, &blocks)).count();
        let is_untried = |shard| {
            !self
                .fetches
                .iter()
                .any(|fetch| fetch.shard == shard && (!fetch.is_hopeful() || fetch.covers(shard, &blocks)))
        };
        let mut candidates: Vec<usize> = (0..chunk.shards.len())
            .filter(|&shard| is_untried(shard) && chunk.was_written_to(shard, blocks.end))
            .filter(|&shard| store.reach.is_online(chunk.shards[shard].drive))
            .collect();
        candidates.sort_by_cached_key(|&shard| !is_first_choice(store, &self.chunk, shard, blocks.end));
        candidates.truncate(chunk.layout.data().saturating_sub(expected));
        candidates.iter().for_each(|&shard| self.fetch(store, shard, blocks.clone()));
        !candidates.is_empty()
    }

    pub async fn finish(mut self, store: &ChunkStore) -> Result<Vec<Bytes>, ReadError> {
        loop {
            self.await_prompt(store).await;
            if let Some(cuts) = self.assemble(store) {
                return Ok(cuts);
            }
            if !self.widen(store) && !self.await_any(store).await {
                return Box::pin(self.narrow(store)).await;
            }
        }
    }

    /// Waits until each fetch has ended or turned slow.
    async fn await_prompt(&mut self, store: &ChunkStore) {
        // The last to start tends to end last, so this order wakes the task least often.
        for fetch in self.fetches.iter_mut().rev() {
            while let State::Running { read, is_slow: is_slow @ false } = &mut fetch.state {
                let drive = self.chunk.shards[fetch.shard].drive;
                match tokio::time::timeout(GLANCE_EVERY, read).await {
                    Ok(result) => fetch.settle(store, &self.chunk, result),
                    Err(_) => *is_slow = store.reach.drive(drive).is_some_and(|drive| drive.is_slow()),
                }
            }
        }
    }

    /// Waits for one more fetch to end. False if none is running.
    async fn await_any(&mut self, store: &ChunkStore) -> bool {
        let poll = |context: &mut std::task::Context<'_>| {
            let mut outcome = Poll::Ready(false);
            for fetch in &mut self.fetches {
                if let State::Running { read, .. } = &mut fetch.state {
                    if let Poll::Ready(result) = read.as_mut().poll(context) {
                        fetch.settle(store, &self.chunk, result);
                        return Poll::Ready(true);
                    }
                    outcome = Poll::Pending;
                }
            }
            outcome
        };
        std::future::poll_fn(poll).await
    }

    fn assemble(&self, store: &ChunkStore) -> Option<Vec<Bytes>> {
        let direct = |cut: &Cut| {
            let (bytes, at) = self.payload(cut.shard, &cut.blocks)?;
            Some(bytes.slice(at.start + cut.bytes.start..at.start + cut.bytes.end))
        };
        let lost = || self.cuts.iter().filter(|cut| self.payload(cut.shard, &cut.blocks).is_none());
        let Some(blocks) = hull(lost()) else { return self.cuts.iter().map(direct).collect() };

        let layout = self.chunk.layout;
        let source = |shard| self.payload(shard, &blocks).map(|(bytes, at)| &bytes[at]);
        let sources: Vec<_> = (0..layout.shards()).map(source).collect();
        let wanted: Vec<usize> = lost().map(|cut| cut.shard).collect();
        let decoder = store.decoders.get(layout, &sources, &wanted)?;
        let cell_bytes = blocks.len() * PAYLOAD_BYTES;
        let mut decoded = store.buffers.take(cell_bytes * wanted.len());
        decoder.decode(&sources, &mut decoded.chunks_mut(cell_bytes).collect::<Vec<_>>());
        let decoded = decoded.freeze();
        let rebuilt = |cut: &Cut| {
            let cell = wanted.iter().position(|&shard| shard == cut.shard)?;
            let start = cell * cell_bytes + (cut.blocks.start - blocks.start) as usize * PAYLOAD_BYTES;
            Some(decoded.slice(start + cut.bytes.start..start + cut.bytes.end))
        };
        self.cuts.iter().map(|cut| direct(cut).or_else(|| rebuilt(cut))).collect()
    }

    /// Many shards may each have a bad block, and yet every row of blocks enough good ones. So try each half alone.
    async fn narrow(self, store: &ChunkStore) -> Result<Vec<Bytes>, ReadError> {
        let Self { chunk, mut cuts, fetches, .. } = self;
        let failed_with =
            |is: fn(&ShardError) -> bool| fetches.iter().any(|f| matches!(&f.state, State::Failed(e) if is(e)));
        if failed_with(|error| *error == ShardError::Exhausted) {
            return Err(Overloaded.into());
        }
        let is_one_block = matches!(cuts.as_slice(), [only] if only.blocks.len() == 1);
        if is_one_block || !failed_with(|error| matches!(error, ShardError::Corrupt { .. })) {
            let available = fetches.iter().filter(|fetch| fetch.is_hopeful()).count().min(chunk.layout.data() - 1);
            return Err(ReadError::NoQuorum { chunk: chunk.id, needed: chunk.layout.data(), available });
        }
        drop(fetches);
        if let [only] = cuts.as_slice() {
            cuts = only.halves().into();
        }
        let second = cuts.split_off(cuts.len() / 2);
        let mut bytes = Vec::new();
        for cuts in [cuts, second] {
            let mut half = Self::plan(store, chunk.clone(), cuts);
            half.start(store);
            bytes.extend(half.finish(store).await?);
        }
        Ok(bytes)
    }
}

fn is_first_choice(store: &ChunkStore, chunk: &Chunk, shard: usize, end: u32) -> bool {
    chunk.is_good_to(shard, end) && store.reach.drive(chunk.shards[shard].drive).is_some_and(|drive| !drive.is_slow())
}

/// The rows of blocks that hold all of `cuts`.
fn hull<'a>(cuts: impl Iterator<Item = &'a Cut>) -> Option<Range<u32>> {
    cuts.map(|cut| cut.blocks.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}
