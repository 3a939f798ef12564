//! Every way of signing a request and framing its body.

use bytes::Bytes;
use tokio::io::AsyncWriteExt;

use crate::harness::*;

const SIGNED: &str = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
const SIGNED_WITH_TRAILER: &str = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
const UNSIGNED_WITH_TRAILER: &str = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";

fn streaming(s3: &S3, kind: &str, length: usize) -> Call {
    let call =
        s3.object("PUT", "key").header("x-amz-content-sha256", kind).header("x-amz-decoded-content-length", length);
    let call = call.header("content-encoding", "gzip, aws-chunked");
    if kind == SIGNED { call } else { call.header("x-amz-trailer", "x-amz-checksum-crc32") }
}

/// A signed call, and its body in frames: each chunk, and then the trailers.
fn framed(s3: &S3, kind: &str, payload: &[u8], crc: &str) -> (Call, Vec<Vec<u8>>) {
    let mut call = streaming(s3, kind, payload.len());
    let mut signature = call.sign();
    let mut frames = Vec::new();
    for chunk in payload.chunks(64 * KIB).chain([&[][..]]) {
        let signed = format!(";chunk-signature={}", signature.of_chunk(chunk));
        let line = format!("{:x}{}\r\n", chunk.len(), if kind == UNSIGNED_WITH_TRAILER { "" } else { &signed });
        frames.push([line.as_bytes(), chunk, if chunk.is_empty() { b"" } else { b"\r\n" }].concat());
    }
    let trailer = format!("x-amz-checksum-crc32:{crc}");
    frames.push(match kind {
        SIGNED => "\r\n".into(),
        UNSIGNED_WITH_TRAILER => format!("{trailer}\r\n\r\n").into(),
        _ => format!("{trailer}\r\nx-amz-trailer-signature:{}\r\n\r\n", signature.of_trailer(&trailer)).into(),
    });
    (call, frames)
}

#[tokio::test]
async fn aws_chunked_stores_only_a_whole_and_right_payload() {
    let server = Server::small().await;
    let s3 = &server.s3;
    for (seed, kind) in (0..).zip([SIGNED, SIGNED_WITH_TRAILER, UNSIGNED_WITH_TRAILER]) {
        let (old, new) = (random_bytes(seed, 200_000), random_bytes(99, 128 * KIB));
        let send = async |payload: &Bytes, crc_of: &Bytes, spoil: fn(&mut Vec<Vec<u8>>)| {
            let (call, mut frames) = framed(s3, kind, payload, &checksum("crc32", crc_of));
            spoil(&mut frames);
            call.body(frames.concat()).await
        };
        send(&old, &old, |_| {}).await.expect(200);
        send(&new, &new, |frames| frames.truncate(1)).await.expect_error(400, "IncompleteBody");
        send(&new, &new, |frames| frames.truncate(2)).await.expect_error(400, "IncompleteBody");
        if kind != SIGNED {
            send(&new, &old, |_| {}).await.expect_error(400, "BadDigest");
            send(&new, &new, |frames| frames.truncate(3)).await.expect_error(400, "IncompleteBody");
        }
        if kind != UNSIGNED_WITH_TRAILER {
            send(&new, &new, |frames| frames[1][500] ^= 1).await.expect_error(403, "SignatureDoesNotMatch");
        }
        let stored = s3.get("key").await.expect(200);
        assert!(stored.body == old && stored.header("content-encoding") == "gzip", "{kind}");
    }
}

#[tokio::test]
async fn one_huge_unsigned_chunk_takes_flat_memory() {
    let server = Server::new("d1").await;
    let (piece, pieces) = (random_bytes(1, MIB), 1024);
    let mut crc = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
    (0..pieces).for_each(|_| crc.update(&piece));
    let start = format!("{:x}\r\n", pieces * MIB);
    let end = format!("\r\n0\r\nx-amz-checksum-crc32:{}\r\n\r\n", base64((crc.finalize() as u32).to_be_bytes()));
    let call = streaming(&server.s3, UNSIGNED_WITH_TRAILER, pieces * MIB);
    let mut stream = call.begin(start.len() + pieces * MIB + end.len()).await;
    for bytes in [start.as_bytes()].into_iter().chain(vec![&piece[..]; pieces]).chain([end.as_bytes()]) {
        stream.write_all(bytes).await.unwrap();
    }
    Answer::ending(stream).await.expect(200);
    assert!(server.s3.get("key").header("range", format!("bytes=-{MIB}")).await.body == piece);
    assert!(server.peak_memory_mib() < 256, "{} MiB", server.peak_memory_mib());
}

