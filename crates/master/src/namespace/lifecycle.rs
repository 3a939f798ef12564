//! Lifecycle rules, and what they make due. `work::lifecycle` carries that out.

use std::time::Duration;

use access::Tag;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attributes, Deletion, Listed, Object, Summary};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LifecycleRule {
    pub id: String,
    pub is_enabled: bool,
    pub prefix: Option<String>,
    /// It was given in the older form, which has a prefix and no filter.
    pub has_bare_prefix: bool,
    pub tags: Vec<Tag>,
    pub larger_than: Option<u64>,
    pub smaller_than: Option<u64>,
    pub expiry: Option<Expiry>,
    pub noncurrent_days: Option<u32>,
    /// So many of the newest noncurrent versions stay, however old.
    pub noncurrent_kept: Option<u32>,
    pub upload_days: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    Days(u32),
    Date(Timestamp),
    /// Whether delete markers go once no version is left behind them.
    LoneMarkers(bool),
}

/// Rules count in whole days, and act at midnight UTC.
#[derive(Clone, Copy)]
pub struct Calendar {
    pub day: Duration,
}

/// What a walk through a key's versions has passed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Newer {
    /// When the last of them was made, and so when the next became noncurrent.
    made: Timestamp,
    noncurrent: u32,
    /// The serial of the key's latest version.
    latest: u64,
}

impl Newer {
    /// For going on with a key whose latest version is now `latest`. If that is another, what was passed proves nothing.
    pub(crate) fn resume(self, latest: Option<u64>, now: Timestamp) -> Self {
        if latest == Some(self.latest) { self } else { Self { made: now, noncurrent: 0, latest: latest.unwrap_or(0) } }
    }
}

/// What all keys start with that the rules could delete. `None` if there are none.
pub fn reach(rules: &[LifecycleRule]) -> Option<&str> {
    let deleting =
        rules.iter().filter(|rule| rule.is_enabled && (rule.expiry.is_some() || rule.noncurrent_days.is_some()));
    deleting.map(|rule| rule.prefix.as_deref().unwrap_or_default()).reduce(|common, prefix| {
        let same = common.chars().zip(prefix.chars()).take_while(|(a, b)| a == b);
        &common[..same.map(|(letter, _)| letter.len_utf8()).sum()]
    })
}

impl Calendar {
    pub const REAL: Self = Self { day: Duration::from_hours(24) };

    pub fn day_of(self, time: Timestamp) -> u64 {
        time.millis() / self.day.as_millis() as u64
    }

    pub fn after(self, start: Timestamp, days: u32) -> Timestamp {
        Timestamp::from_millis((self.day_of(start) + 1 + u64::from(days)) * self.day.as_millis() as u64)
    }
}

impl LifecycleRule {
    fn covers_key(&self, key: &str) -> bool {
        self.is_enabled && self.prefix.as_ref().is_none_or(|prefix| key.starts_with(prefix))
    }

    fn covers(&self, key: &str, summary: &Summary, attributes: &Attributes) -> bool {
        self.covers_key(key)
            && self.larger_than.is_none_or(|size| summary.size > size)
            && self.smaller_than.is_none_or(|size| summary.size < size)
            && self.tags.iter().all(|tag| attributes.tags().is_some_and(|tags| tags.contains(tag)))
    }
}

impl Calendar {
    /// When the latest version of a key expires, and by which rule.
    pub fn expiry<'a>(
        self,
        rules: &'a [LifecycleRule],
        key: &str,
        summary: &Summary,
        attributes: &Attributes,
    ) -> Option<(Timestamp, &'a str)> {
        let time = |rule: &'a LifecycleRule| {
            let time = match rule.expiry.filter(|_| rule.covers(key, summary, attributes))? {
                Expiry::Days(days) => {
                    self.after(attributes.arrived().map_or(summary.modified, |&own| own.max(summary.modified)), days)
                }
                Expiry::Date(date) => date,
                Expiry::LoneMarkers(go) => (go && summary.is_marker).then_some(summary.modified)?,
            };
            Some((time, rule.id.as_str()))
        };
        rules.iter().filter_map(time).min()
    }

    pub fn abortion<'a>(self, rules: &'a [LifecycleRule], key: &str, began: Timestamp) -> Option<(Timestamp, &'a str)> {
        let covering = rules.iter().filter(|rule| rule.covers_key(key));
        covering.filter_map(|rule| Some((self.after(began, rule.upload_days?), rule.id.as_str()))).min()
    }

    /// What is due among the first `count` of `versions`, which go on one further unless the bucket ends there.
    pub(crate) fn due(
        self,
        rules: &[LifecycleRule],
        (versions, count): (&[(String, Listed<Object>)], usize),
        newer: &mut Newer,
        now: Timestamp,
    ) -> Vec<Deletion> {
        let mut due = Vec::new();
        for (at, (key, Listed { version: object, is_latest })) in versions.iter().enumerate().take(count) {
            let Object { summary, attributes, .. } = object;
            let is_outlived = |rule: &LifecycleRule| {
                rule.covers(key, summary, attributes)
                    && rule.noncurrent_days.is_some_and(|days| self.after(newer.made, days) <= now)
                    && rule.noncurrent_kept.is_none_or(|kept| newer.noncurrent >= kept)
            };
            let hides_versions = summary.is_marker && versions.get(at + 1).is_some_and(|(next, _)| next == key);
            let is_due = match is_latest {
                true => {
                    !hides_versions && self.expiry(rules, key, summary, attributes).is_some_and(|(time, _)| time <= now)
                }
                false => rules.iter().any(is_outlived) && attributes.check_removable(false, now).is_ok(),
            };
            if is_due {
                let version = (!is_latest || summary.is_marker).then(|| summary.version.id());
                due.push(Deletion { key: key.clone(), version, ..Deletion::default() });
            }
            let noncurrent = if *is_latest { 0 } else { newer.noncurrent + u32::from(!summary.is_marker) };
            let latest = if *is_latest { summary.version.serial } else { newer.latest };
            *newer = Newer { made: summary.modified, noncurrent, latest };
        }
        due
    }
}
