//! Paging through names, with those that share a prefix up to a delimiter rolled into one group.

use std::io;
use std::ops::ControlFlow::{Break, Continue};

use catalog::{Order, View};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{BucketId, keys, record};

/// A seek costs about as much as stepping over this many keys, so small groups are stepped over.
const STEPS_PER_SEEK: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListQuery {
    pub prefix: String,
    /// Empty for none.
    pub delimiter: String,
    /// A key or a group.
    pub after: Option<String>,
    pub limit: usize,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page<T> {
    pub entries: Vec<(String, T)>,
    pub groups: Vec<String>,
    pub is_truncated: bool,
}

impl<T> Page<T> {
    /// The key or group after which the next page starts.
    pub fn last_name(&self) -> Option<&str> {
        self.entries.last().map(|(name, _)| name).max(self.groups.last()).map(String::as_str)
    }

    /// Takes in a page of the same query from another table. Under one name, this page's entry comes first.
    pub(super) fn merge(&mut self, other: Self, limit: usize) {
        self.entries.extend(other.entries);
        self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        self.groups.extend(other.groups);
        self.groups.sort();
        self.groups.dedup();
        self.is_truncated |= other.is_truncated || self.entries.len() + self.groups.len() > limit;
        while self.entries.len() + self.groups.len() > limit {
            if self.entries.pop_if(|(name, _)| Some(&*name) > self.groups.last()).is_none() {
                self.groups.pop();
            }
        }
    }
}

impl ListQuery {
    fn group_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let at = Some(&self.delimiter)
            .filter(|delimiter| !delimiter.is_empty())
            .and_then(|d| name[self.prefix.len()..].find(d))?;
        Some(&name[..self.prefix.len() + at + self.delimiter.len()])
    }
}

/// A bucket's part of a table whose keys start with an object's key.
pub struct Table {
    bucket: BucketId,
    /// What all keys start with whose names start with a text.
    under: fn(BucketId, &str) -> Vec<u8>,
}

impl Table {
    pub fn objects(bucket: BucketId) -> Self {
        Self { bucket, under: keys::object }
    }

    pub fn versions(bucket: BucketId) -> Self {
        Self { bucket, under: keys::versions }
    }

    pub fn uploads(bucket: BucketId) -> Self {
        Self { bucket, under: keys::uploads }
    }
}

/// Begins at the key `start`.
pub fn walk<T: DeserializeOwned>(
    view: &dyn View,
    table: &Table,
    start: Vec<u8>,
    query: &ListQuery,
) -> io::Result<Page<T>> {
    let prefix = (table.under)(table.bucket, &query.prefix);
    let mut page = Page { entries: Vec::new(), groups: Vec::new(), is_truncated: false };
    let end = keys::after(&prefix);
    let mut seek = (query.limit > 0).then(|| start.max(prefix));
    while let Some(start) = seek.take() {
        let mut steps = 0;
        view.scan(&start, &end, Order::Ascending, &mut |key, value| {
            let name = keys::name_in(key);
            if !name.starts_with(&query.prefix) {
                return Ok(Continue(()));
            }
            let group = query.group_of(&name);
            let last_group = page.groups.last().or(query.after.as_ref());
            if let Some(group) = group.filter(|group| last_group.is_some_and(|last| *group <= last.as_str())) {
                steps += 1;
                seek = (steps > STEPS_PER_SEEK).then(|| keys::after(&(table.under)(table.bucket, group)));
                return Ok(if seek.is_some() { Break(()) } else { Continue(()) });
            }
            if page.entries.len() + page.groups.len() == query.limit {
                page.is_truncated = true;
                return Ok(Break(()));
            }
            steps = 0;
            match group {
                Some(group) => page.groups.push(group.into()),
                None => page.entries.push((name, record::decode(value)?)),
            }
            Ok(Continue(()))
        })?;
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use proptest::prelude::*;

    use super::*;

    struct Names {
        keys: BTreeSet<Vec<u8>>,
        visits: AtomicUsize,
    }

    impl View for Names {
        fn get(&self, _: &[u8], _: &mut dyn FnMut(&[u8])) -> io::Result<()> {
            unreachable!("a listing only scans")
        }

        fn scan(&self, start: &[u8], end: &[u8], _: Order, visit: catalog::Visit<'_>) -> io::Result<()> {
            for key in self.keys.range(start.to_vec()..).take_while(|key| key.as_slice() < end) {
                self.visits.fetch_add(1, Relaxed);
                if visit(key, &[])?.is_break() {
                    break;
                }
            }
            Ok(())
        }
    }

    impl Names {
        fn of(names: impl IntoIterator<Item = String>) -> Self {
            Self { keys: names.into_iter().map(|name| keys::object(BucketId(1), &name)).collect(), visits: 0.into() }
        }

        fn list(&self, query: &ListQuery) -> Page<()> {
            let start = query.after.as_ref().map(|after| keys::next(&keys::object(BucketId(1), after)));
            walk(self, &Table::objects(BucketId(1)), start.unwrap_or_default(), query).unwrap()
        }
    }

    #[test]
    fn a_huge_group_is_skipped_with_a_seek() {
        let table = Names::of((0..1_000_000).map(|number| format!("big/{number}")).chain(["z".into()]));
        let page = table.list(&ListQuery { delimiter: "/".into(), limit: 1000, ..ListQuery::default() });
        assert_eq!(page, Page { entries: vec![("z".into(), ())], groups: vec!["big/".into()], is_truncated: false });
        assert!(table.visits.load(Relaxed) < 2 * STEPS_PER_SEEK);
    }

    proptest! {
        #[test]
        fn pages_of_any_size_give_each_name_once(
            names in prop::collection::btree_set("[ab/é-]{1,5}", 0..300),
            prefix in "[ab/]{0,2}",
            delimiter in "[b/é-]{0,2}",
            limit in 1usize..8,
        ) {
            let rolled_up = |name: &String| {
                let rest = name.strip_prefix(&prefix)?;
                let group = rest.split_once(&delimiter).filter(|_| !delimiter.is_empty());
                Some(group.map_or(name.clone(), |(head, _)| format!("{prefix}{head}{delimiter}")))
            };
            let expected: BTreeSet<String> = names.iter().filter_map(rolled_up).collect();
            let table = Names::of(names);
            let mut query = ListQuery { prefix, delimiter, after: None, limit };
            let mut listed = Vec::new();
            loop {
                let page = table.list(&query);
                query.after = page.last_name().map(Into::into);
                let mut names: Vec<String> = page.entries.into_iter().map(|(name, ())| name).chain(page.groups).collect();
                names.sort();
                listed.extend(names);
                prop_assert_eq!(page.is_truncated, listed.len() < expected.len());
                if !page.is_truncated {
                    break;
                }
            }
            prop_assert_eq!(listed, Vec::from_iter(expected));
        }
    }
}
