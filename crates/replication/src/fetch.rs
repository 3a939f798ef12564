//! Bringing back what a restored catalog has forgotten.
//!
//! Where a key differs between the two sides, the restored queue tells which is newer. A key that it lacks had reached the
//! target by the backup, so a difference there came later. Only for the others must clocks decide.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use copier::{CopyError, Histories, Pair, Removal, Scrutiny, Wishes};
use futures::{StreamExt, stream};
use master::{LastRestore, Resync};

use crate::resync::{record, step};
use crate::{Failure, Job, KEYS_AT_ONCE};

const PAGE_ENTRIES: usize = 4096;
const MOST_KEYS: usize = 1 << 20;
/// Listings and `Date` headers have whole seconds.
const SECOND: Duration = Duration::from_secs(1);

/// What the queue says of keys, by their hashes.
#[derive(Default)]
struct Queued {
    hasher: RandomState,
    cursor: u64,
    at_backup: HashSet<u64>,
    since_restore: HashSet<u64>,
    /// A key that is in neither set may yet have been in the queue.
    is_partial: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Newer {
    Target,
    Here,
    /// Each side has changes that the other lacks, unless they agree.
    Both,
}

impl Job {
    async fn read_on(&self, queued: &mut Queued, restore: LastRestore) -> Result<(), Failure> {
        loop {
            let page = self.master.altered_keys(self.replication.queue, queued.cursor, PAGE_ENTRIES).await?;
            let Some(&(last, _)) = page.last() else { return Ok(()) };
            queued.cursor = last + 1;
            for (serial, altered) in page {
                let keys = if serial < restore.first_id { &mut queued.at_backup } else { &mut queued.since_restore };
                queued.is_partial |= keys.len() >= MOST_KEYS;
                keys.extend((keys.len() < MOST_KEYS).then(|| queued.hasher.hash_one(&altered.key)));
            }
        }
    }

    /// The time of the backup by the target's clock.
    async fn backup_time(&self, backwards: &Pair, restore: LastRestore) -> Result<SystemTime, Failure> {
        let (theirs, ours) = (backwards.from.time().await?, SystemTime::from(self.clock.now()));
        let is_apart = |theirs: &SystemTime| *theirs > ours + SECOND || *theirs + 2 * SECOND < ours;
        Ok(theirs
            .filter(is_apart)
            .map_or(restore.backed_up.into(), |now| now - self.clock.now().since(restore.backed_up)))
    }

    fn newer(&self, Histories { key, from, to }: &Histories, queued: &Queued, backup: SystemTime) -> Newer {
        let (Some(there), hash) = (from.last(), queued.hasher.hash_one(key)) else { return Newer::Here };
        let was_in_step = self.replication.is_filled && !queued.is_partial && !queued.at_backup.contains(&hash);
        // Within the backup's own second, the side that has something wins.
        let is_later = there.modified + if to.is_empty() { SECOND } else { Duration::ZERO } > backup;
        let keeps_old = self.replication.target.keeps_deleted && (to.is_empty() || there.version.is_some());
        match queued.since_restore.contains(&hash) {
            true if there.version.is_some() && there.modified + SECOND > backup => Newer::Both,
            true => Newer::Here,
            false if is_later || (was_in_step && (!keeps_old || there.modified + SECOND > backup)) => Newer::Target,
            false => Newer::Here,
        }
    }

    pub(crate) async fn fetch(&self, backwards: &Pair, progress: &mut Resync) -> Result<(), Failure> {
        let Some(restore) = self.master.last_restore() else { return Ok(()) };
        let (backup, mut queued) = (self.backup_time(backwards, restore).await?, Queued::default());
        let wishes = &Wishes {
            scrutiny: Scrutiny::All,
            removal: Removal::Nothing,
            owed: Some(Vec::new()),
            may_wait: false,
            renews: false,
        };
        let mut walk = backwards.walk("", &progress.after);
        loop {
            let keys = step(&mut walk, progress).await?;
            if keys.is_empty() {
                return Ok(());
            }
            self.read_on(&mut queued, restore).await?;
            let keys = Vec::from_iter(keys.into_iter().map(|listed| (self.newer(&listed, &queued, backup), listed)));
            let fetch = |(newer, listed): (Newer, Histories)| async move {
                let key = listed.key.clone();
                let outcome = match newer {
                    Newer::Target => backwards.sync(&key, Some(listed), wishes).await,
                    Newer::Both
                        if listed
                            .from
                            .last()
                            .is_some_and(|there| listed.to.iter().all(|own| own.etag != there.etag)) =>
                    {
                        Err(CopyError::Impossible(
                            "it was changed here since the restore, so its forgotten versions stay only at the target"
                                .into(),
                        ))
                    }
                    Newer::Both | Newer::Here => Ok(()),
                };
                (key, newer, outcome)
            };
            for (key, newer, outcome) in
                stream::iter(keys).map(fetch).buffer_unordered(KEYS_AT_ONCE).collect::<Vec<_>>().await
            {
                progress.is_blocked |=
                    record(progress, &format!("{key:?}"), outcome)?.is_none() && newer == Newer::Target;
            }
            progress.brought_back += backwards.counts.copied.swap(0, Relaxed);
            self.save(progress, &[]).await?;
        }
    }
}
