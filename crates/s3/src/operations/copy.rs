//! CopyObject and UploadPartCopy. They share the source's bytes when those are protected well enough.

use chunks::{Piece, Stored, Upload};
use erasure::Protection;
use master::{
    ByteRange, Checksum, ChecksumAlgorithm, MasterError, Name, NewObject, Object, Opened, PartContent, Selected,
    Selection,
};
use md5_many::Md5State;
use s3s::auth::Credentials;
use s3s::dto::{self, CopyObjectInput, CopyObjectOutput, CopyObjectResult, CopyPartResult, MetadataDirective};
use s3s::dto::{UploadPartCopyInput, UploadPartCopyOutput};
use s3s::{S3ErrorCode as Code, S3Request, S3Response, S3Result};

use super::multipart::{part_number, upload_name};
use super::put::check_upload_size;
use super::{Gateway, Reply, Source};
use crate::checksum::{self, ChecksumFields, Hasher};
use crate::conditions::{self, ReadConditions, Verdict};
use crate::error::{IntoS3, OrS3, error, not_implemented};
use crate::metadata;

/// The source may be replaced between reading it and committing the copy.
const ATTEMPTS: usize = 8;
/// More would let copies of copies grow a record without bound, so their bytes are written anew.
const MOST_SHARED_EXTENTS_IN_A_PART: usize = 64;

fn source(gateway: &Gateway, caller: &Option<Credentials>, source: &dto::CopySource) -> S3Result<Source> {
    match source {
        dto::CopySource::Bucket { bucket, key, version_id } => {
            gateway.source(caller, Name { bucket: bucket.to_string(), key: key.to_string() }, version_id.as_deref())
        }
        _ => Err(not_implemented("copying from an access point")),
    }
}

impl Source {
    fn as_read(&self, object: &Object) -> master::CopySource {
        master::CopySource { name: self.name.clone(), hidden: self.hidden, id: object.id, size: object.summary.size }
    }
}

async fn read_source(
    gateway: &Gateway,
    Source { name, hidden }: &Source,
    selection: Selection,
    conditions: &ReadConditions,
) -> S3Result<(Object, Selected)> {
    let reading = gateway.namespace()?.read(name, *hidden, selection, true).await.s3()?;
    if conditions.judge(&reading.object.summary) != Verdict::Proceed {
        return Err(MasterError::PreconditionFailed.into_s3());
    }
    Ok((reading.object, reading.selected.s3()?))
}

/// If it seems unreadable the bytes are copied, which fails where sharing them would not.
fn can_share(store: &Opened, pieces: &[Piece], wanted: Protection) -> bool {
    pieces.iter().all(|piece| wanted.is_met_by(piece.chunk.configured) && store.chunks.seems_readable(piece))
}

