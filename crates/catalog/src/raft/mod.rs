//! The catalog as openraft sees it.

use std::collections::BTreeMap;
use std::sync::Arc;

use openraft::type_config::alias::{CommittedLeaderIdOf, EntryOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{BasicNode, Config, EntryPayload, SnapshotPolicy, StoredMembership};
use serde::{Deserialize, Serialize};

use crate::Batch;

mod network;
mod storage;
#[cfg(test)]
mod tests;

pub use network::{Network, RaftCall};
pub use storage::{Checkpoint, Storage};

openraft::declare_raft_types!(pub Types: D = Batch, R = ());

pub type Raft = openraft::Raft<Types, Storage>;
pub type Entry = EntryOf<Types>;
pub type LogId = LogIdOf<Types>;
pub type LeaderId = CommittedLeaderIdOf<Types>;
pub type Vote = VoteOf<Types>;
/// Each voter has the name that its node had last.
pub type Membership = openraft::Membership<VoterId, BasicNode>;
/// Random, and bound to one log: a node that has lost its log gets another, and so cannot vote twice.
pub type VoterId = u64;

/// Which group of voters a log belongs to. A recovery starts a later one, and shuts the earlier out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Era {
    pub recoveries: u32,
    /// Decides between two recoveries that did not know of each other.
    pub lot: u32,
}

pub fn next_index(last: Option<LogId>) -> u64 {
    last.map_or(0, |id| id.index + 1)
}

/// How much of the log an index or a checkpoint holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub applied: Option<LogId>,
    pub membership: StoredMembershipOf<Types>,
}

impl Progress {
    /// Moves past `entry`, and returns the edits that it makes.
    pub fn advance(&mut self, entry: Entry) -> Batch {
        self.applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Normal(batch) => return batch,
            EntryPayload::Membership(membership) => self.membership = StoredMembership::new(self.applied, membership),
            EntryPayload::Blank => {}
        }
        Batch::default()
    }
}

/// For a sole voter, it returns once that leads and has applied all that was committed.
pub async fn start(
    id: VoterId,
    storage: Storage,
    network: Network,
    is_sole: bool,
) -> Result<Raft, Box<dyn std::error::Error + Send + Sync>> {
    let config = Config {
        election_timeout_min: 500,
        election_timeout_max: 800,
        heartbeat_interval: 100,
        enable_pre_vote: Some(true),
        // A former leader that stood for election as it started would unseat its successor.
        enable_leader_restore: Some(is_sole),
        // A leader with no quorum must not keep the voters that it still reaches from electing another.
        quorum_loss_probe_interval: Some(1600),
        // A node may have been put back from a copy, and is then sent again what it had.
        allow_log_reversion: Some(true),
        broadcast_submitted_on_append: Some(true),
        backoff: Some("100ms".into()),
        // Raft would count entries; checkpoints are due by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        purge_batch_size: 1,
        ..Config::default()
    };
    let here = BasicNode::new(network.peers.name());
    let raft = Raft::new(id, Arc::new(config.validate()?), network, storage.clone(), storage).await?;
    if is_sole {
        if !raft.is_initialized().await? {
            raft.initialize(BTreeMap::from([(id, here)])).await?;
        }
        raft.wait(None).current_leader(id, "the election").await?;
        raft.wait_for_recovery(None).await?;
    }
    Ok(raft)
}
