//! Keeping buckets copied to a second site. It runs on the master's node, and reaches this store as any other.
//!
//! A bucket's `courier` brings over the keys in its queue. A `resync` finds what no queue knows of: objects that are lost
//! here, and keys that the target lacks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use client::Store;
use copier::{Pair, Side};
use master::{Buckets, Master, Phase, Replication, Resync, Versioning};
use seams::Clock;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

mod courier;
mod fetch;
mod resync;

/// Each takes memory that clients' downloads share.
const STREAMS: usize = 4;
const KEYS_AT_ONCE: usize = 32;
const PATIENCE: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The work for one bucket, under one order.
struct Job {
    master: Arc<Master>,
    here: Store,
    clock: Arc<dyn Clock>,
    bucket: String,
    replication: Arc<Replication>,
}

/// When any of it changes, the work starts afresh.
#[derive(PartialEq)]
struct Terms {
    order: u64,
    versioning: Option<Versioning>,
    has_lock: bool,
    is_behind_target: bool,
}

fn longer(pause: Duration) -> Duration {
    (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE)
}

async fn terms(master: &Master, bucket: &str, replication: &Replication) -> Terms {
    let own = master.bucket(bucket).await.map(|bucket| bucket.attributes.clone()).unwrap_or_default();
    Terms {
        order: replication.order,
        versioning: own.versioning().copied(),
        has_lock: own.object_lock().is_some(),
        is_behind_target: master.is_behind_target(replication),
    }
}

/// Never returns. `here` has the root key.
pub async fn run(master: Arc<Master>, here: Store, clock: Arc<dyn Clock>) {
    let (mut running, mut news) = (HashMap::new(), master.replication_news());
    loop {
        let mut before: HashMap<String, (Terms, AbortOnDropHandle<()>)> = std::mem::take(&mut running);
        for (bucket, replication) in master.replications() {
            let terms = terms(&master, &bucket, &replication).await;
            let task = before
                .remove(&bucket)
                .filter(|(old, task)| *old == terms && !task.is_finished())
                .map(|(_, task)| task)
                .unwrap_or_else(|| {
                    let job = Job {
                        master: master.clone(),
                        here: here.clone(),
                        clock: clock.clone(),
                        bucket: bucket.clone(),
                        replication,
                    };
                    AbortOnDropHandle::new(tokio::spawn(job.run()))
                });
            running.insert(bucket, (terms, task));
        }
        drop(before);
        let _ = news.changed().await;
        sleep(LOOK_EVERY).await;
    }
}

impl Job {
    fn note(&self, failure: Option<String>) {
        self.master.note_replication(&self.bucket, self.replication.queue, failure);
    }

    /// As it is now, with the progress of its resync.
    fn record(&self) -> Arc<Replication> {
        let found = self.master.replications().into_iter().find(|(bucket, _)| *bucket == self.bucket);
        found.map_or_else(|| self.replication.clone(), |(_, replication)| replication)
    }

    /// Asked before each batch of changes, since those that follow a new order or setting must be copied under it.
    async fn has_terms(&self, then: &Terms) -> bool {
        terms(&self.master, &self.bucket, &self.record()).await == *then
    }

    async fn open(&self) -> Result<Arc<Pair>, Failure> {
        let (target, secret) = (&self.replication.target, self.master.target_secret(&self.bucket, &self.replication)?);
        let there = self.master.target_client(target, secret)?.into_store(Some(PATIENCE));
        let from = Side { store: self.here.clone(), bucket: self.bucket.clone(), name: "this store" };
        let to = Side { store: there, bucket: target.bucket.clone(), name: "the target" };
        let has_begun = self.record().has_begun;
        if has_begun && to.is_empty().await?.is_none() {
            tracing::warn!("the target of {} has lost its bucket, and is filled again", self.bucket);
            self.edit(|own| (own.is_filled, own.resync) = (false, Some(Resync::default()))).await?;
        }
        let pair = Pair::open(from, to, STREAMS, Arc::default(), self.clock.clone()).await?;
        if !has_begun {
            self.edit(|own| own.has_begun = true).await?;
        }
        Ok(pair.into())
    }

    async fn edit(&self, edit: impl FnOnce(&mut Replication)) -> Result<(), Failure> {
        Ok(self.master.edit_replication(&self.bucket, Some(self.replication.order), &[], edit).await?)
    }

    /// Returns when it must begin again.
    async fn work(&self) -> Result<(), Failure> {
        let terms = terms(&self.master, &self.bucket, &self.replication).await;
        let pair = self.open().await?;
        self.note(None);
        let resync = async {
            match self.record().resync.clone().filter(|resync| resync.phase != Phase::Finished) {
                Some(progress) => self.resync(&pair, progress, terms.is_behind_target).await,
                None => Ok(()),
            }
        };
        tokio::select! {
            Err(failure) = resync => Err(failure),
            delivered = self.deliver(&pair, &terms), if !terms.is_behind_target => delivered,
            else => std::future::pending().await,
        }
    }

    async fn run(self) {
        let mut pause = Duration::ZERO;
        loop {
            if let Err(failure) = self.work().await {
                self.note(Some(failure.to_string()));
                pause = longer(pause);
            }
            sleep(pause.max(FIRST_PAUSE)).await;
        }
    }
}