enum Sink<'a> {
    Upload(&'a mut Upload),
    Md5(&'a mut Md5State),
}

/// Reads `source` into `sink`, and returns the checksum of its bytes.
async fn pour(
    gateway: &Gateway,
    source: Selected,
    algorithm: Option<ChecksumAlgorithm>,
    mut sink: Sink<'_>,
) -> S3Result<Option<Checksum>> {
    let mut download = gateway.store()?.chunks.download(source.pieces, source.pin).s3()?;
    let mut hasher = algorithm.map(Hasher::new);
    while let Some(bytes) = download.next().await.s3()? {
        hasher.iter_mut().for_each(|hasher| hasher.update(&bytes));
        match &mut sink {
            Sink::Upload(upload) => upload.write(&bytes).await.s3()?,
            Sink::Md5(md5) => md5.update(&bytes),
        }
    }
    Ok(hasher.map(Hasher::finish))
}

pub async fn rewrite(
    gateway: &Gateway,
    source: Selected,
    protection: Protection,
    algorithm: Option<ChecksumAlgorithm>,
) -> S3Result<(Stored, Option<Checksum>)> {
    let mut upload = gateway.store()?.chunks.upload(protection, source.bytes.end - source.bytes.start);
    let checksum = pour(gateway, source, algorithm, Sink::Upload(&mut upload)).await?;
    Ok((upload.finish().await.s3()?, checksum))
}

pub async fn object(gateway: &Gateway, request: S3Request<CopyObjectInput>) -> Reply<CopyObjectOutput> {
    let (input, headers) = (request.input, &request.headers);
    let (from, to) =
        (source(gateway, &request.credentials, &input.copy_source)?, Name { bucket: input.bucket, key: input.key });
    let since = [&input.copy_source_if_modified_since, &input.copy_source_if_unmodified_since];
    let (source_conditions, when) = (ReadConditions::of_copy_source(headers, since), conditions::of_write(headers));
    let class = metadata::storage_class(input.storage_class.as_ref())?;
    let algorithm = input.checksum_algorithm.map(|asked| checksum::named(asked.as_str())).transpose()?;
    let attributes = match input.metadata_directive.as_ref().map(MetadataDirective::as_str) {
        None | Some(MetadataDirective::COPY) => None,
        Some(MetadataDirective::REPLACE) => Some(metadata::attributes(headers)?),
        Some(_) => return Err(error(Code::InvalidArgument, "x-amz-metadata-directive is COPY or REPLACE")),
    };
    let is_onto_itself = from.name == to && from.hidden.is_none();
    if is_onto_itself && attributes.is_none() && input.storage_class.is_none() && algorithm.is_none() {
        return Err(error(
            Code::InvalidRequest,
            "a copy onto itself must change the metadata, storage class or checksum",
        ));
    }
    let namespace = gateway.namespace()?;
    let protection = namespace.protection(&to.bucket, class).await.s3()?;
    for _ in 0..ATTEMPTS {
        let (source, bytes) = read_source(gateway, &from, Selection::Whole, &source_conditions).await?;
        let as_read = from.as_read(&source);
        let attributes = attributes.clone().unwrap_or(source.attributes);
        let has = source.checksum.as_ref().map(|checksum| checksum.kind.algorithm);
        let (outcome, checksum) = if can_share(gateway.store()?, &bytes.pieces, protection)
            && algorithm.is_none_or(|asked| Some(asked) == has)
        {
            let new = NewObject { class, checksum: source.checksum.clone(), attributes };
            (namespace.copy(&as_read, &to, new, &when).await, source.checksum)
        } else {
            let (stored, checksum) = rewrite(gateway, bytes, protection, algorithm.or(has)).await?;
            (
                namespace.put(&to, NewObject { class, checksum: checksum.clone(), attributes }, stored, &when).await,
                checksum,
            )
        };
        if outcome != Err(MasterError::Changed) {
            let summary = outcome.s3()?;
            let result = CopyObjectResult {
                e_tag: metadata::etag(summary.etag),
                last_modified: metadata::timestamp(summary.modified),
                checksum_type: checksum
                    .as_ref()
                    .map(|own| dto::ChecksumType::from_static(checksum::type_name(own.kind))),
                ..Default::default()
            };
            let copy_object_result = Some(result.with(checksum.as_ref(), summary.etag.parts));
            return Ok(S3Response::new(CopyObjectOutput { copy_object_result, ..Default::default() }));
        }
    }
    Err(MasterError::Changed.into_s3())
}

fn source_range(header: Option<&str>) -> S3Result<Option<(u64, u64)>> {
    match header.map(dto::Range::parse) {
        None => Ok(None),
        Some(Ok(dto::Range::Int { first, last: Some(last) })) => Ok(Some((first, last))),
        Some(_) => Err(error(Code::InvalidArgument, "x-amz-copy-source-range has the form bytes=first-last")),
    }
}

pub async fn part(gateway: &Gateway, request: S3Request<UploadPartCopyInput>) -> Reply<UploadPartCopyOutput> {
    let input = request.input;
    let (from, number) = (source(gateway, &request.credentials, &input.copy_source)?, part_number(input.part_number)?);
    let since = [&input.copy_source_if_modified_since, &input.copy_source_if_unmodified_since];
    let source_conditions = ReadConditions::of_copy_source(&request.headers, since);
    let range = source_range(input.copy_source_range.as_deref())?;
    let selection =
        range.map_or(Selection::Whole, |(first, last)| Selection::Range(ByteRange::From { first, last: Some(last) }));
    let (namespace, to) = (gateway.namespace()?, upload_name(input.bucket, input.key, &input.upload_id)?);
    let (upload, _) = namespace.upload(&to, 0, 0).await.s3()?;
    let algorithm = upload.checksum.map(|kind| kind.algorithm);
    let protection = namespace.protection(&to.name.bucket, upload.class).await.s3()?;
    for _ in 0..ATTEMPTS {
        let (source, bytes) = read_source(gateway, &from, selection, &source_conditions).await?;
        if range.is_some_and(|(_, last)| last >= source.summary.size) {
            return Err(master::Unsatisfiable::Range.into_s3());
        }
        check_upload_size(bytes.bytes.end - bytes.bytes.start)?;
        let (content, checksum) = if can_share(gateway.store()?, &bytes.pieces, protection)
            && bytes.extents.len() <= MOST_SHARED_EXTENTS_IN_A_PART
        {
            // A part's ETag is the MD5 of its bytes, so they are read even though they are not written.
            let (extents, mut md5) = (bytes.extents.iter().map(|&(_, extent)| extent).collect(), Md5State::new());
            let checksum = pour(gateway, bytes, algorithm, Sink::Md5(&mut md5)).await?;
            let source = from.as_read(&source);
            (PartContent::Shared { source, extents, md5: md5.finalize() }, checksum)
        } else {
            let (stored, checksum) = rewrite(gateway, bytes, protection, algorithm).await?;
            (PartContent::Stored(stored), checksum)
        };
        let outcome = namespace.put_part(&to, number, content, checksum).await;
        if outcome != Err(MasterError::Changed) {
            let part = outcome.s3()?;
            let (e_tag, last_modified) =
                (metadata::etag(master::Etag::of_whole(part.md5)), metadata::timestamp(part.modified));
            let result = CopyPartResult { e_tag, last_modified, ..Default::default() }.with(part.checksum.as_ref(), 0);
            return Ok(S3Response::new(UploadPartCopyOutput { copy_part_result: Some(result), ..Default::default() }));
        }
    }
    Err(MasterError::Changed.into_s3())
}
