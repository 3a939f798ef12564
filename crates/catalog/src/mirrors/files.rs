//! Which files make up the catalog. Every current mirror holds the same ones.

use std::collections::BTreeSet;

/// A piece of the log. Positions count bytes from the log's very start, so a segment ends where the next begins.
///
/// A server writes its own frames in the place of a tail that it could not read. Runs tell the two apart, should that
/// tail turn up again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    /// Higher for each server that has written to this log.
    pub run: u64,
    pub start: u64,
    /// From this index on, the segment overrides the entries of earlier ones.
    pub first_index: u64,
    /// The run of the segment before it.
    pub follows: u64,
}

/// Where a copy of the log ends. The greatest is the newest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tip {
    pub run: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckpointFile {
    /// The first index that it does not cover.
    pub next_index: u64,
    pub length: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files {
    pub checkpoint: Option<CheckpointFile>,
    pub segments: Vec<Segment>,
    /// The position after the last frame.
    pub end: u64,
}

/// A file, with the place of its first frame and the length of its frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub name: String,
    pub place: u64,
    pub length: u64,
}

fn name<const N: usize>(kind: &str, numbers: [u64; N]) -> String {
    numbers.iter().fold(kind.into(), |name, number| format!("{name}-{number:016x}"))
}

/// Only of a name as it is written here, since the file is opened by that.
fn numbers<const N: usize>(found: &str, kind: &str) -> Option<[u64; N]> {
    let numbers: Option<Vec<u64>> = found.split('-').skip(1).map(|text| u64::from_str_radix(text, 16).ok()).collect();
    numbers?.try_into().ok().filter(|&numbers| name(kind, numbers) == found)
}

impl Segment {
    pub fn name(self) -> String {
        name("log", [self.run, self.start, self.first_index, self.follows])
    }

    pub fn parse(name: &str) -> Option<Self> {
        numbers(name, "log").map(|[run, start, first_index, follows]| Self { run, start, first_index, follows })
    }
}

impl CheckpointFile {
    fn parse(name: &str) -> Option<Self> {
        numbers(name, "checkpoint").map(|[next_index, length]| Self { next_index, length })
    }

    /// Far from any place in the log, and from those of other checkpoints.
    pub fn place(next_index: u64) -> u64 {
        1 << 62 | (next_index << 40) >> 2
    }

    pub fn span(self) -> Span {
        Span {
            name: name("checkpoint", [self.next_index, self.length]),
            place: Self::place(self.next_index),
            length: self.length,
        }
    }
}

