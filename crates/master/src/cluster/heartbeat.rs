//! A gateway's heartbeat: its leases, reads and findings go to the master, and news of the store comes back.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use chunks::{Chunk, ChunkMaster, ChunkStore, Epoch, WriteError};
use drive::{ChunkId, ShardError, ShardId};
use erasure::Protection;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::office::Office;
use super::{Call, Cluster};
use crate::Membership;
use crate::epochs::Epochs;
use crate::fleet::Topology;
use crate::ledger::MOST_REPORTS;
use crate::work::{Moment, Readers, Traffic, Uses};

const BEAT: Duration = Duration::from_millis(200);
/// News brings a beat forward, but not closer to the last than this.
const SHORTEST_BEAT: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Heartbeat {
    pub readers: Readers,
    /// The node is stopping, and its last request has ended.
    pub has_no_clients: AtomicBool,
    leased: Mutex<Vec<ChunkId>>,
    news: Mutex<News>,
    has_news: Notify,
    epochs: Epochs,
}

/// What is lost on the way does no harm: a lease runs out, and damage is met again.
#[derive(Default, Serialize, Deserialize)]
pub struct News {
    pub released: Vec<ChunkId>,
    pub damaged: HashMap<ShardId, ShardError>,
    pub read_around: HashSet<ChunkId>,
}

/// A master, and its epoch.
pub type Stamp = (Office, u64);

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub leased: Vec<ChunkId>,
    pub news: News,
    /// `None` once it will read no more.
    pub uses: Option<Uses>,
    pub is_busy: bool,
    pub stamp: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Word {
    pub stamp: Stamp,
    pub moment: Moment,
    /// Only if the stamp is new.
    pub topology: Option<Arc<Topology>>,
}

impl Cluster {
    pub(super) async fn keep_beating(self: Arc<Self>, chunks: Arc<ChunkStore>) {
        let (own, mut traffic, mut stamp) = (&self.heartbeat, Traffic::of(&chunks), None);
        loop {
            let (leased, news) = (own.leased.lock().clone(), take(&mut *own.news.lock()));
            let uses = (!own.has_no_clients.load(Relaxed)).then(|| own.readers.uses());
            let report = Report { leased, news, uses, is_busy: traffic.is_heavy(&chunks), stamp };
            if let Ok(Word { stamp: heard, moment, topology }) = self.ask(Call::Heartbeat(report)).await {
                if heard.0.is_master {
                    *self.led_until.lock() = Instant::now();
                    own.readers.move_on_to(moment);
                }
                if let Some(topology) = topology {
                    own.epochs.begin();
                    self.follow(topology);
                }
                stamp = Some(heard);
            }
            sleep(SHORTEST_BEAT).await;
            let _ = timeout(BEAT - SHORTEST_BEAT, own.has_news.notified()).await;
        }
    }

    /// Has this node watch its drives that are in the store, and let go of those that have left it.
    fn follow(&self, topology: Arc<Topology>) {
        for member in topology.members.iter().filter(|member| self.drives.is_here(&member.location)) {
            let (local, path) = (self.drives.local.clone(), member.location.path.clone());
            match member.membership {
                Membership::Drained => local.forget(&path),
                // A drive that hangs must not hold up the heartbeat.
                _ => self.drives.peers.spawn(async move { local.watch(&path).await }),
            }
        }
        self.node.note_topology(topology);
    }

    /// Writers need not wait for the master to learn that a drive has gone. Also keeps the known nodes dialled.
    pub(super) async fn keep_watch(self: Arc<Self>) {
        let mut changes = self.drives.changes();
        loop {
            self.known_nodes().iter().for_each(|node| self.drives.peers.meet(node));
            let is_expected = self.host.expects_master() && self.office().is_none_or(|(office, _)| !office.is_master);
            let since = self.expects_master_since.lock().unwrap_or_else(Instant::now);
            *self.expects_master_since.lock() = is_expected.then_some(since);
            if timeout(BEAT, changes.changed()).await.is_ok() {
                self.heartbeat.epochs.begin();
            }
        }
    }
}

#[async_trait]
impl ChunkMaster for Cluster {
    async fn grant(&self, protection: Protection) -> Result<Chunk, WriteError> {
        let usable = self.drives.online().into_iter().filter(|drive| !drive.is_stopping()).map(|drive| drive.id());
        Ok(self.ask(Call::Grant(protection, usable.collect())).await?)
    }

    fn renew(&self, chunks: &[ChunkId]) {
        *self.heartbeat.leased.lock() = chunks.into();
    }

    fn release(&self, chunk: ChunkId) {
        self.heartbeat.news.lock().released.push(chunk);
        self.heartbeat.has_news.notify_one();
    }

    fn epoch(&self) -> Epoch {
        self.heartbeat.epochs.current()
    }

    async fn await_new_epoch(&self) {
        self.heartbeat.epochs.await_new().await;
    }

    fn report(&self, shard: ShardId, error: ShardError) {
        let damaged = &mut self.heartbeat.news.lock().damaged;
        if error.is_damage() && damaged.len() < MOST_REPORTS {
            damaged.insert(shard, error);
            self.heartbeat.has_news.notify_one();
        }
    }

    fn read_around(&self, chunk: ChunkId) {
        let read_around = &mut self.heartbeat.news.lock().read_around;
        if read_around.len() < MOST_REPORTS {
            read_around.insert(chunk);
        }
    }
}
