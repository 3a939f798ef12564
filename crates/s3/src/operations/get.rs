//! GetObject and HeadObject.

use chunks::{Download, ReadError};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, EXPIRES, IF_RANGE};
use http::{HeaderMap, HeaderValue, Uri};
use http_body::Frame;
use http_body_util::StreamBody;
use master::{ByteRange, MasterError, Name, Object, Reading, Selected, Selection};
use s3s::dto::{self, GetObjectInput, GetObjectOutput, GetObjectTaggingInput, GetObjectTaggingOutput};
use s3s::dto::{HeadObjectInput, HeadObjectOutput};
use s3s::{Body, S3Error, S3ErrorCode as Code, S3Request, S3Response, S3Result};

use super::multipart::part_number;
use super::{Gateway, Reply, Source};
use crate::checksum;
use crate::conditions::{ReadConditions, Verdict};
use crate::error::{IntoS3, OrS3, error};
use crate::metadata::{self, ascii};

struct Ask<'a> {
    source: Source,
    selection: Selection,
    conditions: ReadConditions,
    headers: &'a HeaderMap,
    uri: &'a Uri,
}

/// The inputs of GET and HEAD have the same fields, and no common type.
macro_rules! ask {
    ($gateway:ident, $request:ident) => {{
        let input = $request.input;
        let name = Name { bucket: input.bucket, key: input.key };
        Ask {
            source: $gateway.source(&$request.credentials, name, input.version_id.as_deref())?,
            selection: selection(input.range, input.part_number)?,
            conditions: ReadConditions::of_object(
                &$request.headers,
                [&input.if_modified_since, &input.if_unmodified_since],
            ),
            headers: &$request.headers,
            uri: &$request.uri,
        }
    }};
}

fn selection(range: Option<dto::Range>, part: Option<i32>) -> S3Result<Selection> {
    Ok(match (range, part) {
        (None, None) => Selection::Whole,
        (Some(dto::Range::Int { first, last }), None) => Selection::Range(ByteRange::From { first, last }),
        (Some(dto::Range::Suffix { length }), None) => Selection::Range(ByteRange::Last(length)),
        (None, Some(number)) => Selection::Part(part_number(number)?),
        (Some(_), Some(_)) => return Err(error(Code::InvalidRequest, "give a Range or a partNumber, not both")),
    })
}

fn with_headers(mut error: S3Error, headers: HeaderMap) -> S3Error {
    error.set_headers(headers);
    error
}

