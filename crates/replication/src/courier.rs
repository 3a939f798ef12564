//! Bringing the keys in a bucket's queue to its target. A key is copied as it is by then, so entries may be taken in any
//! order, and many at once for one key. One that fails stays in the queue, and holds up no other.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use copier::{Content, CopyError, Pair, Removal, Scrutiny, Wishes};
use master::{Alteration, Altered};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::{Failure, Job, KEYS_AT_ONCE, Terms, longer};

const PAGE_ENTRIES: usize = 512;
/// What has failed gets only so many turns at once, so that new changes always find room.
const RETRIES_AT_ONCE: usize = KEYS_AT_ONCE / 3;
const MOST_HELD_ENTRIES: usize = 8 * PAGE_ENTRIES;
/// How long finished entries gather for one commit.
const GATHERING: Duration = Duration::from_millis(100);

type Entries = Vec<(u64, Alteration)>;

#[derive(Default)]
struct Courier {
    /// The serial at which the queue is read on.
    cursor: u64,
    /// Read, and neither failed nor taken out of the queue.
    held: HashSet<u64>,
    waiting: HashMap<String, Entries>,
    /// The keys of `waiting` that are not being copied, in order.
    ready: VecDeque<String>,
    busy: HashSet<String>,
    finished: Vec<u64>,
    /// Serials that have failed, and are still in the queue.
    failed: HashSet<u64>,
    /// Those of `held` that have been read again for that.
    retried: HashSet<u64>,
    /// When to go back for those.
    retry_at: Option<Instant>,
    /// Where that goes on.
    retry_cursor: Option<u64>,
    pause: Duration,
}

fn wishes(entries: &Entries, keeps_deleted: bool, is_retry: bool) -> Wishes {
    let (mut written, mut removed) = (Vec::new(), None::<Vec<Content>>);
    for (_, how) in entries {
        match how {
            Alteration::Written(version) => written.extend(version.map(|id| id.to_string())),
            Alteration::Removed(version) => removed.get_or_insert_default().extend(version.map(|summary| {
                if summary.is_marker { Content::default() } else { Content(summary.size, summary.etag.to_string()) }
            })),
        }
    }
    let removal = removed.filter(|_| !keeps_deleted).map_or(Removal::Nothing, Removal::Deleted);
    let is_of_resync = entries.iter().any(|(_, how)| matches!(how, Alteration::Written(None)));
    let may_wait = !is_retry && matches!(removal, Removal::Deleted(_));
    Wishes {
        owed: (!is_of_resync).then(|| written.clone()),
        scrutiny: Scrutiny::Latest(written),
        removal,
        may_wait,
        renews: !is_of_resync,
    }
}

impl Courier {
    fn take(&mut self, serial: u64, Altered { key, how, .. }: Altered) {
        self.cursor = self.cursor.max(serial + 1);
        if self.held.insert(serial) {
            if !self.waiting.contains_key(&key) && !self.busy.contains(&key) {
                self.ready.push_back(key.clone());
            }
            self.waiting.entry(key).or_default().push((serial, how));
        }
    }

    fn end(&mut self, key: String, entries: Entries, has_failed: bool) {
        for (serial, _) in entries {
            self.retried.remove(&serial);
            if has_failed {
                self.held.remove(&serial);
                // Enough to know that there are some.
                self.failed.extend((self.failed.len() < MOST_HELD_ENTRIES).then_some(serial));
            } else {
                self.failed.remove(&serial);
                self.finished.push(serial);
            }
        }
        if has_failed && self.retry_at.is_none() {
            self.pause = longer(self.pause);
            self.retry_at = Some(Instant::now() + self.pause);
        }
        self.busy.remove(&key);
        self.ready.extend(self.waiting.contains_key(&key).then_some(key));
    }
}

