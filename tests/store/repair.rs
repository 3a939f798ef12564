use std::fs;

use crate::harness::*;

#[tokio::test]
async fn every_drive_can_be_wiped_four_at_a_time_under_writes() {
    let server = Server::new("d{1...16}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    for first in [1, 5, 9, 13] {
        samples.add_during(&server.s3, server.wipe(first..first + 4)).await;
    }
    server.await_health("healthy").await;
    server.take_out([1, 6, 11, 16]);
    server.await_offline(4).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn what_is_written_as_drives_fail_survives_the_wipe_of_others() {
    let server = Server::new("--parity-failure ignore d{1...16}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    server.take_out(1..=4);
    samples.add_during(&server.s3, server.await_offline(4)).await;
    samples.add(&server.s3).await;
    server.put_back(1..=4);
    server.await_health("healthy").await;
    server.replace(5..=8);
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_read_that_meets_damage_has_it_repaired_unasked() {
    let server = Server::new("d{1...8}").await;
    let body = random_bytes(1, 900_000);
    server.s3.put("key", body.clone()).await.expect(200);
    let damaged = server.shard_file("key", 1);
    flip_byte(&damaged, 100_000);
    assert!(server.s3.get("key").await.expect(200).body == body);
    eventually("the damaged file is replaced and collected", async || !damaged.exists()).await;
    assert_eq!(server.shards_in_state("key", "ok"), 8);
    assert_eq!(server.json("scrub --wait")["damaged_shards"], 0);
}

#[tokio::test]
async fn a_drive_that_missed_a_lease_is_stale_until_repaired() {
    let mut server = Server::new("d{1...8}").await;
    server.text("work pause repair");
    server.s3.put("key", random_bytes(1, 2 * MIB)).await.expect(200);
    server.take_out([2]);
    server.await_offline(1).await;
    server.await_sealed("key").await;
    server.put_back([2]);
    server.await_offline(0).await;
    assert_eq!((server.shards_in_state("key", "stale"), &server.status()["health"]), (1, &"degraded".into()));
    let stale = server.shard_files(2);

    server.restart().await;
    assert!(server.refusal("work wait repair").contains("paused"));
    server.text("work resume repair");
    server.await_health("healthy").await;
    eventually("the stale shard is collected", async || !stale[0].exists()).await;
    assert_eq!(server.shards_in_state("key", "ok"), 8);
}

#[tokio::test]
async fn an_old_copy_of_a_drive_is_found_out_when_it_reports_in() {
    let mut server = Server::new("d{1...8}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    server.copy_directory("d3", "old");
    samples.add(&server.s3).await;
    samples.add_chunks(&server, 2).await;
    server.await_sealed("sample-13").await;
    server.kill();
    fs::remove_dir_all(server.drive(3)).unwrap();
    server.copy_directory("old", "d3");
    server.restart().await;
    server.await_health("healthy").await;
    server.take_out(5..=8);
    server.await_offline(4).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_higher_version_on_a_drive_is_adopted_and_demotes_nobody() {
    let mut server = Server::new("d{1...4}").await;
    server.s3.put("key", random_bytes(1, 2 * MIB)).await.expect(200);
    server.await_sealed("key").await;
    let (extent, file) = (server.extent("key"), server.shard_file("key", 0));
    server.kill();
    let id = u64::from_str_radix(extent["chunk"].as_str().unwrap(), 16).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[10] = 7;
    let shard = drive::ShardId { chunk: drive::ChunkId(id), index: 0, file: drive::FileId(id) };
    drive::block::Stamp::of(shard).seal(1 << 31, &mut bytes[..4096]);
    fs::write(&file, bytes).unwrap();

    server.restart().await;
    eventually("a version above it", async || server.extent("key")["version"] == 8).await;
    assert_eq!((server.shards_in_state("key", "ok"), server.shard_file("key", 0)), (4, file));
}

#[tokio::test]
async fn a_drive_that_stays_away_is_rebuilt_on_a_spare_or_named() {
    let server = Server::new("d{1...17}").await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 4).await;
    server.text("config set repair.after 1s");
    server.take_out([1]);
    server.await_offline(1).await;
    eventually("nothing is degraded", async || server.status()["chunks"]["degraded"] == 0).await;
    server.take_out([2]);
    eventually("the advice", async || {
        server.status()["notes"].to_string().contains(&format!("replace {}:", server.drive(2).display()))
    })
    .await;
    assert_eq!(server.status()["chunks"]["degraded"], 4);
    server.take_out(3..=5);
    server.await_offline(5).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn without_a_spare_chunks_move_to_another_set() {
    let server = Server::new("--set-size 4 --parity 1 d{1...8}").await;
    server.take_out([7, 8]);
    server.await_offline(2).await;
    let samples = Samples::stored_in(&server.s3).await;
    server.put_back([7, 8]);
    server.take_out([1]);
    server.text("config set repair.after 2s");
    eventually("the move", async || ["sample-1", "sample-5"].iter().all(|key| server.extent(key)["set"] == 2)).await;
    assert_eq!(server.layout("sample-5"), "3+1");
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn scrub_finds_what_no_read_would() {
    let server = Server::new("d{1...8}").await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 2).await;
    server.await_sealed("sample-1").await;
    flip_byte(&server.shard_file("sample-0", 7), 300_000);
    flip_byte(&server.shard_file("sample-1", 6), 100);
    let summary = server.json("scrub --wait");
    assert_eq!((&summary["damaged_shards"], &summary["degraded_chunks"]), (&2.into(), &0.into()));

    let damaged = server.shard_file("sample-0", 5);
    flip_byte(&damaged, 300_000);
    server.text("config set scrub.every 1s");
    eventually("a scrub comes by itself", async || !damaged.exists()).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_lost_chunk_is_named_with_its_objects_and_kept() {
    let server = Server::new("d{1...4}").await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 2).await;
    server.await_sealed("sample-1").await;
    let files: Vec<_> = (0..4).map(|index| server.shard_file("sample-0", index)).collect();
    files[..3].iter().for_each(|file| flip_byte(file, 300_000));
    assert!(server.refusal("scrub --wait").contains("cannot be read"));
    assert_eq!(server.status()["lost_objects"], serde_json::json!(["bucket/sample-0"]));
    assert!(server.text("status").contains("Lost: bucket/sample-0") && files.iter().all(|file| file.exists()));

    flip_byte(&files[0], 300_000);
    server.await_health("healthy").await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn purging_the_one_unreadable_object_of_a_chunk_lets_the_rest_be_repaired() {
    let server = Server::new("d{1...4}").await;
    server.s3.put("bad", random_bytes(1, 50_000)).await.expect(200);
    let samples = Samples::stored_in(&server.s3).await;
    server.end_epoch();
    server.await_sealed("bad").await;
    (0..3).for_each(|index| flip_byte(&server.shard_file("bad", index), 9000));
    assert!(server.refusal("scrub --wait").contains("cannot be read"));
    samples.verify(&server.s3).await;
    server.s3.object("DELETE", "bad").await.expect(204);
    server.text("trash purge bucket --yes");
    server.await_health("healthy").await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn repair_obeys_its_rate_serves_clients_first_and_outlives_a_restart() {
    let mut server = Server::new("d{1...4}").await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 12).await;
    server.text("work pause repair");
    let holder =
        server.shard_file("sample-11", 0).ancestors().nth(3).unwrap().to_str().unwrap().chars().last().unwrap();
    let holder = holder.to_digit(10).unwrap() as usize;
    server.replace([holder]);
    eventually("the format", async || server.drive(holder).join("shardwell.json").exists()).await;
    server.await_offline(0).await;
    server.text("config set repair.rate 1kB");
    server.s3.get("sample-11").await.expect(200);
    server.text("work resume repair");
    eventually("the first tasks begin", async || server.shard_files(holder).len() == 2).await;
    let wanted = server.extent("sample-11")["chunk"].as_str().unwrap().to_owned();
    assert!(server.shard_files(holder).iter().any(|file| file.to_str().unwrap().contains(&wanted)));
    assert_eq!(server.status()["chunks"]["degraded"], 12);

    server.restart().await;
    server.text("config set repair.rate unlimited");
    server.await_health("healthy").await;
    eventually("half-made files are collected", async || server.shard_files(holder).len() == 12).await;
    samples.verify(&server.s3).await;
}
