//! Every drive of the store that this node can reach: its own, and those that the other nodes post.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use peer::{Board, NodeName, Peers, Posted, Topic};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::remote::{Call, Gauges, Label, PATIENCE, RemoteDrive, RemoteNode, Shelf, Stay};
use crate::{Drive, DriveId, Drives, Finding, Identity, LocalDrive, Location, Reach, ShardDrive};

const NEWS_PATIENCE: Duration = Duration::from_secs(5);
const POST_EVERY: Duration = Duration::from_millis(250);

pub struct AllDrives {
    pub local: Arc<Drives>,
    pub peers: Arc<Peers>,
    remote: RwLock<Remote>,
    is_stopping: AtomicBool,
}

#[derive(Default)]
struct Remote {
    nodes: BTreeMap<NodeName, Arc<RemoteNode>>,
    by_location: BTreeMap<Location, Result<Arc<RemoteDrive>, Finding>>,
    /// `None` for a drive that two nodes claim to have. Neither is used, since writers could choose differently.
    by_id: BTreeMap<DriveId, Option<Arc<RemoteDrive>>>,
}

impl AllDrives {
    pub fn new(local: Arc<Drives>, peers: Arc<Peers>) -> Arc<Self> {
        let (remote, is_stopping) = Default::default();
        let drives = Arc::new(Self { local, peers: peers.clone(), remote, is_stopping });
        if peers.name().is_in_cluster() {
            let board = Board::new(&peers, Topic::DriveBoard, Shelf::default());
            peers.serve(Topic::Drives, drives.local.clone());
            peers.spawn(drives.clone().keep_posting(board.clone()));
            peers.spawn(drives.clone().keep_reading(board));
        }
        drives
    }

    /// A read asks this for every shard, so one machine is spared the lock.
    fn on_other_node<T>(&self, id: DriveId, read: impl FnOnce(&Option<Arc<RemoteDrive>>) -> T) -> Option<T> {
        if self.peers.name().is_in_cluster() { self.remote.read().by_id.get(&id).map(read) } else { None }
    }

    pub fn get(&self, id: DriveId) -> Option<Arc<dyn Drive>> {
        match self.on_other_node(id, Option::clone) {
            Some(drive) => Some(drive.filter(|drive| drive.node.link.is_up())?),
            None => Some(self.local.get(id)?),
        }
    }

    pub fn online(&self) -> Vec<Arc<dyn Drive>> {
        let mut ids: Vec<DriveId> = self.local.online().iter().map(|drive| drive.id()).collect();
        ids.extend(self.remote.read().by_id.keys());
        ids.into_iter().filter_map(|id| self.get(id)).collect()
    }

    /// Why the directory holds no usable drive, if it is being watched and does not.
    pub fn finding(&self, at: &Location) -> Option<Finding> {
        if let Some(problem) = self.peers.problem(&at.node) {
            return Some(Finding::NodeOffline(problem));
        }
        let noted = self.remote.read().by_location.get(at).cloned();
        noted.map_or_else(|| self.local.finding(&at.path).filter(|_| self.is_here(at)), Result::err)
    }

    /// Wakes whenever what is at some location has changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.local.changes.subscribe()
    }

    /// Whether the node's drives are known here.
    pub fn has_heard_from(&self, node: &NodeName) -> bool {
        node == self.peers.name() || self.remote.read().nodes.contains_key(node)
    }

    /// Has these nodes dialled, and gives up on any that is not heard from soon.
    pub async fn await_hearing_from(&self, nodes: &[NodeName]) {
        nodes.iter().for_each(|node| self.peers.meet(node));
        self.await_briefly(|| nodes.iter().all(|node| self.has_heard_from(node))).await;
    }

    /// For what follows from the drives, and should hold in a moment.
    pub async fn await_briefly(&self, holds: impl Fn() -> bool) {
        let mut changes = self.changes();
        let wait = async { while !holds() && changes.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(NEWS_PATIENCE, wait).await;
    }

    pub fn is_here(&self, at: &Location) -> bool {
        at.node == *self.peers.name()
    }

    /// Looks at a directory and changes nothing.
    pub async fn survey(&self, at: &Location) -> Finding {
        if self.is_here(at) {
            return self.local.survey(&at.path).await;
        }
        self.ask(&at.node, Call::Survey(at.path.clone())).await.unwrap_or_else(|offline| offline)
    }

    /// Gives an empty or provisional directory its identity. A missing one is created only if `create` is set.
    pub async fn format(&self, at: &Location, identity: Identity, create: bool) -> Result<(), Finding> {
        if self.is_here(at) {
            return self.local.format(&at.path, identity, create).await;
        }
        self.ask(&at.node, Call::Format { path: at.path.clone(), identity, create }).await?
    }

    async fn ask<T: DeserializeOwned>(&self, node: &NodeName, call: Call) -> Result<T, Finding> {
        self.peers.meet(node);
        let offline = || Finding::NodeOffline(self.peers.problem(node).unwrap_or("it does not answer".into()));
        self.peers.link(node).ok_or_else(offline)?.ask(Topic::Drives, &call, PATIENCE).await.map_err(|_| offline())
    }

    /// Tells the other nodes to make no more chunks on this one's drives.
    pub fn announce_stop(&self) {
        self.is_stopping.store(true, Relaxed);
        self.local.online().iter().for_each(|drive| drive.is_stopping.store(true, Relaxed));
        self.local.changes.send_replace(());
    }

    async fn keep_posting(self: Arc<Self>, board: Arc<Board<Shelf>>) {
        let describe = |drive: Arc<LocalDrive>| {
            let stay = Stay { drive: drive.id(), number: drive.stay };
            let label = Label { stay, set: drive.set(), is_mount: drive.is_mount() };
            (label, Gauges { space: drive.space(), room_bytes: drive.room_bytes(), is_slow: drive.is_slow() })
        };
        let mut changes = self.changes();
        loop {
            let directories = self.local.sightings().into_iter().map(|(path, seen)| (path, seen.map(describe)));
            board.post(Shelf { directories: directories.collect(), is_stopping: self.is_stopping.load(Relaxed) });
            let _ = tokio::time::timeout(POST_EVERY, changes.changed()).await;
        }
    }

    async fn keep_reading(self: Arc<Self>, board: Arc<Board<Shelf>>) {
        let mut changes = board.changes();
        while changes.changed().await.is_ok() {
            let posts = changes.borrow_and_update().clone();
            let (new, has_changed) = self.remote.read().updated(&posts, &self.peers);
            *self.remote.write() = new;
            if has_changed {
                self.local.changes.send_replace(());
            }
        }
    }
}

