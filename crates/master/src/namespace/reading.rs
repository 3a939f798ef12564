//! From a name and a range to the places that hold its bytes.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use catalog::{Order, View};
use chunks::{Chunk, Extent, Piece, Pin};
use serde::{Deserialize, Serialize};

use super::{Checksum, Object, Part, VersionId, versions};
use crate::ledger::{Generation, locate};
use crate::work::Read;
use crate::{BucketId, Master, MasterError, keys, record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    Whole,
    Range(ByteRange),
    /// Counted from 1, in the order in which the parts were joined.
    Part(u32),
    /// No bytes, but up to `limit` of its parts with numbers above `after`.
    Parts {
        after: u32,
        limit: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ByteRange {
    From { first: u64, last: Option<u64> },
    Last(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unsatisfiable {
    Range,
    Part,
}

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub object: Object,
    /// A request's conditions are checked before its range, so a bad one does not fail the reading.
    pub selected: Result<Selected, Unsatisfiable>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Selected {
    pub bytes: Range<u64>,
    /// The selected part's own.
    pub checksum: Option<Checksum>,
    /// For `Selection::Parts`.
    pub parts: Vec<Part>,
    /// With the number of the part that each belongs to.
    pub extents: Vec<(u32, Extent)>,
    #[serde(with = "Piece")]
    pub pieces: Vec<Piece>,
    #[serde(skip)]
    pub pin: Option<Pin>,
}

impl ByteRange {
    pub fn within(self, size: u64) -> Option<Range<u64>> {
        let range = match self {
            Self::From { first, last } => first..last.map_or(size, |last| size.min(last.saturating_add(1))),
            Self::Last(length) => size.saturating_sub(length)..size,
        };
        (!range.is_empty()).then_some(range)
    }
}

impl Reading {
    /// `read` must have begun before the lookup.
    pub(crate) fn pinned(mut self, read: Option<Read>) -> Self {
        if let (Some(read), Ok(selected)) = (read, &mut self.selected) {
            selected.pin = Some(read.keep(selected.extents.iter().map(|(_, extent)| extent.chunk).collect()));
        }
        self
    }
}

impl Selected {
    /// Keeps what lies in the selected range, of extents that start at the object's byte `start`.
    fn gather(&mut self, part: u32, mut start: u64, extents: &[Extent]) {
        for extent in extents {
            let end = start + u64::from(extent.place.length);
            let (from, to) = (self.bytes.start.max(start), self.bytes.end.min(end));
            if from < to {
                self.extents.push((part, extent.slice((from - start) as u32..(to - start) as u32)));
            }
            start = end;
        }
    }

    fn locate(&mut self, view: &dyn View) -> io::Result<()> {
        let mut last: Option<(Arc<Chunk>, Option<Generation>)> = None;
        for (_, extent) in &self.extents {
            let (chunk, generation) = match last.filter(|(chunk, _)| chunk.id == extent.chunk) {
                Some(last) => last,
                None => {
                    let start = record::get::<(Arc<Chunk>, Option<Generation>)>(view, &keys::chunk(extent.chunk))?;
                    start.ok_or_else(|| record::inconsistency(format!("chunk {} has no record", extent.chunk)))?
                }
            };
            self.pieces
                .push(Piece { chunk: chunk.clone(), place: locate(view, extent.chunk, generation, extent.place)? });
            last = Some((chunk, generation));
        }
        Ok(())
    }
}

/// Visits the parts that end after the byte `offset`, each with the offset at which it starts.
fn visit_parts(
    view: &dyn View,
    object: &Object,
    offset: Option<u64>,
    mut visit: impl FnMut(u64, Part) -> ControlFlow<()>,
) -> io::Result<()> {
    let start = keys::object_part(object.id, offset.map_or(0, |offset| offset + 1), 0);
    view.scan(&start, &keys::after(&keys::object_parts(object.id)), Order::Ascending, &mut |key, value| {
        let part: Part = record::decode(value)?;
        Ok(visit(keys::object_part_end(key) - part.size, part))
    })
}

fn select(view: &dyn View, object: &Object, selection: Selection) -> io::Result<Result<Selected, Unsatisfiable>> {
    let range = |bytes| Selected { bytes, ..Selected::default() };
    Ok(match selection {
        Selection::Whole => Ok(range(0..object.summary.size)),
        Selection::Range(asked) => asked.within(object.summary.size).map(range).ok_or(Unsatisfiable::Range),
        Selection::Parts { after, limit } => {
            let mut parts = Vec::new();
            if object.is_multipart() && limit > 0 {
                visit_parts(view, object, None, |_, part| {
                    parts.extend((part.number > after).then(|| Part { extents: Vec::new(), ..part }));
                    if parts.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
            }
            Ok(Selected { parts, ..range(0..0) })
        }
        Selection::Part(1) if !object.is_multipart() => {
            Ok(Selected { checksum: object.checksum.clone(), ..range(0..object.summary.size) })
        }
        Selection::Part(_) if !object.is_multipart() => Err(Unsatisfiable::Part),
        Selection::Part(number) => {
            let mut found = Err(Unsatisfiable::Part);
            visit_parts(view, object, None, |start, part| {
                if part.number != number {
                    return ControlFlow::Continue(());
                }
                found = Ok(Selected { checksum: part.checksum, ..range(start..start + part.size) });
                ControlFlow::Break(())
            })?;
            found
        }
    })
}

fn resolve(view: &dyn View, object: Object, selection: Selection, wants_bytes: bool) -> io::Result<Reading> {
    let mut selected = select(view, &object, selection)?;
    if let Some(selected) = selected.as_mut().ok().filter(|_| wants_bytes) {
        if object.has_parts() {
            visit_parts(view, &object, Some(selected.bytes.start), |start, part| {
                selected.gather(part.number, start, &part.extents);
                if start + part.size < selected.bytes.end { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        selected.gather(object.parts + 1, object.summary.size - Extent::total(&object.extents), &object.extents);
        selected.locate(view)?;
    }
    Ok(Reading { object, selected })
}

/// Where in the catalog to look for an object.
#[derive(Clone)]
pub enum Place {
    At(Vec<u8>),

    Latest(BucketId, String),
    Version(BucketId, String, VersionId),
}

impl Place {
    pub fn find(&self, view: &dyn View) -> io::Result<Option<Object>> {
        match self {
            Self::At(key) => record::get(view, key),
            Self::Latest(bucket, key) => versions::latest(view, *bucket, key),
            Self::Version(bucket, key, id) => versions::find(view, *bucket, key, *id),
        }
    }
}

pub async fn read(
    master: &Master,
    place: Place,
    selection: Selection,
    wants_bytes: bool,
) -> Result<Option<Reading>, MasterError> {
    // Taken before the lookup, so that no shard that the lookup names can go before it is pinned.
    let pin = wants_bytes.then(|| master.readers.begin());
    // Parts can be many, so an object that turns out to need them is read again, as a scan.
    let needs_parts = wants_bytes || matches!(selection, Selection::Part(_) | Selection::Parts { .. });
    let brief = move |view: &dyn View| match place.find(view)? {
        Some(object) if object.has_parts() && needs_parts => Ok(ControlFlow::Continue(place.clone())),
        object => {
            object.map(|object| resolve(view, object, selection, wants_bytes)).transpose().map(ControlFlow::Break)
        }
    };
    let reading = match master.catalog.look_up(brief).await? {
        ControlFlow::Break(reading) => reading,
        ControlFlow::Continue(place) => {
            let whole = move |view: &dyn View| {
                place.find(view)?.map(|object| resolve(view, object, selection, wants_bytes)).transpose()
            };
            master.catalog.scan(whole).await?
        }
    };

    Ok(reading.map(|reading| reading.pinned(pin)))
}
