//! Answering browsers by a bucket's CORS rules.

use access::wildcard_matches;
use http::header::*;
use http::{HeaderMap, HeaderValue};
use master::CorsRule;
use s3s::{S3ErrorCode as Code, S3Result};

use crate::error::{custom, error};

/// What a request says about where it is from and what it wants to do.
pub struct Visitor {
    origin: HeaderValue,
    method: String,
    headers: Option<HeaderValue>,
}

impl Visitor {
    pub fn of(request: &http::request::Parts) -> Option<Self> {
        let method = request.headers.get(ACCESS_CONTROL_REQUEST_METHOD).and_then(|method| method.to_str().ok());
        Some(Self {
            origin: request.headers.get(ORIGIN)?.clone(),
            method: method.unwrap_or(request.method.as_str()).into(),
            headers: request.headers.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned(),
        })
    }

    fn is_allowed_by(&self, rule: &CorsRule) -> Option<()> {
        let (origin, headers) =
            (self.origin.to_str().ok()?, self.headers.as_ref().map_or(Ok(""), |own| own.to_str()).ok()?);
        let allows = |header: &str| {
            rule.allowed_headers
                .iter()
                .any(|own| wildcard_matches(&own.to_ascii_lowercase(), &header.to_ascii_lowercase()))
        };
        (rule.methods.contains(&self.method)
            && rule.origins.iter().any(|own| wildcard_matches(own, origin))
            && headers
                .split(',')
                .map(str::trim)
                .filter(|header| !header.is_empty())
                .take(crate::limits::HEADERS)
                .all(allows))
        .then_some(())
    }

    /// The headers that the first rule which fits gives to the answer.
    pub fn headers(&self, rules: &[CorsRule]) -> Option<HeaderMap> {
        let rule = rules.iter().find(|rule| self.is_allowed_by(rule).is_some())?;
        let list = |items: &[String]| HeaderValue::from_str(&items.join(", ")).ok().filter(|list| !list.is_empty());
        let is_for_any = rule.origins.iter().any(|origin| origin == "*");
        let headers = [
            (
                ACCESS_CONTROL_ALLOW_ORIGIN,
                Some(if is_for_any { HeaderValue::from_static("*") } else { self.origin.clone() }),
            ),
            (ACCESS_CONTROL_ALLOW_CREDENTIALS, (!is_for_any).then_some(HeaderValue::from_static("true"))),
            (ACCESS_CONTROL_ALLOW_METHODS, list(&rule.methods)),
            (ACCESS_CONTROL_ALLOW_HEADERS, self.headers.clone()),
            (ACCESS_CONTROL_EXPOSE_HEADERS, list(&rule.exposed_headers)),
            (ACCESS_CONTROL_MAX_AGE, rule.max_age_seconds.map(HeaderValue::from)),
            (
                VARY,
                Some(HeaderValue::from_static("Origin, Access-Control-Request-Headers, Access-Control-Request-Method")),
            ),
        ];
        Some(headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

pub fn check_preflight(request: &HeaderMap, is_allowed: bool) -> S3Result {
    if !request.contains_key(ORIGIN) || !request.contains_key(ACCESS_CONTROL_REQUEST_METHOD) {
        return Err(error(Code::InvalidRequest, "OPTIONS needs the headers Origin and Access-Control-Request-Method"));
    }
    let message = "no CORS rule of the bucket allows this origin, method and headers";
    is_allowed.ok_or_else(|| custom("AccessForbidden", http::StatusCode::FORBIDDEN, message))
}
