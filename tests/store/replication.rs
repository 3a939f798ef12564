//! Replication to a second store, and bringing back from there what is lost.

use std::fs;

use serde_json::{Value, json};

use crate::encryption::KIND;
use crate::harness::*;
use crate::import::{put_parts, tag};

/// On an address of its own, so that it can come back on the same port.
async fn target() -> Server {
    let mut site = Site::new();
    site.variables.push(("SHARDWELL_ADDRESS", Cluster::plan(1, 1, "").name(1)));
    site.start("d1").await
}

async fn replicate(server: &Server, target: &Server, flags: &str) {
    server.succeed(&format!("replication set bucket {}/copy {flags}", target.url)).await;
}

async fn assert_caught_up(server: &Server, target: &Server) {
    server.succeed("replication wait bucket").await;
    assert_eq!(contents(&target.s3, "copy").await, contents(&server.s3, "bucket").await);
}

fn report(server: &Server) -> Value {
    server.status()["replication"][0].take()
}

#[tokio::test]
async fn every_kind_of_change_arrives_also_after_an_outage_and_a_crash() {
    let (mut server, mut target) = (Server::tiny().await, target().await);
    server.s3.put_keys(&["old", "dir/one", "dir/two"]).await;
    replicate(&server, &target, "").await;
    assert!(server.text("status").contains("shardwell resync bucket") && !server.has_on_disk(1, PASSWORD));
    assert_eq!(server.succeed("resync bucket --wait").await["queued"], 3);
    assert_caught_up(&server, &target).await;

    target.kill();
    let s3 = server.s3.clone();
    s3.put_keys(&ODD_KEYS).await;
    put_parts(&s3, "parts", &[("x-amz-meta-a", "b")]).await;
    s3.object("DELETE", "a").await.expect(204);
    tag(&s3, "/bucket/old?tagging", "new").await.expect(200);
    server.text("rename bucket/dir/ bucket/moved/");
    server.restart_with("SHARDWELL_METRICS_TOKEN", Some("metrics-token")).await;
    eventually("the failure shows", async || report(&server)["state"] == "failing").await;
    assert!(report(&server)["waiting"] == 19 && report(&server)["lag_seconds"].as_f64().unwrap() > 0.0);
    let metrics =
        server.console().call("GET /metrics").header("authorization", "Bearer metrics-token").unsigned().await;
    assert!(metrics.text().contains("shardwell_replication_waiting{bucket=\"bucket\"} 19"));
    server.assert_sound();
    target.restart().await;
    assert_caught_up(&server, &target).await;
    assert_eq!(report(&server)["state"], "running");

    assert!(server.refusal("rename bucket other").contains("is replicated"));
    target.kill();
    server.s3.put_keys(&["never sent"]).await;
    server.text("replication remove bucket");
    server.assert_sound();
    assert_eq!(server.status()["replication"], json!([]));
}

#[tokio::test]
async fn versions_arrive_in_order_and_go_unless_they_are_kept() {
    let (server, target) = (Server::tiny().await, target().await);
    let s3 = &server.s3;
    replicate(&server, &target, "").await;
    s3.put("key", "before versioning").await.expect(200);
    s3.set_versioning("Enabled").await.expect(200);
    let mut ids = Vec::new();
    for round in 0..20 {
        ids.push(s3.put_version("key", &format!("{}", round % 3)).await);
    }
    let marker = s3.object("DELETE", "key").await.version();
    assert_caught_up(&server, &target).await;
    for id in [&marker, &ids[0]] {
        s3.version("DELETE", "key", id).await.expect(204);
    }
    tag(s3, &format!("/bucket/key?tagging&versionId={}", ids[4]), "old").await.expect(200);
    assert_caught_up(&server, &target).await;

    let before = contents(&target.s3, "copy").await;
    replicate(&server, &target, "--keep-deleted").await;
    s3.version("DELETE", "key", &ids[1]).await.expect(204);
    server.succeed("replication wait bucket").await;
    assert_eq!(contents(&target.s3, "copy").await, before);
}

#[tokio::test]
async fn a_history_that_is_rewritten_during_an_outage_ends_the_same() {
    let (server, mut target) = (Server::tiny().await, target().await);
    let s3 = &server.s3;
    s3.set_versioning("Enabled").await.expect(200);
    replicate(&server, &target, "").await;
    let old = [s3.put_version("key", "a").await, s3.object("DELETE", "key").await.version()];
    let [_, second, third] =
        [s3.put_version("far", "a").await, s3.put_version("far", "b").await, s3.put_version("far", "c").await];
    assert_caught_up(&server, &target).await;
    target.kill();
    for id in &old {
        s3.version("DELETE", "key", id).await.expect(204);
    }
    s3.put_version("key", "b").await;
    s3.object("DELETE", "key").await.expect(204);
    s3.version("DELETE", "far", &third).await.expect(204);
    // Over a page of the queue, so that the two deletions are not seen together.
    let absent = String::from_iter((0..600).map(|number| format!("<Object><Key>gone-{number}</Key></Object>")));
    s3.call("POST /bucket?delete").body(format!("<Delete>{absent}</Delete>")).await.expect(200);
    s3.version("DELETE", "far", &second).await.expect(204);
    target.restart().await;
    assert_caught_up(&server, &target).await;

    for (status, body) in [("Suspended", "one"), ("Suspended", "two"), ("Enabled", "three")] {
        s3.set_versioning(status).await.expect(200);
        s3.put("null", body).await.expect(200);
        server.succeed("replication wait bucket").await;
    }
    assert_caught_up(&server, &target).await;
}

