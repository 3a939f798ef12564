//! Users, groups, their keys, and temporary ones.

use serde_json::json;

use crate::harness::*;

const TOKEN: &str = "x-amz-security-token";

async fn assume_role(server: &Server, user: &S3, more: &str) -> (S3, String) {
    let answer = user.call(&format!("POST /?Action=AssumeRole&Version=2011-06-15{more}")).await.expect(200);
    let key = json!({"access_key": answer.one("AccessKeyId"), "secret_key": answer.one("SecretAccessKey")});
    (server.client_for(&key), answer.one("SessionToken"))
}

#[tokio::test]
async fn policies_come_from_the_user_and_its_groups_and_survive_a_restart() {
    let mut server = Server::tiny().await;
    server.s3.put("key", "text").await.expect(200);
    let key = server.json("user add ann --access-key ANNKEY --secret-key anns-secret --email ann@example.com");
    let ann = server.client_for(&key);
    ann.get("key").await.expect_denied();
    for line in ["group add readers", "policy attach read-only --group readers", "group join readers ann"] {
        server.text(line);
    }
    server.restart().await;
    let ann = server.client_for(&key);
    assert_eq!(ann.get("key").await.text(), "text");
    ann.put("key", "new").await.expect_denied();
    assert_eq!(ann.call("GET /").await.each("Bucket", "Name"), ["bucket"]);
    server.text("policy attach read-write --user ann");
    ann.put("key", "new").await.expect(200);
    // What it writes by right of a policy is the owner's, and is out of its reach without that.
    server.text("policy detach read-write --user ann");
    server.text("group leave readers ann");
    ann.get("key").await.expect_denied();
    assert_eq!(server.json("user list")[0]["policies"], json!(["own-buckets"]));

    server.user("bob", "--policy read-only").call("PUT /bobs").await.expect_denied();
    for (line, cause) in [
        ("user add ann", "exists already"),
        ("user add tester", "root user"),
        ("user add a/b", "letters, digits"),
        ("user add cy --access-key ANNKEY", "exists already"),
        ("user add cy --secret-key short", "8 to 128"),
        ("user add cy --policy none", "no policy"),
        ("policy remove admin", "ready-made"),
    ] {
        assert!(server.refusal(line).contains(cause), "{line}");
    }
    assert_eq!(server.json("user list").as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_key_stops_when_it_expires_is_rotated_or_its_user_goes() {
    let server = Server::tiny().await;
    let status = async |s3: &S3| s3.call("GET /").await.status;
    let first = server.user("ann", "--access-key FIRST");
    first.call("PUT /anns").await.expect(200);
    let brief = server.client_for(&server.json("key add ann --expires 1s"));
    eventually("the expiry", async || status(&brief).await == 403).await;

    let second = server.client_for(&server.json("key rotate FIRST --access-key SECOND"));
    assert_eq!([status(&first).await, status(&second).await], [200, 200]);
    let third = server.client_for(&server.json("key rotate SECOND --grace 0s"));
    assert_eq!([status(&second).await, status(&third).await], [403, 200]);
    server.text("user disable ann");
    assert_eq!(status(&third).await, 403);
    server.text("user enable ann");
    assert_eq!(status(&third).await, 200);

    let for_ann = json!({"Effect": "Allow", "Principal": {"AWS": "ann"}, "Action": "s3:*", "Resource": "*"});
    server.s3.set("policy", policy(for_ann)).await.expect(204);
    server.text("user remove ann");
    assert!(server.refusal("user add ann").contains("names"));
    server.s3.call("DELETE /bucket?policy").await.expect(204);
    third.call("GET /").await.expect_error(403, "InvalidAccessKeyId");
    let namesake = server.user("ann", "");
    namesake.call("GET /anns").await.expect_denied();
    server.text("bucket set anns --owner ann");
    namesake.call("GET /anns").await.expect(200);
}

#[tokio::test]
async fn a_temporary_key_does_no_more_than_its_user_and_ends_with_its_parent() {
    let server = Server::tiny().await;
    server.s3.put_keys(&["a", "b"]).await;
    let ann = server.user("ann", "--policy read-only --access-key PARENT");
    let limit = policy(json!({"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::bucket/a"}));
    let (narrow, token) = assume_role(&server, &ann, &format!("&Policy={}", client::encode(&limit))).await;
    narrow.get("a").header(TOKEN, &token).await.expect(200);
    narrow.presigned(&format!("GET /bucket/a?X-Amz-Security-Token={token}"), 60).await.expect(200);
    narrow.get("b").header(TOKEN, &token).await.expect_denied();
    narrow.put("a", "new").header(TOKEN, &token).await.expect_denied();
    narrow.get("a").await.expect_error(403, "InvalidAccessKeyId");

    let (wide, wide_token) = assume_role(&server, &ann, "&DurationSeconds=900").await;
    wide.get("b").header(TOKEN, &wide_token).await.expect(200);
    narrow.get("b").header(TOKEN, &wide_token).await.expect_error(400, "InvalidToken");
    wide.call("POST /?Action=AssumeRole").header(TOKEN, &wide_token).await.expect_denied();
    ann.call("POST /?Action=AssumeRole&DurationSeconds=1").await.expect_error(400, "ValidationError");
    ann.call("POST /?Action=AssumeRole&PolicyArns.member.1.arn=x").await.expect_error(501, "NotImplemented");

    server.text("key revoke PARENT");
    server.text("key add ann --access-key PARENT");
    wide.get("b").header(TOKEN, &wide_token).await.expect_error(400, "InvalidToken");

    server.text("key add ann --access-key BRIEF --secret-key brief-secret --expires 5s");
    let (brief, token) = assume_role(&server, &S3::with_key(&server.url, "BRIEF", "brief-secret", None), "").await;
    eventually("the expiry", async || brief.get("b").header(TOKEN, &token).await.one("Code") == "ExpiredToken").await;
}

#[tokio::test]
async fn a_policy_file_is_taken_as_editors_save_it_or_refused_by_its_line() {
    let server = Server::tiny().await;
    let text = "{\n\"Version\": \"2012-10-17\",\n\n\"Statement\": [{\"Effect\": \"Allow\",\n\"Action\": \"s3:GetObject\", \"Resource\": \"*\"}]}\n";
    std::fs::write(server.path("saved.json"), format!("\u{feff}\n{}\n\n", text.replace('\n', "\r\n"))).unwrap();
    server.text("policy set saved saved.json");
    assert_eq!(server.json("policy show saved")["Statement"][0]["Action"], "s3:GetObject");
    std::fs::write(server.path("typo.json"), text.replace("GetObject", "GetObjct")).unwrap();
    let refusal = server.refusal("policy set typo typo.json");
    assert!(refusal.contains("s3:GetObjct") && refusal.contains("line 5"), "{refusal}");
}
