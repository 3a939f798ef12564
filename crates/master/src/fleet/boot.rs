//! From a command line to a running store: formatting a new one, or finding an old one.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::{Host, IndexEngine, OpenError};
use chunks::{ChunkMaster, ChunkStore};
use drive::{AllDrives, Buffers, Drives, Finding, Location, StoreId};
use futures::future::join_all;
use peer::Peers;
use seams::Seams;
use tokio_util::sync::CancellationToken;

use super::examination::{Findings, Found};
use super::roll_call::seen;
use super::topology::Topology;
use super::{CommandLine, Whereabouts, pools, voters};
use crate::work::{Errands, Worker};
use crate::{Master, MasterError, Node, Root, Settings, StartError};

pub(super) const RETRY_EVERY: Duration = Duration::from_millis(500);

pub struct Boot {
    pub line: CommandLine,
    /// Names and values, applied at every start.
    pub settings: Vec<(&'static str, String)>,
    /// Paths at which this node has seen a mounted drive.
    pub known_mounts: Vec<PathBuf>,
    /// What this node last knew of stores that it ran from these paths.
    pub known_stores: Vec<Whereabouts>,
    pub root: Arc<Root>,
    pub seams: Seams,
    pub engine: Arc<dyn IndexEngine>,
    pub buffers: Buffers,
    pub open_shards: usize,
    /// How many the runtime has.
    pub threads: usize,
    pub node: Arc<Node>,
    pub peers: Arc<Peers>,
    pub stop: CancellationToken,
}

/// Why the store is not open yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waiting {
    pub reason: String,
    /// Each path of this node, with its problem if it has one.
    pub drives: Vec<(PathBuf, Option<String>)>,
}

impl Boot {
    /// Opens the node's store, after waiting for as long as too few drives or nodes are there. Ends only in failure.
    pub async fn run(self) -> Result<Infallible, StartError> {
        self.settings_over(&Settings::default())?;
        let (drives, host) = self.equip();
        match self.peers.name().is_in_cluster() {
            true => self.run_in_cluster(drives, host).await,
            false => self.run_alone(drives, host).await,
        }
    }

    pub(crate) fn equip(&self) -> (Arc<AllDrives>, Arc<Host>) {
        let open_shards = (self.open_shards / self.own_paths().count().max(1)).max(4);
        let (disk, name, buffers) = (self.seams.disk.clone(), self.peers.name().clone(), self.buffers.clone());
        let drives =
            AllDrives::new(Drives::new(disk, name, buffers, open_shards, self.stop.clone()), self.peers.clone());
        let host = Host::new(catalog::Options {
            drives: drives.clone(),
            engine: self.engine.clone(),
            random: self.seams.random.clone(),
            buffers: self.buffers.clone(),
            inline_lookups: self.threads - 1,
            stop: self.stop.clone(),
        });
        (drives, host)
    }

    async fn run_alone(&self, drives: Arc<AllDrives>, host: Arc<Host>) -> Result<Infallible, StartError> {
        let master = loop {
            match self.examine(&drives).await? {
                Found { store: Some(store), findings, .. } => break self.open(&drives, &host, store, findings).await?,
                Found { objection: None, .. } => break self.found(&drives, &host).await?,
                Found { objection: Some(reason), findings, .. } => {
                    self.say_waiting(reason, findings.into_iter().map(|(path, finding)| (path, Some(finding))));
                    tokio::time::sleep(RETRY_EVERY).await;
                }
            }
        };
        master.roll_call().await;
        let own = &master;
        self.apply_settings(|name, value| async move { own.configure(name, &value).await }).await?;
        // Nothing has been written under the settings that those replaced.
        master.highest_parity.store(0, Relaxed);
        master.roll_call().await;
        master.begin_duties().await?;
        self.node.note_topology(master.topology());
        let chunks = self.chunk_store(master.clone(), &drives);
        Worker::start(master.clone(), Errands::new(chunks.clone(), &self.peers, &self.seams));
        self.node.take_office(&master);
        master.work.await_first_audit().await;
        for set in &master.health().sets {
            let warning = if set.layout.parity() == 0 { ", with no parity" } else { "" };
            tracing::info!(
                "{}: {} of {} drives online, layout {}{warning}",
                set.id,
                set.online,
                set.members,
                set.layout
            );
        }
        let _ = self.node.master.set(master.clone());
        self.node.open(master.clone(), chunks);
        loop {
            master.has_new_topology.notified().await;
            self.node.note_topology(master.topology());
            // Whoever added a drive may have given up on the commit.
            master.watch_own_drives(&master.topology()).await;
        }
    }

    pub(crate) fn chunk_store(&self, master: Arc<dyn ChunkMaster>, drives: &Arc<AllDrives>) -> Arc<ChunkStore> {
        ChunkStore::new(
            master,
            drives.clone(),
            self.buffers.clone(),
            self.seams.disk.workers(self.threads),
            self.threads,
        )
    }

