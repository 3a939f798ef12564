//! A machine's disks, as its server sees them.

mod file_system;
mod index;
mod threads;
mod volume;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use file_system::{Content, FileSystem, PAGE_BYTES};
pub use index::Journaled;
use parking_lot::{Mutex, MutexGuard};
use seams::{Caching, Directory, Open, Space, Workers};
pub use volume::{Flip, Trouble, Volume};

use self::file_system::Inode;
use self::volume::State;
use crate::machine::Life;
use crate::stage::Stage;
use crate::world::{self, chance};

const STALL_STEP_MILLIS: u64 = 50;

pub struct Disk {
    pub stage: Arc<Stage>,
    pub life: Arc<Life>,
}

/// A server's way to one disk.
#[derive(Clone)]
struct Access {
    stage: Arc<Stage>,
    life: Arc<Life>,
    volume: Arc<Volume>,
    insertion: u32,
}

struct OpenDirectory {
    access: Access,
    lock: Mutex<Option<Arc<Access>>>,
}

struct OpenFile {
    access: Access,
    inode: Inode,
    is_index: bool,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Call {
    /// It never blocks, since the caller may hold a lock that would then stop the whole run.
    Glance,
    Read,
    Change,
    Sync,
}

fn broken() -> io::Error {
    io::Error::from_raw_os_error(5)
}

fn spend(count: &mut u32) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

impl seams::Disk for Disk {
    fn create(&self, path: &Path) -> io::Result<()> {
        self.open(path).map(drop)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        let is_it = |volume: &&Arc<Volume>| volume.machine == self.life.machine && volume.at.path == path;
        let volume = self.stage.volumes.iter().find(is_it).filter(|volume| volume.state.lock().is_present);
        let volume = volume.ok_or(ErrorKind::NotFound)?.clone();
        let insertion = volume.state.lock().insertion;
        let access = Access { stage: self.stage.clone(), life: self.life.clone(), volume, insertion };
        Ok(Arc::new(OpenDirectory { access, lock: Mutex::default() }))
    }

    fn workers(&self, most_threads: usize) -> Arc<dyn Workers> {
        Arc::new(threads::Threads::new(most_threads))
    }
}

impl Access {
    /// Takes a call's time, and gives the disk unless the call fails.
    fn call(&self, call: Call) -> io::Result<MutexGuard<'_, State>> {
        let longest = self.stage.scenario.disk_millis;
        match call {
            Call::Sync => _ = threads::block_for(fastrand::u64(..=longest)),
            Call::Read | Call::Change if chance(15) => _ = threads::block_for(fastrand::u64(..=longest / 2)),
            _ => {}
        }
        let is_stalled = || world::now() < self.volume.state.lock().trouble.stalls_until;
        while call != Call::Glance && is_stalled() && threads::block_for(STALL_STEP_MILLIS) {}
        if matches!(call, Call::Change | Call::Sync) {
            world::note((&self.volume.at.path, call));
            self.life.burn_fuse();
        }
        let mut state = self.volume.state.lock();
        let fails = self.life.is_over() || state.insertion != self.insertion;
        if fails || (state.trouble.failing_calls > 0 && chance(20) && spend(&mut state.trouble.failing_calls)) {
            return Err(broken());
        }
        Ok(state)
    }

    fn create(&self, name: &str, is_directory: bool) -> io::Result<Inode> {
        self.stage.inspector.check_name(name);
        let mut state = self.call(Call::Change)?;
        if state.files.find(name).is_err() && self.volume.free_bytes(&state) == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
        tracing::info!(target: "files", "{} creates {name}", self.volume.at);
        state.files.create(name, is_directory)
    }

    fn sync(&self, inode: Inode) -> io::Result<()> {
        let mut state = self.call(Call::Sync)?;
        if spend(&mut state.trouble.failing_syncs) {
            tracing::info!("{} fails a sync", self.volume.at);
            state.files.forget_dirty_pages(inode);
            return Err(broken());
        }
        state.files.sync(inode)
    }
}

impl Directory for OpenDirectory {
    fn is_at(&self, _: &Path) -> io::Result<bool> {
        self.access.call(Call::Read).map(|_| true)
    }

    fn pinned_path(&self) -> PathBuf {
        unreachable!("only fjall goes by paths")
    }

