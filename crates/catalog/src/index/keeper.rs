//! Keeping an index that is level with the log, on whichever drive works.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use drive::{CATALOG_DIRECTORY, Drive, DriveId, Drives};
use futures::StreamExt;
use futures::future::join_all;
use parking_lot::RwLock;
use seams::Random;
use tokio::sync::{Mutex, Notify, Semaphore};

use super::live::LiveIndex;
use super::trail::{Pinned, Stretch, Trail, Trails};
use super::{IndexEngine, View};
use crate::checkpoint::{self, Batches};
use crate::log::Log;
use crate::mirrors::{Mirrors, RETRY_EVERY, remove_others};
use crate::raft::{Entry, LogId, Progress, next_index};
use crate::{Batch, CatalogError, Options};

pub const INDEX_PREFIX: &str = "index-";
const READ_PATIENCE: Duration = Duration::from_secs(15);

pub struct IndexKeeper {
    engine: Arc<dyn IndexEngine>,
    drives: Arc<Drives>,
    random: Arc<dyn Random>,
    mirrors: Arc<Mirrors>,
    log: Arc<Log>,
    live: RwLock<Option<Arc<LiveIndex>>>,
    /// Held while entries are applied or the index is rebuilt.
    progress: Mutex<Progress>,
    inline_lookups: Semaphore,
    rebuilt: Notify,
    pub trails: Trails,
}

impl IndexKeeper {
    /// Takes over the last run's index or builds one, and applies what is known to be committed.
    pub async fn start(options: &Options, mirrors: Arc<Mirrors>, log: Arc<Log>) -> Option<Self> {
        let keeper = Self {
            engine: options.engine.clone(),
            drives: options.drives.local.clone(),
            random: options.random.clone(),
            mirrors,
            log,
            live: RwLock::default(),
            progress: Mutex::default(),
            inline_lookups: Semaphore::new(options.inline_lookups),
            rebuilt: Notify::new(),
            trails: Trails::default(),
        };
        let last = keeper.log.head().committed;
        let (live, progress) = match keeper.adopt(last).await {
            Some(adopted) => adopted,
            None => keeper.rebuild(last).await?,
        };
        *keeper.live.write() = Some(live);
        *keeper.progress.lock().await = progress;
        Some(keeper)
    }

    pub async fn catch_up(&self, through: Option<LogId>) -> Option<()> {
        let mut progress = self.progress.lock().await;
        *progress = self.replay(&self.ensure(&progress).await?, progress.clone(), through).await?;
        Some(())
    }

    /// Lets go of the index's files and memory.
    pub fn close(&self) {
        *self.live.write() = None;
    }

    async fn adopt(&self, through: Option<LogId>) -> Option<(Arc<LiveIndex>, Progress)> {
        for drive in self.drives.online() {
            let names = drive.run(|drive| Ok(drive.directory().list(CATALOG_DIRECTORY).unwrap_or_default())).await;
            for name in names.into_iter().flatten().filter(|name| name.starts_with(INDEX_PREFIX)) {
                if let Some(live) = LiveIndex::open(self.engine.clone(), drive.clone(), name).await
                    && let Some(progress) = live.progress().await
                    && self.is_in_log(progress.applied).await
                    && let Some(progress) = self.replay(&live, progress, through).await
                {
                    return Some((live, progress));
                }
            }
        }
        None
    }

    /// An index can be older than the checkpoint, or hold an entry that was never acknowledged and is gone.
    async fn is_in_log(&self, id: Option<LogId>) -> bool {
        let Some(id) = id else { return false };
        let range = self.log.clamp(id.index..id.index + 1);
        Some(id) == self.log.purged()
            || (!range.is_empty() && self.log.read_some(range).await.is_some_and(|entries| entries[0].log_id == id))
    }

    async fn rebuild(&self, through: Option<LogId>) -> Option<(Arc<LiveIndex>, Progress)> {
        let mirrors = self.mirrors.current_drives();
        let mut drives = self.drives.online();
        let leaving = self.mirrors.wanted().home.leaving;
        drives.sort_by_key(|drive| {
            (
                leaving.contains(&drive.id()),
                drive.is_slow(),
                Reverse(drive.room_bytes() >> 30),
                mirrors.contains(&drive.id()),
            )
        });
        for drive in drives {
            let (progress, batches) = checkpoint::read(&self.mirrors).await.ok()?;
            let clear = || remove_others(&drive, INDEX_PREFIX.into(), self.usable().map(|live| live.name.clone()));
            let _ = clear().await;
            let name = format!("{INDEX_PREFIX}{:016x}", u64::from_le_bytes(self.random.bytes()));
            let Some(live) = LiveIndex::open(self.engine.clone(), drive.clone(), name).await else { continue };
            if load(&live, batches, &progress).await.is_some()
                && let Some(progress) = self.replay(&live, progress, through).await
            {
                if through.is_some() {
                    tracing::info!("rebuilt the index on {}", live.drive.path().display());
                }
                return Some((live, progress));
            }
            // It may have filled the drive.
            let _ = clear().await;
            if live.is_usable() {
                // The log was at fault, so another drive would do no better.
                break;
            }
        }
        None
    }

    async fn replay(&self, live: &Arc<LiveIndex>, mut progress: Progress, through: Option<LogId>) -> Option<Progress> {
        while next_index(progress.applied) < next_index(through) {
            let mut batch = Batch::default();
            for entry in self.log.read_some(next_index(progress.applied)..next_index(through)).await? {
                batch.extend(&progress.advance(entry));
            }
            live.apply(batch, Some(&progress)).await?;
        }
        Some(progress)
    }

