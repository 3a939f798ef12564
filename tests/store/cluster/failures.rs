use std::time::Duration;

use futures::future::join_all;

use crate::harness::*;

#[tokio::test]
async fn any_node_can_be_killed_or_paused_under_load() {
    let (mut cluster, load) = (Cluster::new(4, 4, "").await, Load::default());
    for (is_master, is_killed) in [(true, true), (true, false), (false, true), (false, false)] {
        let victim = if is_master { cluster.master().await } else { 1 + cluster.master().await % 4 };
        let gateways = cluster.gateways_but(victim);
        let outage = async {
            load.goes_on().await;
            if is_killed {
                cluster.kill(victim)
            } else {
                cluster[victim].pause()
            }
            load.goes_on().await;
            if is_killed {
                cluster.start([victim]).await
            }
        };
        load.during(&gateways, outage).await;
        // A master that wakes up deposed must not answer the requests that have queued up from what it knew.
        let (s3, wake) = (&cluster[victim].s3, async {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            cluster[victim].resume();
        });
        tokio::join!(load.verify_never_stale(s3), wake);
        cluster.await_healthy().await;
        load.verify(s3).await;
    }
    // So each stale shard has been repaired.
    cluster.kill(1);
    load.verify(&cluster[2].s3).await;
}

#[tokio::test]
async fn nodes_restart_one_at_a_time_with_no_failed_request() {
    let (mut cluster, load) = (Cluster::new(4, 2, "--parity 2").await, Load::default());
    let may_stop =
        async |server: &Server| server.s3.call("GET /minio/health/cluster?maintenance=true").unsigned().await.status;
    for node in 1..=4 {
        let gateways = cluster.gateways_but(node);
        let restart = async {
            eventually("it may stop", async || may_stop(&cluster[node]).await == 200).await;
            cluster[node].terminate();
            assert!(cluster[node].exit_status().await.success());
            load.goes_on().await;
            assert_eq!(may_stop(&cluster[1 + node % 4]).await, 412);
            cluster.start([node]).await;
        };
        load.during(&gateways, restart).await;
    }
    load.verify(&cluster[1].s3).await;
}

#[tokio::test]
async fn a_bucket_deleted_while_a_node_is_away_stays_deleted_and_is_collected() {
    let mut cluster = Cluster::new(3, 1, "").await;
    let samples = Samples::stored_in(&cluster[3].s3).await;
    cluster.kill(3);
    samples.verify(&cluster[1].s3).await;
    for (key, _) in &samples.0 {
        cluster[2].s3.object("DELETE", key).await.expect(204);
    }
    cluster[1].s3.call("DELETE /bucket").await.expect(204);
    cluster[1].text("trash purge bucket --yes");
    cluster.start([3]).await;
    cluster[3].s3.call("PUT /bucket").await.expect(200);
    assert!(cluster[3].s3.keys("bucket", "").await.is_empty());
    cluster[3].await_nothing_stored(1).await;
}

#[tokio::test]
async fn a_node_that_lost_its_log_catches_up_from_a_checkpoint_as_a_new_member() {
    let mut cluster = Cluster::new(3, 1, "").await;
    let samples = Samples::stored_in(&cluster[1].s3).await;
    cluster.kill(2);
    // Long enough a log for the others to replace it with a checkpoint.
    let (s3, bulk) = (cluster[1].s3.clone(), |seed| base64(random_bytes(seed, 5200)));
    for round in 0..50u64 {
        let put = |n: u64| {
            s3.put(&format!("bulk-{round}-{n}"), "").header("cache-control", bulk(round * 32 + n)).into_future()
        };
        join_all((0..32).map(put)).await.into_iter().for_each(|answer| drop(answer.expect(200)));
    }
    cluster.start([2]).await;
    cluster.await_healthy().await;
    cluster.kill(3);
    cluster.site(3).replace([1]);
    cluster.launch(3).await.await_log("as a new member").await;
    cluster.await_healthy().await;

    // The blank node's vote for a log that lacks this would lose it.
    cluster.kill(2);
    cluster[3].s3.put("last", "").await.expect(200);
    [1, 3].into_iter().for_each(|node| cluster.kill(node));
    cluster.site(3).take_out([1]);
    std::fs::create_dir(cluster.site(3).drive(1)).unwrap();
    cluster.launch(2).await.await_log("there is no master").await;
    cluster.launch(3).await;
    eventually("the nodes meet", async || cluster[3].log().contains(&format!("{} is online", cluster.name(2)))).await;
    cluster[2].s3.get("last").await.expect_error(503, "ServiceUnavailable");

    cluster.kill(3);
    std::fs::remove_dir(cluster.site(3).drive(1)).unwrap();
    cluster.site(3).put_back([1]);
    cluster.start([3]).await;
    cluster[3].s3.get("last").await.expect(200);
    assert_eq!(cluster[3].s3.keys("bucket", "bulk-").await.len(), 1600);
    samples.verify(&cluster[3].s3).await;
}

