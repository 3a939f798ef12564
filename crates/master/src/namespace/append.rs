//! Appending to an object.
//!
//! Its record holds a short tail of extents, so an append costs the same however long the object is. Small extents
//! at the end are rewritten as one from time to time, and the start of a tail that is too long becomes a part.

use chunks::{Extent, Stored};
use serde::{Deserialize, Serialize};

use super::locks::Mode;
use super::{Author, Conditions, Etag, Event, Name, NewObject, Object, Part, Summary};
use crate::commit::Change;
use crate::ledger::Owner;
use crate::{Master, MasterError, ObjectId, keys};

pub const MOST_PARTS: u32 = 10_000;
/// Extents this long read about as fast as any.
const SMALL_EXTENT_BYTES: u32 = 256 << 10;
const FEWEST_MERGED: usize = 16;
const LONGEST_TAIL: usize = 64;
/// With versioning, each append refers to all of them anew.
const MOST_SHARED_EXTENTS: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct Appendix {
    /// The object as it was read, if there was one. If the name has another by now, this fails with `Changed`.
    pub base: Option<ObjectId>,
    pub offset: u64,
    pub stored: Stored,
    /// A copy of the bytes that `Object::bytes_to_merge` counts.
    pub merged: Option<Stored>,
    /// The checksum is of the whole. The rest matters only if there is no object yet.
    pub new: NewObject,
}

/// An extent joins in only once those after it are about as long, so each byte is rewritten just a few times.
fn bytes_to_merge(lengths: impl DoubleEndedIterator<Item = u32>) -> u64 {
    let (mut count, mut bytes) = (0, 0);
    for length in lengths.rev().take(LONGEST_TAIL) {
        if length >= SMALL_EXTENT_BYTES || (count >= FEWEST_MERGED / 2 && u64::from(length) > 2 * bytes) {
            break;
        }
        (count, bytes) = (count + 1, bytes + u64::from(length));
    }
    if count >= FEWEST_MERGED { bytes } else { 0 }
}

impl Object {
    /// How many of its last bytes the next append should rewrite.
    pub fn bytes_to_merge(&self) -> u64 {
        bytes_to_merge(self.extents.iter().map(|extent| extent.place.length))
    }
}

impl Master {
    pub(super) async fn append_to(
        &self,
        name: &Name,
        appendix: Appendix,
        when: &Conditions,
        by: &Author,
    ) -> Result<Summary, MasterError> {
        let mut change = Change::under(self.locks.take([name.lock(Mode::Write)]).await?);
        let bucket = self.alterable(name, by)?;
        let (place, cause) = ((&*bucket, name.key.as_str()), (Event::Put, by));
        let present = self.object_at(keys::object(bucket.id, &name.key)).await?;
        let size = present.as_ref().map_or(0, |object| object.summary.size);
        if size != appendix.offset {
            return Err(present.map_or(MasterError::NoSuchKey, |_| MasterError::WrongOffset { size }));
        }
        when.check(present.as_ref())?;
        if present.as_ref().map(|object| object.id) != appendix.base {
            return Err(MasterError::Changed);
        }
        let Some(mut object) = present else {
            let etag = Etag::of_parts([&appendix.stored.md5].into_iter());
            let content = self.new_content(&mut change, &bucket, appendix.new, appendix.stored, etag);
            return self.replace(change, place, content, when, cause).await;
        };
        let owner = Owner { bucket: bucket.id, class: object.summary.class };
        if bucket.is_versioned() {
            // A version never changes, so this is a new one that shares the bytes of the last.
            let last = self.with_parts(object).await?;
            if last.chunks().count() >= MOST_SHARED_EXTENTS {
                return Err(MasterError::TooManyParts);
            }
            let mut content = self.share(&mut change, &bucket, last);
            content.parts.extend(self.extend(&mut change, &mut content.object, owner, appendix)?);
            return self.replace(change, place, content, when, cause).await;
        }
        change.count_object(&bucket, &object, -1);
        if let Some(part) = self.extend(&mut change, &mut object, owner, appendix)? {
            let end = object.summary.size - Extent::total(&object.extents);
            change.put(&keys::object_part(object.id, end, part.number), &part);
        }
        change.count_object(&bucket, &object, 1);
        change.put(&keys::object(bucket.id, &name.key), &object);
        self.announce(&mut change, place, Event::Put, Some(&object.summary), by);
        self.commit_answering(change, object.summary).await
    }

    /// Returns the part that has been cut from its tail, if that grew too long.
    fn extend(
        &self,
        change: &mut Change,
        object: &mut Object,
        owner: Owner,
        appendix: Appendix,
    ) -> Result<Option<Part>, MasterError> {
        let Appendix { stored, merged, new, .. } = appendix;
        let (Etag { md5, parts }, size) = (object.summary.etag, object.summary.size + Extent::total(&stored.extents));
        let parts = parts.max(1).checked_add(1).ok_or(MasterError::TooManyParts)?;
        let etag = Etag { parts, ..Etag::of_parts([&md5, &stored.md5].into_iter()) };
        object.summary = Summary { size, etag, modified: self.seams.clock.now(), ..object.summary };
        object.checksum = new.checksum;

        let mut replaced = merged.as_ref().map_or(0, |merged| Extent::total(&merged.extents));
        while let Some(extent) = object.extents.pop_if(|_| replaced > 0) {
            replaced = replaced.checked_sub(extent.place.length.into()).ok_or(MasterError::Changed)?;
            change.let_go(object.id, &[extent], true);
        }
        for Stored { extents, receipts, .. } in merged.into_iter().chain([stored]) {
            change.account_for(receipts);
            change.hold(object.id, owner, &extents, None);
            object.extents.extend(extents);
        }
        if object.extents.len() <= LONGEST_TAIL {
            return Ok(None);
        }
        let part = self.cut_part(object)?;
        change.let_go(object.id, &part.extents, true);
        change.hold(part.id, owner, &part.extents, None);
        Ok(Some(part))
    }

    /// No client sees this part, so it needs no digests.
    fn cut_part(&self, object: &mut Object) -> Result<Part, MasterError> {
        object.parts += 1;
        // Appends may add as many as an upload can have.
        if object.parts > 2 * MOST_PARTS {
            return Err(MasterError::TooManyParts);
        }
        let extents: Vec<Extent> = object.extents.drain(..object.extents.len() - LONGEST_TAIL / 2).collect();
        let (id, size, modified) = (ObjectId(self.ids.next()), Extent::total(&extents), object.summary.modified);
        Ok(Part { id, number: object.parts, size, md5: [0; 16], modified, checksum: None, extents })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_appends_leave_few_extents_and_are_rewritten_few_times() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest in [1, 100, 5000, 100_000] {
            let (mut lengths, mut total, mut rewritten) = (Vec::<u32>::new(), 0, 0);
            for _ in 0..100_000 {
                let merged = bytes_to_merge(lengths.iter().copied());
                let mut left = merged as u32;
                while let Some(length) = lengths.pop_if(|_| left > 0) {
                    left -= length;
                }
                let length = random.u32(1..=longest);
                lengths.extend([merged as u32, length].into_iter().filter(|&length| length > 0));
                (total, rewritten) = (total + u64::from(length), rewritten + merged);
            }
            assert!(
                lengths.len() as u64 <= total / u64::from(SMALL_EXTENT_BYTES) + 32,
                "{} of {longest}",
                lengths.len()
            );
            assert!(rewritten < 16 * total, "{rewritten} for {total}");
        }
    }
}
