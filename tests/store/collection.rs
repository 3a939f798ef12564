use futures::future::join_all;
use tokio::io::AsyncReadExt;

use crate::harness::*;

#[tokio::test]
async fn purging_most_small_objects_frees_their_space_under_readers() {
    let server = Server::new("d{1...8}").await;
    let (s3, body) = (&server.s3, |number: u64| random_bytes(number, 4 * KIB));
    for round in 0..100 {
        let puts = (round * 40..(round + 1) * 40).map(|number| s3.put(&number.to_string(), body(number)).into_future());
        join_all(puts).await.into_iter().for_each(|answer| drop(answer.expect(200)));
    }
    let kept = fastrand::Rng::with_seed(1).choose_multiple(0..4000, 400);
    let doomed: Vec<_> =
        (0..4000).filter(|n| !kept.contains(n)).map(|n| format!("<Object><Key>{n}</Key></Object>")).collect();
    for objects in doomed.chunks(1000) {
        s3.call("POST /bucket?delete").body(format!("<Delete>{}</Delete>", objects.concat())).await.expect(200);
    }
    assert!(server.refusal("trash purge bucket").contains("--yes"));
    assert_eq!(server.json("trash purge bucket --yes")["purged"], 3600);

    let needed = 400 * 4096 / 4;
    eventually("the compaction", async || {
        for &number in &kept {
            assert!(s3.get(&number.to_string()).await.expect(200).body == body(number));
        }
        (1..=8).all(|drive| server.shard_bytes(drive) < needed * 12 / 10)
    })
    .await;
    assert_eq!(server.status()["reclaimable_bytes"], 0);
}

#[tokio::test]
async fn a_running_read_keeps_its_shards() {
    let server = Server::small().await;
    let body = random_bytes(1, 60 * MIB);
    server.s3.put("key", body.clone()).await.expect(200);
    let mut download = server.s3.get("key").begin(0).await;
    download.read_exact(&mut [0; 12]).await.unwrap();
    server.s3.object("DELETE", "key").await.expect(204);
    server.text("trash purge bucket --yes");
    eventually("the chunk is dropped", async || server.status()["chunks"]["total"] == 0).await;

    // Once a later chunk has been collected, this one has been passed over.
    server.s3.put("later", random_bytes(2, 2 * MIB)).await.expect(200);
    let later = server.shard_file("later", 0);
    server.s3.object("DELETE", "later").await.expect(204);
    server.text("trash purge bucket --yes");
    eventually("the later chunk is collected", async || !later.exists()).await;
    let mut rest = Vec::new();
    download.read_to_end(&mut rest).await.unwrap();
    assert!(rest.ends_with(&body));
    eventually("the shards are collected", async || server.shard_files(1).is_empty()).await;
}

#[tokio::test]
async fn shards_dropped_while_a_drive_was_away_are_collected_on_its_return() {
    let server = Server::new("d{1...8}").await;
    server.s3.put("key", random_bytes(1, 2 * MIB)).await.expect(200);
    server.take_out([1]);
    server.await_offline(1).await;
    server.s3.object("DELETE", "key").await.expect(204);
    server.s3.call("DELETE /bucket").await.expect(204);
    server.text("trash purge bucket --yes");
    eventually("the others collect", async || server.shard_files(2).is_empty()).await;
    server.put_back([1]);
    server.s3.call("PUT /bucket").await.expect(200);
    eventually("the returned drive collects", async || server.shard_files(1).is_empty()).await;
    assert!(server.s3.call("GET /bucket").await.each("Contents", "Key").is_empty());
}