impl Ask<'_> {
    async fn answer(mut self, gateway: &Gateway, wants_bytes: bool) -> S3Result<(Selected, HeaderMap)> {
        let namespace = gateway.namespace()?;
        let mut reading =
            namespace.read(&self.source.name, self.source.hidden, self.selection, wants_bytes).await.s3()?;
        if self.is_range_outdated(&reading.object) {
            self.selection = Selection::Whole;
            reading = namespace.read(&self.source.name, self.source.hidden, self.selection, wants_bytes).await.s3()?;
        }
        let Reading { object, selected } = reading;
        let mut headers = metadata::headers(&object);
        match self.conditions.judge(&object.summary) {
            Verdict::Proceed => {}
            Verdict::Failed => return Err(MasterError::PreconditionFailed.into_s3()),
            Verdict::NotModified => {
                let mut kept = metadata::validators(&object.summary);
                kept.extend(
                    [CACHE_CONTROL, EXPIRES].into_iter().filter_map(|name| Some((name.clone(), headers.remove(name)?))),
                );
                return Err(with_headers(Code::NotModified.into(), kept));
            }
        }
        let selected = selected.map_err(|unsatisfiable| {
            let size = (CONTENT_RANGE, ascii(format!("bytes */{}", object.summary.size)));
            with_headers(unsatisfiable.into_s3(), HeaderMap::from_iter([size]))
        })?;
        self.describe(&object, &selected, &mut headers);
        self.override_headers(&mut headers)?;
        Ok((selected, headers))
    }

    /// A download that resumes with `If-Range` must start over if the object has changed.
    fn is_range_outdated(&self, object: &Object) -> bool {
        let is_outdated = |validator| metadata::validators(&object.summary).values().all(|own| own != validator);
        matches!(self.selection, Selection::Range(_)) && self.headers.get(IF_RANGE).is_some_and(is_outdated)
    }

    fn describe(&self, object: &Object, Selected { bytes, checksum, .. }: &Selected, headers: &mut HeaderMap) {
        let parts = object.summary.etag.parts;
        headers.insert(ACCEPT_RANGES, const { HeaderValue::from_static("bytes") });
        headers.insert(CONTENT_LENGTH, (bytes.end - bytes.start).into());
        if self.selection != Selection::Whole && !bytes.is_empty() {
            headers.insert(
                CONTENT_RANGE,
                ascii(format!("bytes {}-{}/{}", bytes.start, bytes.end - 1, object.summary.size)),
            );
        }
        let is_part = matches!(self.selection, Selection::Part(_));
        if is_part && object.is_multipart() {
            headers.insert("x-amz-mp-parts-count", parts.into());
        }
        let is_whole = *bytes == (0..object.summary.size);
        let checksum = if is_part { checksum.as_ref() } else { object.checksum.as_ref().filter(|_| is_whole) };
        if checksum.is_some() && self.headers.get("x-amz-checksum-mode").is_some_and(|mode| mode == "ENABLED") {
            checksum::add_header(headers, checksum, parts);
            checksum::add_type_header(headers, object.checksum.as_ref());
        }
    }

    fn override_headers(&self, headers: &mut HeaderMap) -> S3Result {
        for (parameter, value) in form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()) {
            if let Some(name) =
                metadata::STANDARD_HEADERS.iter().find(|&&name| parameter.strip_prefix("response-") == Some(name))
            {
                let invalid = |_| error(Code::InvalidArgument, format!("{parameter} is not a valid header value"));
                headers.insert(*name, HeaderValue::from_bytes(value.as_bytes()).map_err(invalid)?);
            }
        }
        Ok(())
    }
}

/// The first bytes are read before the status is sent, so that most failures are a 503.
/// A later one breaks the connection short of the Content-Length.
async fn body(mut download: Download, length: u64) -> Result<Body, ReadError> {
    let first = download.next().await?.unwrap_or_default();
    if first.len() as u64 == length {
        return Ok(first.into());
    }
    let rest = stream::try_unfold(download, async |mut download| {
        let next = download.next().await.inspect_err(|error| tracing::warn!("a download broke off: {error}"));
        next.map(|bytes| bytes.map(|bytes| (bytes, download)))
    });
    Ok(Body::http_body_unsync(StreamBody::new(stream::iter([Ok(first)]).chain(rest).map_ok(Frame::data))))
}

pub async fn get(gateway: &Gateway, request: S3Request<GetObjectInput>) -> Reply<GetObjectOutput> {
    let (selected, headers) = ask!(gateway, request).answer(gateway, true).await?;
    let download = gateway.store()?.chunks.download(selected.pieces, selected.pin).s3()?;
    let body = body(download, selected.bytes.end - selected.bytes.start).await.s3()?;
    Ok(S3Response::with_headers(GetObjectOutput { body: Some(body.into()), ..Default::default() }, headers))
}

pub async fn head(gateway: &Gateway, request: S3Request<HeadObjectInput>) -> Reply<HeadObjectOutput> {
    let (_, headers) = ask!(gateway, request).answer(gateway, false).await?;
    Ok(S3Response::with_headers(HeadObjectOutput::default(), headers))
}

/// No object has tags. aws-cli asks before it copies a large one.
pub async fn tags(gateway: &Gateway, request: S3Request<GetObjectTaggingInput>) -> Reply<GetObjectTaggingOutput> {
    let GetObjectTaggingInput { bucket, key, version_id, .. } = request.input;
    let Source { name, hidden } = gateway.source(&request.credentials, Name { bucket, key }, version_id.as_deref())?;
    gateway.namespace()?.read(&name, hidden, Selection::Whole, false).await.s3()?;
    Ok(S3Response::new(GetObjectTaggingOutput::default()))
}
