use futures::future::join_all;

use crate::harness::*;
use crate::multipart::Upload;

#[tokio::test]
async fn an_append_goes_at_the_end_or_nowhere() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.append("log", 3, "x").await.expect_error(404, "NoSuchKey");
    let crc = |call: Call, bytes: &str| call.header("x-amz-checksum-crc32", checksum("crc32", bytes.as_bytes()));
    crc(s3.append("log", 0, "one "), "one ").header("x-amz-meta-kind", "log").await.expect(200);
    let answer = crc(s3.append("log", 4, "two"), "two").await.expect(200);
    assert!(answer.header("etag").ends_with("-2\"") && answer.header("x-amz-object-size") == "7");

    for offset in [0, 6, 8] {
        s3.append("log", offset, "x").await.expect_error(400, "InvalidWriteOffset");
    }
    s3.append("log", 7, "").await.expect_error(400, "InvalidArgument");
    s3.append("log", 7, "x").header("x-amz-meta-kind", "other").await.expect_error(400, "InvalidRequest");
    s3.append("log", 7, "x").header("if-match", etag_of(b"one ")).await.expect(412);
    crc(s3.append("log", 7, "x"), "y").await.expect_error(400, "BadDigest");
    s3.copy("log", "copy").header("x-amz-write-offset-bytes", 0).await.expect_error(501, "NotImplemented");

    let whole = s3.get("log").header("x-amz-checksum-mode", "ENABLED").await.expect(200);
    assert_eq!((whole.text().as_str(), whole.header("etag")), ("one two", answer.header("etag")));
    assert_eq!(
        (whole.header("x-amz-meta-kind"), whole.header("x-amz-checksum-crc32")),
        ("log", &*checksum("crc32", b"one two"))
    );

    let racers = join_all((0..16).map(|racer| s3.append("log", 7, format!("{racer:02}")).into_future())).await;
    let winners: Vec<_> = (0..16).filter(|&racer| racers[racer].status == 200).collect();
    assert_eq!(
        (winners.len(), racers.iter().filter(|answer| answer.one("Code") == "InvalidWriteOffset").count()),
        (1, 15)
    );
    let whole = s3.get("log").header("x-amz-checksum-mode", "ENABLED").await;
    assert_eq!((whole.text(), whole.header("x-amz-checksum-crc32")), (format!("one two{:02}", winners[0]), ""));
    assert!(server.trashed("bucket").is_empty());
}

#[tokio::test]
async fn many_appends_to_a_multipart_object_leave_few_extents_and_spare_its_snapshot() {
    let mut server = Server::small().await;
    let (body, mut size) = (random_bytes(1, 40 * MIB), 5 * MIB + 9);
    let mut upload = Upload::begin(&server.s3, "log", &[]).await;
    upload.add(1, body.slice(..5 * MIB)).await;
    upload.add(2, body.slice(5 * MIB..size)).await;
    upload.complete().await.expect(200);
    let mut saved = 0;
    for number in 0..1100 {
        let length = if number % 500 < 34 { 300_000 } else { 1 + number % 200 };
        server.s3.append("log", size, body.slice(size..size + length)).await.expect(200);
        size += length;
        if number == 600 {
            server.text("snapshot bucket/log bucket/saved");
            saved = size;
        }
    }
    server.restart().await;
    let s3 = &server.s3;
    assert!(s3.get("log").await.body == body[..size] && s3.get("saved").await.body == body[..saved]);
    for first in (0..size - 400_000).step_by(3_333_333) {
        let range = s3.get("log").header("range", format!("bytes={first}-{}", first + 399_999)).await;
        assert!(range.body == body[first..first + 400_000]);
    }
    let first_part = s3.call("GET /bucket/log?partNumber=1").await;
    assert!(first_part.body.len() == size && first_part.header("x-amz-mp-parts-count").is_empty());
    assert!(first_part.header("etag").ends_with("-1102\""));
    assert!(server.json("object info bucket/log")["parts"].as_array().unwrap().len() < 160);

    server.text("remove bucket");
    server.text("trash purge bucket --yes");
    server.await_nothing_stored(4).await;
}
