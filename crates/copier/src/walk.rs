//! Going through the keys of two buckets side by side.

use std::collections::VecDeque;

use client::{Entry, Marker, Page};

use crate::error::{Outcome, persist};
use crate::side::PAGE_ENTRIES;
use crate::{Pair, Side};

/// A key's versions on each side, oldest first.
#[derive(Clone)]
pub struct Histories {
    pub key: String,
    pub from: Vec<Entry>,
    pub to: Vec<Entry>,
}

pub struct Walk<'a> {
    pair: &'a Pair,
    from: Keys<'a>,
    to: Keys<'a>,
    highest: String,
}

struct Keys<'a> {
    side: &'a Side,
    prefix: &'a str,
    with_versions: bool,
    entries: VecDeque<Entry>,
    next: Option<Marker>,
}

impl Keys<'_> {
    async fn peek(&mut self) -> Outcome<Option<&str>> {
        while self.entries.is_empty()
            && let Some(after) = self.next.take()
        {
            let Page { entries, next, .. } =
                persist(|| self.side.page(self.prefix, self.with_versions, PAGE_ENTRIES, &after)).await?;
            (self.entries, self.next) = (entries.into(), next);
        }
        Ok(self.entries.front().map(|entry| entry.key.as_str()))
    }

    async fn take(&mut self, key: &str) -> Outcome<Vec<Entry>> {
        let mut history = Vec::new();
        while self.peek().await? == Some(key) {
            history.extend(self.entries.pop_front());
        }
        history.reverse();
        Ok(history)
    }
}

impl Pair {
    /// The keys under `prefix` that come after `after`.
    pub fn walk<'a>(&'a self, prefix: &'a str, after: &str) -> Walk<'a> {
        let [from, to] = [&self.from, &self.to].map(|side| Keys {
            side,
            prefix,
            with_versions: self.with_versions,
            entries: VecDeque::new(),
            next: Some(Marker { key: after.into(), token: String::new() }),
        });
        Walk { pair: self, from, to, highest: String::new() }
    }

    pub async fn histories(&self, key: &str) -> Outcome<Histories> {
        let [from, to] = [&self.from, &self.to].map(|side| side.history(key, self.with_versions));
        let (from, to) = tokio::try_join!(from, to)?;
        Ok(Histories { key: key.into(), from, to })
    }
}

impl Walk<'_> {
    pub async fn next(&mut self) -> Outcome<Option<Histories>> {
        let (from, to) = tokio::try_join!(self.from.peek(), self.to.peek())?;
        let Some(key) = from.into_iter().chain(to).min().map(String::from) else { return Ok(None) };
        let (from, to) = (self.from.take(&key).await?, self.to.take(&key).await?);
        // Not every store lists in the order of bytes, and the other side may be past this key.
        if key <= self.highest {
            return persist(|| self.pair.histories(&key)).await.map(Some);
        }
        self.highest.clone_from(&key);
        Ok(Some(Histories { key, from, to }))
    }
}
