use futures::future::join_all;

use crate::harness::*;

#[tokio::test]
async fn every_size_comes_back_with_its_md5_and_any_range_of_it() {
    let server = Server::new("d{1...16}").await;
    let s3 = &server.s3;
    let stripe = 12 * 64 * 4088;
    for size in [0, 1, 4087, 4088, 4089, 49_056, MIB, MIB + 1, stripe, stripe + 1, 30 * MIB, 140 * MIB] {
        let body = random_bytes(size as u64, size);
        assert_eq!(s3.put("key", body.clone()).await.expect(200).header("etag"), etag_of(&body));
        assert!(s3.get("key").await.expect(200).body == body, "{size} bytes");
        let info = server.json("object info bucket/key");
        let chunk_edge = info["parts"][0]["length"].as_u64().unwrap_or(0) as usize;
        for edge in [4088, 64 * 4088, stripe, chunk_edge].into_iter().filter(|&edge| edge >= 9 && edge + 9 < size) {
            let answer = s3.get("key").header("range", format!("bytes={}-{}", edge - 9, edge + 8)).await.expect(206);
            assert_eq!(answer.body, body[edge - 9..edge + 9], "around {edge} of {size}");
        }
    }
    assert_eq!(server.json("object info bucket/key")["parts"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn ranges_follow_http() {
    let server = Server::small().await;
    let s3 = &server.s3;
    let etag = s3.put("key", "0123456789").await.header("etag").to_owned();
    for (range, body, described) in
        [("2-4", "234", "2-4"), ("7-", "789", "7-9"), ("-2", "89", "8-9"), ("8-99", "89", "8-9")]
    {
        let answer = s3.get("key").header("range", format!("bytes={range}")).await.expect(206);
        assert_eq!((answer.text().as_str(), answer.header("content-range")), (body, &*format!("bytes {described}/10")));
    }
    assert_eq!(s3.object("HEAD", "key").header("range", "bytes=1-3").await.expect(206).header("content-length"), "3");
    let refusal = s3.get("key").header("range", "bytes=10-").await.expect_error(416, "InvalidRange");
    assert_eq!(refusal.header("content-range"), "bytes */10");
    s3.get("key").header("range", "bytes=1-3").header("if-range", etag).await.expect(206);
    assert_eq!(
        s3.get("key").header("range", "bytes=1-3").header("if-range", "\"old\"").await.expect(200).body.len(),
        10
    );
}

#[tokio::test]
async fn reads_honour_conditions_and_overrides() {
    let server = Server::small().await;
    let s3 = &server.s3;
    let etag = s3.put("key", "body").await.header("etag").to_owned();
    let modified = s3.get("key").await.header("last-modified").to_owned();
    let long_ago = "Sat, 01 Jan 2000 00:00:00 GMT";
    for (name, value, status) in [
        ("if-match", format!("\"other\", {etag}").as_str(), 200),
        ("if-match", "\"other\"", 412),
        ("if-none-match", &etag, 304),
        ("if-none-match", "\"other\"", 200),
        ("if-modified-since", &modified, 304),
        ("if-modified-since", long_ago, 200),
        ("if-unmodified-since", &modified, 200),
        ("if-unmodified-since", long_ago, 412),
    ] {
        assert_eq!(s3.get("key").header(name, value).await.status, status, "GET {name}: {value}");
        assert_eq!(s3.object("HEAD", "key").header(name, value).await.status, status, "HEAD {name}: {value}");
    }
    s3.get("key").header("if-match", &etag).header("if-unmodified-since", long_ago).await.expect(200);
    assert_eq!(s3.call("GET /bucket/key?response-content-type=a%2Fb").await.header("content-type"), "a/b");
    s3.call("GET /bucket/key?response-content-type=a%0D%0AX%3A%20y").await.expect(400);
}

#[tokio::test]
async fn metadata_is_kept_copied_and_replaced() {
    let server = Server::small().await;
    let s3 = &server.s3;
    let headers =
        [("content-type", "text/x"), ("cache-control", "no-store"), ("x-amz-meta-name", "Zoë"), ("x-amz-meta-e", "")];
    headers.iter().fold(s3.put("key", "body"), |call, (name, value)| call.header(name, value)).await.expect(200);
    s3.copy("key", "copy").await.expect(200);
    for key in ["key", "copy"] {
        let answer = s3.object("HEAD", key).await;
        headers.iter().for_each(|(name, value)| assert_eq!(answer.headers[*name].as_bytes(), value.as_bytes()));
    }
    s3.copy("key", "key").await.expect_error(400, "InvalidRequest");
    s3.copy("key", "key").header("x-amz-metadata-directive", "REPLACE").header("x-amz-meta-new", "1").await.expect(200);
    let answer = s3.get("key").await;
    assert_eq!((answer.header("x-amz-meta-new"), answer.header("x-amz-meta-name"), &*answer.text()), ("1", "", "body"));
}

#[tokio::test]
async fn a_copy_shares_bytes_unless_they_are_less_protected() {
    let server = Server::new("d{1...8}").await;
    let (s3, body) = (&server.s3, random_bytes(1, 2 * MIB));
    s3.put("standard", body.clone()).await.expect(200);
    s3.put("reduced", body.clone()).header("x-amz-storage-class", "REDUCED_REDUNDANCY").await.expect(200);
    assert_eq!(s3.get("reduced").await.header("x-amz-storage-class"), "REDUCED_REDUNDANCY");
    s3.copy("standard", "shared").await.expect(200);
    assert_eq!(s3.copy("reduced", "rewritten").await.expect(200).one("ETag"), etag_of(&body));
    assert_eq!(server.extent("shared")["chunk"], server.extent("standard")["chunk"]);
    assert_eq!([server.layout("reduced"), server.layout("rewritten")], ["7+1", "4+4"]);

    s3.copy("standard", "shared").header("if-none-match", "*").await.expect_error(412, "PreconditionFailed");
    s3.copy("standard", "x")
        .header("x-amz-copy-source-if-match", "\"other\"")
        .await
        .expect_error(412, "PreconditionFailed");
    s3.object("DELETE", "standard").await.expect(204);
    s3.copy("standard", "x").await.expect_error(404, "NoSuchKey");
    assert!(s3.get("shared").await.body == body && s3.get("rewritten").await.body == body);
}

#[tokio::test]
async fn of_racing_conditional_writes_exactly_one_wins() {
    let server = Server::small().await;
    let s3 = &server.s3;
    let race = async |name, value: &str, round| {
        let puts = (0..16).map(|n| s3.put("key", format!("{round}-{n}")).header(name, value).into_future());
        let statuses: Vec<u16> = join_all(puts).await.iter().map(|answer| answer.status).collect();
        assert_eq!(statuses.iter().filter(|&&status| status == 412).count(), 15, "{statuses:?}");
        let answer = s3.get("key").await;
        assert_eq!(answer.text(), format!("{round}-{}", statuses.iter().position(|&status| status == 200).unwrap()));
        answer.header("etag").to_owned()
    };
    let etag = race("if-none-match", "*", 1).await;
    let etag = race("if-match", &etag, 2).await;
    s3.put("absent", "x").header("if-match", &etag).await.expect_error(404, "NoSuchKey");
    s3.object("DELETE", "key").header("if-match", "\"other\"").await.expect_error(412, "PreconditionFailed");
    s3.object("DELETE", "key").header("if-match", &etag).await.expect(204);
}

#[tokio::test]
async fn each_checksum_is_verified_stored_and_returned() {
    let server = Server::small().await;
    let (s3, body) = (&server.s3, random_bytes(2, 70_000));
    for algorithm in ["crc32", "crc32c", "crc64nvme", "sha1", "sha256"] {
        let (name, right) = (format!("x-amz-checksum-{algorithm}"), checksum(algorithm, &body));
        s3.put(algorithm, body.clone())
            .header(&name, checksum(algorithm, b"other"))
            .await
            .expect_error(400, "BadDigest");
        s3.get(algorithm).await.expect(404);
        assert_eq!(s3.put(algorithm, body.clone()).header(&name, &right).await.expect(200).header(&name), right);
        let get = || s3.get(algorithm).header("x-amz-checksum-mode", "ENABLED");
        assert_eq!(get().await.header(&name), right);
        assert_eq!(get().header("range", "bytes=0-9").await.header(&name), "");
    }
    let copied = s3.copy("crc32", "copy").header("x-amz-checksum-algorithm", "SHA256").await.expect(200);
    assert_eq!(copied.one("ChecksumSHA256"), checksum("sha256", &body));
}

#[tokio::test]
async fn delete_objects_takes_a_crc_in_place_of_md5() {
    let server = Server::small().await;
    let s3 = &server.s3;
    for key in ["a", "b&<", "kept"] {
        s3.put(key, "x").await.expect(200);
    }
    let keys = ["a", "a", "b&amp;&lt;", "absent"].map(|key| format!("<Object><Key>{key}</Key></Object>")).concat();
    let xml = format!("<Delete>{keys}<Object><Key>kept</Key><ETag>other</ETag></Object></Delete>");
    let delete = |crc| s3.call("POST /bucket?delete").header("x-amz-checksum-crc32", crc).body(xml.clone());
    delete(checksum("crc32", b"other")).await.expect_error(400, "BadDigest");
    s3.get("a").await.expect(200);
    let answer = delete(checksum("crc32", xml.as_bytes())).await.expect(200);
    assert_eq!(answer.each("Deleted", "Key"), ["a", "a", "b&<", "absent"]);
    assert_eq!(answer.each("Error", "Code"), ["PreconditionFailed"]);
    assert_eq!(s3.call("GET /bucket").await.each("Contents", "Key"), ["kept"]);
    assert_eq!(server.status()["objects"], 1);
}

#[tokio::test]
async fn a_bucket_goes_only_when_empty_and_comes_back_empty() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.call("PUT /bucket").await.expect_error(409, "BucketAlreadyOwnedByYou");
    s3.call("PUT /Bad_Name").await.expect_error(400, "InvalidBucketName");
    s3.call("PUT /another").await.expect(200);
    assert_eq!(s3.call("GET /").await.each("Bucket", "Name"), ["another", "bucket"]);
    assert_eq!(s3.call("GET /?max-buckets=1&continuation-token=another").await.each("Bucket", "Name"), ["bucket"]);
    s3.put("key", "x").await.expect(200);
    s3.call("POST /bucket/pending?uploads").await.expect(200);
    s3.call("DELETE /bucket").await.expect_error(409, "BucketNotEmpty");
    s3.object("DELETE", "key").await.expect(204);
    s3.call("DELETE /bucket").await.expect(204);
    s3.put("key", "x").await.expect_error(404, "NoSuchBucket");
    s3.call("PUT /bucket").await.expect(200);
    assert!(s3.call("GET /bucket?uploads").await.each("Upload", "Key").is_empty());
}
