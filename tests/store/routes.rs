//! No operation and no admin call is open to strangers.

use std::collections::BTreeSet;

use crate::browsers::form;
use crate::harness::*;
use crate::multipart::Upload;

const TAGGING: &str = "<Tagging><TagSet><Tag><Key>a</Key><Value>b</Value></Tag></TagSet></Tagging>";
const COPY: &str = "x-amz-copy-source: bucket/key";

/// For each operation, a request that works for the bucket's owner when they are made in this order: its line, and a
/// header or a body.
const REQUESTS: &[(&str, &str, &str)] = &[
    ("ListBuckets", "GET /", ""),
    ("CreateBucket", "PUT /another", ""),
    ("DeleteBucket", "DELETE /another", ""),
    ("HeadBucket", "HEAD /bucket", ""),
    ("GetBucketLocation", "GET /bucket?location", ""),
    ("ListObjects", "GET /bucket", ""),
    ("ListObjectsV2", "GET /bucket?list-type=2", ""),
    ("ListObjectVersions", "GET /bucket?versions", ""),
    ("ListMultipartUploads", "GET /bucket?uploads", ""),
    ("PutBucketAcl", "PUT /bucket?acl", "x-amz-acl: private"),
    ("GetBucketAcl", "GET /bucket?acl", ""),
    (
        "PutBucketCors",
        "PUT /bucket?cors",
        "<CORSConfiguration><CORSRule><AllowedMethod>GET</AllowedMethod><AllowedOrigin>*</AllowedOrigin></CORSRule>\
         </CORSConfiguration>",
    ),
    ("GetBucketCors", "GET /bucket?cors", ""),
    ("DeleteBucketCors", "DELETE /bucket?cors", ""),
    ("PutBucketEncryption", "PUT /bucket?encryption", crate::encryption::BY_DEFAULT),
    ("GetBucketEncryption", "GET /bucket?encryption", ""),
    ("DeleteBucketEncryption", "DELETE /bucket?encryption", ""),
    (
        "PutBucketLifecycleConfiguration",
        "PUT /bucket?lifecycle",
        "<LifecycleConfiguration><Rule><Status>Enabled</Status><Expiration><Days>9</Days></Expiration></Rule>\
         </LifecycleConfiguration>",
    ),
    ("GetBucketLifecycleConfiguration", "GET /bucket?lifecycle", ""),
    ("DeleteBucketLifecycle", "DELETE /bucket?lifecycle", ""),
    ("PutBucketNotificationConfiguration", "PUT /bucket?notification", "<NotificationConfiguration/>"),
    ("GetBucketNotificationConfiguration", "GET /bucket?notification", ""),
    (
        "PutBucketOwnershipControls",
        "PUT /bucket?ownershipControls",
        "<OwnershipControls><Rule><ObjectOwnership>ObjectWriter</ObjectOwnership></Rule></OwnershipControls>",
    ),
    ("GetBucketOwnershipControls", "GET /bucket?ownershipControls", ""),
    ("DeleteBucketOwnershipControls", "DELETE /bucket?ownershipControls", ""),
    (
        "PutBucketPolicy",
        "PUT /bucket?policy",
        r#"{"Statement": {"Effect": "Allow", "Principal": {"AWS": "third"}, "Action": "*", "Resource": "*"}}"#,
    ),
    ("GetBucketPolicy", "GET /bucket?policy", ""),
    ("GetBucketPolicyStatus", "GET /bucket?policyStatus", ""),
    ("DeleteBucketPolicy", "DELETE /bucket?policy", ""),
    ("PutBucketTagging", "PUT /bucket?tagging", TAGGING),
    ("GetBucketTagging", "GET /bucket?tagging", ""),
    ("DeleteBucketTagging", "DELETE /bucket?tagging", ""),
    (
        "PutBucketVersioning",
        "PUT /bucket?versioning",
        "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>",
    ),
    ("GetBucketVersioning", "GET /bucket?versioning", ""),
    (
        "PutObjectLockConfiguration",
        "PUT /bucket?object-lock",
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>",
    ),
    ("GetObjectLockConfiguration", "GET /bucket?object-lock", ""),
    ("PutPublicAccessBlock", "PUT /bucket?publicAccessBlock", "<PublicAccessBlockConfiguration/>"),
    ("GetPublicAccessBlock", "GET /bucket?publicAccessBlock", ""),
    ("DeletePublicAccessBlock", "DELETE /bucket?publicAccessBlock", ""),
    ("PutObject", "PUT /bucket/new", ""),
    ("PutObject", "PUT /bucket/log", "x-amz-write-offset-bytes: 0"),
    ("RenameObject", "PUT /bucket/renamed?renameObject", "x-amz-rename-source: new"),
    ("CopyObject", "PUT /bucket/copy", COPY),
    ("GetObject", "GET /bucket/key", ""),
    ("GetObject", "GET /bucket/key?versionId=null", ""),
    ("HeadObject", "HEAD /bucket/key", ""),
    ("GetObjectAttributes", "GET /bucket/key?attributes", "x-amz-object-attributes: ETag"),
    ("PutObjectAcl", "PUT /bucket/key?acl", "x-amz-acl: private"),
    ("GetObjectAcl", "GET /bucket/key?acl", ""),
    ("PutObjectTagging", "PUT /bucket/key?tagging", TAGGING),
    ("GetObjectTagging", "GET /bucket/key?tagging", ""),
    ("DeleteObjectTagging", "DELETE /bucket/key?tagging", ""),
    (
        "PutObjectRetention",
        "PUT /bucket/key?retention",
        "<Retention><Mode>GOVERNANCE</Mode><RetainUntilDate>2999-01-01T00:00:00Z</RetainUntilDate></Retention>",
    ),
    ("GetObjectRetention", "GET /bucket/key?retention", ""),
    ("PutObjectLegalHold", "PUT /bucket/key?legal-hold", "<LegalHold><Status>ON</Status></LegalHold>"),
    ("GetObjectLegalHold", "GET /bucket/key?legal-hold", ""),
    ("CreateMultipartUpload", "POST /bucket/parts?uploads", ""),
    ("UploadPart", "PUT UPLOAD&partNumber=1", ""),
    ("UploadPartCopy", "PUT UPLOAD&partNumber=2", COPY),
    ("ListParts", "GET UPLOAD", ""),
    (
        "CompleteMultipartUpload",
        "POST UPLOAD",
        "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>d41d8cd98f00b204e9800998ecf8427e</ETag></Part>\
         </CompleteMultipartUpload>",
    ),
    ("AbortMultipartUpload", "DELETE SPARE", ""),
    ("DeleteObject", "DELETE /bucket/copy", ""),
    ("DeleteObject", "DELETE /bucket/copy?versionId=null", ""),
    ("DeleteObjects", "POST /bucket?delete", "<Delete><Object><Key>log</Key></Object></Delete>"),
];

