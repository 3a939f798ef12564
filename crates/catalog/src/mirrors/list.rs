//! The list of a voter's current mirrors, held by every drive of its home set, on whichever node.
//!
//! A list counts once more than half of those drives hold it, so any half of them includes the newest.

use std::collections::BTreeSet;
use std::sync::Arc;

use drive::{AllDrives, CATALOG_DIRECTORY, Drive, DriveId, LocalDrive, SetId};
use futures::future::join_all;
use peer::NodeName;
use serde::{Deserialize, Serialize};

use crate::OpenError;
use crate::frame::{self, Parsed};
use crate::raft::{Era, VoterId};

pub const LIST_PREFIX: &str = "mirrors-";

/// The erasure set that holds a voter's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    pub set: SetId,
    /// Not counting those that are leaving.
    pub drives: usize,
    /// Drives, of any set, that are to hold nothing of the catalog.
    pub leaving: Vec<DriveId>,
    /// The drives whose lists count, if not all do.
    only: Option<Vec<DriveId>>,
}

impl Home {
    pub fn new(set: SetId, drives: usize, leaving: Vec<DriveId>) -> Self {
        Self { set, drives, leaving, only: None }
    }

    pub fn counting(self, only: Vec<DriveId>) -> Self {
        Self { drives: only.len(), only: Some(only), ..self }
    }

    pub(crate) fn counts(&self, set: SetId, drive: DriveId) -> bool {
        set == self.set && !self.leaving.contains(&drive) && self.only.as_ref().is_none_or(|only| only.contains(&drive))
    }

    pub(super) fn includes(&self, drive: &dyn Drive) -> bool {
        drive.set() == self.set && !self.leaving.contains(&drive.id())
    }

    pub(crate) fn has_majority(&self, drives: &[Arc<dyn Drive>]) -> bool {
        drives.iter().filter(|drive| self.counts(drive.set(), drive.id())).count() > self.drives / 2
    }

