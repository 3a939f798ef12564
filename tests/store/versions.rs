//! Versions and delete markers.

use std::collections::BTreeMap;

use crate::harness::*;

/// Each version as its key, id and whether it is a marker; and the keys that have their latest so far.
pub async fn listed(s3: &S3, query: &str) -> Vec<(String, String, bool)> {
    let (mut all, mut markers) = (Vec::<(String, String, bool)>::new(), String::new());
    loop {
        let page = s3.call(&format!("GET /bucket?versions&encoding-type=url&{query}{markers}")).await.expect(200);
        let text = page.text().replace("<DeleteMarker>", "<Version>marker");
        for entry in text.split("<Version>").skip(1) {
            let [key, id, is_latest] = ["Key", "VersionId", "IsLatest"].map(|tag| client::element(entry, tag).unwrap());
            let key = percent_encoding::percent_decode_str(&key).decode_utf8().unwrap().into_owned();
            assert_eq!(is_latest == "true", all.last().is_none_or(|last| last.0 != key), "{key:?} {id}");
            all.push((key, id, entry.starts_with("marker")));
        }
        if page.one("IsTruncated") == "false" {
            return all;
        }
        let key = page.one("NextKeyMarker").replace('/', "%2F");
        markers = format!("&key-marker={key}&version-id-marker={}", page.one("NextVersionIdMarker"));
    }
}

/// Each key's versions, oldest first, with their bodies. A marker has none.
#[derive(Default)]
struct Model(BTreeMap<String, Vec<(String, Option<String>)>>);

impl Model {
    fn push(&mut self, key: &str, id: String, body: Option<String>) {
        let (versions, id) = (self.0.entry(key.into()).or_default(), if id.is_empty() { "null".into() } else { id });
        versions.retain(|(own, _)| *own != id);
        versions.push((id, body));
    }

    fn current(&self, key: &str) -> Option<String> {
        self.0.get(key)?.last()?.1.clone()
    }

    async fn check(&self, s3: &S3, page_size: usize) {
        let all = self.0.iter().flat_map(|(key, versions)| versions.iter().rev().map(move |own| (key, own)));
        let expected = Vec::from_iter(all.clone().map(|(key, (id, body))| (key.clone(), id.clone(), body.is_none())));
        assert_eq!(listed(s3, &format!("max-keys={page_size}")).await, expected);
        let live = self.0.keys().filter(|key| self.current(key).is_some()).map(|key| client::encode_path(key));
        assert_eq!(s3.call("GET /bucket?encoding-type=url").await.each("Contents", "Key"), Vec::from_iter(live));
        for (key, (id, body)) in all {
            let answer = s3.version("GET", key, id).await.expect(if body.is_some() { 200 } else { 405 });
            body.iter().for_each(|body| assert_eq!(answer.text(), *body));
        }
    }
}

