//! What policies allow, on every way to an object.

use serde_json::{Value, json};

use crate::harness::*;
use crate::multipart::Upload;

fn statement(effect: &str, action: impl Into<Value>, path: &str) -> Value {
    json!({"Effect": effect, "Action": action.into(), "Resource": format!("arn:aws:s3:::{path}")})
}

fn with(mut statement: Value, name: &str, value: Value) -> Value {
    statement[name] = value;
    statement
}

#[tokio::test]
async fn a_variable_gives_each_user_a_home() {
    let server = Server::tiny().await;
    server.s3.put_keys(&["home/ann/a", "home/bob/b"]).await;
    let own_prefix = json!({"StringLike": {"s3:prefix": "home/${aws:username}/*"}});
    let list = with(statement("Allow", "s3:ListBucket", "bucket"), "Condition", own_prefix);
    let ann = server.user_with("ann", json!([list, statement("Allow", "s3:*Object", "bucket/home/${aws:username}/*")]));
    assert_eq!(ann.keys("bucket", "home/ann/").await, ["home/ann/a"]);
    ann.call("GET /bucket?prefix=home%2F").await.expect_denied();
    ann.get("home/ann/none").await.expect_error(404, "NoSuchKey");
    for call in [
        ann.get("home/bob/b"),
        ann.get("home/bob/none"),
        ann.copy("home/bob/b", "home/ann/b"),
        ann.rename("home/bob/b", "home/ann/b"),
    ] {
        call.await.expect_denied();
    }
    ann.rename("home/ann/a", "home/ann/c").await.expect(200);
    let both = "<Delete><Object><Key>home/ann/c</Key></Object><Object><Key>home/bob/b</Key></Object></Delete>";
    assert_eq!(ann.call("POST /bucket?delete").body(both).await.each("Error", "Key"), ["home/bob/b"]);
    assert_eq!(server.s3.keys("bucket", "").await, ["home/bob/b"]);
    // To write is not to share.
    ann.put("home/ann/d", "").header("x-amz-acl", "public-read").await.expect_denied();
    ann.put("home/ann/d", "").header("x-amz-acl", "private").await.expect(200);
}

#[tokio::test]
async fn a_deny_holds_for_copies_renames_snapshots_and_the_trash() {
    let server = Server::tiny().await;
    server.s3.put_keys(&["open/a", "dir/secret/b", "gone"]).await;
    server.s3.put("tagged/c", "c").header("x-amz-tagging", "level=top").await.expect(200);
    server.s3.object("DELETE", "gone").await.expect(204);
    let by_tag = json!({"StringEquals": {"s3:ExistingObjectTag/level": "top"}});
    let statements = [
        statement("Allow", "s3:*", "*"),
        statement("Deny", "s3:GetObject*", "bucket/dir/secret/*"),
        with(statement("Deny", "s3:GetObject*", "bucket/tagged/*"), "Condition", by_tag),
    ];
    let ann = server.user_with("ann", json!(statements));
    for key in ["dir/secret/b", "tagged/c"] {
        for call in [ann.get(key), ann.version("GET", key, "null"), ann.copy(key, "open/x"), ann.rename(key, "open/x")]
        {
            call.await.expect_denied();
        }
    }
    let transfer = |call: &str, key: &str| ann.admin(&format!("{call}&bucket=bucket&key={key}&to-bucket=anns&to-key="));
    for (call, key) in [("snapshot", ""), ("snapshot", "dir%2F"), ("rename", "dir%2F"), ("snapshot", "tagged%2F")] {
        transfer(call, key).await.expect_denied();
    }
    transfer("snapshot&read-only=true", "open%2F").await.expect_denied();
    transfer("snapshot", "open%2F").await.expect(200);
    assert_eq!(server.json("bucket set anns")["owner"], "ann");

    let hidden = server.json("trash list bucket")[0]["version"].as_str().unwrap().to_owned();
    let copy =
        |s3: &S3| s3.object("PUT", "open/x").header("x-amz-copy-source", format!("bucket/gone?versionId={hidden}"));
    ann.version("GET", "gone", &hidden).await.expect_denied();
    copy(&ann).await.expect_denied();
    let keeper =
        server.user_with("keeper", json!([statement("Allow", json!(["s3:*", "admin:ReadTrash"]), "bucket/*")]));
    copy(&keeper).await.expect(200);
    keeper.admin("trash-list&bucket=bucket&key=").await.expect(200);
    keeper.admin("trash-purge&bucket=bucket&key=").await.expect_denied();
    let all_but = [statement("Allow", json!(["s3:*", "admin:*"]), "*"), statement("Deny", "s3:*", "bucket/gone")];
    let limited = server.user_with("limited", json!(all_but));
    limited
        .admin(&format!("rename&bucket=bucket&key=gone&version={hidden}&to-bucket=bucket&to-key=x"))
        .await
        .expect_denied();
    limited.admin("trash-restore&bucket=bucket&key=gone").await.expect_denied();
}

