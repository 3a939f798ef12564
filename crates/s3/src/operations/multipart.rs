//! Multipart uploads, up to their completion.

use access::{Facts, Subject};
use http::HeaderMap;
use master::{
    Calendar, ChecksumKind, Etag, Header, MasterError, Name, NewUpload, ObjectId, PartContent, Upload, UploadName,
};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::list::page_size;
use super::put::Payload;
use super::{Call, Draft, Reply};
use crate::checksum::{self, ChecksumFields};
use crate::error::{OrS3, error};
use crate::{encryption, limits, metadata, xml};

pub fn upload_id(id: ObjectId) -> String {
    format!("{:016x}", id.0)
}

pub fn parse_upload_id(text: &str) -> Option<ObjectId> {
    u64::from_str_radix(text, 16).ok().map(ObjectId).filter(|&id| upload_id(id) == text)
}

pub fn upload_name(bucket: String, key: String, id: &str) -> S3Result<UploadName> {
    Ok(UploadName { name: Name { bucket, key }, id: parse_upload_id(id).ok_or(MasterError::NoSuchUpload).s3()? })
}

pub fn part_number(number: i32) -> S3Result<u32> {
    let valid = u32::try_from(number).ok().filter(|number| (1..=limits::PARTS).contains(number));
    valid.ok_or_else(|| error(Code::InvalidArgument, format!("a part number is 1 to {}", limits::PARTS)))
}

fn describe(kind: Option<ChecksumKind>) -> (Option<ChecksumAlgorithm>, Option<ChecksumType>) {
    let algorithm = kind.map(|kind| ChecksumAlgorithm::from_static(checksum::name(kind.algorithm)));
    (algorithm, kind.map(|kind| ChecksumType::from_static(checksum::type_name(kind))))
}

/// When a lifecycle rule will end the upload, and which.
fn abortion(call: &Call, key: &str, began: seams::Timestamp) -> (Option<Timestamp>, Option<String>) {
    let rules = call.bucket().attributes.lifecycle();
    let found = rules.and_then(|rules| Calendar::REAL.abortion(rules, key, began));
    found.map(|(time, rule)| (std::time::SystemTime::from(time).into(), xml::url_encoded(rule).to_string())).unzip()
}

pub async fn create(call: Call<'_>, input: CreateMultipartUploadInput) -> Reply<CreateMultipartUploadOutput> {
    let name = Name { bucket: input.bucket, key: input.key };
    let algorithm = input.checksum_algorithm.as_ref().map(ChecksumAlgorithm::as_str);
    let checksum = checksum::kind_of_upload(algorithm, input.checksum_type.as_ref().map(ChecksumType::as_str))?;
    let (draft, mut headers) = (Draft::of(&call, &name.key).await?, HeaderMap::new());
    let tested = call.headers.iter().filter(|(name, _)| Facts::is_of_whole_upload(name.as_str()));
    let asked = tested.map(|(name, value)| Header { name: name.to_string(), value: value.as_bytes().into() }).collect();
    let (class, initiator, owner, attributes) =
        (draft.class, call.pass.caller().map(|caller| caller.user), draft.owner, draft.into_attributes());
    encryption::describe(&call, attributes.encryption(), &mut headers);
    let new = NewUpload { class, checksum, initiator, owner, attributes, asked };
    let id = call.namespace()?.begin_upload(&name, new, call.author()).await.s3()?;
    let (checksum_algorithm, checksum_type) = describe(checksum);
    let now = seams::Timestamp::from_millis(call.pass.client.second as u64 * 1000);
    let (abort_date, abort_rule_id) = abortion(&call, &name.key, now);
    let output = CreateMultipartUploadOutput {
        bucket: Some(name.bucket),
        key: xml::unless_unwritable(name.key),
        upload_id: Some(upload_id(id)),
        checksum_algorithm,
        checksum_type,
        abort_date,
        abort_rule_id,
        ..Default::default()
    };
    Ok(S3Response::with_headers(output, headers))
}

/// Whether the caller may go on with an upload: it is judged by what the upload began with.
pub fn check_continuation(call: &Call, name: &UploadName, upload: &Upload) -> S3Result {
    let own = call.headers.iter().filter(|(name, _)| !Facts::is_of_whole_upload(name.as_str()));
    let mut headers: HeaderMap = own.map(|(name, value)| (name.clone(), value.clone())).collect();
    metadata::add_stored(&mut headers, &upload.new.asked);
    let decision = call.ask(&name.name.key).about(Subject::New).with_headers(&headers).require()?;
    if decision.is_guest { check_is_own(call, upload) } else { Ok(()) }
}

