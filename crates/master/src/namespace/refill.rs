//! Giving a version whose chunks are lost its bytes again. It keeps its id, its time, its place and its lock.

use super::content::Content;
use super::history::History;
use super::{Attribute, AttributeKind, ManagedKey, Object, Part, Summary, VersionId};
use crate::MasterError;
use crate::commit::Change;

impl Object {
    /// Whether its ETag follows from its bytes and its parts alone.
    fn has_plain_etag(&self) -> bool {
        let is_hidden = self.attributes.encryption().is_some_and(|own| !matches!(own.under, Some((ManagedKey::S3, _))));
        !is_hidden && (self.is_multipart() || self.summary.etag.parts == 0)
    }

    fn could_equal(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|object| object.summary);
        let are_comparable = self.has_plain_etag() && other.has_plain_etag() && own.etag.parts == others.etag.parts;
        own.size == others.size && (!are_comparable || own.etag == others.etag)
    }
}

impl History<'_> {
    /// The change holds the extents of `new` already.
    pub async fn refill(
        self,
        change: &mut Change,
        version: VersionId,
        mut new: Content,
    ) -> Result<Summary, MasterError> {
        let old = self.find(version).await?.filter(|old| !old.summary.is_marker).ok_or(MasterError::NoSuchVersion)?;
        if !old.could_equal(&new.object) {
            return Err(MasterError::refused("the copy has other bytes than the lost object had"));
        }
        let old = self.master.with_parts(old).await?;
        // Without versioning, this may be what a client has written meanwhile.
        if self.master.lost_among(Vec::from_iter(old.chunks()).into_iter()).await?.is_empty() {
            return Err(MasterError::refused("it is no longer lost"));
        }
        old.part_keys().for_each(|part| change.batch.delete(&part));
        old.holdings().for_each(|(holder, extents)| change.let_go(holder, extents, true));

        let (mut summary, mut checksum) = (old.object.summary, old.object.checksum.clone());
        if old.parts.iter().map(|part| part.size).eq(new.parts.iter().map(|part| part.size)) {
            let refilled = |(old, new): (Part, Part)| Part { id: new.id, extents: new.extents, ..old };
            new.parts = old.parts.into_iter().zip(new.parts).map(refilled).collect();
        } else {
            checksum.take_if(|checksum| checksum.kind.is_composite);
        }
        if new.object.is_multipart() && new.object.parts != summary.etag.parts {
            summary.etag = new.object.summary.etag;
        }
        let mut attributes = old.object.attributes;
        attributes.clear(AttributeKind::Encryption);
        attributes.extend(new.object.attributes.encryption().cloned().map(Attribute::Encryption));
        new.object = Object { summary, checksum, attributes, ..new.object };

        self.rewrite(change, &new.object);
        new.part_keys().zip(&new.parts).for_each(|(key, part)| change.put(&key, part));
        Ok(summary)
    }
}