#[tokio::test]
async fn a_huge_signed_chunk_is_refused_before_it_is_held() {
    let server = Server::small().await;
    let line = format!("{:x};chunk-signature={}\r\n", 17 * MIB, "0".repeat(64));
    streaming(&server.s3, SIGNED, 17 * MIB).body(line).await.expect_error(400, "InvalidRequest");
}

#[tokio::test]
async fn a_presigned_link_does_what_was_signed_and_no_more() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.put("secret", "secret").await.expect(200);
    s3.presigned("PUT /bucket/%ED%95%9C?x-amz-meta-a=b", 60).body("body").await.expect(200);
    let answer = s3.presigned("GET /bucket/%ED%95%9C", 604_800).await.expect(200);
    assert_eq!((&*answer.text(), answer.header("x-amz-meta-a")), ("body", "b"));

    for (name, value) in [("x-amz-copy-source", "bucket/secret"), ("x-amz-acl", "public-read")] {
        s3.presigned("PUT /bucket/key", 60).header(name, value).await.expect_error(403, "AccessDenied");
        let mut signed = s3.put("key", "");
        signed.sign();
        signed.header(name, value).await.expect_error(403, "AccessDenied");
    }
    s3.presigned("PUT /bucket/key?x-amz-website-redirect-location=%2F", 60).await.expect_error(501, "NotImplemented");
    let chunked = s3.presigned("PUT /bucket/key", 60).header("x-amz-content-sha256", UNSIGNED_WITH_TRAILER);
    chunked.body("1\r\nx\r\n0\r\n\r\n").await.expect_error(501, "NotImplemented");
    s3.presigned("GET /bucket/secret", 604_801).await.expect_error(400, "AuthorizationQueryParametersError");
    s3.get("key").await.expect(404);
}

#[tokio::test]
async fn only_the_right_key_gets_in() {
    let server = Server::small().await;
    server.s3.put("key", "old").await.expect(200);
    let as_user = |user, password| S3::with_key(&server.url, user, password, None);
    as_user(USER, "wrong-password").put("key", "new").await.expect_error(403, "SignatureDoesNotMatch");
    as_user("nobody", PASSWORD).put("key", "new").await.expect_error(403, "InvalidAccessKeyId");
    for line in
        ["GET /", "GET /bucket", "GET /bucket/key", "PUT /bucket/key", "DELETE /bucket/key", "POST /?shardwell=status"]
    {
        server.s3.call(line).unsigned().await.expect_error(403, "AccessDenied");
    }
    server.s3.get("key").header("x-amz-security-token", "made-up").await.expect_error(400, "InvalidToken");
    let old = server.s3.get("key").unsigned().header("date", "Sat, 01 Jan 2000 00:00:00 GMT");
    old.header("authorization", format!("AWS {USER}:c2lnbmF0dXJl")).await.expect_error(403, "RequestTimeTooSkewed");
    assert_eq!(server.s3.get("key").await.text(), "old");
    assert!(!server.log().contains(PASSWORD));
}

#[tokio::test]
async fn a_configured_region_is_the_only_one() {
    let server = Site::new().start("--region eu-1 d1").await;
    let refusal = server.s3.call("GET /").await.expect_error(400, "AuthorizationHeaderMalformed");
    assert!(refusal.one("Message").contains("eu-1"));
    assert_eq!(server.json("status --region eu-1")["health"], "healthy");
}

