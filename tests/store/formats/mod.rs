//! Stores that earlier builds wrote, which every later one must read whole. Each is a file in `tests/fixtures`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

mod archive;
mod contents;
mod manifest;

use manifest::Manifest;

const WRITE_COMMAND: &str = "cargo test --test store -- --ignored write_the_fixture";
const MANIFEST: &str = "manifest.json";

/// Relative to the server's directory, so that a fixture names no machine's paths and opens anywhere.
fn pool() -> String {
    format!("{HOME}/d{{1...4}}")
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// After the formats that the server's files say they have. It must have added a drive, and been backed up.
fn fixture_of(server: &Server) -> PathBuf {
    let number = |file: &Path, at: usize| u16::from_le_bytes(*fs::read(file).unwrap()[at..].first_chunk().unwrap());
    let field = |file| {
        serde_json::from_slice::<serde_json::Value>(&fs::read(server.path(file)).unwrap()).unwrap()["format"].take()
    };
    let shard = (1..=5).flat_map(|drive| server.shard_files(drive)).next().unwrap();
    let backup = server.path("backup");
    fixtures().join(format!(
        "identity{}-shard{}-frame{}-records{}-backup{}-state{}.lz4",
        field("d1/shardwell.json"),
        number(&shard, 8),
        number(&server.catalog_files([1], "mirrors-")[0], 10),
        master::verify_backup(fs::File::open(&backup).unwrap()).unwrap().records_format,
        number(&backup, 8),
        field("state/shardwell/added-drives.json"),
    ))
}

async fn new_store() -> Server {
    let server = Server::new(&pool()).await;
    server.text("work pause rebalance");
    server.text(&format!("drive add {HOME}/d5"));
    server
}

/// Opens each fixture, after `prepare` has had its way with it.
async fn read_each(prepare: impl Fn(&Site), examine: impl Fn(&Server)) {
    let fixtures = Vec::from_iter(fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        eprintln!("{}", fixture.display());
        let site = Site::new();
        archive::unpack(&fs::read(fixture).unwrap(), &site.path(""));
        prepare(&site);
        let server = site.start(&pool()).await;
        examine(&server);
        let manifest: Manifest = serde_json::from_slice(&fs::read(site.path(MANIFEST)).unwrap()).unwrap();
        manifest.verify(&server).await;
        server.text("scrub --wait");
        assert_eq!(server.status()["last_scrub"]["damaged_shards"], 0);
        server.assert_sound();
        server.s3.put_keys(&["written-by-a-later-build"]).await;
    }
}

fn remove(site: &Site, start: &str) {
    let directories = site.catalog_files(1..=5, start);
    assert!(!directories.is_empty());
    directories.iter().for_each(|directory| fs::remove_dir_all(directory).unwrap());
}

#[tokio::test]
async fn every_fixture_is_read_through_its_own_index() {
    read_each(|_| {}, |server| assert!(!server.log().contains("rebuilt the index"))).await;
}

#[tokio::test]
async fn every_fixture_is_read_from_its_checkpoint_and_log() {
    read_each(|site| remove(site, "index-"), |server| assert!(server.log().contains("rebuilt the index"))).await;
}

#[tokio::test]
async fn every_fixture_is_restored_from_its_backup() {
    let restore = |site: &Site| {
        remove(site, "mirror-");
        site.output(&format!("catalog restore backup {}", pool()));
    };
    read_each(restore, |server| assert_eq!(server.status()["is_held"], true)).await;
}

#[tokio::test]
async fn the_present_formats_have_a_fixture() {
    let server = new_store().await;
    server.s3.put_keys(&["key"]).await;
    server.text("catalog backup backup");
    let fixture = fixture_of(&server);
    assert!(fixture.exists(), "a format has changed; write {} with `{WRITE_COMMAND}`", fixture.display());
}

#[tokio::test]
#[ignore = "it adds a file to the repository"]
async fn write_the_fixture() {
    let mut server = new_store().await;
    let manifest = contents::write(&mut server).await;
    server.text("catalog backup backup");
    manifest.verify(&server).await;
    server.assert_sound();
    server.terminate();
    assert!(server.exit_status().await.success());
    fs::write(server.path(MANIFEST), serde_json::to_vec_pretty(&manifest).unwrap()).unwrap();

    let (fixture, names) = (fixture_of(&server), ["d1", "d2", "d3", "d4", "d5", "state", "backup", MANIFEST]);
    assert!(!server.has_on_disk(5, env!("CARGO_TARGET_TMPDIR")), "the store names this machine's paths");
    assert!(!fixture.exists(), "{} exists, and stores like it may too; keep it", fixture.display());
    fs::write(fixture, archive::pack(&server.path(""), &names)).unwrap();
}
