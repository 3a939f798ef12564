//! Which files make up the catalog. Every current mirror holds the same ones.

/// A piece of the log. Positions count bytes from the log's very start, so a segment ends where the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub start: u64,
    /// From this index on, the segment overrides the entries of earlier ones.
    pub first_index: u64,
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

fn name(kind: &str, first: u64, second: u64) -> String {
    format!("{kind}-{first:016x}-{second:016x}")
}

/// Only of a name as it is written here, since the file is opened by that.
fn numbers(found: &str, kind: &str) -> Option<(u64, u64)> {
    let (first, second) = found.strip_prefix(kind)?.strip_prefix('-')?.split_once('-')?;
    let (first, second) = (u64::from_str_radix(first, 16).ok()?, u64::from_str_radix(second, 16).ok()?);
    (name(kind, first, second) == found).then_some((first, second))
}

impl Segment {
    pub fn name(self) -> String {
        name("log", self.start, self.first_index)
    }

    pub fn parse(name: &str) -> Option<Self> {
        numbers(name, "log").map(|(start, first_index)| Self { start, first_index })
    }
}

impl CheckpointFile {
    fn parse(name: &str) -> Option<Self> {
        numbers(name, "checkpoint").map(|(next_index, length)| Self { next_index, length })
    }

    /// Far from any place in the log, and from those of other checkpoints.
    pub fn place(next_index: u64) -> u64 {
        1 << 62 | (next_index << 40) >> 2
    }

    pub fn span(self) -> Span {
        Span {
            name: name("checkpoint", self.next_index, self.length),
            place: Self::place(self.next_index),
            length: self.length,
        }
    }
}

impl Files {
    /// Pieces the catalog together from the names in all its mirrors, which differ only in how far they got.
    pub fn from_names<'a>(names: impl Iterator<Item = &'a String> + Clone, end: u64) -> Self {
        let checkpoint = names.clone().filter_map(|name| CheckpointFile::parse(name)).max();
        let mut segments: Vec<_> = names.filter_map(|name| Segment::parse(name)).filter(|s| s.start < end).collect();
        segments.sort();
        segments.dedup();
        let mut files = Self { checkpoint, segments, end };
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

    pub fn log_bytes(&self) -> u64 {
        self.end - self.segments.first().map_or(self.end, |first| first.start)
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

    fn files(segments: &[(u64, u64)], checkpoint: Option<u64>, end: u64) -> Files {
        let checkpoint = checkpoint.map(|next_index| CheckpointFile { next_index, length: 4096 }.span().name);
        let segments = segments.iter().map(|&(start, first_index)| Segment { start, first_index }.name());
        let names: Vec<String> = segments.chain(checkpoint).collect();
        Files::from_names(names.iter(), end)
    }

    #[test]
    fn segments_before_the_checkpoint_or_past_the_end_are_left_out() {
        let files = files(&[(0, 0), (100, 10), (100, 10), (200, 20), (300, 30)], Some(15), 300);
        let spans: Vec<_> = files.spans().skip(1).map(|span| (span.place, span.length)).collect();
        assert_eq!(spans, [(100, 100), (200, 100)]);
        assert!(files.has_outlived(&Segment { start: 0, first_index: 0 }.name()));
        assert!(!files.has_outlived(&Segment { start: 300, first_index: 30 }.name()));
    }

    #[test]
    fn a_later_segment_overrides_truncated_entries() {
        let files = files(&[(0, 0), (100, 10), (200, 7)], None, 300);
        let locate = |index| files.locate(index).map(|(span, bound)| (span.place, bound));
        assert_eq!(locate(6), Some((0, 7)));
        assert_eq!(locate(12), Some((200, u64::MAX)));
    }
}
