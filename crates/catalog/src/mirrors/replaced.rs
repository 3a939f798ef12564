//! Keeping for the operator the mirrors of a catalog that a restore has replaced.

use std::io;
use std::sync::Arc;

use drive::{CATALOG_DIRECTORY, LocalDrive};
use futures::future::join_all;

use super::list::{LIST_PREFIX, MirrorList};
use super::mirror::Mirror;
use super::{MIRROR_PREFIX, Mirrors};
use crate::frame::{self, Parsed};
use crate::raft::Era;

/// False if some are left where a sweep would take them.
pub async fn set_aside(drives: &[Arc<LocalDrive>], era: Era) -> bool {
    let jobs = drives.iter().filter(|_| era.restores() > 0);
    let outcomes = join_all(jobs.map(|drive| drive.run(move |drive| Ok(set_aside_on(drive, era).is_ok())))).await;
    outcomes.into_iter().all(|outcome| outcome.unwrap_or(false))
}

fn set_aside_on(drive: &LocalDrive, era: Era) -> io::Result<()> {
    let (directory, path) = (drive.directory(), |name: &str| format!("{CATALOG_DIRECTORY}/{name}"));
    let names = directory.list(CATALOG_DIRECTORY).unwrap_or_default();
    for name in names.iter().filter(|name| name.starts_with(LIST_PREFIX) && !name.contains('.')) {
        let bytes = directory.read_file(&path(name))?;
        let Parsed::Whole { payload, .. } = frame::parse(&bytes, 0) else { continue };
        let Some(list) = frame::decode::<MirrorList>(payload).filter(|list| list.era.restores() < era.restores())
        else {
            continue;
        };
        let own = Mirror::prefix_of(list.voter);
        names.iter().filter(|name| name.starts_with(&own)).try_for_each(|mirror| keep(drive, mirror))?;
    }
    Ok(())
}

fn keep(drive: &LocalDrive, mirror: &str) -> io::Result<()> {
    let aside = format!("{CATALOG_DIRECTORY}/replaced-{mirror}");
    drive.directory().rename(&format!("{CATALOG_DIRECTORY}/{mirror}"), &aside)?;
    drive.directory().sync(CATALOG_DIRECTORY)?;
    tracing::warn!("the catalog from before the restore is kept in {}", drive.path().join(aside).display());
    Ok(())
}

impl Mirrors {
    /// For a voter that a restore has just made. The others' lists may be lost, and so cannot be gone by.
    pub async fn set_others_aside(&self) {
        let keep_others = |drive: Arc<LocalDrive>| {
            let own = Mirror::prefix_of(self.voter);
            drive.run(move |drive| {
                let names = drive.directory().list(CATALOG_DIRECTORY)?;
                names
                    .iter()
                    .filter(|name| name.starts_with(MIRROR_PREFIX) && !name.starts_with(&own))
                    .try_for_each(|mirror| keep(drive, mirror))
            })
        };
        let _copying = self.copying.lock().await;
        join_all(self.drives.online().into_iter().map(keep_others)).await;
    }
}
