//! Files and directories, each as it is now and as it is durable.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use crate::world::{chance, pick};

pub const PAGE_BYTES: usize = 4096;
const SECTOR_BYTES: usize = 512;
const ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];
const ROOT: Inode = 0;

pub type Inode = usize;

#[derive(Clone, Default)]
pub struct Content {
    pub length: usize,
    /// One that is absent holds zeros.
    pages: BTreeMap<usize, Arc<[u8; PAGE_BYTES]>>,
}

#[derive(Clone, Default)]
struct Node {
    is_directory: bool,
    is_removed: bool,
    now: Content,
    durable: Content,
    dirty: BTreeSet<usize>,
    entries: BTreeMap<String, Inode>,
    durable_entries: BTreeMap<String, Inode>,
    unsynced: Vec<Edit>,
}

/// A creation, a removal or a rename.
#[derive(Clone)]
struct Edit {
    inode: Inode,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Clone)]
pub struct FileSystem(Vec<Node>);

impl Content {
    pub fn page(&self, number: usize) -> &[u8; PAGE_BYTES] {
        self.pages.get(&number).map_or(&ZEROS, |page| page)
    }

    fn page_mut(&mut self, number: usize) -> &mut [u8; PAGE_BYTES] {
        Arc::make_mut(self.pages.entry(number).or_insert_with(|| Arc::new(ZEROS)))
    }

    /// Those that hold something.
    pub fn written_pages(&self) -> Vec<usize> {
        self.pages.keys().copied().collect()
    }

    fn take_page(&mut self, from: &Self, number: usize) {
        match from.pages.get(&number) {
            Some(page) => self.pages.insert(number, page.clone()),
            None => self.pages.remove(&number),
        };
    }

    fn set_length(&mut self, length: usize) {
        self.pages.split_off(&length.div_ceil(PAGE_BYTES));
        if length < self.length && !length.is_multiple_of(PAGE_BYTES) {
            self.page_mut(length / PAGE_BYTES)[length % PAGE_BYTES..].fill(0);
        }
        self.length = length;
    }

    pub fn read(&self, bytes: &mut [u8], offset: usize) -> usize {
        let (length, mut done) = (bytes.len().min(self.length.saturating_sub(offset)), 0);
        while done < length {
            let page = &self.page((offset + done) / PAGE_BYTES)[(offset + done) % PAGE_BYTES..];
            let step = page.len().min(length - done);
            bytes[done..done + step].copy_from_slice(&page[..step]);
            done += step;
        }
        length
    }
}

impl Edit {
    fn apply(&self, entries: &mut BTreeMap<String, Inode>) {
        if let Some(from) = self.from.as_ref().filter(|from| entries.get(*from) == Some(&self.inode)) {
            entries.remove(from);
        }
        entries.extend(self.to.clone().map(|to| (to, self.inode)));
    }
}

impl Node {
    /// Each unsynced page and entry survives or not by itself, so any order of writing is covered.
    fn lose_power(&mut self, kept_percent: u32) {
        for number in std::mem::take(&mut self.dirty) {
            if chance(kept_percent) && chance(80) {
                self.durable.take_page(&self.now, number);
            } else if chance(kept_percent) {
                for at in (0..PAGE_BYTES).step_by(SECTOR_BYTES).filter(|_| chance(50)) {
                    let sector = &self.now.page(number)[at..at + SECTOR_BYTES];
                    self.durable.page_mut(number)[at..at + SECTOR_BYTES].copy_from_slice(sector);
                }
            }
        }
        let keeps_length = self.now.length != self.durable.length && chance(kept_percent);
        self.durable.set_length(if keeps_length { self.now.length } else { self.durable.length });
        for edit in std::mem::take(&mut self.unsynced).iter().filter(|_| chance(kept_percent)) {
            edit.apply(&mut self.durable_entries);
        }
        (self.now, self.entries, self.is_removed) = (self.durable.clone(), self.durable_entries.clone(), false);
    }
}

impl FileSystem {
    pub fn new() -> Self {
        Self(vec![Node { is_directory: true, ..Node::default() }])
    }

    fn walk(&self, path: &str, entries: fn(&Node) -> &BTreeMap<String, Inode>) -> io::Result<Inode> {
        let mut names = path.split('/').filter(|name| !["", "."].contains(name));
        names
            .try_fold(ROOT, |parent, name| entries(&self.0[parent]).get(name).copied())
            .ok_or(ErrorKind::NotFound.into())
    }

    pub fn find(&self, path: &str) -> io::Result<Inode> {
        self.walk(path, |node| &node.entries)
    }

    /// What a power cut is sure to leave of a file.
    pub fn durable(&self, path: &str) -> Option<&Content> {
        Some(&self.0[self.walk(path, |node| &node.durable_entries).ok()?].durable)
    }

    pub fn content(&self, file: Inode) -> &Content {
        &self.0[file].now
    }

    fn parent_of(&self, path: &str) -> io::Result<(Inode, String)> {
        let (parent, name) = path.trim_end_matches('/').rsplit_once('/').unwrap_or(("", path));
        Ok((self.find(parent)?, name.into()))
    }

