//! What the guards let through of a request's head.

use access::SignedIn;
use http::Method;
use http::request::Parts;

use super::head;
use crate::admission::{Route, operation_names};
use crate::guard::{Framing, check_features, check_signature};

fn parameters(head: &Parts) -> Vec<(String, String)> {
    form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect()
}

/// Under Version 4 no header that matters is unsigned, and no link lasts too long. No framing is stored as content.
pub fn signature(bytes: &[u8]) -> bool {
    let Some(sent) = head(bytes) else { return false };
    let mut checked = sent.clone();
    let Ok((framing, signing)) = check_signature(&mut checked, Some("here")) else { return false };
    let query = parameters(&sent);
    let parameter = |name| query.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str());
    let header = |name| sent.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));

    let signatures = ["Signature", "X-Amz-Signature"].into_iter().filter_map(parameter).count();
    assert_eq!(signatures + sent.headers.get_all("authorization").iter().count(), signing.iter().len());
    let (is_version_4, place) = signing.map(|own| (own.is_version_4, own.place)).unzip();
    let is_streaming = header("x-amz-content-sha256").is_some_and(|hash| hash.starts_with("STREAMING-"));
    assert_eq!(framing != Framing::Plain, is_streaming);
    assert!(!is_streaming || (is_version_4, place) == (Some(true), Some(SignedIn::Header)));
    for (name, value) in &checked.headers {
        let is_hoisted = |(own, given): &(String, String)| own.eq_ignore_ascii_case(name.as_str()) && value == given;
        match sent.headers.contains_key(name) {
            true => assert!(sent.headers.get_all(name) == checked.headers.get_all(name)),
            false => assert!(place == Some(SignedIn::Query) && query.iter().any(is_hoisted), "{name} was added"),
        }
    }
    if is_version_4 == Some(true) {
        let authorization = header("authorization").unwrap_or_default();
        let signed = match authorization.split_once("SignedHeaders=") {
            Some((_, rest)) => rest.split([',', ' ']).next(),
            None => parameter("X-Amz-SignedHeaders"),
        };
        let signed = Vec::from_iter(signed.unwrap_or_default().split(';').chain(["x-amz-content-sha256"]));
        for name in sent.headers.keys().map(|name| name.as_str()) {
            assert!(signed.contains(&name) || !(name == "host" || name.starts_with("x-amz-")), "{name} is not signed");
        }
        let life = parameter("X-Amz-Expires").and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
        assert!(place == Some(SignedIn::Header) || (1..=604_800).contains(&life));
    }
    true
}

/// No operation takes another's subresource, or one that is not built, for a harmless parameter.
pub fn features(bytes: &[u8]) -> bool {
    let Some(sent) = head(bytes) else { return false };
    let (query, is_read) = (parameters(&sent), matches!(sent.method, Method::GET | Method::HEAD));
    let routes = Vec::from_iter(operation_names().filter_map(Route::named));
    let is_subresource = |name: &str| {
        ["website", "torrent", "restore"].contains(&name) || routes.iter().any(|own| own.parameters.contains(&name))
    };
    let passes = |route: &&&Route| {
        let Ok(names_version) = check_features(route, &sent.method, &sent.uri, &sent.headers, None) else {
            return false;
        };
        assert_eq!(names_version, query.iter().any(|(name, _)| name == "versionId"));
        assert!(!sent.headers.contains_key("x-amz-mfa"));
        assert!(!sent.headers.contains_key("x-amz-write-offset-bytes") || route.name == "PutObject");
        for (name, value) in query.iter().filter(|(name, _)| is_subresource(name)) {
            let is_its_own = route.parameters.contains(&name.as_str());
            assert!(is_its_own || (is_read && !value.is_empty()), "{} takes {name}", route.name);
        }
        true
    };
    routes.iter().filter(passes).count() > 0
}
