//! Encryption at rest.

use bytes::Bytes;

use crate::harness::*;
use crate::multipart::Upload;

pub const KIND: &str = "x-amz-server-side-encryption";
pub const BY_DEFAULT: &str = "<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault>\
    <SSEAlgorithm>AES256</SSEAlgorithm></ApplyServerSideEncryptionByDefault></Rule></ServerSideEncryptionConfiguration>";
const PHRASE: &str = "nobody may read this ";

type Headers = Vec<(&'static str, String)>;

/// The headers of SSE-C. `role` is empty, or `copy-source-`.
pub fn brought(seed: u64, role: &str) -> Headers {
    let key = random_bytes(seed, 32);
    let name = |end: &str| &*format!("x-amz-{role}server-side-encryption-customer-{end}").leak();
    vec![(name("algorithm"), "AES256".into()), (name("key"), base64(&key)), (name("key-md5"), base64(md5(&key)))]
}

/// What to write with, to read with, and to copy from with.
fn kinds() -> [[Headers; 3]; 3] {
    let kms = vec![(KIND, "aws:kms".into()), ("x-amz-server-side-encryption-aws-kms-key-id", "named".into())];
    [
        [vec![(KIND, "AES256".into())], vec![], vec![]],
        [kms, vec![], vec![]],
        [brought(1, ""), brought(1, ""), brought(1, "copy-source-")],
    ]
}

/// Text that is easy to find on a drive, and differs from place to place.
fn secret(length: usize) -> Bytes {
    (0..).flat_map(|number| format!("{PHRASE}{number} ").into_bytes()).take(length).collect()
}

#[tokio::test]
async fn every_way_of_writing_reads_back_by_range_and_leaves_nothing_readable_on_the_drives() {
    let server = Server::small().await;
    let (s3, body, mut random) = (&server.s3, secret(5 * MIB + 70_001), fastrand::Rng::with_seed(1));
    server.text("kms create named");
    for [write, read, source] in kinds() {
        let mut objects = Vec::new();
        for size in [0, 17, 100_003, body.len()] {
            let put =
                s3.put(&format!("put-{size}"), body.slice(..size)).header("content-md5", base64(md5(&body[..size])));
            let etag = put.headers(&write).await.expect(200).header("etag").to_owned();
            assert_eq!(etag == etag_of(&body[..size]), write.len() == 1, "only SSE-S3 shows the MD5");
            objects.push((format!("put-{size}"), size));
        }
        let mut upload = Upload::begin(s3, "parts", &Vec::from_iter(write.iter().map(|(n, v)| (*n, v.as_str())))).await;
        let first = upload.part(1).body(body.slice(..5 * MIB + 3)).headers(&read).await.expect(200);
        let second = upload.part(2).header("x-amz-copy-source", format!("bucket/put-{}", body.len())).headers(&source);
        let second = second.header("x-amz-copy-source-range", format!("bytes={}-{}", 5 * MIB + 3, body.len() - 1));
        let second = second.headers(&read).await.expect(200);
        upload.list(1, first.header("etag"));
        upload.list(2, &second.one("ETag"));
        upload.complete().await.expect(200);
        s3.object("DELETE", "log").await.expect(204);
        // Enough for its tail to be merged.
        for at in (0..40).map(|number| number * 101) {
            s3.append("log", at, body.slice(at..at + 101))
                .headers(if at == 0 { &write } else { &read })
                .await
                .expect(200);
        }
        server.text("snapshot bucket/parts bucket/snapped --replace");
        objects.extend([("parts".into(), body.len()), ("snapped".into(), body.len()), ("log".into(), 4040)]);
        for (key, size) in objects {
            assert!(s3.get(&key).headers(&read).await.expect(200).body == body[..size], "{key}");
            for _ in 0..size.min(4) {
                let first = random.usize(size.saturating_sub(140_000)..size);
                let last = random.usize(first..size);
                let range = s3.get(&key).header("range", format!("bytes={first}-{last}")).headers(&read);
                assert!(range.await.expect(206).body == body[first..=last], "{key} {first}-{last}");
            }
        }
    }
    assert!(!server.has_on_disk(4, PHRASE));
    s3.put("plain", secret(100)).await.expect(200);
    assert!(server.has_on_disk(4, PHRASE));
}

#[tokio::test]
async fn a_copy_goes_from_any_kind_to_any_and_a_brought_key_must_be_the_right_one() {
    let server = Server::tiny().await;
    let (s3, body) = (&server.s3, secret(70_000));
    server.text("kms create named");
    let all = || kinds().into_iter().chain([Default::default()]);
    for [write, _, source] in all() {
        s3.put("source", body.clone()).headers(&write).await.expect(200);
        for [write, read, _] in all() {
            s3.copy("source", "copy").headers(&source).headers(&write).await.expect(200);
            let copy = s3.get("copy").headers(&read).await.expect(200);
            assert!(copy.body == body);
            assert_eq!(copy.header("etag") == etag_of(&body), write.len() <= 1);
            write.first().inspect(|(name, value)| assert_eq!(copy.header(name), value));
        }
    }
    s3.put("own", body.clone()).headers(&brought(1, "")).await.expect(200);
    for call in
        [s3.get("own"), s3.get("own").headers(&brought(2, "")), s3.copy("own", "x"), s3.append("own", body.len(), "x")]
    {
        call.await.expect_error(400, "InvalidRequest");
    }
    let chunk = server.extent("own")["chunk"].take();
    server.end_epoch();
    s3.copy("own", "own").headers(&brought(1, "copy-source-")).headers(&brought(2, "")).await.expect(200);
    assert_eq!(server.extent("own")["chunk"], chunk, "a new key is only a new wrapping");
    assert!(s3.get("own").headers(&brought(2, "")).await.body == body);
    let unknown = [(KIND, "aws:kms"), ("x-amz-server-side-encryption-aws-kms-key-id", "other")];
    s3.put("x", "").headers(&unknown).await.expect_error(400, "KMS.NotFoundException");
}

#[tokio::test]
async fn a_default_covers_all_that_comes_in_and_repair_and_rotation_lose_nothing() {
    let mut server = Server::small().await;
    server.s3.put("plain", "text").await.expect(200);
    server.s3.call("PUT /open").await.expect(200);
    server.s3.call("PUT /open/key").body("text").await.expect(200);
    server.s3.set("encryption", BY_DEFAULT).await.expect(200);
    server.s3.call("PUT /open?encryption").body(BY_DEFAULT).await.expect(200);
    server.text("snapshot bucket saved");
    server.text("snapshot restore saved");
    server.s3.append("plain", 4, "more").await.expect_error(400, "InvalidRequest");
    assert!(server.refusal("snapshot open/ bucket/open/").contains("not encrypted"));
    let mut samples = Samples::stored_in(&server.s3).await;
    server.s3.put("own", secret(300_000)).headers(&brought(1, "")).await.expect(200);
    server.text("kms rotate default");
    samples.add(&server.s3).await;
    assert_eq!(server.json("kms list")[0]["versions"], 2);
    assert_eq!(server.s3.get("sample-2").await.header(KIND), "AES256");

    server.wipe([1, 2]).await;
    server.wipe([3, 4]).await;
    server.restart().await;
    samples.verify(&server.s3).await;
    assert!(server.s3.get("own").headers(&brought(1, "")).await.body == secret(300_000));
}
