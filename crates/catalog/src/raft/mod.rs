//! The catalog as openraft sees it.

use std::sync::Arc;

use openraft::type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{Config, EmptyNode, EntryPayload, SnapshotPolicy, StoredMembership};
use serde::{Deserialize, Serialize};

use crate::Batch;

mod network;
mod storage;

pub use storage::Storage;

openraft::declare_raft_types!(pub Types: D = Batch, R = (), Node = EmptyNode);

pub type Raft = openraft::Raft<Types, Storage>;
pub type Entry = EntryOf<Types>;
pub type LogId = LogIdOf<Types>;
pub type Vote = VoteOf<Types>;

const SOLE_VOTER: u64 = 1;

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

/// Returns once this node leads and has applied all that was committed.
pub async fn start(storage: Storage) -> Result<Raft, Box<dyn std::error::Error + Send + Sync>> {
    let config = Config {
        election_timeout_min: 500,
        election_timeout_max: 1000,
        heartbeat_interval: 100,
        enable_pre_vote: Some(true),
        // Raft would count entries; checkpoints are due by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        purge_batch_size: 1,
        ..Config::default()
    };
    let raft = Raft::new(SOLE_VOTER, Arc::new(config.validate()?), network::NoPeers, storage.clone(), storage).await?;
    if !raft.is_initialized().await? {
        raft.initialize(std::collections::BTreeSet::from([SOLE_VOTER])).await?;
    }
    raft.wait(None).current_leader(SOLE_VOTER, "the election").await?;
    raft.wait_for_recovery(None).await?;
    Ok(raft)
}
