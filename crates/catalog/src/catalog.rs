//! Opening the catalog, reading it and committing to it.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drive::{Buffers, DriveId, Drives};
use seams::Random;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::index::IndexKeeper;
use crate::log::Log;
use crate::mirrors::Mirrors;
use crate::raft::{self, Raft, Storage};
use crate::{Batch, CatalogError, IndexEngine, Mirroring, OpenError, View, checkpoint};

const UPKEEP_RETRY: Duration = Duration::from_secs(1);
/// An index of up to this much is rebuilt in about a second.
const QUICKLY_REBUILT_BYTES: u64 = 32 << 20;
const MIRRORING_ATTEMPTS: usize = 3;
const SHRINK_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Options {
    pub drives: Arc<Drives>,
    pub engine: Arc<dyn IndexEngine>,
    pub random: Arc<dyn Random>,
    pub buffers: Buffers,
    /// How many lookups may run on the runtime's own threads at once. Fewer than it has threads.
    pub inline_lookups: usize,
    pub stop: CancellationToken,
}

#[derive(Clone, Debug)]
pub struct CatalogStatus {
    pub is_writable: bool,
    pub mirrors: Vec<DriveId>,
    pub wanted: Mirroring,
    pub index: Option<DriveId>,
}

pub struct Catalog {
    storage: Storage,
    /// Raft writes as it starts, so a catalog that opens read-only starts it later.
    raft: OnceLock<Raft>,
    upkept: watch::Sender<()>,
}

impl Catalog {
    /// Starts an empty catalog. Only for drives that have never held one.
    pub async fn create(options: Options, wanted: Mirroring) -> Result<Arc<Self>, OpenError> {
        Self::start(Mirrors::blank(options.drives.clone(), options.random.clone(), wanted), options).await
    }

    /// Opens for reading with half of the home set. It turns writable by itself once more than half is there.
    pub async fn open(options: Options) -> Result<Arc<Self>, OpenError> {
        Self::start(Mirrors::load(options.drives.clone(), options.random.clone()).await?, options).await
    }

    async fn start(mirrors: Mirrors, options: Options) -> Result<Arc<Self>, OpenError> {
        let (mirrors, buffers) = (Arc::new(mirrors), options.buffers.clone());
        let (checkpointed, _) = checkpoint::read(&mirrors).await.map_err(|_| OpenError::NoMirror)?;
        let log = Log::load(mirrors.clone(), buffers.clone(), checkpointed.applied).await;
        let log = Arc::new(log.ok_or(OpenError::NoMirror)?);
        let index = IndexKeeper::start(&options, mirrors.clone(), log.clone()).await.ok_or(OpenError::NoMirror)?;
        let storage = Storage { mirrors, log, index: Arc::new(index), buffers };
        let catalog = Arc::new(Self { storage, raft: OnceLock::new(), upkept: watch::Sender::new(()) });

        let mut upkept = catalog.changes();
        tokio::spawn(catalog.clone().run(options));
        let _ = tokio::time::timeout(UPKEEP_RETRY * 30, upkept.changed()).await;
        Ok(catalog)
    }

    async fn run(self: Arc<Self>, options: Options) {
        let Storage { mirrors, index, .. } = &self.storage;
        let upkeep = async {
            let mut drive_changes = options.drives.changes();
            loop {
                let is_whole = mirrors.upkeep().await & index.upkeep().await;
                // Raft's start is announced in place of the first upkeep that allows it.
                if self.raft.get().is_some() || !*mirrors.is_writable.borrow() {
                    self.upkept.send_replace(());
                }
                tokio::select! {
                    _ = drive_changes.changed() => {}
                    () = mirrors.needs_upkeep.notified() => {}
                    () = tokio::time::sleep(UPKEEP_RETRY), if !is_whole => {}
                }
            }
        };
        options.stop.run_until_cancelled(async { tokio::join!(upkeep, self.start_raft()) }).await;
        if let Some(raft) = self.raft.get() {
            let _ = raft.shutdown().await;
        }
    }

