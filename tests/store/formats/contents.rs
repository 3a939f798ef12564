//! What goes into a fixture: a record of every kind. Nothing in it expires.

use bytes::Bytes;
use serde_json::json;

use super::manifest::Manifest;
use crate::encryption::{BY_DEFAULT, KIND, brought};
use crate::harness::*;
use crate::multipart::Upload;

const CENTURY: &str = "36500d";

/// It repeats, and so does its parity, which keeps the archive small. No block is like its neighbours.
fn pattern(seed: u64, length: usize) -> Bytes {
    random_bytes(seed, 13).iter().copied().cycle().take(length).collect()
}

struct Writer<'a> {
    server: &'a Server,
    manifest: &'a mut Manifest,
}

pub async fn write(server: &mut Server) -> Manifest {
    let mut manifest = Manifest::default();
    restore(server).await;
    let mut writer = Writer { server, manifest: &mut manifest };
    writer.settings();
    writer.accounts().await;
    writer.rewritten_chunks().await;
    writer.encrypted_objects().await;
    writer.large_objects().await;
    checkpoint(server).await;
    let mut writer = Writer { server, manifest: &mut manifest };
    writer.server.text("work pause collection");
    writer.small_objects().await;
    writer.versions().await;
    writer.trash_and_snapshots().await;
    writer.bucket_settings().await;
    writer.replication().await;
    manifest
}

async fn restore(server: &mut Server) {
    server.text("catalog backup earlier");
    server.kill();
    server.output(&format!("catalog restore earlier {} --replace", super::pool()));
    server.restart().await;
    server.text("catalog release --yes");
}

/// A change of the root password is followed by one.
async fn checkpoint(server: &mut Server) {
    for (old, new) in [(PASSWORD, "another-password"), ("another-password", PASSWORD)] {
        let index = server.catalog_files(1..=5, "index-");
        server.restart_with("SHARDWELL_ROOT_PASSWORD_OLD", Some(old)).await;
        server.restart_with("SHARDWELL_ROOT_PASSWORD", Some(new)).await;
        let has_new_index = || matches!(&server.catalog_files(1..=5, "index-")[..], [one] if !index.contains(one));
        eventually("a checkpoint, and an index made of it", async || has_new_index()).await;
    }
    let names = std::fs::read_dir(&server.catalog_files(1..=5, "mirror-")[0]).unwrap();
    assert!(names.flatten().any(|entry| entry.file_name().to_string_lossy().starts_with("checkpoint-")));
}

