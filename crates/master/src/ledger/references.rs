//! Who needs which bytes of a chunk, and where those bytes are now.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;

use catalog::{Order, View};
use chunks::Place;
use drive::ChunkId;
use serde::{Deserialize, Serialize};

use super::Generation;
use crate::{BucketId, StorageClass, keys, record};

/// What decides how an extent should be protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub bucket: BucketId,
    pub class: StorageClass,
}

#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub place: Place,
    pub owner: Owner,
}

/// All references to a chunk, taken together.
#[derive(Default)]
pub struct Needs {
    /// In order, apart from each other, and as extents name them.
    pub places: Vec<Place>,
    pub owners: BTreeSet<Owner>,
}

impl Needs {
    /// Later references can only be copies of these, so what this leaves out is never needed again.
    pub fn read(view: &dyn View, chunk: ChunkId) -> io::Result<Self> {
        let (mut needs, prefix) = (Self::default(), keys::references(chunk));
        view.scan(&prefix, &keys::after(&prefix), Order::Ascending, &mut |_, value| {
            let Reference { place, owner } = record::decode(value)?;
            needs.owners.insert(owner);
            match needs.places.last_mut().filter(|last| place.address() <= last.address() + u64::from(last.length)) {
                Some(last) => last.length = last.length.max(place.offset + place.length - last.offset),
                None => needs.places.push(place),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(needs)
    }

    pub fn bytes(&self) -> u64 {
        self.places.iter().map(|place| u64::from(place.length)).sum()
    }
}

/// Where the bytes that an extent names lie in the chunk's present files.
pub fn locate(view: &dyn View, chunk: ChunkId, generation: Option<Generation>, place: Place) -> io::Result<Place> {
    let Some(Generation { map, run }) = generation else { return Ok(place) };
    let (end, mut found) = (keys::mapped(chunk, map, place.address() + 1), None);
    view.scan(&keys::map(chunk, map), &end, Order::Descending, &mut |key, value| {
        let (offset, length): (u32, u32) = record::decode(value)?;
        let within = place.address() - keys::last_number(key);
        let is_covered = within + u64::from(place.length) <= u64::from(length);
        found = is_covered.then(|| Place { run, offset: offset + within as u32, length: place.length });
        Ok(ControlFlow::Break(()))
    })?;
    found.ok_or_else(|| record::inconsistency(format!("the map of chunk {chunk} lacks an extent")))
}
