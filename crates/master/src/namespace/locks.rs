//! The lock table. There are no directories, only names: work on `b/d1/leaf` read-locks `b/` and `b/d1/`,
//! and locks the leaf as it needs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chunks::Overloaded;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::MasterError;

const PATIENCE: Duration = Duration::from_secs(30);
/// A reader takes one permit and a writer all. The semaphore serves in order, so readers cannot starve a writer.
const ALL_PERMITS: u32 = 1 << 24;
/// A key can have a thousand slashes. Deeper prefixes than this are covered by the lock on their ancestor.
const DEEPEST_ANCESTOR: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Write,
    Read,
}

type Table = Mutex<HashMap<Bytes, Arc<Semaphore>>>;

#[derive(Default)]
pub struct Locks(Arc<Table>);

pub struct Held {
    table: Arc<Table>,
    entries: Vec<(Bytes, Arc<Semaphore>)>,
    permits: Vec<OwnedSemaphorePermit>,
}

/// The name of a key or, if `key` is empty or ends in a slash, of all that is under it.
pub fn path(bucket: &str, key: impl AsRef<[u8]>) -> Bytes {
    [bucket.as_bytes(), b"/", key.as_ref()].concat().into()
}

/// Every lock that `leaves` need, in the one order in which locks are taken: by depth, then by bytes.
fn plan(leaves: impl IntoIterator<Item = (Bytes, Mode)>) -> Vec<(usize, Bytes, Mode)> {
    let mut wanted = Vec::new();
    for (leaf, mode) in leaves {
        let mut depth = 0;
        for end in (1..leaf.len()).filter(|&end| leaf[end - 1] == b'/').take(DEEPEST_ANCESTOR) {
            wanted.push((depth, leaf.slice(..end), Mode::Read));
            depth += 1;
        }
        wanted.push((depth, leaf, mode));
    }
    wanted.sort_unstable();
    wanted.dedup_by(|later, first| later.1 == first.1);
    wanted
}

impl Locks {
    pub async fn take(&self, leaves: impl IntoIterator<Item = (Bytes, Mode)>) -> Result<Held, MasterError> {
        let wanted = plan(leaves);
        let entries = {
            let mut table = self.0.lock();
            let make = || Arc::new(Semaphore::new(ALL_PERMITS as usize));
            wanted
                .iter()
                .map(|(_, name, _)| (name.clone(), table.entry(name.clone()).or_insert_with(make).clone()))
                .collect()
        };
        let mut held = Held { table: self.0.clone(), entries, permits: Vec::with_capacity(wanted.len()) };
        let take_all = async {
            for ((_, lock), (_, _, mode)) in held.entries.iter().zip(&wanted) {
                let permits = if *mode == Mode::Write { ALL_PERMITS } else { 1 };
                held.permits.extend(lock.clone().acquire_many_owned(permits).await);
            }
        };
        tokio::time::timeout(PATIENCE, take_all).await.map_err(|_| MasterError::Write(Overloaded.into()))?;
        Ok(held)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.permits.clear();
        let mut table = self.table.lock();
        for (name, lock) in self.entries.drain(..) {
            // One reference is the table's and one is this.
            if Arc::strong_count(&lock) == 2 {
                table.remove(&name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    fn write(key: &str) -> [(Bytes, Mode); 1] {
        [(path("b", key), Mode::Write)]
    }

    #[test]
    fn locks_are_ordered_by_depth_and_a_write_wins() {
        let wanted =
            plan([(path("b", "z"), Mode::Read), (path("b", "a/x"), Mode::Write), (path("b", "a/"), Mode::Write)]);
        let wanted: Vec<_> = wanted.iter().map(|(_, name, mode)| (str::from_utf8(name).unwrap(), *mode)).collect();
        assert_eq!(wanted, [("b/", Mode::Read), ("b/a/", Mode::Write), ("b/z", Mode::Read), ("b/a/x", Mode::Write)]);
    }

    #[tokio::test]
    async fn siblings_run_side_by_side_and_a_waiting_writer_goes_first() {
        let locks = Locks::default();
        let first = locks.take(write("d/1")).await.unwrap();
        let second = locks.take(write("d/2")).now_or_never().expect("a sibling does not wait").unwrap();
        let mut directory = Box::pin(locks.take(write("d/")));
        assert!(poll!(&mut directory).is_pending());
        let mut late = Box::pin(locks.take(write("d/3")));
        assert!(poll!(&mut late).is_pending());

        drop((first, second));
        let directory = directory.await.unwrap();
        assert!(poll!(&mut late).is_pending());
        drop((late, directory));
        assert!(locks.0.lock().is_empty());
    }
}
