//! What works on one machine, through different nodes.

use futures::future::join_all;

use crate::harness::*;

#[tokio::test]
async fn of_racing_creations_through_different_nodes_exactly_one_wins() {
    let cluster = Cluster::new(4, 1, "").await;
    for key in ["a", "b", "c"] {
        let put = |turn: usize| {
            cluster[1 + turn % 4].s3.put(key, turn.to_string()).header("if-none-match", "*").into_future()
        };
        let statuses: Vec<u16> = join_all((0..16).map(put)).await.iter().map(|answer| answer.status).collect();
        assert_eq!(statuses.iter().filter(|&&status| status == 412).count(), 15, "{statuses:?}");
        let winner = statuses.iter().position(|&status| status == 200).unwrap();
        assert_eq!(cluster[2].s3.get(key).await.expect(200).text(), winner.to_string());
    }
    for node in 1..=4 {
        cluster[node].shard_files(1).iter().for_each(|file| flip_byte(file, 9000));
    }
    cluster[3].s3.get("a").await.expect(503);
    cluster[4].s3.put("a", "new").header("if-none-match", "*").await.expect(412);
}

#[tokio::test]
async fn a_copy_through_another_node_outlives_its_purged_source() {
    let cluster = Cluster::new(3, 2, "").await;
    let bodies = [random_bytes(1, 5 * MIB), random_bytes(2, 70_000)];
    let id = cluster[1].s3.call("POST /bucket/source?uploads").await.expect(200).one("UploadId");
    let mut listed = String::new();
    for (number, body) in (1..).zip(&bodies) {
        let part = cluster[number + 1].s3.call(&format!("PUT /bucket/source?partNumber={number}&uploadId={id}"));
        let etag = part.body(body.clone()).await.expect(200).header("etag").to_owned();
        listed += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>");
    }
    assert_eq!(cluster[3].s3.call("GET /bucket?uploads").await.each("Upload", "Key"), ["source"]);
    let complete = cluster[1].s3.call(&format!("POST /bucket/source?uploadId={id}"));
    complete.body(format!("<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>")).await.expect(200);
    cluster[2].s3.copy("source", "dir/copy").await.expect(200);
    cluster[3].s3.object("DELETE", "source").await.expect(204);
    cluster[1].text("trash purge bucket --yes");
    cluster[2].text("snapshot bucket/dir/ bucket/saved/");
    cluster[3].text("rename bucket/dir/ bucket/moved/");
    cluster[1].text("bucket set bucket --replicas 3");
    cluster[2].text("recode bucket --wait");
    cluster[3].await_idle().await;
    assert_eq!((cluster[1].layout("saved/copy").as_str(), cluster.spread("saved/copy")), ("1+2", vec![1; 3]));
    for (node, key) in [(1, "saved/copy"), (3, "moved/copy")] {
        assert!(cluster[node].s3.get(key).await.expect(200).body == bodies.concat());
    }
}

#[tokio::test]
async fn a_read_on_another_node_holds_its_shards_until_it_ends() {
    use tokio::io::AsyncReadExt;
    let cluster = Cluster::new(3, 1, "").await;
    let (body, reader) = (random_bytes(1, 50 * MIB), 1 + cluster.master().await % 3);
    cluster[1].s3.put("key", body.clone()).await.expect(200);
    let (mut stream, mut answer) = (cluster[reader].s3.get("key").begin(0).await, vec![0]);
    stream.read_exact(&mut answer).await.unwrap();
    cluster[2].s3.object("DELETE", "key").await.expect(204);
    cluster[3].text("trash purge bucket --yes");
    eventually("the chunk is dropped", async || cluster[1].status()["chunks"]["total"] == 0).await;
    // Another object is collected meanwhile, so the collector has had its turn.
    cluster[1].s3.put("other", random_bytes(2, 2 * MIB)).await.expect(200);
    cluster[1].s3.object("DELETE", "other").await.expect(204);
    cluster[3].text("trash purge bucket --yes");
    eventually("the other is collected", async || cluster[1].shard_files(1).len() == 1).await;
    stream.read_to_end(&mut answer).await.unwrap();
    assert!(answer.ends_with(&body));
    cluster[1].await_nothing_stored(1).await;
}

#[tokio::test]
async fn a_change_of_keys_or_policies_holds_on_every_node_at_once() {
    let cluster = Cluster::new(3, 1, "").await;
    let secret = random_bytes(1, 100_000);
    cluster[1].s3.put("key", secret.clone()).header("x-amz-server-side-encryption", "AES256").await.expect(200);
    cluster[1].text("user add ann --policy read-only");
    for round in 1..=3 {
        let key = cluster[round].json("key add ann");
        let clients = [1, 2, 3].map(|node| cluster[node].client_for(&key));
        let statuses = async || join_all(clients.iter().map(async |s3| s3.get("key").await.status)).await;
        assert!(clients[round - 1].get("key").await.body == secret);
        assert_eq!(statuses().await, [200; 3]);
        let deny = serde_json::json!({"Effect": "Deny", "Principal": {"AWS": "ann"}, "Action": "*", "Resource": "*"});
        cluster[round].s3.set("policy", policy(deny)).await.expect(204);
        assert_eq!(statuses().await, [403; 3]);
        cluster[round].s3.call("DELETE /bucket?policy").await.expect(204);
        assert_eq!(statuses().await, [200; 3]);
        cluster[round].s3.admin(&format!("key-revoke&name={}", key["access_key"].as_str().unwrap())).await.expect(200);
        assert_eq!(statuses().await, [403; 3]);
    }
}
