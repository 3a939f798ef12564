use bytes::Bytes;

use crate::harness::*;

pub struct Upload<'a> {
    s3: &'a S3,
    pub target: String,
    listed: String,
}

impl<'a> Upload<'a> {
    pub async fn begin(s3: &'a S3, key: &str, headers: &[(&str, &str)]) -> Self {
        let call = s3.call(&format!("POST /bucket/{key}?uploads")).headers(headers);
        Self {
            s3,
            target: format!("/bucket/{key}?uploadId={}", call.await.expect(200).one("UploadId")),
            listed: String::new(),
        }
    }

    pub fn part(&self, number: u32) -> Call {
        self.s3.call(&format!("PUT {}&partNumber={number}", self.target))
    }

    pub fn list(&mut self, number: u32, etag: &str) {
        self.listed += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>");
    }

    pub async fn add(&mut self, number: u32, body: Bytes) {
        let answer = self.part(number).body(body).await.expect(200);
        self.list(number, answer.header("etag"));
    }

    pub fn complete(&self) -> Call {
        let xml = format!("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", self.listed);
        self.s3.call(&format!("POST {}", self.target)).body(xml)
    }
}

#[tokio::test]
async fn parts_join_and_read_back_by_range_and_number_also_with_drives_gone() {
    let server = Server::new("d{1...16}").await;
    let (s3, body) = (&server.s3, random_bytes(1, 30 * MIB));
    let edges = [0, 5 * MIB, 17 * MIB + 3, 30 * MIB - 5, 30 * MIB];
    let mut upload = Upload::begin(s3, "key", &[("x-amz-meta-a", "b")]).await;
    upload.part(2).body("replaced").await.expect(200);
    upload.part(3).body("never listed").await.expect(200);
    for (edge, number) in edges.windows(2).zip([1, 2, 7, 10_000]) {
        upload.add(number, body.slice(edge[0]..edge[1])).await;
    }
    let md5s: Vec<u8> = edges.windows(2).flat_map(|edge| md5(&body[edge[0]..edge[1]])).collect();
    let etag = format!("{}-4\"", etag_of(&md5s).trim_end_matches('"'));
    for _ in 0..2 {
        assert_eq!(upload.complete().await.expect(200).one("ETag"), etag);
    }
    s3.copy("key", "copy").await.expect(200);
    s3.object("DELETE", "key").await.expect(204);

    for gone in [0, 4] {
        server.take_out(1..=gone);
        server.await_offline(gone).await;
        let whole = s3.get("copy").await.expect(200);
        assert!(whole.body == body && whole.header("x-amz-meta-a") == "b");
        assert_eq!(s3.get("copy").header("range", "bytes=-8").await.body, body[30 * MIB - 8..]);
        for edge in [5 * MIB, 5 * MIB + 12 * 64 * 4088, 17 * MIB + 3] {
            let range = format!("bytes={}-{}", edge - 5000, edge + 4999);
            assert_eq!(s3.get("copy").header("range", range).await.body, body[edge - 5000..edge + 5000]);
        }
        let part = s3.call("GET /bucket/copy?partNumber=3").await.expect(206);
        assert!(part.body == body[edges[2]..edges[3]] && part.header("x-amz-mp-parts-count") == "4");
    }
    s3.call("GET /bucket/copy?partNumber=5").await.expect_error(416, "InvalidPartNumber");
}

#[tokio::test]
async fn an_upload_has_a_whole_or_a_composite_checksum() {
    let server = Server::small().await;
    let (s3, body) = (&server.s3, random_bytes(2, 5 * MIB + 100));
    let parts = [body.slice(..5 * MIB), body.slice(5 * MIB..)];
    let digests = parts.iter().flat_map(|part| base64_simd::STANDARD.decode_to_vec(checksum("sha256", part)).unwrap());
    for (algorithm, kind, expected) in [
        ("crc64nvme", "FULL_OBJECT", checksum("crc64nvme", &body)),
        ("crc32c", "FULL_OBJECT", checksum("crc32c", &body)),
        ("sha256", "COMPOSITE", checksum("sha256", &digests.collect::<Vec<u8>>()) + "-2"),
    ] {
        let name = format!("x-amz-checksum-{algorithm}");
        let headers = [("x-amz-checksum-algorithm", &*algorithm.to_uppercase()), ("x-amz-checksum-type", kind)];
        let mut upload = Upload::begin(s3, "key", &headers).await;
        upload.add(1, parts[0].clone()).await;
        upload.add(2, parts[1].clone()).await;
        upload.complete().header(&name, checksum(algorithm, b"other")).await.expect_error(400, "BadDigest");
        upload.complete().header(&name, &expected).await.expect(200);
        let head = s3.object("HEAD", "key").header("x-amz-checksum-mode", "ENABLED").await;
        assert_eq!((head.header(&name), head.header("x-amz-checksum-type")), (&*expected, kind));
    }
}

