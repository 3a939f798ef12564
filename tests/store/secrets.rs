//! Secrets at rest, and the root password that they are under.

use crate::encryption::{BY_DEFAULT, KIND};
use crate::harness::*;

const ROOT_PASSWORD: &str = "SHARDWELL_ROOT_PASSWORD";
const OLD: &str = "SHARDWELL_ROOT_PASSWORD_OLD";

async fn with_secrets() -> (Server, serde_json::Value) {
    let server = Server::tiny().await;
    let key = server.json("user add ann --policy read-only --secret-key anns-own-secret");
    server.text("webhook set hook http://127.0.0.1:1/ --token the-hooks-token");
    server.s3.put("plain", "text").await.expect(200);
    server.s3.put("sealed", "text").header(KIND, "AES256").await.expect(200);
    (server, key)
}

#[tokio::test]
async fn secrets_are_not_stored_in_the_clear_and_follow_a_new_password() {
    let (mut server, key) = with_secrets().await;
    assert!(server.has_on_disk(1, "read-only"));
    for secret in ["anns-own-secret", "the-hooks-token", PASSWORD] {
        assert!(!server.has_on_disk(1, secret) && !server.log().contains(secret), "{secret}");
    }
    server.restart_with(OLD, Some(PASSWORD)).await;
    server.restart_with(ROOT_PASSWORD, Some("a-new-password")).await;
    server.restart_with(OLD, None).await;
    assert_eq!(server.client_for(&key).get("sealed").await.expect(200).text(), "text");
}

#[tokio::test]
async fn a_forgotten_password_costs_the_secrets_and_no_plain_object() {
    let (mut server, key) = with_secrets().await;
    assert!(server.refusal("secrets reset --yes").contains("nothing to reset"));
    server.restart_with(ROOT_PASSWORD, Some("a-new-password")).await;
    let root = |server: &Server| S3::with_key(&server.url, USER, "a-new-password", None);
    assert!(server.text("status").contains(OLD));
    assert_eq!(root(&server).get("plain").await.text(), "text");
    root(&server).put("new", "text").header(KIND, "AES256").await.expect(503);

    server.text("secrets reset --yes");
    server.client_for(&key).get("plain").await.expect(503);
    root(&server).get("sealed").await.expect(503);
    root(&server).put("new", "text").header(KIND, "AES256").await.expect(200);
    assert_eq!(server.client_for(&server.json("key add ann")).get("new").await.text(), "text");

    server.restart_with(OLD, Some(PASSWORD)).await;
    assert_eq!(server.client_for(&key).get("sealed").await.expect(200).text(), "text");
}

#[tokio::test]
async fn encryption_waits_for_a_password_that_is_kept_somewhere() {
    let mut site = Site::new();
    site.variables.clear();
    let mut server = site.start("d1").await;
    let key = server.json("user add ann");
    let ann = server.client_for(&key);
    ann.call("PUT /bucket").await.expect(200);
    for call in [ann.put("key", "text").header(KIND, "AES256"), ann.set("encryption", BY_DEFAULT)] {
        assert!(call.await.expect(400).one("Message").contains("generated"));
    }
    assert!(server.refusal("kms create named").contains("generated"));

    server.kill();
    site.variables = Site::new().variables;
    site.start("d1").await.client_for(&key).put("key", "text").header(KIND, "AES256").await.expect(200);
}
