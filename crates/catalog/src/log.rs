//! Raft's entries and vote, as frames on the mirrors.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use drive::Buffers;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::frame;
use crate::mirrors::{Mirrors, Segment, Span};
use crate::raft::{Entry, LogId, Vote, next_index};

const RECENT_ENTRIES: usize = 4;

/// Each frame repeats this, so the last frame alone restores it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub vote: Option<Vote>,
    pub last: Option<LogId>,
}

pub struct Log {
    mirrors: Arc<Mirrors>,
    buffers: Buffers,
    state: Mutex<State>,
}

struct State {
    head: Head,
    purged: Option<LogId>,
    /// Raft reads each entry back to apply it.
    recent: VecDeque<Entry>,
    /// `None` when the next frame must start a segment: after a start, a truncation or a jump.
    segment: Option<Segment>,
}

impl Log {
    /// `checkpointed` is the last entry that the checkpoint covers.
    pub async fn load(mirrors: Arc<Mirrors>, buffers: Buffers, checkpointed: Option<LogId>) -> Option<Self> {
        let mut head = Head::default();
        if let Some(span) = mirrors.files(|files| files.last_span()) {
            visit(&mirrors, &span, |later, _| head = later).await?;
        }
        head.last = head.last.max(checkpointed);
        let state = State { head, purged: checkpointed, recent: VecDeque::new(), segment: None };
        Some(Self { mirrors, buffers, state: Mutex::new(state) })
    }

    pub fn head(&self) -> Head {
        self.state.lock().head.clone()
    }

    pub fn purged(&self) -> Option<LogId> {
        self.state.lock().purged
    }

    pub async fn save_vote(&self, vote: Vote) {
        self.write(Head { vote: Some(vote), ..self.head() }, Vec::new()).await;
    }

    pub async fn append(&self, entries: Vec<Entry>) {
        if let Some(entry) = entries.last() {
            self.write(Head { last: Some(entry.log_id), ..self.head() }, entries).await;
        }
    }

    pub async fn truncate_after(&self, last: Option<LogId>) {
        {
            let mut state = self.state.lock();
            state.recent.clear();
            state.segment = None;
        }
        self.write(Head { last, ..self.head() }, Vec::new()).await;
    }

    /// The next frame starts a segment, so that a checkpoint after it can replace all before.
    pub fn end_segment(&self) {
        self.state.lock().segment = None;
    }

    /// The files go later, with the mirrors' upkeep.
    pub fn purge(&self, through: LogId) {
        let mut state = self.state.lock();
        state.purged = Some(through);
        if state.head.last < Some(through) {
            state.head.last = Some(through);
            state.segment = None;
        }
        self.mirrors.files(|files| files.forget_before(through.index + 1));
        self.mirrors.needs_upkeep.notify_one();
    }

    /// Raft makes one such call at a time.
    async fn write(&self, head: Head, entries: Vec<Entry>) {
        let position = self.mirrors.files(|files| files.end);
        let segment_bytes = self.mirrors.short_log_bytes() / 2;
        let open = self.state.lock().segment.filter(|segment| position - segment.start < segment_bytes);
        let first_index = entries.first().map_or(next_index(head.last), |entry| entry.log_id.index);
        let segment = open.unwrap_or(Segment { start: position, first_index });
        self.mirrors.append(segment, position, frame::encode(&self.buffers, position, &(&head, &entries))).await;

        let mut state = self.state.lock();
        state.head = head;
        state.segment = Some(segment);
        state.recent.extend(entries);
        let surplus = state.recent.len().saturating_sub(RECENT_ENTRIES);
        state.recent.drain(..surplus);
    }

    /// The part of `range` that the log holds.
    pub fn clamp(&self, range: Range<u64>) -> Range<u64> {
        let state = self.state.lock();
        range.start.max(next_index(state.purged))..range.end.min(next_index(state.head.last))
    }

    /// The first entries of `range`, one segment's worth at most. `None` if no mirror can give them now.
    pub async fn read_some(&self, range: Range<u64>) -> Option<Vec<Entry>> {
        {
            let recent = &self.state.lock().recent;
            if let Some(at) = recent.iter().position(|entry| entry.log_id.index == range.start) {
                return Some(recent.range(at..).take_while(|entry| entry.log_id.index < range.end).cloned().collect());
            }
        }
        let (span, bound) = self.mirrors.files(|files| files.locate(range.start))?;
        let range = range.start..range.end.min(bound);
        let mut found = Vec::new();
        let keep =
            |_, entries: Vec<Entry>| found.extend(entries.into_iter().filter(|e| range.contains(&e.log_id.index)));
        visit(&self.mirrors, &span, keep).await?;
        (found.first()?.log_id.index == range.start).then_some(found)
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
