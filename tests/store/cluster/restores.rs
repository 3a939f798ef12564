//! Restoring the catalog of a cluster.

use serde_json::json;

use crate::harness::*;

fn restore_line(cluster: &Cluster, flags: &str) -> String {
    format!("catalog restore saved {} {flags}", cluster.line)
}

#[tokio::test]
async fn with_every_mirror_destroyed_one_node_restores_and_the_others_join() {
    let mut cluster = Cluster::new(3, 2, "").await;
    cluster[1].s3.put_keys(&["lost"]).await;
    cluster[1].text("catalog backup saved");
    (1..=3).for_each(|node| cluster.kill(node));
    cluster.site(1).replace(1..=2);
    cluster.site(2).replace(1..=2);
    let mirrors = cluster.site(3).catalog_files(1..=2, "mirror-");
    mirrors.iter().for_each(|mirror| std::fs::remove_dir_all(mirror).unwrap());

    let line = restore_line(&cluster, "");
    cluster.launch(2).await;
    assert!(cluster.site(1).refusal(&line).contains(&format!("{} is out of reach", cluster.name(3))));
    cluster.launch(3).await;
    cluster.site(1).output(&line);
    cluster.start([1]).await;
    eventually("every drive", async || cluster[1].drives_where("state", "online").len() == 6).await;
    eventually("every voter", async || cluster.voters().len() == 3).await;
    cluster[2].await_log("INFO ready").await;
    assert_eq!(cluster[2].check()["lost_objects"]["examples"], json!(["bucket/lost"]));
    cluster[2].s3.object("DELETE", "lost").await.expect(204);
    cluster[2].text("trash purge bucket --yes");
    cluster.await_healthy().await;
    let samples = Samples::stored_in(&cluster[2].s3).await;

    cluster.kill(1);
    cluster.master().await;
    samples.verify(&cluster[3].s3).await;
    assert_eq!(cluster[3].status()["is_held"], true);
}

#[tokio::test]
async fn going_back_takes_the_flag_and_sets_every_nodes_catalog_aside() {
    let mut cluster = Cluster::new(3, 2, "").await;
    let mut samples = Samples::stored_in(&cluster[2].s3).await;
    cluster[1].text("work pause collection");
    cluster[1].text("catalog backup saved");
    cluster[2].s3.put_keys(&["later"]).await;
    cluster.kill(1);
    // Even a node that has nothing left knows that the others do.
    cluster.site(1).replace(1..=2);
    let [plain, forced] = ["", "--replace"].map(|flags| restore_line(&cluster, flags));
    assert!(cluster.site(1).refusal(&plain).contains("still has a copy of the catalog"));
    cluster.site(1).output(&forced);
    cluster.start([1]).await;
    cluster.await_healthy().await;

    for node in 1..=3 {
        cluster[node].s3.get("later").await.expect(404);
        samples.add(&cluster[node].s3).await;
    }
    samples.verify(&cluster[2].s3).await;
    assert!((2..=3).all(|node| !cluster[node].catalog_files(1..=2, "replaced-mirror-").is_empty()));
    cluster[3].text("catalog release --yes");
    eventually("a sound store", async || cluster[3].check()["is_sound"] == true).await;
    samples.verify(&cluster[1].s3).await;
}
