//! Environment files, key files and certificates, as editors really save them.

use std::fs;

use crate::harness::*;

fn save_on_windows(site: &Site, name: &str, text: &str) {
    fs::write(site.path(name), format!("\u{feff}{}\r\n\r\n", text.replace('\n', " \r\n\r\n"))).unwrap();
}

#[tokio::test]
async fn an_environment_file_and_key_files_set_up_a_store_and_its_commands() {
    let mut site = Site::new();
    site.variables.clear();
    save_on_windows(&site, "password", PASSWORD);
    let lines = format!(
        "SHARDWELL_POOLS=\"d{{1...4}}\"\n# a comment\nexport SHARDWELL_ROOT_USER={USER}\nSHARDWELL_ROOT_PASSWORD_FILE=password"
    );
    save_on_windows(&site, "env", &format!("{lines}\nSHARDWELL_PARITY = 1\nSHARDWELL_ADDRESS=overridden"));
    let server = site.start("--env-file env").await;
    server.s3.call("PUT /bucket").await.expect(200);
    assert_eq!(server.text("config get parity --env-file=env"), "1\n");

    save_on_windows(&site, "password", "one\ntwo");
    assert!(site.refusal("status --env-file env").contains("password, line 3"));
    fs::write(site.path("env"), "\nSHARDWELL_PARTY=4").unwrap();
    assert!(site.refusal("serve --env-file env").contains("env, line 2: there is no variable SHARDWELL_PARTY"));
    assert!(site.refusal("serve").contains("SHARDWELL_POOLS"));
}

#[tokio::test]
async fn a_new_certificate_is_used_once_its_key_is_there_too() {
    let site = Site::new();
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    for (name, text) in [
        ("cert", old.cert.pem()),
        ("key", old.signing_key.serialize_pem()),
        ("old", old.cert.pem()),
        ("new", new.cert.pem()),
    ] {
        save_on_windows(&site, name, &text);
    }
    let mut server = site.start("--tls-cert cert --tls-key key d1").await;
    save_on_windows(&site, "cert", &new.cert.pem());
    server.await_log("does not go with").await;
    server.text("status --ca-cert old");
    save_on_windows(&site, "key", &new.signing_key.serialize_pem());
    server.await_log("the new certificate is in use").await;
    server.text("status --ca-cert new");
    assert!(server.refusal("status --ca-cert old").contains("certificate"));
    assert!(server.refusal("status --ca-cert key").contains("key has no line -----BEGIN CERTIFICATE"));
}
