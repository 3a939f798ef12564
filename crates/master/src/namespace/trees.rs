//! Snapshotting, renaming and removing a key, a prefix or a bucket. Every key is checked before anything changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use access::UserId;
use chunks::WriteError;
use drive::ChunkId;

use super::content::Content;
use super::intents::{Operation, Step, locks_for};
use super::{Author, Bucket, BucketAttributeKind as Kind, KEY_BYTES, Scope, Snapshot, StorageClass, Tree};
use crate::commit::Change;
use crate::{BucketId, Master, MasterError, keys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Rename,
    Snapshot {
        is_read_only: bool,
    },
    /// A copy out of a snapshot, which is not listed as one itself.
    Restore,
}

/// Who asks for a large operation, and what that was allowed on.
pub struct Requester {
    /// Its `bucket` is the one that is changed, or `None` if that is to be made.
    pub author: Author,
    pub source: Option<BucketId>,
    /// Owns a bucket that is made.
    pub user: UserId,
}

#[derive(Clone, Copy, Default)]
pub struct Counted {
    pub objects: u64,
    pub bytes: u64,
    /// Objects that went to the trash to make way.
    pub replaced: u64,
}

fn check_shapes(from: &Scope, to: &Scope) -> Result<(), MasterError> {
    let reason = match from.bucket == to.bucket {
        _ if from.is_prefix() != to.is_prefix() => "one is a key and the other a prefix; a prefix ends in a slash",
        true if from == to => "they are the same",
        true if from.includes(&to.key) => "the destination lies inside the source",
        true if to.includes(&from.key) => "the source lies inside the destination",
        _ => return Ok(()),
    };
    Err(MasterError::refused(format!("{from} cannot go to {to}: {reason}")))
}

fn check_new_key(key: &str, new_key: &str, content: &Content) -> Result<(), MasterError> {
    let reason = match new_key.len() {
        0 if content.object.summary.size > 0 => "be empty".into(),
        length if length > KEY_BYTES => format!("have {length} bytes, and a key has at most {KEY_BYTES}"),
        _ => return Ok(()),
    };
    Err(MasterError::refused(format!("the new key of {key:?} would {reason}")))
}

fn missing(scope: &Scope) -> MasterError {
    MasterError::refused(match scope.is_prefix() {
        true => format!("{scope} has no objects"),
        false => format!("{scope} does not exist; for a prefix, end it with a slash"),
    })
}

impl Master {
    pub(super) fn tree(&self, scope: &Scope) -> Result<Tree, MasterError> {
        let absent = |_| MasterError::refused(format!("the bucket {:?} does not exist", scope.bucket));
        Ok(Tree { bucket: self.bucket_id(&scope.bucket).map_err(absent)?, scope: scope.clone() })
    }

    async fn count(&self, tree: &Tree) -> Result<Counted, MasterError> {
        let (mut counted, mut pages) = (Counted::default(), self.content_pages(tree.range(keys::object), false));
        while let Some(page) = pages.next().await? {
            page.iter().for_each(|(_, content)| counted.add(content));
        }
        Ok(counted)
    }

    /// Checks that each object of `from` may go to `to`. Also returns those of their chunks that are open.
    async fn vet(
        &self,
        from: &Tree,
        to: &Scope,
        target: &Bucket,
        needs_encryption: bool,
    ) -> Result<(Counted, Vec<ChunkId>), MasterError> {
        let (source, settings) = (self.live_bucket(&from.scope.bucket)?, self.settings());
        let (mut counted, mut open) = (Counted::default(), BTreeSet::new());

        let mut pages = self.content_pages(from.range(keys::object), true);
        while let Some(page) = pages.next().await? {
            for (key, content) in &page {
                check_new_key(key, &from.scope.translate(key, to), content)?;
                if needs_encryption && content.object.attributes.encryption().is_none() {
                    return Err(MasterError::refused(format!(
                        "{key:?} is not encrypted, as the bucket {:?} asks; copy it with an S3 client",
                        target.name
                    )));
                }
                counted.add(content);
            }
            let chunks: BTreeSet<ChunkId> = page.iter().flat_map(|(_, content)| content.chunks()).collect();
            open.extend(self.leases.lock().running_among(&chunks));

            // Data that its own bucket would recode loses nothing where the same is asked for.
            let asked = settings.protection_in(Some(target), StorageClass::Standard);
            if asked != settings.protection_in(Some(&source), StorageClass::Standard) {
                let records = self.chunk_records(chunks.into_iter()).await?;
                for (key, content) in page.iter().filter(|(_, one)| one.object.summary.class == StorageClass::Standard)
                {
                    let mut layouts = content.chunks().filter_map(|id| Some(records[&id].as_ref()?.chunk.configured));
                    if let Some(weak) = layouts.find(|&layout| !asked.is_met_by(layout)) {
                        return Err(MasterError::refused(format!(
                            "{key:?} is stored as {weak}, which is less safe than the bucket {:?} asks for; give the \
                             source that layout and recode it, or copy it with an S3 client",
                            target.name
                        )));
                    }
                }
            }
        }
        Ok((counted, open.into_iter().collect()))
    }

