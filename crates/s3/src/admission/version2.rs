//! Signature Version 2. s3s refuses the dates that its clients send, and knows one spelling of a bucket's path.

use http::header::AUTHORIZATION;
use http::request::Parts;
use s3s::dto::{Timestamp, TimestampFormat};
use s3s::{S3ErrorCode as Code, S3Result};
use s3s_sigv2::{AuthorizationV2, Mode, PresignedUrlV2, calculate_signature, create_string_to_sign};
use subtle::ConstantTimeEq;

use super::{Domains, Visit};
use crate::error::error;
use crate::{conditions, limits};

/// Checks the signature, tells the visit whose it is, and takes it out of the request.
pub async fn check(visit: &Visit, domains: &Domains, request: &mut Parts) -> S3Result {
    let authorization = request.headers.remove(AUTHORIZATION);
    let sent = request.uri.query().unwrap_or_default();
    let mut query: Vec<(String, String)> = form_urlencoded::parse(sent.as_bytes()).into_owned().collect();
    query.sort();
    let (mode, access_key, signature) = match &authorization {
        Some(header) => {
            let own = header.to_str().ok().and_then(|text| AuthorizationV2::parse(text).ok());
            let own = own.ok_or_else(|| error(Code::InvalidArgument, "Authorization is not AWS KEY:SIGNATURE"))?;
            check_date(request, visit.client.second)?;
            (Mode::HeaderAuth, own.access_key, own.signature)
        }
        None => {
            let link = PresignedUrlV2::parse(&query)
                .map_err(|_| error(Code::AccessDenied, "a link needs AWSAccessKeyId, Expires and Signature"))?;
            if link.expires_time.as_second() < visit.client.second {
                return Err(error(Code::AccessDenied, "the link has expired"));
            }
            (Mode::PresignedUrl, link.access_key, link.signature)
        }
    };
    let credential = visit.credential(access_key, visit.token.as_deref()).await?;

    let (headers, host_bucket) = (signed_headers(request)?, domains.bucket_of_host(request));
    let is_signed = |path: &str| {
        let text =
            create_string_to_sign(mode, request.method.as_str(), path, Some(&query), &headers, host_bucket.as_deref());
        bool::from(calculate_signature(credential.secret.as_str(), &text).as_bytes().ct_eq(signature.as_bytes()))
    };
    // botocore asks for `/bucket` and signs `/bucket/`.
    let (path, is_bucket) = (request.uri.path(), matches!(domains.target(request), Some((_, false))));
    if !(is_signed(path) || (is_bucket && !path.ends_with('/') && is_signed(&format!("{path}/")))) {
        return Err(Code::SignatureDoesNotMatch.into());
    }
    visit.claimed.get_or_init(|| credential);
    if authorization.is_none() {
        let rest: Vec<_> = sent.split('&').filter(|pair| !pair.starts_with("Signature=")).collect();
        request.uri = format!("{path}?{}", rest.join("&")).parse().map_err(|_| Code::InvalidURI)?;
    }
    Ok(())
}

fn signed_headers(request: &Parts) -> S3Result<Vec<(&str, &str)>> {
    let is_signed = |name: &str| name.starts_with("x-amz-") || ["content-md5", "content-type", "date"].contains(&name);
    let signed = request.headers.iter().filter(|(name, _)| is_signed(name.as_str()));
    signed
        .map(|(name, value)| match str::from_utf8(value.as_bytes()) {
            Ok(value) => Ok((name.as_str(), value)),
            Err(_) => Err(error(Code::InvalidArgument, format!("the header {name} is not UTF-8"))),
        })
        .collect()
}

fn check_date(request: &Parts, second: i64) -> S3Result {
    let name = if request.headers.contains_key("x-amz-date") { "x-amz-date" } else { "date" };
    // One that is given twice may be left out of the signature.
    let mut dates = request.headers.get_all(name).iter();
    let date = dates.next().filter(|_| dates.next().is_none()).and_then(|date| date.to_str().ok());
    let date = date.unwrap_or_default().replace("+0000", "GMT").replace("UTC", "GMT");
    let sent = Timestamp::parse(TimestampFormat::HttpDate, &date).ok().map(|date| conditions::seconds(&date));
    let sent = sent.filter(|&sent| sent >= 0);
    let sent = sent.ok_or_else(|| error(Code::AccessDenied, "the request has no valid Date or x-amz-date"))?;
    if sent.abs_diff(second) > limits::CLOCK_SKEW.as_secs() {
        return Err(error(Code::RequestTimeTooSkewed, "the request's time is over 15 minutes from the server's"));
    }
    Ok(())
}
