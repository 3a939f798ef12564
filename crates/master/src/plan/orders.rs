//! What to do about each group of chunks, and in which order.

use std::cmp::Reverse;
use std::fmt;

use drive::{DriveId, SetId};
use erasure::{Code, Layout};
use serde::{Deserialize, Serialize};

use super::{Attendance, DriveView, Fleet, SetView};
use crate::MasterError;
use crate::ledger::{Census, Group, Standing, Tally};

/// The kinds of background work, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Duty {
    Repair,
    Collection,
    Drain,
    Recode,
    Rebalance,
    Scrub,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Write the shards that are lacking, or on a drive that is not staying, within the set.
    Rebuild,
    /// Move one shard, unless it is larger than would help.
    Shift {
        from: DriveId,
        to: DriveId,
        most_shard_bytes: u64,
    },
    /// Rewrite the chunk in another set: that one, or any that can take it.
    Move {
        to: Option<SetId>,
        most_shard_bytes: u64,
    },
    Compact,
    Drop,
}

/// Orders work: the least runs first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub duty: Duty,
    pub blocks_client: Reverse<bool>,
    pub spare_shards: isize,
    pub is_live: Reverse<bool>,
}

#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub rank: Rank,
    pub group: u64,
    pub task: Task,
    /// How much of the group, or for rebalancing of the imbalance, is left to do.
    pub bytes: u64,
}

impl Duty {
    pub const ALL: [Self; 6] =
        [Self::Repair, Self::Collection, Self::Drain, Self::Recode, Self::Rebalance, Self::Scrub];

    pub fn name(self) -> &'static str {
        ["repair", "collection", "drain", "recode", "rebalance", "scrub"][self as usize]
    }

    pub fn named(name: &str) -> Result<Self, MasterError> {
        let duty = Self::ALL.into_iter().find(|duty| duty.name() == name);
        duty.ok_or_else(|| MasterError::refused(format!("there is no work called {name:?}")))
    }
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Rank {
    pub fn of(duty: Duty) -> Self {
        Self { duty, blocks_client: Reverse(false), spare_shards: 0, is_live: Reverse(false) }
    }
}

impl Fleet {
    /// The layout and configured layout that a group's chunk would have in `to`.
    /// `None` if that would survive the loss of fewer drives, nodes or zones.
    pub fn layouts_in(&self, to: &SetView, group: &Group) -> Option<(Layout, Layout)> {
        let from = self.sets.get(&group.set)?;
        let own = group.configured.protection().layout(to.size).ok()?;
        let [usual_there, usual_here] = [from, to].map(|set| self.protection.layout(set.size).ok());
        // A wider set has more parity by default, which data with its old set's default must have too.
        let is_usual = usual_there.is_some_and(|usual| own.code() == Code::Cauchy && own.parity() >= usual.parity());
        let configured = usual_here.filter(|usual| is_usual && usual.parity() > own.parity()).unwrap_or(own);

        let is_as_safe =
            to.tolerance(configured).iter().zip(from.tolerance(group.configured)).all(|(&here, there)| here >= there);
        let keeps_layout = group.layout.code() == Code::Cauchy && to.size == from.size;
        is_as_safe.then_some((if keeps_layout { group.layout } else { configured }, configured))
    }

    /// The other sets that can take a group's chunk now, each with its layouts there.
    pub fn refuges<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = (&'a SetView, (Layout, Layout))> {
        let others = self.sets.values().filter(|set| set.id != group.set);
        let fitting = others.filter_map(|set| Some((set, self.layouts_in(set, group)?)));
        fitting.filter(|(set, (layout, _))| set.can_hold_whole(*layout))
    }

