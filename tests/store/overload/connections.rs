//! More connections than the server can afford.

use futures::future::join_all;
use rustix::process::{Resource, Rlimit, prlimit};
use tokio::io::AsyncWriteExt;

use super::rudeness::Rudeness::*;
use super::rudeness::feed;
use super::*;

#[tokio::test]
async fn a_newcomer_takes_the_place_of_a_client_that_has_stopped() {
    let check = async |rudeness: rudeness::Rudeness| {
        let server = capped(FEW_FILES).await;
        let _held = rudeness.crowd(&server.s3, SEATS + 8, 20 * KIB).await;
        assert_serves(&server.s3).await;
        assert_peak_under(&server, 256);
    };
    join_all([Silent, IdleAfterRequest, InHead, InUpload, NeverReads].map(check)).await;
}

#[tokio::test]
async fn a_newcomer_takes_the_place_of_a_body_that_trickles_and_that_is_told_why() {
    let check = async |rudeness: rudeness::Rudeness| {
        let server = capped(FEW_FILES).await;
        let mut trickling = feed(rudeness.crowd(&server.s3, SEATS, 0).await, 1);
        assert_serves(&server.s3).await;
        let answer = tokio::time::timeout(PATIENCE, trickling.join_next()).await.unwrap().unwrap().unwrap();
        assert!(answer.contains("<Code>RequestTimeout</Code>"), "{rudeness:?}: {answer}");
        answered(|| server.s3.get("rude")).await.expect_error(404, "NoSuchKey");
    };
    join_all([InUpload, InDocument, InSignedChunk, InForm].map(check)).await;
}

#[tokio::test]
async fn a_newcomer_takes_the_place_of_a_body_that_never_begins() {
    let check = async |rudeness: rudeness::Rudeness| {
        let server = capped(FEW_FILES).await;
        let _held = rudeness.crowd(&server.s3, SEATS + 8, 0).await;
        assert_serves(&server.s3).await;
    };
    join_all([InUpload, InDocument, InForm].map(check)).await;
}

#[tokio::test]
async fn a_slow_client_is_left_alone_while_there_is_room() {
    let server = capped(FEW_FILES).await;
    let mut slow = InUpload.begin(&server.s3, 1).await;
    let _others = Silent.crowd(&server.s3, SEATS / 2, 0).await;
    tokio::time::sleep(s3::limits::LAG * 2).await;
    assert_serves(&server.s3).await;
    slow.write_all(&vec![b' '; MIB - 1]).await.unwrap();
    Answer::ending(slow).await.expect(200);
}

#[tokio::test]
async fn when_all_keep_up_a_newcomer_is_told_to_slow_down() {
    let (server, mut busy) = (capped(FEW_FILES).await, Vec::new());
    let put = || server.s3.object("PUT", "busy").header("x-amz-content-sha256", "UNSIGNED-PAYLOAD").begin(100 * MIB);
    // A test that is held up for a while loses some of its places, and takes them again.
    eventually("a refusal", async || {
        busy.push(feed(join_all((0..SEATS).map(|_| put())).await, 8 * KIB));
        server.s3.call("GET /").try_send().await.is_ok_and(|answer| answer.one("Code") == "SlowDown")
    })
    .await;
    answered(|| server.s3.call("GET /minio/health/live").unsigned()).await.expect(200);
    busy.clear();
    assert_serves(&server.s3).await;
}

#[tokio::test]
async fn handshakes_that_never_end_keep_nobody_out() {
    let (mut site, own) = (Site::new(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    cap(&mut site, FEW_FILES);
    std::fs::write(site.path("cert.pem"), own.cert.pem()).unwrap();
    std::fs::write(site.path("key.pem"), own.signing_key.serialize_pem()).unwrap();
    let server = site.start("--tls-cert cert.pem --tls-key key.pem d1").await;
    let [s3, plain] =
        [S3::new(&server.url, Some(&site.path("cert.pem"))), S3::new(&server.url.replace("https", "http"), None)];
    let _held = Silent.crowd(&plain, 2 * SEATS, 0).await;
    answered(|| s3.call("PUT /bucket")).await.expect(200);
    let _held = InUpload.crowd(&s3, SEATS, 1).await;
    assert_serves(&s3).await;
}

#[tokio::test]
async fn strangers_who_pose_as_nodes_use_up_no_descriptors_and_keep_no_node_out() {
    let mut cluster = Cluster::plan(2, 2, "");
    cap(cluster.site(1), FEW_FILES);
    let mut cluster = cluster.formed(2).await;
    let _posing = PosesAsNode.crowd(&cluster[1].s3, FEW_FILES + 100, 0).await;
    assert_serves(&cluster[1].s3).await;
    let _held = Silent.crowd(&cluster[1].s3, 2 * SEATS, 0).await;
    cluster.start([2]).await;
    cluster.await_healthy().await;
    assert!(!cluster[1].log().contains("cannot accept"));
}

#[tokio::test]
async fn when_descriptors_run_out_those_of_idle_clients_are_taken_back() {
    let mut server = capped(2 * FEW_FILES).await;
    let samples = Samples::stored_in(&server.s3).await;
    let open = std::fs::read_dir(format!("/proc/{}/fd", server.pid().as_raw_nonzero())).unwrap().count();
    // Far fewer than it has planned with.
    let most = Some(open as u64 + 100);
    prlimit(Some(server.pid()), Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let _held = Silent.crowd(&server.s3, 130, 0).await;
    server.await_log("cannot accept a connection").await;
    assert_serves(&server.s3).await;
    samples.verify(&server.s3).await;
    assert_eq!(server.status()["health"], "healthy");
}

#[tokio::test]
#[ignore = "needs a limit of 12,000 open files"]
async fn ten_thousand_rude_clients_keep_nobody_out() {
    let server = capped(12_000).await;
    let mut held = NeverReads.crowd(&server.s3, 100, 0).await;
    let mut trickling = Vec::new();
    for _ in 0..10 {
        for rudeness in [Silent, IdleAfterRequest, InHead, InUpload, InDocument, InSignedChunk, InForm] {
            held.extend(rudeness.crowd(&server.s3, 130, 20 * KIB).await);
        }
        trickling.push(feed(InUpload.crowd(&server.s3, 80, 0).await, 1));
    }
    assert_eq!(held.len() + trickling.iter().map(|tasks| tasks.len()).sum::<usize>(), 10_000);
    assert_serves(&server.s3).await;
    assert_peak_under(&server, 512);
}
