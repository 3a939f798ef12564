//! Which drives make up which sets. A drive is known by its identity; its location is only where it was last seen.

use std::collections::BTreeSet;
use std::path::PathBuf;

use drive::{DriveId, Location, SetId};
use peer::NodeName;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub pools: Vec<Pool>,
    pub members: Vec<Member>,
    /// A new cluster takes no data until its catalog has all its voters.
    pub is_founding: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub number: u16,
    pub set_size: u8,
    pub sets: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub drive: DriveId,
    pub set: SetId,
    pub location: Location,
    pub zone: String,
    pub is_mount: bool,
    pub membership: Membership,
    /// It joined a running store, so the command line need not name it.
    pub is_added: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Membership {
    Active,
    Draining,
    /// It stays out, even if the command line still names it.
    Drained,
}

impl Member {
    pub fn new(drive: DriveId, set: SetId, location: Location, zone: String) -> Self {
        Self { drive, set, location, zone, is_mount: false, membership: Membership::Active, is_added: false }
    }

    pub fn must_be_listed(&self) -> bool {
        !self.is_added && self.membership != Membership::Drained
    }
}

impl Topology {
    /// Each set that has not been drained, with its size.
    pub fn sets(&self) -> impl Iterator<Item = (SetId, u8)> {
        let sets = self
            .pools
            .iter()
            .flat_map(|pool| (1..=pool.sets).map(|set| (SetId { pool: pool.number, set }, pool.set_size)));
        sets.filter(|&(set, _)| self.members_of(set).next().is_some())
    }

    pub fn set_sizes(&self) -> Vec<u8> {
        self.sets().map(|(_, size)| size).collect()
    }

    /// Those that have not been drained.
    pub fn present(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.membership != Membership::Drained)
    }

    pub fn nodes(&self) -> BTreeSet<&NodeName> {
        self.present().map(|member| &member.location.node).collect()
    }

    pub fn added(&self, node: &NodeName) -> Vec<PathBuf> {
        let added = self.present().filter(|member| member.is_added && member.location.node == *node);
        added.map(|member| member.location.path.clone()).collect()
    }

    pub fn members_of(&self, set: SetId) -> impl Iterator<Item = &Member> {
        self.present().filter(move |member| member.set == set)
    }

    pub fn member(&self, drive: DriveId) -> Option<&Member> {
        self.members.iter().find(|member| member.drive == drive)
    }

    pub fn member_at(&self, at: &Location) -> Option<&Member> {
        self.members.iter().find(|member| member.location == *at)
    }

    /// The number of the pool that has any of these drives.
    pub fn pool_with(&self, listed: &[Location]) -> Option<u16> {
        listed.iter().find_map(|at| self.member_at(at)).map(|member| member.set.pool)
    }

    /// Follows drives that have changed places, and gives one that is no member the place of an absent one of its set and
    /// node:
    /// it is a replacement, or was replaced and has come back.
    pub fn follow(&mut self, online: &[Member]) {
        let (known, strangers): (Vec<_>, Vec<_>) = online.iter().partition(|seen| self.member(seen.drive).is_some());
        for seen in known.into_iter().chain(strangers) {
            let is_vacant = |member: &Member| {
                member.set == seen.set
                    && member.location.node == seen.location.node
                    && (member.membership == Membership::Active
                        || (member.membership == Membership::Draining && member.location == seen.location))
                    && online.iter().all(|o| o.drive != member.drive)
            };
            let own = self.members.iter().position(|member| member.drive == seen.drive);
            let here = self.members.iter().position(|member| member.location == seen.location);
            let vacant =
                || here.filter(|&at| is_vacant(&self.members[at])).or_else(|| self.members.iter().position(is_vacant));
            let Some(place) = own.or_else(vacant) else { continue };
            let Member { membership, is_added, .. } = self.members[place];
            let old = std::mem::replace(&mut self.members[place], Member { membership, is_added, ..seen.clone() });
            if let Some(displaced) = here.filter(|&at| at != place) {
                // Whether the command line names a drive goes with its path.
                self.members[place].is_added = self.members[displaced].is_added;
                let displaced = &mut self.members[displaced];
                *displaced =
                    Member { drive: displaced.drive, set: displaced.set, membership: displaced.membership, ..old };
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn at(path: &str) -> Location {
        Location { node: NodeName::default(), path: path.into() }
    }

    pub fn member(drive: u64, path: &str) -> Member {
        Member::new(DriveId(drive), SetId { pool: 1, set: 1 }, at(path), String::new())
    }

    pub fn three_drives() -> Topology {
        let members = vec![member(1, "a"), member(2, "b"), member(3, "c")];
        Topology { pools: vec![Pool { number: 1, set_size: 3, sets: 1 }], members, is_founding: false }
    }

    #[test]
    fn an_absent_drive_is_expected_where_a_moved_one_was() {
        let mut topology = three_drives();
        topology.follow(&[member(1, "b"), member(3, "c")]);
        assert_eq!(topology.members, [member(1, "b"), member(2, "a"), member(3, "c")]);
    }

    #[test]
    fn a_replacement_takes_the_place_at_its_path_and_gives_it_back() {
        let mut topology = three_drives();
        topology.follow(&[member(1, "a"), member(9, "c")]);
        assert_eq!(topology.members, [member(1, "a"), member(2, "b"), member(9, "c")]);
        topology.follow(&[member(1, "a"), member(3, "c")]);
        assert_eq!(topology, three_drives());
    }
}