    fn is_mount(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn try_lock(&self) -> io::Result<bool> {
        let mut state = self.access.call(Call::Read)?;
        let is_free = state.lock.upgrade().is_none_or(|holder| holder.life.is_over());
        if is_free {
            state.lock = Arc::downgrade(self.lock.lock().insert(Arc::new(self.access.clone())));
        }
        Ok(is_free)
    }

    fn unlock(&self) {
        *self.lock.lock() = None;
    }

    fn space(&self) -> io::Result<Space> {
        let (volume, mut state) = (&self.access.volume, self.access.call(Call::Glance)?);
        let (total_bytes, free_bytes) = (volume.capacity as u64, volume.free_bytes(&state) as u64);
        state.has_been_low |= free_bytes < total_bytes / 2;
        Ok(Space { total_bytes, free_bytes, file_system: Arc::as_ptr(volume) as u64 | 1 << 63 })
    }

    fn open(&self, name: &str, mode: Open) -> io::Result<Box<dyn seams::File>> {
        let inode = match mode {
            Open::New => self.access.create(name, false)?,
            Open::Existing => self.access.call(Call::Glance)?.files.find(name)?,
        };
        Ok(Box::new(OpenFile { access: self.access.clone(), inode, is_index: name.ends_with(index::FILE) }))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let mut names = self.access.call(Call::Read)?.files.list(directory)?;
        fastrand::shuffle(&mut names);
        Ok(names)
    }

    fn create_directory(&self, name: &str) -> io::Result<()> {
        match self.access.create(name, true) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        tracing::info!(target: "files", "{} renames {from} to {to}", self.access.volume.at);
        self.access.call(Call::Change)?.files.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.access.call(Call::Change)?;
        if state.files.find(name).is_ok() {
            tracing::info!(target: "files", "{} removes {name}", self.access.volume.at);
            state.files.remove(name);
            self.access.stage.inspector.note_removal(name);
        }
        Ok(())
    }

    fn sync(&self, directory: &str) -> io::Result<()> {
        let inode = self.access.call(Call::Glance)?.files.find(directory)?;
        self.access.sync(inode)
    }
}

impl seams::File for OpenFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64, _: Caching) -> io::Result<usize> {
        let state = self.access.call(if offset == 0 { Call::Glance } else { Call::Read })?;
        Ok(state.files.content(self.inode).read(bytes, offset as usize))
    }

    fn read_if_cached(&self, bytes: &mut [u8], offset: u64) -> bool {
        let read =
            |state: MutexGuard<'_, State>| state.files.content(self.inode).read(bytes, offset as usize) == bytes.len();
        chance(50) && self.access.call(Call::Glance).is_ok_and(read)
    }

    fn write_at(&self, bytes: &[u8], offset: u64, caching: Caching) -> io::Result<()> {
        let (volume, offset) = (&self.access.volume, offset as usize);
        let is_aligned = [bytes.as_ptr() as usize, bytes.len(), offset].iter().all(|n| n.is_multiple_of(PAGE_BYTES));
        assert!(caching == Caching::PageCache || is_aligned, "a direct write is aligned");
        let mut state = self.access.call(Call::Change)?;
        let length = state.files.content(self.inode).length.next_multiple_of(PAGE_BYTES);
        if offset + bytes.len() > length {
            let room = (length + volume.free_bytes(&state) / PAGE_BYTES * PAGE_BYTES).saturating_sub(offset);
            if room < bytes.len() {
                state.files.write(self.inode, &bytes[..room], offset);
                return Err(ErrorKind::StorageFull.into());
            }
        }
        if self.is_index || !spend(&mut state.trouble.misplaced_writes) {
            state.files.write(self.inode, bytes, offset);
            return Ok(());
        }
        let (astray, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES));
        let length = state.files.content(self.inode).length;
        state.files.set_length(self.inode, length.max(offset + bytes.len()));
        state.files.write(self.inode, rest, offset + astray.len());
        drop(state);
        if let Some(victim) = volume.aim(|_, _| true) {
            tracing::info!("{} misplaces a write onto {}", volume.at, victim.path);
            volume.overwrite(&victim, astray);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.access.sync(self.inode)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.access.call(Call::Glance)?.files.content(self.inode).length as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.access.call(Call::Change).map(|mut state| state.files.set_length(self.inode, length as usize))
    }
}
