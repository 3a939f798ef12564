use crate::harness::*;

#[tokio::test]
async fn rename_object_obeys_its_conditions() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.put("한 글?", "source").header("x-amz-meta-a", "b").await.expect(200);
    s3.put("taken", "taken").await.expect(200);
    let source = client::encode_path("한 글?");
    let (past, future) = ("Mon, 01 Jan 2001 00:00:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT");
    for (name, value) in [
        ("if-none-match", "*"),
        ("if-match", &etag_of(b"source")),
        ("if-modified-since", future),
        ("if-unmodified-since", past),
        ("x-amz-rename-source-if-match", &etag_of(b"taken")),
        ("x-amz-rename-source-if-none-match", "*"),
        ("x-amz-rename-source-if-modified-since", future),
        ("x-amz-rename-source-if-unmodified-since", past),
    ] {
        s3.rename(&source, "taken").header(name, value).await.expect_error(412, "PreconditionFailed");
    }
    s3.rename("absent", "taken").await.expect_error(404, "NoSuchKey");
    s3.rename("taken", "absent").header("if-match", "*").await.expect_error(412, "PreconditionFailed");
    s3.rename("taken", "taken").await.expect_error(400, "InvalidRequest");
    s3.rename(&source, "taken").body("x").await.expect_error(400, "InvalidRequest");
    s3.rename(&source, &"k".repeat(1025)).await.expect_error(400, "KeyTooLongError");
    s3.call("PUT /bucket/taken?renameObject").await.expect_error(400, "InvalidRequest");
    s3.object("PUT", "taken").header("x-amz-rename-source", &source).await.expect_error(501, "NotImplemented");
    assert_eq!(s3.get("taken").await.text(), "taken");

    let rename = |to| s3.rename(&source, to).header("if-match", etag_of(b"taken")).header("x-amz-client-token", "once");
    for _ in 0..2 {
        rename("taken").await.expect(200);
    }
    rename("other").await.expect_error(400, "IdempotencyParameterMismatch");
    let moved = s3.get("taken").await;
    assert_eq!((moved.text().as_str(), moved.header("x-amz-meta-a")), ("source", "b"));
    assert_eq!([s3.keys("bucket", "").await, server.trashed("bucket")], [["taken"]; 2]);
}

#[tokio::test]
async fn a_source_may_name_its_bucket_and_is_never_guessed() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.put_keys(&["1", "bucket/1", "/1"]).await;
    for ambiguous in ["bucket/1", "/1"] {
        s3.rename(ambiguous, "x").await.expect_error(400, "InvalidArgument");
    }
    for (from, to) in [("%2F1", "6"), ("/bucket/1", "2"), ("bucket%2F2", "3"), ("/3", "4"), ("/bucket/bucket/1", "5")] {
        s3.rename(from, to).await.expect(200);
    }
    for (key, body) in [("4", "1"), ("5", "bucket/1"), ("6", "/1")] {
        assert_eq!(s3.get(key).await.text(), body);
    }
}

#[tokio::test]
async fn a_prefix_or_a_bucket_moves_whole_and_a_bad_move_changes_nothing() {
    let server = Server::small().await;
    let (s3, long) = (&server.s3, format!("a/{}", "k".repeat(1021)));
    let keys = ["a", "a/", "a/1", "a/deep/2", &long, "ab", "z/old"];
    s3.put_keys(&keys).await;
    for command in ["rename", "snapshot"] {
        for (places, reason) in [
            ("bucket/a/ bucket/z/", "--replace"),
            ("bucket/a bucket/ab", "--replace"),
            ("bucket/a/ bucket/a/new/", "inside the source"),
            ("bucket bucket/new/", "inside the source"),
            ("bucket/a/deep/ bucket/a/ --replace", "inside the destination"),
            ("bucket/a/ bucket/a/ --replace", "the same"),
            ("bucket/none/ bucket/z/ --replace", "has no objects"),
            ("bucket/z bucket/y", "end it with a slash"),
            ("bucket/a/ bucket/y", "ends in a slash"),
            ("bucket/a/ bucket/two/", "at most 1024"),
            ("bucket/a/ absent/y/", "does not exist"),
            ("bucket/a/ fresh", "would be empty"),
            ("bucket Bad_Name", "no valid bucket"),
        ] {
            let refusal = server.refusal(&format!("{command} {places}"));
            assert!(refusal.contains(reason), "{command} {places}: {refusal}");
        }
    }
    assert_eq!(s3.call("GET /").await.each("Bucket", "Name"), ["bucket"]);
    s3.call("PUT /empty").await.expect(200);
    assert!(server.refusal("rename empty bucket --replace").contains("has no objects"));
    assert_eq!(s3.keys("bucket", "").await, keys);

    let moved = server.json("rename bucket/a/ bucket/z/ --replace");
    assert!(moved["objects"] == 4 && moved["replaced"] == 1, "{moved}");
    assert_eq!(s3.keys("bucket", "").await, ["a", "ab", "z/", "z/1", "z/deep/2", &long.replace('a', "z")]);
    server.text("rename bucket moved");
    s3.get("a").await.expect_error(404, "NoSuchBucket");
    assert_eq!(s3.call("GET /moved/z/deep/2").await.text(), "a/deep/2");
    assert_eq!(server.json("remove moved/z/")["objects"], 4);
    assert_eq!((s3.keys("moved", "").await.len(), server.trashed("moved").len()), (2, 5));
}

#[tokio::test]
async fn data_goes_only_where_it_is_safe_enough_and_then_follows_that_bucket() {
    let server = Server::new("d{1...8}").await;
    server.s3.call("PUT /cheap").await.expect(200);
    server.text("bucket set cheap --parity 1");
    server.s3.call("PUT /cheap/weak").body("weak").await.expect(200);
    for command in ["rename", "snapshot"] {
        assert!(server.refusal(&format!("{command} cheap/weak bucket/weak")).contains("stored as 7+1"));
    }
    server.s3.put("strong", "strong").await.expect(200);
    server.text("rename bucket/strong cheap/strong");
    server.text("recode cheap --wait");
    assert_eq!(server.json("object info cheap/strong")["parts"][0]["layout"], "7+1");
}
