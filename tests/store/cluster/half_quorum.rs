use crate::harness::*;

#[tokio::test]
async fn either_of_two_nodes_reads_alone_and_neither_writes() {
    let mut cluster = Cluster::new(2, 2, "").await;
    let mut samples = Samples::default();
    for (gone, left) in [(1, 2), (2, 1)] {
        samples.add(&cluster[gone].s3).await;
        cluster.kill(gone);
        samples.verify(&cluster[left].s3).await;
        assert!(cluster[left].s3.put("key", "x").await.expect(503).one("Message").contains("write quorum"));
        cluster[left].s3.object("DELETE", "sample-1").await.expect(503);
        cluster.start([left]).await;
        samples.verify(&cluster[left].s3).await;
        assert_eq!(cluster[left].status()["health"], "read-only");
        cluster.start([gone]).await;
        cluster.await_healthy().await;
    }
}

#[tokio::test]
async fn recovery_goes_on_from_the_newest_log_and_shuts_the_old_voters_out() {
    let mut cluster = Cluster::new(4, 1, "").await;
    let mut samples = Samples::stored_in(&cluster[1].s3).await;
    assert!(cluster[1].refusal("catalog recover --yes").contains("nothing to recover"));
    // One of the survivors misses the last write.
    cluster.kill(2);
    cluster[3].s3.put("empty", "").await.expect(200);
    [3, 4].into_iter().for_each(|node| cluster.kill(node));
    cluster.start([2]).await;
    cluster[2].s3.get("empty").await.expect(200);
    assert!(cluster[2].refusal("catalog recover").contains("--yes"));
    cluster[2].text("catalog recover --yes");

    cluster.site(3).replace([1]);
    cluster.start([3]).await;
    eventually("three voters", async || cluster.voters().len() == 3).await;
    cluster[3].s3.get("empty").await.expect(200);
    eventually("writes resume", async || cluster[3].s3.put("key", "x").await.status == 200).await;
    samples.add(&cluster[2].s3).await;
    cluster.launch(4).await.await_log("as a new member").await;
    cluster.await_healthy().await;
    [1, 2].into_iter().for_each(|node| cluster.kill(node));
    samples.verify(&cluster[4].s3).await;
}
