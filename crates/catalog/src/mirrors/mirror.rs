//! One drive's copy of the log and checkpoint.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use drive::{CATALOG_DIRECTORY, Clearing, DriveError, LocalDrive, Pending};
use parking_lot::Mutex;
use seams::{Caching, DIRECT_ALIGN_BYTES, File, Open};

use super::files::{Segment, Span, Tip};
use super::list::MirrorId;
use crate::frame::{self, Parsed};
use crate::raft::VoterId;

const READ_BYTES: usize = 1 << 20;
pub const MIRROR_PREFIX: &str = "mirror-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Holds every acknowledged frame, and takes the next.
    Current,
    /// May lack the newest frames or files. What it has is right.
    Behind,
    /// Failed to give a frame that it should have.
    Damaged,
}

pub struct Mirror {
    pub id: MirrorId,
    pub drive: Arc<LocalDrive>,
    standing: Mutex<Standing>,
    /// The log position up to which it is durable.
    end: AtomicU64,
    has_met_shortage: AtomicBool,
    tail: Mutex<Option<Tail>>,
}

/// The open segment.
struct Tail {
    segment: Segment,
    file: Box<dyn File>,
    clearing: Clearing,
}

/// Whole, sound frames.
pub struct Frames {
    pub raw: Bytes,
    pub payloads: Vec<Bytes>,
}

pub struct Inventory {
    pub names: Vec<String>,
    pub tip: Tip,
}

/// An error on one file spoils the mirror, not its drive.
fn unless_spoiled<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if drive::shortage(&error).is_none() => Ok(None),
        result => result.map(Some),
    }
}

impl Mirror {
    pub fn new(id: MirrorId, drive: Arc<LocalDrive>) -> Arc<Self> {
        Arc::new(Self {
            id,
            drive,
            standing: Mutex::new(Standing::Behind),
            end: AtomicU64::new(0),
            has_met_shortage: AtomicBool::new(false),
            tail: Mutex::default(),
        })
    }

    pub fn directory_name(id: MirrorId) -> String {
        format!("{}{:016x}", Self::prefix_of(id.voter), id.copy)
    }

    pub fn prefix_of(voter: VoterId) -> String {
        format!("{MIRROR_PREFIX}{voter:016x}-")
    }

    fn path(&self, name: &str) -> String {
        format!("{CATALOG_DIRECTORY}/{}/{name}", Self::directory_name(self.id))
    }

    pub fn standing(&self) -> Standing {
        *self.standing.lock()
    }

    pub fn set_standing(&self, standing: Standing) {
        *self.standing.lock() = standing;
    }

    pub fn is_current(&self) -> bool {
        self.standing() == Standing::Current && self.drive.is_online()
    }

    pub fn is_starved(&self) -> bool {
        self.has_met_shortage.load(Relaxed) && self.standing() != Standing::Current && self.drive.is_online()
    }

    pub fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    pub fn set_end(&self, end: u64) {
        self.end.store(end, Relaxed);
    }

