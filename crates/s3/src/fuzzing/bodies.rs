//! What the guards let through of a request's body.

use bytes::Bytes;
use fuzzkit::Input;
use s3s::xml::{Deserialize, Deserializer};
use s3s::{S3ErrorCode as Code, dto};

use crate::guard::{Framing, Output, Reframer, check_shape};
use crate::limits;

/// The chunks and the trailers of a whole body.
fn plainly_decoded(mut body: &[u8]) -> Option<(Vec<&[u8]>, &[u8])> {
    let mut chunks = Vec::new();
    loop {
        let line;
        (line, body) = body.split_at(body.iter().take(256).position(|&byte| byte == b'\n')? + 1);
        let digits = str::from_utf8(line).ok()?.strip_suffix("\r\n")?.split(';').next()?;
        let size =
            usize::from_str_radix(digits, 16).ok().filter(|_| digits.bytes().all(|own| own.is_ascii_hexdigit()))?;
        if size == 0 {
            return Some((chunks, body));
        }
        let (chunk, rest) = body.split_at_checked(size)?;
        chunks.push(chunk);
        body = rest.strip_prefix(b"\r\n")?;
    }
}

/// What s3s is given, and the sizes that it is said to hold.
fn reframed(framing: Framing, body: &[u8], step: usize) -> Option<(Vec<u8>, Vec<u64>)> {
    let (mut reframer, mut bytes, mut holds) = (Reframer::new(framing)?, Vec::new(), Vec::new());
    for mut input in body.chunks(step).map(Bytes::copy_from_slice) {
        while !input.is_empty() {
            let note = |output| match output {
                Output::Bytes(piece) => bytes.extend(piece),
                Output::Holds(size) => holds.push(size),
            };
            reframer.step(&mut input, note).ok()?;
        }
    }
    reframer.finish().ok().map(|()| (bytes, holds))
}

/// However a body is split, just the sound ones pass, with their payload, and s3s holds nothing that is not known.
pub fn aws_chunked(body: &[u8]) -> bool {
    let expected = plainly_decoded(body);
    for step in [1, 2, 7, body.len() + 1] {
        for framing in [Framing::SignedChunks, Framing::UnsignedChunks] {
            let given = reframed(framing, body, step);
            assert_eq!(given.is_some(), expected.is_some(), "{framing:?} in steps of {step}");
            let Some(((bytes, holds), (sent, sent_trailers))) = given.as_ref().zip(expected.as_ref()) else { continue };
            let (chunks, trailers) = plainly_decoded(bytes).unwrap();
            assert_eq!((chunks.concat(), trailers), (sent.concat(), *sent_trailers));
            match framing {
                Framing::SignedChunks => {
                    assert!(chunks == *sent && sent.iter().map(|own| own.len() as u64).chain([0]).eq(holds.clone()));
                }
                _ => assert!(chunks.iter().all(|chunk| chunk.len() <= step)),
            }
        }
    }
    expected.is_some()
}

/// Writes an element's content. Returns how deep that nests, and whether a child of the root asks for the unknown.
fn content(input: &mut Input, xml: &mut String, depth: usize) -> (usize, bool) {
    let (mut deepest, mut asks) = (depth, false);
    for _ in 0..input.pick(&[0, 1, 1, 1, 1, 2]) * usize::from(depth <= limits::XML_DEPTH) {
        let name = input.pick(&["Known", "Known", "known", "a:Known"]);
        xml.extend([input.pick(&["", " ", "<Other/>", "<!-- <a> -->"]), "<", name, input.pick(&[">", " a='>'>"])]);
        let start = xml.len();
        xml.push_str(input.pick(&["", "", "text", "&lt;", "<![CDATA[</a>]]>"]));
        let (below, _) = content(input, xml, depth + 1);
        (deepest, asks) = (deepest.max(below), asks || (name != "Known" && xml.len() > start));
        xml.extend(["</", name, ">"]);
    }
    (deepest, asks)
}

pub fn xml_shape(bytes: &[u8]) -> bool {
    let mut xml = String::from("<Root>");
    let expected = match content(&mut Input(bytes), &mut xml, 1) {
        (depth, _) if depth > limits::XML_DEPTH => Some(Code::MalformedXML),
        (_, asks) => (asks || xml.contains("CDATA")).then_some(Code::NotImplemented),
    };
    xml.push_str("</Root>");
    let refusal = check_shape(xml.as_bytes(), &["Known"]).err();
    assert_eq!(refusal.map(|error| error.code().clone()), expected, "{xml}");
    expected.is_none()
}

/// The guard and s3s read any text alike: an element that s3s finds is one that the guard must know of.
pub fn xml_text(bytes: &[u8]) -> bool {
    let is_let_through = check_shape(bytes, &["Object", "Quiet"]).is_ok();
    let Some(Ok(delete)) = is_let_through.then(|| dto::Delete::deserialize(&mut Deserializer::new(bytes))) else {
        return false;
    };
    assert!(delete.objects.is_empty() || check_shape(bytes, &["Quiet"]).is_err());
    true
}
