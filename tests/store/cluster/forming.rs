use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn nodes_start_in_any_order_and_spread_each_chunk_over_their_zones() {
    let mut cluster = Cluster::plan(4, 4, "");
    let (first, last) = (cluster.name(1), cluster.name(2));
    cluster.launch(3).await.await_log(&format!("yet to hear from {first}")).await;
    cluster[3].s3.call("PUT /bucket").await.expect_error(503, "ServiceUnavailable");
    cluster.launch(1).await;
    cluster.launch(4).await.await_log(&format!("yet to hear from {last}")).await;
    assert!(!cluster[1].drive(1).exists(), "a store was made without a node");
    cluster.start([2]).await;
    cluster.await_healthy().await;
    for node in 1..=4 {
        cluster[node].await_log("INFO ready").await;
    }

    cluster[4].s3.call("PUT /bucket").await.expect(200);
    let mut samples = Samples::stored_in(&cluster[2].s3).await;
    assert_eq!((cluster.spread("sample-2"), cluster.spread("sample-5")), (vec![4; 4], vec![4; 4]));
    let (status, margin) = (cluster[3].status(), json!({"drives": 4, "nodes": 1, "zones": 1}));
    assert_eq!((&status["can_lose"], &status["can_lose_and_write"], cluster.voters().len()), (&margin, &margin, 4));

    (1..=4).for_each(|node| cluster.kill(node));
    cluster.launch(4).await.await_log(&format!("out of reach: {first}")).await;
    cluster.start([3, 2]).await;
    samples.add(&cluster[3].s3).await;
    samples.verify(&cluster[2].s3).await;
    assert_eq!(cluster[2].status()["can_lose"], json!({"drives": 0, "nodes": 0, "zones": 0}));
}

#[tokio::test]
async fn sets_and_margins_follow_the_zones() {
    let mut cluster = Cluster::plan(4, 2, "--set-size 4 --parity 2");
    (1..=4)
        .for_each(|node| cluster.site(node).variables.push(("SHARDWELL_ZONE", ["a", "a", "a", "b"][node - 1].into())));
    let cluster = cluster.formed(4).await;
    cluster[1].s3.put("key", "x").await.expect(200);
    assert_eq!(cluster.spread("key"), [1; 4]);
    let status = cluster[1].status();
    assert_eq!(status["can_lose"], json!({"drives": 2, "nodes": 2, "zones": 0}));
    assert_eq!(status["can_lose_and_write"], json!({"drives": 1, "nodes": 1, "zones": 0}));
}

#[tokio::test]
async fn a_node_with_another_secret_or_store_is_turned_away_with_the_reason() {
    let mut cluster = Cluster::new(3, 1, "").await;
    let samples = Samples::stored_in(&cluster[1].s3).await;
    let says = async |cluster: &Cluster, reason: &str| {
        eventually(reason, async || cluster[1].status()["notes"].to_string().contains(reason)).await;
    };
    cluster.site(3).variables.push(("SHARDWELL_ROOT_PASSWORD", "another-secret".into()));
    cluster.launch(3).await.await_log("it has another secret").await;
    says(&cluster, "it has another secret").await;

    cluster.kill(3);
    let (foreign, site) = (Cluster::new(2, 1, "").await.site(1).clone(), cluster.site(3));
    site.variables.pop();
    site.take_out([1]);
    std::fs::rename(foreign.drive(1), site.drive(1)).unwrap();
    cluster.launch(3).await.await_log("belong to another store").await;
    says(&cluster, "belong to another store").await;
    cluster[3].s3.get("sample-1").await.expect_error(503, "ServiceUnavailable");
    samples.verify(&cluster[2].s3).await;

    // The drive of a store on one machine has all of its catalog, and must still not be served here.
    cluster.kill(3);
    let (alone, line, site) = (Server::new("d1").await.clone(), format!("serve {}", cluster.line), cluster.site(3));
    std::fs::remove_dir_all(site.drive(1)).unwrap();
    std::fs::rename(alone.drive(1), site.drive(1)).unwrap();
    assert!(site.refusal(&line).contains("belong to another store"));
}

#[tokio::test]
async fn a_command_line_that_cannot_work_is_refused() {
    let mut cluster = Cluster::plan(2, 2, "");
    let (line, mut site) = (format!("serve {}", cluster.line), cluster.site(1).clone());
    assert!(site.refusal(&format!("{line} --parity 3")).contains("too high"));
    assert!(site.refusal(&format!("{line} --address :{PORT}1")).contains("cannot listen"));
    assert!(site.refusal(&line.replace("http:", "https:")).contains("--tls-cert"));
    site.variables.retain(|(name, _)| !name.contains("ROOT"));
    assert!(site.refusal(&line).contains("a cluster needs SHARDWELL_ROOT_USER"));

    cluster.launch(1).await;
    cluster.line = cluster.pool("{1...2}", 3);
    cluster.launch(2).await.await_log("has other pools").await;
    assert!(!cluster[1].drive(1).exists() && !cluster[2].drive(1).exists());
}
