//! Listing, restoring and purging the trash.

use master::{Master, Restore, Restored, Scope, Settings, Trashed};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome, refused};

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

fn scope(arguments: &Arguments) -> Outcome<Scope> {
    Ok(Scope { bucket: arguments.get("bucket")?.into(), key: arguments.get("key")?.into() })
}

pub async fn list(master: &Master, arguments: &Arguments) -> Outcome<Vec<TrashEntry>> {
    let (scope, after) = (scope(arguments)?, arguments.optional("after-key").zip(arguments.number("after-serial")?));
    let entry = |entry: Trashed| TrashEntry {
        version: entry.version(),
        deleted: humantime::format_rfc3339_seconds(entry.deleted.into()).to_string(),
        size: entry.summary.size,
        serial: entry.serial,
        key: entry.key,
    };
    Ok(master.list_trash(&scope.bucket, &scope.key, after).await?.into_iter().map(entry).collect())
}

pub async fn restore(master: &Master, arguments: &Arguments) -> Outcome<RestoreReport> {
    let how = Restore {
        since: arguments
            .optional("since")
            .map(|since| Settings::duration("since", since))
            .transpose()
            .map_err(refused)?,
        version: arguments.optional("version").map(Into::into),
        replaces: arguments.optional("replace").is_some(),
    };
    let Restored { objects, kept } = master.restore(&scope(arguments)?, &how).await?;
    Ok(RestoreReport { restored: objects, skipped: kept })
}

pub async fn purge(master: &Master, arguments: &Arguments) -> Outcome<PurgeReport> {
    let (purged, bytes) = master.purge_trash(&scope(arguments)?).await?;
    Ok(PurgeReport { purged, bytes })
}
