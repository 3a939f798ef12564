//! Bringing a backup's topology up to the drives that the store has now.

use std::collections::BTreeSet;

use drive::{DriveId, SetId};

use crate::fleet::{Pool, Topology};
use crate::{CommandLine, Member, StartError};

impl Topology {
    /// Takes in the drives and pools that have been added since. `seen` are the drives that are online.
    pub(super) fn catch_up(&mut self, seen: &[Member], line: &CommandLine, mut new_id: impl FnMut() -> DriveId) {
        let is_listed = |member: &Member| line.pools.iter().flatten().any(|at| *at == member.location);
        // One that was added meanwhile must not take the place of one that has died.
        let has_place =
            |one: &&Member| is_listed(one) || self.member(one.drive).or(self.member_at(&one.location)).is_some();
        self.follow(&Vec::from_iter(seen.iter().filter(has_place).cloned()));
        let known = self.members.len();
        let strangers = Vec::from_iter(seen.iter().filter(|one| self.member(one.drive).is_none()));
        self.members.extend(strangers.into_iter().map(|one| Member { is_added: !is_listed(one), ..one.clone() }));
        let mut numbers = BTreeSet::from_iter(self.members[known..].iter().map(|member| member.set.pool));
        numbers.retain(|&number| self.pools.iter().all(|pool| pool.number != number));
        for number in numbers {
            let own = self.members.iter().filter(|member| member.set.pool == number);
            let sets = own.map(|member| member.set.set).max().unwrap_or(1);
            let sizes = |topology: &Self| {
                let size = |set| (topology.members_of(set).count(), set);
                Vec::from_iter((1..=sets).map(|set| size(SetId { pool: number, set })))
            };
            // Its dead drives are known only by their places on the command line.
            let listed = line.pools.iter().find(|listed| self.pool_with(listed) == Some(number));
            for at in listed.into_iter().flatten() {
                if let (None, Some((_, set))) = (self.member_at(at), sizes(self).into_iter().min()) {
                    self.members.push(Member::new(new_id(), set, at.clone(), String::new()));
                }
            }
            let set_size = sizes(self).into_iter().max().map_or(1, |(size, _)| size.min(erasure::MAX_SET_SIZE));
            self.pools.push(Pool { number, set_size: set_size as u8, sets });
        }
        self.pools.sort_by_key(|pool| pool.number);
    }

    /// For one machine, whose command line must fit the catalog. Drives may have been drained and taken off it since.
    pub(super) fn fit(&mut self, seen: &[Member], line: &CommandLine) -> Result<(), StartError> {
        if self.clone().match_pools(&line.pools, None).is_err() {
            let is_gone = |member: &&mut Member| {
                line.pools.iter().flatten().all(|at| *at != member.location)
                    && seen.iter().all(|one| one.drive != member.drive)
            };
            self.members.iter_mut().filter(is_gone).for_each(|member| member.is_added = true);
        }
        self.match_pools(&line.pools, None).map(drop)
    }
}
