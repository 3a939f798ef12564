//! From a list of directories to a running master: formatting a new store, or finding an old one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::{Catalog, IndexEngine, OpenError};
use chunks::ChunkStore;
use drive::{Buffers, Drives, Finding, StoreId};
use futures::future::join_all;
use seams::Seams;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::pools::{self, Paths};
use super::roll_call::{mirroring, seen};
use super::topology::Topology;
use crate::master::Loaded;
use crate::work::Worker;
use crate::{Master, MasterError, Opened, Settings, keys, record};

const RETRY_EVERY: Duration = Duration::from_millis(500);

pub struct Boot {
    /// Absolute paths.
    pub pools: Vec<Paths>,
    pub set_size: Option<usize>,
    /// Names and values, applied at every start.
    pub settings: Vec<(&'static str, String)>,
    /// Paths at which this node has seen a mounted drive.
    pub known_mounts: Vec<PathBuf>,
    /// What this node last knew of stores that it ran from these paths.
    pub known_stores: Vec<Whereabouts>,
    pub seams: Seams,
    pub engine: Arc<dyn IndexEngine>,
    pub buffers: Buffers,
    pub open_shards: usize,
    /// How many the runtime has.
    pub threads: usize,
    pub waiting: watch::Sender<Waiting>,
    pub stop: CancellationToken,
}

/// Once all drives on the command line are drained and gone, only this leads to the store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    pub store: StoreId,
    pub added: Vec<PathBuf>,
    /// The command line names a drive that has not been drained.
    pub is_listed: bool,
}

