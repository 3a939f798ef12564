use std::fs;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Advice, AtFlags, CWD, FlockOperation, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::{Errno, ReadWriteFlags};

use super::Os;
use super::threads::Threads;
use crate::{Caching, DIRECT_ALIGN_BYTES, Directory, Disk, File, Open, Space, Workers};

const DIRECTORY_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

impl Disk for Os {
    fn create(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing: Vec<&Path> = path.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
        fs::create_dir_all(&path)?;
        missing.iter().filter_map(|created| created.parent()).try_for_each(|parent| fs::File::open(parent)?.sync_all())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        Ok(Arc::new(OsDirectory(rustix::fs::openat(CWD, path, DIRECTORY_FLAGS, Mode::empty())?)))
    }

    fn workers(&self, most_threads: usize) -> Arc<dyn Workers> {
        Arc::new(Threads::new(most_threads))
    }
}

struct OsDirectory(OwnedFd);

impl OsDirectory {
    /// Access times would wake a disk that rests. Only a file's owner may do without them.
    fn open_at(&self, name: &str, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let open = |flags| rustix::fs::openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR);
        // That is checked after a file is created, and a second attempt would find it there.
        match open(if flags.contains(OFlags::CREATE) { flags } else { flags | OFlags::NOATIME }) {
            Err(Errno::PERM) => open(flags),
            opened => opened,
        }
    }

    fn subdirectory(&self, name: &str) -> rustix::io::Result<OwnedFd> {
        self.open_at(name, DIRECTORY_FLAGS)
    }

    fn open_file(&self, name: &str, flags: OFlags) -> rustix::io::Result<fs::File> {
        self.open_at(name, flags | OFlags::RDWR | OFlags::CLOEXEC).map(Into::into)
    }
}

impl Directory for OsDirectory {
    fn is_at(&self, path: &Path) -> io::Result<bool> {
        let (own, there) = (rustix::fs::fstat(&self.0)?, rustix::fs::stat(path)?);
        Ok((own.st_dev, own.st_ino) == (there.st_dev, there.st_ino))
    }

    fn pinned_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    fn is_mount(&self) -> io::Result<bool> {
        let status = rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    fn try_lock(&self) -> io::Result<bool> {
        match rustix::fs::flock(&self.0, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Ok(false),
            result => Ok(result.map(|()| true)?),
        }
    }

    fn unlock(&self) {
        // Closing the directory unlocks it anyway.
        let _ = rustix::fs::flock(&self.0, FlockOperation::NonBlockingUnlock);
    }

    fn space(&self) -> io::Result<Space> {
        let status = rustix::fs::fstatvfs(&self.0)?;
        Ok(Space {
            total_bytes: status.f_blocks * status.f_frsize,
            free_bytes: status.f_bavail * status.f_frsize,
            file_system: rustix::fs::fstat(&self.0)?.st_dev,
        })
    }

    fn open(&self, name: &str, mode: Open) -> io::Result<Box<dyn File>> {
        let flags = if mode == Open::New { OFlags::CREATE | OFlags::EXCL } else { OFlags::empty() };
        let cached = self.open_file(name, flags)?;
        // Callers read exactly what they need, so the kernel's read-ahead would be waste.
        let _ = rustix::fs::fadvise(&cached, 0, None, Advice::Random);
        let direct = match self.open_file(name, OFlags::DIRECT) {
            Err(Errno::INVAL) => None,
            result => Some(result?),
        };
        Ok(Box::new(OsFile { cached, direct }))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::new(self.subdirectory(directory)?)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name != "." && name != ".." {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn create_directory(&self, name: &str) -> io::Result<()> {
        match rustix::fs::mkdirat(&self.0, name, Mode::RWXU) {
            Err(Errno::EXIST) => Ok(()),
            result => Ok(result?),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.0, from, &self.0, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            Err(Errno::ISDIR) => {
                self.list(name)?.iter().try_for_each(|entry| self.remove(&format!("{name}/{entry}")))?;
                Ok(rustix::fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
            }
            result => Ok(result?),
        }
    }

    fn sync(&self, directory: &str) -> io::Result<()> {
        Ok(rustix::fs::fsync(self.subdirectory(directory)?)?)
    }
}

struct OsFile {
    cached: fs::File,
    direct: Option<fs::File>,
}

impl OsFile {
    fn descriptor(&self, caching: Caching) -> &fs::File {
        self.direct.as_ref().filter(|_| caching == Caching::Direct).unwrap_or(&self.cached)
    }
}

impl File for OsFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64, caching: Caching) -> io::Result<usize> {
        let mut filled = 0;
        while filled < bytes.len() {
            // A short direct read can leave an offset from which only a cached one may go on.
            let caching = if filled.is_multiple_of(DIRECT_ALIGN_BYTES) { caching } else { Caching::PageCache };
            match self.descriptor(caching).read_at(&mut bytes[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(length) => filled += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn read_if_cached(&self, bytes: &mut [u8], offset: u64) -> bool {
        let length = bytes.len();
        rustix::io::preadv2(&self.cached, &mut [IoSliceMut::new(bytes)], offset, ReadWriteFlags::NOWAIT) == Ok(length)
    }

    fn write_at(&self, bytes: &[u8], offset: u64, caching: Caching) -> io::Result<()> {
        self.descriptor(caching).write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.cached.sync_data()?;
        if self.cached.metadata()?.nlink() == 0 {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the file was removed while it was open"));
        }
        Ok(())
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.cached.metadata()?.len())
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.cached.set_len(length)
    }
}