impl Files {
    /// Pieces the catalog together from the names in all its mirrors, going back from the newest `tip`.
    pub fn from_names<'a>(names: impl Iterator<Item = &'a String> + Clone, tip: Tip) -> Self {
        let checkpoint = names.clone().filter_map(|name| CheckpointFile::parse(name)).max();
        let (found, mut segments, mut next) =
            (BTreeSet::from_iter(names.filter_map(|name| Segment::parse(name))), Vec::new(), tip);
        for segment in found.into_iter().rev() {
            if segment.run <= next.run && segment.start < next.end {
                next = Tip { run: segment.follows, end: segment.start };
                segments.push(segment);
            }
        }
        segments.reverse();
        let mut files = Self { checkpoint, segments, end: tip.end };
        files.forget_before(checkpoint.map_or(0, |checkpoint| checkpoint.next_index));
        files
    }

    /// Drops the segments that hold no entry from `index` on. The last one stays, for its vote.
    pub fn forget_before(&mut self, index: u64) {
        self.segments.drain(..self.segment_of(index).unwrap_or(0));
    }

    fn segment_of(&self, index: u64) -> Option<usize> {
        self.segments.iter().rposition(|segment| segment.first_index <= index)
    }

    fn segment_span(&self, at: usize) -> Span {
        let (segment, end) = (self.segments[at], self.segments.get(at + 1).map_or(self.end, |next| next.start));
        Span { name: segment.name(), place: segment.start, length: end - segment.start }
    }

    pub fn last_span(&self) -> Option<Span> {
        Some(self.segment_span(self.segments.len().checked_sub(1)?))
    }

    /// The segment that holds the entry `index`, and the index from which later segments take over.
    pub fn locate(&self, index: u64) -> Option<(Span, u64)> {
        let at = self.segment_of(index)?;
        let bound = self.segments[at + 1..].iter().map(|later| later.first_index).min();
        Some((self.segment_span(at), bound.unwrap_or(u64::MAX)))
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let segments = (0..self.segments.len()).map(|at| self.segment_span(at));
        self.checkpoint.map(CheckpointFile::span).into_iter().chain(segments)
    }

    /// Whether `span` is a piece of the log that goes on to `position`, or further.
    pub fn reaches(&self, span: &Span, position: u64) -> bool {
        span.place < self.end && position <= span.place + span.length
    }

    pub fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint.map_or(0, |file| file.length)
    }

    /// Leaves out segments that the checkpoint covers, which Raft keeps while a voter that lags needs them.
    pub fn log_bytes(&self) -> u64 {
        let first = self.checkpoint.and_then(|file| self.segment_of(file.next_index)).unwrap_or(0);
        self.end - self.segments.get(first).map_or(self.end, |first| first.start)
    }

    /// Whether a file of this name belongs to the past. One that is still being added does not.
    pub fn has_outlived(&self, name: &str) -> bool {
        let is_early = |segment| self.segments.first().is_some_and(|first| segment < *first);
        Segment::parse(name).is_some_and(is_early)
            || CheckpointFile::parse(name).is_some_and(|c| Some(c) < self.checkpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(start: u64, first_index: u64) -> Segment {
        Segment { run: 1, start, first_index, follows: 1 }
    }

    fn files(segments: &[(u64, u64)], checkpoint: Option<u64>, end: u64) -> Files {
        let checkpoint = checkpoint.map(|next_index| CheckpointFile { next_index, length: 4096 }.span().name);
        let segments = segments.iter().map(|&(start, first_index)| segment(start, first_index).name());
        let names: Vec<String> = segments.chain(checkpoint).collect();
        Files::from_names(names.iter(), Tip { run: 1, end })
    }

    #[test]
    fn segments_before_the_checkpoint_or_past_the_end_are_left_out() {
        let files = files(&[(0, 0), (100, 10), (100, 10), (200, 20), (300, 30)], Some(15), 300);
        let spans: Vec<_> = files.spans().skip(1).map(|span| (span.place, span.length)).collect();
        assert_eq!(spans, [(100, 100), (200, 100)]);
        assert!(files.has_outlived(&segment(0, 0).name()));
        assert!(!files.has_outlived(&segment(300, 30).name()));
    }

    #[test]
    fn segments_that_wait_to_be_purged_call_for_no_further_checkpoint() {
        let mut files = files(&[(0, 0), (100, 10), (200, 20)], None, 300);
        assert_eq!(files.log_bytes(), 300);
        files.checkpoint = Some(CheckpointFile { next_index: 25, length: 50 });
        assert_eq!(files.log_bytes(), 100);
    }

    #[test]
    fn a_tail_that_a_later_run_did_not_take_up_is_left_out() {
        let later = |run, start, follows| Segment { run, follows, ..segment(start, 10) };
        let log = [segment(0, 0), later(3, 200, 1), later(5, 300, 3)];
        let names = Vec::from_iter([later(2, 100, 1), later(4, 300, 3)].into_iter().chain(log).map(Segment::name));
        assert_eq!(Files::from_names(names.iter(), Tip { run: 5, end: 400 }).segments, log);
    }

    #[test]
    fn a_later_segment_overrides_truncated_entries() {
        let files = files(&[(0, 0), (100, 10), (200, 7)], None, 300);
        let locate = |index| files.locate(index).map(|(span, bound)| (span.place, bound));
        assert_eq!(locate(6), Some((0, 7)));
        assert_eq!(locate(12), Some((200, u64::MAX)));
    }
}
