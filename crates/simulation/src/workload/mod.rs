//! The clients and the operator. They run inside a server, where its S3 handlers would, and end with it.

mod changes;
mod contents;
mod operator;
mod reads;

use std::sync::Arc;
use std::time::Duration;

pub use changes::random_bytes;
pub use contents::Contents;
use master::{MasterError, Name, Namespace, Node, Opened};
pub use operator::admin_handler;
pub use reads::{Address, Found};
use tokio_util::sync::CancellationToken;

use crate::machine::Life;
use crate::model::{KEYS, KEYS_PER_TREE, Key};
use crate::stage::Stage;
use crate::world::{chance, pick};

pub const FAMILIES: usize = 3;
pub const BUCKETS: [&str; 2] = ["plain", "versioned"];
/// Is in every key, and must be in no path.
pub const KEY_MARK: &str = "ключ";
/// In the order of their bytes.
const LEAVES: [&str; KEYS_PER_TREE] = ["../k", "k", "k//x"];

type Outcome<T> = Result<T, MasterError>;

#[derive(Clone)]
pub struct Client {
    pub stage: Arc<Stage>,
    pub node: Arc<Node>,
    pub life: Arc<Life>,
}

pub fn is_versioned(family: usize) -> bool {
    family == 1
}

fn bucket(family: usize) -> &'static str {
    BUCKETS[usize::from(is_versioned(family))]
}

fn prefix(family: usize) -> String {
    format!("{KEY_MARK}{family}/")
}

fn name(family: usize, key: Key) -> Name {
    let key = format!("{}{}/{}", prefix(family), key / KEYS_PER_TREE, LEAVES[key % KEYS_PER_TREE]);
    Name { bucket: bucket(family).into(), key }
}

fn key_of(family: usize, listed: &str) -> Key {
    (0..KEYS).find(|&key| name(family, key).key == listed).expect("only keys that were written are listed")
}

fn any_key() -> Key {
    fastrand::usize(..KEYS)
}

async fn rest(longest_millis: u64) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=longest_millis))).await;
}

fn unavailable(cause: impl ToString) -> MasterError {
    chunks::WriteError::Unavailable(cause.to_string()).into()
}

impl Client {
    fn store(&self) -> Outcome<&Opened> {
        self.node.opened().map_err(|waiting| unavailable(waiting.reason))
    }

    fn namespace(&self) -> Outcome<&dyn Namespace> {
        self.store().map(Opened::namespace)
    }

    /// A server that has crashed tells its clients nothing more.
    async fn hear<T>(&self, answer: impl Future<Output = T>) -> T {
        let answer = answer.await;
        if self.life.is_over() { std::future::pending().await } else { answer }
    }

    pub async fn keep_asking(self, stop: CancellationToken) {
        let pause = pick(&[10, 150, 600]) * self.stage.scenario.nodes as u64;
        while !stop.is_cancelled() {
            let family = fastrand::usize(..FAMILIES);
            let outcome = match chance(65) && self.stage.history.lock().takes_changes(family) {
                true => self.change_something(family).await,
                false => self.read_something(family).await,
            };
            if let Err(error) = outcome {
                tracing::info!(target: "requests", "a client is told: {error}");
                assert!(error != MasterError::NoSuchBucket, "a bucket has gone");
                rest(500).await;
            }
            rest(pause + 40).await;
        }
    }
}
