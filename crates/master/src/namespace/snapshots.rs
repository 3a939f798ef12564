//! The list of snapshots. A snapshot is an ordinary tree; its record only names it, and may keep it from changing.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Author, Counted, Scope, Tree};
use crate::commit::Change;
use crate::{BucketId, Master, MasterError, keys};

const MOST_SNAPSHOTS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// Its bucket has the name that it had then.
    pub source: Tree,
    pub taken: Timestamp,
    /// As it was taken.
    pub objects: u64,
    pub bytes: u64,
    pub is_read_only: bool,
    /// Then deleting it deletes the bucket.
    pub made_bucket: bool,
}

/// By their keys in the catalog.
pub struct Snapshots(RwLock<BTreeMap<Vec<u8>, Snapshot>>);

/// Each snapshot, with its key in its bucket.
type Found = Vec<(String, Snapshot)>;

fn refuse_read_only(bucket: &str, found: Found) -> Result<(), MasterError> {
    let read_only = found.into_iter().find(|(_, snapshot)| snapshot.is_read_only);
    read_only.map_or(Ok(()), |(key, _)| Err(MasterError::ReadOnly(Scope { bucket: bucket.into(), key })))
}

impl Change {
    fn file_snapshot(&mut self, key: Vec<u8>, snapshot: Option<Snapshot>) {
        match &snapshot {
            Some(snapshot) => self.put(&key, snapshot),
            None => self.batch.delete(&key),
        }
        self.then(|master| match snapshot {
            Some(snapshot) => drop(master.snapshots.0.write().insert(key, snapshot)),
            None => drop(master.snapshots.0.write().remove(&key)),
        });
    }
}

impl Snapshots {
    pub fn new(records: Vec<(Vec<u8>, Snapshot)>) -> Self {
        Self(RwLock::new(records.into_iter().collect()))
    }

    /// Those that `key` is part of, from the outermost in.
    fn around(&self, bucket: BucketId, key: &str) -> Found {
        let all = self.0.read();
        if all.is_empty() {
            return Vec::new();
        }
        let whole = keys::snapshot(bucket, key);
        let ends = (0..=key.len()).filter(|&end| end == 0 || end == key.len() || key.as_bytes()[end - 1] == b'/');
        let find = |end| Some((all.get(&whole[..whole.len() - key.len() + end])?.clone(), end));
        ends.filter_map(find).map(|(snapshot, end)| (key[..end].into(), snapshot)).collect()
    }

    fn within(&self, tree: &Tree) -> Found {
        let all = self.0.read();
        all.range(tree.range(keys::snapshot)).map(|(key, snapshot)| (keys::name_in(key), snapshot.clone())).collect()
    }

    /// Whether the key may change. The answer holds for as long as the key is locked.
    pub(super) fn check_key(&self, bucket: BucketId, name: &str, key: &str) -> Result<(), MasterError> {
        refuse_read_only(name, self.around(bucket, key))
    }

    pub(super) fn check_tree(&self, tree: &Tree) -> Result<(), MasterError> {
        self.check_key(tree.bucket, &tree.scope.bucket, &tree.scope.key)?;
        refuse_read_only(&tree.scope.bucket, self.within(tree))
    }

    pub(super) fn add(&self, change: &mut Change, tree: &Tree, snapshot: Snapshot) -> Result<(), MasterError> {
        if self.0.read().len() >= MOST_SNAPSHOTS {
            return Err(MasterError::refused(format!(
                "the store has its limit of {MOST_SNAPSHOTS} snapshots; delete some"
            )));
        }
        change.file_snapshot(keys::snapshot(tree.bucket, &tree.scope.key), Some(snapshot));
        Ok(())
    }

    /// Unlists the snapshots in `tree`. With `keeps_own`, one that is the tree itself stays.
    pub(super) fn forget(&self, change: &mut Change, tree: &Tree, keeps_own: bool) {
        for (key, _) in self.within(tree).iter().filter(|(key, _)| !keeps_own || *key != tree.scope.key) {
            change.file_snapshot(keys::snapshot(tree.bucket, key), None);
        }
    }