#[tokio::test]
async fn a_part_can_be_a_range_of_another_object() {
    let server = Server::small().await;
    let (s3, source) = (&server.s3, random_bytes(3, 7 * MIB));
    s3.put("source", source.clone()).await.expect(200);
    let mut upload = Upload::begin(s3, "key", &[]).await;
    let copy = |upload: &Upload, number, range| {
        upload.part(number).header("x-amz-copy-source", "/bucket/source").header("x-amz-copy-source-range", range)
    };
    copy(&upload, 1, "bytes=0-7340032").await.expect_error(416, "InvalidRange");
    copy(&upload, 1, "bytes=5-").await.expect_error(400, "InvalidArgument");
    for number in [1, 2] {
        let etag = copy(&upload, number, "bytes=7-6000006").await.expect(200).one("ETag");
        assert_eq!(etag, etag_of(&source[7..6_000_007]));
        upload.list(number, &etag);
    }
    s3.object("DELETE", "source").await.expect(204);
    upload.complete().await.expect(200);
    assert!(s3.get("key").await.body == source[7..6_000_007].repeat(2));
}

#[tokio::test]
async fn a_copied_part_that_repeats_its_first_bytes_outlives_compaction() {
    let server = Server::small().await;
    let (s3, body) = (&server.s3, random_bytes(1, 9 * MIB));
    s3.put("x", body.clone()).await.expect(200);
    for (key, source, ends) in [("y", "x", &[5 * MIB, 100][..]), ("z", "y", &[5 * MIB + 100])] {
        let mut upload = Upload::begin(s3, key, &[]).await;
        for (number, end) in (1..).zip(ends) {
            let copy = upload.part(number).header("x-amz-copy-source", format!("/bucket/{source}"));
            let copied = copy.header("x-amz-copy-source-range", format!("bytes=0-{}", end - 1)).await.expect(200);
            upload.list(number, &copied.one("ETag"));
        }
        upload.complete().await.expect(200);
        s3.object("DELETE", source).await.expect(204);
    }
    server.text("trash purge bucket --yes");
    eventually("compaction", async || server.shard_bytes(1) < 3 * MIB as u64).await;
    assert!(s3.get("z").await.expect(200).body == [&body[..5 * MIB], &body[..100]].concat());
}

#[tokio::test]
async fn a_bad_completion_changes_nothing() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.put("key", "old").await.expect(200);
    let mut upload = Upload::begin(s3, "key", &[]).await;
    upload.complete().await.expect_error(400, "MalformedXML");
    upload.part(10_001).body("x").await.expect_error(400, "InvalidArgument");
    upload.add(2, "two".into()).await;
    upload.complete().header("if-none-match", "*").await.expect_error(412, "PreconditionFailed");
    upload.add(3, "three".into()).await;
    upload.complete().await.expect_error(400, "EntityTooSmall");
    upload.list(4, &etag_of(b"four"));
    upload.complete().await.expect_error(400, "InvalidPart");
    upload.add(1, "one".into()).await;
    upload.complete().await.expect_error(400, "InvalidPartOrder");

    let parts = s3.call(&format!("GET {}&part-number-marker=1&max-parts=1", upload.target)).await.expect(200);
    assert_eq!((parts.each("Part", "PartNumber"), parts.one("IsTruncated")), (vec!["2".into()], "true".into()));
    s3.call(&format!("DELETE {}", upload.target)).await.expect(204);
    upload.part(1).body("x").await.expect_error(404, "NoSuchUpload");
    assert_eq!(s3.get("key").await.text(), "old");
}

#[tokio::test]
async fn uploads_are_listed_by_key_and_then_by_age() {
    let server = Server::small().await;
    let s3 = &server.s3;
    let mut targets = Vec::new();
    for key in ["a", "a", "a-1", "d/1", "d/2"] {
        targets.push(Upload::begin(s3, key, &[]).await.target);
    }
    let mut from = String::new();
    for target in &targets {
        let page = s3.call(&format!("GET /bucket?uploads&max-uploads=1{from}")).await.expect(200);
        assert_eq!(format!("/bucket/{}?uploadId={}", page.one("Key"), page.one("UploadId")), *target);
        from = format!(
            "&key-marker={}&upload-id-marker={}",
            client::encode(&page.one("NextKeyMarker")),
            page.one("NextUploadIdMarker")
        );
    }
    let page = s3.call("GET /bucket?uploads&delimiter=%2F&key-marker=a").await;
    assert_eq!([page.each("Upload", "Key"), page.each("CommonPrefixes", "Prefix")], [["a-1"], ["d/"]]);
}
