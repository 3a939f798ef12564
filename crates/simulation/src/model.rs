//! What the store should be: for each key a list of versions, and a trash.
//!
//! Keys come in families that no operation crosses. A family has two trees of keys, for snapshots and renames.

pub const KEYS_PER_TREE: usize = 3;
pub const KEYS: usize = 2 * KEYS_PER_TREE;

pub type Key = usize;

/// An object's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    pub size: u64,
    /// Among those of that size.
    pub number: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Version {
    /// `None` for a delete marker.
    value: Option<Value>,
    /// Once a listing has shown it.
    id: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Family {
    is_versioned: bool,
    /// The newest last.
    versions: [Vec<Version>; KEYS],
    /// What must be there, in order. `None` if the store may empty it at will.
    trash: Option<Vec<(Key, u64)>>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum When {
    Always,
    Absent,
    Is(Value),
}

#[derive(Clone, Debug, Hash)]
pub enum Change {
    Put {
        key: Key,
        value: Value,
        when: When,
    },
    Append {
        key: Key,
        base: Value,
        value: Value,
    },
    Copy {
        from: Key,
        value: Value,
        to: Key,
    },
    Rename {
        from: Key,
        to: Key,
        when: When,
    },
    Delete {
        key: Key,
    },
    DeleteVersion {
        key: Key,
        id: u64,
    },
    Undelete {
        key: Key,
        value: Value,
    },
    Purge,
    /// Onto the other tree.
    Transfer {
        tree: usize,
        is_rename: bool,
    },
    Remove {
        tree: usize,
    },
}

#[derive(Clone, Debug, Hash)]
pub enum Sight {
    Object {
        key: Key,
        value: Option<Value>,
    },
    Version {
        key: Key,
        id: u64,
        value: Option<Value>,
    },
    Size {
        key: Key,
        size: Option<u64>,
    },
    Sizes([Option<u64>; KEYS]),
    /// Ids and sizes, the newest last.
    Versions([Vec<(u64, Option<u64>)>; KEYS]),
    Trash(Vec<(Key, u64)>),
}

fn keys_of(tree: usize) -> std::ops::Range<Key> {
    tree * KEYS_PER_TREE..(tree + 1) * KEYS_PER_TREE
}

impl Family {
    pub fn new(is_versioned: bool, keeps_trash: bool) -> Self {
        Self { is_versioned, versions: Default::default(), trash: keeps_trash.then(Vec::new) }
    }

    fn current(&self, key: Key) -> Option<Value> {
        self.versions[key].last()?.value
    }

    fn require(&self, key: Key, when: When) -> Option<()> {
        match when {
            When::Always => true,
            When::Absent => self.current(key).is_none(),
            When::Is(value) => self.current(key) == Some(value),
        }
        .then_some(())
    }

    fn discard(&mut self, key: Key, version: Option<Version>) {
        if let Some((trash, value)) = self.trash.as_mut().zip(version.and_then(|version| version.value)) {
            trash.push((key, value.size));
            trash.sort_unstable();
        }
    }

    /// `None` deletes.
    fn set(&mut self, key: Key, value: Option<Value>) {
        if !self.is_versioned {
            let old = self.versions[key].pop();
            self.discard(key, old);
        }
        self.versions[key].extend((self.is_versioned || value.is_some()).then_some(Version { value, id: None }));
    }

    /// What goes on under another name or at another length leaves nothing in the trash.
    fn take(&mut self, key: Key, leaves_marker: bool) {
        match self.is_versioned {
            true if leaves_marker => self.set(key, None),
            true => {}
            false => self.versions[key].clear(),
        }
    }

    /// `None` if the change must be refused.
    pub fn after(&self, change: &Change) -> Option<Self> {
        let mut next = self.clone();
        match *change {
            Change::Put { key, value, when } => self.require(key, when).map(|()| next.set(key, Some(value)))?,
            Change::Append { key, base, value } => {
                self.require(key, When::Is(base))?;
                next.take(key, false);
                next.set(key, Some(value));
            }
            Change::Copy { from, value, to } => {
                self.require(from, When::Is(value)).map(|()| next.set(to, Some(value)))?
            }
            Change::Rename { from, to, when } => {
                self.require(to, when)?;
                next.take(from, true);
                next.set(to, Some(self.current(from)?));
            }
            Change::Delete { key } => next.set(key, None),
            Change::DeleteVersion { key, id } => {
                let removed = next.versions[key].extract_if(.., |version| version.id == Some(id)).next();
                next.discard(key, removed);
            }
            Change::Undelete { key, value } => {
                next.trash.as_mut().and_then(|trash| trash.extract_if(.., |entry| *entry == (key, value.size)).next());
                next.set(key, Some(value));
            }
            Change::Purge => next.trash.iter_mut().for_each(Vec::clear),
            Change::Transfer { tree, is_rename } => {
                keys_of(tree).find_map(|key| self.current(key))?;
                for (from, to) in keys_of(tree).zip(keys_of(1 - tree)) {
                    self.current(from).or(self.current(to)).inspect(|_| next.set(to, self.current(from)));
                    self.current(from).filter(|_| is_rename).inspect(|_| next.take(from, true));
                }
            }
            Change::Remove { tree } => {
                keys_of(tree).find_map(|key| self.current(key))?;
                keys_of(tree).filter(|&key| self.current(key).is_some()).for_each(|key| next.set(key, None));
            }
        }
        Some(next)
    }

    /// `None` if this is not what was seen. A listing of versions also tells their ids.
    pub fn having_shown(&self, sight: &Sight) -> Option<Self> {
        let (mut next, size) = (self.clone(), |value: Option<Value>| value.map(|value| value.size));
        let is_it = match sight {
            Sight::Object { key, value } => self.current(*key) == *value,
            Sight::Version { key, id, value } => {
                self.versions[*key].iter().find(|version| version.id == Some(*id)).and_then(|version| version.value)
                    == *value
            }
            Sight::Size { key, size: seen } => size(self.current(*key)) == *seen,
            Sight::Sizes(sizes) => (0..KEYS).all(|key| size(self.current(key)) == sizes[key]),
            Sight::Versions(listed) => next.versions.iter_mut().zip(listed).all(|(own, listed)| {
                let is_same = |(own, &(id, listed)): (&mut Version, _)| {
                    *own.id.get_or_insert(id) == id && size(own.value) == listed
                };
                own.len() == listed.len() && own.iter_mut().zip(listed).all(is_same)
            }),
            Sight::Trash(listed) => {
                let mut listed = listed.iter();
                self.trash.iter().flatten().all(|entry| listed.any(|other| other == entry))
            }
        };
        is_it.then_some(next)
    }

    /// This, with `id` given to one version of that size whose id is not known.
    pub fn naming(&self, key: Key, id: u64, size: Option<u64>) -> Vec<Self> {
        let (versions, fits) = (&self.versions[key], |own: &Version| own.value.map(|value| value.size) == size);
        let is_unknown = versions.iter().all(|own| own.id != Some(id));
        let named = |at: usize| {
            let mut next = self.clone();
            next.versions[key][at].id = Some(id);
            next
        };
        (0..versions.len())
            .filter(|&at| is_unknown && versions[at].id.is_none() && fits(&versions[at]))
            .map(named)
            .collect()
    }

    /// Whether what was seen could be a version whose id is not known.
    pub fn has_unlisted(&self, sight: &Sight) -> bool {
        matches!(sight, Sight::Version { key, value, .. } if self.versions[*key].iter().any(|own| own.id.is_none() && own.value == *value))
    }
}
