//! A node's part in keeping the catalog.
//!
//! It runs the node's voter, if it has one, and posts how that stands. `mandate` decides when this node is master,
//! `seating` changes who votes, and `recovery` and `restoring` start a new group.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use peer::{Board, Desk, NodeName, Topic};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::catalog::Mandate;
use crate::mirrors::{self, Mirrors};
use crate::raft::{Era, Network};
use crate::voter::Voter;
use crate::{Catalog, Mirroring, OpenError, Options, Seat, VoterStatus};

mod calls;
mod mandate;
mod recovery;
mod restoring;
mod seating;

pub(crate) use calls::Call;
pub use seating::Seating;

const POST_EVERY: Duration = Duration::from_millis(100);
const REOPEN_EVERY: Duration = Duration::from_secs(2);

pub struct Host {
    options: Options,
    network: Network,
    state: Mutex<State>,
    /// Held while a voter is opened, made or given up.
    changing: tokio::sync::Mutex<()>,
    is_stopping: AtomicBool,
}

#[derive(Default)]
struct State {
    voter: Option<Arc<Voter>>,
    /// Why the last try found none.
    problem: Option<OpenError>,
    /// The latest that this node has heard of.
    era: Era,
    /// Since when the node has had no mirror of a voter.
    bare_since: Option<Instant>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notice {
    era: Era,
    pub voter: Option<VoterStatus>,
    /// Enough voters are within its reach to elect a master.
    sees_majority: bool,
    is_stopping: bool,
    /// The nodes of the group, which a newcomer may not have on its command line.
    nodes: Vec<NodeName>,
}

impl Host {
    pub fn new(options: Options) -> Arc<Self> {
        let peers = options.drives.peers.clone();
        let board = Board::new(&peers, Topic::CatalogBoard, Notice::default());
        let outgoing = Arc::new(Desk::new(u64::from_le_bytes(options.random.bytes())));
        let (network, (state, changing, is_stopping)) = (Network { peers, board, outgoing }, Default::default());
        let host = Arc::new(Self { options, network, state, changing, is_stopping });
        host.network.peers.serve(Topic::Catalog, host.clone());
        if host.here().is_in_cluster() {
            host.options.spawn(host.clone().keep_posting());
        }
        host
    }

    fn here(&self) -> &NodeName {
        self.network.peers.name()
    }

    fn voter(&self) -> Option<Arc<Voter>> {
        self.state.lock().voter.clone()
    }

    /// Returns the latest.
    fn note_era(&self, era: Era) -> Era {
        let known = &mut self.state.lock().era;
        *known = era.max(*known);
        *known
    }

    /// Why this node has no copy of the catalog open.
    pub fn problem(&self) -> Option<OpenError> {
        self.state.lock().problem.clone()
    }

    async fn start(&self, mirrors: Arc<Mirrors>, era: Era, founds: bool) -> Result<Arc<Voter>, OpenError> {
        let voter = Voter::start(mirrors, &self.options, era, self.network.clone(), founds).await?;
        let mut state = self.state.lock();
        *state = State { voter: Some(voter.clone()), era: voter.era.max(state.era), ..State::default() };
        drop(state);
        self.post();
        Ok(voter)
    }

    fn stop_voter(&self) {
        let voter = self.state.lock().voter.take();
        voter.inspect(|voter| voter.stop.cancel());
        self.post();
    }

    async fn blank_mirrors(&self, wanted: Mirroring) -> Result<Arc<Mirrors>, OpenError> {
        let known = mirrors::known_voters(&self.options.drives, Era::default()).await?;
        // The drives with this node's last voter may be away. The log has grown since that one was born.
        let log_end = self.open_voters().iter().filter_map(|(_, voter)| voter.last).map(|last| last.index + 1).max();
        Ok(Mirrors::blank(&self.options, wanted, known.next_birth.max(log_end.unwrap_or(0))))
    }

    /// Starts an empty catalog. Only for drives that have never held one.
    pub async fn found(&self, wanted: Mirroring) -> Result<(), OpenError> {
        self.start(self.blank_mirrors(wanted).await?, Era::default(), true).await.map(drop)
    }

    /// Opens the youngest voter whose newest log is on this node's drives.
    pub async fn open(&self) -> Result<(), OpenError> {
        let _changing = self.changing.lock().await;
        if self.voter().is_some() {
            return Ok(());
        }
        let outcome = self.open_youngest().await;
        let mut state = self.state.lock();
        state.problem = outcome.clone().err();
        state.bare_since = state.problem.as_ref().map(|_| state.bare_since.unwrap_or_else(Instant::now));
        outcome
    }

