use crate::harness::*;

async fn health_paths(server: &Server) -> [u16; 2] {
    let check = async |path| server.s3.call(&format!("GET /minio/health/{path}")).unsigned().await.status;
    [check("cluster/read").await, check("cluster").await]
}

/// Takes drives out down to each quorum and one past it, and then brings them back.
async fn quorums_hold(drives: usize, parity: usize, to_read: usize, to_write: usize) {
    let server = Server::new(&format!("--parity {parity} d{{1...{drives}}}")).await;
    let s3 = &server.s3;
    let mut samples = Samples::stored_in(s3).await;
    let mut gone = 0;
    for online in (to_read - 1..=to_write).rev() {
        server.take_out(gone + 1..=drives - online);
        gone = drives - online;
        server.await_offline(gone).await;
        if online == to_write {
            samples.add(s3).await;
            assert_eq!(health_paths(&server).await, [200, 200]);
        } else {
            for change in [s3.put("new", "x"), s3.object("DELETE", "sample-1"), s3.call("PUT /another")] {
                assert!(change.await.expect_error(503, "ServiceUnavailable").one("Message").contains("write quorum"));
            }
        }
        if online >= to_read {
            samples.verify(s3).await;
            let writable = if gone == 0 { "healthy" } else { "degraded" };
            server.await_health(if online == to_write { writable } else { "read-only" }).await;
        } else {
            assert!(
                s3.get("sample-2").await.expect_error(503, "ServiceUnavailable").one("Message").contains("read quorum")
            );
            assert_eq!(health_paths(&server).await, [503, 503]);
            assert_eq!(server.status()["health"], "unavailable");
        }
    }
    server.put_back(1..=gone);
    server.await_offline(0).await;
    eventually("writes resume", async || s3.put("new", "x").await.status == 200).await;
    samples.verify(s3).await;
}

#[tokio::test]
async fn sixteen_drives_at_ec4_read_and_write_with_twelve() {
    quorums_hold(16, 4, 12, 12).await;
}

#[tokio::test]
async fn sixteen_drives_at_ec6_read_and_write_with_ten() {
    quorums_hold(16, 6, 10, 10).await;
}

#[tokio::test]
async fn sixteen_drives_at_ec8_read_with_eight_and_write_with_nine() {
    quorums_hold(16, 8, 8, 9).await;
}

#[tokio::test]
async fn twelve_drives_at_ec3_write_with_nine() {
    quorums_hold(12, 3, 9, 9).await;
}

#[tokio::test]
async fn two_drives_read_with_one_and_write_with_both() {
    quorums_hold(2, 1, 1, 2).await;
}

#[tokio::test]
async fn offline_drives_add_parity_unless_told_not_to() {
    let server = Server::new("d{1...16}").await;
    let s3 = &server.s3;
    s3.put("before", "x").await.expect(200);
    server.take_out([3, 9]);
    server.await_offline(2).await;
    s3.put("upgraded", random_bytes(1, 300 * KIB)).await.expect(200);
    server.text("config set parity-failure ignore");
    s3.put("ignored", "x").await.expect(200);
    assert_eq!(["before", "upgraded", "ignored"].map(|key| server.layout(key)), ["12+4", "10+6", "12+4"]);
    assert_eq!(server.shards_in_state("upgraded", "offline"), 2);
    assert_eq!(server.status()["chunks"]["degraded"], 3);

    server.take_out([1, 2, 4, 5]);
    server.await_offline(6).await;
    assert!(s3.get("upgraded").await.expect(200).body == random_bytes(1, 300 * KIB));
    s3.get("ignored").await.expect(503);
    s3.put("ignored", "y").header("if-none-match", "*").await.expect(503);
}

#[tokio::test]
async fn a_changed_parity_applies_to_new_data_only() {
    let mut server = Server::new("d{1...16}").await;
    server.s3.put("old", "x").await.expect(200);
    server.text("config set parity 6");
    assert_eq!(server.status()["catalog"]["mirrors"], 7);
    server.s3.put("new", "x").await.expect(200);
    assert!(server.refusal("config set parity 9").contains("the most is 8"));
    server.text("config set parity 2");
    server.restart().await;
    server.s3.put("newest", "x").await.expect(200);
    assert_eq!(["old", "new", "newest"].map(|key| server.layout(key)), ["12+4", "10+6", "14+2"]);
    assert_eq!(server.status()["catalog"]["mirrors"], 7, "the catalog must outlive the 10+6 chunk's drives");
}

