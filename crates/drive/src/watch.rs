//! Watching this node's directories, and keeping the table of those that are online.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;
use peer::NodeName;
use seams::{Disk, Workers};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::local::HANG_TIMEOUT;
use crate::{Buffers, Drive, DriveId, Finding, LocalDrive, Location, StoreId, survey};

const PROBE_EVERY: Duration = Duration::from_millis(500);
/// A drive that keeps failing while it stays in place is tried ever less often, up to this.
const LONGEST_REST: Duration = Duration::from_secs(60);

pub type Sighting = Result<Arc<LocalDrive>, Finding>;

pub struct Drives {
    pub(crate) disk: Arc<dyn Disk>,
    node: NodeName,
    store: OnceLock<StoreId>,
    buffers: Buffers,
    open_shards_per_drive: usize,
    table: RwLock<Table>,
    stays: AtomicU64,
    /// Stripes that other nodes have sent.
    appends: AtomicU64,
    pub(crate) changes: watch::Sender<()>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Table {
    by_path: BTreeMap<PathBuf, Sighting>,
    by_id: BTreeMap<DriveId, Arc<LocalDrive>>,
    watches: BTreeMap<PathBuf, CancellationToken>,
    turns: BTreeMap<PathBuf, Arc<Mutex<()>>>,
}

impl Drives {
    pub fn new(
        disk: Arc<dyn Disk>,
        node: NodeName,
        buffers: Buffers,
        open_shards_per_drive: usize,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (changes, (store, table, stays, appends)) = (watch::Sender::new(()), Default::default());
        Arc::new(Self { disk, node, store, buffers, open_shards_per_drive, table, stays, appends, changes, stop })
    }

    /// Call it before any directory is watched.
    pub fn settle_in(&self, store: StoreId) {
        assert!(self.store.set(store).is_ok(), "a node is part of one store");
    }

    pub fn store(&self) -> &StoreId {
        self.store.get().expect("the node has settled in a store")
    }

    /// A look locks the directory, and two at once would take each other for another server.
    pub(crate) async fn turn_at(&self, path: &Path) -> OwnedMutexGuard<()> {
        let turn = {
            let turns = &mut self.table.write().turns;
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            turns.entry(path.to_owned()).or_default().clone()
        };
        turn.lock_owned().await
    }

    pub(crate) fn note_append(&self) {
        self.appends.fetch_add(1, Relaxed);
    }

    /// How many stripes other nodes have sent so far.
    pub fn appends(&self) -> u64 {
        self.appends.load(Relaxed)
    }

