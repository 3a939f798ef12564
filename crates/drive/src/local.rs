//! A drive of this node, for as long as it stays online. One that comes back is a new `LocalDrive`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryFutureExt;
use parking_lot::Mutex;
use seams::{Directory, Disk, Space, Workers};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::identity::IDENTITY_FILE;
use crate::shard_files::OpenShards;
use crate::survey::PROBE_FILE;
use crate::{Buffers, CATALOG_DIRECTORY, DriveId, Identity, SHARDS_DIRECTORY, SetId};
use crate::{Drive, Location};

pub(crate) const HANG_TIMEOUT: Duration = Duration::from_secs(10);
const SLOW_AFTER: Duration = Duration::from_millis(500);
const THREADS: usize = 8;

/// The answer to a call that has already started.
pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send + Sync>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum DriveError {
    #[error("the drive is offline")]
    Offline,
    #[error("the drive is full")]
    Full,
    #[error("the server is out of file descriptors or memory")]
    Exhausted,
}

pub struct LocalDrive {
    identity: Identity,
    /// As the file has it now.
    confirmed: Mutex<Identity>,
    location: Location,
    is_mount: bool,
    attached: Instant,
    /// Tells this stay of the drive from its others in this run.
    pub(crate) stay: u64,
    pub(crate) is_stopping: AtomicBool,
    /// Held while a small file is replaced, so that the last to be asked for wins.
    noting: Arc<tokio::sync::Mutex<()>>,
    pub(crate) directory: Arc<dyn Directory>,
    pub(crate) buffers: Buffers,
    pub(crate) shards: OpenShards,
    workers: Arc<dyn Workers>,
    running: Mutex<Running>,
    space: Mutex<Space>,
    catalog_bytes: AtomicU64,
    fault: OnceLock<String>,
    gone: CancellationToken,
}

/// When each call that is on the disk now began.
#[derive(Default)]
struct Running {
    next_ticket: u64,
    since: BTreeMap<u64, Instant>,
}

impl LocalDrive {
    /// Blocks. Fails if the drive takes no writes for any reason but lack of space.
    pub(crate) fn attach(
        disk: &dyn Disk,
        (directory, identity): (Arc<dyn Directory>, Identity),
        (location, stay): (Location, u64),
        buffers: Buffers,
        open_shards: usize,
    ) -> io::Result<Self> {
        let prepare = || {
            directory.create_directory(SHARDS_DIRECTORY)?;
            directory.create_directory(CATALOG_DIRECTORY)?;
            directory.replace_file(PROBE_FILE, b"")?;
            directory.remove(PROBE_FILE)
        };
        prepare().or_else(|error| if shortage(&error) == Some(DriveError::Full) { Ok(()) } else { Err(error) })?;
        Ok(Self {
            confirmed: Mutex::new(identity.clone()),
            identity,
            location,
            stay,
            is_stopping: AtomicBool::new(false),
            noting: Arc::default(),
            is_mount: directory.is_mount()?,
            attached: Instant::now(),
            space: Mutex::new(directory.space()?),
            catalog_bytes: AtomicU64::new(0),
            directory,
            buffers,
            shards: OpenShards::new(open_shards),
            workers: disk.workers(THREADS),
            running: Mutex::default(),
            fault: OnceLock::new(),
            gone: CancellationToken::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.location.path
    }

    pub fn is_online(&self) -> bool {
        self.fault.get().is_none()
    }

    /// New data leaves this much free, however small the reserve is.
    pub fn keep_free_for_catalog(&self, bytes: u64) {
        self.catalog_bytes.store(bytes, Relaxed);
    }

    /// Writes that are under way may have a quarter of the reserve, and compaction half.
    pub(crate) fn claim_room(&self, bytes: u64, makes_room: bool) -> Result<(), DriveError> {
        let untouchable = self.reserve_bytes() / 4 * if makes_room { 2 } else { 3 };
        if self.space().free_bytes < untouchable + bytes {
            return Err(DriveError::Full);
        }
        let mut space = self.space.lock();
        space.free_bytes = space.free_bytes.saturating_sub(bytes);
        Ok(())
    }

    /// Runs blocking `job` on the drive's threads. An error from it takes the drive offline, unless it is a shortage.
    pub fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Pending<Result<T, DriveError>> {
        self.run_on(&*self.workers, move |drive| drive.timed(|| job(drive)))
    }

    /// As `run`, for a job that makes so many calls that its length says nothing about the drive.
    pub fn run_unhurried<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Pending<Result<T, DriveError>> {
        self.run_on(&*self.workers, job)
    }

    pub(crate) fn run_on<T: Send + 'static>(
        self: &Arc<Self>,
        workers: &dyn Workers,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Pending<Result<T, DriveError>> {
        let (reply, answer) = oneshot::channel();
        let drive = self.clone();
        workers.run(Box::new(move || {
            if drive.is_online() {
                let result = job(&drive).map_err(|error| drive.judge(&error));
                let _ = reply.send(result);
            }
        }));
        let drive = self.clone();
        Box::pin(async move {
            tokio::select! {
                biased;
                answer = answer => answer.unwrap_or(Err(DriveError::Offline)),
                () = drive.gone.cancelled() => Err(DriveError::Offline),
            }
        })
    }

    /// For jobs on the drive's threads.
    pub fn directory(&self) -> &Arc<dyn Directory> {
        &self.directory
    }

    pub fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    /// Runs a blocking call on this thread, and counts it when looking for hangs.
    pub fn timed<T>(&self, call: impl FnOnce() -> T) -> T {
        struct Ticket<'a>(&'a Mutex<Running>, u64);
        impl Drop for Ticket<'_> {
            fn drop(&mut self) {
                self.0.lock().since.remove(&self.1);
            }
        }
        let _ticket = {
            let mut running = self.running.lock();
            let number = running.next_ticket;
            running.next_ticket += 1;
            running.since.insert(number, Instant::now());
            Ticket(&self.running, number)
        };
        call()
    }