    /// With `replaces`, what `to` has now goes to the trash. If `to` is a whole bucket, it is made when missing.
    pub async fn transfer(
        self: &Arc<Self>,
        from: &Scope,
        to: &Scope,
        how: Transfer,
        replaces: bool,
        Requester { author, source, user }: Requester,
    ) -> Result<Counted, MasterError> {
        check_shapes(from, to)?;
        let mut change = Change::under(self.locks.take(locks_for(&[from, to])).await?);
        let from = self.tree(from)?;
        if how == Transfer::Restore {
            // It may have been deleted while this waited for its locks.
            self.snapshots.holding(&from)?;
        }
        let makes_bucket = to.key.is_empty() && self.bucket_id(&to.bucket).is_err();
        if source.is_some_and(|allowed| allowed != from.bucket || self.bucket_id(&to.bucket).ok() != author.bucket) {
            return Err(MasterError::Changed);
        }
        let source = self.live_bucket(&from.scope.bucket)?;
        let target = if makes_bucket {
            if how == Transfer::Rename && from.scope.key.is_empty() {
                self.snapshots.check_key(from.bucket, &from.scope.bucket, "")?;
                return self
                    .rename_bucket(change, from, Bucket { name: to.bucket.clone(), ..Bucket::clone(&source) })
                    .await;
            }
            self.check_room_for_bucket()?;
            // How the data is kept carries over. Who may see it, and what is done to it, does not.
            let attributes =
                source.attributes.only(&[Kind::Location, Kind::Protection, Kind::TrashKeep, Kind::Encryption]);
            let (id, name, created) = (BucketId(self.ids.next()), to.bucket.clone(), self.seams.clock.now());
            let bucket = Bucket { id, name, created, owner: user, attributes };
            Self::file_bucket(&mut change, bucket.clone());
            Arc::new(bucket)
        } else {
            self.live_bucket(&self.tree(to)?.scope.bucket)?
        };
        let to = Tree { bucket: target.id, scope: to.clone() };
        self.snapshots.check_tree(&to)?;
        if how == Transfer::Rename {
            self.snapshots.check_tree(&from)?;
        }
        if !replaces && self.has_objects(to.range(keys::object)).await? {
            return Err(MasterError::occupied(&to.scope));
        }
        // What a bucket had from before its default may move within it, be snapshotted with it, and come back.
        let is_coming_back = how == Transfer::Restore && self.snapshots.holding(&from)?.1.source.bucket == target.id;
        let is_new_there = source.id != target.id && !makes_bucket && !is_coming_back;
        let needs_encryption = is_new_there && target.attributes.encryption().is_some();
        let (mut counted, open) = self.vet(&from, &to.scope, &target, needs_encryption).await?;
        // An empty bucket is a source only for a new bucket, or as a snapshot to go back to.
        let may_be_empty = from.scope.key.is_empty() && (makes_bucket || how == Transfer::Restore);
        if counted.objects == 0 && !may_be_empty {
            return Err(missing(&from.scope));
        }
        if how != Transfer::Rename && self.is_full() {
            return Err(WriteError::Full.into());
        }

        self.snapshots.forget(&mut change, &to, how == Transfer::Restore);
        let (verb, step): (_, fn(_, _) -> _) = match how {
            Transfer::Rename => {
                self.snapshots.relocate(&mut change, &from, &to);
                ("rename", Step::Move)
            }
            Transfer::Snapshot { is_read_only } => {
                let (source, taken, Counted { objects, bytes, .. }) = (from.clone(), self.seams.clock.now(), counted);
                let snapshot = Snapshot { source, taken, objects, bytes, is_read_only, made_bucket: makes_bucket };
                self.snapshots.add(&mut change, &to, snapshot)?;
                ("snapshot", Step::Snapshot)
            }
            // Anywhere else, or behind a block, the objects' old ACLs stay put away.
            Transfer::Restore if is_coming_back && !target.rules().block.blocks_acls => ("restore", Step::Restore),
            Transfer::Restore => ("restore", Step::Snapshot),
        };
        let replaced = if replaces { self.count(&to).await? } else { Counted::default() };
        counted.replaced = replaced.objects;
        let moved = if how == Transfer::Rename && source.id == target.id { counted.bytes } else { 0 };
        let freed = if target.is_versioned() { 0 } else { replaced.bytes + moved };
        if let Some(&quota) = target.attributes.quota()
            && counted.bytes > freed
            && self.bytes_in(&target) + counted.bytes - freed > quota
        {
            return Err(MasterError::OverQuota(quota));
        }
        let objects = counted.objects + counted.replaced;
        let operation = Operation { title: format!("{verb} of {} to {}", from.scope, to.scope), objects, done: 0 };
        self.carry_out(change, operation, vec![Step::Clear(to.clone()), step(from, to)], (&[&source, &target], author))
            .await?;
        if matches!(how, Transfer::Snapshot { .. }) {
            self.recall(open).await;
        }
        Ok(counted)
    }

