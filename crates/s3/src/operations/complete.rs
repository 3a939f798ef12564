//! CompleteMultipartUpload.

use std::mem::take;

use master::{Checksum, ChecksumKind, Completion, Etag, MasterError, Object, Part, Upload, UploadName};
use s3s::dto::{ChecksumType, CompleteMultipartUploadInput, CompleteMultipartUploadOutput, CompletedPart};
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::draft::describe_written;
use super::multipart::{check_continuation, upload_name};
use super::put::present;
use super::{Call, Reply};
use crate::checksum::{self, ChecksumFields};
use crate::error::{IntoS3, OrS3, error, not_implemented};
use crate::{conditions, encryption, limits, metadata, xml};

fn md5_of(listed: &CompletedPart) -> Option<[u8; 16]> {
    hex_simd::decode_to_vec(listed.e_tag.as_ref()?.value()).ok()?.try_into().ok()
}

/// The uploaded parts that the request lists.
fn choose<'a>(listed: &mut [CompletedPart], uploaded: &'a [Part]) -> S3Result<Vec<&'a Part>> {
    if !listed.is_sorted_by(|a, b| a.part_number < b.part_number) {
        return Err(error(Code::InvalidPartOrder, "the parts are not listed in ascending order"));
    }
    let has_other_checksum = |part: &CompletedPart| {
        let xxhashes = [&part.checksum_xxhash3, &part.checksum_xxhash64, &part.checksum_xxhash128];
        xxhashes.into_iter().chain([&part.checksum_md5, &part.checksum_sha512]).any(Option::is_some)
    };
    if listed.iter().any(has_other_checksum) {
        return Err(not_implemented("a part's checksum by MD5, SHA-512 or xxHash"));
    }
    let find = |listed: &mut CompletedPart| {
        let number = listed.part_number.unwrap_or(0);
        let part =
            uploaded.binary_search_by_key(&i64::from(number), |part| part.number.into()).ok().map(|at| &uploaded[at]);
        part.filter(|part| md5_of(listed) == Some(part.md5) && listed.agrees_with(part.checksum.as_ref(), 0))
            .ok_or_else(|| {
                error(Code::InvalidPart, format!("no part {number} with that ETag and checksum was uploaded"))
            })
    };
    let parts: Vec<&Part> = listed.iter_mut().map(find).collect::<S3Result<_>>()?;
    if let Some(small) = parts.iter().rev().skip(1).find(|part| part.size < limits::SMALLEST_PART_BYTES) {
        return Err(error(Code::EntityTooSmall, format!("part {} is under 5 MiB, and is not the last", small.number)));
    }
    Ok(parts)
}

/// Works out the object's checksum, and checks what the request claims about the whole.
fn check_whole(
    input: &mut CompleteMultipartUploadInput,
    upload: &Upload,
    parts: &[&Part],
) -> S3Result<Option<Checksum>> {
    let size: u64 = parts.iter().map(|part| part.size).sum();
    if size > limits::OBJECT_BYTES {
        return Err(error(Code::EntityTooLarge, "an object has at most 5 TiB"));
    }
    if input.mpu_object_size.is_some_and(|claimed| claimed != size as i64) {
        return Err(error(Code::InvalidRequest, format!("the parts have {size} bytes, not x-amz-mp-object-size")));
    }
    let claimed_type = input.checksum_type.clone();
    let claimed_type = claimed_type.as_ref().map(ChecksumType::as_str);
    let is_composite = claimed_type == Some(ChecksumType::COMPOSITE);
    let kind =
        upload.new.checksum.or(input.given_algorithm().map(|algorithm| ChecksumKind { algorithm, is_composite }));
    if kind.zip(claimed_type).is_some_and(|(kind, claimed)| checksum::type_name(kind) != claimed) {
        return Err(error(Code::InvalidRequest, "x-amz-checksum-type is not the one that the upload began with"));
    }
    let computed = kind.and_then(|kind| checksum::of_parts(kind, parts));
    if !input.agrees_with(computed.as_ref(), parts.len() as u32) {
        return Err(error(Code::BadDigest, "the parts do not add up to the checksum given for the object"));
    }
    Ok(computed)
}

/// A client that lost the answer sends the same request again.
async fn completed_before(call: &Call<'_>, name: &UploadName, listed: &[CompletedPart]) -> S3Result<Object> {
    let md5s: Option<Vec<[u8; 16]>> = listed.iter().map(md5_of).collect();
    let etag = md5s.map(|md5s| Etag::of_parts(md5s.iter()));
    let object =
        present(call, &name.name).await?.filter(|object| object.id == name.id && Some(object.summary.etag) == etag);
    object.ok_or_else(|| MasterError::NoSuchUpload.into_s3())
}

pub async fn complete(call: Call<'_>, mut input: CompleteMultipartUploadInput) -> Reply<CompleteMultipartUploadOutput> {
    let name = upload_name(take(&mut input.bucket), take(&mut input.key), &input.upload_id)?;
    let mut listed = input.multipart_upload.take().and_then(|upload| upload.parts).unwrap_or_default();
    if listed.is_empty() {
        return Err(error(Code::MalformedXML, "the request lists no parts"));
    }
    let namespace = call.namespace()?;
    let outcome = match namespace.upload(&name, 0, usize::MAX).await {
        Err(error) => Err(error),
        Ok((upload, uploaded)) => {
            check_continuation(&call, &name, &upload)?;
            // Completing needs no key, and not every client brings it.
            if encryption::OWN.is_in(&call.headers) {
                encryption::open(&call, upload.new.attributes.encryption(), encryption::OWN).await?;
            }
            let parts = choose(&mut listed, &uploaded)?;
            let checksum = check_whole(&mut input, &upload, &parts)?;
            let how = Completion { parts: parts.iter().map(|part| part.id).collect(), checksum: checksum.clone() };
            let summary =
                namespace.complete_upload(&name, how, &conditions::of_write(&call.headers), call.author()).await;
            summary.map(|summary| (summary, checksum, upload.new.attributes))
        }
    };
    let (summary, checksum, attributes) = match outcome {
        Err(MasterError::NoSuchUpload) => {
            let object = completed_before(&call, &name, &listed).await?;
            (object.summary, object.checksum, object.attributes)
        }
        outcome => outcome.s3()?,
    };
    let (etag, mut headers) = (summary.etag, http::HeaderMap::new());
    describe_written(&call, &name.name.key, &summary, &attributes, &mut headers);
    let output = CompleteMultipartUploadOutput {
        location: Some(call.uri.path().into()),
        bucket: Some(name.name.bucket),
        key: xml::unless_unwritable(name.name.key),
        e_tag: metadata::etag(etag),
        checksum_type: checksum.as_ref().map(|own| ChecksumType::from_static(checksum::type_name(own.kind))),
        ..Default::default()
    };
    Ok(S3Response::with_headers(output.with(checksum.as_ref(), etag.parts), headers))
}
