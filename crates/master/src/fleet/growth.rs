//! Adding drives, nodes and pools to a running store.

use drive::{DriveId, Finding, Location, Reach, SetId};
use erasure::LayoutError;

use super::{Member, Membership, Topology, pools};
use crate::plan::SetView;
use crate::{Master, MasterError, Settings};

/// With more, chunks are spread in so many ways that the census grows with their number.
const MOST_MEMBERS: usize = 64;

impl Master {
    /// Whether every set can carry the settings and each bucket's own layout.
    pub(super) fn check_layouts(&self, settings: &Settings, topology: &Topology) -> Result<(), LayoutError> {
        let sizes = topology.set_sizes();
        settings.check(&sizes)?;
        let buckets = self.buckets.read();
        let mut asked = buckets.values().filter_map(|bucket| bucket.attributes.protection().copied());
        asked.try_for_each(|asked| sizes.iter().try_for_each(|&size| asked.layout(size).map(drop)))
    }

    pub(super) fn check_kind_of(&self, at: &Location) -> Result<(), MasterError> {
        Err(MasterError::refused(match (self.drives.peers.name().is_in_cluster(), at.node.is_in_cluster()) {
            (true, false) => format!("in a cluster a drive is written with its node, as http://HOST:PORT{at}"),
            (false, true) => {
                format!("{at} is on another node, and this store is on one machine; start it with URLs first")
            }
            _ if at.path.is_absolute() => return Ok(()),
            _ => format!("{at} is not an absolute path"),
        }))
    }

    /// The topology, less any drained drives at these places, so that they can be used again.
    async fn make_way(&self, places: &[Location]) -> Result<Topology, MasterError> {
        let mut topology = Topology::clone(&self.topology());
        places.iter().try_for_each(|at| self.check_kind_of(at))?;
        self.drives.await_hearing_from(&Vec::from_iter(places.iter().map(|at| at.node.clone()))).await;
        for at in places {
            if topology.member_at(at).is_some_and(|member| member.membership == Membership::Drained)
                && matches!(self.drives.survey(at).await, Finding::Drive(_) | Finding::InUse)
            {
                return Err(MasterError::refused(format!("{at} has been drained; empty it to add it again")));
            }
            topology.members.retain(|member| member.location != *at || member.membership != Membership::Drained);
            match topology.present().find(|member| member.location.overlaps(at)) {
                Some(member) if member.location == *at => {
                    return Err(MasterError::refused(format!("{at} is a drive of {} already", member.set)));
                }
                Some(member) => {
                    return Err(MasterError::refused(format!("{at} overlaps the drive {}", member.location)));
                }
                None => {}
            }
        }
        Ok(topology)
    }

    /// Formats the members from `known` on, and commits the topology.
    pub(super) async fn grow(&self, topology: Topology, known: usize) -> Result<(), MasterError> {
        self.check_layouts(&self.settings(), &topology).map_err(MasterError::refused)?;
        self.check_writable_catalog()?;
        let new = topology.members[known..].to_vec();
        new.iter()
            .filter(|one| self.drives.is_here(&one.location))
            .for_each(|one| self.drives.local.forget(&one.location.path));
        pools::format(&new, self.drives.local.store(), &self.drives).await.map_err(MasterError::refused)?;
        self.adopt(topology).await?;
        self.drives.await_briefly(|| new.iter().all(|member| self.drives.is_online(member.drive))).await;
        self.edit_agenda(|agenda| agenda.is_rebalance_cancelled = false).await
    }

    /// Without a `set`, they are dealt out over the sets, first to those that need a drive most: one that lacks a
    /// drive, or else the fullest.
    pub async fn add_drives(&self, places: Vec<Location>, set: Option<SetId>) -> Result<Vec<SetId>, MasterError> {
        let _configuring = self.begin_configuring().await?;
        let (mut topology, fleet) = (self.make_way(&places).await?, self.fleet());
        let need = |set: &SetView| (set.open().count() < set.size.into(), set.fill().share());
        let staying = fleet.sets.values().filter(|view| view.members.iter().any(|drive| !drive.is_leaving));
        let mut takers: Vec<&SetView> = staying.filter(|view| set.is_none_or(|set| set == view.id)).collect();
        takers.sort_by(|a, b| need(b).partial_cmp(&need(a)).expect("shares are numbers"));
        if takers.is_empty() {
            return Err(MasterError::refused("the store has no such set, or it is being drained"));
        }
        let known = topology.members.len();
        for (at, &SetView { id, .. }) in places.into_iter().zip(takers.into_iter().cycle()) {
            if topology.members_of(id).count() >= MOST_MEMBERS {
                return Err(MasterError::refused(format!(
                    "{id} has {MOST_MEMBERS} drives, which is the most; add a pool"
                )));
            }
            let zone = pools::zone_of(&at, &self.drives).map_err(MasterError::refused)?;
            topology
                .members
                .push(Member { is_added: true, ..Member::new(DriveId::random(&*self.seams.random), id, at, zone) });
        }
        let sets = topology.members[known..].iter().map(|member| member.set).collect();
        self.grow(topology, known).await.map(|()| sets)
    }

    pub async fn add_pool(&self, places: Vec<Location>, set_size: Option<usize>) -> Result<u16, MasterError> {
        let _configuring = self.begin_configuring().await?;
        let mut topology = self.make_way(&places).await?;
        let known = topology.members.len();
        topology.plan_pool(&places, set_size, &self.drives, &self.seams).map_err(MasterError::refused)?;
        topology.members[known..].iter_mut().for_each(|member| member.is_added = true);
        let pool = topology.members[known].set.pool;
        self.grow(topology, known).await.map(|()| pool)
    }
}