#[tokio::test]
async fn random_changes_leave_the_versions_that_a_model_has() {
    let mut server = Server::tiny().await;
    let (mut random, mut model, mut is_versioned) = (fastrand::Rng::with_seed(6), Model::default(), false);
    let keys = ["a", "a\0", "a\0b", "a/b", "b"];
    for step in 0..400 {
        let (s3, key, body) = (&server.s3, keys[random.usize(..keys.len())], format!("<{step}>"));
        match random.u8(..20) {
            0..2 if step > 20 => {
                s3.set_versioning(if random.bool() { "Enabled" } else { "Suspended" }).await.expect(200);
                is_versioned = true;
            }
            2..5 if is_versioned => model.push(key, s3.object("DELETE", key).await.expect(204).version(), None),
            5..7 if is_versioned => {
                let old = model.current(key).unwrap_or_default();
                model.push(key, s3.append(key, old.len(), body.clone()).await.expect(200).version(), Some(old + &body));
            }
            7..10 if !key.contains('\0') => {
                let (versions, also_marks) = (model.0.entry(key.into()).or_default(), is_versioned && random.bool());
                let mut xml = if also_marks { format!("<Object><Key>{key}</Key></Object>") } else { String::new() };
                for (id, _) in versions.extract_if(.., |_| random.bool()) {
                    xml += &format!("<Object><Key>{key}</Key><VersionId>{id}</VersionId></Object>");
                }
                let xml = format!("<Delete>{xml}<Object><Key>none</Key><VersionId>null</VersionId></Object></Delete>");
                let answer = s3.call("POST /bucket?delete").body(xml).await.expect(200);
                assert!(!answer.text().contains("<Error>"), "{}", answer.text());
                if also_marks {
                    model.push(key, answer.one("DeleteMarkerVersionId"), None);
                }
            }
            10..13 => {
                if let Some((id, _)) = model.0.get_mut(key).and_then(Vec::pop) {
                    s3.version("DELETE", key, &id).await.expect(204);
                }
            }
            _ => model.push(key, s3.put_version(key, &body).await, Some(body)),
        }
        let read = s3.get(key).await;
        assert_eq!((read.status == 200).then(|| read.text()), model.current(key), "step {step}");
        if step % 40 == 0 {
            model.check(s3, random.usize(1..6)).await;
        }
    }
    server.restart().await;
    model.check(&server.s3, 1000).await;
    let bytes: usize = model.0.values().flatten().filter_map(|(_, body)| body.as_ref()).map(String::len).sum();
    assert_eq!(server.json("bucket set bucket")["used_bytes"], bytes);

    server.s3.call("DELETE /bucket").await.expect_error(409, "BucketNotEmpty");
    for (key, id, _) in listed(&server.s3, "").await {
        server.s3.version("DELETE", &key, &id).await.expect(204);
    }
    server.s3.call("DELETE /bucket").await.expect(204);
    server.text("trash purge bucket --yes");
    server.await_nothing_stored(1).await;
}

#[tokio::test]
async fn renames_removals_and_restores_add_versions_and_lose_none() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    s3.set_versioning("Enabled").await.expect(200);
    let first = s3.put_version("dir/a", "first").await;
    server.text("snapshot bucket/dir/ saved/");
    let second = s3.put_version("dir/a", "second").await;
    s3.rename("dir/a", "dir/b").await.expect(200);
    assert_eq!(s3.get("dir/a").await.expect(404).header("x-amz-delete-marker"), "true");
    s3.object("DELETE", "dir/a").header("if-match", "*").await.expect(412);
    server.text("rename bucket/dir/ bucket/moved/");
    server.text("snapshot restore saved/");
    assert_eq!([s3.get("dir/a").await.text(), s3.get("moved/b").await.text()], ["first", "second"]);
    s3.put("dir/a", "third").await.expect(200);
    server.text("snapshot restore saved/");
    s3.version("DELETE", "dir/a", &s3.get("dir/a").await.version()).await.expect(204);
    assert_eq!(s3.get("dir/a").await.text(), "third", "a restore is undone by deleting its version");
    assert!(server.text("remove bucket/").contains("older versions"));
    assert_eq!((s3.keys("bucket", "").await.len(), server.trashed("bucket").len()), (0, 1));
    assert_eq!(
        s3.call("GET /bucket?versions&delimiter=%2F").await.each("CommonPrefixes", "Prefix"),
        ["dir/", "moved/"]
    );
    assert_eq!(s3.version("GET", "dir/a", &first).await.text(), "first");

    let copy = s3.object("PUT", "copy").header("x-amz-copy-source", format!("bucket/dir/a?versionId={first}"));
    assert_eq!(copy.await.expect(200).header("x-amz-copy-source-version-id"), first);
    s3.version("DELETE", "dir/a", &second).await.expect(204);
    s3.version("GET", "dir/a", &second).await.expect_error(404, "NoSuchVersion");
    assert_eq!(server.json("trash restore bucket/")["restored"], 0, "a deleted version hides no later one");
    server.text("trash restore bucket/dir/a --replace");
    assert_eq!(s3.get("dir/a").await.text(), "second");
}

#[tokio::test]
async fn recode_reaches_older_versions() {
    let server = Server::new("--parity 1 d{1...4}").await;
    let s3 = &server.s3;
    s3.set_versioning("Enabled").await.expect(200);
    let old = s3.put_version("key", "old").await;
    let marker = s3.object("DELETE", "key").await.version();
    server.text("config set parity 2");
    server.text("recode bucket --wait");
    s3.version("DELETE", "key", &marker).await.expect(204);
    assert_eq!((server.layout("key"), s3.get("key").await.version()), ("2+2".into(), old));
}
