//! Each bad request gets S3's own error, and the object that it aimed at stays as it was.

use tokio::io::AsyncWriteExt;

use crate::harness::*;

async fn with_old_object() -> Server {
    let server = Server::small().await;
    server.s3.put("key", "old").await.expect(200);
    server
}

#[tokio::test]
async fn a_wrong_digest_stores_nothing() {
    let server = with_old_object().await;
    let s3 = &server.s3;
    for body in [random_bytes(1, 10), random_bytes(1, 5 * MIB)] {
        let put = |name, value: &str| s3.put("key", body.clone()).header(name, value);
        put("content-md5", &base64(md5(b"other"))).await.expect_error(400, "BadDigest");
        put("x-amz-content-sha256", &client::sha256_hex("other")).await.expect_error(400, "XAmzContentSHA256Mismatch");
    }
    s3.put("key", "new").header("content-md5", "AAAA").await.expect_error(400, "InvalidDigest");
    s3.put("key", "new").header("x-amz-checksum-crc32", "?").await.expect_error(400, "InvalidRequest");
    let delete = || s3.call("POST /bucket?delete").body("<Delete><Object><Key>key</Key></Object></Delete>");
    delete().header("content-md5", base64(md5(b"other"))).await.expect_error(400, "BadDigest");
    delete()
        .header("x-amz-content-sha256", client::sha256_hex("other"))
        .await
        .expect_error(400, "XAmzContentSHA256Mismatch");
    assert_eq!(s3.get("key").await.text(), "old");
}

#[tokio::test]
async fn a_body_cut_short_stores_nothing() {
    let server = with_old_object().await;
    for (announced, sent) in [(10, 9), (9 * MIB, 6 * MIB)] {
        let mut stream = server.s3.object("PUT", "key").begin(announced).await;
        stream.write_all(&random_bytes(1, sent)).await.unwrap();
        Answer::ending(stream).await.expect_error(400, "IncompleteBody");
    }
    assert_eq!(server.s3.get("key").await.text(), "old");
}

#[tokio::test]
async fn what_would_be_misread_is_refused_with_the_cause() {
    let server = with_old_object().await;
    let (s3, says) =
        (&server.s3, |answer: Answer, cause: &str| assert!(answer.text().contains(cause), "{}", answer.text()));
    let delete =
        |key| s3.call("POST /bucket?delete").body(format!("<Delete><Object><Key>{key}</Key></Object></Delete>"));
    says(delete("key<![CDATA[/other]]>").await.expect(501), "CDATA");
    says(delete("&#128512;").await.expect(501), "character reference");
    for days in ["1,000", "1&#44;000", "1e3", "1 000"] {
        let rule =
            format!("<Rule><Status>Enabled</Status><Filter/><Expiration><Days>{days}</Days></Expiration></Rule>");
        let rules = format!("<LifecycleConfiguration>{rule}</LifecycleConfiguration>");
        says(s3.call("PUT /bucket?lifecycle").body(rules).await.expect(400), "Days takes a whole number");
    }
    for offset in ["", "3x"] {
        says(s3.put("key", "new").header("x-amz-write-offset-bytes", offset).await.expect(400), "whole number");
    }
    says(s3.call("PUT /Bad_Name").await.expect(400), "3 to 63 lower-case letters");
    assert_eq!(s3.get("key").await.text(), "old");
}

#[tokio::test]
async fn what_is_not_built_is_refused_and_not_ignored() {
    let server = with_old_object().await;
    let s3 = &server.s3;
    for line in [
        "PUT /bucket/key?partNumber=1",
        "POST /bucket/key?restore",
        "PUT /bucket/key?x-amz-copy-source=bucket%2Fother",
        "DELETE /bucket/key?anything",
        "DELETE /bucket/key?anything=1",
        "DELETE /bucket?metadataConfiguration",
        "GET /bucket?metadataConfiguration",
        "GET /bucket/key?torrent",
        "PUT /bucket?website",
    ] {
        s3.call(line).await.expect_error(501, "NotImplemented");
    }
    for (name, value) in [
        ("x-amz-server-side-encryption", "aws:kms:dsse"),
        ("x-amz-server-side-encryption-context", "e30="),
        ("x-amz-website-redirect-location", "/other"),
        ("x-amz-acl", "aws-exec-read"),
        ("x-amz-checksum-sha512", "AAAA"),
        ("x-amz-bucket-namespace", "account-regional"),
    ] {
        s3.put("key", "new").header(name, value).await.expect_error(501, "NotImplemented");
    }
    for (subresource, xml) in [
        (
            "versioning",
            "<VersioningConfiguration><Status>Enabled</Status><ExcludeFolders>true</ExcludeFolders></VersioningConfiguration>",
        ),
        (
            "versioning",
            "<VersioningConfiguration><Status>Enabled</Status><MfaDelete>Enabled</MfaDelete></VersioningConfiguration>",
        ),
        (
            "lifecycle",
            "<LifecycleConfiguration><Rule><Status>Enabled</Status><Transition/></Rule></LifecycleConfiguration>",
        ),
        (
            "encryption",
            "<ServerSideEncryptionConfiguration><Rule><BlockedEncryptionTypes><EncryptionType>SSE-C</EncryptionType>\
             </BlockedEncryptionTypes></Rule></ServerSideEncryptionConfiguration>",
        ),
        ("notification", "<NotificationConfiguration><EventBridgeConfiguration/></NotificationConfiguration>"),
    ] {
        s3.call(&format!("PUT /bucket?{subresource}")).body(xml).await.expect_error(501, "NotImplemented");
    }
    s3.call("DELETE /bucket/key?versionId=1").await.expect_error(400, "InvalidArgument");
    s3.put("key", "new").header("x-amz-storage-class", "GLACIER").await.expect_error(400, "InvalidStorageClass");
    assert_eq!(s3.call("GET /bucket/key?x-id=GetObject&cache=1").await.text(), "old");
    s3.call("PUT /bucket/key?x-id=PutObject").header("x-amz-acl", "private").await.expect(200);
}

#[tokio::test]
async fn input_past_a_limit_is_refused_before_it_is_sent() {
    let server = with_old_object().await;
    let s3 = &server.s3;
    Answer::ending(s3.object("PUT", "key").begin(5 * 1024 * MIB + 1).await).await.expect_error(400, "EntityTooLarge");
    Answer::ending(s3.call("POST /bucket?delete").begin(9 * MIB).await)
        .await
        .expect_error(400, "MaxMessageLengthExceeded");
    s3.put("key", "").header("x-amz-meta-a", "v".repeat(2048)).await.expect_error(400, "MetadataTooLarge");
    s3.put("key", "").header("a", "v".repeat(33 * KIB)).await.expect_error(400, "RequestHeaderSectionTooLarge");
    let too_many = format!("<Delete>{}</Delete>", "<Object><Key>key</Key></Object>".repeat(1001));
    for xml in [too_many, "<Delete><Object>".into(), "<Delete>".repeat(100_000)] {
        s3.call("POST /bucket?delete").body(xml).await.expect_error(400, "MalformedXML");
    }
    s3.call("GET /bucket?max-keys=-1").await.expect_error(400, "InvalidArgument");
    s3.call("GET /bucket?list-type=2&continuation-token=%21").await.expect_error(400, "InvalidArgument");
    assert_eq!(s3.get("key").await.text(), "old");
}
