//! One drive bay: the disk that is in it, and what is wrong with that.

use std::sync::{Arc, Weak};

use drive::Location;
use parking_lot::Mutex;

use super::file_system::{FileSystem, Inode, PAGE_BYTES};

use crate::world::{chance, pick};

const IDENTITY_FILE: &str = "shardwell.json";

pub struct Volume {
    pub at: Location,
    pub machine: usize,
    pub pool: usize,
    pub capacity: usize,
    pub state: Mutex<State>,
}

pub struct State {
    pub files: FileSystem,
    pub is_present: bool,
    /// What was opened under an earlier number fails.
    pub insertion: u32,
    pub(super) lock: Weak<super::Access>,
    pub trouble: Trouble,
    pub has_been_low: bool,
    /// It is on the command line, or the operator has tried to add it.
    pub is_in_use: bool,
}

#[derive(Default)]
pub struct Trouble {
    pub stalls_until: u64,
    pub failing_syncs: u32,
    pub failing_calls: u32,
    pub misplaced_writes: u32,
    /// Taken by somebody else.
    pub foreign_bytes: usize,
}

/// A flipped bit.
pub struct Flip {
    pub path: String,
    file: Inode,
    page: usize,
    bit: usize,
}

impl Volume {
    pub fn new(at: Location, machine: usize, pool: usize, capacity: usize) -> Arc<Self> {
        let (files, lock, trouble) = (FileSystem::new(), Weak::new(), Trouble::default());
        let state =
            State { files, is_present: true, insertion: 0, lock, trouble, has_been_low: false, is_in_use: false }
                .into();
        Arc::new(Self { at, machine, pool, capacity, state })
    }

    pub fn free_bytes(&self, state: &State) -> usize {
        self.capacity.saturating_sub(state.files.used_bytes() + state.trouble.foreign_bytes)
    }

    pub fn is_in_use(&self) -> bool {
        self.state.lock().is_in_use
    }

    pub fn identity(&self) -> Option<drive::Identity> {
        let (files, mut bytes) = (&self.state.lock().files, [0; PAGE_BYTES]);
        let length = files.durable(IDENTITY_FILE)?.read(&mut bytes, 0);
        drive::Identity::decode(&bytes[..length]).ok()
    }

    /// It holds files, and none that says which drive it is.
    pub fn has_bad_identity(&self) -> bool {
        self.identity().is_none()
            && self.state.lock().files.list("").is_ok_and(|names| names.iter().any(|name| !name.ends_with(".new")))
    }

    pub fn fill(&self, left_bytes: usize) {
        let state = &mut self.state.lock();
        state.trouble.foreign_bytes += self.free_bytes(state).saturating_sub(left_bytes);
    }

    pub fn pull_out(&self) {
        let state = &mut self.state.lock();
        state.files.lose_power();
        (state.is_present, state.insertion, state.lock) = (false, state.insertion + 1, Weak::new());
    }

    /// Has another disk take its place.
    pub fn swap(&self, files: FileSystem) {
        let state = &mut self.state.lock();
        (state.files, state.insertion, state.lock) = (files, state.insertion + 1, Weak::new());
    }

    /// Under the server's feet, or by a swap.
    pub fn wipe(&self) {
        if chance(50) {
            return self.swap(FileSystem::new());
        }
        let files = &mut self.state.lock().files;
        files.list("").into_iter().flatten().for_each(|name| files.remove(&name));
        files.find("").and_then(|root| files.sync(root)).expect("the root stays");
    }

    /// Picks a bit among those that were written, in the files and pages that `is_target` allows.
    pub fn aim(&self, is_target: impl Fn(&str, usize) -> bool) -> Option<Flip> {
        let files = &self.state.lock().files;
        let pages_of = |(path, file): (String, Inode)| {
            let pages: Vec<_> =
                files.content(file).written_pages().into_iter().filter(|&at| is_target(&path, at)).collect();
            (!pages.is_empty()).then_some((path, file, pages))
        };
        let (path, file, pages) = fastrand::choice(Vec::from_iter(files.files().into_iter().filter_map(pages_of)))?;
        let page = pick(&pages);
        let used = files.content(file).page(page).iter().rposition(|&byte| byte != 0).map_or(PAGE_BYTES, |at| at + 1);
        Some(Flip { path, file, page, bit: fastrand::usize(..used * 8) })
    }

    /// A second time undoes it.
    pub fn flip(&self, &Flip { file, page, bit, .. }: &Flip) {
        self.state.lock().files.spoil(file, page, |page| page[bit / 8] ^= 1 << (bit % 8));
    }

    pub fn overwrite(&self, &Flip { file, page, .. }: &Flip, bytes: &[u8]) {
        self.state.lock().files.spoil(file, page, |page| page[..bytes.len()].copy_from_slice(bytes));
    }
}
