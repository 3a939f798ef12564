//! The catalog's own drives failing.

use std::fs;
use std::path::PathBuf;

use futures::future::join_all;

use crate::harness::*;

fn catalog_entries(server: &Server, drive: usize, prefix: &str) -> Vec<PathBuf> {
    let children = |path| fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    let entries = children(server.drive(drive).join("catalog")).flat_map(|path| children(path.clone()).chain([path]));
    let mut found: Vec<_> =
        entries.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).collect();
    found.sort();
    found
}

#[tokio::test]
async fn a_checkpoint_replaces_the_log_and_rebuilds_the_index() {
    let mut server = Server::new("d{1...8}").await;
    let samples = Samples::stored_in(&server.s3).await;
    let mirrors = server.drives_where("has_mirror", true);
    let first_segment = catalog_entries(&server, mirrors[0], "log-").remove(0);
    let (s3, bulk) = (server.s3.clone(), |seed| base64(random_bytes(seed, 5200)));
    for round in 0..50u64 {
        let put = |n: u64| {
            s3.put(&format!("bulk-{round}-{n}"), "").header("cache-control", bulk(round * 32 + n)).into_future()
        };
        join_all((0..32).map(put)).await.into_iter().for_each(|answer| drop(answer.expect(200)));
    }
    eventually("the old log is removed", async || !first_segment.exists()).await;
    assert_eq!(catalog_entries(&server, mirrors[0], "checkpoint-").len(), 1);

    server.kill();
    (1..=8)
        .flat_map(|drive| catalog_entries(&server, drive, "index-"))
        .for_each(|index| fs::remove_dir_all(index).unwrap());
    for (offset, &mirror) in (1..).zip(&mirrors) {
        flip_byte(&catalog_entries(&server, mirror, "checkpoint-")[0], offset * 1_000_000);
    }
    server.restart().await;
    assert_eq!(server.s3.keys("bucket", "").await.len(), 1600 + samples.0.len());
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn the_index_and_four_mirrors_can_be_deleted_under_writes() {
    let mut server = Server::new("d{1...16}").await;
    let mut doomed = server.drives_where("has_index", true);
    doomed.extend(
        server
            .drives_where("has_mirror", true)
            .into_iter()
            .filter(|drive| *drive != doomed[0])
            .take(3)
            .collect::<Vec<_>>(),
    );
    let mut written = 0;
    let mut write = async |server: &Server| {
        server.s3.put(&format!("key-{written}"), format!("{written}")).await.expect(200);
        written += 1;
    };
    write(&server).await;
    for &drive in &doomed {
        server.take_out([drive]);
        while fs::remove_dir_all(server.path(format!("out{drive}"))).is_err() {}
        write(&server).await;
    }
    eventually("the catalog has moved", async || {
        write(&server).await;
        let holders = [server.drives_where("has_index", true), server.drives_where("has_mirror", true)].concat();
        holders.len() == 6 && holders.iter().all(|holder| !doomed.contains(holder))
    })
    .await;
    server.restart().await;
    for number in 0..written {
        assert_eq!(server.s3.get(&format!("key-{number}")).await.expect(200).text(), number.to_string());
    }
    assert!(doomed.iter().all(|&drive| !server.drive(drive).exists()), "a drive was re-created");
}

#[tokio::test]
async fn an_old_mirror_is_never_taken_for_the_truth() {
    let mut server = Server::new("--parity 2 d{1...16}").await;
    server.s3.put("key", "old").await.expect(200);
    let old = server.drives_where("has_mirror", true);
    for pair in old.chunks(2) {
        server.take_out(pair.to_vec());
        eventually("the mirrors move", async || {
            server.drives_where("has_mirror", true).iter().all(|d| !pair.contains(d))
        })
        .await;
        server.await_mirrors().await;
        for &drive in pair {
            server.copy_directory(&format!("out{drive}"), &format!("saved{drive}"));
        }
        server.put_back(pair.to_vec());
        server.await_offline(0).await;
    }
    server.s3.put("key", "new").await.expect(200);
    let current = server.drives_where("has_mirror", true);
    server.kill();
    server.take_out(current.clone());
    // Only their catalogs go back in time: losing their newer shards too would be more than the parity.
    for drive in old.into_iter().filter(|drive| !current.contains(drive)) {
        let catalog = server.drive(drive).join("catalog");
        fs::remove_dir_all(&catalog).unwrap();
        fs::rename(server.path(format!("saved{drive}/catalog")), catalog).unwrap();
    }

    let mut server = server.launch("d{1...16}").await;
    server.await_log("newest log").await;
    server.s3.get("key").await.expect_error(503, "ServiceUnavailable");
    assert_eq!(server.status()["health"], "unavailable");
    server.put_back([current[0]]);
    server.await_log("INFO ready").await;
    eventually("the key reads", async || server.s3.get("key").await.status == 200).await;
    assert_eq!(server.s3.get("key").await.text(), "new");
}

#[tokio::test]
async fn half_of_the_drives_start_read_only_and_recover_with_blank_ones() {
    let mut server = Server::new("--parity 8 d{1...16}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    let gone = server.drives_where("has_mirror", true)[..8].to_vec();
    server.kill();
    server.take_out(gone.clone());
    server.restart().await;
    assert_eq!(server.status()["health"], "read-only");
    samples.verify(&server.s3).await;
    server.s3.put("key", "x").await.expect_error(503, "ServiceUnavailable");

    gone.iter().for_each(|&drive| fs::create_dir(server.drive(drive)).unwrap());
    server.await_offline(0).await;
    eventually("writes resume", async || server.s3.put("key", "x").await.status == 200).await;
    samples.add(&server.s3).await;
    server.restart().await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_damaged_log_is_not_mistaken_for_a_short_one() {
    let mut server = Server::new("d1").await;
    Samples::stored_in(&server.s3).await;
    server.kill();
    flip_byte(&catalog_entries(&server, 1, "log-")[0], 5 * 4096 + 20);
    server.launch("d1").await.await_log("newest log").await;
}

#[tokio::test]
async fn a_log_is_pieced_together_from_damaged_mirrors() {
    let mut server = Server::new("d{1...3}").await;
    let samples = Samples::stored_in(&server.s3).await;
    let mirrors = server.drives_where("has_mirror", true);
    server.kill();
    for (frame, &mirror) in [5, 8].into_iter().zip(&mirrors) {
        flip_byte(&catalog_entries(&server, mirror, "log-")[0], frame * 4096 + 20);
    }
    for _ in 0..2 {
        server.restart().await;
        samples.verify(&server.s3).await;
        server.text("scrub --wait");
        server.await_health("healthy").await;
    }
}

#[tokio::test]
async fn an_old_copy_of_the_catalog_deletes_nothing() {
    let mut server = Server::new("d1").await;
    server.s3.put("old", "old").await.expect(200);
    server.await_sealed("old").await;
    server.kill();
    server.copy_directory("d1/catalog", "backup");
    server.restart().await;
    server.s3.put("new", "new").await.expect(200);
    server.kill();
    fs::remove_dir_all(server.path("d1/catalog")).unwrap();
    server.copy_directory("backup", "d1/catalog");
    let files = server.shard_files(1);

    server.restart().await;
    eventually("the note", async || server.status()["notes"].to_string().contains("newer than the catalog")).await;
    server.s3.object("DELETE", "old").await.expect(204);
    server.text("trash purge bucket --yes");
    eventually("the chunk is dropped", async || server.status()["chunks"]["total"] == 0).await;
    server.restart().await;
    server.await_idle().await;
    assert_eq!(server.shard_files(1), files);
}
