use crate::harness::*;

fn shard_bytes(server: &Server) -> Vec<u64> {
    server.status()["drives"].as_array().unwrap().iter().map(|drive| drive["shard_bytes"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn an_added_drive_is_filled_through_a_pause_and_a_restart() {
    let mut server = Server::new("d{1...4}").await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 20).await;
    server.text("config set repair.rate 2MB");
    server.text("drive add d5");
    samples.add_during(&server.s3, eventually("some has moved", async || shard_bytes(&server)[4] > 2_000_000)).await;
    server.text("work pause rebalance");
    server.restart().await;
    assert_eq!(server.status()["work"].as_array().unwrap().iter().filter(|work| work["state"] == "paused").count(), 1);
    samples.verify(&server.s3).await;

    server.text("config set repair.rate unlimited");
    server.text("work resume rebalance");
    server.await_idle().await;
    let bytes = shard_bytes(&server);
    assert!(bytes.iter().min().unwrap() * 4 > bytes.iter().max().unwrap() * 3, "{bytes:?}");
    server.take_out([1, 2]);
    server.await_offline(2).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_drained_drive_is_empty_and_stays_out() {
    let mut server = Server::new("d{1...4}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    let drained = server.drives_where("has_index", true)[0];
    assert!(server.refusal(&format!("drive drain d{drained}")).contains("add a drive first"));
    server.text("drive add d5");
    assert!(server.refusal("drive add d5").contains("already"));

    server.text("work pause drain");
    server.text(&format!("drive drain d{drained}"));
    assert_eq!(server.drives_where("state", "draining"), [drained]);
    server.text("work cancel drain");
    assert_eq!(server.drives_where("state", "online").len(), 5);

    server.text(&format!("drive drain d{drained} --wait"));
    assert!(server.shard_files(drained).is_empty());
    server.replace([drained]);
    server.restart().await;
    samples.add(&server.s3).await;
    server.await_health("healthy").await;
    assert!(
        !server.drives_where("state", "online").contains(&drained)
            && !server.drive(drained).join("shardwell.json").exists()
    );
    samples.verify(&server.s3).await;
    server.text(&format!("drive add d{drained}"));
}

#[tokio::test]
async fn a_pool_is_added_and_the_first_drained_catalog_and_all() {
    let mut server = Server::new("d{1...4}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    samples.add_chunks(&server, 8).await;
    assert!(server.refusal("pool drain 1").contains("add a pool first"));
    assert!(server.refusal("pool add d5").contains("no parity"));
    assert_eq!(server.json("pool add d{5...8}")["pool"], 2);
    eventually("the new pool gets its share", async || shard_bytes(&server)[4] * 3 > shard_bytes(&server)[0] * 2).await;

    server.text("pool add d{9...14}");
    eventually("a pool of another size gets some", async || shard_bytes(&server)[8] > 0).await;
    server.text("pool drain 2 --wait");
    server.text("pool drain 1");
    samples.add_during(&server.s3, eventually("the drain", async || shard_bytes(&server).len() == 6)).await;
    assert_eq!(server.layout("sample-5"), "3+3");
    server.restart().await;
    samples.verify(&server.s3).await;

    server.kill();
    server.take_out(1..=8);
    server.restart().await;
    samples.verify(&server.s3).await;

    server.kill();
    server.take_out(9..=14);
    server.launch("d{1...4}").await.await_log("none can be opened").await;
    server.put_back(9..=14);
    let server = server.start("d{9...14}").await;
    server.await_health("healthy").await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_drain_is_refused_if_no_other_set_is_as_safe() {
    let server = Server::new("d{1...8}").await;
    server.s3.put("key", "x").await.expect(200);
    server.text("pool add d{9...12}");
    assert!(server.refusal("pool drain 1").contains("no other set can protect data as 4+4 does"));
    assert!(server.refusal("bucket set bucket --replicas 5").contains("cannot hold 5 replicas"));
    assert!(server.refusal("bucket set bucket --parity 3").contains("too high"));
}