    /// Gives `None` if the mirror could not do it.
    fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Pending<Option<T>> {
        let mirror = self.clone();
        let job = self.drive.run(move |_| match job(&mirror) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result
                .map(Some)
                .inspect_err(|error| mirror.has_met_shortage.store(drive::shortage(error).is_some(), Relaxed)),
        });
        Box::pin(async { job.await.ok().flatten() })
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.drive.directory().open(&self.path(name), Open::Existing)
    }

    fn open_or_create(&self, name: &str) -> io::Result<Box<dyn File>> {
        match self.drive.directory().open(&self.path(name), Open::New) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.open(name),
            result => result,
        }
    }

    fn sync_names(&self) -> io::Result<()> {
        self.drive.directory().sync(&self.path("."))
    }

    fn read_bytes(&self, file: &dyn File, offset: u64, length: usize) -> io::Result<Bytes> {
        let mut buffer = self.drive.buffers().take(length.next_multiple_of(DIRECT_ALIGN_BYTES));
        let length = file.read_at(&mut buffer, offset, Caching::Direct)?;
        buffer.truncate(length);
        Ok(buffer.freeze())
    }

    pub fn create(self: &Arc<Self>) -> Pending<Option<()>> {
        self.run(|mirror| {
            mirror.drive.directory().create_directory(&mirror.path(""))?;
            mirror.drive.directory().sync(CATALOG_DIRECTORY)
        })
    }

    pub fn inventory(self: &Arc<Self>) -> Pending<Option<Inventory>> {
        self.run(|mirror| {
            let names = mirror.drive.directory().list(&mirror.path("."))?;
            let mut segments: Vec<Segment> = names.iter().filter_map(|name| Segment::parse(name)).collect();
            segments.sort();
            let mut tip = Tip::default();
            // A crash can leave the last segment without a frame.
            while let (0, Some(segment)) = (tip.end, segments.pop()) {
                let file = mirror.open(&segment.name())?;
                let bytes = mirror.read_bytes(&*file, 0, file.length()? as usize)?;
                // Only the last write can be torn. A bad frame before a sound one is damage, and is read elsewhere.
                let frame_end = |at: usize| match frame::parse(&bytes[at..], segment.start + at as u64) {
                    Parsed::Whole { frame_bytes, .. } => Some(segment.start + (at + frame_bytes) as u64),
                    _ => None,
                };
                let end = (0..bytes.len()).step_by(DIRECT_ALIGN_BYTES).rev().find_map(frame_end);
                tip = end.map(|end| Tip { run: segment.run, end }).unwrap_or_default();
            }
            mirror.set_end(tip.end);
            Ok(Inventory { names, tip })
        })
    }

    /// At least one frame of `span`, from `offset` on. `Ok(None)` if the mirror does not have it.
    pub fn read(self: &Arc<Self>, span: Span, offset: u64) -> Pending<Result<Option<Frames>, DriveError>> {
        let mirror = self.clone();
        let read = move || {
            let (file, place, left) = (mirror.open(&span.name)?, span.place + offset, (span.length - offset) as usize);
            let mut bytes = mirror.read_bytes(&*file, offset, left.min(READ_BYTES))?;
            if let Parsed::Partial(needed) = frame::parse(&bytes, place) {
                bytes = mirror.read_bytes(&*file, offset, left.min(needed))?;
            }
            let (payloads, length) = frame::leading(&bytes, place);
            Ok((length > 0).then(|| Frames { raw: bytes.slice(..length), payloads }))
        };
        self.drive.run(move |_| Ok(unless_spoiled(read())?.flatten()))
    }

    /// Adds a frame to the log, durably.
    pub fn append(self: &Arc<Self>, segment: Segment, position: u64, frame: Bytes) -> Pending<Option<()>> {
        self.run(move |mirror| {
            let open = mirror.tail.lock().take().filter(|tail| tail.segment == segment);
            let is_new = open.is_none();
            let tail = match open {
                Some(tail) => tail,
                None => Tail { segment, file: mirror.open_or_create(&segment.name())?, clearing: Clearing::default() },
            };
            tail.clearing.prepare(&*tail.file, mirror.drive.buffers(), position - segment.start, frame.len())?;
            tail.file.write_at(&frame, position - segment.start, Caching::Direct)?;
            tail.file.sync()?;
            if is_new {
                mirror.sync_names()?;
            }
            *mirror.tail.lock() = Some(tail);
            mirror.set_end(position + frame.len() as u64);
            Ok(())
        })
    }

    /// Not durable until `finish`.
    pub fn write(self: &Arc<Self>, name: String, offset: u64, frames: Bytes) -> Pending<Option<()>> {
        self.run(move |mirror| mirror.open_or_create(&name)?.write_at(&frames, offset, Caching::Direct))
    }

    /// Makes the file `written` durable, under the name `name`.
    pub fn finish(self: &Arc<Self>, written: String, name: String) -> Pending<Option<()>> {
        self.run(move |mirror| {
            mirror.open(&written)?.sync()?;
            mirror.drive.directory().rename(&mirror.path(&written), &mirror.path(&name))?;
            mirror.sync_names()
        })
    }

    pub fn remove_where(self: &Arc<Self>, is_unwanted: impl Fn(&str) -> bool + Send + 'static) -> Pending<Option<()>> {
        self.run(move |mirror| {
            let directory = mirror.drive.directory();
            let names = directory.list(&mirror.path("."))?;
            names.iter().filter(|name| is_unwanted(name)).try_for_each(|name| directory.remove(&mirror.path(name)))
        })
    }
}