    pub fn list(&self, path: &str) -> io::Result<Vec<String>> {
        Ok(self.0[self.find(path)?].entries.keys().cloned().collect())
    }

    /// Each with its path.
    pub fn files(&self) -> Vec<(String, Inode)> {
        let (mut files, mut directories) = (Vec::new(), vec![(String::new(), ROOT)]);
        while let Some((prefix, directory)) = directories.pop() {
            for (name, &inode) in &self.0[directory].entries {
                match self.0[inode].is_directory {
                    true => directories.push((format!("{prefix}{name}/"), inode)),
                    false => files.push((format!("{prefix}{name}"), inode)),
                }
            }
        }
        files
    }

    pub fn used_bytes(&self) -> usize {
        self.0.iter().filter(|node| !node.is_removed).map(|node| node.now.length.next_multiple_of(PAGE_BYTES)).sum()
    }

    fn edit(&mut self, directory: Inode, edit: Edit) {
        let replaced = edit.to.as_ref().map_or(Some(edit.inode), |to| self.0[directory].entries.get(to).copied());
        replaced.inspect(|&inode| self.0[inode].is_removed = true);
        edit.apply(&mut self.0[directory].entries);
        self.0[directory].unsynced.push(edit);
    }

    pub fn create(&mut self, path: &str, is_directory: bool) -> io::Result<Inode> {
        let ((parent, name), inode) = (self.parent_of(path)?, self.0.len());
        if self.0[parent].entries.contains_key(&name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.0.push(Node { is_directory, ..Node::default() });
        self.edit(parent, Edit { inode, from: None, to: Some(name) });
        Ok(inode)
    }

    pub fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let (inode, (parent, from), (other, to)) = (self.find(from)?, self.parent_of(from)?, self.parent_of(to)?);
        assert_eq!(parent, other, "a rename is atomic only within a directory");
        if from != to {
            self.edit(parent, Edit { inode, from: Some(from), to: Some(to) });
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &str) {
        let (Ok(inode), Ok((parent, name))) = (self.find(path), self.parent_of(path)) else { return };
        self.list(path).into_iter().flatten().for_each(|entry| self.remove(&format!("{path}/{entry}")));
        self.edit(parent, Edit { inode, from: Some(name), to: None });
    }

    pub fn write(&mut self, file: Inode, mut bytes: &[u8], mut offset: usize) {
        let Node { now, dirty, .. } = &mut self.0[file];
        while !bytes.is_empty() {
            let (number, within) = (offset / PAGE_BYTES, offset % PAGE_BYTES);
            let (piece, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - within));
            if piece == ZEROS {
                dirty.extend(now.pages.remove(&number).map(|_| number));
            } else {
                now.page_mut(number)[within..within + piece.len()].copy_from_slice(piece);
                dirty.insert(number);
            }
            (bytes, offset) = (rest, offset + piece.len());
            now.length = now.length.max(offset);
        }
    }

    pub fn set_length(&mut self, file: Inode, length: usize) {
        let Node { now, dirty, .. } = &mut self.0[file];
        dirty.extend(now.pages.range(length / PAGE_BYTES..).map(|(&number, _)| number));
        now.set_length(length);
    }

    pub fn sync(&mut self, inode: Inode) -> io::Result<()> {
        let node = &mut self.0[inode];
        std::mem::take(&mut node.dirty).into_iter().for_each(|number| node.durable.take_page(&node.now, number));
        node.durable.set_length(node.now.length);
        std::mem::take(&mut node.unsynced).iter().for_each(|edit| edit.apply(&mut node.durable_entries));
        if node.is_removed { Err(ErrorKind::NotFound.into()) } else { Ok(()) }
    }

    /// As Linux does after a failed sync: the pages can still be read, and no later sync writes them.
    pub fn forget_dirty_pages(&mut self, file: Inode) {
        self.0[file].dirty.retain(|_| chance(30));
    }

    /// Changes a page on the platter, behind everyone's back.
    pub fn spoil(&mut self, file: Inode, number: usize, change: impl Fn(&mut [u8; PAGE_BYTES])) {
        let Node { now, durable, .. } = &mut self.0[file];
        for content in [now, durable].into_iter().filter(|content| content.length > number * PAGE_BYTES) {
            change(content.page_mut(number));
        }
    }

    pub fn lose_power(&mut self) {
        let kept_percent = pick(&[0, 0, 30, 60, 90]);
        self.0.iter_mut().for_each(|node| node.lose_power(kept_percent));
        let mut reached = vec![ROOT];
        self.0.iter_mut().for_each(|node| node.is_removed = true);
        while let Some(inode) = reached.pop() {
            self.0[inode].is_removed = false;
            reached.extend(self.0[inode].entries.values());
        }
        self.0
            .iter_mut()
            .filter(|node| node.is_removed)
            .for_each(|node| *node = Node { is_removed: true, ..Node::default() });
    }
}
