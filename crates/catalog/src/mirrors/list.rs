//! The list of current mirrors, held by every drive of the home set.
//!
//! A list counts once more than half of those drives hold it, so any half of them includes the newest.

use std::io;
use std::sync::{Arc, Weak};

use drive::{CATALOG_DIRECTORY, DriveId, Drives, LocalDrive, SetId};
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use crate::OpenError;
use crate::frame::{self, Parsed};

/// The erasure set that holds the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    pub set: SetId,
    /// Not counting those that are leaving.
    pub drives: usize,
    /// Drives, of any set, that are to hold nothing of the catalog.
    pub leaving: Vec<DriveId>,
}

impl Home {
    fn has(&self, set: SetId, drive: DriveId) -> bool {
        set == self.set && !self.leaving.contains(&drive)
    }

    pub(super) fn includes(&self, drive: &LocalDrive) -> bool {
        self.has(drive.set(), drive.id())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorId {
    pub drive: DriveId,
    /// Each copy gets a directory of its own, so that a list never names one that is half made.
    pub copy: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Generation {
    run: u64,
    change: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct MirrorList {
    generation: Generation,
    /// A server claims its run on a majority before it writes any list, so no two lists share a generation.
    claimed_run: u64,
    home: Home,
    mirrors: Vec<MirrorId>,
    /// A random mark of each of the latest runs that led to this list.
    ancestry: Vec<u64>,
}

const REMEMBERED_RUNS: usize = 256;

/// Reads and replaces the list.
pub struct Roster {
    list: MirrorList,
    mark: u64,
    has_claimed_run: bool,
    /// Every home that a list which may still be the newest has named.
    homes: Vec<Home>,
    counts: bool,
    holders: Vec<Weak<LocalDrive>>,
}

fn list_file() -> String {
    format!("{CATALOG_DIRECTORY}/mirrors")
}

async fn read(drive: Arc<LocalDrive>) -> Result<Option<((SetId, DriveId), MirrorList)>, OpenError> {
    let bytes = drive.run(|drive| match drive.directory().read_file(&list_file()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        result => result,
    });
    match frame::parse(&bytes.await.unwrap_or_default(), 0) {
        Parsed::Whole { payload, .. } => Ok(frame::decode(payload).map(|list| ((drive.set(), drive.id()), list))),
        Parsed::NewerFormat(format) => Err(OpenError::NewerFormat(format)),
        Parsed::Partial(_) | Parsed::Invalid => Ok(None),
    }
}

/// Blocks. Old drives that were replaced can be made to open as a store of their own. If its drives and ours then
/// meet, one log wins, and the other is kept for the operator.
fn set_aside_other_branch(drive: &LocalDrive, ours: &MirrorList) {
    let bytes = drive.directory().read_file(&list_file()).unwrap_or_default();
    let Parsed::Whole { payload, .. } = frame::parse(&bytes, 0) else { return };
    let Some(theirs) = frame::decode::<MirrorList>(payload) else { return };
    let is_ancestor = theirs.ancestry.last().is_none_or(|mark| ours.ancestry.contains(mark));
    let own = theirs.mirrors.iter().find(|mirror| mirror.drive == drive.id() && !ours.mirrors.contains(mirror));
    if let Some(&mirror) = own.filter(|_| !is_ancestor) {
        let name = super::Mirror::directory_name(mirror);
        let aside = format!("{CATALOG_DIRECTORY}/diverged-{name}");
        if drive.directory().rename(&format!("{CATALOG_DIRECTORY}/{name}"), &aside).is_ok() {
            tracing::error!(
                "{} holds a catalog that this one does not descend from",
                drive.path().join(aside).display()
            );
        }
    }
}

fn newest(held: &[((SetId, DriveId), MirrorList)]) -> Result<MirrorList, OpenError> {
    let (_, newest) = held.iter().max_by_key(|(_, list)| list.generation).ok_or(OpenError::NoList)?;
    let Home { set, drives, .. } = newest.home;
    let (found, needed) =
        (held.iter().filter(|((set, drive), _)| newest.home.has(*set, *drive)).count(), drives.div_ceil(2));
    if found < needed {
        return Err(OpenError::TooFewDrives { set, found, needed });
    }
    let claimed_run = held.iter().map(|(_, list)| list.claimed_run).max().unwrap_or(0);
    Ok(MirrorList { claimed_run, ..newest.clone() })
}

impl Roster {
    fn of(list: MirrorList, mark: u64) -> Self {
        Self { homes: vec![list.home.clone()], list, mark, has_claimed_run: false, counts: false, holders: Vec::new() }
    }

    /// `mark` is random.
    pub fn blank(home: Home, mark: u64) -> Self {
        Self::of(
            MirrorList {
                generation: Generation::default(),
                claimed_run: 0,
                home,
                mirrors: Vec::new(),
                ancestry: Vec::new(),
            },
            mark,
        )
    }

    pub async fn load(drives: &Drives, mark: u64) -> Result<Self, OpenError> {
        let held: Result<Vec<_>, _> = join_all(drives.online().into_iter().map(read)).await.into_iter().collect();
        newest(&held?.into_iter().flatten().collect::<Vec<_>>()).map(|list| Self::of(list, mark))
    }

    pub fn home(&self) -> Home {
        self.list.home.clone()
    }

    pub fn mirrors(&self) -> &[MirrorId] {
        &self.list.mirrors
    }

    /// Makes this the list that counts. No commit may be acknowledged between a failure and the next success.
    pub async fn publish(&mut self, drives: &Drives, home: Home, mirrors: Vec<MirrorId>) -> bool {
        if self.counts && self.list.home == home && self.list.mirrors == mirrors {
            return true;
        }
        if !self.homes.contains(&home) {
            self.homes.push(home.clone());
        }
        if !self.has_majorities(&drives.online()) {
            return false;
        }
        self.counts = false;
        if !self.has_claimed_run {
            self.list.claimed_run += 1;
            if !self.write_anew(drives).await {
                return false;
            }
            self.has_claimed_run = true;
            self.list.ancestry.drain(..self.list.ancestry.len().saturating_sub(REMEMBERED_RUNS - 1));
            self.list.ancestry.push(self.mark);
        }
        let generation = Generation { run: self.list.claimed_run, change: self.list.generation.change + 1 };
        (self.list.generation, self.list.home, self.list.mirrors) = (generation, home, mirrors);
        self.counts = self.write_anew(drives).await;
        if self.counts {
            self.homes = vec![self.list.home.clone()];
        }
        self.counts
    }

    async fn write_anew(&mut self, drives: &Drives) -> bool {
        self.holders.clear();
        self.spread(drives).await;
        self.has_majorities(&self.holders.iter().filter_map(Weak::upgrade).collect::<Vec<_>>())
    }

    fn has_majorities(&self, drives: &[Arc<LocalDrive>]) -> bool {
        self.homes.iter().all(|home| drives.iter().filter(|drive| home.includes(drive)).count() > home.drives / 2)
    }

    /// Gives the list to the online drives that lack it.
    pub async fn spread(&mut self, drives: &Drives) {
        let mut lacking = drives.online();
        lacking.retain(|drive| {
            self.homes.iter().any(|home| home.includes(drive))
                && !self.holders.iter().any(|holder| holder.as_ptr() == Arc::as_ptr(drive))
        });
        let writes = lacking.iter().map(|drive| {
            let bytes = frame::encode(drive.buffers(), 0, &self.list);
            let list = self.list.clone();
            drive.run(move |drive| {
                set_aside_other_branch(drive, &list);
                drive.directory().replace_file(&list_file(), &bytes)
            })
        });
        let results = join_all(writes).await;
        self.holders.retain(|holder| holder.strong_count() > 0);
        self.holders
            .extend(lacking.iter().zip(results).filter_map(|(drive, r)| r.ok().map(|()| Arc::downgrade(drive))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: Home = Home { set: SetId { pool: 1, set: 1 }, drives: 16, leaving: Vec::new() };

    fn held(copies: usize, run: u64, change: u64) -> Vec<((SetId, DriveId), MirrorList)> {
        let list = MirrorList {
            generation: Generation { run, change },
            claimed_run: run,
            home: HOME,
            mirrors: vec![],
            ancestry: vec![],
        };
        vec![((HOME.set, DriveId(1)), list); copies]
    }

    #[test]
    fn one_newer_list_outweighs_many_old_ones() {
        let found = newest(&[held(7, 1, 9), held(1, 2, 3)].concat()).unwrap();
        assert_eq!(found.generation, Generation { run: 2, change: 3 });
    }

    #[test]
    fn under_half_of_the_home_set_proves_nothing() {
        assert_eq!(newest(&held(7, 1, 1)), Err(OpenError::TooFewDrives { set: HOME.set, found: 7, needed: 8 }));
        assert_eq!(newest(&[]), Err(OpenError::NoList));
    }
}
