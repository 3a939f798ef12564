//! Operations on so many keys that they take many commits.

use std::process::{Child, Stdio};

use crate::harness::*;

const KEYS: usize = 32 * 32 * 16;

/// A store with `KEYS` objects under `home/user/`.
async fn crowded() -> Server {
    let server = Server::small().await;
    for number in 0..32 {
        server.s3.put(&format!("few/{number}"), "x").await.expect(200);
    }
    for (from, to, copies) in [("few", "more", 32), ("more", "home/user", 16)] {
        (0..copies).for_each(|copy| drop(server.text(&format!("snapshot bucket/{from}/ bucket/{to}/{copy}/"))));
        server.text(&format!("remove bucket/{from}/"));
    }
    server.text("trash purge bucket --yes");
    server
}

fn begin(server: &Server, line: &str) -> Child {
    let mut command = server.command(line);
    command.env("SHARDWELL_ENDPOINT", &server.url).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// How many objects the running operation has done.
async fn progress(server: &Server) -> Option<u64> {
    let status = server.s3.call("POST /?shardwell=status").await.body;
    serde_json::from_slice::<serde_json::Value>(&status).unwrap()["operations"][0]["done"].as_u64()
}

/// Returns once the operation is past its instant. Its client is gone by then, which must not stop it.
async fn set_going(server: &Server, line: &str) {
    let mut command = begin(server, line);
    while progress(server).await < Some(KEYS as u64 / 8) {
        assert!(command.try_wait().unwrap().is_none(), "`{line}` ended unseen");
    }
    drop(command.kill());
    command.wait().unwrap();
}

#[tokio::test]
async fn a_snapshot_holds_up_writes_to_its_source_and_no_others() {
    let server = crowded().await;
    let s3 = &server.s3;
    set_going(&server, "snapshot bucket/home/user/ bucket/save/user/").await;
    let inside = async {
        s3.put("home/user/zzz", "x").await.expect(200);
        assert!(progress(&server).await.is_none(), "a write to the source did not wait");
    };
    let outside = async {
        s3.call("PUT /bucket").await.expect(409);
        s3.put("home/other/foo", "x").await.expect(200);
        s3.get("home/user/0/0/0").await.expect(200);
        assert!(progress(&server).await.is_some(), "a request elsewhere waited");
    };
    let reader = async { s3.get("save/user/9/9/9").await.expect(200) };
    tokio::join!(inside, outside, reader);
    assert_eq!(s3.keys("bucket", "save/user/").await.len(), KEYS);
}

#[tokio::test]
async fn readers_never_see_half_of_a_rename() {
    let server = crowded().await;
    for (from, to) in [("user", "moved"), ("moved", "user")] {
        let mut command = begin(&server, &format!("rename bucket/home/{from}/ bucket/home/{to}/"));
        let list = async || {
            server
                .s3
                .call("GET /bucket?prefix=home%2F&delimiter=%2F")
                .await
                .expect(200)
                .each("CommonPrefixes", "Prefix")
        };
        let has = async |key: String| server.s3.object("HEAD", &key).await.status == 200;
        while command.try_wait().unwrap().is_none() {
            let heads = async {
                let has_first_moved = has(format!("home/{to}/0/0/0")).await;
                assert!(!has_first_moved || !has(format!("home/{from}/9/9/9")).await, "the last key lags");
            };
            assert_eq!(tokio::join!(list(), heads).0.len(), 1);
        }
        assert_eq!(list().await, [format!("home/{to}/")]);
    }
}

#[tokio::test]
async fn an_operation_cut_short_by_a_crash_is_finished() {
    let mut server = crowded().await;
    for (line, expected) in [
        ("snapshot bucket/home/ bucket/save/", [KEYS, KEYS]),
        ("rename bucket/home/ bucket/save/ --replace", [0, KEYS]),
        ("remove bucket/save/", [0, 0]),
    ] {
        set_going(&server, line).await;
        server.restart().await;
        assert!(server.log().contains("finishing the"), "`{line}` ended before the crash");
        assert_eq!(
            [server.s3.keys("bucket", "home/").await.len(), server.s3.keys("bucket", "save/").await.len()],
            expected
        );
    }
    assert_eq!(server.json("trash purge bucket --yes")["purged"], 2 * KEYS);
    server.await_nothing_stored(4).await;
}