    pub(crate) fn settings_over(&self, stored: &Settings) -> Result<Settings, StartError> {
        let mut settings = stored.clone();
        self.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    pub(crate) async fn apply_settings<F: Future<Output = Result<(), MasterError>>>(
        &self,
        configure: impl Fn(&'static str, String) -> F,
    ) -> Result<(), MasterError> {
        for (name, value) in &self.settings {
            match configure(name, value.clone()).await {
                Err(MasterError::Write(error)) => tracing::warn!("{name} stays as it was, because {error}"),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    pub(crate) fn say_waiting(&self, reason: String, drives: impl IntoIterator<Item = (PathBuf, Option<Finding>)>) {
        let mut waiting = self.node.waiting.lock();
        if waiting.reason != reason {
            tracing::warn!("waiting: {reason}");
        }
        let drives = drives.into_iter().map(|(path, finding)| (path, finding.map(|finding| finding.to_string())));
        *waiting = Waiting { reason, drives: drives.collect() };
    }

    /// The drives stay provisional until the catalog is on them, so a crash before that leads here again.
    pub(crate) async fn found(&self, drives: &Arc<AllDrives>, host: &Arc<Host>) -> Result<Arc<Master>, StartError> {
        let (here, settings) = (self.peers.name(), self.settings_over(&Settings::default())?);
        let mut topology = Topology { is_founding: here.is_in_cluster(), ..Topology::default() };
        self.line.check_shapes(&settings)?;
        self.line
            .pools
            .iter()
            .try_for_each(|pool| topology.plan_pool(pool, self.line.set_size, drives, &self.seams))?;
        let store = StoreId::random(&*self.seams.random);
        pools::format(&topology.members, &store, drives).await?;
        self.settle_in(drives, store);
        join_all(self.own_paths().map(|path| drives.local.watch(path))).await;
        let parity = voters::asked_parity(&topology, &settings);
        host.found(voters::mirroring(&topology, here, parity, None).expect("the founder has drives")).await?;
        let catalog = if here.is_in_cluster() {
            host.await_mandate().await
        } else {
            host.sole_mandate().ok_or(OpenError::NoMirror)?
        };
        let master = Master::load(catalog, drives.clone(), self.seams.clone(), self.root.clone()).await?;
        master.adopt(topology).await?;
        tracing::info!("formatted a new store");
        Ok(master)
    }

    async fn open(
        &self,
        drives: &Arc<AllDrives>,
        host: &Arc<Host>,
        store: StoreId,
        findings: Findings,
    ) -> Result<Arc<Master>, StartError> {
        self.watch_old_drives(drives, store, findings).await;
        self.open_catalog(drives, host).await?;
        let catalog = host.sole_mandate().ok_or(StartError::PartOfCluster)?;
        let master = Master::load(catalog, drives.clone(), self.seams.clone(), self.root.clone()).await?;

        let (mut topology, set_size) = (Topology::clone(&master.topology()), self.line.set_size);
        topology.follow(&seen(drives));
        let new_pools = topology.match_pools(&self.line.pools, set_size)?;
        let known = topology.members.len();
        new_pools.iter().try_for_each(|pool| topology.plan_pool(pool, set_size, drives, &self.seams))?;
        master.check_layouts(&self.settings_over(&master.settings())?, &topology)?;
        if new_pools.is_empty() {
            master.watch_own_drives(&topology).await;
            *master.topology.write() = Arc::new(topology);
        } else {
            pools::format(&topology.members[known..], drives.local.store(), drives).await?;
            master.adopt(topology).await?;
        }
        Ok(master)
    }

    async fn open_catalog(&self, drives: &AllDrives, host: &Host) -> Result<(), StartError> {
        loop {
            let cause = match host.open().await {
                Err(error @ OpenError::NewerFormat(_)) => return Err(error.into()),
                Err(cause) => cause,
                Ok(()) => return Ok(()),
            };
            let mut findings = Vec::new();
            for path in self.own_paths() {
                let finding = match drives.local.sightings().remove(path) {
                    Some(sighting) => sighting.err(),
                    None => Some(drives.local.survey(path).await),
                };
                match &finding {
                    Some(Finding::InUse) => {
                        return Err(StartError::Directory { at: self.here(path), finding: Finding::InUse });
                    }
                    Some(Finding::Drive(_)) => drives.local.watch(path).await,
                    _ => {}
                }
                findings.push((path.clone(), finding));
            }
            let found = findings.iter().find(|(_, finding)| finding.is_none()).map(|(path, _)| path.display());
            let holder =
                found.map(|path| format!("{path} belongs to an existing store ({}), but ", drives.local.store()));
            self.say_waiting(format!("{}{cause}", holder.unwrap_or_default()), findings);
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    pub(super) fn here(&self, path: &std::path::Path) -> Location {
        Location { node: self.peers.name().clone(), path: path.into() }
    }

    pub(super) fn own_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.line.pools.iter().flatten().filter(|at| at.node == *self.peers.name()).map(|at| &at.path)
    }
}
