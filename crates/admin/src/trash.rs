//! Listing, restoring and purging the trash.

use access::Action;
use master::{Master, Restore, Restored, Trashed};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome};
use crate::permission::Asker;
use crate::trees::allow;

#[derive(Serialize, Deserialize)]
pub struct TrashEntry {
    pub key: String,
    pub version: String,
    pub deleted: String,
    pub size: u64,
    /// With the key, where the next page starts.
    pub serial: u64,
}

#[derive(Serialize, Deserialize)]
pub struct RestoreReport {
    pub restored: u64,
    /// Keys that were left alone, because they have a newer object.
    pub skipped: u64,
}

#[derive(Serialize, Deserialize)]
pub struct PurgeReport {
    pub purged: u64,
    pub bytes: u64,
}

pub async fn list(master: &Master, arguments: &Arguments) -> Outcome<Vec<TrashEntry>> {
    let (scope, after) = (arguments.scope("")?, arguments.optional("after-key").zip(arguments.number("after-serial")?));
    let entry = |entry: Trashed| TrashEntry {
        version: entry.version().to_string(),
        deleted: humantime::format_rfc3339_seconds(entry.deleted.into()).to_string(),
        size: entry.summary.size,
        serial: entry.serial,
        key: entry.key,
    };
    Ok(master.list_trash(&scope.bucket, &scope.key, after).await?.into_iter().map(entry).collect())
}

pub async fn restore(master: &Master, arguments: &Arguments, asker: &Asker<'_>) -> Outcome<RestoreReport> {
    let scope = arguments.scope("")?;
    let how = Restore {
        since: arguments.duration("since")?,
        by: allow(master, asker, &scope, &[Action::PutObject]).await?,
        version: arguments.version()?,
        replaces: arguments.optional("replace").is_some(),
    };
    let Restored { objects, kept } = master.restore(&scope, &how).await?;
    Ok(RestoreReport { restored: objects, skipped: kept })
}

pub async fn purge(master: &Master, arguments: &Arguments) -> Outcome<PurgeReport> {
    let (purged, bytes) =
        master.purge_trash(&arguments.scope("")?, arguments.optional("only-listed").is_some()).await?;
    Ok(PurgeReport { purged, bytes })
}
