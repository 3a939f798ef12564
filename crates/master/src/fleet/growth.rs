//! Adding drives and pools to a running store, and draining them out of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drive::{ChunkId, DriveId, Finding, SetId};
use erasure::LayoutError;

use super::{Member, Membership, Topology, pools};
use crate::plan::{Attendance, SetView};
use crate::{Master, MasterError, Settings, keys, record};

/// With more, chunks are spread in so many ways that the census grows with their number.
const MOST_MEMBERS: usize = 64;

impl Topology {
    /// Forgets a drained drive at `path`, so that the path can be used again.
    fn make_way(&mut self, path: &Path) -> Result<(), MasterError> {
        self.members.retain(|member| member.path != path || member.membership != Membership::Drained);
        match self.present().find(|member| member.path.starts_with(path) || path.starts_with(&member.path)) {
            Some(member) if member.path == path => {
                Err(MasterError::refused(format!("{} is a drive of {} already", path.display(), member.set)))
            }
            Some(member) => {
                Err(MasterError::refused(format!("{} overlaps the drive {}", path.display(), member.path.display())))
            }
            None if path.is_absolute() => Ok(()),
            None => Err(MasterError::refused(format!("{} is not an absolute path", path.display()))),
        }
    }
}

impl Master {
    /// Whether every set can carry the settings and each bucket's own layout.
    pub(super) fn check_layouts(&self, settings: &Settings, topology: &Topology) -> Result<(), LayoutError> {
        let sizes = topology.set_sizes();
        settings.check(&sizes)?;
        let buckets = self.buckets.read();
        let mut asked = buckets.values().filter_map(|bucket| bucket.protection());
        asked.try_for_each(|asked| sizes.iter().try_for_each(|&size| asked.layout(size).map(drop)))
    }

    /// Formats the members from `known` on, and commits the topology.
    async fn grow(&self, mut topology: Topology, known: usize) -> Result<(), MasterError> {
        self.check_layouts(&self.settings(), &topology).map_err(MasterError::refused)?;
        self.check_writable_catalog()?;
        for member in &mut topology.members[known..] {
            member.is_added = true;
            self.drives.forget(&member.path);
        }
        pools::format(&topology.members[known..], self.drives.store(), &self.seams)
            .await
            .map_err(MasterError::refused)?;
        self.adopt(topology).await?;
        self.edit_agenda(|agenda| agenda.is_rebalance_cancelled = false).await
    }

    /// Without a `set`, it joins the one that needs it most: one that lacks a drive, or else the fullest.
    pub async fn add_drive(&self, path: PathBuf, set: Option<SetId>) -> Result<SetId, MasterError> {
        let _configuring = self.configuring.lock().await;
        let (mut topology, fleet) = (Topology::clone(&self.topology()), self.fleet());
        if topology.member_at(&path).is_some_and(|member| member.membership == Membership::Drained)
            && matches!(drive::survey(&self.seams.disk, &path).await, Finding::Drive(_) | Finding::InUse)
        {
            return Err(MasterError::refused(format!("{} has been drained; empty it to add it again", path.display())));
        }
        topology.make_way(&path)?;
        let need = |set: &SetView| (set.open().count() < set.size.into(), set.fill().share());
        let staying = fleet.sets.values().filter(|view| view.members.iter().any(|drive| !drive.is_leaving));
        let chosen = staying
            .filter(|view| set.is_none_or(|set| set == view.id))
            .reduce(|a, b| if need(b) > need(a) { b } else { a });
        let chosen = chosen.ok_or_else(|| MasterError::refused("the store has no such set, or it is being drained"))?;
        if chosen.members.len() >= MOST_MEMBERS {
            return Err(MasterError::refused(format!(
                "{} has {MOST_MEMBERS} drives, which is the most; add a pool",
                chosen.id
            )));
        }
        let known = topology.members.len();
        topology.members.push(Member::new(DriveId::random(&*self.seams.random), chosen.id, path));
        self.grow(topology, known).await.map(|()| chosen.id)
    }

