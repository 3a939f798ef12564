//! An object together with its parts, and the bookkeeping that goes with owning extents.

use std::io;
use std::ops::{ControlFlow, Range};

use catalog::{Order, View};
use chunks::{Extent, Receipt};
use drive::ChunkId;
use erasure::Protection;

use super::{Bucket, Object, Part};
use crate::commit::Change;
use crate::ids::Ids;
use crate::ledger::{ChunkEdit, Owner, Reference, Usage};
use crate::sums::Sum;
use crate::{BucketId, Master, MasterError, ObjectId, keys, record};

/// A page of objects ends at this many bytes of records, or extents. That keeps a commit made from it short.
const PAGE_BYTES: usize = 128 << 10;
const PAGE_EXTENTS: usize = 320;

/// Any chunk has this much. For sharing bytes whose protection has been checked already, or need not be.
pub const ANY_PROTECTION: Protection = Protection::Parity(0);

/// Objects by key, and where the next page starts.
type ContentPage = (Vec<(String, Content)>, Option<Vec<u8>>);

#[derive(Clone)]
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
        self.object.attributes.unlock();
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

    /// For a part of an unfinished upload.
    pub(super) fn drop_part(&mut self, bucket: BucketId, part: &Part) {
        self.let_go(part.id, &part.extents, true);
        self.sums.add(Sum::Bytes(bucket), -(part.size as i64), None);
    }

    /// Counts against the bucket's quota.
    pub(super) fn count_bytes(&mut self, bucket: &Bucket, bytes: i64) {
        self.sums.add(Sum::Bytes(bucket.id), bytes, bucket.attributes.quota().copied());
    }

    pub(super) fn count_object(&mut self, bucket: &Bucket, object: &Object, sign: i64) {
        self.totals.objects += sign;
        self.totals.live_bytes += sign * object.summary.size as i64;
        self.count_bytes(bucket, sign * object.summary.size as i64);
    }
}

/// The objects in a range of the catalog's keys, a page at a time.
pub struct ContentPages<'a> {
    master: &'a Master,
    next: Option<Vec<u8>>,
    end: Vec<u8>,
    with_parts: bool,
}

impl ContentPages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<(String, Content)>>, MasterError> {
        let Some(start) = self.next.take() else { return Ok(None) };
        let page;
        (page, self.next) = self.master.content_page(start..self.end.clone(), self.with_parts).await?;
        Ok(Some(page))
    }
}

impl Master {
    /// `key` is a name or a hidden name, as the catalog has it. The caller holds a lock on it, so nothing changes
    /// between the two reads.
    pub(crate) async fn content_at(&self, key: Vec<u8>) -> Result<Option<Content>, MasterError> {
        let Some(object) = self.object_at(key).await? else { return Ok(None) };
        self.with_parts(object).await.map(Some)
    }

    pub(super) async fn with_parts(&self, object: Object) -> Result<Content, MasterError> {
        match object.has_parts() {
            true => Ok(self.catalog.scan(move |view| Content::read(view, object.clone())).await?),
            false => Ok(Content { object, parts: Vec::new() }),
        }
    }

    pub(crate) fn content_pages(&self, range: Range<Vec<u8>>, with_parts: bool) -> ContentPages<'_> {
        ContentPages { master: self, next: Some(range.start), end: range.end, with_parts }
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
                page.push((keys::name_in(key), content));
                Ok(ControlFlow::Continue(()))
            })?;
            Ok((page, next))
        };
        Ok(self.catalog.scan(read).await?)
    }

    pub(crate) async fn has_objects(&self, range: Range<Vec<u8>>) -> Result<bool, MasterError> {
        let any = move |view: &dyn View| {
            let mut is_found = false;
            view.scan(&range.start, &range.end, Order::Ascending, &mut |_, _| {
                is_found = true;
                Ok(ControlFlow::Break(()))
            })?;
            Ok(is_found)
        };
        Ok(self.catalog.scan(any).await?)
    }

    /// Files under a hidden name an object that has been taken off its own. It keeps its id, its parts and its extents.
    pub(super) fn discard(&self, change: &mut Change, bucket: &Bucket, key: &str, content: &Content) {
        let serial = self.ids.next();
        let hidden = keys::trashed(bucket.id, key, serial, self.seams.clock.now());
        change.put(&hidden, &content.object);
        change.put(&keys::trash_queued(bucket.id, serial), &serde_bytes::Bytes::new(&hidden));
        change.count_live(content, -1);
        change.count_object(bucket, &content.object, -1);
        change.totals.trash_objects += 1;
        change.totals.trash_bytes += content.object.summary.size as i64;
    }
}