impl Job {
    async fn conclude(
        &self,
        own: &mut Courier,
        key: String,
        entries: Entries,
        outcome: Result<(), CopyError>,
    ) -> Result<(), Failure> {
        let (had_failures, mut has_failed) = (!own.failed.is_empty(), false);
        match outcome {
            Ok(()) => {}
            // A retry comes when the queue has been read to its end.
            Err(CopyError::Early) => has_failed = true,
            Err(error) if error.is_unreachable() || error.has_no_bucket() => return Err(error.into()),
            Err(error @ (CopyError::Sealed | CopyError::LostVersion(_))) => {
                tracing::warn!("{key:?} of {} is not replicated whole: {error}", self.bucket);
                // Its drives may come back, and then a resync finds it.
                if matches!(error, CopyError::LostVersion(_)) && self.record().is_filled {
                    self.edit(|own| own.is_filled = false).await?;
                }
            }
            Err(error) => {
                self.note(Some(format!("{key:?}: {error}")));
                has_failed = true;
            }
        }
        own.end(key, entries, has_failed);
        if had_failures && own.failed.is_empty() {
            own.pause = Duration::ZERO;
            self.note(None);
        }
        Ok(())
    }

    /// Returns when the terms have changed, or with a failure that no key would escape.
    pub(crate) async fn deliver(&self, pair: &Arc<Pair>, terms: &Terms) -> Result<(), Failure> {
        let (master, queue, mut news) = (&self.master, self.replication.queue, self.master.replication_news());
        let (mut own, mut copies, mut has_more, mut settle_at) = (Courier::default(), JoinSet::new(), true, None);
        loop {
            let has_room = |own: &Courier| own.ready.len() < KEYS_AT_ONCE && own.held.len() < MOST_HELD_ENTRIES;
            if has_more && has_room(&own) {
                news.mark_unchanged();
                let page = master.altered_keys(queue, own.cursor, PAGE_ENTRIES).await?;
                if !self.has_terms(terms).await {
                    return Ok(());
                }
                has_more = page.len() == PAGE_ENTRIES;
                page.into_iter().for_each(|(serial, altered)| own.take(serial, altered));
            }
            let may_retry = |own: &Courier| own.ready.is_empty() && own.busy.len() < RETRIES_AT_ONCE && has_room(own);
            if let Some(serial) = own.retry_cursor.filter(|_| may_retry(&own)) {
                let mut page = master.altered_keys(queue, serial, RETRIES_AT_ONCE).await?;
                page.retain(|&(serial, _)| serial < own.cursor);
                own.retry_cursor = page.last().map(|&(last, _)| last + 1);
                own.retried.extend(page.iter().map(|&(serial, _)| serial).filter(|serial| !own.held.contains(serial)));
                page.into_iter().for_each(|(serial, altered)| own.take(serial, altered));
            }
            while copies.len() < KEYS_AT_ONCE
                && let Some(key) = own.ready.pop_front()
            {
                let (pair, entries) = (pair.clone(), own.waiting.remove(&key).unwrap_or_default());
                let is_retry = entries.iter().any(|(serial, _)| own.retried.contains(serial));
                let wishes = wishes(&entries, self.replication.target.keeps_deleted, is_retry);
                own.busy.insert(key.clone());
                copies.spawn(async move { (pair.sync(&key, None, &wishes).await, key, entries) });
            }
            let when = |time: Option<Instant>| sleep_until(time.unwrap_or_else(Instant::now));
            tokio::select! {
                Some(ended) = copies.join_next() => {
                    let (outcome, key, entries) = ended?;
                    self.conclude(&mut own, key, entries, outcome).await?;
                    settle_at.get_or_insert(Instant::now() + GATHERING);
                }
                () = when(settle_at), if settle_at.is_some() => {
                    master.dequeue(queue, own.finished.clone()).await?;
                    own.finished.drain(..).for_each(|serial| _ = own.held.remove(&serial));
                    settle_at = None;
                }
                () = when(own.retry_at), if own.retry_at.is_some() && own.retry_cursor.is_none() => {
                    (own.retry_at, own.retry_cursor) = (None, Some(0));
                }
                _ = news.changed(), if !has_more => has_more = master.queue_length(queue) > own.held.len() as u64,
                () = std::future::ready(()), if (has_more && has_room(&own)) || (own.retry_cursor.is_some() && may_retry(&own)) => {}
            }
        }
    }
}
