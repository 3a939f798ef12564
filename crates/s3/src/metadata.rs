//! The headers that are stored with an object and come back with it.

use std::time::SystemTime;

use http::header::{CONTENT_TYPE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue};
use master::{Attribute, Etag, Header, Object, Retention, StorageClass, Summary, VersionId};
use s3s::{S3ErrorCode as Code, S3Result, dto};

use crate::error::error;
use crate::{limits, retention};

const USER_PREFIX: &str = "x-amz-meta-";
pub const STANDARD_HEADERS: [&str; 6] =
    ["cache-control", "content-disposition", "content-encoding", "content-language", "content-type", "expires"];

/// A header that is given twice could be judged by one value and carried out by the other.
pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> S3Result<Option<&'a str>> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    let text = str::from_utf8(value.as_bytes()).ok().filter(|_| values.next().is_none());
    text.map(Some).ok_or_else(|| error(Code::InvalidArgument, format!("{name} must be given once, in UTF-8")))
}

pub fn stored_headers(headers: &HeaderMap) -> S3Result<Option<Attribute>> {
    let (mut stored, mut user_bytes, mut bytes) = (Vec::new(), 0, 0);
    for (name, value) in headers {
        let (name, mut value) = (name.as_str(), value.as_bytes());
        let payload_codings;
        if let Some(user_name) = name.strip_prefix(USER_PREFIX) {
            user_bytes += user_name.len() + value.len();
        } else {
            if name == "content-encoding" {
                payload_codings = without_aws_chunked(value);
                value = payload_codings.trim_ascii();
            }
            if !STANDARD_HEADERS.contains(&name) || value.is_empty() {
                continue;
            }
        }
        bytes += name.len() + value.len();
        stored.push(Header { name: name.into(), value: value.into() });
    }
    if user_bytes > limits::USER_METADATA_BYTES || bytes > limits::METADATA_BYTES {
        let (user, all) = (limits::USER_METADATA_BYTES, limits::METADATA_BYTES);
        let message = format!("an object has at most {user} bytes of user metadata, and {all} bytes of stored headers");
        return Err(error(Code::MetadataTooLarge, message));
    }
    Ok((!stored.is_empty()).then_some(Attribute::Headers(stored)))
}

pub fn is_users(Header { name, .. }: &Header) -> bool {
    name.starts_with(USER_PREFIX)
}

/// `aws-chunked` describes the transfer, not the object.
fn without_aws_chunked(codings: &[u8]) -> Vec<u8> {
    let kept = codings.split(|&byte| byte == b',').filter(|one| !one.trim_ascii().eq_ignore_ascii_case(b"aws-chunked"));
    kept.collect::<Vec<_>>().join(&b',')
}

pub fn storage_class(headers: &HeaderMap) -> S3Result<Option<StorageClass>> {
    match text_of(headers, "x-amz-storage-class")? {
        None | Some("") => Ok(None),
        Some(dto::StorageClass::STANDARD) => Ok(Some(StorageClass::Standard)),
        Some(dto::StorageClass::REDUCED_REDUNDANCY) => Ok(Some(StorageClass::Reduced)),
        Some(other) => Err(error(
            Code::InvalidStorageClass,
            format!("the storage class is STANDARD or REDUCED_REDUNDANCY, not {other:?}"),
        )),
    }
}

pub fn class_name(class: StorageClass) -> &'static str {
    match class {
        StorageClass::Standard => dto::StorageClass::STANDARD,
        StorageClass::Reduced => dto::StorageClass::REDUCED_REDUNDANCY,
    }
}

pub fn etag(etag: Etag) -> Option<dto::ETag> {
    Some(dto::ETag::Strong(etag.to_string()))
}

/// Whole seconds, so that listings agree with `Last-Modified`.
pub fn timestamp(time: seams::Timestamp) -> Option<dto::Timestamp> {
    Some(SystemTime::from(seams::Timestamp::from_millis(time.millis() / 1000 * 1000)).into())
}

pub fn ascii(text: String) -> HeaderValue {
    text.try_into().expect("made of printable ASCII")
}

pub fn validators(summary: &Summary) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(8);
    headers.insert(ETAG, ascii(format!("\"{}\"", summary.etag)));
    headers.insert(LAST_MODIFIED, ascii(httpdate::fmt_http_date(summary.modified.into())));
    headers
}

pub fn add_stored(headers: &mut HeaderMap, stored: &[Header]) {
    for Header { name, value } in stored {
        // Both were parsed as such when they came.
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value)) {
            headers.append(name, value);
        }
    }
}

pub fn add_version(headers: &mut HeaderMap, version: VersionId) {
    headers.insert("x-amz-version-id", ascii(version.to_string()));
}

pub fn add_retention(headers: &mut HeaderMap, own: &Retention) {
    headers.insert(retention::MODE, HeaderValue::from_static(retention::mode_name(own.mode)));
    headers.insert(retention::UNTIL, ascii(retention::date_text(own.until)));
}

pub fn headers(object: &Object) -> HeaderMap {
    let mut headers = validators(&object.summary);
    add_stored(&mut headers, object.attributes.headers().map_or(&[], Vec::as_slice));
    headers.entry(CONTENT_TYPE).or_insert(const { HeaderValue::from_static("binary/octet-stream") });
    if object.summary.class != StorageClass::Standard {
        headers.insert("x-amz-storage-class", HeaderValue::from_static(class_name(object.summary.class)));
    }
    headers
}
