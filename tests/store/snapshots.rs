use crate::harness::*;
use crate::multipart::Upload;

#[tokio::test]
async fn a_snapshot_shares_its_chunks_and_outlives_its_source() {
    let mut server = Server::small().await;
    let samples = Samples::stored_in(&server.s3).await;
    let shard_bytes = |server: &Server| server.status()["drives"][0]["shard_bytes"].clone();
    let before = shard_bytes(&server);
    assert_eq!(server.extent("sample-2")["version"], 1);
    assert_eq!(server.json("snapshot bucket saved")["objects"], samples.0.len());
    eventually("the lease is revoked", async || server.extent("sample-2")["version"] == 2).await;
    assert_eq!(shard_bytes(&server), before);

    server.s3.call("PUT /saved/own").body("own").await.expect(200);
    server.s3.put("sample-1", "changed").await.expect(200);
    server.s3.get("own").await.expect(404);
    server.text("remove bucket");
    server.text("trash purge bucket --yes");
    server.await_idle().await;
    server.restart().await;

    server.s3.put("later", "later").await.expect(200);
    server.text("snapshot restore saved/sample-2");
    assert_eq!(server.s3.keys("bucket", "").await, ["later", "sample-2"]);
    server.text("snapshot restore saved");
    assert_eq!(server.trashed("bucket"), ["later", "sample-2"]);
    assert_eq!(server.json("snapshot list")[0]["source"], "bucket/");

    assert!(server.refusal("snapshot delete bucket").contains("not a snapshot"));
    server.text("snapshot delete saved");
    server.s3.call("HEAD /saved").await.expect(404);
    server.text("trash purge saved --yes");
    server.await_idle().await;
    samples.verify(&server.s3).await;
    assert_eq!(server.json("snapshot list"), serde_json::json!([]));

    server.text("remove bucket");
    server.text("trash purge bucket --yes");
    server.await_nothing_stored(4).await;
}

#[tokio::test]
async fn no_call_alters_a_read_only_snapshot() {
    let mut server = Server::small().await;
    server.s3.put_keys(&["data/1", "data/sub/2", "saves/v1/gone"]).await;
    server.s3.object("DELETE", "saves/v1/gone").await.expect(204);
    let s3 = server.s3.clone();
    let mut upload = Upload::begin(&s3, "saves/v1/late", &[]).await;
    upload.add(1, "x".into()).await;
    server.text("snapshot bucket/data/ bucket/saves/v1/ --read-only");
    upload.complete().await.expect_error(403, "AccessDenied");
    server.restart().await;

    let s3 = &server.s3;
    for call in [
        s3.put("saves/v1/1", "x"),
        s3.put("saves/v1/new", "x"),
        s3.append("saves/v1/1", 6, "x"),
        s3.copy("data/1", "saves/v1/sub/2"),
        s3.rename("data/1", "saves/v1/1"),
        s3.rename("saves/v1/1", "out"),
        s3.object("DELETE", "saves/v1/1"),
        s3.call("POST /bucket/saves/v1/1?uploads"),
    ] {
        call.await.expect_error(403, "AccessDenied");
    }
    let many = "<Delete><Object><Key>saves/v1/1</Key></Object><Object><Key>data/1</Key></Object></Delete>";
    assert_eq!(s3.call("POST /bucket?delete").body(many).await.each("Error", "Key"), ["saves/v1/1"]);
    for line in [
        "remove bucket/saves/",
        "rename bucket/saves/v1/sub/ bucket/x/",
        "snapshot bucket/data/ bucket/saves/ --replace",
    ] {
        assert!(server.refusal(line).contains("read-only snapshot"), "{line}");
    }
    assert_eq!(server.json("trash restore bucket/saves/")["restored"], 0);
    s3.put_keys(&["saves/v1", "saves/v10/x"]).await;
    assert_eq!(s3.keys("bucket", "saves/v1/").await, ["saves/v1/1", "saves/v1/sub/2"]);

    server.text("snapshot restore bucket/saves/v1/sub/ bucket/elsewhere/");
    assert_eq!(s3.get("elsewhere/2").await.text(), "data/sub/2");
    server.text("snapshot delete bucket/saves/v1/");
    s3.put("saves/v1/1", "x").await.expect(200);
}

#[tokio::test]
async fn the_list_follows_a_snapshot_that_is_renamed_or_removed() {
    let server = Server::small().await;
    server.s3.put_keys(&["data/1"]).await;
    server.text("snapshot bucket/data/ bucket/saves/v1/");
    server.text("rename bucket/saves/ bucket/old/");
    assert_eq!(server.json("snapshot list bucket/data/")[0]["name"], "bucket/old/v1/");
    assert_eq!(server.json("snapshot list bucket/saves/"), serde_json::json!([]));
    server.text("remove bucket/old/");
    assert_eq!(server.json("snapshot list"), serde_json::json!([]));
}

#[tokio::test]
async fn a_restore_finds_its_bucket_by_identity_and_unlists_what_it_replaces() {
    let server = Server::small().await;
    let s3 = &server.s3;
    s3.put_keys(&["data/1"]).await;
    server.text("snapshot bucket saved");
    server.text("snapshot bucket/data/ bucket/later/");
    server.text("rename bucket renamed");
    s3.call("PUT /bucket").await.expect(200);
    s3.put_keys(&["unrelated"]).await;
    assert_eq!(server.json("snapshot restore saved")["name"], "renamed/");
    assert_eq!([s3.keys("bucket", "").await, s3.keys("renamed", "").await], [["unrelated"], ["data/1"]]);
    assert_eq!(server.json("snapshot list").as_array().unwrap().len(), 1);

    server.text("remove renamed");
    s3.call("DELETE /renamed").await.expect(204);
    assert!(server.refusal("snapshot restore saved").contains("give a destination"));

    s3.put_keys(&["set/1"]).await;
    server.text("snapshot bucket/set/ bucket/kept/");
    server.text("rename bucket/kept/ bucket/set/ --replace");
    server.text("rename bucket aside");
    server.text("rename saved bucket");
    assert_eq!(server.json("snapshot list"), serde_json::json!([]));
}
