//! The latest requests, kept only while somebody keeps asking for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use s3::Record;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Question, Telemetry};

const WANTED_FOR: Duration = Duration::from_secs(10);
const RING_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Ring {
    is_wanted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    asked: Option<Instant>,
    /// Each with about its size.
    records: VecDeque<(Record, usize)>,
    bytes: usize,
    /// How many there have been.
    end: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    records: Vec<Record>,
    missed: u64,
    cursor: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TraceReport {
    /// Each with its node, which has no name on one machine.
    pub records: Vec<(String, Record)>,
    /// They came faster than they were asked for.
    pub missed: u64,
    /// For the next call, by node.
    pub cursors: BTreeMap<String, u64>,
}

impl Ring {
    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub fn add(&self, record: Record) {
        let is_asking = record.about.get("call").is_some_and(|call| call[0] == "trace");
        if !self.is_wanted() || is_asking {
            return;
        }
        let mut state = self.state.lock();
        if state.asked.is_none_or(|asked| asked.elapsed() > WANTED_FOR) {
            self.is_wanted.store(false, Relaxed);
            (state.records, state.bytes) = Default::default();
            return;
        }
        let bytes =
            1024 + record.path.len() + record.about.values().flatten().map(|text| text.len() + 32).sum::<usize>();
        state.records.push_back((record, bytes));
        (state.bytes, state.end) = (state.bytes + bytes, state.end + 1);
        while state.bytes > RING_BYTES {
            state.bytes -= state.records.pop_front().map_or(0, |(_, bytes)| bytes);
        }
    }

    /// With no cursor, it begins now.
    pub fn since(&self, cursor: Option<u64>) -> Piece {
        let mut state = self.state.lock();
        state.asked = Some(Instant::now());
        self.is_wanted.store(true, Relaxed);
        let new = cursor.map_or(0, |cursor| state.end.saturating_sub(cursor)) as usize;
        let kept = state.records.range(state.records.len().saturating_sub(new)..);
        let records = Vec::from_iter(kept.map(|(record, _)| record.clone()));
        Piece { missed: (new - records.len()) as u64, records, cursor: state.end }
    }
}

impl Telemetry {
    pub(crate) async fn trace(&self, cursors: BTreeMap<String, u64>) -> TraceReport {
        let mut pieces = self.ask_others(|node| Question::Trace(cursors.get(node).copied())).await;
        let here = self.peers.name().as_str();
        pieces.insert(here.into(), self.trace.since(cursors.get(here).copied()));
        let mut report = TraceReport { cursors, ..TraceReport::default() };
        for (node, Piece { records, missed, cursor }) in pieces {
            report.records.extend(records.into_iter().map(|record| (node.clone(), record)));
            report.missed += missed;
            report.cursors.insert(node, cursor);
        }
        report.records.sort_by(|a, b| a.1.time.cmp(&b.1.time));
        report
    }
}
