//! PutObject with `x-amz-write-offset-bytes`.

use chunks::Stored;
use master::{
    Appendix, AttributeKind as Kind, ByteRange, Conditions, Event, MasterError, Name, Object, Selection, Which,
};
use s3s::dto::PutObjectOutput;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::draft::describe_written;
use super::put::{Payload, present};
use super::{Call, Draft, Reply, copy};
use crate::encryption::{self, Wish};
use crate::error::{IntoS3, OrS3, error};
use crate::{checksum, limits, metadata};

/// Standard headers are let through, since clients add some of them to every request.
fn check(call: &Call, asked: &Draft, base: &Object, length: u64) -> S3Result {
    let (new, old) = (&asked.attributes, &base.attributes);
    let is_new = |header| metadata::is_users(header) && old.headers().is_none_or(|old| !old.contains(header));
    let differs = |kind| new.only(&[kind]) != Default::default() && new.only(&[kind]) != old.only(&[kind]);
    if new.headers().is_some_and(|headers| headers.iter().any(is_new))
        || [Kind::Tags, Kind::Acl].into_iter().any(differs)
        || new.only(&[Kind::Retention, Kind::LegalHold]) != Default::default()
        || metadata::storage_class(&call.headers)?.is_some_and(|class| class != base.summary.class)
    {
        return Err(error(Code::InvalidRequest, "an append cannot change an object's metadata or storage class"));
    }
    // A bucket's default is met by any encryption.
    let is_encrypted_as_asked = match old.encryption() {
        Some(record) => Wish::asked(call)?.is_none_or(|wish| wish.is_met_by(record)),
        None => Wish::of(call)?.is_none(),
    };
    match length {
        _ if !is_encrypted_as_asked => Err(error(
            Code::InvalidRequest,
            "an append cannot change an object's encryption; copy it onto itself first",
        )),
        0 => Err(error(Code::InvalidArgument, "Request body cannot be empty in an append")),
        _ if base.summary.size + length > limits::OBJECT_BYTES => {
            Err(error(Code::EntityTooLarge, "an object has at most 5 TiB"))
        }
        _ => Ok(()),
    }
}

/// Only speeds up later reads, so the append goes on without it if it fails.
async fn merge_tail(call: &Call<'_>, name: &Name, base: Option<&Object>, draft: &Draft) -> Option<Stored> {
    let (base, namespace) = (base?, call.namespace().ok()?);
    let length = Some(base.bytes_to_merge()).filter(|&length| length > 0)?;
    let tail = namespace.read(name, Which::Current, Selection::Range(ByteRange::Last(length)), true).await.ok()?;
    let bytes = tail.selected.ok().filter(|_| tail.object == *base)?;
    copy::rewrite(call, (bytes, draft.key.as_ref()), draft, None).await.ok().map(|(stored, _)| stored)
}

pub async fn append(
    call: Call<'_>,
    name: Name,
    offset: i64,
    payload: Payload,
    when: Conditions,
) -> Reply<PutObjectOutput> {
    let (asked, base, length) =
        (Draft::without_key(&call, &name.key).await?, present(&call, &name).await?, payload.length);
    let size = base.as_ref().map_or(0, |base| base.summary.size);
    if offset != size as i64 {
        return Err(base.map_or(MasterError::NoSuchKey, |_| MasterError::WrongOffset { size }).into_s3());
    }
    let draft = match &base {
        None => Draft { key: encryption::new_key(&call).await?, ..asked },
        Some(base) => {
            // The bytes stay under the object's owner and ACL, so a guest must be one who could have written those.
            if call.pass.is_guest && call.bucket().rules().owner_of(base.summary.owner) != asked.owner {
                return Err(error(Code::AccessDenied, "a guest of a bucket can append only to its own objects"));
            }
            check(&call, &asked, base, length)?;
            let key = encryption::open(&call, base.attributes.encryption(), encryption::OWN).await?;
            Draft::continuing(base.summary.class, base.summary.owner, key)
        }
    };
    let (stored, merged) = tokio::join!(payload.store(&call, &draft), merge_tail(&call, &name, base.as_ref(), &draft));
    let (stored, own) = stored?;
    let mut headers = checksum::headers(own.as_ref());
    let checksum = match base.as_ref().filter(|_| size > 0) {
        Some(base) => base.checksum.as_ref().zip(own).and_then(|(start, own)| checksum::extend(start, &own, length)),
        None => own,
    };
    let (new, shown) = draft.into_object(checksum, Event::Put);
    let appendix = Appendix { base: base.as_ref().map(|base| base.id), offset: size, stored, merged, new };
    let summary = call.namespace()?.append(&name, appendix, &when, call.author()).await.s3()?;
    describe_written(&call, &name.key, &summary, &base.map_or(shown, |base| base.attributes), &mut headers);
    let (e_tag, size) = (metadata::etag(summary.etag), Some(summary.size as i64));
    Ok(S3Response::with_headers(PutObjectOutput { e_tag, size, ..Default::default() }, headers))
}
