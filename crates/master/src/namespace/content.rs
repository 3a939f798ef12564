//! An object together with its parts, and the bookkeeping that goes with owning extents.

use std::io;
use std::ops::{ControlFlow, Range};

use catalog::{Order, View};
use chunks::{Extent, Receipt};
use drive::ChunkId;
use erasure::Protection;

use super::{Object, Part};
use crate::commit::Change;
use crate::ids::Ids;
use crate::ledger::{ChunkEdit, Owner, Reference, Usage};
use crate::{BucketId, Master, MasterError, ObjectId, keys, record};

/// A page of objects ends at this many bytes of records, or extents. That keeps a commit made from it short.
const PAGE_BYTES: usize = 128 << 10;
const PAGE_EXTENTS: usize = 320;

/// Objects by key, and where the next page starts.
type ContentPage = (Vec<(String, Content)>, Option<Vec<u8>>);

pub struct Content {
    pub object: Object,
    pub parts: Vec<Part>,
}

impl Content {
    fn read(view: &dyn View, object: Object) -> io::Result<Self> {
        let parts = if object.has_parts() { record::all(view, &keys::object_parts(object.id))? } else { Vec::new() };
        Ok(Self { object, parts: parts.into_iter().map(|(_, part)| part).collect() })
    }

    /// Each owner with its extents.
    pub fn holdings(&self) -> impl Iterator<Item = (ObjectId, &[Extent])> {
        let parts = self.parts.iter().map(|part| (part.id, part.extents.as_slice()));
        [(self.object.id, self.object.extents.as_slice())].into_iter().chain(parts)
    }

    pub fn chunks(&self) -> impl Iterator<Item = ChunkId> {
        self.holdings().flat_map(|(_, extents)| extents).map(|extent| extent.chunk)
    }

    /// The same bytes, for an owner of their own.
    pub fn duplicate(mut self, ids: &Ids) -> Self {
        self.object.id = ObjectId(ids.next());
        self.parts.iter_mut().for_each(|part| part.id = ObjectId(ids.next()));
        self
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

    /// Names the owner of `extents`. If they had another, `shared` is the protection that they must have.
    pub(crate) fn refer(&mut self, holder: ObjectId, owner: Owner, extents: &[Extent], shared: Option<Protection>) {
        for &extent in extents {
            self.put(&keys::reference(extent, holder), &Reference { place: extent.place, owner });
            self.chunk_edits.extend(shared.map(|asked| (extent.chunk, ChunkEdit::Shared(asked))));
        }
    }

    /// From this change on, the bytes of `extents` are needed.
    pub(crate) fn hold(&mut self, holder: ObjectId, owner: Owner, extents: &[Extent], shared: Option<Protection>) {
        self.refer(holder, owner, extents, shared);
        self.count(extents, |length| Usage {
            references: 1,
            live_bytes: length,
            kept_bytes: length * i64::from(shared.is_none()),
        });
    }

    pub(crate) fn let_go(&mut self, holder: ObjectId, extents: &[Extent], were_live: bool) {
        for extent in extents {
            self.batch.delete(&keys::reference(*extent, holder));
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
        Ok(match self.object_at(key).await? {
            Some(object) if object.has_parts() => {
                Some(self.catalog.scan(move |view| Content::read(view, object.clone())).await?)
            }
            object => object.map(|object| Content { object, parts: Vec::new() }),
        })
    }

    pub(crate) async fn object_at(&self, key: Vec<u8>) -> Result<Option<Object>, MasterError> {
        Ok(self.catalog.look_up(move |view| record::get(view, &key)).await?)
    }

    pub(crate) async fn content_page(
        &self,
        range: Range<Vec<u8>>,
        with_parts: bool,
    ) -> Result<ContentPage, MasterError> {
        let read = move |view: &dyn View| {
            let (mut page, mut next, mut bytes, mut extents) = (Vec::new(), None, 0, 0);
            view.scan(&range.start, &range.end, Order::Ascending, &mut |key, value| {
                if bytes >= PAGE_BYTES || extents >= PAGE_EXTENTS {
                    next = Some(key.to_vec());
                    return Ok(ControlFlow::Break(()));
                }
                let object = record::decode(value)?;
                let content = if with_parts { Content::read(view, object)? } else { Content { object, parts: vec![] } };
                (bytes, extents) = (bytes + key.len() + value.len(), extents + content.chunks().count());
                page.push((keys::name_in(key, 0), content));
                Ok(ControlFlow::Continue(()))
            })?;
            Ok((page, next))
        };
        Ok(self.catalog.scan(read).await?)
    }

    pub(crate) async fn has_objects(&self, range: Range<Vec<u8>>) -> Result<bool, MasterError> {
        Ok(!self.content_page(range, false).await?.0.is_empty())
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
