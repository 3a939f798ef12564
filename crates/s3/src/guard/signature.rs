//! Checks on what a signature covers. The signature itself is checked later.

use std::collections::BTreeSet;

use access::{SignedIn, Signing};
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use s3s::{S3ErrorCode as Code, S3Result};

use super::chunked::Framing;
use crate::error::{error, not_implemented};
use crate::{checksum, limits};

const CONTENT_SHA256: &str = "x-amz-content-sha256";

fn text(request: &Parts, name: impl http::header::AsHeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}

/// Among a request's extensions: the headers that were made from its signed query.
#[derive(Clone)]
pub struct Hoisted(pub Vec<String>);

/// Returns how the body is framed, and how the request is signed.
pub fn check_signature(request: &mut Parts, region: Option<&str>) -> S3Result<(Framing, Option<Signing>)> {
    let query = request.uri.query().unwrap_or_default().as_bytes();
    let query: Vec<(String, String)> = form_urlencoded::parse(query).into_owned().collect();
    let parameter = |name: &str| query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    let is_presigned = parameter("X-Amz-Signature").is_some();
    // s3s would take that for no signature at all.
    if request.headers.get_all(AUTHORIZATION).iter().count() > 1 {
        return Err(error(Code::InvalidArgument, "the Authorization header is given twice"));
    }
    let ways = [is_presigned, parameter("Signature").is_some(), request.headers.contains_key(AUTHORIZATION)];
    if ways.iter().filter(|&&is_used| is_used).count() > 1 {
        return Err(error(Code::InvalidArgument, "a request is signed in its header or in its query, not both"));
    }

    let authorization = text(request, AUTHORIZATION).unwrap_or_default();
    if let Some(fields) = authorization.strip_prefix("AWS4-HMAC-SHA256 ") {
        // Or this could go by another list than the one that s3s checks.
        if ["SignedHeaders=", "Credential="].iter().any(|name| fields.matches(name).count() != 1) {
            return Err(error(Code::AuthorizationHeaderMalformed, "it needs one Credential and one SignedHeaders"));
        }
        let field = |name| fields.split([',', ' ']).find_map(|field: &str| field.strip_prefix(name));
        check_coverage(request, field("SignedHeaders="), field("Credential="), region)?;
        let framing = match text(request, CONTENT_SHA256).and_then(|hash| hash.strip_prefix("STREAMING-")) {
            Some(kind) if kind.starts_with("UNSIGNED") => Framing::UnsignedChunks,
            Some(_) => Framing::SignedChunks,
            None => plain(request)?,
        };
        return Ok((framing, Some(Signing { is_version_4: true, place: SignedIn::Header })));
    }
    if ways[2] && authorization.is_empty() {
        return Err(error(Code::AccessDenied, "the Authorization header is empty"));
    }
    if ways[2] && !authorization.starts_with("AWS ") {
        return Err(error(Code::InvalidArgument, "the Authorization header is of neither Signature Version 4 nor 2"));
    }
    if is_presigned {
        check_coverage(request, parameter("X-Amz-SignedHeaders"), parameter("X-Amz-Credential"), region)?;
        let life = parameter("X-Amz-Expires").and_then(|seconds| seconds.parse::<i64>().ok());
        if life.is_some_and(|seconds| seconds <= 0) {
            return Err(error(Code::AccessDenied, "the link has expired"));
        }
        if life.is_none_or(|seconds| seconds as u64 > limits::PRESIGNED_LIFE.as_secs()) {
            return Err(error(
                Code::AuthorizationQueryParametersError,
                "X-Amz-Expires is at most 604800 seconds (7 days)",
            ));
        }
    }
    let place = if ways[2] { SignedIn::Header } else { SignedIn::Query };
    let signing = ways.contains(&true).then_some(Signing { is_version_4: is_presigned, place });
    // Under Version 2 a subresource is signed only if it is there once, and yet s3s routes by it.
    if signing.is_some() && !is_presigned && BTreeSet::from_iter(query.iter().map(|(name, _)| name)).len() < query.len()
    {
        return Err(error(Code::InvalidArgument, "a query parameter is given twice"));
    }
    if signing.is_some() && place == SignedIn::Query {
        hoist_headers(request, &query)?;
    }
    Ok((plain(request)?, signing))
}

/// s3s decodes aws-chunked only under a streaming signature in the header. Otherwise the framing would be stored.
fn plain(request: &Parts) -> S3Result<Framing> {
    let is_streaming =
        request.headers.get_all(CONTENT_SHA256).iter().any(|hash| hash.as_bytes().starts_with(b"STREAMING-"));
    let is_reframed = text(request, "x-amz-decoded-content-length")
        .is_some_and(|length| Some(length) != text(request, CONTENT_LENGTH));
    if is_streaming || is_reframed {
        return Err(not_implemented("aws-chunked without a STREAMING signature in the Authorization header"));
    }
    Ok(Framing::Plain)
}

/// An `x-amz-*` header outside the signature could turn a presigned PUT into a copy.
fn check_coverage(request: &Parts, signed: Option<&str>, credential: Option<&str>, region: Option<&str>) -> S3Result {
    let is_signed = |name: &str| signed.is_some_and(|signed| signed.split(';').any(|signed| signed == name));
    let needs_signing = |name: &&str| (name.starts_with("x-amz-") && *name != CONTENT_SHA256) || *name == "host";
    if let Some(name) =
        request.headers.keys().map(HeaderName::as_str).filter(needs_signing).find(|name| !is_signed(name))
    {
        return Err(error(Code::AccessDenied, format!("the header {name} is not signed")));
    }
    check_region(credential, region)
}

pub fn check_region(credential: Option<&str>, region: Option<&str>) -> S3Result {
    match (region, credential.and_then(|scope| scope.rsplit('/').nth(2))) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(error(
            Code::AuthorizationHeaderMalformed,
            format!("the region '{theirs}' is wrong; expecting '{ours}'"),
        )),
        _ => Ok(()),
    }
}

/// Whether a query parameter, in lower case, stands for an `x-amz-*` header.
pub fn asks_for_header(name: &str, value: &str) -> bool {
    const OF_THE_SIGNATURE: [&str; 7] =
        ["algorithm", "content-sha256", "credential", "date", "expires", "signature", "signedheaders"];
    // The JavaScript SDK signs the CRC of an empty body into links that are for any body.
    let is_placeholder = checksum::of_header(name).is_some() && value.bytes().all(|byte| b"A=".contains(&byte));
    name.strip_prefix("x-amz-").is_some_and(|rest| !OF_THE_SIGNATURE.contains(&rest)) && !is_placeholder
}

/// Presigners move `x-amz-*` headers into the query, where the signature covers them and s3s would overlook them.
fn hoist_headers(request: &mut Parts, query: &[(String, String)]) -> S3Result {
    let mut hoisted = Vec::new();
    for (name, value) in query {
        let name = name.to_ascii_lowercase();
        if asks_for_header(&name, value) {
            let invalid =
                || error(Code::InvalidArgument, format!("the query parameter {name:?} is not a valid header"));
            let header = HeaderName::try_from(&name).map_err(|_| invalid())?;
            request.headers.entry(header).or_insert(HeaderValue::from_bytes(value.as_bytes()).map_err(|_| invalid())?);
            hoisted.push(name);
        }
    }
    request.extensions.insert(Hoisted(hoisted));
    Ok(())
}
