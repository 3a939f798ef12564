//! What the catalog holds of replication: each bucket's target, the `feed` of keys to bring there, and how far a resync
//! has come. The crate `replication` does the copying.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use catalog::View;
use client::{Client, Key};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::accounts::Table;
use crate::{LastRestore, Master, MasterError, keys};

mod feed;
mod losses;

pub use feed::{Alteration, Altered, Lag};
pub use losses::LostVersions;

const MOST_BUCKETS: usize = 1000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub endpoint: String,
    pub bucket: String,
    pub region: String,
    pub access: String,
    /// In PEM, in place of the system's.
    pub authority: Option<String>,
    /// Nothing is ever removed there.
    pub keeps_deleted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Replication {
    pub queue: u64,
    /// New with each order, so that work under an older one ends.
    pub order: u64,
    pub target: Target,
    sealed_secret: Vec<u8>,
    /// The last restore after which this catalog has caught up with the target.
    restore_seen: Option<LastRestore>,
    /// What was there before replication began has been queued too.
    pub is_filled: bool,
    /// The target's bucket has been there, so if it is missing, it has been lost.
    pub has_begun: bool,
    pub resync: Option<Resync>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// What was written after the backup that the catalog was restored from.
    #[default]
    Fetching,
    Refilling,
    Comparing,
    Finished,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resync {
    pub phase: Phase,
    /// The key after which the phase goes on.
    pub after: String,
    pub compared: u64,
    pub queued: u64,
    pub brought_back: u64,
    pub failed: u64,
    /// Something that the target has could not be fetched, and must not be written over.
    pub is_blocked: bool,
    /// The first few, each with its key.
    pub failures: Vec<String>,
}

pub struct Replications {
    /// By bucket.
    table: Table<Replication>,
    /// By queue.
    standings: Mutex<HashMap<u64, feed::Standing>>,
    /// Of a new order, or a new entry in any queue.
    pub news: watch::Sender<()>,
}

fn purpose(bucket: &str) -> String {
    format!("replication of {bucket}")
}

impl Replications {
    pub fn read(view: &dyn View) -> io::Result<Self> {
        let table = Table::read(view, b'r', "replication of", MOST_BUCKETS)?;
        Ok(Self { table, standings: Mutex::default(), news: watch::Sender::new(()) })
    }

    pub fn feeds(&self, queue: u64) -> bool {
        !self.table.matching(|own| own.queue == queue).is_empty()
    }

    /// For a bucket that is to lose its name. The caller has its lock.
    pub fn check_none(&self, bucket: &str) -> Result<(), MasterError> {
        self.table.get(bucket).map_or(Ok(()), |_| {
            Err(MasterError::BucketState(format!(
                "{bucket} is replicated; end that with `shardwell replication remove`"
            )))
        })
    }
}

impl Master {
    pub fn replications(&self) -> Vec<(String, Arc<Replication>)> {
        self.replications.table.all()
    }

    pub fn replication_news(&self) -> watch::Receiver<()> {
        self.replications.news.subscribe()
    }

    pub fn last_restore(&self) -> Option<LastRestore> {
        self.work.restores.lock().last
    }

    /// Then the target may have the only copy of newer objects, and must not be written to.
    pub fn is_behind_target(&self, replication: &Replication) -> bool {
        replication.restore_seen != self.last_restore()
    }

    pub fn target_client(
        &self,
        Target { endpoint, region, access, authority, .. }: &Target,
        secret: String,
    ) -> Result<Client, MasterError> {
        let key = Key { access: access.clone(), secret };
        Client::new(endpoint, key, region, authority.as_deref(), &self.seams).map_err(MasterError::refused)
    }

    pub fn target_secret(&self, bucket: &str, replication: &Replication) -> Result<String, MasterError> {
        Ok(String::from_utf8_lossy(&self.unseal(&purpose(bucket), &replication.sealed_secret)?).into())
    }

    /// A bucket that has a target keeps its queue, and so can be given a new key or address.
    pub async fn set_replication(&self, bucket: &str, target: Target, secret: &str) -> Result<(), MasterError> {
        let sealed_secret = self.sealer().await?(&purpose(bucket), secret.as_bytes());
        // No change may be half way that has not seen the queue.
        let mut change = self.lock_record(bucket, true).await?;
        let (id, order, table) = (self.bucket_id(bucket)?, self.ids.next(), &self.replications.table);
        let [current, older] = keys::all_versions(id, "");
        let is_empty = !self.has_objects(current).await? && !self.has_objects(older).await?;
        match table.get(bucket) {
            Some(old) => {
                let is_same = (&old.target.endpoint, &old.target.bucket) == (&target.endpoint, &target.bucket);
                let (is_filled, resync) = if is_same { (old.is_filled, old.resync.clone()) } else { (is_empty, None) };
                let has_begun = is_same && old.has_begun;
                table.put(
                    &mut change,
                    bucket,
                    Replication { order, target, sealed_secret, is_filled, has_begun, resync, ..*old },
                );
            }
            None => {
                // The backup may be from before this very target was set up.
                let restore_seen = self.last_restore().filter(|_| self.work.restores.lock().hold.is_none());
                let new = Replication {
                    queue: order,
                    order,
                    target,
                    sealed_secret,
                    restore_seen,
                    is_filled: is_empty,
                    has_begun: false,
                    resync: None,
                };
                table.add(&mut change, bucket, new)?;
            }
        }
        change.then(|master| master.replications.news.send_replace(()));
        self.commit(change).await
    }

    /// What is waiting is dropped, and the target keeps what it has.
    pub async fn remove_replication(&self, bucket: &str) -> Result<(), MasterError> {
        let mut change = self.lock_record(bucket, true).await?;
        let queue = self.replications.table.require(bucket)?.queue;
        self.replications.table.remove(&mut change, bucket);
        change.then(move |master| {
            master.replications.standings.lock().remove(&queue);
            master.replications.news.send_replace(());
            master.has_notices.notify_one();
        });
        self.commit_own(change).await
    }

    /// Commits what `edit` makes of a bucket's record, and queues the keys that are `lacking`.
    /// With an `order`, only if that still stands.
    pub async fn edit_replication(
        &self,
        bucket: &str,
        order: Option<u64>,
        lacking: &[String],
        edit: impl FnOnce(&mut Replication),
    ) -> Result<(), MasterError> {
        let mut change = self.lock_record(bucket, false).await?;
        let mut own = Replication::clone(&*self.replications.table.require(bucket)?);
        if order.is_some_and(|order| order != own.order) {
            return Err(MasterError::Changed);
        }
        edit(&mut own);
        lacking.iter().for_each(|key| self.feed_replication(&mut change, bucket, key, Alteration::Written(None)));
        self.replications.table.put(&mut change, bucket, own);
        change.then(|master| master.replications.news.send_replace(()));
        self.commit_own(change).await
    }

    /// One that is under way starts over.
    pub async fn order_resync(&self, bucket: &str) -> Result<(), MasterError> {
        self.check_writable()?;
        self.edit_replication(bucket, None, &[], |own| {
            (own.order, own.resync) = (self.ids.next(), Some(Resync::default()))
        })
        .await
    }

    /// Stores how far the resync of `order` has come, together with the keys that it found the target to lack.
    pub async fn advance_resync(
        &self,
        bucket: &str,
        order: u64,
        resync: Resync,
        lacking: &[String],
    ) -> Result<(), MasterError> {
        let advance = |own: &mut Replication| {
            if resync.phase != Phase::Fetching && !resync.is_blocked {
                own.restore_seen = self.last_restore();
            }
            own.is_filled |= resync.phase == Phase::Finished && !resync.is_blocked;
            own.resync = Some(resync);
        };
        self.edit_replication(bucket, Some(order), lacking, advance).await
    }
}