    pub async fn add_pool(&self, paths: Vec<PathBuf>, set_size: Option<usize>) -> Result<u16, MasterError> {
        let _configuring = self.configuring.lock().await;
        let mut topology = Topology::clone(&self.topology());
        paths.iter().try_for_each(|path| topology.make_way(path))?;
        let known = topology.members.len();
        topology.plan_pool(&paths, set_size, &self.seams).map_err(MasterError::refused)?;
        let pool = topology.members[known].set.pool;
        self.grow(topology, known).await.map(|()| pool)
    }

    pub async fn drain_drive(&self, path: &Path) -> Result<(), MasterError> {
        let topology = self.topology();
        let member = topology.present().find(|member| member.path == path);
        let drive = member
            .ok_or_else(|| MasterError::refused(format!("{} is not a drive of this store", path.display())))?
            .drive;
        self.drain(|member| member.drive == drive, false).await
    }

    pub async fn drain_pool(&self, pool: u16) -> Result<(), MasterError> {
        if self.topology().sets().all(|(set, _)| set.pool != pool) {
            return Err(MasterError::refused(format!("the store has no pool {pool}")));
        }
        self.drain(|member| member.set.pool == pool, true).await
    }

    async fn drain(&self, is_chosen: impl Fn(&Member) -> bool, may_end_sets: bool) -> Result<(), MasterError> {
        let configuring = self.configuring.lock().await;
        let (mut topology, mut fleet) = (Topology::clone(&self.topology()), self.fleet());
        for member in
            topology.members.iter_mut().filter(|member| member.membership == Membership::Active && is_chosen(member))
        {
            member.membership = Membership::Draining;
            let set = fleet.sets.get_mut(&member.set).expect("a set with an active member is in the fleet");
            set.members.iter_mut().for_each(|drive| drive.is_leaving |= drive.id == member.drive);
            let staying =
                set.members.iter().filter(|drive| drive.is_staying() && drive.attendance == Attendance::Online);
            if !may_end_sets && staying.count() < set.size.into() {
                let (id, size) = (set.id, set.size);
                return Err(MasterError::refused(format!(
                    "{id} needs {size} drives online besides this one; add a drive first, or drain the pool"
                )));
            }
        }
        if fleet.sets.values().all(|set| set.open().count() < set.size.into()) {
            return Err(MasterError::refused(
                "no other pool has a whole set online to take the data; add a pool first",
            ));
        }
        fleet.check_drain(&self.census.read()).map_err(MasterError::refused)?;
        self.save_topology(Arc::new(topology)).await?;
        drop(configuring);
        self.roll_call().await;
        Ok(())
    }

    async fn set_draining_to(&self, to: Membership, is_chosen: impl Fn(&Member) -> bool) -> Result<(), MasterError> {
        let configuring = self.configuring.lock().await;
        let mut topology = Topology::clone(&self.topology());
        for member in
            topology.members.iter_mut().filter(|member| member.membership == Membership::Draining && is_chosen(member))
        {
            member.membership = to;
            tracing::info!("{} is {}", member.path.display(), format!("{to:?}").to_lowercase());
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
            self.drives.get(member.drive).inspect(|drive| self.drives.forget(drive.path()));
        }
        let draining: Vec<&Member> =
            topology.present().filter(|member| member.membership == Membership::Draining).collect();
        if draining.is_empty() {
            return Ok(());
        }
        // A chunk leaves the leases only by a commit that has put it in the census, so these are read first.
        let leases = self.catalog.scan(|view| record::all::<()>(view, keys::LEASES)).await?;
        let leased = self.chunk_records(leases.iter().map(|(key, ())| ChunkId(keys::last_number(key)))).await?;
        let catalog = self.catalog.status();
        let is_needed = |drive: DriveId| {
            leased.values().flatten().any(|record| record.chunk.shards.iter().any(|shard| shard.drive == drive))
                || self.census.read().held_by(drive) > 0
                || catalog.mirrors.contains(&drive)
                || catalog.index == Some(drive)
                || self.work.has_garbage_on(drive)
        };
        let is_done = |member: &Member| draining.iter().all(|other| other.set != member.set || !is_needed(other.drive));
        let done: Vec<DriveId> = draining.iter().filter(|member| is_done(member)).map(|member| member.drive).collect();
        if done.is_empty() {
            return Ok(());
        }
        self.set_draining_to(Membership::Drained, |member| done.contains(&member.drive)).await
    }
}