/// Why the store is not open yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waiting {
    pub reason: String,
    /// Each path, with its problem if it has one.
    pub drives: Vec<(PathBuf, Option<String>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{} {finding}", path.display())]
    Directory { path: PathBuf, finding: Finding },
    #[error("{} and {} belong to different stores, with as many drives of each; list the drives of one", .0.display(), .1.display())]
    TwoStores(PathBuf, PathBuf),
    #[error("{} alone would be a pool with no parity; add it to a set with `shardwell drive add`", .0.display())]
    LoneDrive(PathBuf),
    #[error(transparent)]
    Shape(#[from] erasure::ShapeError),
    #[error(
        "pool {pool} was formatted with set size {formatted}, which cannot change to {asked}, because its chunks \
         are cut to that size; leave the set size out"
    )]
    SetSizeChanged { pool: u16, formatted: u8, asked: usize },
    #[error(
        "pool {pool} has {formatted} drives, and the command line lists {listed}; list each of them, offline ones too, \
         and add a drive with `shardwell drive add`, or several as a pool of their own"
    )]
    PoolResized { pool: u16, formatted: usize, listed: usize },
    #[error(transparent)]
    Setting(#[from] crate::SettingError),
    #[error(transparent)]
    Parity(#[from] erasure::LayoutError),
    #[error(transparent)]
    Catalog(#[from] OpenError),
    #[error("the catalog's records have format {0}, which is newer than this release reads; run a newer release")]
    NewerFormat(u32),
    #[error(transparent)]
    Master(#[from] MasterError),
}

type Findings = Vec<(PathBuf, Finding)>;

impl Boot {
    /// Waits for as long as too few drives are there.
    pub async fn start(self) -> Result<Opened, StartError> {
        self.settings_over(&Settings::default())?;
        let master = loop {
            let mut findings = self.survey(self.pools.iter().flatten()).await;
            if let Some(store) = most_common_store(&findings)? {
                break self.open(store, &findings).await?;
            }
            if let Some((path, finding)) = findings.iter().find(|(_, finding)| !finding.is_blank()).cloned() {
                return Err(StartError::Directory { path, finding });
            }
            let mut elsewhere = None;
            for Whereabouts { store, added, is_listed } in &self.known_stores {
                let mut found = self.survey(added.iter()).await;
                found.retain(|(_, finding)| !matches!(finding, Finding::Drive(identity) if identity.store != *store));
                if !is_listed || found.iter().any(|(_, finding)| !finding.is_blank()) {
                    elsewhere = added.first();
                }
                findings.extend(found);
            }
            if let Some(store) = most_common_store(&findings)? {
                break self.open(store, &findings).await?;
            }
            let is_unmounted = |(path, finding): &&(PathBuf, Finding)| {
                self.known_mounts.contains(path)
                    && matches!(finding, Finding::Missing | Finding::Empty { is_mount: false })
            };
            let reason = match (elsewhere, findings.iter().find(is_unmounted)) {
                (Some(path), _) => format!(
                    "the store that was here has drives such as {}, and none can be opened; bring them back, or remove \
                     the store from this node's added-drives.json to start a new one",
                    path.display()
                ),
                (None, Some((path, _))) => format!(
                    "{} was a mount point and nothing is mounted there; mount the drives, or remove the path from \
                     this node's mounts.json to start a new store on it",
                    path.display()
                ),
                (None, None) => break self.create().await?,
            };
            self.wait(reason, findings.iter().map(|(path, finding)| (path.clone(), Some(finding.clone())))).await;
        };
        master.roll_call().await;
        for (name, value) in &self.settings {
            match master.configure(name, value).await {
                Err(MasterError::Write(error)) => tracing::warn!("{name} stays as it was, because {error}"),
                outcome => outcome?,
            }
        }
        // Nothing has been written under the settings that those replaced.
        master.most_mirrors.store(0, Relaxed);
        master.roll_call().await;
        master.spawn(master.clone().keep_calling_roll());
        master.spawn(master.clone().record_reports());
        master.resume_intents().await?;
        let hashers = self.seams.disk.workers(self.threads);
        let chunks = ChunkStore::new(master.clone(), master.reach(), self.buffers, hashers, self.threads);
        Worker::start(master.clone(), chunks.clone()).await;
        Ok(Opened { master, chunks })
    }

    fn settings_over(&self, stored: &Settings) -> Result<Settings, StartError> {
        let mut settings = stored.clone();
        self.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    async fn survey(&self, paths: impl Iterator<Item = &PathBuf>) -> Findings {
        let look = async |path: &PathBuf| (path.clone(), drive::survey(&self.seams.disk, path).await);
        join_all(paths.map(look)).await
    }

    /// Each drive names those that had been added by its time. A drained one knows only its successors, who know theirs.
    async fn added_drives(&self, store: &StoreId, mut findings: Findings) -> BTreeSet<PathBuf> {
        let known = self.known_stores.iter().filter(|known| known.store == *store);
        let mut added: BTreeSet<PathBuf> = known.flat_map(|known| known.added.clone()).collect();
        findings.extend(self.survey(added.iter()).await);
        while !findings.is_empty() {
            let named = findings.into_iter().flat_map(|(_, finding)| match finding {
                Finding::Drive(identity) if identity.store == *store => identity.added,
                _ => Vec::new(),
            });
            let new: Vec<PathBuf> = named.filter(|path| added.insert(path.clone())).collect();
            findings = self.survey(new.iter()).await;
        }
        added
    }

    async fn wait(&self, reason: String, drives: impl Iterator<Item = (PathBuf, Option<Finding>)>) {
        if self.waiting.borrow().reason != reason {
            tracing::warn!("waiting: {reason}");
        }
        let drives = drives.map(|(path, finding)| (path, finding.map(|finding| finding.to_string()))).collect();
        self.waiting.send_replace(Waiting { reason, drives });
        tokio::time::sleep(RETRY_EVERY).await;
    }

    async fn watch<'a>(&self, store: StoreId, paths: impl Iterator<Item = &'a Path>) -> catalog::Options {
        let open_shards = (self.open_shards / self.pools.iter().flatten().count()).max(4);
        let drives = Drives::new(self.seams.disk.clone(), store, self.buffers.clone(), open_shards, self.stop.clone());
        join_all(paths.map(|path| drives.watch(path))).await;
        catalog::Options {
            drives,
            engine: self.engine.clone(),
            random: self.seams.random.clone(),
            buffers: self.buffers.clone(),
            inline_lookups: self.threads - 1,
            stop: self.stop.clone(),
        }
    }

    async fn master(&self, catalog: Arc<Catalog>, drives: Arc<Drives>) -> Result<Arc<Master>, StartError> {
        let format = catalog.look_up(|view| record::get::<u32>(view, keys::FORMAT)).await.map_err(MasterError::from)?;
        if let Some(newer) = format.filter(|&format| format > record::FORMAT) {
            return Err(StartError::NewerFormat(newer));
        }
        let loaded = catalog.scan(Loaded::read).await.map_err(MasterError::from)?;
        Ok(Master::new(loaded, catalog, drives, self.seams.clone(), self.stop.clone()))
    }

    /// The drives stay provisional until the catalog is on them, so a crash before that leads here again.
    async fn create(&self) -> Result<Arc<Master>, StartError> {
        let (mut topology, settings) = (Topology::default(), self.settings_over(&Settings::default())?);
        self.pools.iter().try_for_each(|paths| topology.plan_pool(paths, self.set_size, &self.seams))?;
        settings.check(&topology.set_sizes())?;
        let store = StoreId::random(&*self.seams.random);
        pools::format(&topology.members, &store, &self.seams).await?;
        let options = self.watch(store, topology.members.iter().map(|member| member.path.as_path())).await;
        let catalog = Catalog::create(options.clone(), mirroring(&topology, &settings, 0)).await?;
        let master = self.master(catalog, options.drives).await?;
        master.adopt(topology).await?;
        tracing::info!("formatted a new store");
        Ok(master)
    }

    async fn open(&self, store: StoreId, findings: &Findings) -> Result<Arc<Master>, StartError> {
        // What may be a new pool is left alone until the catalog has said so.
        let may_be_old =
            |finding: &Finding| !finding.is_blank() || matches!(finding, Finding::Drive(id) if id.set.pool == 1);
        let old = findings.iter().filter(|(_, finding)| may_be_old(finding));
        let added = self.added_drives(&store, findings.clone()).await;
        let options = self.watch(store, old.map(|(path, _)| path).chain(&added).map(PathBuf::as_path)).await;
        let drives = options.drives.clone();
        let master = self.master(self.open_catalog(options).await?, drives.clone()).await?;

        let mut topology = Topology::clone(&master.topology());
        topology.follow(&seen(&drives));
        let new_pools = topology.match_pools(&self.pools, self.set_size)?;
        let known = topology.members.len();
        new_pools.iter().try_for_each(|paths| topology.plan_pool(paths, self.set_size, &self.seams))?;
        master.check_layouts(&self.settings_over(&master.settings())?, &topology)?;
        if new_pools.is_empty() {
            join_all(topology.present().map(|member| drives.watch(&member.path))).await;
            *master.topology.write() = Arc::new(topology);
        } else {
            pools::format(&topology.members[known..], drives.store(), &self.seams).await?;
            master.adopt(topology).await?;
        }
        Ok(master)
    }

    async fn open_catalog(&self, options: catalog::Options) -> Result<Arc<Catalog>, StartError> {
        loop {
            let cause = match Catalog::open(options.clone()).await {
                Ok(catalog) => return Ok(catalog),
                Err(error @ OpenError::NewerFormat(_)) => return Err(error.into()),
                Err(cause) => cause,
            };
            let mut drives = Vec::new();
            for path in self.pools.iter().flatten() {
                let finding = match options.drives.sightings().remove(path) {
                    Some(sighting) => sighting.err(),
                    None => Some(drive::survey(&self.seams.disk, path).await),
                };
                match &finding {
                    Some(Finding::InUse) => {
                        return Err(StartError::Directory { path: path.clone(), finding: Finding::InUse });
                    }
                    Some(Finding::Drive(_)) => options.drives.watch(path).await,
                    _ => {}
                }
                drives.push((path.clone(), finding));
            }
            let found = drives.iter().find(|(_, finding)| finding.is_none()).map(|(path, _)| path.display());
            let store = options.drives.store();
            let holder = found.map(|path| format!("{path} belongs to an existing store ({store}), but "));
            self.wait(format!("{}{cause}", holder.unwrap_or_default()), drives.into_iter()).await;
        }
    }
}

/// The store that most of the directories belong to. Provisional drives alone make no store.
fn most_common_store(findings: &Findings) -> Result<Option<StoreId>, StartError> {
    let mut stores: BTreeMap<&StoreId, Vec<&PathBuf>> = BTreeMap::new();
    for (path, finding) in findings {
        if let Finding::Drive(identity) = finding
            && !identity.provisional
        {
            stores.entry(&identity.store).or_default().push(path);
        }
    }
    let mut stores: Vec<_> = stores.into_iter().collect();
    stores.sort_by_key(|(_, paths)| std::cmp::Reverse(paths.len()));
    match stores.as_slice() {
        [(_, first), (_, second), ..] if first.len() == second.len() => {
            Err(StartError::TwoStores(first[0].clone(), second[0].clone()))
        }
        stores => Ok(stores.first().map(|&(store, _)| store.clone())),
    }
}
