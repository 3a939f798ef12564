//! A node of a cluster.
//!
//! Its gateway makes the same `calls` as on one machine, and `route` takes them to whichever node is master. `office`
//! runs the master while that is this node, and answers. `tickets` make a repeated call take effect once, and the
//! `heartbeat` carries what needs no answer. `join` is how a node gets there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::Host;
use drive::AllDrives;
use parking_lot::{Mutex, RwLock};
use peer::{Board, NodeName, Topic};
use tokio::time::{Instant, sleep, timeout};

use crate::{Boot, Master, Node};

mod asking;
mod calls;
mod gateways;
mod heartbeat;
mod join;
mod office;
mod route;
mod tickets;
mod visit;

pub use calls::{Call, Kind as CallKind};
pub use gateways::Gateways;
use heartbeat::Heartbeat;
#[cfg(any(test, fuzzing))]
pub use office::Envelope;
pub use office::Notice;
pub use tickets::Answers;
use tickets::Tickets;

/// By then each gateway has heard that this node is stopping, and has sent its last stripe.
const QUIET_FOR: Duration = Duration::from_millis(500);
const MOST_QUIET_WAITS: usize = 240;

pub struct Cluster {
    node: Arc<Node>,
    drives: Arc<AllDrives>,
    host: Arc<Host>,
    board: Arc<Board<Notice>>,
    /// The nodes on the command line.
    listed: Vec<NodeName>,
    /// The master or its stand-in, while it runs here.
    master: RwLock<Option<Arc<Master>>>,
    /// When a master last answered a heartbeat.
    led_until: Mutex<Instant>,
    /// Since when enough voters have been there for an election, and yet no master within reach.
    expects_master_since: Mutex<Option<Instant>>,
    tickets: Tickets,
    revisions: asking::RevisionRounds,
    heartbeat: Heartbeat,
}

impl Cluster {
    fn new(boot: &Boot, drives: Arc<AllDrives>, host: Arc<Host>) -> Arc<Self> {
        let mut listed: Vec<NodeName> = boot.line.pools.iter().flatten().map(|at| at.node.clone()).collect();
        listed.sort();
        listed.dedup();
        let cluster = Arc::new(Self {
            node: boot.node.clone(),
            board: Board::new(&boot.peers, Topic::MasterBoard, Notice::Starting),
            drives,
            host,
            listed,
            master: RwLock::default(),
            led_until: Instant::now().into(),
            expects_master_since: Mutex::default(),
            tickets: Tickets::new(u64::from_le_bytes(boot.seams.random.bytes())),
            revisions: Default::default(),
            heartbeat: Heartbeat::default(),
        });
        boot.peers.serve(Topic::Master, cluster.clone());
        cluster
    }

    pub fn here(&self) -> &NodeName {
        self.drives.peers.name()
    }

    pub fn stands_in(&self) -> bool {
        self.master.read().as_ref().is_some_and(|master| master.catalog.is_stand_in())
    }

    /// Hands over what this node does for the others, so that its end fails no request and leaves no chunk short.
    pub async fn leave(&self) {
        self.heartbeat.has_no_clients.store(true, Relaxed);
        self.drives.announce_stop();
        self.host.hand_over().await;
        for waits in 0..MOST_QUIET_WAITS {
            let before = self.drives.local.appends();
            sleep(QUIET_FOR).await;
            // A slow upload ends its chunk only with its next stripe.
            let is_needed = timeout(QUIET_FOR * 4, self.ask(Call::IsNeededByWriters)).await == Ok(Ok(true));
            if self.drives.local.appends() == before && !is_needed {
                break;
            } else if waits == 2 {
                tracing::info!("waiting for uploads through other nodes to let go of this one");
            }
        }
    }
}
