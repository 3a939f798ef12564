//! Rebalancing, from the fullest to the emptiest; and whether drives that are to leave can be spared.

use std::collections::{BTreeMap, BTreeSet};

use drive::{DriveId, SetId};

use super::fleet::Fill;
use super::orders::Rank;
use super::{DriveView, Duty, Fleet, Order, SetView, Task};
use crate::ledger::{Census, Standing, Tally};

/// Use may differ by this much of capacity, or by a fifth of the fuller's use if that is less.
const TOLERANCE: f64 = 0.02;

/// How many bytes would make `from` and `to` equally full. `None` if they are close enough.
fn surplus(from: Fill, to: Fill) -> Option<f64> {
    let gap = from.share() - to.share();
    (gap > TOLERANCE.min(from.share() / 5.0)).then(|| gap / (1.0 / from.capacity + 1.0 / to.capacity))
}

fn by_fill<T>(mut items: Vec<T>, fill: impl Fn(&T) -> Fill) -> Vec<T> {
    items.sort_by(|a, b| fill(a).share().total_cmp(&fill(b).share()));
    items
}

fn order(group: u64, task: Task, surplus: f64) -> Order {
    Order { rank: Rank::of(Duty::Rebalance), group, task, bytes: surplus as u64 }
}

type Movable<'a> = Vec<(u64, &'a Tally)>;

impl SetView {
    /// Chunks from before the set gained nodes or zones may crowd the old ones, however even the drives' use is.
    fn respread(&self, groups: &Movable) -> Option<Order> {
        let can_differ = self.members.iter().any(|member| member.node != self.members[0].node);
        let usual = can_differ.then(|| self.crowding(self.size.into()))?;
        groups.iter().find_map(|&(group, tally)| {
            let mut holders: Vec<&DriveView> =
                tally.group.holders.iter().filter_map(|&drive| self.member(drive)).collect();
            let shards = tally.group.layout.shards();
            let [zone, node] = if shards == usize::from(self.size) { usual } else { self.crowding(shards) };
            let crowds = |drive: &&DriveView| matches!(drive.neighbours(&holders), [z, n] if z > zone || n > node);
            let from = holders.swap_remove(holders.iter().position(crowds)?).id;
            let to = by_fill(self.spares(&holders, shards), |drive| drive.fill()).first()?.id;
            Some(order(group, Task::Shift { from, to, most_shard_bytes: u64::MAX }, tally.shard_bytes as f64))
        })
    }

    fn shift(&self, groups: &Movable) -> Option<Order> {
        let drives = by_fill(self.open().collect(), |drive| drive.fill());
        let shift = |from: &DriveView, to: &DriveView| {
            let most = surplus(from.fill(), to.fill())?;
            let can_go = |(_, tally): &&(u64, &Tally)| {
                let holders = &tally.group.holders;
                let kept = || holders.iter().filter(|&&drive| drive != from.id).filter_map(|&drive| self.member(drive));
                holders.contains(&from.id)
                    && !holders.contains(&to.id)
                    && (tally.shard_bytes / tally.chunks) as f64 <= most
                    && self.spares(&kept().collect::<Vec<_>>(), holders.len()).iter().any(|spare| spare.id == to.id)
            };
            let &(group, _) = groups.iter().find(can_go)?;
            Some(order(group, Task::Shift { from: from.id, to: to.id, most_shard_bytes: most as u64 }, most))
        };
        drives.iter().rev().find_map(|from| drives.iter().find_map(|to| shift(from, to)))
    }
}

impl Fleet {
    /// At most one move within each set, and one out of it. A set waits while it is `busy` or has a drive away.
    pub(super) fn rebalance(&self, census: &Census, busy: &BTreeSet<SetId>) -> Vec<Order> {
        let mut movable: BTreeMap<SetId, Movable> = BTreeMap::new();
        for (id, tally) in census.groups() {
            let is_settled = matches!(tally.group.standing, Standing::Dense | Standing::Loose);
            if is_settled && tally.group.holders.len() == tally.group.layout.shards() {
                movable.entry(tally.group.set).or_default().push((id, tally));
            }
        }
        let whole =
            self.sets.values().filter(|set| !busy.contains(&set.id) && set.members.iter().all(DriveView::is_open));
        let sets = by_fill(whole.map(|set| (set, set.fill())).collect(), |&(_, fill)| fill);
        let mut orders = Vec::new();
        for &(from, from_fill) in sets.iter().rev() {
            let Some(groups) = movable.get(&from.id) else { continue };
            orders.extend(from.shift(groups));
            let move_to = |&(to, to_fill): &(&SetView, Fill)| {
                let most = surplus(from_fill, to_fill)?;
                groups.iter().find_map(|&(id, tally)| {
                    let most_shard_bytes = most as u64 / tally.group.layout.shards() as u64;
                    let (layout, _) = (tally.shard_bytes / tally.chunks <= most_shard_bytes)
                        .then(|| self.layouts_in(to, &tally.group))??;
                    to.can_hold_whole(layout).then(|| order(id, Task::Move { to: Some(to.id), most_shard_bytes }, most))
                })
            };
            orders.extend(sets.iter().find_map(move_to));
        }
        if orders.is_empty() {
            orders.extend(sets.iter().filter_map(|(set, _)| set.respread(movable.get(&set.id)?)));
        }
        orders
    }

    /// Says why not, if the drives that stay could not take over from those that are leaving.
    pub fn check_drain(&self, census: &Census) -> Result<(), String> {
        let mut room: BTreeMap<DriveId, u64> =
            self.sets.values().flat_map(SetView::open).map(|drive| (drive.id, drive.room_bytes)).collect();
        // Spreads `shards` shards of `bytes` each over the roomiest of `drives`.
        let mut take = |drives: Vec<DriveId>, shards: usize, bytes: u64| {
            let mut left = bytes * shards as u64;
            for drive in drives {
                let room = room.entry(drive).or_default();
                let taken = left.min(bytes).min(*room);
                (*room, left) = (*room - taken, left - taken);
            }
            left.div_ceil(shards as u64)
        };
        for tally in census.tallies().filter(|tally| tally.group.standing != Standing::Empty) {
            let (group, Some(set)) = (&tally.group, self.sets.get(&tally.group.set)) else { continue };
            let holders = group.holders.iter().filter_map(|&drive| set.member(drive));
            let (leaving, kept): (Vec<_>, Vec<_>) = holders.partition(|drive| drive.is_leaving);
            let mut left = if leaving.is_empty() { 0 } else { tally.shard_bytes };
            if left > 0 && set.members.iter().any(|drive| !drive.is_leaving) {
                left = take(
                    set.spares(&kept, group.layout.shards()).iter().map(|drive| drive.id).collect(),
                    leaving.len(),
                    left,
                );
            } else if left > 0 {
                self.refuges(group)
                    .next()
                    .ok_or_else(|| format!("no other set can protect data as {} does", group.configured))?;
                for (refuge, (layout, _)) in self.refuges(group) {
                    let (old, new) = (group.layout.data() as u64, layout.data() as u64);
                    left = take(refuge.open().map(|drive| drive.id).collect(), layout.shards(), left * old / new) * new
                        / old;
                }
            }
            if left > 0 {
                return Err(format!("the drives that stay have too little room for the data of {}", set.id));
            }
        }
        Ok(())
    }
}
