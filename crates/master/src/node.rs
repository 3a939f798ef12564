//! A server's hold on its store. It listens before the store is open, so that it can say what it is waiting for.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use access::{Caller, Client};
use chunks::ChunkStore;
use drive::StoreId;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use peer::NodeName;
use serde::{Deserialize, Serialize};

use crate::cluster::{Call, CallKind, Cluster};
use crate::fleet::Topology;
use crate::{Directory, Master, MasterError, Namespace, Quorums, Waiting};

/// A probe wants its answer now.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct AdminCall {
    /// Form-encoded, with the call's name.
    pub arguments: String,
    pub kind: CallKind,
    pub caller: Caller,
    pub client: Client,
}

/// Answers an admin call with JSON. It runs wherever the master is.
pub type AdminHandler =
    Box<dyn Fn(Arc<Master>, AdminCall) -> BoxFuture<'static, Result<String, MasterError>> + Send + Sync>;

type Office = Box<dyn Fn(Arc<Master>) -> BoxFuture<'static, ()> + Send + Sync>;
type Remember = Box<dyn Fn(Memories) + Send + Sync>;

pub struct Node {
    pub(crate) admin: AdminHandler,
    pub(crate) waiting: Mutex<Waiting>,
    pub(crate) store: OnceLock<StoreId>,
    /// On one machine.
    pub(crate) master: OnceLock<Arc<Master>>,
    cluster: OnceLock<Arc<Cluster>>,
    opened: OnceLock<Opened>,
    /// As this node last heard.
    topology: Mutex<Arc<Topology>>,
    remember: OnceLock<(NodeName, Remember)>,
    office: OnceLock<Office>,
}

pub struct Opened {
    namespace: Arc<dyn Namespace>,
    pub chunks: Arc<ChunkStore>,
    directory: Mutex<Option<Arc<Directory>>>,
}

/// What a node should keep outside its drives.
pub struct Memories {
    pub store: StoreId,
    pub mounts: Vec<PathBuf>,
    pub added: Vec<PathBuf>,
    /// Its drives that have not been drained.
    pub present: Vec<PathBuf>,
}

impl Opened {
    pub fn namespace(&self) -> &dyn Namespace {
        &*self.namespace
    }

    /// One that has every change that was committed before this call.
    pub async fn directory(&self) -> Result<Arc<Directory>, MasterError> {
        let (revision, mut known) = (self.namespace.revision().await?, self.directory.lock());
        known.take_if(|known| known.revision != revision);
        Ok(known.get_or_insert_with(|| Arc::new(Directory::new(revision, self.namespace.clone()))).clone())
    }
}

impl Node {
    pub fn new(admin: AdminHandler) -> Arc<Self> {
        let waiting = Waiting { reason: "the store is starting".into(), drives: Vec::new() }.into();
        let (store, master, cluster, opened, topology, remember, office) = Default::default();
        Arc::new(Self { admin, waiting, store, master, cluster, opened, topology, remember, office })
    }

    pub(crate) fn enter(&self, cluster: Arc<Cluster>) {
        assert!(self.cluster.set(cluster).is_ok(), "a node starts once");
    }

    pub(crate) fn open(&self, namespace: Arc<dyn Namespace>, chunks: Arc<ChunkStore>) {
        assert!(
            self.opened.set(Opened { namespace, chunks, directory: Mutex::default() }).is_ok(),
            "a node opens its store once"
        );
        tracing::info!("ready");
    }

    pub fn opened(&self) -> Result<&Opened, Waiting> {
        self.opened.get().ok_or_else(|| self.waiting())
    }

    /// Whether a load balancer should send requests here.
    pub fn is_ready(&self) -> bool {
        self.opened.get().is_some() && self.cluster.get().is_none_or(|cluster| cluster.can_answer())
    }

    /// Whether this node answers reads from a log whose end may never have been committed.
    pub fn stands_in(&self) -> bool {
        self.cluster.get().is_some_and(|cluster| cluster.stands_in())
            || self.master.get().is_some_and(|master| master.catalog.is_unsettled())
    }

    /// Why no master can be asked.
    pub fn waiting(&self) -> Waiting {
        match self.cluster.get().filter(|_| self.opened.get().is_some()) {
            Some(cluster) => Waiting { reason: cluster.why_no_master(), drives: Vec::new() },
            None => self.waiting.lock().clone(),
        }
    }

    pub(crate) fn topology(&self) -> Arc<Topology> {
        self.topology.lock().clone()
    }

    pub(crate) fn note_topology(&self, topology: Arc<Topology>) {
        let is_new = std::mem::replace(&mut *self.topology.lock(), topology.clone()) != topology;
        if is_new && let Some(((here, remember), store)) = self.remember.get().zip(self.store.get().cloned()) {
            let own = || topology.present().filter(|member| member.location.node == *here);
            let path = |member: &crate::Member| member.location.path.clone();
            let mounts = own().filter(|member| member.is_mount).map(path).collect();
            remember(Memories { store, mounts, added: topology.added(here), present: own().map(path).collect() });
        }
    }

    /// Has `remember` called before the store opens, and whenever its drives have changed.
    pub fn on_new_topology(&self, here: NodeName, remember: impl Fn(Memories) + Send + Sync + 'static) {
        let _ = self.remember.set((here, Box::new(remember)));
    }

    /// Has `work` run whenever this node is master, and dropped when it no longer is.
    pub fn while_master(&self, work: impl Fn(Arc<Master>) -> BoxFuture<'static, ()> + Send + Sync + 'static) {
        let _ = self.office.set(Box::new(work));
    }

    pub(crate) fn take_office(&self, master: &Arc<Master>) {
        self.office.get().inspect(|work| master.spawn(work(master.clone())));
    }

    pub async fn administer(&self, call: AdminCall) -> Result<String, MasterError> {
        match (self.cluster.get(), self.master.get()) {
            (Some(cluster), _) => cluster.ask(Call::Admin(call)).await,
            (None, Some(master)) => (self.admin)(master.clone(), call).await,
            (None, None) => {
                Err(MasterError::unavailable("the store is starting, or has lost read quorum; see `shardwell status`"))
            }
        }
    }

    /// `None` if no master or stand-in answers.
    pub async fn quorums(&self) -> Option<Quorums> {
        self.opened.get()?;
        match self.cluster.get() {
            Some(cluster) => tokio::time::timeout(PROBE_PATIENCE, cluster.ask(Call::Quorums)).await.ok()?.ok(),
            None => Some(self.master.get()?.quorums(&NodeName::default())),
        }
    }

    pub async fn recover_catalog(&self) -> Result<(), MasterError> {
        let cluster = self
            .cluster
            .get()
            .ok_or_else(|| MasterError::refused("a store on one machine has no voters to recover"))?;
        cluster.ask(Call::Recover).await
    }

    /// For the end of an orderly stop.
    pub async fn leave(&self) {
        if let Some(cluster) = self.cluster.get() {
            cluster.leave().await;
        }
    }
}
