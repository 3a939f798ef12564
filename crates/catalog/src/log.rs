//! Raft's entries and vote, as frames on the mirrors.
//!
//! Frames are written by a task of their own, so that Raft goes on replicating and sending heartbeats meanwhile.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use drive::Buffers;
use openraft::EntryPayload;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::mirrors::{Mirrors, Segment, Span};
use crate::raft::{Entry, Era, LogId, Vote, next_index};
use crate::{Options, frame};

const FEWEST_RECENT: usize = 4;
/// Enough for a voter that is a little behind the others.
const RECENT_BYTES: usize = 512 << 10;
const BYTES_PER_ENTRY: usize = 1 << 10;
const QUEUED_WRITES: usize = 16;

/// Each frame repeats this, so the last frame alone restores it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub era: Era,
    pub vote: Option<Vote>,
    pub last: Option<LogId>,
    /// It is saved with the next frame, so later entries may be committed too.
    pub committed: Option<LogId>,
}

pub struct Log {
    mirrors: Arc<Mirrors>,
    state: Mutex<State>,
    writes: mpsc::Sender<Write>,
    /// The log is longer than the last checkpoint.
    pub has_outgrown: Notify,
}

struct State {
    /// As it will be once all that is queued is written.
    head: Head,
    purged: Option<LogId>,
    /// Those that are queued, and a few before them: Raft reads each entry back to send and to apply it.
    recent: VecDeque<Entry>,
    /// After a truncation or a jump.
    starts_segment: bool,
}

struct Write {
    head: Head,
    entries: Vec<Entry>,
    starts_segment: bool,
    done: Box<dyn FnOnce() + Send>,
}

fn size_bytes(entry: &Entry) -> usize {
    BYTES_PER_ENTRY + if let EntryPayload::Normal(batch) = &entry.payload { batch.size_bytes() } else { 0 }
}

impl Log {
    /// `checkpointed` is the last entry that the checkpoint covers. `era` is for a log that has no frame yet.
    pub async fn load(
        mirrors: Arc<Mirrors>,
        options: &Options,
        checkpointed: Option<LogId>,
        era: Era,
    ) -> Option<Arc<Self>> {
        let mut head = Head { era, ..Head::default() };
        if let Some(span) = mirrors.files(|files| files.last_span()) {
            visit(&mirrors, &span, |later, _| head = later).await?;
        }
        (head.last, head.committed) = (head.last.max(checkpointed), head.committed.max(checkpointed));
        let state = State { head, purged: checkpointed, recent: VecDeque::new(), starts_segment: false }.into();
        let (writes, queue) = mpsc::channel(QUEUED_WRITES);
        let log = Arc::new(Self { mirrors, state, writes, has_outgrown: Notify::new() });
        options.spawn(log.clone().keep_writing(queue, options.buffers.clone()));
        Some(log)
    }

    pub fn head(&self) -> Head {
        self.state.lock().head.clone()
    }

    pub fn purged(&self) -> Option<LogId> {
        self.state.lock().purged
    }

    pub fn note_committed(&self, committed: Option<LogId>) {
        self.state.lock().head.committed = committed;
    }

    /// `None`, here and below, if the voter has stopped.
    pub async fn save_vote(&self, vote: Vote) -> Option<()> {
        self.write_head(|state| state.head.vote = Some(vote)).await
    }

    /// The entries can be read at once. `done` is called when they are durable.
    pub async fn append(&self, entries: Vec<Entry>, done: impl FnOnce() + Send + 'static) -> Option<()> {
        let last = entries.last().map(|entry| entry.log_id);
        self.submit(entries, done, |state| state.head.last = last.or(state.head.last)).await
    }

    pub async fn truncate_after(&self, last: Option<LogId>) -> Option<()> {
        self.write_head(|state| {
            state.recent.retain(|entry| entry.log_id.index < next_index(last));
            if next_index(last) < next_index(state.head.last) {
                state.head.last = last.max(state.purged);
            }
            state.starts_segment = true;
        })
        .await
    }

    /// Starts a segment, so that a checkpoint can replace all before it.
    pub async fn end_segment(&self) -> Option<()> {
        self.write_head(|state| state.starts_segment = true).await
    }

    /// The files go later, with the mirrors' upkeep.
    pub fn purge(&self, through: LogId) {
        let mut state = self.state.lock();
        state.purged = Some(through);
        if state.head.last < Some(through) {
            state.recent.clear();
            (state.head.last, state.starts_segment) = (Some(through), true);
        }
        self.mirrors.files(|files| files.forget_before(through.index + 1));
        self.mirrors.needs_upkeep.notify_one();
    }

