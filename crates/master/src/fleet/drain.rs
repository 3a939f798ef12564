//! Draining drives, nodes and pools out of a running store.

use std::sync::Arc;

use drive::{DriveId, Location};
use erasure::Margin;
use peer::NodeName;

use super::{Member, Membership, Topology, asked_parity, mirroring};
use crate::plan::{Attendance, SetView};
use crate::{Master, MasterError};

/// Says why not, if the set could not go on as it is `after` the drain.
fn check_remainder(before: &SetView, after: &SetView, protection: erasure::Protection) -> Result<(), String> {
    let (id, size) = (after.id, after.size);
    let staying = after.members.iter().filter(|drive| drive.is_staying() && drive.attendance == Attendance::Online);
    if staying.count() < size.into() {
        return Err(format!(
            "{id} needs {size} drives online besides those that leave; add a drive first, or drain the pool"
        ));
    }
    let Ok(layout) = protection.layout(size) else { return Ok(()) };
    let tolerances = ["zone", "node"].into_iter().zip(before.tolerance(layout)).zip(after.tolerance(layout));
    match tolerances.rev().find(|&((_, before), after)| before > 0 && after == 0) {
        Some(((domain, _), _)) => {
            Err(format!("{id} would no longer survive the loss of a {domain}; add drives in another {domain} first"))
        }
        None => Ok(()),
    }
}

/// How many drives can be lost with half of the voters left, if each node has a vote.
fn catalog_margin(topology: &Topology, parity: usize) -> usize {
    let voter = |node| Some(((node, ()), mirroring(topology, node, parity, None)?.copies));
    let voters = Vec::from_iter(topology.nodes().into_iter().filter_map(voter));
    let needed = voters.len().div_ceil(2);
    Margin::of_voters(voters, needed).map_or(0, |margin| margin.drives.min(parity))
}

impl Master {
    pub async fn drain_drive(&self, at: &Location) -> Result<(), MasterError> {
        self.check_kind_of(at)?;
        self.drain(|member| member.location == *at, false, format!("{at} is not a drive of this store")).await
    }

    pub async fn drain_node(&self, node: &NodeName) -> Result<(), MasterError> {
        let absent = format!("the store has no node {node}; `shardwell status` lists them");
        self.drain(|member| node.is_in_cluster() && member.location.node == *node, true, absent).await
    }

    pub async fn drain_pool(&self, pool: u16) -> Result<(), MasterError> {
        self.drain(|member| member.set.pool == pool, true, format!("the store has no pool {pool}")).await
    }

    async fn drain(
        &self,
        is_chosen: impl Fn(&Member) -> bool,
        may_end_sets: bool,
        absent: String,
    ) -> Result<(), MasterError> {
        let configuring = self.begin_configuring().await?;
        let (mut topology, before) = (Topology::clone(&self.topology()), self.fleet());
        if !topology.present().any(&is_chosen) {
            return Err(MasterError::Refused(absent));
        }
        let (mut fleet, mut touched) = (before.clone(), Vec::new());
        for member in
            topology.members.iter_mut().filter(|member| member.membership == Membership::Active && is_chosen(member))
        {
            member.membership = Membership::Draining;
            let set = fleet.sets.get_mut(&member.set).expect("a set with an active member is in the fleet");
            set.members.iter_mut().for_each(|drive| drive.is_leaving |= drive.id == member.drive);
            touched.push(member.set);
        }
        for set in fleet.sets.values().filter(|set| touched.contains(&set.id)) {
            if !may_end_sets || set.members.iter().any(|drive| !drive.is_leaving) {
                check_remainder(&before.sets[&set.id], set, fleet.protection).map_err(MasterError::Refused)?;
            }
        }
        if fleet.sets.values().all(|set| set.open().count() < set.size.into()) {
            return Err(MasterError::refused(
                "no other pool has a whole set online to take the data; add a pool first",
            ));
        }
        fleet.check_drain(&self.census.read()).map_err(MasterError::refused)?;
        let parity = asked_parity(&topology, &self.settings());
        let margin = catalog_margin(&topology, parity);
        if margin < catalog_margin(&self.topology(), parity) {
            return Err(MasterError::Refused(format!(
                "the catalog would survive the loss of only {margin} drives; add drives to the nodes that have fewest first"
            )));
        }
        self.save_topology(Arc::new(topology)).await?;
        drop(configuring);
        self.roll_call().await;
        Ok(())
    }

    async fn set_draining_to(&self, to: Membership, is_chosen: impl Fn(&Member) -> bool) -> Result<(), MasterError> {
        let configuring = self.begin_configuring().await?;
        let mut topology = Topology::clone(&self.topology());
        for member in
            topology.members.iter_mut().filter(|member| member.membership == Membership::Draining && is_chosen(member))
        {
            member.membership = to;
            tracing::info!("{} is {}", member.location, format!("{to:?}").to_lowercase());
        }
        self.save_topology(Arc::new(topology)).await?;
        drop(configuring);
        self.roll_call().await;
        Ok(())
    }

    /// What has moved stays where it is now.
    pub(crate) async fn cancel_drains(&self) -> Result<(), MasterError> {
        self.set_draining_to(Membership::Active, |_| true).await
    }

    /// Lets go of the draining drives that hold nothing any more. A set goes as a whole, or not at all.
    pub(crate) async fn finish_drains(&self) -> Result<(), MasterError> {
        let topology = self.topology();
        for member in topology.members.iter().filter(|member| member.membership == Membership::Drained) {
            self.drives.local.get(member.drive).inspect(|drive| self.drives.local.forget(drive.path()));
        }
        let draining: Vec<&Member> =
            topology.present().filter(|member| member.membership == Membership::Draining).collect();
        if draining.is_empty() || !self.work.has_seen_all() {
            return Ok(());
        }
        // A chunk leaves the leases only by a commit that has put it in the census, so these are read first.
        let leased = self.leased_records().await?;
        let seats = self.catalog.status().seats;
        let is_needed = |&Member { set, drive, .. }: &Member| {
            leased.iter().any(|record| record.chunk.shards.iter().any(|shard| shard.drive == drive))
                || self.census.read().held_by(drive) > 0
                || seats.iter().any(|seat| seat.may_need(set, drive))
                || self.work.has_garbage_on(drive)
        };
        let is_done = |member: &Member| draining.iter().all(|other| other.set != member.set || !is_needed(other));
        let done: Vec<DriveId> = draining.iter().filter(|member| is_done(member)).map(|member| member.drive).collect();
        if done.is_empty() {
            return Ok(());
        }
        self.set_draining_to(Membership::Drained, |member| done.contains(&member.drive)).await
    }
}
