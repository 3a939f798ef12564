//! Keeping the master's picture of the drives true, and formatting replacements.

use std::sync::Arc;
use std::time::Duration;

use catalog::View;
use drive::{AllDrives, Drive, DriveId, Finding, Identity, Location, SetId};
use futures::future::join_all;

use super::topology::{Member, Membership, Topology};
use crate::commit::Change;
use crate::{Master, MasterError, keys, record};

/// A directory must stay empty this long to be a replacement: a mount or a copy may be just about to fill it.
const EMPTY_FOR: Duration = Duration::from_secs(1);

pub fn seen(drives: &AllDrives) -> Vec<Member> {
    let member = |drive: Arc<dyn Drive>| {
        let zone = drives.peers.zone(&drive.location().node)?;
        Some(Member { is_mount: drive.is_mount(), ..Member::new(drive.id(), drive.set(), drive.location(), zone) })
    };
    drives.online().into_iter().filter_map(member).collect()
}

impl Master {
    /// Ends the open chunks' time, since what a new chunk should look like may have changed.
    pub(crate) fn begin_epoch(&self) {
        let mut write_quorum = self.write_quorum.write();
        *write_quorum = self.assess_write_quorum();
        self.epochs.begin();
    }

    pub(super) async fn save_topology(&self, topology: Arc<Topology>) -> Result<(), MasterError> {
        let mut change = Change::default();
        change.put(keys::FORMAT, &record::FORMAT);
        change.put(keys::TOPOLOGY, &topology);
        change.then(|master| {
            *master.topology.write() = topology;
            master.begin_epoch();
            master.has_new_topology.notify_one();
        });
        self.commit_configuration(change).await
    }

    /// Commits a topology that has newly formatted members, and confirms them.
    pub(super) async fn adopt(&self, topology: Topology) -> Result<(), MasterError> {
        // In this order, since a drive that is online and no member is taken for a replacement.
        self.save_topology(Arc::new(topology)).await?;
        self.watch_own_drives(&self.topology()).await;
        self.confirm_members().await.map_err(MasterError::unavailable)
    }

    /// Other nodes do so when their heartbeat brings them the topology.
    pub(super) async fn watch_own_drives(&self, topology: &Topology) {
        let own = topology.present().map(|member| &member.location).filter(|at| self.drives.is_here(at));
        join_all(own.map(|at| self.drives.local.watch(&at.path))).await;
    }

    async fn confirm_members(&self) -> Result<(), drive::DriveError> {
        let topology = self.topology();
        let confirm =
            |member: &Member| Some(self.drives.get(member.drive)?.confirm(topology.added(&member.location.node)));
        join_all(topology.members.iter().filter_map(confirm).collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// True if the catalog has the result.
    pub(crate) async fn roll_call(&self) -> bool {
        // Writers must learn of a lost drive even while a change of settings holds things up.
        self.begin_epoch();
        let Ok(_configuring) = self.begin_configuring().await else { return false };
        let _ = self.confirm_members().await;
        let mut topology = Topology::clone(&self.topology());
        topology.follow(&seen(&self.drives));
        let topology = Arc::new(topology);
        if std::mem::replace(&mut *self.topology.write(), topology.clone()) != topology {
            self.begin_epoch();
        }
        // The catalog goes on trying by itself. In a cluster, this is part of seating the voters.
        if !self.drives.peers.name().is_in_cluster() {
            let _ = self.catalog.mirror(&self.seating(&self.settings(), None)).await;
        }
        let saved = self.catalog.look_up(|view: &dyn View| record::get::<Topology>(view, keys::TOPOLOGY)).await;
        saved.is_ok_and(|saved| saved.as_ref() == Some(&topology)) || self.save_topology(topology).await.is_ok()
    }

    pub(crate) async fn keep_calling_roll(self: Arc<Self>) {
        let mut changes = self.drives.changes();
        loop {
            let is_saved = self.roll_call().await;
            let empty = self.replacements();
            if is_saved && empty.is_empty() {
                let _ = changes.changed().await;
            } else if tokio::time::timeout(EMPTY_FOR, changes.changed()).await.is_err() {
                // One that is leaving is of use only to a voter that lacks the drives to move away.
                let is_stuck = self
                    .catalog
                    .status()
                    .seats
                    .iter()
                    .any(|seat| seat.voter.as_ref().is_none_or(|own| !own.is_writable));
                let wanted = empty.into_iter().filter(|member| is_stuck || member.membership == Membership::Active);
                join_all(wanted.map(|member| self.format_replacement(member.location, member.set))).await;
            }
        }
    }

    /// An empty directory where a mount was is no replacement: it is the disk underneath.
    fn replacements(&self) -> Vec<Member> {
        let topology = self.topology();
        let is_replaced = |member: &&Member| matches!(self.drives.finding(&member.location), Some(Finding::Empty { is_mount }) if is_mount || !member.is_mount);
        topology.present().filter(is_replaced).cloned().collect()
    }

    async fn format_replacement(&self, at: Location, set: SetId) {
        let drive = DriveId::random(&*self.seams.random);
        let identity =
            Identity { store: self.drives.local.store().clone(), drive, set, provisional: false, added: Vec::new() };
        match self.drives.format(&at, identity, false).await {
            Ok(()) => tracing::info!("formatted {at} as a replacement in {set}"),
            Err(finding) => tracing::warn!("cannot format {at} as a replacement: it {finding}"),
        }
    }
}