    async fn open_youngest(&self) -> Result<(), OpenError> {
        let heard = self.state.lock().era;
        let known = mirrors::known_voters(&self.options.drives, heard).await?;
        let (era, mut outcome) = (self.note_era(known.era), Err(OpenError::NoList));
        for voter in known.own {
            outcome =
                async { self.start(Mirrors::load(&self.options, voter).await?, era, false).await.map(drop) }.await;
            if !outcome.as_ref().is_err_and(OpenError::means_no_log) {
                break;
            }
        }
        outcome
    }

    /// For a store on one machine, once it is open. `None` if its catalog has other voters.
    pub fn sole_mandate(self: &Arc<Self>) -> Option<Arc<Catalog>> {
        let voter = self.voter().filter(|voter| voter.membership().voter_ids().eq([voter.id]))?;
        Some(Catalog::new(self, voter, Mandate::Sole, 0))
    }

    /// For a node of a cluster: opens its voter whenever it has none and might. Ends only at a newer format.
    pub async fn keep_open(&self) -> OpenError {
        let mut changes = self.options.drives.changes();
        loop {
            if let Err(error @ OpenError::NewerFormat(_)) = self.open().await {
                return error;
            }
            let _ = tokio::time::timeout(REOPEN_EVERY, changes.changed()).await;
        }
    }

    async fn keep_posting(self: Arc<Self>) {
        loop {
            let posts = self.network.board.posts();
            posts.values().flat_map(|posted| &posted.value.nodes).for_each(|node| self.network.peers.meet(node));
            let era = self.note_era(posts.values().map(|posted| posted.value.era).max().unwrap_or_default());
            if let Some(voter) = self.voter() {
                self.tend(&voter, era).await;
            }
            self.post();
            sleep(POST_EVERY).await;
        }
    }

    async fn tend(&self, voter: &Voter, era: Era) {
        if (voter.era < era || voter.has_failed())
            && let Ok(_changing) = self.changing.try_lock()
        {
            let cause = if voter.era < era { "a recovery has shut it out" } else { "Raft has stopped" };
            tracing::warn!("this node closes its copy of the catalog, because {cause}");
            return self.stop_voter();
        }

        let is_bare = voter.storage.mirrors.is_bare() || voter.has_lost_entries();
        let since = self.state.lock().bare_since.unwrap_or_else(Instant::now);
        self.state.lock().bare_since = is_bare.then_some(since);
        self.decline_to_lead_if_unfit(voter).await;
    }

    fn post(&self) {
        let (voter, era, is_stopping) = (self.voter(), self.state.lock().era, self.is_stopping.load(Relaxed));
        let membership = voter.as_ref().map(|voter| voter.membership()).unwrap_or_default();
        let (sees_majority, nodes) =
            (self.sees_majority(&membership), membership.nodes().map(|(_, node)| NodeName::new(&node.addr)).collect());
        self.network.board.post(Notice {
            era,
            voter: voter.map(|voter| voter.status()),
            sees_majority,
            nodes,
            is_stopping,
        });
    }

    /// The voters that are within reach and open, with their nodes.
    fn open_voters(&self) -> Vec<(NodeName, VoterStatus)> {
        let (posts, era) = (self.network.board.posts(), self.state.lock().era);
        let others = posts.iter().filter(|(_, posted)| posted.link.is_some() && posted.value.era == era);
        let others = others.filter_map(|(node, posted)| Some((node.clone(), posted.value.voter.clone()?)));
        others.chain(self.voter().map(|voter| (self.here().clone(), voter.status()))).collect()
    }

    pub(crate) fn seats(&self, own: &Voter) -> Vec<Seat> {
        let (membership, open) = (own.membership(), self.open_voters());
        let absent = membership.voter_ids().filter(|id| open.iter().all(|(_, voter)| voter.id != *id));
        let absent = absent.filter_map(|id| membership.get_node(&id));
        let mut seats: Vec<Seat> = absent
            .map(|node| Seat { node: NodeName::new(&node.addr), votes: true, is_behind: false, voter: None })
            .collect();
        for (node, voter) in open {
            seats.push(Seat {
                node,
                votes: membership.voter_ids().any(|id| id == voter.id),
                is_behind: own.leaves_behind(voter.id),
                voter: Some(voter),
            });
        }
        seats
    }
}
