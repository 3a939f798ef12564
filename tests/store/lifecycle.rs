//! Lifecycle rules, with days of one second.

use crate::harness::*;
use crate::multipart::Upload;
use crate::versions::listed;

const AFTER_A_DAY: &str = "<Expiration><Days>1</Days></Expiration>";

pub fn rule(filter: &str, actions: &str) -> String {
    format!("<Rule><Status>Enabled</Status><Filter>{filter}</Filter>{actions}</Rule>")
}

pub fn set_rules(s3: &S3, rules: &[String]) -> Call {
    s3.set("lifecycle", format!("<LifecycleConfiguration>{}</LifecycleConfiguration>", rules.concat()))
}

#[tokio::test]
async fn only_what_a_filter_covers_expires_and_it_goes_to_the_trash() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    let many: Vec<String> = (0..300).map(|number| format!("logs/{number}")).collect();
    futures::future::join_all(
        many.chunks(30).map(async |keys| s3.put_keys(&Vec::from_iter(keys.iter().map(String::as_str))).await),
    )
    .await;
    s3.put_keys(&["later/a", "off/a", "logs"]).await;
    for (key, tags, size) in [("tmp/both", "a=1&b=2", 10), ("tmp/one", "a=1", 10), ("tmp/small", "a=1&b=2", 5)] {
        s3.put(key, random_bytes(1, size)).header("x-amz-tagging", tags).await.expect(200);
    }
    let [ended, kept] = [Upload::begin(s3, "logs/parts", &[]).await, Upload::begin(s3, "parts", &[]).await];
    let tags = "<Tag><Key>a</Key><Value>1</Value></Tag><Tag><Key>b</Key><Value>2</Value></Tag>";
    let abort =
        "<AbortIncompleteMultipartUpload><DaysAfterInitiation>1</DaysAfterInitiation></AbortIncompleteMultipartUpload>";
    let rules = [
        rule("<Prefix>logs/</Prefix>", &format!("<ID>a b</ID>{AFTER_A_DAY}{abort}")),
        rule(
            &format!("<And><Prefix>tmp/</Prefix>{tags}<ObjectSizeGreaterThan>5</ObjectSizeGreaterThan></And>"),
            AFTER_A_DAY,
        ),
        rule("<Prefix>later/</Prefix>", "<Expiration><Days>1000</Days></Expiration>"),
        rule("<Prefix>off/</Prefix>", AFTER_A_DAY).replace("Enabled", "Disabled"),
    ];
    set_rules(s3, &rules).await.expect(200);
    let stored = s3.call("GET /bucket?lifecycle").await.text();
    s3.set("lifecycle", &stored).await.expect(200);
    assert_eq!(s3.call("GET /bucket?lifecycle").await.text(), stored);
    assert!(s3.get("logs/1").await.header("x-amz-expiration").ends_with(r#"00:00:00 GMT", rule-id="a%20b""#));

    server.text("config set lifecycle.day 1s");
    let left = ["later/a", "logs", "off/a", "tmp/one", "tmp/small"];
    eventually("the expiry", async || s3.keys("bucket", "").await == left).await;
    eventually("the abort", async || s3.call(&format!("GET {}", ended.target)).await.status == 404).await;
    s3.call(&format!("GET {}", kept.target)).await.expect(200);
    assert_eq!(server.trashed("bucket").len(), 301);
}

#[tokio::test]
async fn old_versions_expire_but_for_the_newest_and_lone_markers_go() {
    let server = Server::tiny().await;
    let (s3, mut ids) = (&server.s3, Vec::new());
    s3.set_versioning("Enabled").await.expect(200);
    // More than a page, so that the count of newer versions is carried across.
    for _ in 0..300 {
        ids.push(s3.put_version("kept/key", "text").await);
    }
    s3.put_keys(&["gone/key", "hidden/key", "marked/key"]).await;
    for key in ["gone/key", "hidden/key"] {
        s3.object("DELETE", key).await.expect(204);
    }
    let old = |more: &str| {
        format!("<NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays>{more}</NoncurrentVersionExpiration>")
    };
    let rules = [
        rule("<Prefix>kept/</Prefix>", &old("<NewerNoncurrentVersions>2</NewerNoncurrentVersions>")),
        rule("<Prefix>gone/</Prefix>", &old("")),
        rule("<Prefix>marked/</Prefix>", AFTER_A_DAY),
        rule("", "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"),
    ];
    set_rules(s3, &rules).await.expect(200);
    server.text("config set lifecycle.day 1s");
    let shape = async || Vec::from_iter(listed(s3, "").await.into_iter().map(|(key, _, is_marker)| (key, is_marker)));
    let [hidden, kept, marked] =
        ["hidden/key", "kept/key", "marked/key"].map(|key| move |is_marker| (key.to_owned(), is_marker));
    let expected = [hidden(true), hidden(false), kept(false), kept(false), kept(false), marked(true), marked(false)];
    eventually("the expiry", async || shape().await == expected).await;
    assert!(listed(s3, "prefix=kept").await.iter().map(|(_, id, _)| id).eq(ids.iter().rev().take(3)));
}

#[tokio::test]
async fn a_rule_that_is_not_clear_is_refused() {
    let server = Server::tiny().await;
    for (rules, code) in [
        (vec![rule("", "")], "InvalidRequest"),
        (vec![rule("", "<Expiration><Days>0</Days></Expiration>")], "InvalidArgument"),
        (vec![rule("", "<Expiration><Date>2030-01-01T12:00:00Z</Date></Expiration>")], "InvalidArgument"),
        (vec![rule("<Suffix>.tmp</Suffix>", AFTER_A_DAY)], "MalformedXML"),
        (vec![rule("", &format!("<ID>a</ID>{AFTER_A_DAY}")); 2], "InvalidArgument"),
        (vec![rule("", AFTER_A_DAY); 1001], "MalformedXML"),
    ] {
        set_rules(&server.s3, &rules).await.expect_error(400, code);
    }
    server.s3.call("GET /bucket?lifecycle").await.expect_error(404, "NoSuchLifecycleConfiguration");
}

#[tokio::test]
async fn an_old_object_that_arrives_under_a_rule_gets_its_full_time() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    s3.put_keys(&["data/moved", "data/snapped", "tmp/restored"]).await;
    server.text("config set lifecycle.day 1s");
    set_rules(s3, &[rule("<Prefix>tmp/</Prefix>", "<Expiration><Days>3</Days></Expiration>")]).await.expect(200);
    eventually("the expiry", async || s3.keys("bucket", "tmp/").await.is_empty()).await;
    let arrival = std::time::Instant::now();
    for line in [
        "trash restore bucket/tmp/restored",
        "snapshot bucket/data/snapped bucket/tmp/snapped",
        "rename bucket/data/moved bucket/tmp/moved",
    ] {
        server.text(line);
    }
    eventually("the next expiry", async || !server.trashed("bucket").is_empty()).await;
    assert!(arrival.elapsed().as_secs() >= 3);
}
