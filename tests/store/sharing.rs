//! ACLs, ownership and the public access block.

use serde_json::json;

use crate::harness::*;

fn ownership(s3: &S3, name: &str) -> Call {
    s3.set(
        "ownershipControls",
        format!("<OwnershipControls><Rule><ObjectOwnership>{name}</ObjectOwnership></Rule></OwnershipControls>"),
    )
}

fn block(s3: &S3, flag: &str) -> Call {
    s3.set(
        "publicAccessBlock",
        format!("<PublicAccessBlockConfiguration><{flag}>true</{flag}></PublicAccessBlockConfiguration>"),
    )
}

#[tokio::test]
async fn a_guest_owns_what_it_writes_until_the_owner_takes_all() {
    let server = Site::new().start("d1").await;
    let (owner, guest) = (server.user("owner", ""), server.user("guest", "--email guest@example.com"));
    owner.call("PUT /bucket").header("x-amz-grant-write", "emailAddress=guest@example.com").await.expect(200);
    owner.put("owners", "text").await.expect(200);
    guest.put("guests", "text").await.expect(200);
    guest.call("GET /bucket").await.expect_denied();
    guest.get("owners").await.expect_denied();
    guest.append("owners", 4, "more").await.expect_denied();
    let upload = crate::multipart::Upload::begin(&owner, "parts", &[]).await;
    for line in ["PUT &partNumber=1", "GET ", "DELETE "] {
        guest.call(&line.replace(' ', &format!(" {}", upload.target))).await.expect_denied();
    }
    owner.get("guests").await.expect_denied();
    assert_eq!(owner.call("GET /bucket").await.each("Owner", "ID"), ["guest", "owner"]);
    guest.call("PUT /bucket/guests?acl").header("x-amz-grant-read", "id=owner").await.expect(200);
    owner.get("guests").await.expect(200);
    assert_eq!(guest.call("GET /bucket/guests?acl").await.each("Grant", "Permission"), ["READ"]);

    ownership(&owner, "BucketOwnerPreferred").await.expect(200);
    guest.put("given", "text").header("x-amz-acl", "bucket-owner-full-control").await.expect(200);
    guest.get("given").await.expect_denied();
    ownership(&owner, "BucketOwnerEnforced").await.expect_error(400, "InvalidBucketAclWithObjectOwnership");
    owner.set("acl", "").header("x-amz-acl", "private").await.expect(200);
    ownership(&owner, "BucketOwnerEnforced").await.expect(200);
    guest.get("guests").await.expect_denied();
    owner.put("key", "").header("x-amz-acl", "public-read").await.expect_error(400, "AccessControlListNotSupported");
    owner.put("key", "").header("x-amz-acl", "private").await.expect(200);
}

#[tokio::test]
async fn the_public_access_block_stops_new_grants_and_old_ones() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    let public = policy(json!({"Effect": "Allow", "Principal": "*", "Action": "s3:ListBucket", "Resource": "*"}));
    s3.put("key", "text").header("x-amz-acl", "public-read").await.expect(200);
    s3.set("policy", &public).await.expect(204);
    assert_eq!(s3.call("GET /bucket?policyStatus").await.one("IsPublic"), "true");
    for (flag, expected) in [
        ("BlockPublicAcls", [200, 200, 403, 204]),
        ("BlockPublicPolicy", [200, 200, 200, 403]),
        ("IgnorePublicAcls", [403, 200, 200, 204]),
        ("RestrictPublicBuckets", [200, 403, 200, 204]),
    ] {
        block(s3, flag).await.expect(200);
        let statuses = [
            s3.get("key").unsigned().await.status,
            s3.call("GET /bucket").unsigned().await.status,
            s3.put("other", "").header("x-amz-acl", "public-read").await.status,
            s3.set("policy", &public).await.status,
        ];
        assert_eq!(statuses, expected, "{flag}");
    }
}

#[tokio::test]
async fn a_copy_or_a_snapshot_is_private_and_a_restore_is_as_it_was() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    let anonymous = async |path: &str| s3.call(&format!("GET /{path}")).unsigned().await.status;
    s3.set("acl", "").header("x-amz-acl", "public-read").await.expect(200);
    s3.put("key", "text").header("x-amz-acl", "public-read").await.expect(200);
    server.text("snapshot bucket saved");
    s3.copy("key", "copy").await.expect(200);
    assert_eq!([anonymous("bucket/copy").await, anonymous("saved/key").await, anonymous("saved").await], [403; 3]);
    s3.put("key", "private").await.expect(200);
    server.text("snapshot restore saved");
    assert_eq!(s3.get("key").unsigned().await.text(), "text");
}
