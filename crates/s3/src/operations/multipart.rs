//! Multipart uploads, up to their completion.

use http::HeaderMap;
use master::{ChecksumKind, Etag, MasterError, Name, ObjectId, PartContent, UploadName};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Request, S3Response, S3Result};

use super::list::page_size;
use super::put::Payload;
use super::{Gateway, Reply};
use crate::checksum::{self, ChecksumFields};
use crate::error::{OrS3, error};
use crate::{limits, metadata, xml};

pub fn upload_id(id: ObjectId) -> String {
    format!("{:016x}", id.0)
}

pub fn parse_upload_id(text: &str) -> Option<ObjectId> {
    u64::from_str_radix(text, 16).ok().map(ObjectId)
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

pub async fn create(
    gateway: &Gateway,
    request: S3Request<CreateMultipartUploadInput>,
) -> Reply<CreateMultipartUploadOutput> {
    let input = request.input;
    let (name, class) =
        (Name { bucket: input.bucket, key: input.key }, metadata::storage_class(input.storage_class.as_ref())?);
    let algorithm = input.checksum_algorithm.as_ref().map(ChecksumAlgorithm::as_str);
    let kind = checksum::kind_of_upload(algorithm, input.checksum_type.as_ref().map(ChecksumType::as_str))?;
    let id =
        gateway.namespace()?.begin_upload(&name, class, kind, metadata::attributes(&request.headers)?).await.s3()?;
    let (checksum_algorithm, checksum_type) = describe(kind);
    Ok(S3Response::new(CreateMultipartUploadOutput {
        bucket: Some(name.bucket),
        key: xml::unless_unwritable(name.key),
        upload_id: Some(upload_id(id)),
        checksum_algorithm,
        checksum_type,
        ..Default::default()
    }))
}

pub async fn upload_part(gateway: &Gateway, request: S3Request<UploadPartInput>) -> Reply<UploadPartOutput> {
    let input = request.input;
    let (name, number) = (upload_name(input.bucket, input.key, &input.upload_id)?, part_number(input.part_number)?);
    let mut payload = Payload::of(input.body, &request.headers, request.trailing_headers)?;
    let namespace = gateway.namespace()?;
    let (upload, _) = namespace.upload(&name, 0, 0).await.s3()?;
    upload.checksum.iter().try_for_each(|kind| payload.claims.require(kind.algorithm))?;
    let (stored, checksum) = payload.store(gateway, &name.name.bucket, upload.class).await?;
    let part = namespace.put_part(&name, number, PartContent::Stored(stored), checksum).await.s3()?;
    let mut headers = HeaderMap::new();
    checksum::add_header(&mut headers, part.checksum.as_ref(), 0);
    let output = UploadPartOutput { e_tag: metadata::etag(Etag::of_whole(part.md5)), ..Default::default() };
    Ok(S3Response::with_headers(output, headers))
}

pub async fn list_parts(gateway: &Gateway, request: S3Request<ListPartsInput>) -> Reply<ListPartsOutput> {
    let input = request.input;
    let (name, limit) = (upload_name(input.bucket, input.key, &input.upload_id)?, page_size(input.max_parts)?);
    let after = input.part_number_marker.unwrap_or(0).max(0);
    let (upload, mut parts) = gateway.namespace()?.upload(&name, after as u32, limit + 1).await.s3()?;
    let is_truncated = parts.len() > limit;
    parts.truncate(limit);
    let listed = parts.iter().map(|part| {
        let (e_tag, last_modified) = (metadata::etag(Etag::of_whole(part.md5)), metadata::timestamp(part.modified));
        let (part_number, size) = (Some(part.number as i32), Some(part.size as i64));
        Part { e_tag, last_modified, part_number, size, ..Default::default() }.with(part.checksum.as_ref(), 0)
    });
    let (checksum_algorithm, checksum_type) = describe(upload.checksum);
    Ok(S3Response::new(ListPartsOutput {
        bucket: Some(name.name.bucket),
        key: xml::unless_unwritable(name.name.key),
        upload_id: Some(input.upload_id),
        checksum_algorithm,
        checksum_type,
        initiator: gateway.owner().map(|Owner { id, display_name }| Initiator { id, display_name }),
        owner: gateway.owner(),
        storage_class: Some(StorageClass::from_static(metadata::class_name(upload.class))),
        is_truncated: Some(is_truncated),
        max_parts: Some(limit as i32),
        part_number_marker: Some(after),
        next_part_number_marker: Some(parts.last().map_or(after, |part| part.number as i32)),
        parts: Some(listed.collect()),
        ..Default::default()
    }))
}

pub async fn abort(
    gateway: &Gateway,
    request: S3Request<AbortMultipartUploadInput>,
) -> Reply<AbortMultipartUploadOutput> {
    let name = upload_name(request.input.bucket, request.input.key, &request.input.upload_id)?;
    gateway.namespace()?.abort_upload(&name).await.s3()?;
    Ok(S3Response::new(AbortMultipartUploadOutput::default()))
}
