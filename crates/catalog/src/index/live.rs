//! One open index on one drive, until either fails.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use drive::{CATALOG_DIRECTORY, DriveError, LocalDrive, shortage};
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{Index, IndexEngine, Order, View};
use crate::checkpoint::Batches;
use crate::raft::Progress;
use crate::{Batch, frame};

/// Written in the same batch as what it describes. The second byte is the index's format: an index of any other
/// format seems to have no progress, and is rebuilt.
const PROGRESS_KEY: &[u8] = &[0, 1];
const DUMP_BATCH_BYTES: usize = 512 << 10;

/// A lookup that takes this long went to the disk.
const COLD_LOOKUP: Duration = Duration::from_micros(150);
/// A cold lookup adds this to the chill, and a warm one takes 1 away.
const CHILL_STEP: u32 = 32;

pub struct LiveIndex {
    index: Arc<dyn Index>,
    pub drive: Arc<LocalDrive>,
    pub name: String,
    has_failed: AtomicBool,
    chill: AtomicU32,
}

impl LiveIndex {
    pub async fn open(engine: Arc<dyn IndexEngine>, drive: Arc<LocalDrive>, name: String) -> Option<Arc<Self>> {
        let directory = format!("{CATALOG_DIRECTORY}/{name}");
        let opening = drive.run_unhurried(move |drive| {
            drive.directory().create_directory(&directory)?;
            Ok(engine.open(drive.directory().clone(), &directory))
        });
        let warn = |error: &io::Error| tracing::warn!("cannot open an index on {}: {error}", drive.path().display());
        let index = opening.await.ok()?.inspect_err(warn).ok()?;
        Some(Arc::new(Self { index, drive, name, has_failed: AtomicBool::new(false), chill: AtomicU32::new(0) }))
    }

    pub fn is_usable(&self) -> bool {
        !self.has_failed.load(Relaxed) && self.drive.is_online()
    }

    /// An error spoils the index, not its drive.
    fn check<T>(&self, result: io::Result<T>) -> Option<T> {
        let fail = |error: &io::Error| {
            if !self.has_failed.swap(true, Relaxed) {
                tracing::warn!("the index on {} has failed: {error}", self.drive.path().display());
            }
        };
        result.inspect_err(fail).ok()
    }

    /// A read that is short of descriptors or memory fails alone.
    fn check_read<T>(&self, result: io::Result<T>) -> Option<T> {
        match result {
            Err(error) if shortage(&error) == Some(DriveError::Exhausted) => None,
            result => self.check(result),
        }
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let live = self.clone();
        self.drive.run(move |_| Ok(live.check(job(&live)))).await.ok()?
    }

    /// A scan can step over millions of deleted keys, so its length says nothing about the drive.
    pub async fn scan<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&dyn View) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let live = self.clone();
        self.drive.run_unhurried(move |_| Ok(live.check_read(read(&*live.view())))).await.ok()?
    }

    pub fn view(&self) -> Box<dyn View> {
        self.index.view()
    }

    /// Whether lookups are being served from memory.
    pub fn is_warm(&self) -> bool {
        self.chill.load(Relaxed) < 4 * CHILL_STEP
    }

    /// Blocks.
    pub fn look_up<T>(&self, read: impl FnOnce(&dyn View) -> io::Result<T>) -> Option<T> {
        let start = Instant::now();
        let result = read(&*self.view());
        match self.chill.load(Relaxed) {
            chill if start.elapsed() > COLD_LOOKUP => {
                self.chill.store((chill + CHILL_STEP).min(8 * CHILL_STEP), Relaxed)
            }
            0 => {}
            chill => self.chill.store(chill - 1, Relaxed),
        }
        self.check_read(result)
    }

    pub async fn look_up_on_drive<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&dyn View) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        self.run(move |live| Ok(live.look_up(read))).await?
    }

    pub async fn apply(self: &Arc<Self>, mut batch: Batch, progress: Option<&Progress>) -> Option<()> {
        if let Some(progress) = progress {
            batch.put(PROGRESS_KEY, &postcard::to_vec(progress).expect("progress is plain data"));
        }
        self.run(move |live| live.index.apply(&batch)).await
    }

    pub async fn progress(self: &Arc<Self>) -> Option<Progress> {
        let read = |live: &Self| {
            let mut progress = None;
            live.view().get(PROGRESS_KEY, &mut |value| progress = frame::decode(value))?;
            Ok(progress)
        };
        self.run(read).await?
    }

    /// Every key, each as it is when its batch is read. One view for all would keep in memory whatever is written
    /// meanwhile.
    pub fn dump(self: &Arc<Self>) -> Batches {
        let live = self.clone();
        let step = move |start: Option<Vec<u8>>| {
            let live = live.clone();
            async move {
                let Some(start) = start else { return Ok(None) };
                let step = live.scan(move |view| dump_from(view, &start)).await;
                step.map(Some).ok_or_else(|| io::Error::other("the index failed"))
            }
        };
        stream::try_unfold(Some(vec![1]), step).boxed()
    }
}

/// One batch of keys, and the key that the next starts with.
fn dump_from(view: &dyn View, start: &[u8]) -> io::Result<(Batch, Option<Vec<u8>>)> {
    let (mut batch, mut next) = (Batch::default(), None);
    view.scan(start, &[u8::MAX], Order::Ascending, &mut |key, value| {
        if batch.size_bytes() >= DUMP_BATCH_BYTES {
            next = Some(key.to_vec());
            return Ok(ControlFlow::Break(()));
        }
        batch.put(key, value);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((batch, next))
}
