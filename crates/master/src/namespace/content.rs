//! An object together with its parts, and the bookkeeping that goes with owning extents.

use std::io;

use catalog::View;
use chunks::{Extent, Receipt};
use erasure::Protection;

use super::{Object, Part};
use crate::commit::Change;
use crate::ledger::{ChunkEdit, Owner, Reference, Usage};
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

    fn count(&mut self, extents: &[Extent], usage: impl Fn(i64) -> Usage) {
        self.chunk_edits
            .extend(extents.iter().map(|extent| (extent.chunk, ChunkEdit::Used(usage(extent.place.length.into())))));
    }

    pub(crate) fn count_live(&mut self, content: &Content, sign: i64) {
        for (_, extents) in content.holdings() {
            self.count(extents, |length| Usage { live_bytes: sign * length, ..Usage::default() });
        }
    }

    /// From this change on, the bytes of `extents` are needed. If another holds them too, `shared` is the protection
    /// that they must have.
    pub(crate) fn hold(&mut self, holder: ObjectId, owner: Owner, extents: &[Extent], shared: Option<Protection>) {
        for &Extent { chunk, place } in extents {
            self.put(&keys::reference(chunk, place.address(), holder), &Reference { place, owner });
            self.chunk_edits.extend(shared.map(|asked| (chunk, ChunkEdit::Shared(asked))));
        }
        self.count(extents, |length| Usage {
            references: 1,
            live_bytes: length,
            kept_bytes: length * i64::from(shared.is_none()),
        });
    }

    pub(crate) fn let_go(&mut self, holder: ObjectId, extents: &[Extent], were_live: bool) {
        for extent in extents {
            self.batch.delete(&keys::reference(extent.chunk, extent.place.address(), holder));
        }
        self.count(extents, |length| Usage {
            references: -1,
            live_bytes: -length * i64::from(were_live),
            kept_bytes: -length,
        });
    }

    pub(crate) fn drop_part(&mut self, part: &Part) {
        self.let_go(part.id, &part.extents, true);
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
        self.content_at(keys::object(bucket, key)).await
    }

    /// `key` is a name or a hidden name, as the catalog has it.
    pub(crate) async fn content_at(&self, key: Vec<u8>) -> Result<Option<Content>, MasterError> {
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
        change.put(&keys::trash_queued(bucket, serial), &serde_bytes::Bytes::new(&hidden));
        change.count_live(content, -1);
        let size = content.object.summary.size as i64;
        change.totals.objects -= 1;
        change.totals.live_bytes -= size;
        change.totals.trash_objects += 1;
        change.totals.trash_bytes += size;
    }
}
