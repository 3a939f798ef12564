//! The master's state, as loaded from the catalog.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use catalog::{Catalog, View};
use chunks::WriteError;
use drive::{AllDrives, ChunkId};
use parking_lot::{Mutex, RwLock};
use seams::Seams;
use tokio::sync::{Notify, mpsc};

use crate::StartError;
use crate::accounts::{Accounts, Root};
use crate::backup::Restores;
use crate::cluster::{Answers, Gateways};
use crate::commit::{Change, Counters, Proposal, QUEUED_CHANGES, Totals};
use crate::epochs::Epochs;
use crate::fleet::{Presence, Topology};
use crate::ids::Ids;
use crate::ledger::{Census, Leases};
use crate::namespace::{Fences, Locks, Operations, Snapshots};
use crate::replication::Replications;
use crate::sums::Sums;
use crate::work::{Agenda, Board, Readers};
use crate::{Bucket, MasterError, SettingError, Settings, keys, record};

pub struct Master {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) drives: Arc<AllDrives>,
    pub(crate) seams: Seams,
    pub(crate) root: Arc<Root>,
    pub(crate) ids: Ids,
    pub(crate) locks: Locks,
    pub(crate) fences: Fences,
    pub(crate) operations: Operations,
    pub(crate) proposals: mpsc::Sender<Proposal>,

    // Copies of small tables of the catalog.
    pub(crate) buckets: RwLock<BTreeMap<String, Arc<Bucket>>>,
    pub(crate) snapshots: Snapshots,
    pub(crate) settings: RwLock<Arc<Settings>>,
    pub(crate) topology: RwLock<Arc<Topology>>,
    pub(crate) census: RwLock<Census>,
    pub(crate) totals: Mutex<Totals>,
    pub(crate) sums: Mutex<Sums>,
    pub(crate) accounts: Accounts,
    pub(crate) replications: Replications,
    /// Of the buckets and the accounts.
    pub(crate) revision: AtomicU64,

    /// Held while settings or topology change, since each limits the other.
    configuring: tokio::sync::Mutex<()>,
    /// Each such change holds this until it is applied or dropped, which may be after its caller has given up.
    reconfigurations: Arc<()>,
    pub(crate) epochs: Epochs,
    pub(crate) has_new_topology: Notify,
    pub(crate) write_quorum: RwLock<Result<(), WriteError>>,
    pub(crate) highest_parity: AtomicUsize,
    pub(crate) has_committed: AtomicBool,
    pub(crate) leases: Mutex<Leases>,
    pub(crate) presence: Mutex<Presence>,
    pub(crate) readers: Readers,
    pub(crate) work: Board,
    pub(crate) has_reports: Notify,
    pub(crate) has_notices: Notify,
    pub(crate) gateways: Gateways,
    pub(crate) answers: Answers,
}

struct Loaded {
    replications: Replications,
    accounts: Accounts,
    sums: Sums,
    answers: Answers,
    topology: Topology,
    settings: Settings,
    counters: Counters,
    buckets: BTreeMap<String, Arc<Bucket>>,
    snapshots: Snapshots,
    census: Census,
    leased: Vec<ChunkId>,
    id_gaps: Vec<Range<u64>>,
    agenda: Agenda,
    restores: Restores,
}

impl Loaded {
    fn read(view: &dyn View) -> io::Result<Self> {
        let mut settings = Settings::default();
        for (key, value) in record::all::<String>(view, keys::SETTINGS)? {
            settings.set(&String::from_utf8_lossy(&key[1..]), &value).map_err(io::Error::other)?;
        }
        let buckets = record::all::<Bucket>(view, keys::BUCKETS)?.into_iter();
        let leased = record::all::<()>(view, keys::LEASES)?.into_iter();
        Ok(Self {
            accounts: Accounts::read(view)?,
            replications: Replications::read(view)?,
            sums: Sums::new(record::all(view, keys::SUMS)?),
            answers: Answers::new(record::all(view, keys::ANSWERS)?),
            topology: record::get(view, keys::TOPOLOGY)?.unwrap_or_default(),
            settings,
            counters: record::get(view, keys::COUNTERS)?.unwrap_or_default(),
            buckets: buckets.map(|(_, bucket)| (bucket.name.clone(), Arc::new(bucket))).collect(),
            snapshots: Snapshots::new(record::all(view, keys::SNAPSHOTS)?),
            census: Census::read(view)?,
            id_gaps: record::all(view, keys::ID_GAPS)?.into_iter().map(|(_, gap)| gap).collect(),
            agenda: record::get(view, keys::AGENDA)?.unwrap_or_default(),
            restores: record::get(view, keys::RESTORES)?.unwrap_or_default(),
            leased: leased.map(|(key, ())| ChunkId(keys::last_number(&key))).collect(),
        })
    }
}

