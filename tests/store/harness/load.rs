//! Clients that keep a cluster busy, and know what it must hold.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;

use super::{MIB, S3, eventually, random_bytes};

/// Each key, with its content or `None` once it is deleted.
#[derive(Default)]
pub struct Load {
    expected: RefCell<BTreeMap<String, Option<Bytes>>>,
    rounds: Cell<u64>,
}

impl Load {
    /// No request may fail. Each change is one that would be refused if it were carried out twice.
    pub async fn during(&self, gateways: &[S3], work: impl Future<Output = ()>) {
        let is_done = Cell::new(false);
        let client = async |at: usize| {
            while !is_done.get() {
                self.round(&gateways[at], &gateways[(at + 1) % gateways.len()]).await;
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::join!(join_all((0..gateways.len()).map(client)), work.map(|()| is_done.set(true)));
    }

    async fn round(&self, writer: &S3, reader: &S3) {
        let number = self.rounds.replace(self.rounds.get() + 1);
        let body = random_bytes(number, if number % 16 == 5 { MIB + 9000 } else { 9000 });
        let (draft, key) = (format!("draft-{number}"), format!("load-{number}"));
        writer.put(&draft, body.slice(..body.len() - 100)).header("if-none-match", "*").await.expect(200);
        writer.append(&draft, body.len() - 100, body.slice(body.len() - 100..)).await.expect(200);
        writer.rename(&draft, &key).await.expect(200);
        assert!(reader.get(&key).await.expect(200).body == body, "{key} has wrong bytes");
        let is_kept = !number.is_multiple_of(3);
        if !is_kept {
            reader.object("DELETE", &key).await.expect(204);
            writer.get(&key).await.expect(404);
        }
        self.expected.borrow_mut().insert(key, is_kept.then_some(body));
    }

    /// Returns once the clients have got some more done.
    pub async fn goes_on(&self) {
        let goal = self.expected.borrow().len() + 8;
        eventually("the load goes on", async || self.expected.borrow().len() >= goal).await;
    }

    /// The latest changes are seen, or else the node says that it cannot answer.
    pub async fn verify_never_stale(&self, s3: &S3) {
        for number in self.rounds.get().saturating_sub(4)..self.rounds.get() {
            let key = format!("load-{number}");
            let expected = if self.expected.borrow()[&key].is_some() { 200 } else { 404 };
            let status = s3.object("HEAD", &key).await.status;
            assert!(status == expected || status == 503, "{key} has {status}");
        }
    }

    pub async fn verify(&self, s3: &S3) {
        let kept: Vec<_> =
            self.expected.borrow().iter().filter_map(|(key, body)| Some((key.clone(), body.clone()?))).collect();
        assert!(s3.keys("bucket", "load-").await.iter().eq(kept.iter().map(|(key, _)| key)), "the listing differs");
        for (key, body) in kept {
            assert!(s3.get(&key).await.expect(200).body == body, "{key} has wrong bytes");
        }
    }
}
