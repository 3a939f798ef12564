//! One node's copy of the catalog, and its part in Raft.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drive::{AllDrives, Buffers, DriveId};
use openraft::async_runtime::WatchReceiver;
use seams::Random;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::mirrors::{Home, Mirrors};
use crate::raft::{self, Era, LogId, Membership, Network, Raft, Storage, VoterId};
use crate::tail::Tail;
use crate::{CatalogError, IndexEngine, Mirroring, OpenError};

const UPKEEP_RETRY: Duration = Duration::from_secs(1);
/// An index of up to this much is rebuilt in about a second.
const QUICKLY_REBUILT_BYTES: u64 = 32 << 20;
const CLOSE_ENTRIES: u64 = 256;
const MIRRORING_ATTEMPTS: usize = 3;
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Options {
    pub drives: Arc<AllDrives>,
    pub engine: Arc<dyn IndexEngine>,
    pub random: Arc<dyn Random>,
    pub buffers: Buffers,
    /// How many lookups may run on the runtime's own threads at once. Fewer than it has threads.
    pub inline_lookups: usize,
    pub stop: CancellationToken,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VoterStatus {
    pub(crate) id: VoterId,
    pub(crate) last: Option<LogId>,
    /// It can vote and take entries.
    pub is_writable: bool,
    /// It knows that it is a voter, and no other copy on its drives is needed.
    pub(crate) is_seated: bool,
    pub mirrors: Vec<DriveId>,
    /// No mirror has all of its log.
    pub has_hole: bool,
    pub wanted: Mirroring,
    /// Where its list of mirrors is. `None` while that is not settled.
    pub(crate) home: Option<Home>,
    pub index: Option<DriveId>,
}

pub struct Voter {
    pub id: VoterId,
    pub era: Era,
    pub storage: Storage,
    /// Raft writes as it starts, so a voter that opens read-only starts it later.
    pub raft: OnceLock<Raft>,
    has_failed_to_start: AtomicBool,
    /// Held while an entry is handed to Raft, so that none of one master's follows the first of the next.
    pub proposing: tokio::sync::Mutex<()>,
    pub stop: CancellationToken,
    opened_with: Membership,
    upkept: watch::Sender<()>,
}

impl VoterStatus {
    /// One that has lost its drives still knows where its log ends, and nothing of what is in it.
    pub(crate) fn can_be_read(&self) -> bool {
        (!self.mirrors.is_empty() && !self.has_hole) || self.index.is_some()
    }
}

impl Options {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// With a `stop` of its own.
    pub(crate) fn child(&self) -> Self {
        Self { stop: self.stop.child_token(), ..self.clone() }
    }
}

impl Voter {
    /// It opens for reading with half of the home set, and turns writable by itself once more than half is there.
    /// A log of an earlier `era` is refused. With `founds`, a blank voter starts a group of its own.
    pub async fn start(
        mirrors: Arc<Mirrors>,
        options: &Options,
        era: Era,
        network: Network,
        founds: bool,
    ) -> Result<Arc<Self>, OpenError> {
        let options = options.child();
        let unless_opened = options.stop.clone().drop_guard();
        let storage = Storage::open(mirrors, &options, era).await.ok_or(OpenError::NoMirror)?;
        let (id, head) = (storage.mirrors.voter, storage.log.head());
        if head.era < era {
            return Err(OpenError::ShutOut);
        }
        storage.mirrors.publish_era(head.era).await;
        let opened_with =
            Tail::read(&storage).await.ok_or(OpenError::NoMirror)?.progress.membership.membership().clone();
        let is_sole = founds || opened_with.voter_ids().eq([id]);
        if is_sole {
            // What a sole voter has logged, it has committed.
            storage.index.catch_up(head.last).await.ok_or(OpenError::NoMirror)?;
        }
        let (raft, proposing, upkept, stop) =
            (OnceLock::new(), ().into(), watch::Sender::new(()), unless_opened.disarm());
        let voter = Arc::new(Self {
            id,
            era: head.era,
            storage,
            raft,
            has_failed_to_start: false.into(),
            proposing,
            stop,
            opened_with,
            upkept,
        });

        let mut upkept = voter.upkept.subscribe();
        tokio::spawn(voter.clone().run(options, network, is_sole));
        let _ = tokio::time::timeout(UPKEEP_RETRY * 30, upkept.changed()).await;
        Ok(voter)
    }

    async fn run(self: Arc<Self>, options: Options, network: Network, is_sole: bool) {
        let Storage { mirrors, index, .. } = &self.storage;
        let upkeep = async {
            let mut drive_changes = options.drives.changes();
            loop {
                let is_whole = mirrors.upkeep().await & index.upkeep().await;
                // Raft's start is announced in place of the first upkeep that allows it.
                if self.raft.get().is_some() || !*mirrors.is_writable.borrow() {
                    self.upkept.send_replace(());
                }
                tokio::select! {
                    _ = drive_changes.changed() => {}
                    () = mirrors.needs_upkeep.notified() => {}
                    () = tokio::time::sleep(UPKEEP_RETRY), if !is_whole => {}
                }
            }
        };
        self.stop
            .run_until_cancelled(async { tokio::join!(upkeep, self.run_raft(network, is_sole), self.mend_holes()) })
            .await;
        index.close();
        if let Some(raft) = self.raft.get() {
            let _ = raft.shutdown().await;
        }
    }

    async fn run_raft(&self, network: Network, is_sole: bool) {
        let raft = loop {
            let _ = self.storage.mirrors.is_writable.subscribe().wait_for(|&writable| writable).await;
            match raft::start(self.id, self.storage.clone(), network.clone(), is_sole).await {
                Ok(raft) => break self.raft.get_or_init(|| raft),
                Err(_) if self.has_failed_to_start.swap(true, Relaxed) => {}
                Err(error) => tracing::error!("the catalog is read-only here until Raft can start: {error}"),
            }
            self.upkept.send_replace(());
            tokio::time::sleep(UPKEEP_RETRY).await;
            self.storage.purge_checkpointed().await;
        };
        self.has_failed_to_start.store(false, Relaxed);
        self.upkept.send_replace(());
        loop {
            self.storage.log.has_outgrown.notified().await;
            // Raft ignores this while one is being written.
            let _ = raft.trigger().snapshot().await;
        }
    }

    async fn mend_holes(&self) {
        let Storage { mirrors, log, .. } = &self.storage;
        loop {
            let _ = mirrors.has_hole.subscribe().wait_for(|&has_hole| has_hole).await;
            let before = log.purged();
            if self.checkpoint().await.is_some() && log.purged() > before {
                mirrors.has_hole.send_replace(false);
            } else if let Some(raft) = self.raft.get() {
                // A checkpoint that is itself damaged is replaced only by a later one.
                let _ = raft.write_blank().await;
            } else {
                self.storage.checkpoint_without_raft().await;
            }
            tokio::time::sleep(UPKEEP_RETRY).await;
        }
    }

    /// Its log has a hole, and there is no index to make up for it, or no Raft to have a checkpoint written.
    pub fn has_lost_entries(&self) -> bool {
        *self.storage.mirrors.has_hole.borrow()
            && (self.storage.index.drive().is_none() || self.has_failed_to_start.load(Relaxed))
    }

    pub fn is_writable(&self) -> bool {
        self.raft.get().is_some() && *self.storage.mirrors.is_writable.borrow()
    }

    /// Raft stops for good at a fault that it cannot get round.
    pub fn has_failed(&self) -> bool {
        self.raft.get().is_some_and(|raft| raft.metrics().borrow_watched().running_state.is_err())
    }

    /// Whether this leads, and `other` has much of the log to fetch, or a checkpoint.
    pub fn leaves_behind(&self, other: VoterId) -> bool {
        let Some(metrics) = self.raft.get().filter(|_| other != self.id).map(Raft::metrics) else { return false };
        let metrics = metrics.borrow_watched();
        let is_close = |&matched: &Option<LogId>| {
            matched.is_some_and(|last| {
                Some(last) >= metrics.purged && Some(last.index + CLOSE_ENTRIES) > metrics.last_log_index
            })
        };
        metrics.replication.as_ref().is_some_and(|matched| !matched.get(&other).is_some_and(is_close))
    }

    /// As the end of its log has it.
    pub fn membership(&self) -> Membership {
        let running = self.raft.get().map(|raft| raft.server_metrics().borrow_watched().membership_config.clone());
        // Raft tells of none until its first turn.
        running
            .filter(|stored| stored.log_id().is_some())
            .map_or_else(|| self.opened_with.clone(), |stored| stored.membership().clone())
    }

    pub fn status(&self) -> VoterStatus {
        let Storage { mirrors, log, index, .. } = &self.storage;
        VoterStatus {
            id: self.id,
            last: log.head().last,
            is_writable: self.is_writable() && !self.has_lost_entries(),
            has_hole: *mirrors.has_hole.borrow(),
            is_seated: mirrors.is_seated(),
            mirrors: mirrors.current_drives(),
            wanted: mirrors.wanted(),
            home: mirrors.home(),
            index: index.drive(),
        }
    }

    /// Succeeds once as many of the wanted mirrors exist as the online drives allow.
    pub async fn mirror(&self, wanted: Mirroring) -> Result<(), CatalogError> {
        let mirrors = &self.storage.mirrors;
        let is_new = mirrors.wanted() != wanted;
        if is_new {
            mirrors.want(wanted);
            mirrors.needs_upkeep.notify_one();
        }
        // A drive may have just gone, or may go meanwhile, with its mirror yet to be made again.
        for attempt in 0..MIRRORING_ATTEMPTS {
            if (is_new && attempt == 0) || !mirrors.has_all_it_could() {
                self.stop.run_until_cancelled(mirrors.upkeep()).await;
            }
        }
        mirrors.has_all_it_could().ok_or(CatalogError::TooFewMirrors)
    }

    /// Has a checkpoint take the place of all that is in the log now.
    async fn checkpoint(&self) -> Option<()> {
        let (log, raft) = (&self.storage.log, self.raft.get()?);
        let checkpoint = async {
            let last = log.head().last;
            log.end_segment().await?;
            while log.purged() < last {
                raft.trigger().snapshot().await.ok()?;
                tokio::time::sleep(UPKEEP_RETRY / 10).await;
            }
            log.purged().map(|purged| log.purge(purged))
        };
        tokio::time::timeout(CHECKPOINT_PATIENCE, checkpoint).await.ok()?
    }

    /// Gives back the space of deleted keys now, where it would otherwise go as new commits push it out.
    pub async fn shrink(&self) -> Option<()> {
        let Storage { mirrors, index, .. } = &self.storage;
        self.checkpoint().await?;
        if mirrors.files(|files| files.checkpoint.is_some_and(|file| file.length <= QUICKLY_REBUILT_BYTES)) {
            index.shrink().await;
        }
        Some(())
    }
}
