//! The lock table. There are no directories, only names: work on `b/d1/leaf` read-locks `b/` and `b/d1/`,
//! and locks the leaf as it needs.

use std::collections::HashMap;
#[cfg(not(test))]
use std::sync::Mutex;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use chunks::Overloaded;
use futures::FutureExt;
#[cfg(test)]
use shuttle::sync::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{BucketId, MasterError};

#[cfg(test)]
mod tests;

pub const PATIENCE: Duration = Duration::from_secs(30);
/// A reader takes one permit and a writer all. The semaphore serves in order, so readers cannot starve a writer.
const ALL_PERMITS: u32 = 1 << 24;
/// A key can have a thousand slashes. Deeper prefixes than this are covered by the lock on their ancestor.
const DEEPEST_ANCESTOR: usize = 16;
/// Starts the name of a lock that counts as deeper than any other.
const LAST: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Write,
    Read,
}

pub type Lock = (Bytes, Mode);

#[derive(Clone, Default)]
pub struct Locks(Arc<Mutex<HashMap<Bytes, Arc<Semaphore>>>>);

pub struct Held {
    locks: Locks,
    entries: Vec<(Bytes, Arc<Semaphore>)>,
    permits: Vec<OwnedSemaphorePermit>,
}

/// The name of all that is under `prefix`, which is empty or ends in a slash.
pub fn prefix_path(bucket: &str, prefix: &str) -> Bytes {
    [bucket, "/", prefix].concat().into()
}

/// A key that ends in a slash lies under that prefix, and does not stand for it. No key has the byte 255.
pub fn key_path(bucket: &str, key: &str) -> Bytes {
    [bucket.as_bytes(), b"/", key.as_bytes(), if key.ends_with('/') { &[u8::MAX] } else { &[] }].concat().into()
}

/// For something that is not in the tree of names. `name` has a space, as no bucket's has.
pub fn named(name: &str) -> Lock {
    (prefix_path(name, ""), Mode::Write)
}

/// Keeps chunks from being recoded to less parity while it is read-locked. No bucket has such a name.
pub fn layouts(mode: Mode) -> Lock {
    (prefix_path("all layouts", ""), mode)
}

/// Keeps a bucket's hidden names as they are. It is taken last, so that nobody holds it while waiting for a name.
pub fn trash(bucket: BucketId, mode: Mode) -> Lock {
    ([&[LAST], bucket.0.to_string().as_bytes()].concat().into(), mode)
}

/// Every lock that `leaves` need, in the one order in which locks are taken: by depth, then by bytes.
fn plan(leaves: impl IntoIterator<Item = Lock>) -> Vec<(usize, Bytes, Mode)> {
    let mut wanted = Vec::new();
    for (leaf, mode) in leaves {
        let (mut depth, mut deepest) = (if leaf[0] == LAST { usize::MAX } else { 0 }, 0);
        for end in (1..leaf.len()).filter(|&end| leaf[end - 1] == b'/').take(DEEPEST_ANCESTOR) {
            wanted.push((depth, leaf.slice(..end), Mode::Read));
            (depth, deepest) = (depth + 1, end);
        }
        let is_too_deep = depth == DEEPEST_ANCESTOR && leaf.ends_with(b"/");
        wanted.push(if is_too_deep { (depth - 1, leaf.slice(..deepest), mode) } else { (depth, leaf, mode) });
    }
    wanted.sort_unstable();
    wanted.dedup_by(|later, first| later.1 == first.1);
    wanted
}

impl Locks {
    fn table<T>(&self, edit: impl FnOnce(&mut HashMap<Bytes, Arc<Semaphore>>) -> T) -> T {
        edit(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    async fn acquire(&self, wanted: Vec<(usize, Bytes, Mode)>) -> Held {
        let count = wanted.len();
        let mut held =
            Held { locks: self.clone(), entries: Vec::with_capacity(count), permits: Vec::with_capacity(count) };
        for (_, name, mode) in wanted {
            let make = || Arc::new(Semaphore::new(ALL_PERMITS as usize));
            let lock = self.table(|table| table.entry(name.clone()).or_insert_with(make).clone());
            held.entries.push((name, lock.clone()));
            let permit = lock.acquire_many_owned(if mode == Mode::Write { ALL_PERMITS } else { 1 }).await;
            held.permits.extend(permit);
        }
        held
    }

    pub async fn take(&self, leaves: impl IntoIterator<Item = Lock>) -> Result<Held, MasterError> {
        let all = self.acquire(plan(leaves));
        tokio::time::timeout(PATIENCE, all).await.map_err(|_| MasterError::Write(Overloaded.into()))
    }

    /// Never waits, and so never makes others wait behind it.
    pub fn try_take(&self, leaves: impl IntoIterator<Item = Lock>) -> Option<Held> {
        tokio::task::unconstrained(self.acquire(plan(leaves))).now_or_never()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.permits.clear();
        self.locks.table(|table| {
            for (name, lock) in self.entries.drain(..) {
                // One reference is the table's and one is this.
                if Arc::strong_count(&lock) == 2 {
                    table.remove(&name);
                }
            }
        });
    }
}
