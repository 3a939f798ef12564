//! CopyObject and UploadPartCopy. They share the source's bytes when those are protected well enough.

use access::{Action, Subject};
use chunks::{Piece, Stored, Upload};
use erasure::Protection;
use http::HeaderMap;
use master::{
    Attribute, AttributeKind, ByteRange, Checksum, ChecksumAlgorithm, Event, MasterError, Name, Object, Opened,
    PartContent, Selected, Selection, Which,
};
use md5_many::Md5State;
use s3s::dto::{self, CopyObjectInput, CopyObjectOutput, CopyObjectResult, CopyPartResult};
use s3s::dto::{UploadPartCopyInput, UploadPartCopyOutput};
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::draft::describe_written;
use super::get::{Located, download};
use super::multipart::{continued, part_number, upload_name};
use super::put::check_upload_size;
use super::{Call, Draft, Reply, Source};
use crate::checksum::{self, ChecksumFields, Hasher};
use crate::conditions::{self, ReadConditions, Verdict};
use crate::encryption::{self, ObjectKey, Wish};
use crate::error::{IntoS3, OrS3, error, not_implemented};
use crate::{metadata, tags};

/// The source may be replaced between reading it and committing the copy.
const ATTEMPTS: usize = 8;
/// More would let copies of copies grow a record without bound, so their bytes are written anew.
const MOST_SHARED_EXTENTS_IN_A_PART: usize = 64;

async fn source(call: &Call<'_>, source: &dto::CopySource) -> S3Result<Source> {
    let dto::CopySource::Bucket { bucket, key, version_id } = source else {
        return Err(not_implemented("copying from an access point"));
    };
    let bucket = call.pass.directory.bucket(bucket).await.s3()?;
    call.pass.check_expected_owner(&bucket, &call.headers, "x-amz-source-expected-bucket-owner").await?;
    call.source(bucket, key.to_string(), version_id.as_deref(), Action::GetObject)
}

impl Source {
    fn as_read(&self, object: &Object) -> master::CopySource {
        master::CopySource { name: self.name.clone(), which: self.which, id: object.id, size: object.summary.size }
    }

    fn version_text(&self, object: &Object) -> Option<String> {
        self.version(&object.summary).map(|id| id.to_string())
    }
}

async fn read_source(
    call: &Call<'_>,
    source: &Source,
    selection: Selection,
    conditions: &ReadConditions,
) -> S3Result<(Object, Selected, Option<ObjectKey>)> {
    let reading = call.read(source, selection, true).await?;
    let key = encryption::open(call, reading.object.attributes.encryption(), encryption::OF_SOURCE).await?;
    if conditions.judge(&reading.object.summary) != Verdict::Proceed {
        return Err(MasterError::PreconditionFailed.into_s3());
    }
    Ok((reading.object, reading.selected.s3()?, key))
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
    call: &Call<'_>,
    source: Located<'_>,
    algorithm: Option<ChecksumAlgorithm>,
    mut sink: Sink<'_>,
) -> S3Result<Option<Checksum>> {
    let mut download = download(call, source)?;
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
    call: &Call<'_>,
    source: Located<'_>,
    draft: &Draft,
    algorithm: Option<ChecksumAlgorithm>,
) -> S3Result<(Stored, Option<Checksum>)> {
    let mut upload = draft.begin(call, source.0.bytes.end - source.0.bytes.start).await?;
    let checksum = pour(call, source, algorithm, Sink::Upload(&mut upload)).await?;
    Ok((draft.finish(upload.finish().await.s3()?), checksum))
}

fn replaces(headers: &HeaderMap, directive: &str) -> S3Result<bool> {
    match metadata::text_of(headers, directive)? {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(error(Code::InvalidArgument, format!("{directive} is COPY or REPLACE"))),
    }
}

/// Gives the copy its source's tags. That takes the right to read them, and to write just those.
fn carry_tags(call: &Call, from: &Source, source: &Object, to: &Name, draft: &mut Draft) -> S3Result {
    let (tags, mut headers) = (source.attributes.tags().cloned().unwrap_or_default(), call.headers.clone());
    headers.insert(tags::HEADER, tags::as_header(&tags));
    let ask = call.ask(&to.key).about(Subject::New).with_headers(&headers);
    ask.require()?;
    draft.attributes.clear(AttributeKind::Tags);
    if !tags.is_empty() {
        let reading =
            if from.which == Which::Current { Action::GetObjectTagging } else { Action::GetObjectVersionTagging };
        from.ask(call).about(source.subject()).to(reading).require()?;
        ask.to(Action::PutObjectTagging).require()?;
        draft.attributes.set(Attribute::Tags(tags));
    }
    Ok(())
}

/// The key with which a copy can keep its source's bytes as they are; `None` if there is none.
async fn shared_key(
    call: &Call<'_>,
    wish: Option<&Wish>,
    old: Option<&ObjectKey>,
) -> S3Result<Option<Option<ObjectKey>>> {
    Ok(match (wish, old) {
        (None, None) => Some(None),
        (Some(wish), Some(old)) => wish.rewrap(call, old).await?.map(Some),
        _ => None,
    })
}

