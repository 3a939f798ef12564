//! Which nodes keep the catalog, and on how many drives, so that it survives whatever any data does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::{Home, Mirroring, Seating};
use drive::SetId;
use erasure::{Layout, MAX_SET_SIZE, Protection};
use peer::NodeName;

use super::{Member, Membership, Topology};
use crate::plan::{Attendance, Candidate, Fleet, SetView, choose_voters, outlast_parity};
use crate::{Master, Settings, StorageClass};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub fn asked_parity(topology: &Topology, settings: &Settings) -> usize {
    let asked = [StorageClass::Standard, StorageClass::Reduced].map(|class| settings.protection(class));
    let layouts = topology.sets().flat_map(|(_, size)| asked.map(|protection| protection.layout(size))).flatten();
    layouts.map(Layout::parity).max().unwrap_or(0)
}

fn active(topology: &Topology) -> impl Iterator<Item = &Member> {
    topology.members.iter().filter(|member| member.membership == Membership::Active)
}

/// One mirror more than `parity`, in the first of the sets that the node has the largest share of.
pub fn mirroring(topology: &Topology, node: &NodeName, parity: usize, fleet: Option<&Fleet>) -> Option<Mirroring> {
    mirroring_among(topology, node, parity, fleet, |_| true)
}

fn mirroring_among(
    topology: &Topology,
    node: &NodeName,
    parity: usize,
    fleet: Option<&Fleet>,
    may_be_home: impl Fn(SetId) -> bool,
) -> Option<Mirroring> {
    let own = active(topology).filter(|member| member.location.node == *node && may_be_home(member.set));
    let own: Vec<SetId> = own.map(|member| member.set).collect();
    let share =
        |(set, size): (SetId, u8)| (own.iter().filter(|own| **own == set).count().min(size.into()), Reverse(set));
    let (share, Reverse(set)) = topology.sets().map(share).max().filter(|&(share, _)| share > 0)?;
    let leaving = topology.members.iter().filter(|member| member.membership != Membership::Active);
    let drives = active(topology).filter(|member| member.set == set).count();
    let home = Home::new(set, drives, leaving.map(|one| one.drive).collect());
    // A node with many extra members would otherwise take most of the lists with it, and yet few shards of any chunk.
    let view =
        fleet.and_then(|fleet| fleet.sets.get(&set)).filter(|view| node.is_in_cluster() && drives > view.size.into());
    let home = view.map_or(home.clone(), |view| home.counting(view.even_sample()));
    Some(Mirroring { copies: share.min(parity + 1), home })
}

impl Master {
    /// `also` is about to be given to a bucket.
    pub(crate) fn seating(&self, settings: &Settings, also: Option<Protection>) -> Seating {
        let topology = self.topology();
        let asked: Vec<Protection> = self
            .buckets
            .read()
            .values()
            .filter_map(|bucket| bucket.attributes.protection().copied())
            .chain(also)
            .collect();
        let asked = asked.iter().filter_map(|protection| protection.layout(MAX_SET_SIZE as u8).ok());
        let stored: Vec<_> = self.census.read().tallies().map(|tally| tally.group.configured).collect();
        let parity = asked.chain(stored).map(Layout::parity).fold(asked_parity(&topology, settings), usize::max);
        // An upload may still be writing under an earlier setting, so the number falls only with a new master.
        let parity = self.highest_parity.fetch_max(parity, Relaxed).max(parity);
        let fleet = self.fleet();
        let outlasts = |zone: &str| {
            let in_zone = |set| active(&topology).filter(|member| member.set == set && member.zone == zone).count();
            fleet.sets.values().all(|set| in_zone(set.id).min(set.crowding(set.size.into())[0]) <= parity)
        };
        let seat = |only: Option<SetId>| -> Seating {
            let mirroring = |node| {
                mirroring_among(&topology, node, parity, Some(&fleet), |set| only.is_none_or(|only| only == set))
            };
            let mut candidates = self.candidates(&topology, &fleet);
            candidates.retain(|one| only.is_none() || mirroring(one.node).is_some());
            let chosen = choose_voters(candidates, 2 * parity + 1, outlasts);
            chosen.into_iter().filter_map(|node| Some((node.clone(), mirroring(node)?))).collect()
        };
        let is_safe = |seating: &Seating| {
            let homes = seating.values().map(|own| (own.home.set, own.copies));
            outlast_parity(homes.collect(), |set| {
                fleet.sets.get(&set).map_or(0, |set| parity.min(usize::from(set.size) / 2))
            })
        };
        let anywhere = seat(None);
        if is_safe(&anywhere) {
            return anywhere;
        }
        // Each set may lose its parity at once, so voters that are at home in several can be weaker than those of one.
        let is_whole = |set: &&SetView| set.members.iter().all(|drive| drive.attendance != Attendance::Gone);
        let within = fleet.sets.values().filter(is_whole).map(|set| seat(Some(set.id)));
        within.filter(is_safe).rev().max_by_key(Seating::len).unwrap_or(anywhere)
    }

    fn candidates<'a>(&self, topology: &'a Topology, fleet: &Fleet) -> Vec<Candidate<'a, &'a NodeName>> {
        let seats = self.catalog.status().seats;
        let mut nodes_of: BTreeMap<SetId, BTreeSet<&NodeName>> = BTreeMap::new();
        active(topology).for_each(|member| _ = nodes_of.entry(member.set).or_default().insert(&member.location.node));
        let mut candidates: BTreeMap<&NodeName, Candidate<'_, _>> = BTreeMap::new();
        for Member { location, zone, set, drive, .. } in active(topology) {
            let view = fleet.sets.get(set).and_then(|set| set.member(*drive));
            let (node, set) = (&location.node, (Reverse(nodes_of[set].len()), *set));
            let attendance = view.map_or(Attendance::Offline, |view| view.attendance);
            let votes = seats.iter().any(|seat| seat.votes && seat.node == *node);
            let known = candidates.entry(node).or_insert(Candidate { node, zone, set, attendance, votes });
            (known.set, known.attendance) = (known.set.min(set), known.attendance.min(attendance));
        }
        let may_vote =
            |one: &Candidate<'_, _>| one.votes || one.attendance == Attendance::Online || topology.is_founding;
        candidates.into_values().filter(may_vote).collect()
    }

    pub(crate) async fn keep_seating(self: Arc<Self>) {
        loop {
            let is_seated = self.catalog.seat(&self.seating(&self.settings(), None)).await;
            let is_founding = self.topology().is_founding;
            if is_seated
                && is_founding
                && let Ok(_configuring) = self.begin_configuring().await
            {
                let _ = self
                    .save_topology(Arc::new(Topology { is_founding: false, ..Topology::clone(&self.topology()) }))
                    .await;
            }
            tokio::time::sleep(if is_founding {
                LOOK_EVERY / 25
            } else if is_seated {
                LOOK_EVERY
            } else {
                LOOK_EVERY / 4
            })
            .await;
        }
    }
}
