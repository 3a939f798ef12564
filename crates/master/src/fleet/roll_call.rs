//! Keeping the master's picture of the drives true, and formatting replacements.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::{Home, Mirroring, View};
use drive::{DriveId, Drives, Finding, Identity, LocalDrive, SetId};
use erasure::{Layout, MAX_SET_SIZE, Protection};
use futures::future::join_all;

use super::topology::{Member, Membership, Topology};
use crate::commit::Change;
use crate::{Master, MasterError, Settings, StorageClass, Whereabouts, keys, record};

/// A directory must stay empty this long to be a replacement: a mount or a copy may be just about to fill it.
const EMPTY_FOR: Duration = Duration::from_secs(1);

pub fn seen(drives: &Drives) -> Vec<Member> {
    let member =
        |d: Arc<LocalDrive>| Member { is_mount: d.is_mount(), ..Member::new(d.id(), d.set(), d.path().into()) };
    drives.online().into_iter().map(member).collect()
}

/// One mirror more than the highest parity in use, so that the catalog survives whatever any data does.
pub fn mirroring(topology: &Topology, settings: &Settings, stored_parity: usize) -> Mirroring {
    let asked = [StorageClass::Standard, StorageClass::Reduced].map(|class| settings.protection(class));
    let layouts = topology.sets().flat_map(|(_, size)| asked.map(|protection| protection.layout(size))).flatten();
    let parity = layouts.map(|layout| layout.parity()).fold(stored_parity, usize::max);
    let staying = |set| topology.members_of(set).filter(|member| member.membership == Membership::Active).count();
    // The first of the largest sets can hold as many mirrors as any layout needs.
    let set =
        topology.sets().filter(|&(set, _)| staying(set) > 0).min_by_key(|&(set, size)| (std::cmp::Reverse(size), set));
    let set = set.map_or(SetId { pool: 1, set: 1 }, |(set, _)| set);
    let leaving = topology.members.iter().filter(|member| member.membership != Membership::Active);
    let home = Home { set, drives: staying(set), leaving: leaving.map(|member| member.drive).collect() };
    Mirroring { copies: (parity + 1).min(home.drives), home }
}

impl Master {
    /// `also` is about to be given to a bucket.
    pub(crate) fn wanted_mirroring(&self, settings: &Settings, also: Option<Protection>) -> Mirroring {
        let asked: Vec<Protection> =
            self.buckets.read().values().filter_map(|bucket| bucket.protection()).chain(also).collect();
        let asked = asked.iter().filter_map(|protection| protection.layout(MAX_SET_SIZE as u8).ok());
        let stored: Vec<_> = self.census.read().tallies().map(|tally| tally.group.configured).collect();
        let parity = asked.chain(stored).map(Layout::parity).max().unwrap_or(0);
        // An upload may still be writing under an earlier setting, so the number falls only at a restart.
        let wanted =
            mirroring(&self.topology(), settings, parity.max(self.most_mirrors.load(Relaxed).saturating_sub(1)));
        self.most_mirrors.fetch_max(wanted.copies, Relaxed);
        wanted
    }

    /// Ends the open chunks' time, since what a new chunk should look like may have changed.
    pub(crate) fn begin_epoch(&self) {
        let mut write_quorum = self.write_quorum.write();
        *write_quorum = self.assess_write_quorum();
        self.epoch.fetch_add(1, Relaxed);
        self.has_new_epoch.notify_one();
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
        self.commit_own(change).await
    }

    /// Commits a topology that has newly formatted members, and confirms them.
    pub(super) async fn adopt(&self, topology: Topology) -> Result<(), MasterError> {
        join_all(topology.present().map(|member| self.drives.watch(&member.path))).await;
        self.save_topology(Arc::new(topology)).await?;
        self.confirm_members().await.map_err(MasterError::unavailable)
    }

    pub async fn await_new_topology(&self) {
        self.has_new_topology.notified().await;
    }

    /// `listed` are the paths on the command line.
    pub fn whereabouts(&self, listed: &[PathBuf]) -> Whereabouts {
        let topology = self.topology();
        let is_listed = topology.present().any(|member| listed.contains(&member.path));
        Whereabouts { store: self.drives.store().clone(), added: topology.added(), is_listed }
    }

    async fn confirm_members(&self) -> Result<(), drive::DriveError> {
        let topology = self.topology();
        let added = topology.added();
        let members: Vec<_> = topology.members.iter().filter_map(|member| self.drives.get(member.drive)).collect();
        join_all(members.iter().map(|drive| drive.confirm(&added))).await.into_iter().collect()
    }

    /// True if the catalog has the result.
    pub(crate) async fn roll_call(&self) -> bool {
        // Writers must learn of a lost drive even while a change of settings holds things up.
        self.begin_epoch();
        let _configuring = self.configuring.lock().await;
        let _ = self.confirm_members().await;
        let mut topology = Topology::clone(&self.topology());
        topology.follow(&seen(&self.drives));
        let topology = Arc::new(topology);
        if std::mem::replace(&mut *self.topology.write(), topology.clone()) != topology {
            self.begin_epoch();
        }
        // The catalog goes on trying by itself.
        let _ = self.catalog.mirror(self.wanted_mirroring(&self.settings(), None)).await;
        let saved = self.catalog.look_up(|view: &dyn View| record::get::<Topology>(view, keys::TOPOLOGY)).await;
        saved.is_ok_and(|saved| saved.as_ref() == Some(&topology)) || self.save_topology(topology).await.is_ok()
    }

    pub(super) async fn keep_calling_roll(self: Arc<Self>) {
        let mut changes = self.drives.changes();
        loop {
            let is_saved = self.roll_call().await;
            let empty = self.replacements();
            if is_saved && empty.is_empty() {
                let _ = changes.changed().await;
            } else if tokio::time::timeout(EMPTY_FOR, changes.changed()).await.is_err() {
                join_all(empty.into_iter().map(|(path, set)| self.format_replacement(path, set))).await;
            }
        }
    }

    /// An empty directory where a mount was is no replacement: it is the disk underneath.
    fn replacements(&self) -> Vec<(PathBuf, SetId)> {
        let (sightings, topology) = (self.drives.sightings(), self.topology());
        let is_replaced = |member: &&Member| matches!(sightings.get(&member.path), Some(Err(Finding::Empty { is_mount })) if *is_mount || !member.is_mount);
        topology
            .present()
            .filter(|member| member.membership == Membership::Active)
            .filter(is_replaced)
            .map(|member| (member.path.clone(), member.set))
            .collect()
    }

    async fn format_replacement(&self, path: PathBuf, set: SetId) {
        let drive = DriveId::random(&*self.seams.random);
        let identity =
            Identity { store: self.drives.store().clone(), drive, set, provisional: false, added: Vec::new() };
        match drive::format(&self.seams.disk, &path, identity, false).await {
            Ok(()) => tracing::info!("formatted {} as a replacement in {set}", path.display()),
            Err(finding) => tracing::warn!("cannot format {} as a replacement: it {finding}", path.display()),
        }
    }
}
