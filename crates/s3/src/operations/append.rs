//! PutObject with `x-amz-write-offset-bytes`.

use chunks::Stored;
use master::{
    Appendix, Attribute, ByteRange, Conditions, MasterError, Name, NewObject, Object, Selection, StorageClass,
};
use s3s::dto::PutObjectOutput;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::put::{Payload, checksum_headers, present};
use super::{Gateway, Reply, copy};
use crate::error::{IntoS3, OrS3, error};
use crate::{checksum, limits, metadata};

pub struct Append {
    pub name: Name,
    pub offset: i64,
    /// `None` if the request names none.
    pub class: Option<StorageClass>,
    pub attributes: Vec<Attribute>,
    pub when: Conditions,
}

impl Append {
    /// Standard headers are let through, since clients add some of them to every request.
    fn check(&self, base: &Object, length: u64) -> S3Result {
        let is_new = |attribute| metadata::is_users(attribute) && !base.attributes.contains(attribute);
        if self.attributes.iter().any(is_new) || self.class.is_some_and(|class| class != base.summary.class) {
            return Err(error(Code::InvalidRequest, "an append cannot change an object's metadata or storage class"));
        }
        match length {
            0 => Err(error(Code::InvalidArgument, "Request body cannot be empty in an append")),
            _ if base.summary.size + length > limits::OBJECT_BYTES => {
                Err(error(Code::EntityTooLarge, "an object has at most 5 TiB"))
            }
            _ => Ok(()),
        }
    }

    /// Only speeds up later reads, so the append goes on without it if it fails.
    async fn merge_tail(&self, gateway: &Gateway, base: Option<&Object>) -> Option<Stored> {
        let (base, namespace) = (base?, gateway.namespace().ok()?);
        let length = Some(base.bytes_to_merge()).filter(|&length| length > 0)?;
        let tail = namespace.read(&self.name, None, Selection::Range(ByteRange::Last(length)), true).await.ok()?;
        let bytes = tail.selected.ok().filter(|_| tail.object == *base)?;
        let protection = namespace.protection(&self.name.bucket, base.summary.class).await.ok()?;
        copy::rewrite(gateway, bytes, protection, None).await.ok().map(|(stored, _)| stored)
    }

    pub async fn run(self, gateway: &Gateway, payload: Payload) -> Reply<PutObjectOutput> {
        let (base, length) = (present(gateway, &self.name).await?, payload.length);
        let size = base.as_ref().map_or(0, |base| base.summary.size);
        if self.offset != size as i64 {
            return Err(base.map_or(MasterError::NoSuchKey, |_| MasterError::WrongOffset { size }).into_s3());
        }
        base.iter().try_for_each(|base| self.check(base, length))?;
        let class = base.as_ref().map(|base| base.summary.class).or(self.class).unwrap_or(StorageClass::Standard);
        let (stored, merged) =
            tokio::join!(payload.store(gateway, &self.name.bucket, class), self.merge_tail(gateway, base.as_ref()));
        let (stored, own) = stored?;
        let headers = checksum_headers(own.as_ref());
        let checksum = match base.as_ref().filter(|_| size > 0) {
            Some(base) => {
                base.checksum.as_ref().zip(own).and_then(|(start, own)| checksum::extend(start, &own, length))
            }
            None => own,
        };
        let new = NewObject { class, checksum, attributes: self.attributes };
        let appendix = Appendix { base: base.map(|base| base.id), offset: size, stored, merged, new };
        let summary = gateway.namespace()?.append(&self.name, appendix, &self.when).await.s3()?;
        let (e_tag, size) = (metadata::etag(summary.etag), Some(summary.size as i64));
        Ok(S3Response::with_headers(PutObjectOutput { e_tag, size, ..Default::default() }, headers))
    }
}