    /// How long the oldest unfinished call has been running.
    pub(crate) fn longest_call(&self) -> Duration {
        self.running.lock().since.values().next().map_or(Duration::ZERO, Instant::elapsed)
    }

    pub fn is_slow(&self) -> bool {
        self.longest_call() > SLOW_AFTER
    }

    fn judge(&self, error: &io::Error) -> DriveError {
        shortage(error).unwrap_or_else(|| {
            self.fail(error.to_string());
            DriveError::Offline
        })
    }

    /// Takes the drive offline and ends every wait for it.
    pub(crate) fn fail(&self, cause: String) {
        let _ = self.fault.set(cause);
        self.gone.cancel();
    }

    pub(crate) fn fault(&self) -> Option<String> {
        self.fault.get().cloned()
    }

    pub(crate) async fn gone(&self) {
        self.gone.cancelled().await;
    }

    /// Blocks. Open files outlive their directory, so only a look by path notices a drive that has left.
    pub(crate) fn probe(&self) -> io::Result<()> {
        if !self.directory.is_at(self.path())? {
            return Err(io::Error::other("another directory has taken its path"));
        }
        if Identity::decode(&self.directory.read_file(IDENTITY_FILE)?).map_err(io::Error::other)?.drive != self.id() {
            return Err(io::Error::other("its identity has changed"));
        }
        *self.space.lock() = self.directory.space()?;
        Ok(())
    }

    /// Blocks. As `probe`, and makes the disk itself answer.
    pub(crate) fn probe_disk(&self) -> io::Result<()> {
        self.probe()?;
        let mut block = self.buffers.take(seams::DIRECT_ALIGN_BYTES);
        self.directory
            .open(IDENTITY_FILE, seams::Open::Existing)?
            .read_at(&mut block, 0, seams::Caching::Direct)
            .map(drop)
    }

    fn replace_file(self: Arc<Self>, name: String, bytes: Bytes) -> Pending<Result<(), DriveError>> {
        Box::pin(async move {
            let turn = self.noting.clone().lock_owned().await;
            self.run(move |drive| drive.directory.replace_file(&name, &bytes).map(|()| drop(turn))).await
        })
    }
}

impl Drive for LocalDrive {
    fn id(&self) -> DriveId {
        self.identity.drive
    }

    fn set(&self) -> SetId {
        self.identity.set
    }

    fn location(&self) -> Location {
        self.location.clone()
    }

    fn is_mount(&self) -> bool {
        self.is_mount
    }

    fn attached(&self) -> Instant {
        self.attached
    }

    fn space(&self) -> Space {
        *self.space.lock()
    }

    fn room_bytes(&self) -> u64 {
        let (space, reserve) = (self.space(), self.reserve_bytes());
        // Compaction may take half of the reserve.
        let for_catalog = (reserve / 2 + self.catalog_bytes.load(Relaxed)).min(space.total_bytes / 4);
        space.free_bytes.saturating_sub(reserve.max(for_catalog))
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    fn confirm(self: Arc<Self>, added: Vec<PathBuf>) -> Pending<Result<(), DriveError>> {
        let identity = Identity { provisional: false, added, ..self.identity.clone() };
        if *self.confirmed.lock() == identity {
            return Box::pin(std::future::ready(Ok(())));
        }
        let replaced = self.clone().replace_file(IDENTITY_FILE.into(), identity.encode().into());
        Box::pin(replaced.map_ok(move |()| *self.confirmed.lock() = identity))
    }

    fn read_note(self: Arc<Self>, name: String) -> Pending<Result<Bytes, DriveError>> {
        self.run(move |drive| match drive.directory.read_file(&format!("{CATALOG_DIRECTORY}/{name}")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Bytes::new()),
            read => read.map(Into::into),
        })
    }

    fn write_note(self: Arc<Self>, name: String, bytes: Bytes) -> Pending<Result<(), DriveError>> {
        self.replace_file(format!("{CATALOG_DIRECTORY}/{name}"), bytes)
    }
}

/// Tells errors that say nothing about the drive's health from those that do.
pub fn shortage(error: &io::Error) -> Option<DriveError> {
    const TOO_MANY_OPEN_FILES: [Option<i32>; 2] = [Some(23), Some(24)];
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Some(DriveError::Full),
        io::ErrorKind::OutOfMemory => Some(DriveError::Exhausted),
        _ => TOO_MANY_OPEN_FILES.contains(&error.raw_os_error()).then_some(DriveError::Exhausted),
    }
}
