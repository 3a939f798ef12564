//! Snapshots, renames and removals.

use std::sync::Arc;

use access::{Action, Resource};
use master::{
    Author, Buckets, Conditions, Counted, EtagMatch, Master, MasterError, Name, Objects, Rename, Requester, Scope,
    Selection, Transfer, TrashVersion, Which,
};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome};
use crate::permission::{Asker, resource_of};

#[derive(Serialize, Deserialize)]
pub struct TreeReport {
    /// What was made or removed, as `bucket/key`.
    pub name: String,
    pub objects: u64,
    pub bytes: u64,
    /// Objects that went to the trash to make way.
    pub replaced: u64,
    /// Then nothing went to the trash: it stays as older versions.
    pub versioned: bool,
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

async fn report(master: &Master, scope: &Scope, Counted { objects, bytes, replaced }: Counted) -> Outcome<TreeReport> {
    let versioned = master.bucket(&scope.bucket).await.is_ok_and(|bucket| bucket.is_versioned());
    Ok(TreeReport { name: text(scope), objects, bytes, replaced, versioned })
}

/// Returns the author of a change of `scope`, if it may do all of `actions` to all that is there.
pub async fn allow(master: &Master, asker: &Asker<'_>, scope: &Scope, actions: &[Action]) -> Outcome<Author> {
    let bucket = master.bucket(&scope.bucket).await.ok();
    let prefix = form_urlencoded::Serializer::new(String::new()).append_pair("prefix", &scope.key).finish();
    for &action in actions {
        let is_on_bucket = matches!(action, Action::ListBucket | Action::CreateBucket | Action::DeleteBucket);
        let resource = if is_on_bucket { Resource::Bucket(&scope.bucket) } else { resource_of(scope) };
        asker.require(action, resource, bucket.as_deref(), if action == Action::ListBucket { &prefix } else { "" })?;
    }
    Ok(asker.author(bucket.as_deref()))
}

async fn allow_transfer(
    master: &Master,
    asker: &Asker<'_>,
    [from, to]: [&Scope; 2],
    how: Transfer,
    replaces: bool,
) -> Outcome<Requester> {
    let (is_rename, makes_bucket) =
        (how == Transfer::Rename, to.key.is_empty() && master.bucket(&to.bucket).await.is_err());
    let wanted =
        |actions: &[(bool, Action)]| Vec::from_iter(actions.iter().filter(|(is, _)| *is).map(|&(_, action)| action));
    let on_source = wanted(&[
        (true, Action::GetObject),
        (true, Action::GetObjectTagging),
        (from.is_prefix(), Action::ListBucket),
        (is_rename, Action::DeleteObject),
        (is_rename && makes_bucket && from.key.is_empty(), Action::DeleteBucket),
    ]);
    let on_destination = wanted(&[
        (makes_bucket, Action::CreateBucket),
        (!makes_bucket, Action::PutObject),
        (!makes_bucket && replaces, Action::DeleteObject),
        // Only such a caller could remove it again.
        (how == Transfer::Snapshot { is_read_only: true }, Action::ManageSnapshots),
    ]);
    let (source, author) =
        (allow(master, asker, from, &on_source).await?.bucket, allow(master, asker, to, &on_destination).await?);
    // It may have been made or deleted between the two looks.
    if to.key.is_empty() && makes_bucket != author.bucket.is_none() {
        return Err(MasterError::Changed);
    }
    Ok(Requester { author, source, user: asker.caller.user })
}

async fn undelete(
    master: &Master,
    asker: &Asker<'_>,
    (from, version): (Scope, TrashVersion),
    to: &Scope,
    replaces: bool,
) -> Outcome<Counted> {
    allow(master, asker, &from, &[Action::ReadTrash, Action::RestoreTrash, Action::GetObjectVersion]).await?;
    let by = allow(master, asker, to, &[Action::PutObject]).await?;
    if from.bucket != to.bucket || to.key.is_empty() || (to.is_prefix() && !from.is_prefix()) {
        return Err(MasterError::refused("a deleted object can only be renamed to a key of its own bucket"));
    }
    let name = Name { bucket: from.bucket, key: to.key.clone() };
    let replaced = master.read(&name, Which::Current, Selection::Whole, false).await.is_ok().into();
    let rename = Rename {
        key: from.key,
        hidden: Some(version),
        to: name,
        source_when: Conditions::default(),
        when: Conditions { if_none_match: (!replaces).then_some(EtagMatch::Any), ..Conditions::default() },
        token: None,
    };
    match master.rename(rename, by).await {
        Err(MasterError::PreconditionFailed) => Err(MasterError::occupied(to)),
        renamed => Ok(Counted { objects: 1, bytes: renamed?.map_or(0, |summary| summary.size), replaced }),
    }
}

pub async fn transfer(
    master: &Arc<Master>,
    arguments: &Arguments,
    asker: &Asker<'_>,
    how: Transfer,
) -> Outcome<TreeReport> {
    let (from, to, replaces) = (arguments.scope("")?, arguments.scope("to-")?, arguments.optional("replace").is_some());
    let counted = match arguments.version()?.filter(|_| how == Transfer::Rename) {
        Some(version) => undelete(master, asker, (from, version), &to, replaces).await?,
        None => {
            master
                .transfer(&from, &to, how, replaces, allow_transfer(master, asker, [&from, &to], how, replaces).await?)
                .await?
        }
    };
    report(master, &to, counted).await
}

pub async fn remove(master: &Arc<Master>, arguments: &Arguments, asker: &Asker<'_>) -> Outcome<TreeReport> {
    let scope = arguments.scope("")?;
    let by = allow(master, asker, &scope, &[Action::DeleteObject]).await?;
    report(master, &scope, master.remove(&scope, by).await?).await
}

pub async fn delete_snapshot(master: &Arc<Master>, arguments: &Arguments, asker: &Asker<'_>) -> Outcome<TreeReport> {
    let scope = arguments.scope("")?;
    let by = allow(master, asker, &scope, &[Action::DeleteObject]).await?;
    report(master, &scope, master.delete_snapshot(&scope, by).await?).await
}

pub async fn restore_snapshot(master: &Arc<Master>, arguments: &Arguments, asker: &Asker<'_>) -> Outcome<TreeReport> {
    let to = arguments.optional("to-bucket").map(|_| arguments.scope("to-")).transpose()?;
    let part = arguments.scope("")?;
    let to = master.destination_of_restore(&part, to)?;
    let requester = allow_transfer(master, asker, [&part, &to], Transfer::Restore, true).await?;
    report(master, &to, master.transfer(&part, &to, Transfer::Restore, true, requester).await?).await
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
