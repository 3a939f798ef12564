//! How safe the store is right now.

use std::collections::{BTreeMap, BTreeSet};

use drive::{DriveId, Finding, Location, Reach, SetId};
use erasure::{Layout, Margin};
use peer::NodeName;
use seams::Space;

use super::Member;
use crate::Master;
use crate::ledger::Standing;
use crate::plan::Attendance;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Every drive is online, every chunk has every shard, and the catalog has all its voters and mirrors.
    Healthy,
    Degraded,
    ReadOnly,
    Unavailable,
}

pub struct Health {
    pub state: State,
    /// `None` while a stand-in answers.
    pub master: Option<NodeName>,
    /// How much more may be lost with all data still readable.
    pub can_lose: Margin,
    /// The same with writes still taken. `None` if they are not taken now.
    pub can_lose_and_write: Option<Margin>,
    pub nodes: Vec<NodeHealth>,
    pub sets: Vec<SetHealth>,
    pub drives: Vec<DriveHealth>,
    pub chunks: u64,
    /// Chunks that can be read, and lack a shard.
    pub degraded_chunks: u64,
    pub lost_chunks: u64,
    pub objects: u64,
    pub live_bytes: u64,
    pub trash_bytes: u64,
    pub reclaimable_bytes: u64,
    /// Shard files that this catalog never made. While there are any, nothing is deleted.
    pub unknown_files: usize,
    /// Nor is anything while a restore's hold lasts.
    pub is_held: bool,
    /// Of all voters together.
    pub mirrors: usize,
    pub wanted_mirrors: usize,
}

pub struct NodeHealth {
    pub name: NodeName,
    pub zone: String,
    /// Why it is offline.
    pub problem: Option<String>,
    pub votes: bool,
    /// It votes, and cannot now.
    pub lacks_log: bool,
}

pub struct SetHealth {
    pub id: SetId,
    /// For new data, with every drive online.
    pub layout: Layout,
    pub members: usize,
    pub online: usize,
    /// Online, and neither leaving nor stopping.
    pub open: usize,
    /// How many more drives may be lost, whichever they are, with all data still readable.
    pub spare_for_reads: usize,
}

pub struct DriveHealth {
    pub member: Member,
    /// Why it is offline.
    pub problem: Option<String>,
    /// Its shards are waiting for a drive to be rebuilt on.
    pub needs_replacing: bool,
    pub space: Space,
    pub room_bytes: u64,
    pub shard_bytes: u64,
    pub has_mirror: bool,
    pub has_index: bool,
}

impl State {
    pub fn takes_writes(self) -> bool {
        matches!(self, Self::Healthy | Self::Degraded)
    }
}

impl SetHealth {
    pub fn has_read_quorum(&self) -> bool {
        self.online >= self.layout.read_quorum()
    }

    pub fn spare_for_writes(&self) -> Option<usize> {
        self.open.checked_sub(self.layout.write_quorum())
    }
}

