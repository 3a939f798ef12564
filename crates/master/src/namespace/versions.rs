//! Finding and listing versions.
//!
//! A key's current object is among the objects, as in any bucket, so a plain read or listing never meets the rest.
//! Older versions and all delete markers are in a table of their own, newest first. A marker is the latest version
//! when the key has no current object and none is before it there.

use std::fmt;
use std::io;
use std::ops::ControlFlow::{Break, Continue};

use catalog::{Order, View};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::listing::{self, ListQuery, Page, Table};
use super::{Object, Summary};
use crate::{BucketId, keys, record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Versioning {
    Enabled,
    /// Each change replaces the key's null version.
    Suspended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Orders a key's versions. Zero for what was stored before its bucket had versioning.
    pub(crate) serial: u64,
    pub(crate) is_numbered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VersionId {
    Null,
    Numbered(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Listed<T> {
    pub version: T,
    pub is_latest: bool,
}

impl AsRef<Summary> for Listed<Summary> {
    fn as_ref(&self) -> &Summary {
        &self.version
    }
}

impl Version {
    pub fn id(self) -> VersionId {
        if self.is_numbered { VersionId::Numbered(self.serial) } else { VersionId::Null }
    }
}

impl VersionId {
    pub fn parse(text: &str) -> Option<Self> {
        let numbered = || u64::from_str_radix(text, 16).ok().map(Self::Numbered).filter(|id| id.to_string() == text);
        if text == "null" { Some(Self::Null) } else { numbered() }
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Numbered(serial) => write!(f, "{serial:016x}"),
        }
    }
}

/// A version that is not the current object.
pub fn older(view: &dyn View, bucket: BucketId, key: &str, id: VersionId) -> io::Result<Option<Object>> {
    let serial = match id {
        VersionId::Numbered(serial) => serial,
        VersionId::Null => record::get(view, &keys::null_version(bucket, key))?.unwrap_or(0),
    };
    let found = record::get::<Object>(view, &keys::version(bucket, key, serial))?;
    Ok(found.filter(|object| object.summary.version.id() == id))
}

pub fn find(view: &dyn View, bucket: BucketId, key: &str, id: VersionId) -> io::Result<Option<Object>> {
    match record::get::<Object>(view, &keys::object(bucket, key))? {
        Some(current) if current.summary.version.id() == id => Ok(Some(current)),
        _ => older(view, bucket, key, id),
    }
}

/// The first of the older versions whose serial is not `skipped`.
pub fn newest_older(view: &dyn View, bucket: BucketId, key: &str, skipped: &[u64]) -> io::Result<Option<Object>> {
    let (range, mut found) = (keys::under(keys::versions_of(bucket, key)), None);
    view.scan(&range.start, &range.end, Order::Ascending, &mut |_, value| {
        found =
            Some(record::decode::<Object>(value)?).filter(|object| !skipped.contains(&object.summary.version.serial));
        Ok(if found.is_some() { Break(()) } else { Continue(()) })
    })?;
    Ok(found)
}

/// The current object, or else the delete marker that is in its place.
pub fn latest(view: &dyn View, bucket: BucketId, key: &str) -> io::Result<Option<Object>> {
    record::get(view, &keys::object(bucket, key))?
        .map_or_else(|| newest_older(view, bucket, key, &[]), |own| Ok(Some(own)))
}

pub fn latest_serial(view: &dyn View, bucket: BucketId, key: &str) -> io::Result<Option<u64>> {
    Ok(latest(view, bucket, key)?.map(|latest| latest.summary.version.serial))
}

/// The serial below which a listing goes on with `key`. A null version that has gone leaves no place, so then the key
/// is listed from its start: that may repeat a version, and never misses one.
pub fn serial_after(view: &dyn View, bucket: BucketId, key: &str, id: VersionId) -> io::Result<u64> {
    Ok(match id {
        VersionId::Numbered(serial) => serial,
        VersionId::Null => find(view, bucket, key, id)?.map_or(u64::MAX, |null| null.summary.version.serial),
    })
}

/// Of the key `query.after`, lists the versions with serials under `below`.
pub fn list<T: DeserializeOwned + AsRef<Summary>>(
    view: &dyn View,
    bucket: BucketId,
    query: &ListQuery,
    below: u64,
) -> io::Result<Page<Listed<T>>> {
    let (mut starts, mut latest_of_first) = ([Vec::new(), Vec::new()], None);
    if let Some(key) = &query.after {
        let place = keys::object(bucket, key);
        let is_current_due =
            record::get::<Summary>(view, &place)?.is_some_and(|current| current.version.serial < below);
        starts =
            [if is_current_due { place } else { keys::next(&place) }, keys::next(&keys::version(bucket, key, below))];
        latest_of_first = latest_serial(view, bucket, key)?;
    }
    let [current_start, older_start] = starts;
    let mut page: Page<T> = listing::walk(view, &Table::objects(bucket), current_start, query)?;
    let older: Page<T> = listing::walk(view, &Table::versions(bucket), older_start, query)?;
    page.merge(older, query.limit);

    let mut entries: Vec<(String, Listed<T>)> = Vec::with_capacity(page.entries.len());
    for (key, version) in page.entries {
        let is_latest = match query.after.as_ref() == Some(&key) {
            true => latest_of_first == Some(version.as_ref().version.serial),
            false => entries.last().is_none_or(|(last, _)| *last != key),
        };
        entries.push((key, Listed { version, is_latest }));
    }
    Ok(Page { entries, groups: page.groups, is_truncated: page.is_truncated })
}
