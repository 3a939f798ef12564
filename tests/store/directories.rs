//! What the store makes of the directories that it is given.

use std::fs;

use crate::harness::*;

fn notes(server: &Server) -> String {
    server.status()["notes"].to_string()
}

#[tokio::test]
async fn one_directory_works_and_status_says_that_it_has_no_parity() {
    let server = Server::new("d1").await;
    Samples::stored_in(&server.s3).await.verify(&server.s3).await;
    assert_eq!(server.layout("sample-1"), "1+0");
    assert!(server.text("status").contains("no parity"));
}

#[tokio::test]
async fn thirty_two_drives_make_one_set_on_request() {
    let server = Server::new("--set-size 32 --parity 16 d{1...32}").await;
    let samples = Samples::stored_in(&server.s3).await;
    server.take_out(1..=16);
    server.await_offline(16).await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn the_shape_is_fixed_but_the_order_is_not() {
    let mut server = Server::new("--set-size 4 d{1...8}").await;
    let samples = Samples::stored_in(&server.s3).await;
    server.kill();
    let site = Site::clone(&server);
    assert!(site.refusal("serve --set-size 8 d{1...8}").contains("was formatted with set size 4"));
    assert!(site.refusal("serve d{1...7}").contains("has 8 drives"));
    assert!(site.refusal("serve d{1...12}").contains("has 8 drives"));
    assert!(!site.drive(9).exists());

    site.take_out([1, 8]);
    fs::rename(site.path("out1"), site.drive(8)).unwrap();
    fs::rename(site.path("out8"), site.drive(1)).unwrap();
    let server = site.start("d5 d3 d8 d1 d2 d7 d6 d4").await;
    server.await_health("healthy").await;
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn a_pool_at_the_end_of_the_line_extends_the_store() {
    let mut server = Server::new("d{1...4}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    server.kill();
    let mut server = server.start("d{1...4} d{5...10}").await;
    assert_eq!(server.status()["sets"][1]["data"], 3);
    server.await_health("healthy").await;
    server.take_out([1, 2]);
    server.await_offline(2).await;
    samples.add(&server.s3).await;
    assert_eq!(server.extent("sample-7")["pool"], 2);
    server.restart().await;
    samples.verify(&server.s3).await;
    server.kill();
    assert!(Site::refusal(&server, "serve d{5...10}").contains("pool 1 has 4 drives"));
}

#[tokio::test]
async fn a_drive_comes_back_under_another_path_and_a_blank_one_is_formatted() {
    let server = Server::new("d{1...8}").await;
    let mut samples = Samples::stored_in(&server.s3).await;
    server.take_out([1, 2]);
    server.await_offline(2).await;
    fs::rename(server.path("out1"), server.drive(2)).unwrap();
    fs::rename(server.path("out2"), server.drive(1)).unwrap();
    server.await_health("healthy").await;

    server.replace([3]);
    fs::create_dir(server.drive(3).join("lost+found")).unwrap();
    eventually("the format", async || server.drive(3).join("shardwell.json").exists()).await;
    server.await_offline(0).await;
    samples.add(&server.s3).await;
    assert_eq!(server.shards_in_state("sample-7", "ok"), 8);
    samples.verify(&server.s3).await;
}

#[tokio::test]
async fn what_is_not_ours_is_left_untouched() {
    let mut other = Server::new("d1").await;
    other.kill();
    let mut server = Server::new("d{1...8}").await;
    assert!(Site::refusal(&server, "serve d{1...8}").contains("in use by another server"));
    server.kill();
    server.replace([1, 2]);
    fs::write(server.drive(1).join("thesis.tex"), "precious").unwrap();
    fs::rename(other.drive(1), server.drive(2)).unwrap();
    fs::remove_file(server.drive(3).join("shardwell.json")).unwrap();
    let identity = fs::read_to_string(server.drive(4).join("shardwell.json")).unwrap();
    fs::write(server.drive(4).join("shardwell.json"), identity.replace("\"format\": 1", "\"format\": 2")).unwrap();
    let lists = fs::read_dir(server.drive(2).join("catalog")).unwrap().map(|entry| entry.unwrap().path());
    let path = lists.into_iter().find(|path| path.to_str().unwrap().contains("/mirrors-")).unwrap();
    let list = || fs::read(&path).unwrap();
    let foreign = list();

    server.restart().await;
    assert_eq!(server.drives_where("state", "offline"), [1, 2, 3, 4]);
    for cause in ["thesis.tex", "belongs to another store", "has lost its shardwell.json", "run a newer release"] {
        assert!(notes(&server).contains(cause), "{cause} is not in {}", notes(&server));
    }
    assert_eq!(fs::read_dir(server.drive(1)).unwrap().count(), 1);
    assert_eq!(list(), foreign);
}

#[tokio::test]
async fn no_store_is_made_beside_other_files_or_under_lost_mounts() {
    let site = Site::new();
    fs::create_dir_all(site.drive(2).join("photos")).unwrap();
    assert!(site.refusal("serve d{1...4}").contains("d2 holds other files (such as \"photos\")"));
    fs::write(site.drive(5), "").unwrap();
    assert!(site.refusal("serve d5").contains("Not a directory"));

    fs::create_dir_all(site.path("state/shardwell")).unwrap();
    let mounts = serde_json::json!({"format": 1, "mounts": [site.drive(1)]});
    fs::write(site.path("state/shardwell/mounts.json"), mounts.to_string()).unwrap();
    site.launch("d1").await.await_log("was a mount point").await;
    assert!(!site.drive(1).exists());
}
