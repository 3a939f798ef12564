//! `shardwell import`, from another store of ours. `scripts/migration.py` does it from MinIO.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::encryption::{KIND, brought};
use crate::harness::*;
use crate::multipart::Upload;

const FAR: &str = "2999-01-01T00:00:00.000Z";

async fn two_stores() -> (Server, Server, String) {
    let (source, here) = (Server::tiny().await, Site::new().start("d1").await);
    let line = format!("import {}", source.url);
    (source, here, line)
}

pub async fn put_parts(s3: &S3, key: &str, headers: &[(&str, &str)]) {
    let mut upload = Upload::begin(s3, key, headers).await;
    for (number, size) in [(1, 5 * MIB + 3), (4, 5 * MIB), (9, 70)] {
        upload.add(number, random_bytes(number.into(), size)).await;
    }
    upload.complete().await.expect(200);
}

pub fn tag(s3: &S3, target: &str, value: &str) -> Call {
    s3.call(&format!("PUT {target}"))
        .body(format!("<Tagging><TagSet><Tag><Key>k</Key><Value>{value}</Value></Tag></TagSet></Tagging>"))
}

#[tokio::test]
async fn all_comes_over_and_a_second_run_copies_only_what_has_changed() {
    let (source, here, import) = two_stores().await;
    let s3 = &source.s3;
    s3.put_keys(&ODD_KEYS).await;
    let headers = [("x-amz-meta-a", "two  spaces, é"), ("content-type", "text/x"), ("x-amz-tagging", "k=a%20b%2Bc&e=")];
    s3.put("described", "").headers(&headers).await.expect(200);
    s3.put("summed", "abc").header("x-amz-checksum-crc32", checksum("crc32", b"abc")).await.expect(200);
    put_parts(s3, "parts", &headers).await;
    let public = policy(
        json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::bucket/a"}),
    );
    s3.set("policy", public).await.expect(204);
    s3.call("PUT /empty").await.expect(200);

    assert_eq!(here.succeed(&import).await["copied"], 15);
    assert_eq!(contents(&here.s3, "bucket").await, contents(s3, "bucket").await);
    assert_eq!(here.s3.get("a").unsigned().await.expect(200).body, "a");
    assert_eq!(
        here.s3.get("summed").header("x-amz-checksum-mode", "ENABLED").await.header("x-amz-checksum-crc32"),
        checksum("crc32", b"abc")
    );
    here.s3.call("HEAD /empty").await.expect(200);
    assert_eq!(here.succeed(&import).await["copied"], 0);

    s3.put("a/b", "b/a").await.expect(200);
    s3.put("a", "a").header("x-amz-meta-new", "only").await.expect(200);
    tag(s3, "/bucket/parts?tagging", "new").await.expect(200);
    s3.object("DELETE", "/a").await.expect(204);
    let report = here.succeed(&import).await;
    assert_eq!(["copied", "amended", "deleted", "only_here"].map(|count| report[count].clone()), [2, 1, 0, 1]);
    s3.call("DELETE /bucket?policy").await.expect(204);
    assert!(here.attempt(&import).await.1["failures"][0].as_str().unwrap().contains("the policy of bucket"));
    assert_eq!(here.succeed(&format!("{import} --delete")).await["deleted"], 1);
    assert_eq!(contents(&here.s3, "bucket").await, contents(s3, "bucket").await);
    here.s3.get("a").unsigned().await.expect_denied();

    assert_eq!(here.succeed(&format!("{import}/bucket/a/ part")).await["copied"], 4);
    assert!(
        here.attempt(&format!("{import}/absent")).await.1["failures"][0].as_str().unwrap().contains("NoSuchBucket")
    );
    here.s3.call("HEAD /absent").await.expect(404);
}

