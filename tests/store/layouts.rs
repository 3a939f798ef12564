use crate::harness::*;

#[tokio::test]
async fn recode_brings_old_and_upgraded_data_to_the_present_layout() {
    let server = Server::new("d{1...16}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    server.take_out([1]);
    server.await_offline(1).await;
    samples.add(&server.s3).await;
    server.put_back([1]);
    server.await_health("healthy").await;
    let bytes: usize = samples.0.iter().map(|(_, body)| body.len()).sum();
    assert_eq!((server.layout("sample-11"), &server.status()["recode_bytes"]), ("11+5".into(), &(bytes / 2).into()));

    server.text("bucket set bucket --parity 6");
    assert_eq!(server.status()["recode_bytes"], bytes);
    server.text("recode bucket --wait");
    assert!(samples.0.iter().all(|(key, body)| body.is_empty() || server.layout(key) == "10+6"));
    assert_eq!(server.status()["recode_bytes"], 0);
    server.take_out(1..=6);
    server.await_offline(6).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_shared_chunk_keeps_what_its_most_careful_owner_asks_for() {
    let server = Server::new("d{1...8}").await;
    let mut samples = Samples::default();
    samples.add_chunks(&server, 2).await;
    server.s3.call("PUT /careful").await.expect(200);
    server.s3.call("PUT /careful/copy").header("x-amz-copy-source", "bucket/sample-0").await.expect(200);
    server.text("bucket set bucket --parity 1");
    server.text("recode bucket --wait");
    assert_eq!([server.layout("sample-0"), server.layout("sample-1")], ["4+4", "7+1"]);
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn replicas_need_a_majority_to_write_and_are_filled_when_raised() {
    let server = Server::new("d{1...8}").await;
    server.text("bucket set bucket --replicas 2");
    server.take_out([1, 2]);
    server.await_offline(2).await;
    let samples = Samples::stored_in(&server.s3).await;
    assert_eq!((server.layout("sample-5"), server.shards_in_state("sample-5", "ok")), ("1+1".into(), 2));
    server.put_back([1, 2]);

    server.text("remove bucket");
    server.text("bucket set bucket --replicas 4");
    server.await_health("healthy").await;
    server.text("trash restore bucket");
    assert_eq!(server.shards_in_state("sample-5", "ok"), 4);
    let holders = server.extent("sample-5")["shards"].as_array().unwrap().clone();
    let holders: Vec<usize> = holders
        .iter()
        .map(|shard| shard["drive"].as_str().unwrap().rsplit_once("/d").unwrap().1.parse().unwrap())
        .collect();
    server.wipe(holders[..3].to_vec()).await;
    assert_eq!(server.shards_in_state("sample-5", "ok"), 4);
    samples.verify(&server.s3).await;
}
