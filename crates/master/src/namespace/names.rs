//! The ways to point at objects.

use std::fmt;
use std::ops::Range;

use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::VersionId;
use super::locks::{Lock, Mode, key_path, prefix_path};
use crate::{BucketId, keys};

pub const KEY_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub bucket: String,
    pub key: String,
}

/// With a key, the hidden name of an object in the trash: `trash-<UTC time>-<serial>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrashVersion {
    pub(super) serial: u64,
    second: i64,
}

/// Which of the objects that a name has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Which {
    Current,
    Version(VersionId),
    Trashed(TrashVersion),
}

/// One key or, if `key` is empty or ends in a slash, all that is under it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub bucket: String,
    pub key: String,
}

/// A scope, with its bucket looked up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    pub bucket: BucketId,
    pub scope: Scope,
}

impl Name {
    pub(super) fn lock(&self, mode: Mode) -> Lock {
        (key_path(&self.bucket, &self.key), mode)
    }
}

impl TrashVersion {
    pub(super) fn new((serial, deleted): (u64, Timestamp)) -> Self {
        Self { serial, second: deleted.seconds() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (time, serial) = text.strip_prefix("trash-")?.split_once('-')?;
        let [year, month, day, minute, second] = [0..4, 4..6, 6..11, 11..13, 13..time.len()].map(|at| time.get(at));
        let time = humantime::parse_rfc3339(&format!("{}-{}-{}:{}:{}", year?, month?, day?, minute?, second?)).ok()?;
        let second = time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs() as i64;
        Some(Self { serial: serial.parse().ok()?, second }).filter(|version| version.to_string() == text)
    }
}

impl fmt::Display for TrashVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = humantime::format_rfc3339_seconds(Timestamp::from_millis(self.second as u64 * 1000).into());
        write!(f, "trash-{}-{}", time.to_string().replace(['-', ':'], ""), self.serial)
    }
}

impl Scope {
    pub fn is_prefix(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    pub(super) fn includes(&self, key: &str) -> bool {
        key == self.key || (self.is_prefix() && key.starts_with(&self.key))
    }

    pub(super) fn lock(&self) -> Lock {
        (if self.is_prefix() { prefix_path } else { key_path }(&self.bucket, &self.key), Mode::Write)
    }

    /// Where one of its keys lands in `to`.
    pub(super) fn translate(&self, key: &str, to: &Self) -> String {
        [&to.key, &key[self.key.len()..]].concat()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", format!("{}/{}", self.bucket, self.key))
    }
}

impl Tree {
    /// Its keys in the table that `key` makes them for.
    pub(crate) fn range(&self, key: fn(BucketId, &str) -> Vec<u8>) -> Range<Vec<u8>> {
        let start = key(self.bucket, &self.scope.key);
        let end = if self.scope.is_prefix() { keys::after(&start) } else { keys::next(&start) };
        start..end
    }
}