    /// Repair or draining, if the group needs it and it can be done.
    fn mend(&self, set: &SetView, group: &Group) -> Option<(Rank, Task)> {
        let shards = group.layout.shards();
        let holders = || group.holders.iter().filter_map(|&drive| set.member(drive));
        let kept: Vec<&DriveView> = holders().filter(|drive| drive.is_staying()).collect();
        let is_online = |&&drive: &&DriveId| self.is_online(set.id, drive);
        // Drives that have lost their place to a replacement may still be online, so this counts them in.
        let sources = group.sources().filter(|drive| is_online(drive) || set.member(**drive).is_none()).count();
        if kept.len() == shards || sources < group.layout.read_quorum() {
            return None;
        }
        let mut bad = group.damaged.iter().chain(&group.stale).filter_map(|&drive| set.member(drive));
        let may_serve = |drive: &&DriveView| {
            drive.attendance == Attendance::Offline
                || kept.iter().any(|holder| holder.id == drive.id)
                || drive.has_room()
        };
        let is_cramped = set.members.iter().filter(|drive| drive.is_staying()).filter(may_serve).count() < shards;
        let task = match set.spares(&kept, shards).is_empty() {
            false => Task::Rebuild,
            true if is_cramped && self.refuges(group).next().is_some() => {
                Task::Move { to: None, most_shard_bytes: u64::MAX }
            }
            true => bad.any(DriveView::is_open).then_some(Task::Rebuild)?,
        };
        let only_leaves = holders().filter(|drive| drive.is_staying() || is_online(&&drive.id)).count() == shards;
        let spare_shards =
            group.holders.iter().filter(is_online).count() as isize - group.layout.read_quorum() as isize;
        let duty = if only_leaves { Duty::Drain } else { Duty::Repair };
        Some((Rank { spare_shards, is_live: Reverse(group.is_live), ..Rank::of(duty) }, task))
    }

    pub fn order_for(&self, id: u64, tally: &Tally, is_short_of_space: bool) -> Option<Order> {
        let (group, set) = (&tally.group, self.sets.get(&tally.group.set));
        let collect = |task| Some((Rank::of(Duty::Collection), task));
        let is_wasteful =
            group.standing == Standing::Sparse || (group.standing == Standing::Loose && is_short_of_space);
        let (rank, task) = match group.standing {
            Standing::Leased => None,
            Standing::Empty => collect(Task::Drop),
            _ => self.mend(set?, group).or_else(|| {
                let can_compact = set?.can_compact(group.layout, is_short_of_space)
                    && !group.is_lost(|d| self.is_online(group.set, d));
                collect(Task::Compact).filter(|_| is_wasteful && can_compact)
            }),
        }?;
        Some(Order { rank, group: id, task, bytes: tally.data_bytes() })
    }

    /// The bytes that need repair or compaction, and for which nothing can be ordered.
    pub fn stranded(&self, census: &Census, duty: Duty) -> Option<u64> {
        let is_short = self.is_short_of_space();
        let needs = |group: &Group| match (duty, group.standing) {
            (_, Standing::Leased | Standing::Empty) => false,
            (Duty::Repair, _) => {
                group.holders.iter().filter(|&&drive| self.is_online(group.set, drive)).count() < group.layout.shards()
            }
            (duty, standing) => duty == Duty::Collection && standing == Standing::Sparse,
        };
        let stranded =
            census.groups().filter(|(id, tally)| needs(&tally.group) && self.order_for(*id, tally, is_short).is_none());
        stranded.map(|(_, tally)| tally.data_bytes()).reduce(|a, b| a + b)
    }

    /// False once purged bytes lie in chunks that cannot be compacted: purging more would lose trash for nothing.
    pub fn can_reclaim(&self, census: &Census) -> bool {
        let is_stuck = |group: &Group| {
            group.standing == Standing::Sparse
                && !group.is_lost(|drive| self.is_online(group.set, drive))
                && self.writable().any(|set| set.id == group.set && !set.can_compact(group.layout, true))
        };
        !census.tallies().any(|tally| is_stuck(&tally.group))
    }

    /// All that can be done now, the most pressing first.
    pub fn orders(&self, census: &Census) -> Vec<Order> {
        let is_short = self.is_short_of_space();
        let mut orders: Vec<Order> =
            census.groups().filter_map(|(id, tally)| self.order_for(id, tally, is_short)).collect();
        // The repair of a lost chunk may never end, so nothing waits for it.
        let pressing = orders.iter().filter(|order| order.rank.duty != Duty::Collection);
        let groups = pressing.filter_map(|order| Some(&census.group(order.group)?.group));
        let busy = groups
            .filter(|group| !group.is_lost(|drive| self.is_online(group.set, drive)))
            .map(|group| group.set)
            .collect();
        orders.extend(self.rebalance(census, &busy));
        orders.sort_by_key(|order| order.rank);
        orders
    }
}
