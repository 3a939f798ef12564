//! A bucket's subresources. Each is one attribute of its record.

use http::StatusCode;
use master::{BucketAttribute, BucketAttributeKind, Edit};
use s3s::{S3Error, S3ErrorCode as Code, S3Response, S3Result};

use super::{Call, Reply};
use crate::error::{OrS3, custom, error};

pub mod contents;
pub mod cors;
pub mod lifecycle;
pub mod notifications;
pub mod sharing;

async fn set<T: Default>(call: &Call<'_>, attribute: BucketAttribute) -> Reply<T> {
    call.namespace()?.edit_bucket(&call.bucket().name, Edit::Set(attribute), call.author()).await.s3()?;
    Ok(S3Response::new(T::default()))
}

pub async fn clear<T: Default>(call: Call<'_>, kind: BucketAttributeKind) -> Reply<T> {
    call.namespace()?.edit_bucket(&call.bucket().name, Edit::Clear(kind), call.author()).await.s3()?;
    Ok(S3Response::new(T::default()))
}

fn stored<'a, T>(value: Option<&'a T>, code: &'static str, what: &str) -> S3Result<&'a T> {
    value.ok_or_else(|| custom(code, StatusCode::NOT_FOUND, format!("the bucket has no {what}")))
}

fn malformed(message: impl std::fmt::Display) -> S3Error {
    error(Code::MalformedXML, message)
}

fn invalid(message: impl std::fmt::Display) -> S3Error {
    error(Code::InvalidArgument, message)
}

/// For text that comes back in XML.
fn check_text(what: &str, text: &str, most_bytes: usize) -> S3Result {
    match text.len() <= most_bytes && !text.contains(char::is_control) {
        true => Ok(()),
        false => Err(invalid(format!("{what} has at most {most_bytes} bytes, and no control characters"))),
    }
}

/// The given id, or a new one. No rule of `earlier` may have it.
fn rule_id<'a>(call: &Call, given: Option<String>, mut earlier: impl Iterator<Item = &'a String>) -> S3Result<String> {
    let random = || hex_simd::encode_to_string(call.gateway.random.bytes::<10>(), hex_simd::AsciiCase::Lower);
    let id = given.filter(|id| !id.is_empty()).unwrap_or_else(random);
    check_text("an id", &id, crate::limits::ID_BYTES)?;
    if earlier.any(|other| *other == id) { Err(invalid(format!("the id {id:?} is given twice"))) } else { Ok(id) }
}

fn only<T>(rules: Vec<T>) -> S3Result<T> {
    let [rule] = rules.try_into().map_err(|_| malformed("there must be exactly one Rule"))?;
    Ok(rule)
}
