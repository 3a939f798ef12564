//! Carrying out a change of many names. One that does not fit a commit stores an intent with its first batch, which
//! is its instant. From then on it is finished whatever happens, also after a restart.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::content::Content;
use super::fences::Fence;
use super::locks::{self, Held, Lock, Mode};
use super::{Attribute, AttributeKind, Author, Bucket, BucketAttributeKind, Event, Object, Scope, Tree};
use crate::commit::Change;

use crate::{Master, MasterError, keys, record};

const RETRY_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// Into the trash, or behind delete markers.
    Clear(Tree),
    Snapshot(Tree, Tree),
    Restore(Tree, Tree),
    Move(Tree, Tree),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Intent {
    id: u64,
    operation: Operation,
    steps: VecDeque<Step>,
    /// The key at which the first step goes on.
    cursor: Vec<u8>,
    /// As they were at its instant. One may be made or deleted by it.
    buckets: Vec<Bucket>,
    by: Author,
}

/// What `status` shows of an intent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Operation {
    pub title: String,
    pub objects: u64,
    pub done: u64,
}

#[derive(Default)]
pub struct Operations(Mutex<BTreeMap<u64, Operation>>);

impl Step {
    fn source(&self) -> &Tree {
        let (Self::Clear(from) | Self::Snapshot(from, _) | Self::Restore(from, _) | Self::Move(from, _)) = self;
        from
    }

    fn changed(&self) -> Vec<&Tree> {
        match self {
            Self::Clear(tree) | Self::Snapshot(_, tree) | Self::Restore(_, tree) => vec![tree],
            Self::Move(from, to) => vec![from, to],
        }
    }
}

impl Intent {
    fn bucket(&self, tree: &Tree) -> &Bucket {
        self.buckets.iter().find(|bucket| bucket.id == tree.bucket).expect("an intent has the buckets of its steps")
    }
}

impl Object {
    /// Makes it private to the bucket's owner. Only a restore brings back whom it was shared with.
    fn pass_to(&mut self, bucket: &Bucket, is_restore: bool) {
        let (acl, saved) = (self.attributes.acl().cloned(), self.attributes.saved_acl().cloned());
        self.summary.owner = bucket.owner;
        self.attributes.clear(AttributeKind::Acl);
        self.attributes.clear(AttributeKind::SavedAcl);
        self.attributes.extend(if is_restore {
            acl.or(saved).map(Attribute::Acl)
        } else {
            acl.or(saved).map(Attribute::SavedAcl)
        });
    }
}

/// The locks for work on `scopes`.
pub fn locks_for(scopes: &[&Scope]) -> Vec<Lock> {
    let crosses_buckets = scopes.iter().any(|scope| scope.bucket != scopes[0].bucket);
    scopes.iter().map(|scope| scope.lock()).chain(crosses_buckets.then(|| locks::layouts(Mode::Read))).collect()
}

impl Master {
    pub fn operations(&self) -> Vec<Operation> {
        self.operations.0.lock().values().cloned().collect()
    }

    fn apply_step(&self, change: &mut Change, intent: &Intent, step: &Step, key: &str, content: Content) {
        let (source, by) = (intent.bucket(step.source()), &intent.by);
        let (from, to) = match step {
            Step::Clear(_) => return self.clear_key(change, source, key, &content, by),
            Step::Snapshot(from, to) | Step::Restore(from, to) | Step::Move(from, to) => (from, to),
        };
        let (target, new_key, is_move) =
            (intent.bucket(to), from.scope.translate(key, &to.scope), matches!(step, Step::Move(..)));
        let mut content = match (is_move, new_key.is_empty()) {
            // The root of a bucket has no folder marker.
            (false, true) => return,
            (true, true) => return self.clear_key(change, source, key, &content, by),
            (false, false) => self.share(change, target, content),
            (true, false) => self.take_away(change, [source, target], key, content, by),
        };
        if !is_move || source.id != target.id {
            content.object.pass_to(target, matches!(step, Step::Restore(..)));
        }
        let summary = self.publish(change, target, &new_key, content, true);
        self.announce(change, (target, &new_key), Event::Copied, Some(&summary), by);
    }

    /// Whether a key that is being cleared gets a new object from the next step. Then it needs no marker and no event.
    async fn is_about_to_be_replaced(&self, intent: &Intent, key: &str) -> Result<bool, MasterError> {
        let (Some(Step::Clear(to)), Some(next)) = (intent.steps.front(), intent.steps.get(1)) else { return Ok(false) };
        let (target, from) = (intent.bucket(to), next.source());
        let would_show = target.is_versioned() || target.attributes.subscriptions().is_some();
        Ok(would_show
            && self.object_at(keys::object(from.bucket, &to.scope.translate(key, &from.scope))).await?.is_some())
    }

