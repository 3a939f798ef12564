//! Restoring the catalog on one machine, and what has happened to the shards since its backup.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::harness::*;

const DRIVES: &str = "d{1...4}";

fn files(site: &Site) -> BTreeSet<PathBuf> {
    (1..=4).flat_map(|drive| site.shard_files(drive)).collect()
}

async fn go_back(server: &mut Server, pools: &str) {
    server.kill();
    server.output(&format!("catalog restore saved {pools} --replace"));
    server.restart().await;
}

/// As the drives name it.
fn chunk_id(server: &Server, key: &str) -> u64 {
    u64::from_str_radix(server.extent(key)["chunk"].as_str().unwrap(), 16).unwrap()
}

#[tokio::test]
async fn with_every_mirror_destroyed_the_store_comes_back_writable_and_lists_what_is_lost() {
    let mut server = Server::small().await;
    let user = server.json("user add reader --policy read-only");
    server.s3.call("PUT /copies").await.expect(200);
    server.text("bucket set copies --replicas 4");
    server.s3.call("PUT /copies/kept").body("kept").await.expect(200);
    server.text("bucket set copies --parity default");
    server.s3.put("lost", random_bytes(1, MIB)).await.expect(200);
    server.text("catalog backup saved");
    server.kill();
    server.replace(1..=3);
    server.catalog_files([4], "mirror-").iter().for_each(|mirror| fs::remove_dir_all(mirror).unwrap());

    assert!(server.output(&format!("catalog restore saved {DRIVES}")).contains("formatted 3 empty drives"));
    server.restart().await;
    assert_eq!(server.client_for(&user).call("GET /copies/kept").await.expect(200).body, "kept");
    server.s3.get("lost").await.expect(503);
    eventually("the list", async || server.status()["lost_objects"] == json!(["bucket/lost"])).await;
    assert_eq!(server.check()["lost_objects"]["examples"], json!(["bucket/lost"]));
    let samples = Samples::stored_in(&server.s3).await;
    server.s3.put("lost", "again").await.expect(200);
    server.text("trash purge bucket --yes");
    server.await_health("healthy").await;
    server.restart().await;
    samples.verify(&server.s3).await;
    server.assert_sound();
}

#[tokio::test]
async fn with_every_drive_destroyed_the_names_come_back() {
    let mut server = Server::small().await;
    server.s3.put_keys(&["key"]).await;
    server.text("catalog backup saved");
    server.kill();
    server.replace(1..=4);
    server.output(&format!("catalog restore saved {DRIVES}"));
    server.restart().await;
    assert_eq!(server.check()["lost_objects"]["examples"], json!(["bucket/key"]));
    Samples::stored_in(&server.s3).await.verify(&server.s3).await;
}

#[tokio::test]
async fn no_later_byte_goes_until_the_hold_is_lifted() {
    let mut server = Server::small().await;
    server.text("work pause collection");
    server.s3.put_keys(&["old"]).await;
    server.text("catalog backup saved");
    server.s3.put("appended", "later bytes of an open chunk").await.expect(200);
    assert_eq!(chunk_id(&server, "appended"), chunk_id(&server, "old"));
    server.await_sealed("old").await;
    server.s3.put("new", "a later chunk").await.expect(200);
    let (last_id, before) = (chunk_id(&server, "new"), files(&server));

    go_back(&mut server, DRIVES).await;
    assert_eq!(server.s3.keys("bucket", "").await, ["old"]);
    assert_eq!(server.s3.get("old").await.expect(200).body, "old");
    assert_eq!(server.check()["unknown_files"]["count"], 4);
    server.s3.object("DELETE", "old").await.expect(204);
    server.text("trash purge bucket --yes");
    server.text("work resume collection");
    eventually("the chunk is dropped", async || server.status()["chunks"]["total"] == 0).await;
    // The hold does not depend on the newer files being in sight.
    server.kill();
    let newer = Vec::from_iter(before.iter().filter(|file| file.to_string_lossy().contains(&format!("{last_id:x}"))));
    newer.iter().for_each(|file| fs::rename(file, file.with_added_extension("away")).unwrap());
    server.restart().await;
    server.await_health("healthy").await;
    server.await_idle().await;
    assert!(server.status()["is_held"] == true && server.text("status").contains("catalog release"));
    assert!(server.check()["garbage_files"]["count"] == 4 && server.text("check").contains("catalog release"));
    newer.iter().for_each(|file| fs::rename(file.with_added_extension("away"), file).unwrap());
    assert!(files(&server) == before && server.has_on_disk(4, "later bytes of an open chunk"));

    assert!(server.refusal("catalog release").contains("--yes"));
    server.take_out([4]);
    server.await_offline(1).await;
    server.text("catalog release --yes");
    server.restart().await;
    server.put_back([4]);
    server.await_nothing_stored(4).await;
    assert_eq!(server.check()["is_held"], false);
    server.assert_sound();
    server.s3.put_keys(&["fresh"]).await;
    assert!(chunk_id(&server, "fresh") > last_id + (1 << 47));
}

