//! Memory that rude clients hold, and memory that must be given back.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::rudeness::Rudeness::*;
use super::rudeness::feed;
use super::*;

fn deletion(s3: &S3, bytes: usize) -> Call {
    s3.call("POST /bucket?delete")
        .body(format!("<Delete><Object><Key>key</Key></Object>{}</Delete>", " ".repeat(bytes)))
}

#[tokio::test]
async fn bodies_that_stop_or_trickle_give_their_memory_to_one_that_waits() {
    let server = capped(FEW_FILES).await;
    let _only_announced = InDocument.crowd(&server.s3, 40, 0).await;
    let _stopped = InDocument.begin(&server.s3, 90 * KIB).await;
    let _trickling = feed(InSignedChunk.crowd(&server.s3, 2, 90 * KIB).await, 1);
    for _ in 0..2 {
        deletion(&server.s3, 6 * MIB).await.expect(200);
    }
    assert_peak_under(&server, 256);
}

#[tokio::test]
async fn a_usual_body_does_not_queue_behind_large_ones() {
    let server = capped(2 * FEW_FILES).await;
    let _stopped = InDocument.crowd(&server.s3, 100, 90 * KIB).await;
    deletion(&server.s3, MIB).await.expect(200);
}

#[tokio::test]
async fn a_body_that_comes_a_byte_at_a_time_takes_no_buffer_for_each() {
    let server = capped(FEW_FILES).await;
    let (mut streams, before) = (InSignedChunk.crowd(&server.s3, 32, 0).await, server.memory_mib("RssAnon"));
    for _ in 0..1000 {
        for stream in &mut streams {
            stream.write_all(b" ").await.unwrap();
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert!(server.memory_mib("RssAnon") < before + 32, "from {before} to {} MiB", server.memory_mib("RssAnon"));
}

#[tokio::test]
async fn the_memory_for_a_passwords_key_is_given_back() {
    let server = Server::tiny().await;
    let before = server.memory_mib("RssAnon");
    server.user("ann", "");
    eventually("the 19 MiB are free", async || server.memory_mib("RssAnon") < before + 12).await;
}