    /// Adds the next batch to `change`, and moves the intent past it.
    async fn fill_batch(&self, change: &mut Change, intent: &mut Intent) -> Result<(), MasterError> {
        while let Some(step) = intent.steps.front() {
            let range = step.source().range(keys::object);
            let range = range.start.max(std::mem::take(&mut intent.cursor))..range.end;
            let needs_parts = !matches!(step, Step::Move(from, to) if from.bucket == to.bucket && !to.scope.key.is_empty())
                || intent.bucket(step.source()).is_versioned();
            let (page, next) = self.content_page(range, needs_parts).await?;
            intent.operation.done += page.len() as u64;
            for (key, content) in page {
                match self.is_about_to_be_replaced(intent, &key).await? {
                    true => self.displace(change, intent.bucket(step.source()), &key, &content),
                    false => self.apply_step(change, intent, step, &key, content),
                }
            }
            if let Some(next) = next {
                intent.cursor = next;
                change.put(&keys::intent(intent.id), intent);
                break;
            }
            intent.steps.pop_front();
        }
        change.sums.lift_limits();
        Ok(())
    }

    fn fence_off(&self, intent: &Intent) -> Fence {
        self.fences.raise(intent.steps.iter().flat_map(Step::changed).map(|tree| tree.range(keys::object)).collect())
    }

    /// Commits `change` and all of `steps` as if at one instant. The change holds their locks.
    pub(super) async fn carry_out(
        self: &Arc<Self>,
        mut change: Change,
        operation: Operation,
        steps: Vec<Step>,
        (buckets, by): (&[&Bucket], Author),
    ) -> Result<(), MasterError> {
        self.check_writable()?;
        // The intent is stored again with each batch, so it leaves out what no step looks at.
        let needed =
            [BucketAttributeKind::Versioning, BucketAttributeKind::ObjectLock, BucketAttributeKind::Subscriptions];
        let buckets = buckets
            .iter()
            .map(|own| Bucket { name: own.name.clone(), attributes: own.attributes.only(&needed), ..**own })
            .collect();
        let whole = Intent { id: self.ids.next(), operation, steps: steps.into(), cursor: Vec::new(), buckets, by };
        let mut intent = whole.clone();
        self.fill_batch(&mut change, &mut intent).await?;
        if intent.steps.is_empty() {
            return self.commit(change).await;
        }
        let (guards, (reply, answer)) = ((change._locks.take(), self.fence_off(&whole)), oneshot::channel());
        self.spawn(self.clone().finish(intent, change, guards, Some(reply)));
        answer.await.unwrap_or_else(|_| Err(MasterError::unavailable("the server is stopping")))
    }

    /// Retakes the locks of the intents that the last run left, and sees to them in the background.
    pub(crate) async fn resume_intents(self: &Arc<Self>) -> Result<(), MasterError> {
        for (_, intent) in self.catalog.scan(|view| record::all::<Intent>(view, keys::INTENTS)).await? {
            let trees = intent.steps.iter().flat_map(|step| step.changed().into_iter().chain([step.source()]));
            let held = self.locks.take(locks_for(&trees.map(|tree| &tree.scope).collect::<Vec<_>>())).await?;
            tracing::info!("finishing the {}", intent.operation.title);
            let guards = (Some(held), self.fence_off(&intent));
            self.spawn(self.clone().finish(intent, Change::default(), guards, None));
        }
        Ok(())
    }

    /// `intent` is as it will be once `first` is committed. The first failure, or else the end, is told to `reply`.
    async fn finish(
        self: Arc<Self>,
        intent: Intent,
        first: Change,
        guards: (Option<Held>, Fence),
        mut reply: Option<oneshot::Sender<Result<(), MasterError>>>,
    ) {
        let (id, key) = (intent.id, keys::intent(intent.id));
        let mut outcome = self.commit_batches(intent, first).await;
        while let Err(error) = outcome {
            let cause = format!("{error}; if the operation has begun, it finishes by itself: see `shardwell status`");
            drop(reply.take().map(|reply| reply.send(Err(MasterError::unavailable(cause)))));
            tokio::time::sleep(RETRY_EVERY).await;
            let resume = async {
                // A commit that failed may yet take effect, but not after a later one.
                self.commit_own(Change::default()).await?;
                let key = key.clone();
                match self.catalog.look_up(move |view| record::get(view, &key)).await? {
                    Some(intent) => self.commit_batches(intent, Change::default()).await,
                    None => Ok(()),
                }
            };
            outcome = resume.await;
        }
        self.operations.0.lock().remove(&id);
        drop(guards);
        drop(reply.map(|reply| reply.send(Ok(()))));
    }

    async fn commit_batches(&self, mut intent: Intent, mut change: Change) -> Result<(), MasterError> {
        while !intent.steps.is_empty() {
            self.operations.0.lock().insert(intent.id, intent.operation.clone());
            // No batch reads what an earlier one writes, so the next is made while the last commits.
            let mut next = Change::default();
            let (committed, filled) = tokio::join!(self.commit_own(change), self.fill_batch(&mut next, &mut intent));
            committed.and(filled)?;
            change = next;
        }
        change.batch.delete(&keys::intent(intent.id));
        self.commit_own(change).await
    }
}