#[tokio::test]
async fn a_bucket_policy_binds_everyone_and_can_always_be_removed() {
    let server = Server::tiny().await;
    let (s3, guest) = (&server.s3, server.user("guest", ""));
    let anyone = |statement| with(statement, "Principal", json!("*"));
    let unencrypted = json!({"Null": {"s3:x-amz-server-side-encryption": true}});
    let local = json!({"IpAddress": {"aws:SourceIp": "127.0.0.0/8"}});
    let statements = [
        anyone(with(statement("Allow", json!(["s3:GetObject", "s3:PutObject"]), "bucket/*"), "Condition", local)),
        anyone(with(statement("Deny", "s3:PutObject", "bucket/*"), "Condition", unencrypted)),
        anyone(statement("Deny", "s3:*", "bucket")),
    ];
    s3.set("policy", policy(json!(statements))).await.expect(204);
    s3.put("key", "text").await.expect_denied();
    s3.call("GET /bucket").await.expect_denied();
    // The parts have no such header, and are judged by the upload's.
    let mut upload = Upload::begin(&guest, "key", &[("x-amz-server-side-encryption", "AES256")]).await;
    upload.add(1, "text".into()).await;
    upload.complete().await.expect(200);
    let read = s3.get("key").unsigned().header("x-forwarded-for", "192.0.2.1");
    assert_eq!(read.await.expect(200).text(), "text");
    s3.call("GET /bucket/key?response-content-type=text%2Fhtml").unsigned().await.expect_error(400, "InvalidRequest");

    let half_understood =
        anyone(with(statement("Allow", "s3:*", "bucket"), "Condition", json!({"Bool": {"aws:Other": true}})));
    s3.set("policy", policy(half_understood)).await.expect_error(400, "MalformedPolicy");
    s3.set("policy", policy(anyone(statement("Allow", "s3:*", "other/*")))).await.expect_error(400, "MalformedPolicy");
    s3.call("DELETE /bucket?policy").await.expect(204);
    s3.get("key").unsigned().await.expect_denied();
}

#[tokio::test]
async fn a_trusted_proxy_is_believed_about_its_client() {
    let server = Server::new("--trusted-proxy 127.0.0.1 d1").await;
    let inside = json!({"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}, "Bool": {"aws:SecureTransport": "true"}});
    let ann = server.user_with("ann", with(statement("Allow", "s3:*", "*"), "Condition", inside));
    for (client, scheme, status) in
        [("192.0.2.1", "https", 200), ("192.0.2.1", "http", 403), ("192.0.2.1, 198.51.100.1", "https", 403)]
    {
        ann.put("key", "").headers(&[("x-forwarded-for", client), ("x-forwarded-proto", scheme)]).await.expect(status);
    }
    let in_the_clear =
        server.s3.put("key", "").headers(&crate::encryption::brought(1, "")).header("x-forwarded-proto", "http");
    in_the_clear.await.expect_error(400, "InvalidRequest");
}

#[tokio::test]
async fn an_upload_does_not_land_in_a_bucket_that_took_the_name_meanwhile() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let server = Site::new().start("d1").await;
    let ann = server.user("ann", "");
    ann.call("PUT /bucket").await.expect(200);
    let mut stream = ann.object("PUT", "key").header("expect", "100-continue").begin(4).await;
    stream.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
    ann.call("DELETE /bucket").await.expect(204);
    server.s3.call("PUT /bucket").await.expect(200);
    stream.write_all(b"text").await.unwrap();
    Answer::ending(stream).await.expect_error(404, "NoSuchBucket");
}
