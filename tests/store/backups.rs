//! Taking a backup of the catalog, and what a restore refuses.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::*;

/// Of every file on the drives.
fn fingerprint(site: &Site) -> Vec<u8> {
    let line = "find d? -type f | sort | xargs md5sum";
    let sums = std::process::Command::new("sh").args(["-c", line]).current_dir(site.path("")).output().unwrap().stdout;
    assert!(!sums.is_empty());
    sums
}

#[tokio::test]
async fn only_root_takes_a_backup_and_only_its_owner_reads_it() {
    let mut server = Server::tiny().await;
    server.user("boss", "--policy admin").admin("catalog-backup").await.expect_denied();
    server.text("catalog backup saved");
    assert_eq!(server.path("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let whole = fs::read(server.path("saved")).unwrap();
    server.kill();
    assert!(server.refusal("catalog backup saved").contains("cannot back the catalog up"));
    assert_eq!(fs::read(server.path("saved")).unwrap(), whole);
    let names = fs::read_dir(server.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("saved")).count(), 1);
}

#[tokio::test]
async fn a_restore_that_is_refused_changes_nothing() {
    let (mut server, other) = (Server::small().await, Server::tiny().await);
    server.text("catalog backup good");
    other.text(&format!("catalog backup {}", server.path("foreign").display()));
    assert!(server.refusal("catalog restore good d{1...4} --replace").contains("in use by another server"));
    server.kill();
    server.replace([1]);
    let good = fs::read(server.path("good")).unwrap();
    let edited = |name: &str, edit: fn(&mut Vec<u8>)| {
        let mut bytes = good.clone();
        edit(&mut bytes);
        fs::write(server.path(name), bytes).unwrap();
    };
    edited("flipped", |bytes| bytes[100] ^= 1);
    edited("cut", |bytes| bytes.truncate(bytes.len() - 1));
    edited("newer", |bytes| bytes[8] += 1);
    edited("text", |bytes| bytes.fill(b'x'));
    let before = fingerprint(&server);
    let cases = [
        ("flipped --replace", "it is damaged"),
        ("cut --replace", "it is cut short"),
        ("newer --replace", "newer than this release reads"),
        ("text --replace", "not a backup"),
        ("absent --replace", "No such file"),
        ("foreign --replace", "of another store"),
        ("good", "add --replace"),
    ];
    for (arguments, reason) in cases {
        let refusal = server.refusal(&format!("catalog restore {arguments} d{{1...4}}"));
        assert!(refusal.contains(reason), "{arguments}: {refusal}");
    }
    assert!(fingerprint(&server) == before);
}

#[tokio::test]
async fn a_backup_is_one_instant_although_keys_move_past_its_cursor() {
    let mut server = Server::tiny().await;
    let s3 = server.s3.clone();
    for number in 0..8 {
        s3.put(&format!("m/{number:0900}"), "x").await.expect(200);
    }
    for round in 0..8 {
        server.text("snapshot bucket/m/ bucket/copy/");
        server.text(&format!("rename bucket/copy/ bucket/m/{round}/"));
    }
    s3.put_keys(&["z0"]).await;
    let (mut file, mut call, mut name, mut pieces) = (Vec::new(), String::new(), "z0".to_owned(), 0);
    loop {
        let piece: Value =
            serde_json::from_slice(&s3.admin(&format!("catalog-backup{call}")).await.expect(200).body).unwrap();
        file.extend(base64_simd::STANDARD.decode_to_vec(piece["bytes"].as_str().unwrap()).unwrap());
        if piece["ticket"].is_null() {
            break;
        }
        (call, pieces) = (format!("&ticket={}", piece["ticket"]), pieces + 1);
        let next = format!("{}{pieces}", if pieces % 2 == 0 { "z" } else { "a" });
        s3.rename(&std::mem::replace(&mut name, next), &name).await.expect(200);
        s3.put(&format!("b{pieces}"), "new").await.expect(200);
    }
    assert!(pieces > 3, "{pieces} pieces");
    s3.admin(&format!("catalog-backup{call}")).await.expect(400);
    let keys = s3.keys("bucket", "").await;
    fs::write(server.path("saved"), file).unwrap();
    server.kill();
    server.output("catalog restore saved d1 --replace");
    server.restart().await;
    assert!(server.s3.keys("bucket", "").await == keys);
    server.assert_sound();
}
