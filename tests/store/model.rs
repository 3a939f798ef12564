//! Random mixes of every change, against a map.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::harness::*;

#[derive(Default)]
struct Model {
    live: BTreeMap<String, Bytes>,
    /// The last object of each key that went to the trash.
    trash: BTreeMap<String, Bytes>,
}

impl Model {
    fn under(&self, prefix: &str) -> Vec<(String, Bytes)> {
        self.live.iter().filter_map(|(key, body)| Some((key.strip_prefix(prefix)?.into(), body.clone()))).collect()
    }

    fn delete(&mut self, key: &str) {
        self.trash.extend(self.live.remove_entry(key));
    }

    fn put(&mut self, key: &str, body: Bytes) {
        self.delete(key);
        self.live.insert(key.into(), body);
    }

    fn clear(&mut self, prefix: &str) {
        self.under(prefix).iter().for_each(|(rest, _)| self.delete(&format!("{prefix}{rest}")));
    }

    fn copy(&mut self, from: &str, to: &str) {
        self.clear(to);
        self.under(from).into_iter().for_each(|(rest, body)| self.put(&format!("{to}{rest}"), body));
    }
}

/// `SHARDWELL_TEST_SEEDS` makes a soak of it.
#[tokio::test]
async fn random_changes_with_rewrites_and_crashes_match_a_map_and_leave_nothing() {
    for seed in 0..std::env::var("SHARDWELL_TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap()) {
        eprintln!("seed {seed}");
        let (mut server, mut model) = (Server::new("d{1...6}").await, Model::default());
        let mut random = fastrand::Rng::with_seed(seed);
        for step in 0..700 {
            change(&mut server, &mut model, &mut random).await;
            if step % 50 == 49 {
                assert_eq!(server.s3.keys("bucket", "").await, Vec::from_iter(model.live.keys().cloned()));
                Samples(model.live.clone().into_iter().collect()).verify(&server.s3).await;
                assert_eq!(server.check()["inconsistencies"]["examples"], serde_json::json!([]));
            }
        }
        for key in model.live.keys() {
            server.s3.object("DELETE", key).await.expect(204);
        }
        server.text("trash purge bucket --yes");
        server.await_nothing_stored(6).await;
    }
}

async fn change(server: &mut Server, model: &mut Model, random: &mut fastrand::Rng) {
    let [from, to] = [(); 2].map(|()| format!("p{}/", random.u8(..4)));
    let [key, other] = [&from, &to].map(|prefix| format!("{prefix}k{}", random.u8(..6)));
    let (has_key, can_carry) =
        (key != other && model.live.contains_key(&key), from != to && !model.under(&from).is_empty());
    let longest = [3000, 200_000, 1_500_000][random.usize(..3)];
    let (s3, body) = (server.s3.clone(), random_bytes(random.u64(..), random.usize(1..longest)));
    match random.u8(..100) {
        0..28 => {
            s3.put(&key, body.clone()).await.expect(200);
            model.put(&key, body);
        }
        28..40 => {
            let mut whole = model.live.get(&key).cloned().unwrap_or_default().to_vec();
            for piece in body.chunks(body.len().div_ceil(random.usize(1..25))) {
                s3.append(&key, whole.len(), body.slice_ref(piece)).await.expect(200);
                whole.extend(piece);
            }
            model.live.insert(key, whole.into());
        }
        40..50 if has_key => {
            s3.copy(&key, &other).await.expect(200);
            model.put(&other, model.live[&key].clone());
        }
        50..58 if has_key => {
            s3.rename(&key, &other).await.expect(200);
            let body = model.live.remove(&key).unwrap();
            model.put(&other, body);
        }
        58..68 => {
            s3.object("DELETE", &key).await.expect(204);
            model.delete(&key);
        }
        choice @ 68..76 if can_carry => {
            server.text(&format!("snapshot bucket/{from} bucket/{to} --replace"));
            model.copy(&from, &to);
            if choice < 71 {
                s3.put(&key, body.clone()).await.expect(200);
                model.put(&key, body);
                server.text(&format!("snapshot restore bucket/{to}"));
                model.copy(&to, &from);
            }
        }
        76..81 if can_carry => {
            server.text(&format!("rename bucket/{from} bucket/{to} --replace"));
            model.copy(&from, &to);
            model.live.retain(|key, _| !key.starts_with(&from));
        }
        81..83 if can_carry => {
            server.text(&format!("remove bucket/{from}"));
            model.clear(&from);
        }
        83..88 if model.trash.contains_key(&key) => {
            server.text(&format!("trash restore bucket/{key} --replace"));
            let body = model.trash.remove(&key).unwrap();
            model.put(&key, body);
        }
        88..94 => {
            server.text("trash purge bucket --yes");
            model.trash.clear();
        }
        94..98 => {
            server.text(&format!(
                "bucket set bucket {}",
                ["--parity 1", "--parity 3", "--replicas 2"][random.usize(..3)]
            ));
            server.text(if random.bool() { "recode bucket" } else { "recode bucket --wait" });
        }
        98.. => server.restart().await,
        _ => {}
    }
}