#[tokio::test]
async fn a_host_under_a_known_domain_names_the_bucket() {
    let server = Server::new("--domain s3.example.test d1").await;
    let s3 = &server.s3;
    s3.call("PUT /key").header("host", "bucket.s3.example.test:9000").body("body").await.expect(200);
    assert_eq!(s3.call("GET /key").header("host", "bucket.localhost").await.text(), "body");
    for host in ["localhost:9000", "s3.example.test", "any.other.test"] {
        assert_eq!(s3.get("key").header("host", host).await.text(), "body", "{host}");
    }
}

fn version_2_signature(text: &str) -> String {
    use hmac::{KeyInit, Mac};
    let mac = hmac::Hmac::<sha1::Sha1>::new_from_slice(PASSWORD.as_bytes()).unwrap();
    base64(mac.chain_update(text).finalize().into_bytes())
}

#[tokio::test]
async fn version_2_is_taken_as_its_clients_sign_it_and_only_for_what_it_covers() {
    let server = Server::tiny().await;
    server.s3.put("key", "text").await.expect(200);
    let link = |method: &str, target: &str, signed_path: &str, signed_header: &str| {
        let text = format!("{method}\n\n\n4000000000\n{signed_header}{signed_path}");
        let signature = client::encode(&version_2_signature(&text));
        server
            .s3
            .call(&format!("{method} {target}AWSAccessKeyId={USER}&Expires=4000000000&Signature={signature}"))
            .unsigned()
    };
    for signed in ["/bucket", "/bucket/"] {
        assert_eq!(link("GET", "/bucket?", signed, "").await.each("Contents", "Key"), ["key"]);
    }
    link("GET", "/bucket/key?", "/bucket/key/", "").await.expect_error(403, "SignatureDoesNotMatch");
    link("PUT", "/bucket/key?legal-hold&", "/bucket/key", "").await.expect_error(400, "InvalidRequest");
    link("PUT", "/bucket/key?acl&acl&", "/bucket/key", "").await.expect_error(400, "InvalidArgument");
    let shared = "/bucket/key?x-amz-acl=public-read&";
    link("PUT", shared, "/bucket/key", "").await.expect_error(403, "SignatureDoesNotMatch");
    link("PUT", shared, "/bucket/key", "x-amz-acl:public-read\n").await.expect(200);
    server.s3.get("key").unsigned().await.expect(200);
}

#[tokio::test]
async fn version_2_in_a_header_needs_one_recent_date() {
    let server = Server::tiny().await;
    server.s3.put("key", "text").await.expect(200);
    let get = |header: &'static str, date: &str, signed: String| {
        let authorization = format!("AWS {USER}:{}", version_2_signature(&format!("GET\n\n\n{signed}\n/bucket/key")));
        server.s3.get("key").unsigned().header(header, date).header("authorization", authorization)
    };
    let now = server.s3.get("key").await.header("date").to_owned();
    assert_eq!(get("date", &now, now.clone()).await.text(), "text");
    // As rclone and s3cmd write it.
    let named = now.replace("GMT", "UTC");
    assert_eq!(get("date", &named, named.clone()).await.text(), "text");
    let numeric = now.replace("GMT", "+0000");
    assert_eq!(get("x-amz-date", &numeric, format!("\nx-amz-date:{numeric}")).await.text(), "text");
    get("date", &now, String::new()).await.expect_error(403, "SignatureDoesNotMatch");
    let old = "Tue, 27 Mar 2007 19:36:42 GMT";
    get("date", old, old.into()).await.expect_error(403, "RequestTimeTooSkewed");
    get("date", "today", "today".into()).await.expect_error(403, "AccessDenied");
}

#[tokio::test]
async fn a_second_list_of_signed_headers_covers_nothing() {
    let server = Server::tiny().await;
    for decoy in ["AWS4-HMAC-SHA256,SignedHeaders=LIST ", "AWS4-HMAC-SHA256 SignedHeaders=LIST, "] {
        let mut put = server.s3.put("key", "");
        put.sign();
        let own = put.request.headers()["authorization"].to_str().unwrap().replace("AWS4-HMAC-SHA256 ", decoy);
        put.header("authorization", own.replace("LIST", "host;x-amz-acl;x-amz-date"))
            .header("x-amz-acl", "public-read")
            .await
            .expect(400);
    }
}
