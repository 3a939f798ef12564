//! POST forms and their policies.

use std::collections::BTreeMap;

use base64_simd::STANDARD;
use bytes::Bytes;
use futures::stream;
use fuzzkit::{Input, block_on};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::StreamBody;
use s3s::Body;

use crate::forms::{Fields, Form, check_conditions};

/// In 2027.
const NOW: i64 = 1_800_000_000;

/// The fields and the file, when the body comes `step` bytes at a time.
fn read(body: &[u8], step: usize) -> Option<(BTreeMap<String, String>, Bytes)> {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("multipart/form-data; boundary=e"))]);
    let frames = body.chunks(step).map(|piece| std::io::Result::Ok(Frame::data(Bytes::copy_from_slice(piece))));
    let body = Body::http_body_unsync(StreamBody::new(stream::iter(Vec::from_iter(frames))));
    block_on(async {
        let Form { fields, file, mut rest } = Form::read(&headers, body).await.ok()?;
        let file = file.bytes().await.ok()?;
        rest.finish().await.ok().map(|()| (fields.0, file))
    })
}

/// It reads the same however it is split, and no field can become a header that says who sent it.
pub fn form(body: &[u8]) -> bool {
    let whole = read(body, body.len() + 1);
    assert_eq!(read(body, 1 + body.len() % 13), whole);
    let Some((fields, _)) = whole else { return false };
    let headers = Fields(fields).as_headers(&HeaderMap::new()).unwrap_or_default();
    assert!(["authorization", "host", "referer", "user-agent"].iter().all(|&name| !headers.contains_key(name)));
    true
}

/// What was sent is read, whatever in it looks like a boundary, and a form that is cut short is refused.
pub fn form_fields(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let text = |input: &mut Input| input.text(6, &["a", "é", "\r", "\n", "\r\n", "\r\n--", "-", "x--e"]);
    let (fields, file) =
        (input.list(3, |input| (input.pick(&["acl", "ACL", "policy", "x"]), text(input))), text(input));
    let part = |(name, value): &(&str, String)| {
        format!("--e\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let body = String::from_iter(fields.iter().chain([&("file", file.clone())]).map(part)) + "--e--";
    let named = BTreeMap::from_iter(fields.iter().map(|(name, value)| (name.to_lowercase(), value.clone())));
    let (expected, step) = ((named.len() == fields.len()).then(|| (named, file.into())), 1 + input.below(60));
    assert_eq!(read(body.as_bytes(), step), expected);
    assert_eq!(read(&body.as_bytes()[..input.below(body.len())], step), None);
    expected.is_some()
}

/// A form passes just if the policy is current, each condition holds, and each field is named by one.
pub fn post_policy(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let (names, value) = (["key", "acl", "x-ignore-a"], |input: &mut Input| input.pick(&["", "a", "a", "ab"]));
    let fields = BTreeMap::from_iter(input.list(2, |input| (input.pick(&names), value(input))));
    let (year, mut named, mut sizes) = (input.pick(&[2030, 2030, 2020]), vec!["x-ignore-a"], None);
    let (mut conditions, mut holds) = (vec![r#"{"bucket":"b"}"#.to_owned()], year > 2027);
    for _ in 0..input.below(4) {
        let (kind, name, wanted) = (input.below(4), input.pick(&names), value(input));
        if kind == 3 {
            let (least, most) = (input.below(9) as u64, 9 + input.below(9) as u64);
            conditions.push(format!(r#"["content-length-range",{least},{most}]"#));
            sizes = Some(sizes.map_or((least, most), |(low, high)| (least.max(low), most.min(high))));
            continue;
        }
        let (given, written) =
            (fields.get(name).unwrap_or(&""), if input.flag() { name.to_uppercase() } else { name.into() });
        holds &= if kind == 2 { given.starts_with(wanted) } else { *given == wanted };
        named.push(name);
        conditions.push(match kind {
            0 => format!(r#"{{"{written}":"{wanted}"}}"#),
            1 => format!(r#"["eq","${written}","{wanted}"]"#),
            _ => format!(r#"["starts-with","${written}","{wanted}"]"#),
        });
    }
    holds &= fields.keys().all(|name| named.contains(name));
    let policy = format!(r#"{{"expiration":"{year}-01-01T00:00:00Z","conditions":[{}]}}"#, conditions.join(","));
    let fields = Fields(fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
    let check = |bucket| check_conditions(&STANDARD.encode_to_string(&policy), &fields, bucket, NOW).ok();
    assert_eq!([check("b"), check("other")], [holds.then_some(sizes), None], "{policy}");
    holds
}

/// No policy lasts for ever, or lets in a field that it does not name.
pub fn post_policy_text(bytes: &[u8]) -> bool {
    let passes = |names: &[&str], second| {
        let fields = Fields(names.iter().map(|&name| (name.into(), "a".into())).collect());
        check_conditions(&STANDARD.encode_to_string(bytes), &fields, "b", second).is_ok()
    };
    // It is longer than the policy, which so cannot name it.
    let unnamed = "a".repeat(bytes.len() + 1);
    assert!(!passes(&["key"], i64::MAX) && !passes(&["key", &unnamed], NOW));
    passes(&["key"], NOW)
}