pub async fn object(call: Call<'_>, input: CopyObjectInput) -> Reply<CopyObjectOutput> {
    let (call, headers) = (&call, &call.headers);
    let (from, to) = (source(call, &input.copy_source).await?, Name { bucket: input.bucket, key: input.key });
    let since = [&input.copy_source_if_modified_since, &input.copy_source_if_unmodified_since];
    let (source_conditions, when) = (ReadConditions::of_copy_source(headers, since), conditions::of_write(headers));
    let algorithm = input.checksum_algorithm.map(|asked| checksum::named(asked.as_str())).transpose()?;
    let (new_metadata, new_tags) =
        (replaces(headers, "x-amz-metadata-directive")?, replaces(headers, "x-amz-tagging-directive")?);
    let (wish, namespace) = (Wish::of(call)?, call.namespace()?);
    let changes = new_metadata || new_tags || input.storage_class.is_some() || algorithm.is_some() || wish.is_some();
    for _ in 0..ATTEMPTS {
        let mut draft = Draft::without_key(call, &to.key).await?;
        let protection = namespace.protection(&to.bucket, draft.class).await.s3()?;
        let (source, bytes, old_key) = read_source(call, &from, Selection::Whole, &source_conditions).await?;
        if from.name == to && from.which == Which::Current && !changes && old_key.is_none() {
            let message = "a copy onto itself must change the metadata, tags, storage class, checksum or encryption";
            return Err(error(Code::InvalidRequest, message));
        }
        if !new_metadata {
            draft.attributes.clear(AttributeKind::Headers);
            draft.attributes.extend(source.attributes.headers().cloned().map(Attribute::Headers));
        }
        if !new_tags {
            carry_tags(call, &from, &source, &to, &mut draft)?;
        }
        let has = source.checksum.as_ref().map(|checksum| checksum.kind.algorithm);
        let is_fit = can_share(call.gateway.store()?, &bytes.pieces, protection)
            && algorithm.is_none_or(|asked| Some(asked) == has);
        let (stored, checksum) = match shared_key(call, wish.as_ref(), old_key.as_ref()).await?.filter(|_| is_fit) {
            Some(key) => {
                draft.key = key;
                (None, source.checksum.clone())
            }
            None => {
                draft.key = encryption::new_key(call).await?;
                let (stored, checksum) = rewrite(call, (bytes, old_key.as_ref()), &draft, algorithm.or(has)).await?;
                (Some(stored), checksum)
            }
        };
        let (new, shown) = draft.into_object(checksum.clone(), Event::Copied);
        let outcome = match stored {
            Some(stored) => namespace.put(&to, new, stored, &when, call.author()).await,
            None => namespace.copy(&from.as_read(&source), &to, new, &when, call.author()).await,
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
            let copy_source_version_id = from.version_text(&source);
            let mut response =
                S3Response::new(CopyObjectOutput { copy_object_result, copy_source_version_id, ..Default::default() });
            describe_written(call, &to.key, &summary, &shown, &mut response.headers);
            return Ok(response);
        }
    }
    Err(MasterError::Changed.into_s3())
}

pub fn source_range(header: Option<&str>) -> S3Result<Option<(u64, u64)>> {
    match header.map(dto::Range::parse) {
        None => Ok(None),
        Some(Ok(dto::Range::Int { first, last: Some(last) })) => Ok(Some((first, last))),
        Some(_) => Err(error(Code::InvalidArgument, "x-amz-copy-source-range has the form bytes=first-last")),
    }
}

pub async fn part(call: Call<'_>, input: UploadPartCopyInput) -> Reply<UploadPartCopyOutput> {
    let (call, to) = (&call, upload_name(input.bucket, input.key, &input.upload_id)?);
    let (draft, algorithm) = continued(call, &to).await?;
    let (from, number) = (source(call, &input.copy_source).await?, part_number(input.part_number)?);
    let since = [&input.copy_source_if_modified_since, &input.copy_source_if_unmodified_since];
    let source_conditions = ReadConditions::of_copy_source(&call.headers, since);
    let range = source_range(input.copy_source_range.as_deref())?;
    let selection =
        range.map_or(Selection::Whole, |(first, last)| Selection::Range(ByteRange::From { first, last: Some(last) }));
    let namespace = call.namespace()?;
    let protection = namespace.protection(&to.name.bucket, draft.class).await.s3()?;
    for _ in 0..ATTEMPTS {
        let (source, bytes, key) = read_source(call, &from, selection, &source_conditions).await?;
        if range.is_some_and(|(_, last)| last >= source.summary.size) {
            return Err(master::Unsatisfiable::Range.into_s3());
        }
        check_upload_size(bytes.bytes.end - bytes.bytes.start)?;
        let (content, checksum) = if key.is_none()
            && draft.key.is_none()
            && can_share(call.gateway.store()?, &bytes.pieces, protection)
            && bytes.extents.len() <= MOST_SHARED_EXTENTS_IN_A_PART
        {
            // A part's ETag is the MD5 of its bytes, so they are read even though they are not written.
            let (extents, mut md5) = (bytes.extents.iter().map(|&(_, extent)| extent).collect(), Md5State::new());
            let checksum = pour(call, (bytes, None), algorithm, Sink::Md5(&mut md5)).await?;
            let source = from.as_read(&source);
            (PartContent::Shared { source, extents, md5: md5.finalize() }, checksum)
        } else {
            let (stored, checksum) = rewrite(call, (bytes, key.as_ref()), &draft, algorithm).await?;
            (PartContent::Stored(stored), checksum)
        };
        let outcome = namespace.put_part(&to, number, content, checksum).await;
        if outcome != Err(MasterError::Changed) {
            let part = outcome.s3()?;
            let (e_tag, last_modified) =
                (metadata::etag(master::Etag::of_whole(part.md5)), metadata::timestamp(part.modified));
            let result = CopyPartResult { e_tag, last_modified, ..Default::default() }.with(part.checksum.as_ref(), 0);
            let (copy_part_result, copy_source_version_id) = (Some(result), from.version_text(&source));
            let mut response = S3Response::new(UploadPartCopyOutput {
                copy_part_result,
                copy_source_version_id,
                ..Default::default()
            });
            encryption::describe(call, draft.key.as_ref().map(|key| &key.record), &mut response.headers);
            return Ok(response);
        }
    }
    Err(MasterError::Changed.into_s3())
}
