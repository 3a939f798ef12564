//! Snapshots, renames and removals.

use std::sync::Arc;

use master::{
    Conditions, Counted, EtagMatch, Master, MasterError, Name, Objects, Rename, Scope, Selection, Transfer,
    TrashVersion,
};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome};

#[derive(Serialize, Deserialize)]
pub struct TreeReport {
    /// What was made or removed, as `bucket/key`.
    pub name: String,
    pub objects: u64,
    pub bytes: u64,
    /// Objects that went to the trash to make way.
    pub replaced: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SnapshotEntry {
    pub name: String,
    pub source: String,
    pub taken: String,
    pub objects: u64,
    pub bytes: u64,
    pub read_only: bool,
}

fn text(Scope { bucket, key }: &Scope) -> String {
    format!("{bucket}/{key}")
}

fn report(scope: &Scope, Counted { objects, bytes, replaced }: Counted) -> TreeReport {
    TreeReport { name: text(scope), objects, bytes, replaced }
}

async fn undelete(master: &Master, from: Scope, version: TrashVersion, to: &Scope, replaces: bool) -> Outcome<Counted> {
    if from.bucket != to.bucket || to.key.is_empty() || (to.is_prefix() && !from.is_prefix()) {
        return Err(MasterError::refused("a deleted object can only be renamed to a key of its own bucket"));
    }
    let name = Name { bucket: from.bucket, key: to.key.clone() };
    let replaced = master.read(&name, None, Selection::Whole, false).await.is_ok().into();
    let rename = Rename {
        key: from.key,
        hidden: Some(version),
        to: name,
        source_when: Conditions::default(),
        when: Conditions { if_none_match: (!replaces).then_some(EtagMatch::Any), ..Conditions::default() },
        token: None,
    };
    match master.rename(rename).await {
        Err(MasterError::PreconditionFailed) => Err(MasterError::occupied(to)),
        renamed => Ok(Counted { objects: 1, bytes: renamed?.map_or(0, |summary| summary.size), replaced }),
    }
}

pub async fn transfer(master: &Arc<Master>, arguments: &Arguments, how: Transfer) -> Outcome<TreeReport> {
    let (from, to, replaces) = (arguments.scope("")?, arguments.scope("to-")?, arguments.optional("replace").is_some());
    let counted = match arguments.version()?.filter(|_| how == Transfer::Rename) {
        Some(version) => undelete(master, from, version, &to, replaces).await?,
        None => master.transfer(&from, &to, how, replaces).await?,
    };
    Ok(report(&to, counted))
}

pub async fn remove(master: &Arc<Master>, arguments: &Arguments) -> Outcome<TreeReport> {
    let scope = arguments.scope("")?;
    Ok(report(&scope, master.remove(&scope).await?))
}

pub async fn delete_snapshot(master: &Arc<Master>, arguments: &Arguments) -> Outcome<TreeReport> {
    let scope = arguments.scope("")?;
    Ok(report(&scope, master.delete_snapshot(&scope).await?))
}

pub async fn restore_snapshot(master: &Arc<Master>, arguments: &Arguments) -> Outcome<TreeReport> {
    let to = arguments.optional("to-bucket").map(|_| arguments.scope("to-")).transpose()?;
    let (to, counted) = master.restore_snapshot(&arguments.scope("")?, to).await?;
    Ok(report(&to, counted))
}

/// With a bucket, those that lie under its key or were taken from there.
pub fn list_snapshots(master: &Master, arguments: &Arguments) -> Outcome<Vec<SnapshotEntry>> {
    let wanted = arguments.optional("bucket").map(|_| arguments.scope("")).transpose()?;
    let wanted = wanted.as_ref().map(text).unwrap_or_default();
    let entries = master.list_snapshots().into_iter().map(|(scope, snapshot)| SnapshotEntry {
        name: text(&scope),
        source: text(&snapshot.source.scope),
        taken: humantime::format_rfc3339_seconds(snapshot.taken.into()).to_string(),
        objects: snapshot.objects,
        bytes: snapshot.bytes,
        read_only: snapshot.is_read_only,
    });
    Ok(entries.filter(|entry| entry.name.starts_with(&wanted) || entry.source.starts_with(&wanted)).collect())
}
