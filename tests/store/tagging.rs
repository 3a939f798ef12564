//! Tags, and GetObjectAttributes.

use crate::harness::*;
use crate::multipart::Upload;

fn tagging(tags: impl IntoIterator<Item = (String, String)>) -> String {
    let tags: String =
        tags.into_iter().map(|(key, value)| format!("<Tag><Key>{key}</Key><Value>{value}</Value></Tag>")).collect();
    format!("<Tagging><TagSet>{tags}</TagSet></Tagging>")
}

#[tokio::test]
async fn tags_belong_to_a_version_follow_a_copy_and_have_limits() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    let values = async |target: &str| s3.call(&format!("GET /bucket{target}")).await.expect(200).each("Tag", "Value");
    s3.set_versioning("Enabled").await.expect(200);
    let old = s3.put("key", "old").header("x-amz-tagging", "b=%3C%26%3E&a=x+y").await.expect(200).version();
    s3.copy("key", "same").await.expect(200);
    s3.copy("key", "other")
        .headers(&[("x-amz-tagging-directive", "REPLACE"), ("x-amz-tagging", "c=d")])
        .await
        .expect(200);
    assert_eq!([values("/same?tagging").await, values("/other?tagging").await], [&["x y", "<&>"][..], &["d"]]);
    assert_eq!(s3.get("same").await.header("x-amz-tagging-count"), "2");

    s3.put("key", "new").await.expect(200);
    let target = format!("/key?tagging&versionId={old}");
    let set = |tags: Vec<(String, String)>| s3.call(&format!("PUT /bucket{target}")).body(tagging(tags));
    set(vec![("é".repeat(128), "v".into())]).await.expect(200);
    set(vec![("k".repeat(129), "v".into())]).await.expect_error(400, "InvalidTag");
    set(vec![("k".into(), "v".into()); 2]).await.expect_error(400, "InvalidTag");
    let eleven = || (0..11).map(|number| (number.to_string(), String::new()));
    set(eleven().collect()).await.expect_error(400, "InvalidTag");
    assert_eq!([values(&target).await, values("/key?tagging").await], [&["v"][..], &[]]);

    s3.call("GET /bucket?tagging").await.expect_error(404, "NoSuchTagSet");
    s3.set("tagging", tagging(eleven())).await;
    assert_eq!(values("?tagging").await.len(), 11);
}

#[tokio::test]
async fn attributes_list_the_parts_in_pages() {
    let server = Server::tiny().await;
    let (s3, last) = (&server.s3, random_bytes(1, 7));
    let mut upload = Upload::begin(s3, "key", &[("x-amz-checksum-algorithm", "SHA256")]).await;
    upload.add(1, random_bytes(1, 5 * MIB)).await;
    upload.add(2, last.clone()).await;
    let etag = upload.complete().await.expect(200).one("ETag");
    let ask = |marker: u32| {
        let names =
            s3.call("GET /bucket/key?attributes").header("x-amz-object-attributes", "ETag, ObjectParts,ObjectSize");
        names.headers(&[("x-amz-max-parts", 1), ("x-amz-part-number-marker", marker)])
    };
    let (first, second) = (ask(0).await.expect(200), ask(1).await.expect(200));
    assert_eq!(["ETag", "PartsCount", "IsTruncated"].map(|tag| first.one(tag)), [etag.trim_matches('"'), "2", "true"]);
    assert_eq!(
        ["Size", "ChecksumSHA256", "IsTruncated"].map(|tag| second.one(tag)),
        ["7", &checksum("sha256", &last), "false"]
    );
}
