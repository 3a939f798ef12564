//! GetObject and HeadObject.

use access::Action;
use chunks::{Download, ReadError};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, EXPIRES, IF_RANGE};
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::StreamBody;
use master::{ByteRange, MasterError, Object, Reading, Selected, Selection, Which};
use s3s::dto::{self, GetObjectInput, GetObjectOutput, HeadObjectInput, HeadObjectOutput};
use s3s::{Body, S3Error, S3ErrorCode as Code, S3Response, S3Result};

use super::draft::add_expiry;
use super::multipart::part_number;
use super::{Call, Reply, Source};
use crate::conditions::{ReadConditions, Verdict};
use crate::encryption::{self, ObjectKey};
use crate::error::{IntoS3, OrS3, error};
use crate::metadata::{self, ascii};
use crate::{checksum, retention};

struct Read<'a> {
    call: &'a Call<'a>,
    source: Source,
    selection: Selection,
    conditions: ReadConditions,
}

/// Bytes that have been found, and the key to them.
pub type Located<'a> = (Selected, Option<&'a ObjectKey>);

/// The inputs of GET and HEAD have the same fields, and no common type.
macro_rules! read {
    ($call:ident, $input:ident) => {
        Read {
            call: &$call,
            source: $call.target($input.key, $input.version_id.as_deref())?,
            selection: selection($input.range, $input.part_number)?,
            conditions: ReadConditions::of_object(
                &$call.headers,
                [&$input.if_modified_since, &$input.if_unmodified_since],
            ),
        }
    };
}

pub fn selection(range: Option<dto::Range>, part: Option<i32>) -> S3Result<Selection> {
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

impl Read<'_> {
    async fn answer(mut self, wants_bytes: bool) -> S3Result<(Selected, Option<ObjectKey>, HeaderMap)> {
        let call = self.call;
        let mut reading = call.read(&self.source, self.selection, wants_bytes).await?;
        if self.is_range_outdated(&reading.object) {
            self.selection = Selection::Whole;
            reading = call.read(&self.source, self.selection, wants_bytes).await?;
        }
        let Reading { object, selected } = reading;
        encryption::check_read(&call.headers)?;
        let key = encryption::open(call, object.attributes.encryption(), encryption::OWN).await?;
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
        self.describe_features(&object, &mut headers);
        self.override_headers(&mut headers)?;
        Ok((selected, key, headers))
    }

    /// A download that resumes with `If-Range` must start over if the object has changed.
    fn is_range_outdated(&self, object: &Object) -> bool {
        let is_outdated = |validator| metadata::validators(&object.summary).values().all(|own| own != validator);
        matches!(self.selection, Selection::Range(_)) && self.call.headers.get(IF_RANGE).is_some_and(is_outdated)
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
        if checksum.is_some() && self.call.headers.get("x-amz-checksum-mode").is_some_and(|mode| mode == "ENABLED") {
            checksum::add_header(headers, checksum, parts);
            checksum::add_type_header(headers, object.checksum.as_ref());
        }
    }

    /// Tags and locks are shown only to those who could ask for them.
    fn describe_features(&self, object: &Object, headers: &mut HeaderMap) {
        let (Self { call, source, .. }, Object { summary, attributes, .. }) = (self, object);
        let may = |action: Action| {
            let action = if source.which == Which::Current { action } else { action.of_version() };
            source.ask(call).about(object.subject()).to(action).is_allowed()
        };
        source.version(summary).inspect(|&id| metadata::add_version(headers, id));
        encryption::describe(call, attributes.encryption(), headers);
        if source.which == Which::Current {
            add_expiry(call, &source.name.key, summary, attributes, headers);
        }
        if let Some(tags) = attributes.tags().filter(|tags| !tags.is_empty() && may(Action::GetObjectTagging)) {
            headers.insert("x-amz-tagging-count", tags.len().into());
        }
        attributes
            .retention()
            .filter(|_| may(Action::GetObjectRetention))
            .inspect(|own| metadata::add_retention(headers, own));
        if let Some(&is_on) = attributes.legal_hold().filter(|_| may(Action::GetObjectLegalHold)) {
            headers.insert(retention::HOLD, HeaderValue::from_static(retention::hold_name(is_on)));
        }
    }

    fn override_headers(&self, headers: &mut HeaderMap) -> S3Result {
        for (parameter, value) in form_urlencoded::parse(self.call.query().as_bytes()) {
            if let Some(name) =
                metadata::STANDARD_HEADERS.iter().find(|&&name| parameter.strip_prefix("response-") == Some(name))
            {
                // Or anyone could have a public object rendered as a page.
                if self.call.pass.caller().is_none() {
                    return Err(error(Code::InvalidRequest, format!("{parameter} needs a signed request")));
                }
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

pub fn download(call: &Call, (selected, key): Located) -> S3Result<Download> {
    let mut download = call.gateway.store()?.chunks.download(selected.pieces, selected.pin).s3()?;
    key.inspect(|key| download.decrypt(key.cipher(), selected.extents.iter().map(|&(_, extent)| extent)));
    Ok(download)
}

pub async fn get(call: Call<'_>, input: GetObjectInput) -> Reply<GetObjectOutput> {
    let (selected, key, headers) = read!(call, input).answer(true).await?;
    let length = selected.bytes.end - selected.bytes.start;
    let body = body(download(&call, (selected, key.as_ref()))?, length).await.s3()?;
    Ok(S3Response::with_headers(GetObjectOutput { body: Some(body.into()), ..Default::default() }, headers))
}

pub async fn head(call: Call<'_>, input: HeadObjectInput) -> Reply<HeadObjectOutput> {
    let (.., headers) = read!(call, input).answer(false).await?;
    Ok(S3Response::with_headers(HeadObjectOutput::default(), headers))
}
