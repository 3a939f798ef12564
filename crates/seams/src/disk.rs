use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Direct I/O needs its memory, offset and length to be multiples of this.
pub const DIRECT_ALIGN_BYTES: usize = 4096;

/// Calls on a disk may block for ever, so they belong on its [`Workers`].
pub trait Disk: Send + Sync {
    /// Creates a directory and its parents, durably.
    fn create(&self, path: &Path) -> io::Result<()>;
    fn open(&self, path: &Path) -> io::Result<Arc<dyn Directory>>;
    fn workers(&self, most_threads: usize) -> Arc<dyn Workers>;
}

pub trait Workers: Send + Sync {
    fn run(&self, job: Box<dyn FnOnce() + Send>);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// Equal for directories that share their space.
    pub file_system: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Existing,
    /// Fails if the file exists.
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    PageCache,
    /// Around the page cache, where the file system allows it.
    Direct,
}

/// An open directory. Names are relative to it, and keep to it when it is moved or another takes its path.
pub trait Directory: Send + Sync {
    fn is_at(&self, path: &Path) -> io::Result<bool>;
    /// A path that leads here for as long as this is open, for a library that wants one.
    fn pinned_path(&self) -> PathBuf;
    fn is_mount(&self) -> io::Result<bool>;
    /// Keeps other servers out. False if one holds it.
    fn try_lock(&self) -> io::Result<bool>;
    fn unlock(&self);
    fn space(&self) -> io::Result<Space>;

    fn open(&self, name: &str, mode: Open) -> io::Result<Box<dyn File>>;
    fn list(&self, directory: &str) -> io::Result<Vec<String>>;
    /// Succeeds if it exists.
    fn create_directory(&self, name: &str) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file, or a directory with all that it holds. Succeeds if there is none.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes a directory's entries durable.
    fn sync(&self, directory: &str) -> io::Result<()>;
}

impl dyn Directory + '_ {
    pub fn read_file(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.open(name, Open::Existing)?;
        let mut bytes = vec![0; file.length()? as usize];
        let length = file.read_at(&mut bytes, 0, Caching::PageCache)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// After a crash the file holds either its old bytes or the new ones.
    pub fn replace_file(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let draft = format!("{name}.new");
        self.remove(&draft)?;
        let file = self.open(&draft, Open::New)?;
        file.write_at(bytes, 0, Caching::PageCache)?;
        file.sync()?;
        self.rename(&draft, name)?;
        self.sync(name.rsplit_once('/').map_or(".", |(parent, _)| parent))
    }
}

pub trait File: Send + Sync {
    /// Reads less than asked only at the end of the file.
    fn read_at(&self, bytes: &mut [u8], offset: u64, caching: Caching) -> io::Result<usize>;
    /// Fills `bytes` from the page cache, or returns false. Never waits for the disk.
    fn read_if_cached(&self, bytes: &mut [u8], offset: u64) -> bool;
    fn write_at(&self, bytes: &[u8], offset: u64, caching: Caching) -> io::Result<()>;
    /// Makes what was written durable. Fails if the file has been removed, since then nothing is.
    fn sync(&self) -> io::Result<()>;
    fn length(&self) -> io::Result<u64>;
    fn set_length(&self, length: u64) -> io::Result<()>;
}
