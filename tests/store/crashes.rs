use std::time::Duration;

use futures::future::join_all;

use crate::harness::*;

const WRITERS: usize = 8;
const KEYS_EACH: usize = 6;

/// A write of each seed stores other bytes; `None` deletes.
type Version = Option<u64>;

fn body(seed: u64) -> bytes::Bytes {
    random_bytes(seed, [30, 4 * KIB, 70_000, 600_000, 1_300_000, 4 * MIB][seed as usize % 6])
}

/// Writes until the server dies, and returns the change that had no answer.
async fn write(s3: &S3, writer: usize, acknowledged: &mut [Version], mut random: fastrand::Rng) -> (usize, Version) {
    loop {
        let (key, version) = (random.usize(..KEYS_EACH), (random.u8(..8) > 0).then(|| random.u64(..)));
        let name = format!("{writer}/{key}");
        match version.map_or(s3.object("DELETE", &name), |seed| s3.put(&name, body(seed))).try_send().await {
            Ok(answer) => assert!(answer.status < 300, "{}", answer.text()),
            Err(_) => return (key, version),
        }
        acknowledged[key] = version;
    }
}

/// `SHARDWELL_TEST_KILLS` makes a soak of it.
#[tokio::test]
async fn kill_9_under_load_loses_no_acknowledged_write_and_shows_no_partial_one() {
    let kills = std::env::var("SHARDWELL_TEST_KILLS").map_or(25, |kills| kills.parse().unwrap());
    let mut server = Server::new("d{1...16}").await;
    let (mut random, mut acknowledged) = (fastrand::Rng::with_seed(1), [[None; KEYS_EACH]; WRITERS]);
    for _ in 0..kills {
        let (s3, pause) = (server.s3.clone(), Duration::from_millis(random.u64(20..400)));
        let writers = acknowledged.iter_mut().enumerate().map(|(writer, keys)| write(&s3, writer, keys, random.fork()));
        let killer = async {
            tokio::time::sleep(pause).await;
            server.kill();
        };
        let (unanswered, ()) = tokio::join!(join_all(writers), killer);
        if random.bool() {
            // Once more, somewhere in the recovery.
            let _recovering = server.launch("d{1...16}").await;
            tokio::time::sleep(pause / 8).await;
        }
        server.restart().await;
        for (writer, keys) in acknowledged.iter_mut().enumerate() {
            for (key, version) in keys.iter_mut().enumerate() {
                let answer = server.s3.get(&format!("{writer}/{key}")).await;
                let found = (answer.status != 404).then(|| answer.expect(200).body);
                if unanswered[writer].0 == key && found == unanswered[writer].1.map(body) {
                    *version = unanswered[writer].1;
                }
                assert!(found == version.map(body), "{writer}/{key} is not what was acknowledged");
            }
        }
    }
    assert!(acknowledged.iter().flatten().flatten().count() > WRITERS, "the load hardly ran");
    server.await_health("healthy").await;
}

#[tokio::test]
async fn a_kill_during_the_first_format_needs_no_cleaning_up() {
    for pause in (0..120).step_by(10) {
        let site = Site::new();
        let first = site.launch("d{1...16}").await;
        tokio::time::sleep(Duration::from_millis(pause)).await;
        drop(first);
        let server = site.start("d{1...16}").await;
        server.await_health("healthy").await;
        server.s3.call("PUT /bucket").await.expect(200);
    }
}