#[tokio::test]
async fn every_operation_is_denied_to_an_anonymous_caller_and_to_another_user() {
    let covered = BTreeSet::from_iter(REQUESTS.iter().map(|&(name, ..)| name));
    assert_eq!(covered, BTreeSet::from_iter(s3::operation_names()), "each operation needs a row here");

    let server = Site::new().start("d1").await;
    let (owner, other) = (server.user("owner", ""), server.user("other", ""));
    owner.call("PUT /bucket").await.expect(200);
    owner.put("key", "private").await.expect(200);
    let [upload, spare] = [Upload::begin(&owner, "parts", &[]).await, Upload::begin(&owner, "parts", &[]).await];
    for &(name, line, rest) in REQUESTS {
        let line = line.replace("UPLOAD", &upload.target).replace("SPARE", &spare.target);
        let request = |s3: &S3| match rest.split_once(": ").filter(|_| rest.starts_with("x-")) {
            Some((header, value)) => s3.call(&line).header(header, value),
            None => s3.call(&line).body(rest),
        };
        assert_eq!(request(&other).unsigned().await.status, 403, "{line}, unsigned");
        match name {
            "ListBuckets" => assert!(request(&other).await.expect(200).each("Bucket", "Name").is_empty()),
            "CreateBucket" => drop(other.call("PUT /bucket").await.expect_error(409, "BucketAlreadyExists")),
            _ => assert_eq!(request(&other).await.status, 403, "{line}"),
        }
        let answer = request(&owner).await;
        std::assert_matches!(answer.status, 200 | 204, "{line}: {}", answer.text());
    }

    other.call("PUT /others").await.expect(200);
    other.call("PUT /others/stolen").header("x-amz-copy-source", "bucket/key").await.expect_denied();
    let id = other.call("POST /others/stolen?uploads").await.one("UploadId");
    let part = other.call(&format!("PUT /others/stolen?partNumber=1&uploadId={id}"));
    part.header("x-amz-copy-source", "bucket/key").await.expect_denied();
    other.get("missing").await.expect_denied();
    form(&other, &[("key", "posted")], b"new").await.expect_denied();
    other.call("POST /?Action=AssumeRole").unsigned().await.expect(403);
}

#[tokio::test]
async fn every_admin_call_is_denied_to_an_anonymous_caller_and_to_another_user() {
    let server = Server::tiny().await;
    server.s3.put("dir/key", "private").await.expect(200);
    let (other, writer) = (server.user("other", ""), server.user("writer", "--policy read-write"));
    other.call("PUT /others").await.expect(200);
    for name in admin::call_names() {
        let call = format!("{name}&bucket=bucket&key=dir%2F&to-bucket=others&to-key=&name=other&user=other");
        other.admin(&call).unsigned().await.expect_denied();
        other.admin(&call).await.expect_denied();
        other.presigned(&format!("POST /?shardwell={call}"), 60).await.expect_denied();
        if !["snapshot", "rename", "remove"].contains(&name) {
            writer.admin(&call).await.expect_denied();
        }
    }
    server.user("boss", "--policy admin").admin("user-list").await.expect(200);
    server.s3.admin("user-add").body("name=unsigned").await.expect_denied();
}
