use crate::harness::*;

#[tokio::test]
async fn a_pool_of_new_nodes_joins_and_takes_over_from_the_first() {
    let (mut cluster, load) = (Cluster::new(3, 1, "").await, Load::default());
    let mut samples = Samples::stored_in(&cluster[1].s3).await;
    let (gateways, last) = (cluster.gateways_but(0), cluster.name(6));
    let growth = async {
        cluster.line += &format!(" {}", cluster.pool("{4...6}", 1));
        cluster.start([4, 5]).await;
        eventually("it says whom it waits for", async || cluster[5].log().contains(&format!("line of {last}"))).await;
        cluster.start([6]).await;
        eventually("the pool", async || cluster[1].status()["sets"][1]["online"] == 3).await;
        cluster[2].text("pool drain 1");
        eventually("the drain", async || cluster[4].status()["nodes"].as_array().unwrap().len() == 3).await;
    };
    load.during(&gateways, growth).await;
    assert_eq!(cluster.voters(), [4, 5, 6].map(|node| cluster.name(node)));
    cluster.await_healthy().await;
    (1..=4).for_each(|node| cluster.kill(node));
    samples.add(&cluster[5].s3).await;
    samples.verify(&cluster[6].s3).await;
    load.verify(&cluster[5].s3).await;
}

#[tokio::test]
async fn a_node_is_added_and_another_drained_and_removed() {
    let mut cluster = Cluster::new(3, 2, "--parity 2").await;
    let mut samples = Samples::stored_in(&cluster[1].s3).await;
    let old = cluster.name(1);
    assert!(cluster[2].refusal(&format!("node drain {old}")).contains("add a drive first"));
    assert!(cluster[2].refusal("drive add d9").contains("http://HOST:PORT"));
    for node in [2, 3] {
        cluster[2].text(&format!("drive add http://{}{HOME}/d3", cluster.name(node)));
    }
    assert!(cluster[2].refusal(&format!("node drain {old}")).contains("survive the loss of a node"));

    cluster.start([4]).await;
    cluster[3].text(&format!("node add {}", cluster.pool("4", 2)));
    cluster[2].text(&format!("node drain {old} --wait"));
    assert!(cluster[1].shard_files(1).is_empty());
    cluster.kill(1);
    cluster.await_healthy().await;
    assert_eq!(
        (cluster.spread("sample-5"), cluster.voters()),
        (vec![2; 3], [2, 3, 4].map(|node| cluster.name(node)).into())
    );

    (2..=4).for_each(|node| cluster.kill(node));
    cluster.start([4, 3]).await;
    samples.add(&cluster[4].s3).await;
    samples.verify(&cluster[3].s3).await;
    // With a node away, its shards wait for it though another node has a drive to spare.
    assert_eq!(cluster.spread("sample-11"), [2; 3]);
}

#[tokio::test]
async fn a_dead_node_is_replaced_by_one_of_another_name() {
    let mut cluster = Cluster::plan(3, 1, "");
    let line = |cluster: &Cluster, nodes: [usize; 3]| {
        nodes.map(|node| format!("http://{}{HOME}/d1", cluster.name(node))).join(" ")
    };
    cluster.line = line(&cluster, [1, 2, 3]);
    let mut cluster = cluster.formed(3).await;
    let samples = Samples::stored_in(&cluster[2].s3).await;
    cluster.kill(1);
    cluster.line = line(&cluster, [4, 2, 3]);
    std::fs::create_dir(cluster.site(4).drive(1)).unwrap();
    cluster.start([4]).await;
    cluster.await_healthy().await;
    assert_eq!(cluster.voters(), [2, 3, 4].map(|node| cluster.name(node)));
    // The old node comes back, and must not take the place of one that is away.
    cluster.line = line(&cluster, [1, 2, 3]);
    cluster.start([1]).await;
    cluster.kill(2);
    cluster[3].await_offline(1).await;
    samples.verify(&cluster[4].s3).await;
    assert_eq!(cluster.voters(), [2, 3, 4].map(|node| cluster.name(node)));
}

#[tokio::test]
async fn a_store_on_one_machine_becomes_a_cluster_when_it_is_given_urls() {
    let mut cluster = Cluster::plan(1, 2, "");
    let mut alone = cluster.site(1).start("d{1...2}").await;
    alone.s3.call("PUT /bucket").await.expect(200);
    let samples = Samples::stored_in(&alone.s3).await;
    alone.kill();
    cluster.start([1, 2]).await;
    cluster[2].text(&format!("node add {}", cluster.pool("2", 2)));
    eventually("two voters", async || cluster.voters().len() == 2).await;
    eventually("the old data is spread", async || cluster.spread("sample-5") == [1, 1]).await;
    cluster.await_healthy().await;
    samples.verify(&cluster[2].s3).await;
    cluster.kill(1);
    assert!(cluster.site(1).refusal("serve d{1...2}").contains("part of a cluster"));
}

#[tokio::test]
async fn a_node_with_most_of_the_drives_can_be_lost() {
    let mut cluster = Cluster::new(3, 1, "").await;
    cluster.start([4]).await;
    cluster[1].text(&format!("node add {}", cluster.pool("4", 5)));
    let mut samples = Samples::stored_in(&cluster[4].s3).await;
    cluster.await_healthy().await;
    (1..=4).for_each(|node| cluster.kill(node));
    cluster.start(1..=3).await;
    samples.add(&cluster[2].s3).await;
    samples.verify(&cluster[1].s3).await;
}

#[tokio::test]
async fn nodes_that_no_command_line_names_find_each_other() {
    let mut cluster = Cluster::new(1, 2, "").await;
    let samples = Samples::stored_in(&cluster[1].s3).await;
    cluster.start(2..=4).await;
    cluster[1].text(&format!("pool add {}", cluster.pool("{2...4}", 1)));
    cluster[2].text("pool drain 1 --wait");
    (1..=4).for_each(|node| cluster.kill(node));
    cluster.start([3, 4]).await;
    samples.verify(&cluster[3].s3).await;

    // It knows only one of them, who need not be the master.
    let follower = 7 - cluster.master().await;
    cluster.line = [follower, 5].map(|node| format!("http://{}{HOME}/d1", cluster.name(node))).join(" ");
    std::fs::create_dir(cluster.site(5).drive(1)).unwrap();
    cluster.start([5]).await;
    samples.verify(&cluster[5].s3).await;
}