    /// A bucket that takes the name of the one it is a snapshot of is the live data again.
    pub(super) fn rename_bucket(&self, change: &mut Change, bucket: BucketId, name: &str) {
        if self.around(bucket, "").iter().any(|(_, own)| own.source.scope.bucket == name) {
            change.file_snapshot(keys::snapshot(bucket, ""), None);
        }
    }

    /// The innermost snapshot that `part` lies in, with its key.
    pub(super) fn holding(&self, part: &Tree) -> Result<(String, Snapshot), MasterError> {
        self.around(part.bucket, &part.scope.key).pop().ok_or_else(|| no_snapshot(&part.scope))
    }

    /// A snapshot that takes its source's place is the live data again.
    pub(super) fn relocate(&self, change: &mut Change, from: &Tree, to: &Tree) {
        self.forget(change, from, false);
        for (key, snapshot) in self.within(from) {
            let key = from.scope.translate(&key, &to.scope);
            if (to.bucket, &key) != (snapshot.source.bucket, &snapshot.source.scope.key) {
                change
                    .file_snapshot(keys::snapshot(to.bucket, &key), Some(Snapshot { made_bucket: false, ..snapshot }));
            }
        }
    }
}

fn no_snapshot(scope: &Scope) -> MasterError {
    let hint = if scope.is_prefix() { "" } else { "end a prefix with a slash, or " };
    MasterError::refused(format!("{scope} is not a snapshot; {hint}see `shardwell snapshot list`"))
}

impl Master {
    /// The oldest first, with the names that their sources' buckets have now.
    pub fn list_snapshots(&self) -> Vec<(Scope, Snapshot)> {
        let buckets = self.buckets_by_id();
        let entry = |(key, snapshot): (&Vec<u8>, &Snapshot)| {
            let bucket = buckets.get(&BucketId(keys::first_number(key)))?.name.clone();
            let mut snapshot = snapshot.clone();
            buckets.get(&snapshot.source.bucket).inspect(|now| snapshot.source.scope.bucket = now.name.clone());
            Some((Scope { bucket, key: keys::name_in(key) }, snapshot))
        };
        let mut all: Vec<_> = self.snapshots.0.read().iter().filter_map(entry).collect();
        all.sort_by_key(|(_, snapshot)| snapshot.taken);
        all
    }

    /// Its objects go to the trash.
    pub async fn delete_snapshot(self: &Arc<Self>, scope: &Scope, by: Author) -> Result<Counted, MasterError> {
        let mut change = Change::under(self.locks.take([scope.lock()]).await?);
        let tree = self.tree(scope)?;
        let mut others = self.snapshots.within(&tree);
        let own = others.iter().position(|(key, _)| *key == scope.key).ok_or_else(|| no_snapshot(scope))?;
        let (_, snapshot) = others.remove(own);
        others.extend(self.snapshots.around(tree.bucket, &scope.key).into_iter().filter(|(key, _)| *key != scope.key));
        refuse_read_only(&scope.bucket, others)?;
        // One that has been given versioning stays, for its versions.
        let bucket = self.live_bucket(&scope.bucket)?;
        if snapshot.made_bucket && !bucket.is_versioned() {
            self.replications.check_none(&bucket.name)?;
            Self::retire_bucket(&mut change, bucket);
        }
        self.clear(change, tree, by).await
    }

    /// Where a restore of a snapshot, or a part of one, goes: to `to`, or else to the place that it was taken from.
    pub fn destination_of_restore(&self, part: &Scope, to: Option<Scope>) -> Result<Scope, MasterError> {
        let (key, Snapshot { source, .. }) = self.snapshots.holding(&self.tree(part)?)?;
        let key = Scope { key, ..part.clone() }.translate(&part.key, &source.scope);
        Ok(match (to, self.buckets_by_id().get(&source.bucket)) {
            (Some(to), _) => to,
            (None, Some(bucket)) => Scope { bucket: bucket.name.clone(), key },
            (None, None) if self.bucket_id(&source.scope.bucket).is_err() => Scope { key, ..source.scope },
            (None, None) => {
                return Err(MasterError::refused(format!(
                    "{part} was taken from an earlier bucket called {:?}; give a destination",
                    source.scope.bucket
                )));
            }
        })
    }
}
