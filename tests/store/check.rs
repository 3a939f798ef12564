//! `shardwell check`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;
use crate::multipart::Upload;

fn only(file: &Path) -> Value {
    json!({"count": 1, "examples": [file]})
}

/// Runs off this thread, so that the test's clients go on meanwhile.
async fn assert_sound_meanwhile(server: &Server) {
    let report: Value = serde_json::from_slice(&server.s3.admin("check").await.expect(200).body).unwrap();
    let report: master::CheckReport = serde_json::from_value(report).unwrap();
    assert!(report.is_sound(), "{report:#?}");
}

#[tokio::test]
async fn each_kind_of_bad_file_is_named_and_none_is_touched() {
    let server = Server::new("d{1...8}").await;
    server.text("work pause repair");
    server.s3.put("key", random_bytes(1, 100_000)).await.expect(200);
    let files = [0, 1, 2, 3].map(|index| server.shard_file("key", index));
    let unsealed = fs::read(&files[2]).unwrap();
    server.await_sealed("key").await;
    assert!(server.text("check").contains("The store is sound"));

    let stray = |id: &str| files[0].with_extension(id);
    let garbage = files[0].with_file_name(files[3].file_name().unwrap().to_str().unwrap().replace(".3.", ".9."));
    fs::write(stray("7fffffffffffffff"), "").unwrap();
    fs::File::options().write(true).open(&files[1]).unwrap().set_len(3 * 4096).unwrap();
    fs::write(&files[2], unsealed).unwrap();
    fs::write(&files[3], vec![0; 100_000]).unwrap();
    let report = server.check();
    assert_eq!(report["unknown_files"], only(&stray("7fffffffffffffff")));
    assert_eq!(report["short_shards"], only(&files[1]));
    assert_eq!(report["stale_shards"], only(&files[2]));
    assert_eq!(report["corrupt_shards"], only(&files[3]));
    assert_eq!(server.status()["chunks"]["degraded"], 0, "the check has reported damage");

    // With the unknown file seen at the start, nothing is collected.
    let mut server = server;
    server.kill();
    fs::write(&garbage, "").unwrap();
    fs::remove_file(&files[0]).unwrap();
    server.restart().await;
    let report = server.check();
    assert_eq!((&report["missing_shards"], &report["garbage_files"]), (&only(&files[0]), &only(&garbage)));
    assert_eq!((&report["lost_chunks"]["count"], &report["inconsistencies"]["count"]), (&json!(0), &json!(0)));
    assert!(server.refusal("check").contains("shardwell scrub --wait"));
}

#[tokio::test]
async fn lost_chunks_are_named_with_all_that_they_take() {
    let server = Server::small().await;
    let s3 = &server.s3;
    server.text("work pause collection");
    s3.put_keys(&["trashed"]).await;
    s3.object("DELETE", "trashed").await.expect(204);
    s3.set_versioning("Enabled").await.expect(200);
    s3.put_keys(&["key", "key"]).await;
    Upload::begin(s3, "upload", &[]).await.add(1, "part".into()).await;
    let files = (1..=3).flat_map(|drive| server.shard_files(drive)).collect::<Vec<_>>();
    server.await_sealed("key").await;
    s3.put_keys(&["spared"]).await;
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
    let lost = ["key", "trashed (in the trash)", "upload (an unfinished upload)", "key (an older version)"];
    assert_eq!(server.check()["lost_objects"]["examples"], json!(lost.map(|name| format!("bucket/{name}"))));

    server.take_out([4]);
    server.await_offline(1).await;
    assert_eq!(server.check()["offline_drives"], only(&server.drive(4)));
}

#[tokio::test]
async fn a_store_that_is_being_changed_and_compacted_has_no_faults() {
    let server = Server::small().await;
    let s3 = &server.s3;
    // Enough records for a tour to take several steps.
    for number in 0..8 {
        s3.put(&format!("tree/{number:0900}"), "x").await.expect(200);
    }
    for round in 0..7 {
        server.text(&format!("snapshot bucket/tree/ bucket/copy{round}/"));
        server.text(&format!("rename bucket/copy{round}/ bucket/tree/{round}/"));
    }
    let mut upload = Upload::begin(s3, "tree/parts", &[]).await;
    upload.add(1, random_bytes(1, 5000)).await;
    upload.complete().await.expect(200);
    let (load, is_done) = (Load::default(), std::cell::Cell::new(false));
    let churn = async {
        for round in 0..4 {
            let calls = [
                format!("snapshot&bucket=bucket&key=tree%2F&to-bucket=bucket&to-key=a{round}%2F"),
                format!("rename&bucket=bucket&key=a{round}%2F&to-bucket=bucket&to-key=z{round}%2F"),
                format!("remove&bucket=bucket&key=z{round}%2F"),
                "trash-purge&bucket=bucket&key=".into(),
            ];
            for call in calls {
                s3.admin(&call).await.expect(200);
            }
        }
        is_done.set(true);
    };
    let checks = async {
        while !is_done.get() {
            assert_sound_meanwhile(&server).await;
        }
    };
    load.during(std::slice::from_ref(s3), async { _ = tokio::join!(churn, checks) }).await;
    server.await_idle().await;
    assert!(server.check()["records"].as_u64() > Some(2000));
    server.assert_sound();
}

#[tokio::test]
async fn any_node_of_a_cluster_checks_every_drive() {
    let cluster = Cluster::new(3, 2, "").await;
    let (master, load) = (cluster.master().await, Load::default());
    let other = &cluster[master % 3 + 1];
    let checks = async {
        load.goes_on().await;
        assert_sound_meanwhile(other).await;
    };
    load.during(&cluster.gateways_but(0), checks).await;
    other.text("work pause repair");
    other.shard_files(1).iter().for_each(|file| fs::remove_file(file).unwrap());
    let missing = other.check()["missing_shards"]["examples"][0].take();
    assert!(missing.as_str().unwrap().starts_with(&cluster.name(master % 3 + 1)), "{missing}");
}