#[tokio::test]
async fn versions_keep_their_order_their_tags_and_their_locks() {
    let (source, here, import) = two_stores().await;
    let s3 = &source.s3;
    s3.put("key", "before versioning").await.expect(200);
    s3.set_versioning("Enabled").await.expect(200);
    s3.set(
        "object-lock",
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>",
    )
    .await
    .expect(200);
    let mut ids = Vec::new();
    for round in 0..12 {
        ids.push(s3.put("key", "the same").header("x-amz-meta-round", round).await.expect(200).version());
        if round % 5 == 0 {
            s3.object("DELETE", "key").await.expect(204);
        }
    }
    let lock = [("x-amz-object-lock-mode", "COMPLIANCE"), ("x-amz-object-lock-retain-until-date", FAR)];
    s3.put("locked", "locked").headers(&lock).await.expect(200);
    here.s3.call("PUT /bucket").await.expect(200);
    here.s3.put("key", "the same").header("x-amz-meta-round", 11).await.expect(200);
    assert!(
        here.attempt(&format!("{import}/bucket/k")).await.1["failures"][0].as_str().unwrap().contains("turn that on")
    );
    assert_eq!(here.succeed(&format!("{import} --delete")).await["deleted"], 1);
    assert_eq!(contents(&here.s3, "bucket").await, contents(s3, "bucket").await);

    s3.version("DELETE", "key", &ids[0]).await.expect(204);
    s3.version("DELETE", "key", &ids[11]).await.expect(204);
    tag(s3, &format!("/bucket/key?tagging&versionId={}", ids[3]), "old").await.expect(200);
    s3.call("PUT /bucket/locked?legal-hold").body("<LegalHold><Status>ON</Status></LegalHold>").await.expect(200);
    let report = here.succeed(&format!("{import} --delete")).await;
    assert_eq!(["copied", "amended", "deleted"].map(|count| report[count].clone()), [0, 2, 2]);
    assert_eq!(contents(&here.s3, "bucket").await, contents(s3, "bucket").await);
}

#[tokio::test]
async fn what_has_no_plain_etag_is_copied_once_and_stays_encrypted() {
    let (source, here, import) = two_stores().await;
    let s3 = &source.s3;
    s3.set_versioning("Enabled").await.expect(200);
    s3.put("kms", "nobody may read this").header(KIND, "aws:kms").await.expect(200);
    put_parts(s3, "parts", &[(KIND, "aws:kms")]).await;
    s3.put("log", "one").await.expect(200);
    s3.append("log", 3, "two").await.expect(200);
    s3.put("sealed", "first").headers(&brought(1, "")).await.expect(200);
    s3.put("sealed", "second").await.expect(200);
    let (has_succeeded, report) = here.attempt(&import).await;
    assert!(
        !has_succeeded && report["failed"] == 1 && report["failures"][0].as_str().unwrap().contains("SSE-C"),
        "{report}"
    );
    for key in ["kms", "parts", "log", "sealed"] {
        assert!(here.s3.get(key).await.expect(200).body == s3.get(key).await.body);
    }
    assert!(!here.has_on_disk(1, "nobody may read this"));
    assert_eq!(here.attempt(&import).await.1["copied"], 0);
}

/// Passes requests on to `url`, and spoils `SPOILED` in the first `times` answers that have it.
async fn spoiler(url: &str, times: Arc<AtomicUsize>) -> String {
    let (listener, server) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), url.trim_start_matches("http://").to_owned());
    let own = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let ((mut from_server, mut to_server), times) =
                (TcpStream::connect(&server).await.unwrap().into_split(), times.clone());
            tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; MIB];
                while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
                    let found = buffer[..length].iter().position(|&byte| byte == SPOILED);
                    if let Some(at) =
                        found.filter(|_| times.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok())
                    {
                        buffer[at] = 0;
                    }
                    let _ = to_client.write_all(&buffer[..length]).await;
                }
            });
        }
    });
    own
}

const SPOILED: u8 = 0xff;

#[tokio::test]
async fn bytes_that_are_damaged_on_the_way_are_never_stored() {
    let (source, here, _) = two_stores().await;
    source.s3.put("whole", vec![1, SPOILED]).await.expect(200);
    let mut upload = Upload::begin(&source.s3, "parts", &[]).await;
    upload.add(1, vec![2, SPOILED].into()).await;
    upload.complete().await.expect(200);
    let times = Arc::new(AtomicUsize::new(usize::MAX));
    let import = format!("import {}", spoiler(&source.url, times.clone()).await);

    let (has_succeeded, report) = here.attempt(&import).await;
    assert!(
        !has_succeeded && report["failed"] == 2 && report["failures"][0].as_str().unwrap().contains("do not match"),
        "{report}"
    );
    assert!(contents(&here.s3, "bucket").await.is_empty());
    assert!(here.s3.call("GET /bucket?uploads").await.each("Upload", "Key").is_empty());
    times.store(3, Relaxed);
    here.succeed(&import).await;
    assert_eq!(contents(&here.s3, "bucket").await, contents(&source.s3, "bucket").await);
}
