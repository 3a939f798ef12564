//! Faults that take real file systems. These need root, and so run only with `--ignored`.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

struct Mount(PathBuf);

impl Mount {
    fn new(path: PathBuf, what: &str) -> Self {
        fs::create_dir_all(&path).unwrap();
        run(&format!("mount {what} {}", path.display()));
        Self(path)
    }

    fn memory(path: PathBuf, mib: usize) -> Self {
        Self::new(path, &format!("-t tmpfs -o size={mib}m none"))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

async fn with_bucket(site: &Site, line: &str) -> Server {
    let server = site.start(line).await;
    server.s3.call("PUT /bucket").await.expect(200);
    server
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_store_refuses_puts_and_nothing_else_and_gives_up_its_oldest_trash() {
    let site = Site::new();
    let _mounts: Vec<_> = (1..=4).map(|drive| Mount::memory(site.drive(drive), 64)).collect();
    let mut server = with_bucket(&site, "d{1...4}").await;
    let body = |number: usize| random_bytes(number as u64, [3 * MIB, 300_000, 700_000][number % 3]);
    let mut stored = 0;
    let refusal = loop {
        match server.s3.put(&format!("{stored:03}"), body(stored)).await {
            answer if answer.status == 200 => stored += 1,
            answer => break answer,
        }
    };
    refusal.expect_error(507, "InsufficientStorage");
    assert!(stored > 55, "only {stored} objects fit");
    server.restart().await;
    assert!(server.s3.get("000").await.body == body(0));
    server.await_health("healthy").await;
    flip_byte(&server.shard_file("000", 0), 20_000);
    let scrub = server.json("scrub --wait");
    assert!(scrub["damaged_shards"] == 1 && scrub["degraded_chunks"] == 0, "{scrub}");

    for number in 0..stored / 2 {
        server.s3.object("DELETE", &format!("{number:03}")).await.expect(204);
    }
    server.s3.put("new", body(0)).await.expect(200);
    assert!(server.log().contains("purged the oldest trash"));
    let trash = server.json("trash list bucket");
    let keys: Vec<_> = trash
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["key"].as_str().unwrap().parse::<usize>().unwrap())
        .collect();
    assert_eq!(keys, Vec::from_iter(stored / 2 - keys.len()..stored / 2), "what is left is the newest");

    // Many times the free space goes through, as overwrites.
    for number in 0..100 {
        server.s3.put("new", body(number)).await.expect(200);
    }
    for number in stored / 2..stored {
        assert!(server.s3.get(&format!("{number:03}")).await.body == body(number));
    }
    assert!(!server.log().contains("offline"));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_store_with_a_drive_offline_makes_room_of_its_trash() {
    let site = Site::new();
    let mut mounts: Vec<_> = (1..=6).map(|drive| Mount::memory(site.drive(drive), 32)).collect();
    let server = with_bucket(&site, "--parity 2 d{1...6}").await;
    let body = |number: usize| random_bytes(number as u64, 200_000);
    let mut stored = 0;
    while server.s3.put(&format!("{stored}"), body(stored)).await.status == 200 {
        stored += 1;
    }
    mounts.pop();
    server.await_offline(1).await;
    assert!(server.refusal("work wait repair").contains("waits for the drives that are offline"));
    for number in (0..stored).step_by(2) {
        server.s3.object("DELETE", &format!("{number}")).await.expect(204);
    }
    for number in stored..stored + stored / 5 {
        server.s3.put(&format!("{number}"), body(number)).await.expect(200);
    }
    for number in (1..stored).step_by(2) {
        assert!(server.s3.get(&format!("{number}")).await.body == body(number));
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn an_empty_mount_point_is_offline_until_a_disk_is_mounted_there() {
    let site = Site::new();
    let mut mounts: Vec<_> = (1..=4).map(|drive| Mount::memory(site.drive(drive), 64)).collect();
    let mut server = with_bucket(&site, "d{1...4}").await;
    let samples = Samples::stored_in(&server.s3).await;
    mounts.pop();
    eventually("the note", async || server.status()["notes"].to_string().contains("is not mounted")).await;
    server.restart().await;
    server.text("scrub --wait");
    assert_eq!((server.drives_where("state", "offline"), fs::read_dir(site.drive(4)).unwrap().count()), (vec![4], 0));

    mounts.push(Mount::memory(site.drive(4), 64));
    server.await_health("healthy").await;
    samples.verify(&server.s3).await;
    server.kill();
    mounts.clear();
    site.launch("d{1...4}").await.await_log("was a mount point").await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn drives_of_unequal_size_fill_in_proportion() {
    let site = Site::new();
    let _mounts: Vec<_> =
        (1..=8).map(|drive| Mount::memory(site.drive(drive), if drive <= 4 { 64 } else { 128 })).collect();
    let server = with_bucket(&site, "d{1...8}").await;
    server.text("bucket set bucket --replicas 2");
    Samples::default().add_chunks(&server, 60).await;
    server.await_idle().await;
    let [small, large] = [1..=4, 5..=8].map(|drives| drives.map(|drive| site.shard_bytes(drive)).sum::<u64>() as f64);
    assert!((1.7..2.4).contains(&(large / small)), "{large} to {small}");
}

struct Stoppable(Child);

impl Drop for Stoppable {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[tokio::test]
#[ignore = "needs root and bindfs"]
async fn a_drive_that_hangs_is_gone_around_and_taken_offline() {
    let site = Site::new();
    let mut stoppable = Vec::new();
    for drive in 1..=6 {
        let behind = site.path(format!("behind{drive}"));
        [&behind, &site.drive(drive)].iter().for_each(|path| fs::create_dir(path).unwrap());
        let bindfs = Stoppable(Command::new("bindfs").arg("-f").args([&behind, &site.drive(drive)]).spawn().unwrap());
        let is_mounted = || fs::read_to_string("/proc/mounts").unwrap().contains(site.drive(drive).to_str().unwrap());
        eventually("the mount", async || is_mounted()).await;
        stoppable.push((bindfs, Mount(site.drive(drive))));
    }
    let server = with_bucket(&site, "d{1...6}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    let hung = server.drives_where("has_index", true)[0];
    // Dropped before the server, which cannot exit while a call of its hangs.
    let stoppable = stoppable;
    let signal = |signal| kill_process(Pid::from_child(&stoppable[hung - 1].0.0), signal).unwrap();
    signal(Signal::STOP);
    samples.verify(&server.s3).await;
    assert!(server.drives_where("state", "offline").is_empty(), "the reads waited for the timeout");
    samples.add(&server.s3).await;
    assert_eq!(server.drives_where("state", "offline"), [hung]);
    samples.verify(&server.s3).await;
    signal(Signal::CONT);
    server.await_health("healthy").await;
}

#[tokio::test]
#[ignore = "needs root, mkfs.ext4 and xfs_io"]
async fn a_power_cut_loses_nothing_that_was_acknowledged() {
    let site = Site::new();
    let image = |drive| site.path(format!("image{drive}")).display().to_string();
    let mount_all =
        || (1..=4).map(|drive| Mount::new(site.drive(drive), &format!("-o loop {}", image(drive)))).collect::<Vec<_>>();
    (1..=4).for_each(|drive| run(&format!("mkfs.ext4 -q {} 2G", image(drive))));
    let mut mounts = mount_all();
    let mut server = with_bucket(&site, "d{1...4}").await;
    let mut samples = Samples::default();
    for cut in 0..8u64 {
        let s3 = server.s3.clone();
        let writers = (0..4u64).map(async |writer| {
            let mut acknowledged = Vec::new();
            for number in 0u64.. {
                let size = [500, 70_000, 1_200_000][number as usize % 3];
                let (key, body) =
                    (format!("{cut}-{writer}-{number}"), random_bytes(cut << 32 | writer << 16 | number, size));
                if !s3.put(&key, body.clone()).try_send().await.is_ok_and(|answer| answer.status == 200) {
                    break;
                }
                acknowledged.push((key, body));
            }
            acknowledged
        });
        let power_cut = async {
            tokio::time::sleep(Duration::from_millis(200 + cut * 37)).await;
            // Without a log flush, so that all that was not synced is lost.
            (1..=4).for_each(|drive| run(&format!("xfs_io -x -c shutdown {}", site.drive(drive).display())));
            server.kill();
        };
        samples.0.extend(tokio::join!(join_all(writers), power_cut).0.concat());
        mounts.clear();
        mounts = mount_all();
        server.restart().await;
        samples.verify(&server.s3).await;
        server.await_health("healthy").await;
    }
    assert!(samples.0.len() > 20, "the load hardly ran");
}
