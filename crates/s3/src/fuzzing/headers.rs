//! Single headers and parameters.

use std::net::IpAddr;
use std::ops::Range;

use http::{HeaderMap, HeaderName, HeaderValue};
use master::{Attribute, Selection};
use s3s::dto;
use s3s::host::S3Host;

use super::head;
use crate::admission::{Domains, Peer};
use crate::checksum::Claims;
use crate::{conditions, limits, metadata, operations};

fn only(name: &'static str, value: &[u8]) -> Option<HeaderMap> {
    Some(HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_bytes(value).ok()?)]))
}

/// The numbers on either side of the dash.
fn plain_range(text: &str) -> Option<[Option<u64>; 2]> {
    let (first, last) = text.strip_prefix("bytes=")?.split_once('-')?;
    let most = if first.is_empty() { u64::MAX } else { i64::MAX as u64 };
    let number = |digits: &str| match digits {
        "" => Some(None),
        _ => digits.parse().ok().filter(|&number| number <= most && !digits.starts_with('+')).map(Some),
    };
    Some([number(first)?, number(last)?])
}

/// The bytes that are served are those that RFC 9110 selects, looked at one by one.
pub fn range(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let (plain, parsed) = (plain_range(&text), dto::Range::parse(&text).ok());
    for size in [0, 1, 10, 100] {
        let is_selected = |&at: &u64| match plain {
            Some([Some(first), last]) => at >= first && last.is_none_or(|last| at <= last),
            Some([None, Some(length)]) => size - at <= length,
            _ => false,
        };
        let served: Option<Range<u64>> = match operations::selection(parsed, None).unwrap() {
            Selection::Range(range) => range.within(size),
            _ => None,
        };
        assert!(served.as_ref().is_none_or(|served| !served.is_empty()));
        assert!(served.unwrap_or_default().eq((0..size).filter(is_selected)), "of {size} bytes");
    }
    let closed = plain.and_then(|[first, last]| first.zip(last)).filter(|(first, last)| first <= last);
    assert_eq!(operations::source_range(Some(&text)).ok(), closed.map(Some));
    parsed.is_some()
}

/// Tags are within the limits, are those that a policy is asked about, and can be written out again.
pub fn tags(bytes: &[u8]) -> bool {
    let Some(Ok(tags)) = only(crate::tags::HEADER, bytes).map(|own| crate::tags::of_headers(&own)) else {
        return false;
    };
    assert!(tags.len() <= limits::OBJECT_TAGS && tags.is_sorted_by(|first, second| first.0 < second.0));
    let mut judged = Vec::from_iter(form_urlencoded::parse(bytes).into_owned());
    judged.sort();
    assert_eq!(judged, tags);
    let again = only(crate::tags::HEADER, crate::tags::as_header(&tags).as_bytes()).unwrap();
    assert_eq!(crate::tags::of_headers(&again).unwrap(), tags);
    assert_eq!(crate::tags::of_list(crate::tags::show(&tags), limits::OBJECT_TAGS).unwrap(), tags);
    true
}

pub fn upload_id(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    operations::parse_upload_id(&text).inspect(|&id| assert_eq!(operations::upload_id(id), text)).is_some()
}

/// Forms and preflights go to the bucket that s3s would route to.
pub fn host(bytes: &[u8]) -> bool {
    let (Some(head), domains) = (head(bytes), Domains(vec!["test".into(), "s3.test".into()])) else { return false };
    let Some(host) = head.headers.get("host").and_then(|host| host.to_str().ok()) else { return false };
    let Some((bucket, _)) = domains.target(&head) else { return false };
    match domains.parse_host_header(host).unwrap().bucket() {
        Some(named) => assert!(named == bucket && host.to_ascii_lowercase().starts_with(&format!("{bucket}."))),
        None => assert_eq!(head.uri.path().split('/').nth(1), Some(&*bucket)),
    }
    true
}

/// Whatever a client claims, it is known by the address that a trusted proxy added, or else by its own.
pub fn forwarding(bytes: &[u8]) -> bool {
    let (proxies, client) = (["10.0.0.0/8".parse().unwrap()], IpAddr::from([3, 3, 3, 3]));
    let known_as = |from: IpAddr, claim: &[&[u8]]| {
        let headers = only("x-forwarded-for", &claim.concat())?;
        Some(Peer { address: from, is_secure: false }.behind(&proxies, &headers).0.address)
    };
    let (Some(direct), proxy) = (known_as(client, &[bytes]), [10, 0, 0, 1].into()) else { return false };
    assert_eq!([Some(direct), known_as(proxy, &[bytes, b", 3.3.3.3, 10.0.0.2"])], [Some(client); 2]);
    known_as(proxy, &[bytes]).is_some_and(|address| !address.is_unspecified())
}

/// What is stored of a request's headers is within the limit, and comes back whole.
pub fn object_headers(bytes: &[u8]) -> bool {
    let Some(head) = head(bytes) else { return false };
    let has_etags = head.headers.get("if-match").is_some_and(|etags| !etags.is_empty());
    assert_eq!(conditions::of_write(&head.headers).if_match.is_some(), has_etags);
    if let Ok(claims) = Claims::of(&head.headers) {
        let passes = [[0; 16], [1; 16]].map(|md5| claims.check_md5(md5).is_ok());
        assert_eq!(passes == [true; 2], !head.headers.contains_key("content-md5"));
    }
    let Ok(Some(Attribute::Headers(stored))) = metadata::stored_headers(&head.headers) else { return false };
    assert!(stored.iter().map(|own| own.name.len() + own.value.len()).sum::<usize>() <= limits::METADATA_BYTES);
    let mut shown = HeaderMap::new();
    metadata::add_stored(&mut shown, &stored);
    assert!(matches!(metadata::stored_headers(&shown), Ok(Some(Attribute::Headers(again))) if again == stored));
    true
}