impl Master {
    pub fn health(&self) -> Health {
        // Before the census is read, since damage moves from the one to the other.
        let may_lack_shards = self.may_lack_shards();
        let (topology, catalog, totals) = (self.topology(), self.catalog.status(), *self.totals.lock());
        let online: BTreeSet<DriveId> = self.drives.online().iter().map(|drive| drive.id()).collect();
        let fleet = self.fleet();
        let set_health = |(id, size)| {
            let layout = fleet.protection.layout(size).ok()?;
            let (members, online) = topology
                .members_of(id)
                .fold((0, 0), |(members, up), member| (members + 1, up + usize::from(online.contains(&member.drive))));
            let spare_for_reads = online.min(layout.shards()).saturating_sub(layout.read_quorum());
            let open = fleet.sets.get(&id).map_or(0, |set| set.open().count());
            Some((id, SetHealth { id, layout, members, online, open, spare_for_reads }))
        };
        let mut sets: BTreeMap<SetId, SetHealth> = topology.sets().filter_map(set_health).collect();

        let (mut chunks, mut degraded_chunks, mut lost_chunks, mut reclaimable_bytes) = (0, 0, 0, 0);
        for tally in self.census.read().tallies() {
            let (group, layout) = (&tally.group, tally.group.layout);
            let good = group.holders.iter().filter(|drive| online.contains(drive)).count();
            chunks += tally.chunks;
            if group.standing != Standing::Dense {
                reclaimable_bytes += (tally.shard_bytes - tally.needed_shard_bytes) * layout.data() as u64;
            }
            if group.standing == Standing::Empty {
                continue;
            }
            let is_lost = group.is_lost(|drive| online.contains(&drive));
            lost_chunks += tally.chunks * u64::from(is_lost);
            degraded_chunks += tally.chunks * u64::from(!is_lost && good < layout.shards());
            if let Some(set) = sets.get_mut(&group.set) {
                set.spare_for_reads = set.spare_for_reads.min(good.saturating_sub(layout.read_quorum()));
            }
        }
        let margins = self.margins(&catalog, None);
        let seating = self.seating(&self.settings(), None);
        let voters = || catalog.seats.iter().filter(|seat| seat.votes);
        let open = || catalog.seats.iter().filter_map(|seat| seat.voter.as_ref());
        let mirrors = voters().filter_map(|seat| seat.voter.as_ref()).map(|voter| voter.mirrors.len()).sum();
        let wanted_mirrors = seating.values().map(|wanted| wanted.copies).sum();
        if let ([_], Some(sole)) = (catalog.seats.as_slice(), open().next())
            && let Some(home) = sets.get_mut(&sole.wanted.home.set)
        {
            home.spare_for_reads = home.spare_for_reads.min(sole.mirrors.len().saturating_sub(1));
        }
        let is_kept = |(node, wanted): (&NodeName, &catalog::Mirroring)| {
            let voter =
                voters().find(|seat| seat.node == *node && seat.is_ready()).and_then(|seat| seat.voter.as_ref());
            voter.is_some_and(|voter| voter.mirrors.len() >= wanted.copies && !voter.has_hole)
        };

        let sets: Vec<SetHealth> = sets.into_values().collect();
        let is_whole =
            sets.iter().all(|set| set.online == set.members) && degraded_chunks + lost_chunks == 0 && !may_lack_shards;
        let state = if !sets.iter().any(SetHealth::has_read_quorum) {
            State::Unavailable
        } else if !catalog.is_writable || sets.iter().all(|set| set.spare_for_writes().is_none()) {
            State::ReadOnly
        } else if is_whole && voters().count() == seating.len() && seating.iter().all(is_kept) {
            State::Healthy
        } else {
            State::Degraded
        };
        let zones: BTreeMap<&NodeName, &String> =
            topology.present().map(|member| (&member.location.node, &member.zone)).collect();
        let node_health = |(name, zone): (&NodeName, &String)| {
            let seat = voters().find(|seat| seat.node == *name);
            let lacks_log = seat.is_some_and(|seat| !seat.is_ready());
            NodeHealth {
                name: name.clone(),
                zone: zone.clone(),
                problem: self.drives.peers.problem(name),
                votes: seat.is_some(),
                lacks_log,
            }
        };
        let drive_health = |member: &Member| {
            let drive = self.drives.get(member.drive);
            let view = fleet.sets.get(&member.set).and_then(|set| set.member(member.drive));
            DriveHealth {
                needs_replacing: view.is_some_and(|view| view.attendance == Attendance::Gone && !view.is_leaving),
                problem: drive.is_none().then(|| problem(member, self.drives.finding(&member.location).as_ref())),
                space: drive.as_ref().map(|drive| drive.space()).unwrap_or_default(),
                room_bytes: drive.map_or(0, |drive| drive.room_bytes()),
                shard_bytes: view.map_or(0, |view| view.used_bytes),
                has_mirror: open().any(|voter| voter.mirrors.contains(&member.drive)),
                has_index: open().any(|voter| voter.index == Some(member.drive)),
                member: member.clone(),
            }
        };
        Health {
            state,
            master: (!self.catalog.is_stand_in()).then(|| self.drives.peers.name().clone()),
            can_lose: margins.reads.filter(|_| lost_chunks == 0 && state != State::Unavailable).unwrap_or_default(),
            can_lose_and_write: margins.writes.filter(|_| state.takes_writes()),
            nodes: zones.into_iter().map(node_health).collect(),
            sets,
            drives: topology.present().map(drive_health).collect(),
            chunks,
            degraded_chunks,
            lost_chunks,
            objects: totals.objects as u64,
            live_bytes: totals.live_bytes as u64,
            trash_bytes: totals.trash_bytes as u64,
            reclaimable_bytes,
            unknown_files: self.work.unknown_files(),
            is_held: self.work.is_held(),
            mirrors,
            wanted_mirrors,
        }
    }

    /// Whether there is damage that the census does not show yet.
    fn may_lack_shards(&self) -> bool {
        self.work.is_checking(&self.drives.online())
            || self.work.is_filling_replicas()
            || self.leases.lock().has_damage()
    }

    pub fn reach(&self) -> std::sync::Arc<dyn Reach> {
        self.drives.clone()
    }

    /// Where a drive is, or was last seen. `None` for one that has been replaced and is gone.
    pub fn drive_location(&self, drive: DriveId) -> Option<Location> {
        let online = self.drives.get(drive).map(|drive| drive.location());
        online.or_else(|| self.topology().member(drive).map(|member| member.location.clone()))
    }
}

/// Completes a sentence that starts with the drive's path.
fn problem(member: &Member, finding: Option<&Finding>) -> String {
    match finding {
        Some(Finding::Empty { is_mount: false }) if member.is_mount => {
            "is not mounted; mount the drive or a new one".into()
        }
        Some(Finding::Empty { .. }) if member.membership == crate::Membership::Active => {
            "is empty, and is about to be formatted as a replacement".into()
        }
        Some(finding) => finding.to_string(),
        None => "does not hold the drive that belongs there".into(),
    }
}
