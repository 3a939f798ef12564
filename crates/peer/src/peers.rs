//! The table of nodes that this one knows of.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;
use seams::{Buffers, Seams};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::dial::{Greeting, Pulse};
use crate::message::TOPICS;
use crate::{Link, NodeName, Service, Topic, Trust};

/// A node that is out of reach, and that nobody has asked for in this time, is no longer dialled.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

pub struct Peers {
    pub(crate) name: NodeName,
    zone: String,
    /// `None` on one machine.
    pub(crate) trust: Option<Trust>,
    pub(crate) store: OnceLock<String>,
    pub(crate) seams: Seams,
    pub(crate) buffers: Buffers,
    pub(crate) bulk_lanes: usize,
    pub(crate) services: [OnceLock<Arc<dyn Service>>; TOPICS],
    pub(crate) stop: CancellationToken,
    is_started: AtomicBool,
    nodes: RwLock<BTreeMap<NodeName, Known>>,
    changes: watch::Sender<()>,
}

struct Known {
    link: Result<Arc<Link>, Option<String>>,
    is_connected: bool,
    may_be_foreign: bool,
    wanted: Instant,
    redial: Arc<Notify>,
    /// The number of its link to this node, and what ends that.
    inbound: Option<(u64, CancellationToken)>,
}

impl Peers {
    /// `cluster` is `None` for a store on one machine, which has no peers.
    pub fn new(
        cluster: Option<(NodeName, Trust)>,
        zone: String,
        cores: usize,
        seams: Seams,
        buffers: Buffers,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (name, trust) = cluster.unzip();
        Arc::new(Self {
            name: name.unwrap_or_default(),
            zone,
            trust,
            store: OnceLock::new(),
            seams,
            buffers,
            bulk_lanes: (cores / 2).clamp(1, 4),
            services: Default::default(),
            stop,
            is_started: AtomicBool::new(false),
            nodes: RwLock::default(),
            changes: watch::Sender::new(()),
        })
    }

    pub fn name(&self) -> &NodeName {
        &self.name
    }

    pub(crate) fn trust(&self) -> &Trust {
        self.trust.as_ref().expect("only a node of a cluster dials")
    }

    pub fn serve(&self, topic: Topic, service: Arc<dyn Service>) {
        assert!(self.services[topic as usize].set(service).is_ok(), "a topic has one service");
    }

    /// Lets other nodes in. Call it once every topic has its service.
    pub fn start(&self) {
        self.is_started.store(true, SeqCst);
    }

    pub(crate) fn is_started(&self) -> bool {
        self.is_started.load(SeqCst)
    }

    /// From now on, nodes of any other store are turned away.
    pub fn settle_in(&self, store: &str) {
        let _ = self.store.set(store.into());
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Has `node` dialled, for at least another minute.
    pub fn meet(self: &Arc<Self>, node: &NodeName) {
        if *node == self.name || !node.is_in_cluster() || self.trust.is_none() {
            return;
        }
        let mut nodes = self.nodes.write();
        let known = nodes.entry(node.clone()).or_insert_with(|| {
            let redial = Arc::new(Notify::new());
            self.spawn(self.clone().keep_dialling(node.clone(), redial.clone()));
            Known {
                link: Err(None),
                is_connected: false,
                may_be_foreign: true,
                wanted: Instant::now(),
                redial,
                inbound: None,
            }
        });
        known.wanted = Instant::now();
    }

    pub fn link(&self, node: &NodeName) -> Option<Arc<Link>> {
        self.nodes.read().get(node)?.link.as_ref().ok().filter(|link| link.is_up()).cloned()
    }

    pub fn links(&self) -> Vec<Arc<Link>> {
        self.nodes.read().values().filter_map(|known| known.link.clone().ok()).collect()
    }

    /// `None` while the node is out of reach.
    pub fn zone(&self, node: &NodeName) -> Option<String> {
        if *node == self.name { Some(self.zone.clone()) } else { self.link(node).map(|link| link.zone.clone()) }
    }

    /// Why the node is out of reach, if it is.
    pub fn problem(&self, node: &NodeName) -> Option<String> {
        let noted = || self.nodes.read().get(node)?.link.clone().err()?;
        self.zone(node).is_none().then(|| noted().unwrap_or("it has not answered yet".into()))
    }

    /// It is part of another store, or has yet to be dialled.
    pub fn may_be_foreign(&self, node: &NodeName) -> bool {
        *node != self.name && self.nodes.read().get(node).is_none_or(|known| known.may_be_foreign)
    }

    /// Wakes when a link comes or goes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(crate) fn pulse_for(&self, caller: &NodeName) -> Pulse {
        let reaches_caller = self.nodes.read().get(caller).is_some_and(|known| known.is_connected);
        Pulse { name: self.name.clone(), zone: self.zone.clone(), store: self.store.get().cloned(), reaches_caller }
    }

    /// Returns what ends the connection. A new link ends the one before, so no call of that can overtake a later one.
    pub(crate) fn note_greeting(self: &Arc<Self>, greeting: &Greeting) -> Option<CancellationToken> {
        self.meet(&greeting.from);
        let mut nodes = self.nodes.write();
        let known = nodes.get_mut(&greeting.from)?;
        if greeting.is_pulse {
            known.inbound.replace((greeting.link, self.stop.child_token())).inspect(|(_, old)| old.cancel());
        } else if !known.is_connected {
            // Only a node that accepts this one gets so far, so two that do not never spur each other on.
            known.redial.notify_one();
        }
        known.inbound.clone().filter(|(link, _)| *link == greeting.link).map(|(_, gone)| gone)
    }

    pub(crate) fn note_connected(&self, node: &NodeName) {
        self.nodes
            .write()
            .entry(node.clone())
            .and_modify(|known| (known.is_connected, known.may_be_foreign) = (true, false));
    }

    pub(crate) fn note_linked(&self, link: Arc<Link>) {
        tracing::info!("{} is online", link.node);
        self.nodes.write().entry(link.node.clone()).and_modify(|known| known.link = Ok(link));
        self.changes.send_replace(());
    }

    /// False if the node is forgotten.
    pub(crate) fn note_unreachable(&self, node: &NodeName, problem: String, is_foreign: bool) -> bool {
        let mut nodes = self.nodes.write();
        let Some(known) = nodes.get_mut(node) else { return false };
        (known.is_connected, known.may_be_foreign) = (false, is_foreign);
        if known.link.as_ref().err().and_then(Option::as_ref) != Some(&problem) {
            tracing::warn!("{node} is offline: {problem}");
            known.link = Err(Some(problem));
            self.changes.send_replace(());
        }
        known.wanted.elapsed() < FORGOTTEN_AFTER || nodes.remove(node).is_none()
    }
}
