//! How many drives, nodes and zones can be lost, from where the shards and the voters are.

use std::collections::HashMap;

use catalog::{CatalogStatus, Seat};
use chunks::ShardState;
use drive::{DriveId, Reach};
use erasure::Margin;
use peer::NodeName;
use serde::{Deserialize, Serialize};

use super::SetHealth;
use crate::ledger::{ChunkRecord, Lease, Standing};
use crate::{Master, MasterError};

/// `None` where that quorum is lost already.
pub struct Margins {
    /// With all data that can be read now still readable.
    pub reads: Option<Margin>,
    /// With each set that takes writes now still taking them.
    pub writes: Option<Margin>,
}

/// What the health paths tell.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Quorums {
    pub reads: bool,
    pub writes: bool,
    /// If the node that asks were to stop.
    pub reads_without: bool,
    pub writes_without: bool,
}

impl Master {
    pub(crate) fn quorums(&self, node: &NodeName) -> Quorums {
        let (health, without) = (self.health(), self.margins(&self.catalog.status(), Some(node)));
        let (reads, writes) = (health.sets.iter().all(SetHealth::has_read_quorum), health.state.takes_writes());
        let reads_without = reads && without.reads.is_some();
        Quorums { reads, writes, reads_without, writes_without: writes && without.reads.and(without.writes).is_some() }
    }

    /// Whether an upload is writing to a chunk that would lack its write quorum without the node.
    pub(crate) async fn has_writers_needing(&self, node: &NodeName) -> Result<bool, MasterError> {
        let is_there = |drive| self.drives.get(drive).map(|drive| drive.location().node == *node);
        let needs_it = |record: &ChunkRecord| {
            let current = record.chunk.shards.iter().filter(|shard| shard.state == ShardState::Current);
            let (there, elsewhere): (Vec<bool>, Vec<bool>) =
                current.filter_map(|shard| is_there(shard.drive)).partition(|&there| there);
            record.lease == Lease::Writing
                && !there.is_empty()
                && elsewhere.len() < record.chunk.configured.write_quorum()
        };
        Ok(self.leased_records().await?.iter().any(needs_it))
    }

    /// As they would be `without` a node.
    pub(super) fn margins(&self, catalog: &CatalogStatus, without: Option<&NodeName>) -> Margins {
        let (topology, fleet) = (self.topology(), self.fleet());
        let staying = topology.present().filter(|member| {
            Some(&member.location.node) != without
                && self.drives.get(member.drive).is_some_and(|drive| !drive.is_stopping())
        });
        let places: HashMap<DriveId, _> =
            staying.map(|one| (one.drive, (&one.location.node, one.zone.as_str()))).collect();
        let of = |drives: &mut dyn Iterator<Item = DriveId>, needed| {
            Margin::of(drives.filter_map(|id| places.get(&id).copied()), needed)
        };

        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for set in fleet.sets.values() {
            let Ok(layout) = set.writable_layout(fleet.protection) else { continue };
            writes.extend(of(&mut set.open().map(|drive| drive.id), layout.write_quorum()));
            // So that a store with no data yet tells what its first would survive.
            reads.push(of(&mut set.next_drives(layout).into_iter(), layout.read_quorum()));
        }
        for group in self.census.read().tallies().map(|tally| &tally.group) {
            if group.standing != Standing::Empty && !group.is_lost(|drive| self.drives.is_online(drive)) {
                reads.push(of(&mut group.holders.iter().chain(&group.stale).copied(), group.layout.read_quorum()));
            }
        }
        let voters = catalog.seats.iter().filter(|seat| seat.votes).count();
        let of_voters = |needs_writable: bool, needed| {
            let open = |seat @ Seat { node, .. }: &'_ Seat| {
                let voter = seat.voter.as_ref().filter(|_| seat.votes && (seat.is_ready() || !needs_writable))?;
                let zone = self.drives.peers.zone(node).filter(|_| Some(node) != without)?;
                Some(((node.clone(), zone), voter.mirrors.len().max(1)))
            };
            Margin::of_voters(catalog.seats.iter().filter_map(open).collect(), needed)
        };
        reads.push(of_voters(false, voters.div_ceil(2)));
        let reads = reads.into_iter().reduce(|a, b| Some(a?.least(b?))).flatten();
        let writes = writes.into_iter().reduce(Margin::least).zip(of_voters(true, voters / 2 + 1));
        Margins { reads, writes: writes.map(|(sets, voters)| sets.least(voters)) }
    }
}
