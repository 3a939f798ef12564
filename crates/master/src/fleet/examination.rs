//! What a starting node makes of its own directories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use drive::{AllDrives, Finding, StoreId};
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use crate::{Boot, StartError};

pub type Findings = Vec<(PathBuf, Finding)>;

/// Once all drives on the command line are drained and gone, only this leads to the store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    pub store: StoreId,
    pub added: Vec<PathBuf>,
    /// The command line names a drive that has not been drained.
    pub is_listed: bool,
}

pub struct Found {
    /// `None` if all are blank.
    pub store: Option<StoreId>,
    pub findings: Findings,
    /// Why blank ones must not be made a new store.
    pub objection: Option<String>,
}

async fn survey(drives: &AllDrives, paths: Vec<PathBuf>) -> Findings {
    let look = |path: PathBuf| async move {
        let finding = drives.local.survey(&path).await;
        (path, finding)
    };
    join_all(paths.into_iter().map(look)).await
}

impl Boot {
    pub(crate) async fn examine(&self, drives: &AllDrives) -> Result<Found, StartError> {
        let mut findings = survey(drives, self.own_paths().cloned().collect()).await;
        if let store @ Some(_) = most_common_store(&findings)? {
            return Ok(Found { store, findings, objection: None });
        }
        if let Some((path, finding)) = findings.iter().find(|(_, finding)| !finding.is_blank()).cloned() {
            return Err(StartError::Directory { at: self.here(&path), finding });
        }
        let mut elsewhere = None;
        for Whereabouts { store, added, is_listed } in &self.known_stores {
            let mut found = survey(drives, added.clone()).await;
            found.retain(|(_, finding)| !matches!(finding, Finding::Drive(identity) if identity.store != *store));
            if !is_listed || found.iter().any(|(_, finding)| !finding.is_blank()) {
                elsewhere = added.first();
            }
            findings.extend(found);
        }
        let is_unmounted = |(path, finding): &&(PathBuf, Finding)| {
            self.known_mounts.contains(path) && matches!(finding, Finding::Missing | Finding::Empty { is_mount: false })
        };
        let objection = match (elsewhere, findings.iter().find(is_unmounted)) {
            (Some(path), _) => Some(format!(
                "the store that was here has drives such as {}, and none can be opened; bring them back, or remove \
                 the store from this node's added-drives.json to start a new one",
                path.display()
            )),
            (None, Some((path, _))) => Some(format!(
                "{} was a mount point and nothing is mounted there; mount the drives, or remove the path from \
                 this node's mounts.json to start a new store on it",
                path.display()
            )),
            (None, None) => None,
        };
        Ok(Found { store: most_common_store(&findings)?, findings, objection })
    }

    pub(super) fn settle_in(&self, drives: &AllDrives, store: StoreId) {
        self.peers.settle_in(store.as_str());
        self.node.store.get_or_init(|| store.clone());
        drives.local.settle_in(store);
    }

    pub(crate) async fn watch_old_drives(&self, drives: &AllDrives, store: StoreId, findings: Findings) {
        self.settle_in(drives, store);
        self.watch_found(drives, findings).await;
    }

    /// What may be a new pool is left alone until the catalog has said so.
    async fn watch_found(&self, drives: &AllDrives, findings: Findings) {
        let may_be_old =
            |finding: &Finding| !finding.is_blank() || matches!(finding, Finding::Drive(id) if id.set.pool == 1);
        let added = self.added_drives(drives, drives.local.store(), findings.clone()).await;
        let old = findings.iter().filter(|(_, finding)| may_be_old(finding)).map(|(path, _)| path);
        join_all(old.chain(&added).map(|path| drives.local.watch(path))).await;
    }

    /// A drive that was missing at the start may be one without which there can be no master to ask for it.
    pub(crate) async fn watch_late_drives(&self, drives: &AllDrives) {
        while self.node.topology().members.is_empty() {
            let watched = drives.local.sightings();
            let mut late =
                survey(drives, self.own_paths().filter(|path| !watched.contains_key(*path)).cloned().collect()).await;
            late.retain(|(_, finding)| matches!(finding, Finding::Drive(identity) if !identity.provisional));
            if !late.is_empty() {
                self.watch_found(drives, late).await;
            }
            tokio::time::sleep(super::boot::RETRY_EVERY).await;
        }
    }

    /// Each drive names those that had been added by its time. A drained one knows only its successors, who know theirs.
    async fn added_drives(&self, drives: &AllDrives, store: &StoreId, mut findings: Findings) -> BTreeSet<PathBuf> {
        let known = self.known_stores.iter().filter(|known| known.store == *store);
        let mut added: BTreeSet<PathBuf> = known.flat_map(|known| known.added.clone()).collect();
        let unseen = added.iter().filter(|path| findings.iter().all(|(seen, _)| seen != *path));
        findings.extend(survey(drives, unseen.cloned().collect()).await);
        while !findings.is_empty() {
            let named = findings.into_iter().flat_map(|(_, finding)| match finding {
                Finding::Drive(identity) if identity.store == *store => identity.added,
                _ => Vec::new(),
            });
            let new: Vec<PathBuf> = named.filter(|path| added.insert(path.clone())).collect();
            findings = survey(drives, new).await;
        }
        added
    }
}

/// The store that most of the directories belong to. Provisional drives alone make no store.
fn most_common_store(findings: &Findings) -> Result<Option<StoreId>, StartError> {
    let mut stores: BTreeMap<&StoreId, Vec<&PathBuf>> = BTreeMap::new();
    for (path, finding) in findings {
        if let Finding::Drive(identity) = finding
            && !identity.provisional
        {
            stores.entry(&identity.store).or_default().push(path);
        }
    }
    let mut stores: Vec<_> = stores.into_iter().collect();
    stores.sort_by_key(|(_, paths)| std::cmp::Reverse(paths.len()));
    match stores.as_slice() {
        [(_, first), (_, second), ..] if first.len() == second.len() => {
            Err(StartError::TwoStores(first[0].clone(), second[0].clone()))
        }
        stores => Ok(stores.first().map(|&(store, _)| store.clone())),
    }
}