fn check_is_own(call: &Call, upload: &Upload) -> S3Result {
    match call.pass.caller().map(|caller| caller.user) == upload.new.initiator {
        true => Ok(()),
        false => Err(error(Code::AccessDenied, "a guest of a bucket can work only on its own uploads")),
    }
}

/// An ACL that lets a guest write does not let it see or abort the uploads of others. A policy can.
async fn check_may_manage(call: &Call<'_>, name: &UploadName) -> S3Result {
    if call.ask(&name.name.key).without_acl().is_allowed() {
        return Ok(());
    }
    check_is_own(call, &call.namespace()?.upload(name, 0, 0).await.s3()?.0)
}

/// How to store a part, and what to checksum it with.
pub async fn continued(call: &Call<'_>, name: &UploadName) -> S3Result<(Draft, Option<master::ChecksumAlgorithm>)> {
    let (upload, _) = call.namespace()?.upload(name, 0, 0).await.s3()?;
    check_continuation(call, name, &upload)?;
    let key = encryption::open(call, upload.new.attributes.encryption(), encryption::OWN).await?;
    Ok((Draft::continuing(upload.new.class, upload.new.owner, key), upload.new.checksum.map(|kind| kind.algorithm)))
}

pub async fn upload_part(call: Call<'_>, input: UploadPartInput) -> Reply<UploadPartOutput> {
    let (name, number) = (upload_name(input.bucket, input.key, &input.upload_id)?, part_number(input.part_number)?);
    let mut payload = Payload::of(input.body, &call)?;
    let (draft, algorithm) = continued(&call, &name).await?;
    algorithm.into_iter().try_for_each(|algorithm| payload.claims.require(algorithm))?;
    let (stored, checksum) = payload.store(&call, &draft).await?;
    let part = call.namespace()?.put_part(&name, number, PartContent::Stored(stored), checksum).await.s3()?;
    let mut headers = HeaderMap::new();
    checksum::add_header(&mut headers, part.checksum.as_ref(), 0);
    encryption::describe(&call, draft.key.as_ref().map(|key| &key.record), &mut headers);
    let output = UploadPartOutput { e_tag: metadata::etag(Etag::of_whole(part.md5)), ..Default::default() };
    Ok(S3Response::with_headers(output, headers))
}

pub async fn list_parts(call: Call<'_>, input: ListPartsInput) -> Reply<ListPartsOutput> {
    let (name, limit) = (upload_name(input.bucket, input.key, &input.upload_id)?, page_size(input.max_parts)?);
    check_may_manage(&call, &name).await?;
    let after = input.part_number_marker.unwrap_or(0).max(0);
    let (upload, mut parts) = call.namespace()?.upload(&name, after as u32, limit + 1).await.s3()?;
    let is_truncated = parts.len() > limit;
    parts.truncate(limit);
    let listed = parts.iter().map(|part| {
        let (e_tag, last_modified) = (metadata::etag(Etag::of_whole(part.md5)), metadata::timestamp(part.modified));
        let (part_number, size) = (Some(part.number as i32), Some(part.size as i64));
        Part { e_tag, last_modified, part_number, size, ..Default::default() }.with(part.checksum.as_ref(), 0)
    });
    let (checksum_algorithm, checksum_type) = describe(upload.new.checksum);
    let (abort_date, abort_rule_id) = abortion(&call, &name.name.key, upload.initiated);
    let Owner { id, display_name } = call.owner(upload.new.initiator.unwrap_or(upload.new.owner)).await?;
    Ok(S3Response::new(ListPartsOutput {
        bucket: Some(name.name.bucket),
        key: xml::unless_unwritable(name.name.key),
        upload_id: Some(input.upload_id),
        checksum_algorithm,
        checksum_type,
        abort_date,
        abort_rule_id,
        initiator: Some(Initiator { id, display_name }),
        owner: Some(call.owner(upload.new.owner).await?),
        storage_class: Some(StorageClass::from_static(metadata::class_name(upload.new.class))),
        is_truncated: Some(is_truncated),
        max_parts: Some(limit as i32),
        part_number_marker: Some(after),
        next_part_number_marker: Some(parts.last().map_or(after, |part| part.number as i32)),
        parts: Some(listed.collect()),
        ..Default::default()
    }))
}

pub async fn abort(call: Call<'_>, input: AbortMultipartUploadInput) -> Reply<AbortMultipartUploadOutput> {
    let name = upload_name(input.bucket, input.key, &input.upload_id)?;
    check_may_manage(&call, &name).await?;
    call.namespace()?.abort_upload(&name).await.s3()?;
    Ok(S3Response::new(AbortMultipartUploadOutput::default()))
}