#[tokio::test]
async fn any_four_drives_can_go_while_running_or_across_a_restart() {
    let mut server = Server::new("d{1...16}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    for round in 0..8 {
        let mut chosen = match round / 2 {
            0 => [server.drives_where("has_index", true), server.drives_where("has_mirror", true)].concat(),
            _ => Vec::new(),
        };
        chosen.extend(fastrand::Rng::with_seed(round).choose_multiple(1..=16, 4));
        let mut seen = std::collections::BTreeSet::new();
        chosen.retain(|&drive| seen.len() < 4 && seen.insert(drive));
        if round % 2 == 0 {
            server.take_out(chosen.clone());
        } else {
            server.kill();
            server.take_out(chosen.clone());
            server.restart().await;
        }
        server.await_offline(4).await;
        samples.verify(&server.s3).await;
        if round < 4 {
            samples.add(&server.s3).await;
        }
        server.put_back(chosen);
        server.await_offline(0).await;
        server.await_mirrors().await;
    }
}

#[tokio::test]
async fn a_set_without_quorum_leaves_the_writes_to_another() {
    let server = Server::new("--set-size 4 d{1...8}").await;
    server.take_out([5, 6]);
    server.await_offline(2).await;
    for round in 0..4 {
        server.text(&format!("config set parity-failure {}", ["ignore", "upgrade"][round % 2]));
        server.s3.put("key", "x").await.expect(200);
        assert_eq!(server.extent("key")["set"], 1);
    }
}

#[tokio::test]
async fn damage_is_read_around_and_beyond_parity_is_an_error() {
    let server = Server::new("d{1...16}").await;
    server.text("work pause repair");
    let (s3, body) = (&server.s3, random_bytes(1, MIB));
    s3.put("key", body.clone()).await.expect(200);
    let files: Vec<_> = (0..16).map(|index| server.shard_file("key", index)).collect();
    let block = |number: usize| (2 + number as u64) * 4096 + 99;
    // No row of blocks has more than one bad one, though every shard has.
    files.iter().enumerate().for_each(|(index, file)| flip_byte(file, block(index)));
    assert!(s3.get("key").await.expect(200).body == body);
    eventually("the damage is recorded", async || server.shards_in_state("key", "corrupt") >= 12).await;

    files[..4].iter().for_each(|file| flip_byte(file, block(20)));
    assert!(s3.get("key").await.expect(200).body == body);
    flip_byte(&files[4], block(20));
    s3.get("key").await.expect_error(503, "ServiceUnavailable");
    s3.put("good", "good").await.expect(200);
    s3.copy("key", "good").await.expect_error(503, "ServiceUnavailable");
}

#[tokio::test]
async fn drives_that_leave_and_return_during_an_upload_are_not_trusted() {
    use tokio::io::AsyncWriteExt;
    let server = Server::new("d{1...16}").await;
    let body = random_bytes(1, 16 * MIB);
    let mut stream = server.s3.object("PUT", "key").begin(body.len()).await;
    stream.write_all(&body[..8 * MIB]).await.unwrap();
    eventually("a stripe is written", async || server.shard_bytes(1) > 500_000).await;
    server.take_out(1..=5);
    server.await_offline(5).await;
    server.put_back(1..=5);
    server.await_offline(0).await;
    // The server may answer before it has read all of this.
    let _ = stream.write_all(&body[8 * MIB..]).await;
    Answer::ending(stream).await.expect_error(503, "ServiceUnavailable");
}

#[tokio::test]
async fn lowering_the_parity_keeps_the_mirrors_that_an_upload_needs() {
    let server = Server::new("d{1...16}").await;
    server.text("config set parity 1");
    assert_eq!(server.status()["catalog"]["mirrors"], 5);
}
