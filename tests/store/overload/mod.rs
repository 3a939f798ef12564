//! Crowds and rude clients, against a server that is killed if it takes too much memory.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::*;

mod connections;
mod memory;
mod oversized;
mod rudeness;

/// Under this limit on open files, a server takes `SEATS` connections.
const FEW_FILES: usize = 640;
const SEATS: usize = 64;
/// It counts all that is mapped for writing: stacks, the arena of buffers and the heap, used or not.
const CAP_MIB: usize = 768;

fn cap(site: &mut Site, files: usize) {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    site.wrapper = format!("prlimit --data={} --nofile={files}", CAP_MIB * MIB);
    // It would map a gigabyte at a time.
    site.variables.push(("MIMALLOC_ARENA_RESERVE", "32MiB".into()));
}

/// With an object `large`, which does not fit a connection's buffers.
async fn capped(files: usize) -> Server {
    let mut site = Site::new();
    cap(&mut site, files);
    let server = site.start("d{1...4}").await;
    server.s3.call("PUT /bucket").await.expect(200);
    server.s3.put("large", random_bytes(0, 16 * MIB)).await.expect(200);
    server
}

/// On a new connection, and with as many tries as an SDK makes.
async fn answered(call: impl Fn() -> Call) -> Answer {
    for _ in 1..5 {
        match call().try_send().await {
            Ok(answer) if answer.status != 503 => return answer,
            _ => {}
        }
    }
    call().await
}

async fn assert_serves(s3: &S3) {
    for size in [100, 2 * MIB] {
        let body = random_bytes(size as u64, size);
        answered(|| s3.put("polite", body.clone())).await.expect(200);
        assert!(answered(|| s3.get("polite")).await.expect(200).body == body);
    }
}

#[track_caller]
fn assert_peak_under(server: &Server, mib: usize) {
    assert!(server.peak_memory_mib() < mib, "{} MiB at the peak", server.peak_memory_mib());
    assert!(!server.log().contains("panicked"));
}
