use serde_json::json;

use crate::harness::*;
use crate::multipart::Upload;

#[tokio::test]
async fn a_restore_never_destroys_a_newer_object() {
    let server = Server::small().await;
    let s3 = &server.s3;
    for (key, body) in [("p/a", "first"), ("p/a", "second"), ("p/b", "old"), ("p/b", "newer"), ("pq", "other")] {
        s3.put(key, body).await.expect(200);
    }
    for key in ["p/a", "pq"] {
        s3.object("DELETE", key).await.expect(204);
    }
    assert_eq!(server.trashed("bucket"), ["p/a", "p/a", "p/b", "pq"]);
    assert_eq!(server.status()["trash_bytes"], 19);
    assert_eq!(server.json("trash restore bucket/p/ --since 0s")["restored"], 0);
    assert_eq!(server.json("trash restore bucket/p/ --since 2h"), json!({"restored": 1, "skipped": 1}));
    assert_eq!([s3.get("p/a").await.text(), s3.get("p/b").await.text()], ["second", "newer"]);
    s3.get("pq").await.expect(404);

    assert!(server.refusal("trash restore bucket/p/b").contains("has a newer object"));
    assert!(server.refusal("trash restore bucket/p").contains("end it with a slash"));
    let version = server.json("trash list bucket/p/a")[0]["version"].as_str().unwrap().to_owned();
    server.text(&format!("trash restore bucket/p/a --version-id {version} --replace"));
    assert_eq!(s3.get("p/a").await.text(), "first");
    assert_eq!(server.trashed("bucket/p/"), ["p/a", "p/b"]);
}

#[tokio::test]
async fn a_deleted_bucket_comes_back_with_its_objects() {
    let mut server = Server::small().await;
    let body = random_bytes(1, 5 * MIB + 9);
    let mut upload = Upload::begin(&server.s3, "parts", &[]).await;
    upload.add(1, body.slice(..5 * MIB)).await;
    upload.add(2, body.slice(5 * MIB..)).await;
    upload.complete().await.expect(200);
    for number in 0..600 {
        server.s3.put(&format!("{}", number / 2), number.to_string()).await.expect(200);
    }
    let keys = (0..300).map(|number| number.to_string()).chain(["parts".into()]);
    let xml = format!(
        "<Delete>{}</Delete>",
        keys.map(|key| format!("<Object><Key>{key}</Key></Object>")).collect::<String>()
    );
    server.s3.call("POST /bucket?delete").body(xml).await.expect(200);
    server.s3.call("DELETE /bucket").await.expect(204);
    server.s3.call("PUT /bucket").await.expect(200);
    assert!(server.trashed("bucket").is_empty());
    server.s3.call("DELETE /bucket").await.expect(204);

    server.restart().await;
    server.refusal("trash restore bucket/typo");
    server.s3.call("HEAD /bucket").await.expect(404);
    assert_eq!(server.json("trash restore bucket")["restored"], 301);
    assert!(server.s3.get("parts").await.body == body);
    for number in 0..300 {
        assert_eq!(server.s3.get(&number.to_string()).await.text(), (number * 2 + 1).to_string());
    }
}

#[tokio::test]
async fn trash_goes_when_its_bucket_says_and_idle_uploads_are_aborted() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.call("PUT /brief").await.expect(200);
    for bucket in ["bucket", "brief"] {
        s3.call(&format!("PUT /{bucket}/key")).body("x").await.expect(200);
        s3.call(&format!("DELETE /{bucket}/key")).await.expect(204);
    }
    Upload::begin(s3, "abandoned", &[]).await.add(1, random_bytes(1, 2 * MIB)).await;
    server.text("bucket set brief --trash-keep 1s");
    eventually("the expiry", async || server.trashed("brief").is_empty()).await;
    assert_eq!(server.trashed("bucket"), ["key"]);
    assert_eq!(s3.call("GET /bucket?uploads").await.each("Upload", "Key"), ["abandoned"]);

    server.text("config set trash.keep 0s");
    server.text("config set upload.keep 1s");
    eventually("the abort", async || s3.call("GET /bucket?uploads").await.each("Upload", "Key").is_empty()).await;
    eventually("every shard is collected", async || (1..=4).all(|drive| server.shard_files(drive).is_empty())).await;
}

#[tokio::test]
async fn a_deleted_object_is_read_and_undeleted_under_its_hidden_name() {
    let server = Server::small().await;
    let s3 = &server.s3;
    for body in ["first", "second", "third"] {
        s3.put("a key", body).await.expect(200);
    }
    s3.object("DELETE", "a key").await.expect(204);
    let trash = server.json("trash list bucket");
    let hidden = |at: usize| format!("bucket/a%20key?versionId={}", trash[at]["version"].as_str().unwrap());

    assert_eq!(s3.call(&format!("GET /{}", hidden(0))).header("range", "bytes=1-").await.expect(206).text(), "irst");
    assert_eq!(s3.call(&format!("HEAD /{}", hidden(1))).await.expect(200).header("etag"), etag_of(b"second"));
    s3.call(&format!("GET /{}", hidden(0).replace("a%20key", "other"))).await.expect_error(404, "NoSuchVersion");
    s3.call(&format!("DELETE /{}", hidden(0))).await.expect_error(400, "InvalidArgument");
    assert!(s3.call("GET /bucket?versions").await.each("Version", "Key").is_empty());

    s3.call(&format!("GET /{}", hidden(0))).unsigned().await.expect_error(403, "AccessDenied");
    let link = s3.presigned("GET /bucket/a%20key", 60).request.uri().query().unwrap().to_owned();
    s3.call(&format!("GET /{}&{link}", hidden(0))).unsigned().await.expect(403);

    s3.object("PUT", "a key").header("x-amz-copy-source", hidden(0)).await.expect(200);
    assert_eq!(s3.get("a key").await.text(), "first");
    s3.rename(&hidden(1), "a key").header("if-none-match", "*").await.expect(412);
    s3.rename(&hidden(1), "a key").await.expect(200);
    assert_eq!(s3.get("a key").await.text(), "second");
    s3.rename(&hidden(1), "again").await.expect_error(404, "NoSuchVersion");

    s3.rename("a%20key", "plain").await.expect(200);
    s3.put("plain", "newer").await.expect(200);
    let version = server.json("trash list bucket/plain")[0]["version"].as_str().unwrap().to_owned();
    assert!(server.refusal(&format!("rename bucket/plain bucket/plain --version-id {version}")).contains("--replace"));
    server.text(&format!("rename bucket/plain?versionId={version} bucket/back"));
    assert_eq!(s3.get("back").await.text(), "second");

    server.text("remove bucket");
    s3.call("DELETE /bucket").await.expect(204);
    s3.call("PUT /bucket").await.expect(200);
    s3.call(&format!("GET /{}", hidden(2))).await.expect_error(404, "NoSuchVersion");
}