    /// A voter that is born with most of its set away makes do with the rest, until more are there.
    pub(super) fn within(self, online: &[Arc<dyn Drive>]) -> Self {
        let only: Vec<DriveId> =
            online.iter().filter(|drive| self.includes(&***drive)).map(|drive| drive.id()).collect();
        if self.has_majority(online) || only.is_empty() { self } else { self.counting(only) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorId {
    pub voter: VoterId,
    pub drive: DriveId,
    /// Each copy gets a directory of its own, so that a list never names one that is half made.
    pub copy: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation {
    pub run: u64,
    pub change: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorList {
    pub voter: VoterId,
    /// Where the voter runs.
    pub node: NodeName,
    /// Greater than that of each voter that the node had before.
    pub birth: u64,
    /// That of its log. It tells the voters of earlier ones, which share these drives, that they are shut out.
    pub era: Era,
    pub generation: Generation,
    /// A server claims its run on a majority before it writes any list, so no two lists share a generation.
    pub claimed_run: u64,
    pub home: Home,
    pub mirrors: Vec<MirrorId>,
    /// A random mark of each of the latest runs that led to this list.
    pub ancestry: Vec<u64>,
}

/// What the lists on this node's own drives say.
pub struct KnownVoters {
    /// Those that may be this node's and are not shut out, the youngest first.
    pub own: Vec<VoterId>,
    pub next_birth: u64,
    pub era: Era,
}

pub fn list_name(voter: VoterId) -> String {
    format!("{LIST_PREFIX}{voter:016x}")
}

async fn read(drive: Arc<dyn Drive>, name: String) -> Result<Option<((SetId, DriveId), MirrorList)>, OpenError> {
    match frame::parse(&drive.clone().read_note(name).await.unwrap_or_default(), 0) {
        Parsed::Whole { payload, .. } => Ok(frame::decode(payload).map(|list| ((drive.set(), drive.id()), list))),
        Parsed::NewerFormat(format) => Err(OpenError::NewerFormat(format)),
        Parsed::Partial(_) | Parsed::Invalid => Ok(None),
    }
}

/// `era` is the latest that the node has heard of.
pub async fn known_voters(drives: &AllDrives, era: Era) -> Result<KnownVoters, OpenError> {
    let lists_on = |drive: Arc<LocalDrive>| async move {
        let names = drive.run(|drive| Ok(drive.directory().list(CATALOG_DIRECTORY).unwrap_or_default())).await;
        let names = names.into_iter().flatten().filter(|name| name.starts_with(LIST_PREFIX) && !name.contains('.'));
        join_all(names.map(|name| read(drive.clone(), name))).await
    };
    let held: Result<Vec<_>, _> =
        join_all(drives.local.online().into_iter().map(lists_on)).await.into_iter().flatten().collect();
    let lists: Vec<MirrorList> = held?.into_iter().flatten().map(|(_, list)| list).collect();
    // These may be the only word of the nodes that joined while the store ran, and their drives hold lists too.
    lists.iter().for_each(|list| drives.peers.meet(&list.node));
    let era = lists.iter().map(|list| list.era).fold(era, Era::max);
    let own = lists.iter().filter(|list| list.era == era && list.may_run_here(drives));
    let own: BTreeSet<(u64, VoterId)> = own.map(|list| (list.birth, list.voter)).collect();
    Ok(KnownVoters {
        own: own.into_iter().rev().map(|(_, voter)| voter).collect(),
        next_birth: lists.iter().map(|list| list.birth + 1).max().unwrap_or(0),
        era,
    })
}

impl MirrorList {
    pub fn blank(voter: VoterId, node: NodeName, birth: u64, home: Home) -> Self {
        let (era, generation, mirrors, ancestry) = Default::default();
        Self { voter, node, birth, era, generation, claimed_run: 0, home, mirrors, ancestry }
    }

    /// A voter must never run twice. So it follows its drives to another node, or name, only if all its mirrors do.
    fn may_run_here(&self, drives: &AllDrives) -> bool {
        let has_moved = !self.mirrors.is_empty() && self.mirrors.iter().all(|one| drives.local.is_online(one.drive));
        self.node == *drives.peers.name() || has_moved
    }

    /// Its drives here could be a copy of those that it still runs on.
    fn has_left_old_node(&self, drives: &AllDrives) -> bool {
        let (peers, old) = (&drives.peers, &self.node);
        if old == peers.name() || !old.is_in_cluster() || !peers.name().is_in_cluster() {
            true
        } else if drives.has_heard_from(old) {
            self.mirrors.iter().all(|one| drives.get(one.drive).is_some())
        } else {
            !peers.may_be_foreign(old) && peers.problem(old).is_some()
        }
    }

    pub async fn load(drives: &AllDrives, voter: VoterId) -> Result<Self, OpenError> {
        let held = join_all(drives.online().into_iter().map(|drive| read(drive, list_name(voter)))).await;
        let held: Vec<_> = held.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        let (list, here) = (newest(&held)?, drives.peers.name());
        // A node's own drives get each list first. If only others know of its last run, it was put back from a copy.
        let knows_last_run = |((_, drive), own): &((SetId, DriveId), Self)| {
            own.generation.run == list.generation.run && drives.local.is_online(*drive)
        };
        let is_here = list.may_run_here(drives) && list.has_left_old_node(drives) && held.iter().any(knows_last_run);
        is_here.then(|| Self { node: here.clone(), ..list }).ok_or(OpenError::NoMirror)
    }

    /// Blocks. Old drives that were replaced can be made to open as a store of their own. If its drives and ours then
    /// meet, one log wins, and the other is kept for the operator.
    pub fn set_aside_other_branch(&self, drive: &LocalDrive) {
        let bytes =
            drive.directory().read_file(&format!("{CATALOG_DIRECTORY}/{}", list_name(self.voter))).unwrap_or_default();
        let Parsed::Whole { payload, .. } = frame::parse(&bytes, 0) else { return };
        let Some(theirs) = frame::decode::<Self>(payload) else { return };
        let is_ancestor = theirs.ancestry.last().is_none_or(|mark| self.ancestry.contains(mark));
        let own = theirs.mirrors.iter().find(|mirror| mirror.drive == drive.id() && !self.mirrors.contains(mirror));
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
}

fn newest(held: &[((SetId, DriveId), MirrorList)]) -> Result<MirrorList, OpenError> {
    let (_, newest) = held.iter().max_by_key(|(_, list)| list.generation).ok_or(OpenError::NoList)?;
    let Home { set, drives, .. } = newest.home;
    let (found, needed) =
        (held.iter().filter(|((set, drive), _)| newest.home.counts(*set, *drive)).count(), drives.div_ceil(2));
    if found < needed {
        return Err(OpenError::TooFewDrives { set, found, needed });
    }
    let claimed_run = held.iter().map(|(_, list)| list.claimed_run).max().unwrap_or(0);
    Ok(MirrorList { claimed_run, ..newest.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SET: SetId = SetId { pool: 1, set: 1 };

    fn held(copies: usize, run: u64, change: u64) -> Vec<((SetId, DriveId), MirrorList)> {
        let blank = MirrorList::blank(1, NodeName::default(), 0, Home::new(SET, 16, Vec::new()));
        vec![
            ((SET, DriveId(1)), MirrorList { generation: Generation { run, change }, claimed_run: run, ..blank });
            copies
        ]
    }

    #[test]
    fn one_newer_list_outweighs_many_old_ones() {
        let found = newest(&[held(7, 1, 9), held(1, 2, 3)].concat()).unwrap();
        assert_eq!(found.generation, Generation { run: 2, change: 3 });
    }

    #[test]
    fn under_half_of_the_home_set_proves_nothing() {
        assert_eq!(newest(&held(7, 1, 1)), Err(OpenError::TooFewDrives { set: SET, found: 7, needed: 8 }));
        assert_eq!(newest(&[]), Err(OpenError::NoList));
    }
}