    async fn start_raft(&self) {
        let _ = self.storage.mirrors.is_writable.subscribe().wait_for(|&writable| writable).await;
        match raft::start(self.storage.clone()).await {
            Ok(raft) => drop(self.raft.set(raft)),
            Err(error) => tracing::error!("the catalog stays read-only, because Raft did not start: {error}"),
        }
        self.upkept.send_replace(());
    }

    /// Wakes after the mirrors or the index may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.upkept.subscribe()
    }

    pub fn is_writable(&self) -> bool {
        self.raft.get().is_some() && *self.storage.mirrors.is_writable.borrow()
    }

    pub fn status(&self) -> CatalogStatus {
        let Storage { mirrors, index, .. } = &self.storage;
        let is_writable = self.is_writable();
        CatalogStatus { is_writable, mirrors: mirrors.current_drives(), wanted: mirrors.wanted(), index: index.drive() }
    }

    /// Succeeds once as many of the wanted mirrors exist as the online drives allow.
    pub async fn mirror(&self, wanted: Mirroring) -> Result<(), CatalogError> {
        let mirrors = &self.storage.mirrors;
        let is_new = mirrors.wanted() != wanted;
        if is_new {
            mirrors.want(wanted);
            mirrors.needs_upkeep.notify_one();
        }
        // A drive may have just gone, or may go meanwhile, with its mirror yet to be made again.
        for attempt in 0..MIRRORING_ATTEMPTS {
            if (is_new && attempt == 0) || !mirrors.has_all_it_could() {
                mirrors.upkeep().await;
            }
        }
        if mirrors.has_all_it_could() { Ok(()) } else { Err(CatalogError::TooFewMirrors) }
    }

    /// Returns once the batch is durable and readers see it. If quorum is lost meanwhile, it waits for its return.
    pub async fn commit(&self, batch: Batch) -> Result<(), CatalogError> {
        let raft = self.raft.get().filter(|_| self.is_writable()).ok_or(CatalogError::ReadOnly)?;
        raft.client_write(batch).await.map_err(|error| CatalogError::Stopped(error.to_string()))?;
        let short = self.storage.mirrors.short_log_bytes();
        let is_due = self
            .storage
            .mirrors
            .files(|files| files.log_bytes() > files.checkpoint.map_or(0, |file| file.length).max(short));
        if is_due {
            // Raft ignores this while one is being written.
            let _ = raft.trigger().snapshot().await;
        }
        Ok(())
    }

    /// Gives back the space of deleted keys now, where it would otherwise go as new commits push it out.
    pub async fn shrink(&self) -> Result<(), CatalogError> {
        let Storage { mirrors, log, index, .. } = &self.storage;
        log.end_segment();
        self.commit(Batch::default()).await?;
        let (raft, last) = (self.raft.get().ok_or(CatalogError::ReadOnly)?, log.head().last);
        let checkpoint = async {
            while log.purged() < last {
                let _ = raft.trigger().snapshot().await;
                tokio::time::sleep(UPKEEP_RETRY / 10).await;
            }
        };
        tokio::time::timeout(SHRINK_PATIENCE, checkpoint).await.map_err(|_| CatalogError::ReadOnly)?;
        if mirrors.files(|files| files.checkpoint.is_some_and(|file| file.length <= QUICKLY_REBUILT_BYTES)) {
            index.shrink().await;
        }
        Ok(())
    }

    pub async fn scrub(&self) {
        self.storage.mirrors.scrub().await;
    }

    /// For a few keys. An error from `read` means that the index is damaged: it is rebuilt, and `read` runs again.
    /// One that wraps a `CatalogError` is only passed on.
    pub async fn look_up<T: Send + 'static>(
        &self,
        read: impl Fn(&dyn View) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T, CatalogError> {
        self.storage.index.read(true, move |view| sift(read(view))).await?
    }

    /// As `look_up`, for many keys.
    pub async fn scan<T: Send + 'static>(
        &self,
        read: impl Fn(&dyn View) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T, CatalogError> {
        self.storage.index.read(false, move |view| sift(read(view))).await?
    }
}

/// Tells the reader's own errors from those of the index.
fn sift<T>(outcome: io::Result<T>) -> io::Result<Result<T, CatalogError>> {
    outcome.map(Ok).or_else(|error| error.downcast().map(Err))
}