    fn usable(&self) -> Option<Arc<LiveIndex>> {
        self.live.read().clone().filter(|live| live.is_usable())
    }

    pub fn drive(&self) -> Option<DriveId> {
        self.usable().map(|live| live.drive.id())
    }

    async fn ensure(&self, progress: &Progress) -> Option<Arc<LiveIndex>> {
        if let Some(live) = self.usable() {
            return Some(live);
        }
        *self.live.write() = None;
        // A checkpoint from the leader may be stored already, and be about to be installed.
        let (live, _) = self.rebuild(progress.applied).await.filter(|(_, built)| built.applied == progress.applied)?;
        *self.live.write() = Some(live.clone());
        self.rebuilt.notify_waiters();
        Some(live)
    }

    /// Builds a new index while the old one goes on serving reads.
    async fn renew(&self, progress: &Progress) {
        if let Some((live, built)) = self.rebuild(progress.applied).await
            && built.applied == progress.applied
        {
            *self.live.write() = Some(live);
        }
    }

    /// A new index has none of the old one's journal and deleted keys. Commits wait meanwhile.
    pub async fn shrink(&self) {
        self.renew(&*self.progress.lock().await).await;
        self.mirrors.needs_upkeep.notify_one();
    }

    /// Replaces a failed index and removes old ones. True if there is a usable one where it should be.
    pub async fn upkeep(&self) -> bool {
        // An entry that waits for an index may be waiting for the mirrors' upkeep, which follows this.
        let Ok(progress) = tokio::time::timeout(RETRY_EVERY, self.progress.lock()).await else { return false };
        let leaving = self.mirrors.wanted().home.leaving;
        let has_to_move = || {
            self.drive().is_some_and(|drive| leaving.contains(&drive))
                && self.drives.online().iter().any(|drive| !leaving.contains(&drive.id()))
        };
        if has_to_move() {
            self.renew(&progress).await;
        }
        let Some(live) = self.ensure(&progress).await else { return false };
        let keep = |id| (id == live.drive.id()).then(|| live.name.clone());
        let sweeps: Vec<_> =
            self.drives.online().iter().map(|d| remove_others(d, INDEX_PREFIX.into(), keep(d.id()))).collect();
        drop(progress);
        join_all(sweeps).await;
        !has_to_move()
    }

    pub async fn progress(&self) -> Progress {
        self.progress.lock().await.clone()
    }

    /// Raft stops for good at a storage error, so this waits until some index has taken the entry.
    pub async fn apply(&self, entry: Entry) {
        let mut progress = self.progress.lock().await;
        let mut next = progress.clone();
        let batch = next.advance(entry);
        loop {
            if let Some(live) = self.ensure(&progress).await
                && live.apply(batch.clone(), Some(&next)).await.is_some()
            {
                *progress = next;
                self.trails.note(&batch);
                return;
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    pub async fn dump(&self) -> Option<(Progress, Batches)> {
        let progress = self.progress.lock().await;
        Some((progress.clone(), self.ensure(&progress).await?.dump()))
    }

    /// A new view, with what has changed since the trail's last.
    pub async fn pin(&self, trail: &Trail) -> Option<(Option<Stretch>, Pinned)> {
        let _progress = tokio::time::timeout(READ_PATIENCE, self.progress.lock()).await.ok()?;
        Some(trail.restart(self.usable()?))
    }

    /// Starts over from a checkpoint that has just been stored.
    pub async fn reset(&self, to: Progress) {
        let mut progress = self.progress.lock().await;
        *progress = to;
        *self.live.write() = None;
        self.ensure(&progress).await;
    }

    /// While lookups are served from memory they run on the caller's thread, which saves two thread switches each.
    /// Only a few may at once, so that a drive that hangs cannot take every thread of the runtime with it.
    pub async fn read<T: Send + 'static>(
        &self,
        is_brief: bool,
        read: impl Fn(&dyn View) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T, CatalogError> {
        if is_brief
            && let Some(live) = self.usable().filter(|live| live.is_warm())
            && let Ok(_permit) = self.inline_lookups.try_acquire()
            && let Some(value) = live.drive.timed(|| live.look_up(&read))
        {
            return Ok(value);
        }
        tokio::time::timeout(READ_PATIENCE, self.read_on_drive(is_brief, read))
            .await
            .unwrap_or(Err(CatalogError::NoIndex))
    }

    async fn read_on_drive<T: Send + 'static>(
        &self,
        is_brief: bool,
        read: impl Fn(&dyn View) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T, CatalogError> {
        for _attempt in 0..3 {
            let rebuilt = self.rebuilt.notified();
            let Some(live) = self.usable() else {
                if self.mirrors.current_drives().is_empty() {
                    return Err(CatalogError::NoMirror);
                }
                self.mirrors.needs_upkeep.notify_one();
                rebuilt.await;
                continue;
            };
            let read = read.clone();
            if let Some(value) = if is_brief { live.look_up_on_drive(read).await } else { live.scan(read).await } {
                return Ok(value);
            }
        }
        Err(CatalogError::NoIndex)
    }
}

async fn load(live: &Arc<LiveIndex>, mut batches: Batches, progress: &Progress) -> Option<()> {
    while let Some(batch) = batches.next().await {
        live.apply(batch.ok()?, None).await?;
    }
    live.apply(Batch::default(), Some(progress)).await
}