impl Master {
    /// It lasts as long as the catalog's tenure.
    pub(crate) async fn load(
        catalog: Arc<Catalog>,
        drives: Arc<AllDrives>,
        seams: Seams,
        root: Arc<Root>,
    ) -> Result<Arc<Self>, StartError> {
        let format = catalog.look_up(|view| record::get::<u32>(view, keys::FORMAT)).await.map_err(MasterError::from)?;
        match format {
            None | Some(record::FORMAT) => {}
            Some(older @ ..record::FORMAT) => return Err(StartError::UnreleasedFormat(older)),
            Some(newer) => return Err(StartError::NewerFormat(newer)),
        }
        let loaded = catalog.scan(Loaded::read).await.map_err(MasterError::from)?;
        let leases = Leases::inherit(loaded.leased, drives.peers.name().is_in_cluster());
        let (proposals, queue) = mpsc::channel(QUEUED_CHANGES);
        let ids =
            Ids::resume(loaded.counters.reserved_ids, loaded.id_gaps, loaded.restores.ahead_of(seams.clock.now()));
        ids.claim_below(loaded.restores.claimed_below);
        let master = Arc::new(Self {
            ids,
            readers: Readers::of(catalog.tenure),
            gateways: Gateways::new(&loaded.topology),
            answers: loaded.answers,
            accounts: loaded.accounts,
            replications: loaded.replications,
            sums: loaded.sums.into(),
            revision: u64::from_le_bytes(seams.random.bytes()).into(),
            root,
            catalog,
            drives,
            seams,
            locks: Locks::default(),
            fences: Fences::default(),
            operations: Operations::default(),
            snapshots: loaded.snapshots,
            proposals,
            buckets: loaded.buckets.into(),
            settings: Arc::new(loaded.settings).into(),
            topology: Arc::new(loaded.topology).into(),
            census: loaded.census.into(),
            totals: loaded.counters.totals.into(),
            configuring: ().into(),
            reconfigurations: Arc::default(),
            epochs: Epochs::default(),
            has_new_topology: Notify::new(),
            write_quorum: Ok(()).into(),
            highest_parity: AtomicUsize::new(0),
            has_committed: AtomicBool::new(false),
            leases: leases.into(),
            presence: Mutex::default(),

            work: Board::new(loaded.agenda, loaded.restores),
            has_reports: Notify::new(),
            has_notices: Notify::new(),
        });
        master.spawn(master.clone().run_committer(queue));
        Ok(master)
    }

    /// What must run before any call is answered.
    pub(crate) async fn begin_duties(self: &Arc<Self>) -> Result<(), MasterError> {
        self.begin_epoch();
        self.spawn(self.clone().keep_calling_roll());
        self.spawn(self.clone().record_reports());
        self.resume_intents().await?;
        if let Err(error) = self.follow_root_password().await {
            tracing::warn!("the secrets are still under the old root password, because {error}");
        }
        Ok(())
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.catalog.ended.clone().run_until_cancelled_owned(task));
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    pub(crate) fn topology(&self) -> Arc<Topology> {
        self.topology.read().clone()
    }

    pub fn check_writable(&self) -> Result<(), WriteError> {
        self.write_quorum.read().clone()
    }

    pub fn setting(&self, name: &str) -> Result<String, SettingError> {
        self.settings().get(name, &self.topology().set_sizes())
    }

    /// Fails while the last change is in doubt: one made from the state before it would undo it.
    pub(crate) async fn begin_configuring(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, MasterError> {
        let configuring = self.configuring.lock().await;
        match Arc::strong_count(&self.reconfigurations) {
            1 => Ok(configuring),
            _ => Err(MasterError::unavailable("an earlier change is waiting for the catalog's write quorum")),
        }
    }

    /// For a change of settings or topology.
    pub(crate) async fn commit_configuration(&self, mut change: Change) -> Result<(), MasterError> {
        let in_doubt = self.reconfigurations.clone();
        change.then(|_| drop(in_doubt));
        self.commit_own(change).await
    }

    pub async fn configure(&self, name: &str, value: &str) -> Result<(), MasterError> {
        let _configuring = self.begin_configuring().await?;
        let mut settings = Settings::clone(&self.settings());
        settings.set(name, value).map_err(MasterError::refused)?;
        settings.check(&self.topology().set_sizes()).map_err(MasterError::refused)?;
        if settings == *self.settings() {
            return Ok(());
        }
        // The catalog must survive what new data will, before there is any.
        self.catalog.mirror(&self.seating(&settings, None)).await?;
        let mut change = Change::default();
        change.put(&keys::setting(name), &value);
        change.then(|master| {
            *master.settings.write() = Arc::new(settings);
            master.begin_epoch();
            master.revise();
            master.work.reconsider();
        });
        self.commit_configuration(change).await?;
        tracing::info!("{name} is now {}", value.trim());
        Ok(())
    }
}
