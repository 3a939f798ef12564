//! Nothing removes or alters a locked version.

use serde_json::json;

use crate::harness::*;
use crate::lifecycle::{rule, set_rules};

const FAR: &str = "2999-01-01T00:00:00.000Z";
const BYPASS: [(&str, &str); 1] = [("x-amz-bypass-governance-retention", "true")];

async fn with_lock() -> Server {
    let server = Site::new().start("d1").await;
    server.s3.call("PUT /bucket").header("x-amz-bucket-object-lock-enabled", "true").await.expect(200);
    server
}

fn retained<'a>(mode: &'a str, until: &'a str) -> [(&'a str, &'a str); 2] {
    [("x-amz-object-lock-mode", mode), ("x-amz-object-lock-retain-until-date", until)]
}

fn retain(s3: &S3, key: &str, mode: &str, until: &str) -> Call {
    let xml = format!("<Retention><Mode>{mode}</Mode><RetainUntilDate>{until}</RetainUntilDate></Retention>");
    s3.call(&format!("PUT /bucket/{key}?retention")).body(xml)
}

#[tokio::test]
async fn no_way_of_deleting_touches_a_locked_version() {
    let server = with_lock().await;
    let (s3, mut locked) = (&server.s3, Vec::new());
    s3.put("dir/other", "other").await.expect(200);
    server.text("snapshot bucket/dir/ saved/");
    for (key, lock) in
        [("dir/a", &retained("COMPLIANCE", FAR)[..]), ("dir/b", &[("x-amz-object-lock-legal-hold", "ON")])]
    {
        locked.push((key, s3.put(key, key).headers(lock).await.expect(200).version()));
    }
    for (key, id) in &locked {
        s3.version("DELETE", key, id).headers(&BYPASS).await.expect_denied();
        let xml = format!("<Delete><Object><Key>{key}</Key><VersionId>{id}</VersionId></Object></Delete>");
        assert_eq!(s3.call("POST /bucket?delete").body(xml).headers(&BYPASS).await.one("Code"), "AccessDenied");
        s3.append(key, key.len(), "more").await.expect(200);
        s3.copy("dir/other", key).await.expect(200);
    }
    s3.rename("dir/a", "dir/b").await.expect(200);
    s3.set_versioning("Suspended").await.expect_error(409, "InvalidBucketState");
    assert!(server.refusal("rename bucket renamed").contains("object lock"));
    for line in ["snapshot restore saved/", "rename bucket/dir/ bucket/moved/", "remove bucket/"] {
        server.text(line);
    }
    server.text("config set lifecycle.day 1s");
    let old = "<NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays></NoncurrentVersionExpiration>";
    set_rules(s3, &[rule("", &format!("{old}<Expiration><Days>1</Days></Expiration>"))]).await.expect(200);
    // Each locked version is left, behind one marker.
    eventually("the rest expires", async || crate::versions::listed(s3, "").await.len() == 4).await;
    server.text("trash purge bucket --yes");
    s3.call("DELETE /bucket").await.expect_error(409, "BucketNotEmpty");
    for (key, id) in &locked {
        assert_eq!(s3.version("GET", key, id).await.expect(200).text(), *key);
    }
}

#[tokio::test]
async fn governance_gives_way_to_a_permission_and_compliance_only_to_time() {
    let server = with_lock().await;
    let s3 = &server.s3;
    let all_but = json!({"Effect": "Allow", "NotAction": ["s3:BypassGovernanceRetention", "admin:*"], "Resource": "*"});
    let (ann, nearer) = (server.user_with("ann", all_but), "2998-01-01T00:00:00Z");
    let id = ann.put("key", "").headers(&retained("GOVERNANCE", FAR)).await.expect(200).version();
    ann.version("DELETE", "key", &id).headers(&BYPASS).await.expect_denied();
    s3.version("DELETE", "key", &id).await.expect_denied();
    retain(&ann, "key", "GOVERNANCE", nearer).headers(&BYPASS).await.expect_denied();
    retain(s3, "key", "COMPLIANCE", nearer).headers(&BYPASS).await.expect(200);
    retain(s3, "key", "GOVERNANCE", FAR).headers(&BYPASS).await.expect_denied();
    s3.call("PUT /bucket/key?retention").body("<Retention/>").headers(&BYPASS).await.expect_denied();
    retain(&ann, "key", "COMPLIANCE", FAR).await.expect(200);
    assert_eq!(s3.get("key").await.header("x-amz-object-lock-retain-until-date"), FAR);

    let soon = humantime::format_rfc3339_seconds(std::time::SystemTime::now() + std::time::Duration::from_secs(4));
    let id = s3.put("brief", "").headers(&retained("COMPLIANCE", &soon.to_string())).await.expect(200).version();
    eventually("the lock ends", async || s3.version("DELETE", "brief", &id).await.status == 204).await;
    s3.put("past", "")
        .headers(&retained("COMPLIANCE", "2020-01-01T00:00:00Z"))
        .await
        .expect_error(400, "InvalidArgument");
}

#[tokio::test]
async fn a_default_retention_locks_whatever_comes_in() {
    let server = with_lock().await;
    let s3 = &server.s3;
    s3.put("before", "text").await.expect(200);
    let rule = "<Rule><DefaultRetention><Mode>GOVERNANCE</Mode><Days>1</Days></DefaultRetention></Rule>";
    let xml = format!(
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>{rule}</ObjectLockConfiguration>"
    );
    s3.set("object-lock", xml).await.expect(200);
    s3.put("put", "text").await.expect(200);
    s3.copy("before", "copied").await.expect(200);
    server.text("snapshot bucket/before bucket/snapped");
    for (key, mode) in [("before", ""), ("put", "GOVERNANCE"), ("copied", "GOVERNANCE"), ("snapped", "GOVERNANCE")] {
        assert_eq!(s3.get(key).await.expect(200).header("x-amz-object-lock-mode"), mode, "{key}");
    }
    let id = s3.get("put").await.version();
    s3.version("DELETE", "put", &id).headers(&BYPASS).await.expect(204);
}
