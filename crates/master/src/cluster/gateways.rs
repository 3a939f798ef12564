//! The master's side of the heartbeats: what each gateway last said.

use std::collections::BTreeMap;
use std::time::Duration;

use chunks::ChunkMaster;
use parking_lot::Mutex;
use peer::NodeName;
use tokio::time::Instant;

use super::heartbeat::{Report, Word};
use crate::Master;
use crate::fleet::Topology;
use crate::work::Uses;

/// A gateway that has been silent for this long holds up no deletion.
const SILENT_AFTER: Duration = Duration::from_secs(60);
const BUSY_FOR: Duration = Duration::from_secs(1);

pub struct Gateways(Mutex<BTreeMap<NodeName, Heard>>);

struct Heard {
    at: Instant,
    uses: Uses,
    is_busy: bool,
}

impl Gateways {
    /// Until it says otherwise, any node may be reading anything that an earlier master gave it.
    pub fn new(topology: &Topology) -> Self {
        let unheard =
            |node: &NodeName| (node.clone(), Heard { at: Instant::now(), uses: Uses::everything(), is_busy: false });
        Self(Mutex::new(topology.nodes().into_iter().filter(|node| node.is_in_cluster()).map(unheard).collect()))
    }

    fn each<T>(&self, read: impl Fn(&Heard) -> T) -> Vec<T> {
        let mut heard = self.0.lock();
        heard.retain(|_, heard| heard.at.elapsed() < SILENT_AFTER);
        heard.values().map(read).collect()
    }

    /// Each gateway has reported since then.
    pub fn all_heard_since(&self) -> Option<Instant> {
        self.each(|heard| heard.at).into_iter().min()
    }

    pub fn uses(&self) -> Vec<Uses> {
        self.each(|heard| heard.uses.clone())
    }

    pub fn are_busy(&self) -> bool {
        self.each(|heard| heard.is_busy && heard.at.elapsed() < BUSY_FOR).contains(&true)
    }
}

impl Master {
    pub(super) fn hear(&self, from: &NodeName, Report { leased, news, uses, is_busy, stamp }: Report) -> Word {
        self.renew(&leased);
        let released = self.leases.lock().running_among(&news.released.into_iter().collect());
        released.into_iter().for_each(|chunk| self.release(chunk));
        news.damaged.into_iter().for_each(|(shard, error)| self.report(shard, error));
        news.read_around.into_iter().for_each(|chunk| self.read_around(chunk));
        match uses {
            Some(uses) => self.gateways.0.lock().insert(from.clone(), Heard { at: Instant::now(), uses, is_busy }),
            None => self.gateways.0.lock().remove(from),
        };
        let own = (self.office(), self.epochs.current().0);
        Word { stamp: own, moment: self.readers.now(), topology: (stamp != Some(own)).then(|| self.topology()) }
    }
}
