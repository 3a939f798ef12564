//! Choosing the set, the drives and the layout of a new chunk.

use chunks::WriteError;
use drive::{DriveId, SetId};
use erasure::{Layout, Protection};

use crate::{Master, StorageClass};

/// A drive with less room than this gets no new shard.
const LEAST_ROOM_BYTES: u64 = 1 << 20;

pub struct SetView {
    pub id: SetId,
    pub size: u8,
    /// Each member, with its room if it is online.
    pub members: Vec<(DriveId, Option<u64>)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Placement {
    pub set: SetId,
    pub layout: Layout,
    pub configured: Layout,
    /// For each shard its drive, and whether that is online.
    pub drives: Vec<(DriveId, bool)>,
}

impl SetView {
    fn online(&self) -> usize {
        self.members.iter().filter(|(_, room)| room.is_some()).count()
    }

    fn writable_layout(&self, protection: Protection) -> Result<Layout, WriteError> {
        let layout = protection.layout(self.size).map_err(|error| WriteError::Unavailable(error.to_string()))?;
        let (needed, available) = (layout.write_quorum(), self.online());
        if available < needed { Err(WriteError::NoQuorum { needed, available }) } else { Ok(layout) }
    }

    /// Also gives the room of the fullest drive chosen.
    fn place(&self, protection: Protection, upgrades: bool, dice: u64) -> Result<(Placement, u64), WriteError> {
        let configured = self.writable_layout(protection)?;
        let mut members = self.members.clone();
        members.sort_by_key(|&(_, room)| std::cmp::Reverse(room));
        members.truncate(configured.shards());
        let room = members.iter().filter_map(|&(_, room)| room).min().filter(|&room| room >= LEAST_ROOM_BYTES);
        let room = room.ok_or(WriteError::Full)?;
        let offline = members.iter().filter(|(_, room)| room.is_none()).count();
        // Healthy reads use data shards only, so every drive should get its share of those.
        members.sort_unstable();
        members.rotate_left((dice % configured.shards() as u64) as usize);
        let layout = if upgrades { configured.upgraded(offline) } else { configured };
        let drives = members.iter().map(|&(drive, room)| (drive, room.is_some())).collect();
        Ok((Placement { set: self.id, layout, configured, drives }, room))
    }
}

/// Picks among the sets that can take the chunk, in proportion to their room. `dice` are random.
pub fn place(
    sets: &[SetView],
    protection: Protection,
    upgrades: bool,
    dice: [u64; 2],
) -> Result<Placement, WriteError> {
    let (mut open, mut refusal) = (Vec::new(), WriteError::Full);
    for set in sets {
        match set.place(protection, upgrades, dice[0]) {
            Ok(found) => open.push(found),
            Err(error) => refusal = error,
        }
    }
    let weight = |(placement, room): &(Placement, u64)| (room >> 20) * placement.layout.data() as u64;
    let mut mark = dice[1] % open.iter().map(weight).sum::<u64>().max(1);
    let chosen = open.into_iter().find(|found| {
        let is_hit = mark < weight(found);
        mark = mark.saturating_sub(weight(found));
        is_hit
    });
    chosen.map(|(placement, _)| placement).ok_or(refusal)
}

impl Master {
    fn set_views(&self) -> Vec<SetView> {
        let topology = self.topology();
        let member =
            |member: &super::Member| (member.drive, self.drives.get(member.drive).map(|drive| drive.room_bytes()));
        topology
            .sets()
            .map(|(id, size)| SetView { id, size, members: topology.members_of(id).map(member).collect() })
            .collect()
    }

    pub(crate) fn place(&self, protection: Protection) -> Result<Placement, WriteError> {
        let dice = [(); 2].map(|()| u64::from_le_bytes(self.seams.random.bytes()));
        place(&self.set_views(), protection, self.settings().upgrades_parity, dice)
    }

    /// The store is read-only when no set has write quorum. A full store is not.
    pub(super) fn assess_write_quorum(&self) -> Result<(), WriteError> {
        let protection = self.settings().protection(StorageClass::Standard);
        let outcomes = self.set_views().into_iter().map(|set| set.writable_layout(protection).map(drop));
        outcomes.reduce(|best, next| best.or(next)).unwrap_or(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(number: u16, members: u64, offline: u64) -> SetView {
        let members = (0..members).map(|drive| (DriveId(drive), (drive >= offline).then_some(1 << 30))).collect();
        SetView { id: SetId { pool: 1, set: number }, size: 16, members }
    }

    fn layout(sets: &[SetView], upgrades: bool) -> Result<String, WriteError> {
        place(sets, Protection::Parity(4), upgrades, [3, 5]).map(|placement| placement.layout.to_string())
    }

    #[test]
    fn offline_drives_add_parity_but_do_not_lower_the_write_quorum() {
        assert_eq!(layout(&[set(1, 16, 2)], true).unwrap(), "10+6");
        assert_eq!(layout(&[set(1, 16, 2)], false).unwrap(), "12+4");
        assert_eq!(layout(&[set(1, 16, 5)], true), Err(WriteError::NoQuorum { needed: 12, available: 11 }));
    }

    #[test]
    fn an_extra_member_stands_in_for_an_offline_one() {
        assert_eq!(layout(&[set(1, 17, 1)], true).unwrap(), "12+4");
    }

    #[test]
    fn a_set_without_quorum_gets_no_chunk() {
        for dice in 0..50 {
            let placement = place(&[set(1, 16, 5), set(2, 16, 0)], Protection::Default, true, [dice, dice * 997]);
            assert_eq!(placement.unwrap().set.set, 2);
        }
    }

    #[test]
    fn a_full_drive_is_not_written_around() {
        let mut set = set(1, 16, 0);
        set.members[7].1 = Some(0);
        assert_eq!(layout(&[set], true), Err(WriteError::Full));
    }
}
