//! An object together with its parts, and the bookkeeping that goes with owning extents.

use std::io;

use catalog::View;
use chunks::{Extent, Receipt};

use super::{Object, Part};
use crate::commit::Change;
use crate::ledger::ChunkEdit;
use crate::{BucketId, Master, MasterError, ObjectId, keys, record};

pub struct Content {
    pub object: Object,
    pub parts: Vec<Part>,
}

impl Content {
    pub fn read(view: &dyn View, object: Object) -> io::Result<Self> {
        let parts = if object.has_parts() { record::all(view, &keys::object_parts(object.id))? } else { Vec::new() };
        Ok(Self { object, parts: parts.into_iter().map(|(_, part)| part).collect() })
    }

    /// Each owner with its extents.
    pub fn holdings(&self) -> impl Iterator<Item = (ObjectId, &[Extent])> {
        let parts = self.parts.iter().map(|part| (part.id, part.extents.as_slice()));
        [(self.object.id, self.object.extents.as_slice())].into_iter().chain(parts)
    }

    pub fn part_keys(&self) -> impl Iterator<Item = Vec<u8>> {
        self.parts.iter().scan(0, |end, part| {
            *end += part.size;
            Some(keys::object_part(self.object.id, *end, part.number))
        })
    }
}

impl Change {
    pub(crate) fn account_for(&mut self, receipts: Vec<Receipt>) {
        self.chunk_edits.extend(receipts.into_iter().map(|receipt| (receipt.chunk, ChunkEdit::Written(receipt))));
    }

    fn count_live(&mut self, extents: &[Extent], sign: i64) {
        let used = |extent: &Extent| ChunkEdit::Used { live_bytes: sign * i64::from(extent.place.length) };
        self.chunk_edits.extend(extents.iter().map(|extent| (extent.chunk, used(extent))));
    }

    /// From this change on, the chunks of `extents` are needed.
    pub(crate) fn hold(&mut self, owner: ObjectId, extents: &[Extent]) {
        for extent in extents {
            self.put(&keys::reference(extent.chunk, extent.place.address(), owner), &extent.place);
        }
        self.count_live(extents, 1);
    }

    pub(crate) fn drop_part(&mut self, part: &Part) {
        for extent in &part.extents {
            self.batch.delete(&keys::reference(extent.chunk, extent.place.address(), part.id));
        }
        self.count_live(&part.extents, -1);
    }

    /// Files `content` under a name. Its extents must be held already, or by this change.
    pub(crate) fn publish(&mut self, bucket: BucketId, key: &str, content: &Content) {
        self.put(&keys::object(bucket, key), &content.object);
        for (part_key, part) in content.part_keys().zip(&content.parts) {
            self.put(&part_key, part);
        }
        self.totals.objects += 1;
        self.totals.live_bytes += content.object.summary.size as i64;
    }
}

impl Master {
    /// The caller holds a lock on the name, so nothing changes between the two reads.
    pub(crate) async fn content(&self, bucket: BucketId, key: &str) -> Result<Option<Content>, MasterError> {
        let key = keys::object(bucket, key);
        Ok(match self.catalog.look_up(move |view| record::get::<Object>(view, &key)).await? {
            Some(object) if object.has_parts() => {
                Some(self.catalog.scan(move |view| Content::read(view, object.clone())).await?)
            }
            object => object.map(|object| Content { object, parts: Vec::new() }),
        })
    }

    /// Moves an object from its name to a hidden one. It keeps its id, its parts and its extents.
    pub(crate) fn discard(&self, change: &mut Change, bucket: BucketId, key: &str, content: &Content) {
        let serial = self.ids.next();
        let hidden = keys::trashed(bucket, key, serial, self.seams.clock.now());
        change.batch.delete(&keys::object(bucket, key));
        change.put(&hidden, &content.object);
        change.batch.put(&keys::trash_queue(serial), &hidden);
        content.holdings().for_each(|(_, extents)| change.count_live(extents, -1));
        let size = content.object.summary.size as i64;
        change.totals.objects -= 1;
        change.totals.live_bytes -= size;
        change.totals.trash_bytes += size;
    }
}