#[tokio::test]
async fn a_target_that_has_lost_its_bucket_is_filled_again() {
    let (server, target) = (Server::tiny().await, target().await);
    replicate(&server, &target, "").await;
    server.s3.put_keys(&["old"]).await;
    assert_caught_up(&server, &target).await;
    target.text("rename copy elsewhere");
    server.s3.put_keys(&["new"]).await;
    assert_caught_up(&server, &target).await;
}

#[tokio::test]
async fn what_a_restored_catalog_had_yet_to_send_is_not_replaced_by_an_older_copy() {
    let (mut server, mut target) = (Server::tiny().await, target().await);
    replicate(&server, &target, "").await;
    server.s3.put_keys(&["new", "live", "written"]).await;
    assert_caught_up(&server, &target).await;
    target.kill();
    server.text("rename bucket/new bucket/live --replace");
    server.text("catalog backup saved");
    server.kill();
    server.output("catalog restore saved d1 --replace");
    server.restart().await;
    server.s3.put("written", "since the restore").await.expect(200);
    target.restart().await;
    server.succeed("resync bucket --wait").await;
    assert_eq!(
        [server.s3.get("live").await.text(), server.s3.get("written").await.text()],
        ["new", "since the restore"]
    );
    assert_caught_up(&server, &target).await;
}

#[tokio::test]
async fn a_version_that_only_the_target_has_outlasts_the_deletion_of_a_later_one() {
    let (server, target) = (Server::tiny().await, target().await);
    server.s3.set_versioning("Enabled").await.expect(200);
    replicate(&server, &target, "").await;
    server.s3.put_version("key", "first").await;
    server.succeed("replication wait bucket").await;
    let only_there = target.s3.call("PUT /copy/key").body("second").await.version();
    let third = server.s3.put_version("key", "third").await;
    server.succeed("replication wait bucket").await;
    server.s3.version("DELETE", "key", &third).await.expect(204);
    server.succeed("replication wait bucket").await;
    assert_eq!(target.s3.call("GET /copy/key").await.text(), "first");
    assert_eq!(target.s3.call(&format!("GET /copy/key?versionId={only_there}")).await.text(), "second");
}

#[tokio::test]
async fn a_bucket_is_not_its_own_target() {
    let server = Server::tiny().await;
    let refusal = server.with_remote(&format!("replication set bucket {}", server.url)).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("this very bucket"));
    replicate(&server, &server, "").await;
    server.s3.put_keys(&["key"]).await;
    assert_caught_up(&server, &server).await;
}

#[tokio::test]
async fn a_key_that_the_target_refuses_holds_up_no_other() {
    let (server, target) = (Server::tiny().await, target().await);
    let wrong = format!("replication set bucket {}", target.url);
    let refusal = server.with_remote(&wrong).env("SHARDWELL_TARGET_SECRET_KEY", "wrong").output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("SignatureDoesNotMatch"));
    target.s3.call("PUT /copy").await.expect(200);
    target.text("bucket set copy --quota 100B");
    replicate(&server, &target, "").await;
    server.s3.put("large", vec![0; 200]).await.expect(200);
    server.s3.put_keys(&["small"]).await;
    eventually("only the large one waits", async || report(&server)["waiting"] == 1).await;
    eventually("the cause", async || server.status()["notes"].to_string().contains("QuotaExceeded")).await;
    target.s3.call("GET /copy/small").await.expect(200);
    target.text("bucket set copy --quota none");
    assert_caught_up(&server, &target).await;
}

#[tokio::test]
async fn a_new_master_goes_on_with_the_queue() {
    let (mut cluster, mut target) = (Cluster::new(3, 2, "").await, target().await);
    replicate(cluster.any(), &target, "").await;
    target.kill();
    Samples::stored_in(&cluster.any().s3).await;
    let master = cluster.master().await;
    cluster.kill(master);
    target.restart().await;
    cluster.master().await;
    assert_caught_up(cluster.any(), &target).await;
}

/// With what a listing says of each version, which a resync must not change.
async fn fill_and_list(server: &Server) -> String {
    let s3 = &server.s3;
    s3.put("key", "before versioning").await.expect(200);
    s3.set_versioning("Enabled").await.expect(200);
    s3.set(
        "object-lock",
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>",
    )
    .await
    .expect(200);
    Samples::stored_in(s3).await;
    s3.put("key", "held").header("x-amz-object-lock-legal-hold", "ON").await.expect(200);
    s3.put("key", "encrypted").header(KIND, "aws:kms").await.expect(200);
    s3.put("dir/log", "one").header("x-amz-tagging", "a=b").await.expect(200);
    s3.append("dir/log", 3, "two").await.expect(200);
    put_parts(s3, "dir/parts", &[]).await;
    server.text("snapshot bucket/dir/ bucket/saved/ --read-only");
    s3.object("DELETE", "sample-2").await.expect(204);
    server.succeed("replication wait bucket").await;
    s3.call("GET /bucket?versions").await.text()
}