#[tokio::test]
async fn any_four_drives_can_go_and_be_replaced_wherever_they_are() {
    let mut cluster = Cluster::new(4, 4, "").await;
    let mut samples = Samples::stored_in(&cluster[1].s3).await;
    [1, 2].iter().for_each(|&node| cluster[node].take_out([1, 2]));
    cluster[3].await_offline(4).await;
    samples.add(&cluster[2].s3).await;
    (1..=4).for_each(|node| cluster.kill(node));
    cluster.start(1..=4).await;
    cluster[1].await_offline(4).await;
    samples.add(&cluster[4].s3).await;
    [1, 2].iter().for_each(|&node| cluster[node].put_back([1, 2]));
    cluster.await_healthy().await;

    let master = cluster.master().await;
    samples.add_during(&cluster[1 + master % 4].s3, cluster[master].wipe(1..=4)).await;
    cluster.kill(1 + master % 4);
    samples.verify(&cluster[master].s3).await;
}

#[tokio::test]
async fn a_node_that_is_put_back_from_a_copy_does_not_vote_with_its_old_log() {
    let mut cluster = Cluster::new(3, 1, "").await;
    cluster.kill(3);
    cluster.site(3).copy_directory("d1", "copy");
    cluster.start([3]).await;
    cluster.await_healthy().await;
    let samples = Samples::stored_in(&cluster[3].s3).await;
    cluster.kill(3);
    cluster.site(3).take_out([1]);
    cluster.site(3).copy_directory("copy", "d1");
    cluster.launch(3).await.await_log("as a new member").await;
    cluster.await_healthy().await;
    cluster.kill(1);
    samples.verify(&cluster[3].s3).await;
}

#[tokio::test]
async fn a_stopping_node_waits_for_a_slow_upload_that_needs_it() {
    use tokio::io::AsyncWriteExt;
    let mut cluster = Cluster::new(3, 1, "").await;
    let body = random_bytes(1, 6 * MIB);
    cluster.kill(3);
    cluster[1].await_offline(1).await;
    let mut upload = cluster[1].s3.put("key", "").begin(body.len()).await;
    upload.write_all(&body[..3 * MIB]).await.unwrap();
    eventually("a first stripe", async || cluster[2].shard_bytes(1) > MIB as u64).await;
    cluster.start([3]).await;
    cluster[2].terminate();
    cluster[2].await_log("waiting for uploads").await;
    upload.write_all(&body[3 * MIB..]).await.unwrap();
    Answer::ending(upload).await.expect(200);
    assert!(cluster[2].exit_status().await.success());
}

#[tokio::test]
async fn a_slow_upload_outlasts_the_crash_of_each_other_node_in_turn() {
    use tokio::io::AsyncWriteExt;
    let mut cluster = Cluster::new(3, 1, "").await;
    let body = random_bytes(1, 7 * MIB);
    let mut upload = cluster[1].s3.put("key", "").begin(body.len()).await;

    for piece in [&body[..MIB], &body[MIB..4 * MIB]] {
        upload.write_all(piece).await.unwrap();
        // The restarts alone may be too quick to make the upload a slow one.
        tokio::time::sleep(Duration::from_secs(1)).await;
        for node in [2, 3] {
            cluster.start([node]).await;
            cluster.await_healthy().await;
        }
    }
    upload.write_all(&body[4 * MIB..]).await.unwrap();
    Answer::ending(upload).await.expect(200);
    assert!(cluster[2].s3.get("key").await.expect(200).body == body);
}