    async fn write_head(&self, edit: impl FnOnce(&mut State)) -> Option<()> {
        let (done, written) = oneshot::channel();
        self.submit(Vec::new(), || _ = done.send(()), edit).await?;
        written.await.ok()
    }

    async fn submit(
        &self,
        entries: Vec<Entry>,
        done: impl FnOnce() + Send + 'static,
        edit: impl FnOnce(&mut State),
    ) -> Option<()> {
        let slot = self.writes.reserve().await.ok()?;
        let mut state = self.state.lock();
        edit(&mut state);
        state.recent.extend(entries.iter().cloned());
        let starts_segment = std::mem::take(&mut state.starts_segment);
        slot.send(Write { head: state.head.clone(), entries, starts_segment, done: Box::new(done) });
        Some(())
    }

    async fn keep_writing(self: Arc<Self>, mut queue: mpsc::Receiver<Write>, buffers: Buffers) {
        let mut open: Option<Segment> = None;
        while let Some(Write { head, entries, starts_segment, done }) = queue.recv().await {
            let (position, short) = (self.mirrors.files(|files| files.end), self.mirrors.short_log_bytes());
            let first_index = entries.first().map_or(next_index(head.last), |entry| entry.log_id.index);
            open.take_if(|segment| starts_segment || position - segment.start >= short / 2);
            let segment = *open.get_or_insert_with(|| self.mirrors.next_segment(first_index));
            self.mirrors.append(segment, position, frame::encode(&buffers, position, &(&head, &entries))).await;
            done();
            self.forget_written(next_index(head.last));
            if self.mirrors.files(|files| files.log_bytes() > files.checkpoint_bytes().max(short)) {
                self.has_outgrown.notify_one();
            }
        }
    }

    fn forget_written(&self, before: u64) {
        let recent = &mut self.state.lock().recent;
        let mut bytes: usize = recent.iter().map(size_bytes).sum();
        while bytes > RECENT_BYTES
            && recent.len() > FEWEST_RECENT
            && let Some(entry) = recent.pop_front_if(|entry| entry.log_id.index < before)
        {
            bytes -= size_bytes(&entry);
        }
    }

    /// The part of `range` that the log holds.
    pub fn clamp(&self, range: Range<u64>) -> Range<u64> {
        let state = self.state.lock();
        range.start.max(next_index(state.purged))..range.end.min(next_index(state.head.last))
    }

    /// The first entries of `range`, one segment's worth at most. `None` if no mirror can give them now.
    pub async fn read_some(&self, range: Range<u64>) -> Option<Vec<Entry>> {
        let entries = self.read_first_held(range.clone()).await?;
        (entries.first()?.log_id.index == range.start).then_some(entries)
    }

    /// As `read_some`, but it passes over indexes that were never appended.
    pub async fn read_first_held(&self, range: Range<u64>) -> Option<Vec<Entry>> {
        let recent = |recent: &VecDeque<Entry>| {
            let from = recent.range(recent.partition_point(|entry| entry.log_id.index < range.start)..);
            from.take_while(|entry| entry.log_id.index < range.end).cloned().collect()
        };
        {
            let state = self.state.lock();
            if state.recent.front().is_some_and(|first| first.log_id.index <= range.start) {
                return Some(recent(&state.recent));
            }
        }
        let mut found = Vec::new();
        if let Some((span, bound)) = self.mirrors.files(|files| files.locate(range.start)) {
            let range = range.start..range.end.min(bound);
            let keep =
                |_, entries: Vec<Entry>| found.extend(entries.into_iter().filter(|e| range.contains(&e.log_id.index)));
            visit(&self.mirrors, &span, keep).await?;
        }
        let state = self.state.lock();
        match found.is_empty() {
            false => Some(found),
            // It may have been purged meanwhile.
            true => (range.start >= next_index(state.purged)).then(|| recent(&state.recent)),
        }
    }
}

async fn visit(mirrors: &Mirrors, span: &Span, mut each: impl FnMut(Head, Vec<Entry>)) -> Option<()> {
    let mut offset = 0;
    while offset < span.length {
        let frames = mirrors.read(span, offset).await?;
        offset += frames.raw.len() as u64;
        for payload in frames.payloads {
            let (head, entries) = frame::decode(&payload)?;
            each(head, entries);
        }
    }
    Some(())
}