impl Remote {
    /// Keeps each drive that has stayed. Also says whether more than gauges have changed.
    fn updated(&self, posts: &BTreeMap<NodeName, Posted<Shelf>>, peers: &Peers) -> (Self, bool) {
        let (mut new, mut has_changed) = (Self::default(), false);
        let mut holders: BTreeMap<DriveId, Vec<(&NodeName, &std::path::Path)>> = BTreeMap::new();
        for (name, Posted { link, value: shelf }) in posts {
            for (path, (label, _)) in
                shelf.directories.iter().filter_map(|(path, seen)| Some((path, seen.as_ref().ok()?)))
            {
                holders.entry(label.stay.drive).or_default().push((name, path));
            }
            let Some(link) = link else { continue };
            let node = self.nodes.get(name).filter(|node| Arc::ptr_eq(&node.link, link)).cloned();
            has_changed |= node.is_none();
            let is_near = || peers.zone(peers.name()).as_ref() == Some(&link.zone);
            let node = node.unwrap_or_else(|| RemoteNode::new(link.clone(), is_near()));
            has_changed |= node.is_stopping.swap(shelf.is_stopping, Relaxed) != shelf.is_stopping;
            for (path, seen) in &shelf.directories {
                let at = Location { node: name.clone(), path: path.clone() };
                new.by_location.insert(at.clone(), self.drive_for(at, &node, seen.clone()));
            }
            new.nodes.insert(name.clone(), node);
        }
        for (at, seen) in &mut new.by_location {
            let Ok(drive) = seen.clone() else { continue };
            let twin = holders[&drive.id()].iter().find(|(node, _)| **node != at.node);
            if let Some(&(node, path)) = twin {
                *seen = Err(Finding::CopyOf(Location { node: node.clone(), path: path.into() }));
            }
            new.by_id.insert(drive.id(), twin.is_none().then_some(drive));
        }
        has_changed |= !self.outline().eq(new.outline()) || self.nodes.len() != new.nodes.len();
        (new, has_changed)
    }

    fn drive_for(
        &self,
        at: Location,
        node: &Arc<RemoteNode>,
        seen: Result<(Label, Gauges), Finding>,
    ) -> Result<Arc<RemoteDrive>, Finding> {
        let (label, gauges) = seen?;
        match self.by_location.get(&at) {
            Some(Ok(known)) if known.label == label && Arc::ptr_eq(&known.node, node) => {
                *known.gauges.lock() = gauges;
                Ok(known.clone())
            }
            _ => Ok(RemoteDrive::new(node.clone(), at.path, (label, gauges))),
        }
    }

    fn outline(&self) -> impl Iterator<Item = (&Location, Result<Label, &Finding>)> {
        self.by_location.iter().map(|(at, seen)| (at, seen.as_ref().map(|drive| drive.label)))
    }
}

impl Reach for AllDrives {
    fn drive(&self, id: DriveId) -> Option<Arc<dyn ShardDrive>> {
        Some(self.get(id)?)
    }

    fn is_online(&self, id: DriveId) -> bool {
        let is_up = |drive: &Option<Arc<RemoteDrive>>| drive.as_ref().is_some_and(|drive| drive.node.link.is_up());
        self.on_other_node(id, is_up).unwrap_or_else(|| self.local.is_online(id))
    }
}