    /// Starts to watch `path` unless that is being done, and returns after the first look.
    pub async fn watch(self: &Arc<Self>, path: &Path) {
        let stop = self.stop.child_token();
        match self.table.write().watches.entry(path.to_owned()) {
            Entry::Occupied(_) => return,
            Entry::Vacant(entry) => entry.insert(stop.clone()),
        };
        // In a task from the start, so that a caller who gives up leaves no path that only seems to be watched.
        let (drives, path, (has_looked, first_look)) = (self.clone(), path.to_owned(), oneshot::channel());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let prober = drives.disk.workers(1);
            let first = drives.look(&path, &*prober).await;
            let _ = has_looked.send(());
            drives.keep_watching(path, prober, first).await;
        }));
        let _ = first_look.await;
    }

    /// Stops watching `path`, and lets go of the drive there.
    pub fn forget(&self, path: &Path) {
        let mut table = self.table.write();
        table.watches.remove(path).inspect(|stop| stop.cancel());
        if let Some(Ok(drive)) = table.by_path.remove(path) {
            drive.fail("it has left the store".into());
            drive.directory.unlock();
            drive.shards.close_all();
            table.by_id.remove(&drive.id());
            self.changes.send_replace(());
        }
    }

    pub fn get(&self, id: DriveId) -> Option<Arc<LocalDrive>> {
        self.table.read().by_id.get(&id).filter(|drive| drive.is_online()).cloned()
    }

    pub fn online(&self) -> Vec<Arc<LocalDrive>> {
        self.table.read().by_id.values().filter(|drive| drive.is_online()).cloned().collect()
    }

    pub fn sightings(&self) -> BTreeMap<PathBuf, Sighting> {
        self.table.read().by_path.clone()
    }

    pub fn finding(&self, path: &Path) -> Option<Finding> {
        self.table.read().by_path.get(path)?.clone().err()
    }

    pub fn is_online(&self, id: DriveId) -> bool {
        self.table.read().by_id.get(&id).is_some_and(|drive| drive.is_online())
    }

    async fn keep_watching(
        self: Arc<Self>,
        path: PathBuf,
        prober: Arc<dyn Workers>,
        mut found: Option<Arc<LocalDrive>>,
    ) {
        let mut rest = PROBE_EVERY;
        loop {
            if let Some(drive) = found {
                probe_until_gone(&drive, &*prober).await;
                self.record(&path, Err(Finding::Unusable(drive.fault().unwrap_or_default())));
                // Frees the directory for the next look, and its file system for unmounting.
                let old = drive.clone();
                prober.run(Box::new(move || {
                    old.directory.unlock();
                    old.shards.close_all();
                }));
                while drive.longest_call() > HANG_TIMEOUT {
                    sleep(PROBE_EVERY).await;
                }
                if drive.attached().elapsed() > LONGEST_REST {
                    rest = PROBE_EVERY;
                }
                let has_stayed = timeout(rest, until_taken_out(&drive, &*prober)).await.is_err();
                rest = if has_stayed { (rest * 2).min(LONGEST_REST) } else { PROBE_EVERY };
            }
            sleep(PROBE_EVERY).await;
            found = self.look(&path, &*prober).await;
        }
    }

    async fn look(self: &Arc<Self>, path: &Path, prober: &dyn Workers) -> Option<Arc<LocalDrive>> {
        let (drives, own_path, _turn) = (self.clone(), path.to_owned(), self.turn_at(path).await);
        let sighting = timeout(HANG_TIMEOUT, ask(prober, move || drives.attach(&own_path))).await;
        let hung = || Err(Finding::Unusable("it does not answer".into()));
        self.record(path, sighting.ok().and_then(Result::ok).unwrap_or_else(hung))
    }

    fn attach(&self, path: &Path) -> Sighting {
        let (directory, identity) = survey::open(&*self.disk, path)?;
        if identity.store != *self.store() {
            return Err(Finding::OtherStore(identity.store));
        }
        if let Some(twin) = self.get(identity.drive) {
            return Err(Finding::CopyOf(twin.location()));
        }
        let buffers = self.buffers.clone();
        let place = (Location { node: self.node.clone(), path: path.into() }, self.stays.fetch_add(1, Relaxed));
        Ok(Arc::new(LocalDrive::attach(
            &*self.disk,
            (directory, identity),
            place,
            buffers,
            self.open_shards_per_drive,
        )?))
    }

    fn record(&self, path: &Path, mut sighting: Sighting) -> Option<Arc<LocalDrive>> {
        let mut table = self.table.write();
        table.watches.get(path)?;
        table.by_id.retain(|_, drive| drive.is_online());
        if let Ok(drive) = sighting.clone() {
            let holder = table.by_id.entry(drive.id()).or_insert(drive);
            if holder.path() != path {
                sighting = Err(Finding::CopyOf(holder.location()));
            }
        }
        match (table.by_path.insert(path.to_owned(), sighting.clone()), &sighting) {
            (Some(Err(before)), Err(now)) if before == *now => return None,
            (None, Ok(_)) => {}
            (Some(_), Ok(_)) => tracing::info!("{} is online", path.display()),
            (_, Err(finding)) => tracing::warn!("{} is offline: it {finding}", path.display()),
        }
        self.changes.send_replace(());
        sighting.ok()
    }
}

fn ask<T: Send + 'static>(workers: &dyn Workers, job: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (reply, answer) = oneshot::channel();
    workers.run(Box::new(move || drop(reply.send(job()))));
    answer
}

async fn until_taken_out(drive: &Arc<LocalDrive>, prober: &dyn Workers) {
    loop {
        let drive = drive.clone();
        if ask(prober, move || drive.probe().is_ok()).await != Ok(true) {
            return;
        }
        sleep(PROBE_EVERY).await;
    }
}

async fn probe_until_gone(drive: &Arc<LocalDrive>, prober: &dyn Workers) {
    let probes = async {
        loop {
            sleep(PROBE_EVERY).await;
            // A probe that fails takes the drive offline by itself.
            let _ = drive.run_on(prober, |drive| drive.timed(|| drive.probe())).await;
        }
    };
    let hangs = async {
        while drive.longest_call() <= HANG_TIMEOUT {
            sleep(PROBE_EVERY).await;
        }
        drive.fail(format!("it has not answered for {} s", HANG_TIMEOUT.as_secs()));
    };
    tokio::select! {
        () = probes => {},
        () = hangs => {},
        () = drive.gone() => {},
    }
}