#[tokio::test]
async fn the_catalog_that_was_set_aside_can_be_put_back() {
    let mut server = Server::small().await;
    server.text("catalog backup saved");
    let samples = Samples::stored_in(&server.s3).await;
    let lists = server.catalog_files(1..=4, "mirrors-");
    go_back(&mut server, DRIVES).await;
    assert!(server.s3.keys("bucket", "").await.is_empty());
    server.await_health("healthy").await;
    server.kill();

    let new_lists = server.catalog_files(1..=4, "mirrors-").into_iter().filter(|list| !lists.contains(list));
    new_lists.for_each(|list| fs::remove_file(list).unwrap());
    for mirror in server.catalog_files(1..=4, "replaced-") {
        fs::rename(&mirror, mirror.to_str().unwrap().replace("replaced-", "")).unwrap();
    }
    server.restart().await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn shards_that_were_repaired_or_moved_since_are_found_again() {
    let mut server = Server::small().await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 3).await;
    server.await_sealed("sample-2").await;
    server.s3.put("open", random_bytes(9, MIB)).await.expect(200);
    samples.0.push(("open".into(), random_bytes(9, MIB)));
    server.text("catalog backup saved");
    let before = files(&server);
    server.wipe([1, 2]).await;
    server.text("drive add d5");
    server.text("drive drain d3 --wait");
    server.wipe([4]).await;
    assert!(files(&server).is_disjoint(&before));
    server.kill();
    fs::remove_dir_all(server.drive(3)).unwrap();

    go_back(&mut server, DRIVES).await;
    eventually("every shard is found", async || {
        server.status()["chunks"] == json!({"total": 4, "degraded": 0, "lost": 0})
    })
    .await;
    samples.verify(&server.s3).await;
    server.text("catalog release --yes");
    server.await_idle().await;
    server.restart().await;
    server.text("scrub --wait");
    assert_eq!(server.status()["last_scrub"]["damaged_shards"], 0);
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_chunk_that_was_rewritten_or_collected_since_is_an_error_and_never_wrong_bytes() {
    let mut server = Server::small().await;
    // Recoded, its shards are as many and as long as before, and hold other bytes.
    for (key, size) in [("recoded", 8000), ("collected", MIB), ("kept", MIB)] {
        server.s3.put(key, random_bytes(size as u64, size)).await.expect(200);
        server.await_sealed(key).await;
    }
    server.text("catalog backup saved");
    let doomed = ["recoded", "collected"].map(|key| [0, 1, 2, 3].map(|index| server.shard_file(key, index)));
    server.text("bucket set bucket --parity 1");
    server.text("recode bucket/recoded --wait");
    server.s3.object("DELETE", "collected").await.expect(204);
    server.text("trash purge bucket --yes");
    eventually("the collection", async || !doomed.as_flattened().iter().any(|file| file.exists())).await;

    go_back(&mut server, DRIVES).await;
    server.await_log("looked through the drives").await;
    server.s3.get("recoded").await.expect(503);
    server.s3.get("collected").await.expect(503);
    assert!(server.s3.get("kept").await.expect(200).body == random_bytes(MIB as u64, MIB));
    assert_eq!(server.check()["lost_objects"]["examples"], json!(["bucket/collected", "bucket/recoded"]));
}

#[tokio::test]
async fn a_pool_that_was_added_since_stays_in_the_store() {
    let (mut server, pools) = (Server::small().await, "d{1...4} d{5...8}");
    server.text("work pause rebalance");
    let mut samples = Samples::stored_in(&server.s3).await;
    server.text("catalog backup saved");
    server.kill();
    let mut server = server.start(pools).await;
    server.kill();
    server.replace([6]);
    go_back(&mut server, pools).await;
    server.await_health("healthy").await;
    assert_eq!(server.drives_where("pool", 2).len(), 4);
    samples.add(&server.s3).await;
    samples.verify(&server.s3).await;
}