#[tokio::test]
async fn with_the_catalog_left_exactly_the_lost_versions_come_back_as_they_were() {
    let (mut server, target) = (Server::new("--parity 2 d{1...8}").await, target().await);
    replicate(&server, &target, "").await;
    server.text("bucket set bucket --replicas 8");
    server.s3.put_keys(&["survivor"]).await;
    server.text("bucket set bucket --parity default");
    let (listing, before) = (fill_and_list(&server).await, contents(&server.s3, "bucket").await);
    let (survivor, spared) = (server.extent("survivor")["chunk"].take(), server.drives_where("has_mirror", true)[0]);
    let copies = contents(&target.s3, "copy").await;
    server.kill();
    server.replace((1..=8).filter(|&drive| drive != spared).take(3));
    server.restart().await;
    server.await_offline(0).await;
    server.s3.get("sample-5").await.expect(503);

    // All versions with bytes, but the survivor.
    let lost = before.iter().filter(|line| !line.contains("is deleted")).count() - 2;
    let report = server.succeed("resync bucket --wait").await;
    assert_eq!((report["brought_back"].clone(), report["queued"].clone()), (lost.into(), 0.into()));
    assert_eq!(contents(&server.s3, "bucket").await, before);
    assert_eq!(server.s3.call("GET /bucket?versions").await.text(), listing);
    assert_eq!(server.extent("survivor")["chunk"], survivor);
    assert_eq!(contents(&target.s3, "copy").await, copies);
    server.await_health("healthy").await;
    server.assert_sound();
}

#[tokio::test]
async fn with_the_catalog_restored_the_lost_and_the_forgotten_come_back() {
    let (mut server, mut target) = (Server::small().await, target().await);
    replicate(&server, &target, "").await;
    let samples = Samples::stored_in(&server.s3).await;
    server.s3.put_keys(&["overwritten", "deleted", "made again"]).await;
    server.succeed("replication wait bucket").await;
    // The backup has this deletion in its queue, and must not carry it out a second time.
    target.kill();
    server.s3.object("DELETE", "made again").await.expect(204);
    // Copies are dated to the second, and this one's bytes are the same before the backup and after.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    server.text("catalog backup saved");
    server.s3.put_keys(&["new", "made again"]).await;
    target.restart().await;
    server.s3.put("overwritten", "newer").await.expect(200);
    server.s3.object("DELETE", "deleted").await.expect(204);
    assert_caught_up(&server, &target).await;
    let before = contents(&target.s3, "copy").await;
    server.kill();
    server.replace(1..=3);
    server.catalog_files([4], "mirror-").iter().for_each(|mirror| fs::remove_dir_all(mirror).unwrap());
    server.output("catalog restore saved d{1...4}");
    server.restart().await;
    assert_eq!(report(&server)["state"], "stopped");

    let (has_succeeded, resync) = server.attempt("resync bucket --wait").await;
    assert!(!has_succeeded && resync["failures"] == json!(["\"deleted\": the target has no copy of it"]), "{resync}");
    server.s3.object("DELETE", "deleted").await.expect(204);
    server.succeed("resync bucket --wait").await;
    samples.verify(&server.s3).await;
    assert_eq!([contents(&server.s3, "bucket").await, contents(&target.s3, "copy").await], [before.clone(), before]);
    server.s3.put_keys(&["later"]).await;
    assert_caught_up(&server, &target).await;
    server.text("trash purge bucket --yes");
    server.text("catalog release --yes");
    server.await_health("healthy").await;
    server.assert_sound();
}

#[tokio::test]
async fn an_older_copy_is_not_passed_off_as_a_lost_object() {
    let (mut server, mut target) = (Server::new("--parity 1 d{1...6}").await, target().await);
    replicate(&server, &target, "").await;
    server.s3.put("key", "older").await.expect(200);
    server.succeed("replication wait bucket").await;
    target.kill();
    server.s3.put("key", random_bytes(1, MIB)).await.expect(200);
    server.s3.set_versioning("Enabled").await.expect(200);
    let spared = server.drives_where("has_mirror", true)[0];
    server.kill();
    server.replace((1..=6).filter(|&drive| drive != spared).take(2));
    server.restart().await;
    target.restart().await;
    server.await_offline(0).await;
    server.text("resync bucket");
    eventually("the resync ends", async || report(&server)["resync"]["phase"] == "finished").await;
    assert_eq!(report(&server)["resync"]["failures"], json!(["\"key\": the target has no copy of it"]));
    server.s3.get("key").await.expect(503);
    assert_eq!(target.s3.call("GET /copy/key").await.body, "older");

    server.s3.put("key", "again").await.expect(200);
    eventually("the lost one is passed over", async || target.s3.call("GET /copy/key").await.body == "again").await;
}
