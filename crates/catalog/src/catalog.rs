//! A master's hold on the catalog, for one tenure.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use drive::{DriveId, SetId};
use openraft::impls::ProgressResponder;
use peer::NodeName;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::raft::{Era, LeaderId};
use crate::tail::{Overlaid, Tail};
use crate::voter::Voter;
use crate::{Batch, CatalogError, Host, View, VoterStatus};

/// A later master has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tenure {
    pub(crate) era: Era,
    pub(crate) index: u64,
}

pub(crate) enum Mandate {
    /// The store is on one machine, and nobody else can lead.
    Sole,
    Leader(LeaderId),
    /// Half of the voters are left, and this one has the newest log. It can only read.
    StandIn(Arc<Tail>),
}

pub struct Catalog {
    pub(crate) host: Arc<Host>,
    pub(crate) voter: Arc<Voter>,
    pub(crate) mandate: Mandate,
    pub tenure: Tenure,
    /// Once this is cancelled, nothing more is committed or confirmed.
    pub ended: CancellationToken,
    pub(crate) rounds: Rounds,
}

/// Rounds of asking the other voters whether the mandate still holds.
#[derive(Default)]
pub(crate) struct Rounds {
    pub begun: AtomicU64,
    pub wanted: AtomicU64,
    pub is_wanted: Notify,
    pub passed: watch::Sender<u64>,
}

pub struct CatalogStatus {
    pub is_writable: bool,
    pub seats: Vec<Seat>,
}

/// A node that votes, or has a copy of the catalog.
pub struct Seat {
    pub node: NodeName,
    pub votes: bool,
    /// It could hold up a commit for long: it has much of the log to fetch, or a checkpoint.
    pub is_behind: bool,
    /// `None` while the node is out of reach, or cannot show that it has its log.
    pub voter: Option<VoterStatus>,
}

impl Seat {
    /// It can take the next commit.
    pub fn is_ready(&self) -> bool {
        !self.is_behind && self.voter.as_ref().is_some_and(|voter| voter.is_writable)
    }

    /// Whether the drive has a mirror or the index, or the list of mirrors counts on it. An absent voter cannot say.
    pub fn may_need(&self, set: SetId, drive: DriveId) -> bool {
        self.voter.as_ref().is_none_or(|voter| {
            voter.mirrors.contains(&drive)
                || voter.index == Some(drive)
                || voter.home.as_ref().is_none_or(|home| home.counts(set, drive))
        })
    }
}

impl Catalog {
    pub(crate) fn new(host: &Arc<Host>, voter: Arc<Voter>, mandate: Mandate, index: u64) -> Arc<Self> {
        let (tenure, ended) = (Tenure { era: voter.era, index }, voter.stop.child_token());
        Arc::new(Self { host: host.clone(), voter, mandate, tenure, ended, rounds: Rounds::default() })
    }

    pub fn is_stand_in(&self) -> bool {
        matches!(self.mandate, Mandate::StandIn(_))
    }

    /// It opened where it could not be written, so the end of its log may be on only some of its mirrors.
    pub fn is_unsettled(&self) -> bool {
        self.voter.raft.get().is_none()
    }

    pub fn is_writable(&self) -> bool {
        if matches!(self.mandate, Mandate::Leader(_)) && !self.voter.is_writable() {
            self.resign();
        }
        !self.is_stand_in() && self.voter.is_writable() && !self.ended.is_cancelled()
    }

    /// In a cluster, a fault of this node's own drives is no answer: the call is put to the next master.
    fn resign(&self) {
        if !matches!(self.mandate, Mandate::Sole) {
            self.ended.cancel();
        }
    }

    pub fn status(&self) -> CatalogStatus {
        CatalogStatus { is_writable: self.is_writable(), seats: self.host.seats(&self.voter) }
    }

    /// Grows with each commit.
    pub fn log_length(&self) -> u64 {
        crate::raft::next_index(self.voter.storage.log.head().last)
    }

    /// Returns once the batch is durable and readers see it. If quorum is lost meanwhile, it waits for its return.
    pub async fn commit(&self, batch: Batch) -> Result<(), CatalogError> {
        let stopped = |cause: &dyn ToString| {
            // The entry may yet be committed, which only a new master can learn.
            self.resign();
            CatalogError::Stopped(cause.to_string())
        };
        let (proposing, (responder, outcome)) = (self.voter.proposing.lock().await, ProgressResponder::complete_only());
        let raft = self.voter.raft.get().filter(|_| self.is_writable()).ok_or(CatalogError::ReadOnly)?;
        let write = raft.write(batch).responder(responder);
        match self.mandate {
            Mandate::Leader(leader) => write.with_leader(leader).await,
            _ => write.await,
        }
        .map_err(|error| stopped(&error))?;
        drop(proposing);
        outcome.await.map_err(|error| stopped(&error))?.map(drop).map_err(|error| stopped(&error))
    }

    /// Succeeds if, at some instant after this call, no other master had committed anything that this one lacks.
    /// Calls that overlap share a round.
    pub fn confirm(&self) -> impl Future<Output = Result<(), CatalogError>> + '_ {
        let (is_sole, needed) = (matches!(self.mandate, Mandate::Sole), self.rounds.begun.load(SeqCst) + 1);
        if !is_sole && self.rounds.wanted.fetch_max(needed, SeqCst) < needed {
            self.rounds.is_wanted.notify_one();
        }
        async move {
            if is_sole {
                return Ok(());
            }
            let mut passed = self.rounds.passed.subscribe();
            let outcome = self.ended.run_until_cancelled(passed.wait_for(|&round| round >= needed)).await;
            outcome.map(drop).ok_or(CatalogError::Deposed)
        }
    }

    /// For a few keys. An error from `read` means that the index is damaged: it is rebuilt, and `read` runs again.
    /// One that wraps a `CatalogError` is only passed on.
    pub async fn look_up<T: Send + 'static>(
        &self,
        read: impl Fn(&dyn View) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T, CatalogError> {
        self.voter.storage.index.read(true, self.reader(read)).await.inspect_err(|_| self.resign())?
    }

    /// As `look_up`, for many keys.
    pub async fn scan<T: Send + 'static>(
        &self,
        read: impl Fn(&dyn View) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T, CatalogError> {
        self.voter.storage.index.read(false, self.reader(read)).await.inspect_err(|_| self.resign())?
    }

    /// Tells the reader's own errors from those of the index.
    fn reader<T, R: Fn(&dyn View) -> io::Result<T> + Clone>(
        &self,
        read: R,
    ) -> impl Fn(&dyn View) -> io::Result<Result<T, CatalogError>> + Clone + use<T, R> {
        let tail = if let Mandate::StandIn(tail) = &self.mandate { Some(tail.clone()) } else { None };
        move |view| {
            let overlaid = tail.as_ref().map(|tail| Overlaid(view, tail));
            let outcome = read(overlaid.as_ref().map_or(view, |overlaid| overlaid));
            outcome.map(Ok).or_else(|error| error.downcast().map(Err))
        }
    }
}
