//! What the master has noticed of the drives lately, and the picture that it makes of them for the planners.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chunks::WriteError;
use drive::{DriveId, Reach};
use erasure::Protection;
use peer::NodeName;
use tokio::time::Instant;

use super::{CommandLine, Member, Membership};
use crate::plan::{Attendance, DriveView, Fleet, Placement, SetView};
use crate::{Master, MasterError, StorageClass};

const RECENT_HALF_LIFE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Presence {
    offline_since: HashMap<DriveId, Instant>,
    /// Creations on each drive, as counted at that instant.
    recent: HashMap<DriveId, (f64, Instant)>,
    /// The command line of each node that has told of it.
    pub(super) lines: HashMap<NodeName, CommandLine>,
}

impl Presence {
    fn recent(&self, drive: DriveId) -> f64 {
        self.recent
            .get(&drive)
            .map_or(0.0, |(count, at)| count * 0.5f64.powf(at.elapsed().div_duration_f64(RECENT_HALF_LIFE)))
    }
}

impl Master {
    pub(crate) fn fleet(&self) -> Fleet {
        let (topology, settings) = (self.topology(), self.settings());
        let (census, mut presence) = (self.census.read(), self.presence.lock());
        let mut numbers: HashMap<&str, u32> = HashMap::new();
        for name in topology.present().flat_map(|member| [member.zone.as_str(), member.location.node.as_str()]) {
            let next = numbers.len() as u32;
            numbers.entry(name).or_insert(next);
        }
        let mut view = |member: &Member| {
            let (id, drive) = (member.drive, self.drives.get(member.drive).filter(|drive| !drive.is_stopping()));
            let attendance = if drive.is_some() {
                presence.offline_since.remove(&id);
                Attendance::Online
            } else if presence.offline_since.entry(id).or_insert_with(Instant::now).elapsed() < settings.repair_after {
                Attendance::Offline
            } else {
                Attendance::Gone
            };
            DriveView {
                id,
                zone: numbers[member.zone.as_str()],
                node: numbers[member.location.node.as_str()],
                attendance,
                is_leaving: member.membership != Membership::Active,
                used_bytes: census.held_by(id),
                room_bytes: drive.as_ref().map_or(0, |drive| drive.room_bytes()),
                is_low: drive.is_some_and(|drive| drive.room_bytes() < drive.reserve_bytes() / 2),
                recent: presence.recent(id),
            }
        };
        let sets = topology
            .sets()
            .map(|(id, size)| (id, SetView { id, size, members: topology.members_of(id).map(&mut view).collect() }));
        Fleet {
            sets: sets.collect(),
            upgrades_parity: settings.upgrades_parity,
            protection: settings.protection(StorageClass::Standard),
        }
    }

    pub(crate) fn dice(&self) -> u64 {
        u64::from_le_bytes(self.seams.random.bytes())
    }

    pub(crate) fn note_creations(&self, drives: impl Iterator<Item = DriveId>) {
        let mut presence = self.presence.lock();
        for drive in drives {
            let count = presence.recent(drive) + 1.0;
            presence.recent.insert(drive, (count, Instant::now()));
        }
    }

    pub(crate) fn place(&self, protection: Protection, usable: Option<&[DriveId]>) -> Result<Placement, WriteError> {
        let (mut fleet, usable) = (self.fleet(), usable.map(HashSet::<_>::from_iter));
        for drive in fleet.sets.values_mut().flat_map(|set| &mut set.members) {
            if usable.as_ref().is_some_and(|usable| !usable.contains(&drive.id)) {
                drive.attendance = drive.attendance.max(Attendance::Offline);
            }
        }
        let placement = fleet.place(protection, [self.dice(), self.dice()])?;
        self.note_creations(placement.drives.iter().map(|&(drive, _)| drive));
        Ok(placement)
    }

    pub(crate) fn is_full(&self) -> bool {
        let fleet = self.fleet();
        fleet.place(fleet.protection, [0, 0]) == Err(WriteError::Full)
    }

    pub(crate) fn check_readable(&self) -> Result<(), MasterError> {
        let (topology, protection) = (self.topology(), self.settings().protection(StorageClass::Standard));
        let is_readable = |(set, size)| {
            let online = topology.members_of(set).filter(|member| self.drives.is_online(member.drive)).count();
            protection.layout(size).is_ok_and(|layout| online >= layout.read_quorum())
        };
        let lost =
            || MasterError::unavailable("read quorum is lost: too few drives are within reach; see `shardwell status`");
        topology.sets().any(is_readable).ok_or_else(lost)
    }

    /// The store is read-only when no set has write quorum. A full store is not.
    pub(super) fn assess_write_quorum(&self) -> Result<(), WriteError> {
        let fleet = self.fleet();
        fleet
            .sets
            .values()
            .map(|set| set.writable_layout(fleet.protection).map(drop))
            .reduce(Result::or)
            .unwrap_or(Ok(()))
    }
}
