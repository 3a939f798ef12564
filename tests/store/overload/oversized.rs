//! Whatever is too large is refused with its reason, however much of it comes, and from however many.

use futures::future::join_all;
use seams::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::rudeness::{FORM, field};
use super::*;

/// Sends `start`, and then `filler` without end, until the server has answered and closed its side.
async fn answer_to_endless(stream: Box<dyn Stream>, start: &str, filler: &str) -> String {
    let ((mut input, mut output), mut answer) = (tokio::io::split(stream), Vec::new());
    let send = async {
        let (mut sent, filler) = (output.write_all(start.as_bytes()).await, filler.repeat(32 * KIB / filler.len()));
        while sent.is_ok() {
            sent = output.write_all(filler.as_bytes()).await;
        }
        std::future::pending().await
    };
    let receive = tokio::time::timeout(PATIENCE, input.read_to_end(&mut answer));
    tokio::select! { biased; ended = receive => drop(ended.unwrap()), () = send => {} }
    String::from_utf8_lossy(&answer).into_owned()
}

#[tokio::test]
async fn a_head_without_end_is_refused() {
    let server = capped(FEW_FILES).await;
    for (start, filler, status) in [
        ("GET /", "a", 431),
        ("GET / HTTP/1.1\r\nname: ", "a", 431),
        ("GET / HTTP/1.1\r\n", "name: value\r\n", 431),
        ("PUT /bucket/key HTTP/1.1\r\ncontent-length: 99999999999999999999\r\n\r\n", "a", 400),
        ("PUT /bucket/key HTTP/1.1\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n", "a", 400),
        ("PUT /bucket/key HTTP/1.1\r\ncontent-length: 9223372036854775807\r\n\r\n", "a", 403),
    ] {
        let one = async |_| answer_to_endless(server.s3.0.dialer.stream().await.unwrap(), start, filler).await;
        for answer in join_all((0..8).map(one)).await {
            assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{start:?}: {answer}");
        }
    }
    assert_serves(&server.s3).await;
    assert_peak_under(&server, 256);
}

#[tokio::test]
async fn a_body_without_end_is_refused() {
    let server = capped(FEW_FILES).await;
    let (s3, huge) = (&server.s3, 1 << 40);
    let chunked = |kind: &str, length: usize| {
        let call =
            s3.object("PUT", "key").header("x-amz-content-sha256", kind).header("x-amz-decoded-content-length", length);
        if kind.ends_with("TRAILER") { call.header("x-amz-trailer", "x-amz-checksum-crc32") } else { call }
    };
    let (signed, unsigned) = ("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
    let form = || s3.call("POST /bucket").header("content-type", FORM);
    let cases: [(&dyn Fn() -> Call, &str, &str); 14] = [
        (&|| s3.object("PUT", "key"), "", "EntityTooLarge"),
        (&|| s3.object("PUT", &"k".repeat(1025)), "", "KeyTooLongError"),
        (&|| s3.call(&format!("PUT /bucket/key?x-a={}", "a".repeat(17 * KIB))), "", "RequestHeaderSectionTooLarge"),
        (&|| chunked(unsigned, 1).header("x-amz-meta-a", "a".repeat(3 * KIB)), "", "MetadataTooLarge"),
        (&|| s3.call("POST /bucket?delete"), "<Delete>", "MaxMessageLengthExceeded"),
        (&|| s3.call("PUT /bucket?policy"), "{", "MaxMessageLengthExceeded"),
        (&|| s3.admin("status"), "", "InvalidRequest"),
        (&form, "", "MalformedPOSTRequest"),
        (&form, &field("key"), "MalformedPOSTRequest"),
        (&|| chunked(signed, usize::MAX), "", "InvalidArgument"),
        (&|| chunked(signed, MIB), "ffffffffffffffff;chunk-signature=0\r\n", "InvalidRequest"),
        (&|| chunked(signed, MIB), "1;", "IncompleteBody"),
        (&|| chunked(unsigned, 9), "ffffffffffffffff\r\n", "IncompleteBody"),
        (&|| chunked(unsigned, 1), "1\r\na\r\n0\r\ntrailer:", "IncompleteBody"),
    ];
    for (call, start, code) in cases {
        for answer in
            join_all((0..4).map(async |_| answer_to_endless(call().begin(huge).await, start, "a").await)).await
        {
            assert!(answer.contains(&format!("<Code>{code}</Code>")), "{start:?}: {answer}");
        }
    }
    s3.get("key").await.expect_error(404, "NoSuchKey");
    assert_serves(s3).await;
    assert_peak_under(&server, 256);
}