impl Writer<'_> {
    async fn put(&mut self, target: &str, length: usize, headers: &[(&str, &str)]) -> Bytes {
        let body = pattern(length as u64, length);
        self.server.s3.call(&format!("PUT {target}")).body(body.clone()).headers(headers).await.expect(200);
        body
    }

    async fn keep(&mut self, target: &str, length: usize, headers: &[(&str, &str)]) {
        let body = self.put(target, length, headers).await;
        self.manifest.object(target, &body).answering(headers);
    }

    async fn bucket(&self, name: &str) {
        self.server.s3.call(&format!("PUT /{name}")).await.expect(200);
    }

    async fn set(&mut self, target: &str, document: &str) {
        let answer = self.server.s3.call(&format!("PUT {target}")).body(document.to_owned()).await;
        assert!(answer.status / 100 == 2, "{target}: {}", answer.text());
        self.manifest.document(&self.server.s3, target).await;
    }

    fn settings(&mut self) {
        self.server.text(&format!("config set trash.keep {CENTURY}"));
        self.server.text("config set scrub.every never");
    }

    async fn accounts(&mut self) {
        let server = self.server;
        self.keep("/bucket/shared", 100, &[]).await;
        let statements =
            json!([{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::bucket/shared"}]);
        std::fs::write(server.path("policy.json"), policy(statements)).unwrap();
        for line in [
            "policy set sharing policy.json",
            "user add alice --email alice@example.com --access-key alice-key --secret-key alice-secret",
            "user add bob --policy read-only --access-key bob-key --secret-key bob-secret",
            "user disable bob",
            "group add staff",
            "group join staff alice",
            "policy attach sharing --group staff",
            "kms create named",
            "webhook set hook http://127.0.0.1:1/events --token sesame",
        ] {
            server.text(line);
        }
        for (user, target, status) in [("alice", "shared", 200), ("alice", "plain", 403), ("bob", "shared", 403)] {
            self.manifest.expect(format!("GET /bucket/{target}"), status).key =
                Some((format!("{user}-key"), format!("{user}-secret")));
        }
        for line in ["user list", "group list", "key list", "policy show sharing", "webhook list"] {
            self.manifest.command(server, line);
        }
    }

    async fn rewritten_chunks(&mut self) {
        let server = self.server;
        server.await_sealed("shared").await;
        self.put("/bucket/purged", 60_000, &[]).await;
        self.keep("/bucket/compacted", 9000, &[]).await;
        let first = server.shard_file("compacted", 0);
        server.s3.object("DELETE", "purged").await.expect(204);
        server.text("trash purge bucket --yes");
        eventually("the compaction", async || server.shard_file("compacted", 0) != first).await;

        self.bucket("recoded").await;
        self.keep("/recoded/key", 30_000, &[]).await;
        server.text("bucket set recoded --parity 1");
        server.text("recode recoded --wait");
        assert_eq!(server.json("object info recoded/key")["parts"][0]["parity"], 1);
        self.bucket("replicas").await;
        server.text("bucket set replicas --replicas 3");
        self.keep("/replicas/key", 5000, &[]).await;
    }

    async fn encrypted_objects(&mut self) {
        self.keep("/bucket/sse-s3", 301, &[(KIND, "AES256")]).await;
        let named = [(KIND, "aws:kms"), ("x-amz-server-side-encryption-aws-kms-key-id", "named")];
        let body = self.put("/bucket/sse-kms", 302, &named).await;
        self.manifest.object("/bucket/sse-kms", &body).answering(&named[..1]);
        self.server.text("kms rotate named");
        self.manifest.command(self.server, "kms list");
        let own = brought(1, "");
        let body = self.put("/bucket/sse-c", 303, &Vec::from_iter(own.iter().map(|(n, v)| (*n, v.as_str())))).await;
        self.manifest.object("/bucket/sse-c", &body).sending(&own);
    }

    async fn large_objects(&mut self) {
        let (s3, body) = (&self.server.s3, pattern(1, 5 * MIB + 700));
        let mut upload = Upload::begin(s3, "multipart", &[]).await;
        upload.add(1, body.slice(..5 * MIB)).await;
        upload.add(2, body.slice(5 * MIB..)).await;
        let etag = upload.complete().await.expect(200).one("ETag");
        self.manifest.object("/bucket/multipart", &body).answering(&[("etag", etag)]);
        self.manifest.expect("GET /bucket/multipart?partNumber=2", 206).digest = Some(etag_of(&body[5 * MIB..]));
        self.server.await_sealed("multipart").await;
        self.server.text(&format!("config set upload.keep {CENTURY}"));
        self.manifest.command(self.server, "config get");
    }

    async fn small_objects(&mut self) {
        let s3 = &self.server.s3;
        let described = [("content-type", "text/plain"), ("cache-control", "no-cache"), ("x-amz-meta-colour", "teal")];
        self.keep("/bucket/plain", 10_000, &described).await;
        self.keep("/bucket/empty", 0, &[]).await;
        self.keep("/bucket/reduced", 200, &[("x-amz-storage-class", "REDUCED_REDUNDANCY")]).await;
        self.set(
            "/bucket/plain?tagging",
            "<Tagging><TagSet><Tag><Key>a</Key><Value>b</Value></Tag></TagSet></Tagging>",
        )
        .await;
        let sum = [("x-amz-checksum-sha256", checksum("sha256", b"summed"))];
        s3.put("summed", "summed").headers(&sum).await.expect(200);
        self.manifest
            .object("/bucket/summed", b"summed")
            .sending(&[("x-amz-checksum-mode", "ENABLED")])
            .answering(&sum);

        // Enough for its tail to be merged.
        let log = pattern(2, 20 * 50);
        for at in (0..log.len()).step_by(50) {
            s3.append("appended", at, log.slice(at..at + 50)).await.expect(200);
        }
        self.manifest.object("/bucket/appended", &log);
        s3.copy("appended", "draft").await.expect(200);
        s3.rename("draft", "renamed").header("x-amz-client-token", "token").await.expect(200);
        self.manifest.object("/bucket/renamed", &log);
        self.manifest.expect("GET /bucket/draft", 404);

        let mut upload = Upload::begin(s3, "unfinished", &[("x-amz-meta-a", "b")]).await;
        upload.add(3, pattern(3, 700)).await;
        self.manifest.document(s3, &upload.target).await;
        self.manifest.document(s3, "/bucket?uploads").await;
    }

    async fn versions(&mut self) {
        let s3 = &self.server.s3;
        let versioning =
            |status| format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>");
        self.bucket("versioned").await;
        let put = async |body: &'static str| s3.call("PUT /versioned/key").body(body).await.expect(200).version();
        s3.call("PUT /versioned?versioning").body(versioning("Suspended")).await.expect(200);
        put("null").await;
        self.set("/versioned?versioning", &versioning("Enabled")).await;
        let older = put("older").await;
        let marker = s3.call("DELETE /versioned/key").await.expect(204).version();
        put("current").await;
        self.manifest.object("/versioned/key", b"current");
        self.manifest.object("/versioned/key?versionId=null", b"null");
        self.manifest.object(&format!("/versioned/key?versionId={older}"), b"older");
        self.manifest.expect(format!("GET /versioned/key?versionId={marker}"), 405);
        self.manifest.document(s3, "/versioned?versions").await;

        s3.call("PUT /locked").header("x-amz-bucket-object-lock-enabled", "true").await.expect(200);
        let rule = "<Rule><DefaultRetention><Mode>GOVERNANCE</Mode><Years>90</Years></DefaultRetention></Rule>";
        let enabled = "<ObjectLockEnabled>Enabled</ObjectLockEnabled>";
        self.set("/locked?object-lock", &format!("<ObjectLockConfiguration>{enabled}{rule}</ObjectLockConfiguration>"))
            .await;
        self.keep("/locked/key", 50, &[("x-amz-object-lock-legal-hold", "ON")]).await;
        self.manifest.document(s3, "/locked/key?retention").await;
    }

    async fn trash_and_snapshots(&mut self) {
        let server = self.server;
        let body = self.put("/bucket/tree/key", 400, &[]).await;
        server.text("snapshot bucket/tree/ bucket/frozen/ --read-only");
        server.s3.object("DELETE", "tree/key").await.expect(204);
        self.manifest.object("/bucket/frozen/key", &body);
        self.manifest.expect("DELETE /bucket/frozen/key", 403);
        let hidden = server.json("trash list bucket/tree/")[0]["version"].take();
        self.manifest.object(&format!("/bucket/tree/key?versionId={}", hidden.as_str().unwrap()), &body);
        self.bucket("deleted").await;
        self.put("/deleted/key", 10, &[]).await;
        server.s3.call("DELETE /deleted/key").await.expect(204);
        server.s3.call("DELETE /deleted").await.expect(204);
        for line in ["snapshot list", "trash list bucket", "trash list deleted"] {
            self.manifest.command(server, line);
        }
        self.manifest.document(&server.s3, "/bucket?list-type=2").await;
    }

    /// With a change that waits for good, since no other test has a store at this address.
    async fn replication(&mut self) {
        let mut site = Site::new();
        site.variables.push(("SHARDWELL_ADDRESS", "127.0.0.2:19999".into()));
        let mut target = site.start("d1").await;
        self.bucket("replicated").await;
        self.server.succeed(&format!("replication set replicated {}/copy", target.url)).await;
        self.server.succeed("resync replicated --wait").await;
        target.kill();
        self.keep("/replicated/key", 70, &[]).await;
        self.manifest.expect_output("replication list", json!([{"bucket": "replicated", "waiting": 1}]));
    }

    async fn bucket_settings(&mut self) {
        let location =
            "<CreateBucketConfiguration><LocationConstraint>eu-west-1</LocationConstraint></CreateBucketConfiguration>";
        self.server.s3.call("PUT /settings").body(location).await.expect(200);
        self.server.text(&format!("bucket set settings --quota 1GiB --trash-keep {CENTURY}"));
        let statements = json!([{"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObject", "Resource": "arn:aws:s3:::settings/*"}]);
        let documents = [
            ("policy", &*policy(statements)),
            (
                "ownershipControls",
                "<OwnershipControls><Rule><ObjectOwnership>ObjectWriter</ObjectOwnership></Rule></OwnershipControls>",
            ),
            (
                "publicAccessBlock",
                "<PublicAccessBlockConfiguration><BlockPublicPolicy>true</BlockPublicPolicy></PublicAccessBlockConfiguration>",
            ),
            ("tagging", "<Tagging><TagSet><Tag><Key>team</Key><Value>storage</Value></Tag></TagSet></Tagging>"),
            (
                "cors",
                "<CORSConfiguration><CORSRule><AllowedMethod>GET</AllowedMethod><AllowedOrigin>*</AllowedOrigin></CORSRule></CORSConfiguration>",
            ),
            (
                "lifecycle",
                "<LifecycleConfiguration><Rule><ID>old</ID><Status>Enabled</Status><Filter><Prefix>tmp/</Prefix></Filter>\
                <Expiration><Days>9</Days></Expiration></Rule></LifecycleConfiguration>",
            ),
            (
                "notification",
                "<NotificationConfiguration><QueueConfiguration><Queue>arn:shardwell:sqs::hook:webhook</Queue>\
                <Event>s3:ObjectRemoved:*</Event></QueueConfiguration></NotificationConfiguration>",
            ),
            ("encryption", BY_DEFAULT),
        ];
        for (name, document) in documents {
            self.set(&format!("/settings?{name}"), document).await;
        }
        let acl = [("x-amz-acl", "authenticated-read")];
        self.server.s3.call("PUT /settings?acl").headers(&acl).await.expect(200);
        let body = self.put("/settings/key", 60, &acl).await;
        self.manifest.object("/settings/key", &body).answering(&[(KIND, "AES256")]);
        for target in ["/settings?acl", "/settings/key?acl", "/settings?location", "/"] {
            self.manifest.document(&self.server.s3, target).await;
        }
        for bucket in ["settings", "recoded", "replicas"] {
            self.manifest.command(self.server, &format!("bucket set {bucket}"));
        }
    }
}