    /// Its objects, uploads and trash are filed under its id, and so come along.
    async fn rename_bucket(&self, mut change: Change, old: Tree, new: Bucket) -> Result<Counted, MasterError> {
        self.replications.check_none(&old.scope.bucket)?;
        let obstacle = match (new.attributes.object_lock(), new.attributes.policy()) {
            (Some(_), _) => Some("it has object lock, and locked versions keep their names"),
            (_, Some(_)) => {
                Some("its policy names it, and would stop applying; delete that, and put a new one afterwards")
            }
            _ => None,
        };
        obstacle.map_or(Ok(()), |obstacle| {
            Err(MasterError::refused(format!("{} cannot be renamed: {obstacle}", old.scope)))
        })?;
        let counted = self.count(&old).await?;
        self.snapshots.rename_bucket(&mut change, old.bucket, &new.name);
        change.batch.delete(&keys::bucket(&old.scope.bucket));
        change.put(&keys::bucket(&new.name), &new);
        change.then(move |master| {
            let mut buckets = master.buckets.write();
            buckets.remove(&old.scope.bucket);
            buckets.insert(new.name.clone(), Arc::new(new));
        });
        change.then(Self::revise);
        self.commit(change).await.map(|()| counted)
    }

    pub async fn remove(self: &Arc<Self>, scope: &Scope, by: Author) -> Result<Counted, MasterError> {
        let change = Change::under(self.locks.take([scope.lock()]).await?);
        let tree = self.tree(scope)?;
        self.snapshots.check_tree(&tree)?;
        if !self.has_objects(tree.range(keys::object)).await? {
            return Err(missing(scope));
        }
        self.clear(change, tree, by).await
    }

    pub(super) async fn clear(
        self: &Arc<Self>,
        mut change: Change,
        tree: Tree,
        by: Author,
    ) -> Result<Counted, MasterError> {
        let (bucket, counted) = (self.bucket_for(&tree.scope.bucket, &by)?, self.count(&tree).await?);
        self.snapshots.forget(&mut change, &tree, false);
        let operation = Operation { title: format!("removal of {}", tree.scope), objects: counted.objects, done: 0 };
        self.carry_out(change, operation, vec![Step::Clear(tree)], (&[&bucket], by)).await.map(|()| counted)
    }
}

impl Counted {
    fn add(&mut self, content: &Content) {
        self.objects += 1;
        self.bytes += content.object.summary.size;
    }
}
