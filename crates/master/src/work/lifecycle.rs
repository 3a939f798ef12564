//! Going through each bucket that has lifecycle rules: once a day, and when its rules have changed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{TICK, Worker};
use crate::commit::Change;
use crate::namespace::{BY_LIFECYCLE, Newer, latest_serial, list_versions, reach};
use crate::{Author, Bucket, Calendar, Deletion, Duty, ListQuery, Listed, Master, MasterError, Object, keys, record};

const PAGE_VERSIONS: usize = 256;
/// Parts and extents. A page ends early at this many, which keeps its commit short.
const PAGE_PIECES: usize = 1024;
/// A sweep that finds nothing stores its place after this many pages.
const PAGES_BETWEEN_SAVES: usize = 256;
const REST: Duration = Duration::from_millis(2);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Sweep {
    /// The day on which it began, and the rules' digest. With others, a new one is due.
    occasion: (u64, [u8; 16]),
    is_done: bool,
    /// The last key, and the serial of its last version.
    after: Option<(String, u64)>,
    newer: Newer,
}

impl Master {
    /// What is due in the next page, and the sweep after it.
    async fn plan_sweep(&self, bucket: &Bucket, sweep: &Sweep) -> Result<(Vec<Deletion>, Sweep), MasterError> {
        let (id, rules) = (bucket.id, bucket.attributes.lifecycle().map_or(&[][..], Vec::as_slice));
        let (after, below) = sweep.after.clone().unzip();
        let prefix = reach(rules).unwrap_or_default().into();
        let query = ListQuery { prefix, after, limit: PAGE_VERSIONS + 1, ..ListQuery::default() };
        let read = move |view: &dyn catalog::View| {
            let latest = query.after.as_ref().map(|key| latest_serial(view, id, key)).transpose()?.flatten();
            Ok((list_versions::<Object>(view, id, &query, below.unwrap_or(0))?, latest))
        };
        let ((page, latest), now) = (self.catalog.scan(read).await?, self.seams.clock.now());
        let mut pieces = 0;
        let fits = |(_, Listed { version, .. }): &&(String, Listed<Object>)| {
            let had_room = pieces < PAGE_PIECES;
            pieces += version.parts as usize + version.extents.len();
            had_room
        };
        let count = page.entries.iter().take(PAGE_VERSIONS).take_while(fits).count();
        let mut next =
            Sweep { newer: sweep.newer.resume(latest, now), is_done: count == page.entries.len(), ..sweep.clone() };
        let due = self.calendar().due(rules, (&page.entries, count), &mut next.newer, now);
        let last = page.entries[..count].last();
        next.after = last.map(|(key, listed)| (key.clone(), listed.version.summary.version.serial));
        Ok((due, next))
    }

    /// Stops early if the bucket changes. The next look goes on from there.
    async fn sweep(&self, bucket: &Arc<Bucket>, mut sweep: Sweep) -> Result<(), MasterError> {
        for pages in 1.. {
            let (mut due, mut next) = self.plan_sweep(bucket, &sweep).await?;
            let mut change = Change::default();
            if !due.is_empty() {
                // Only what is still due under the keys' locks is deleted.
                let locked = std::mem::take(&mut due);
                change = self.lock_keys(&bucket.name, &locked).await?;
                (due, next) = self.plan_sweep(bucket, &sweep).await?;
                due.retain(|deletion| locked.iter().any(|locked| locked.key == deletion.key));
            }
            let is_as_it_was = self.buckets.read().get(&bucket.name).is_some_and(|now| Arc::ptr_eq(now, bucket));
            if !is_as_it_was || self.work.is_stopped(Duty::Collection) {
                return Err(MasterError::Changed);
            }
            self.delete_all(&mut change, bucket, &due, BY_LIFECYCLE, &Author::default()).await?;
            sweep = next;
            if sweep.is_done || !due.is_empty() || pages % PAGES_BETWEEN_SAVES == 0 {
                change.put(&keys::sweep(bucket.id), &sweep);
                self.commit(change).await?;
            }
            if sweep.is_done {
                break;
            }
            sleep(REST).await;
        }
        Ok(())
    }

    async fn sweep_if_due(&self, bucket: &Arc<Bucket>, day: u64) -> Result<(), MasterError> {
        let Some(rules) = bucket.attributes.lifecycle() else { return Ok(()) };
        let (key, occasion) = (keys::sweep(bucket.id), (day, md5_many::md5(&record::encode(rules))));
        let last = self.catalog.look_up(move |view| record::get::<Sweep>(view, &key)).await?.unwrap_or_default();
        if !last.is_done && last.occasion.1 == occasion.1 {
            self.sweep(bucket, last.clone()).await?;
        }
        if last.occasion == occasion {
            Ok(())
        } else {
            self.sweep(bucket, Sweep { occasion, ..Sweep::default() }).await
        }
    }

    pub(crate) fn calendar(&self) -> Calendar {
        Calendar { day: self.settings().lifecycle_day }
    }
}

impl Worker {
    pub(super) async fn apply_lifecycle_rules(self) {
        let (master, mut done) = (&self.master, None);
        loop {
            sleep(TICK).await;
            let occasion = (master.calendar().day_of(master.seams.clock.now()), master.revision.load(Relaxed));
            if done == Some(occasion) || master.check_writable().is_err() || master.work.is_stopped(Duty::Collection) {
                continue;
            }
            done = Some(occasion);
            let has_rules =
                |bucket: &&Arc<Bucket>| bucket.attributes.lifecycle().is_some_and(|rules| reach(rules).is_some());
            let buckets: Vec<_> = master.buckets.read().values().filter(has_rules).cloned().collect();
            for bucket in buckets {
                if master.sweep_if_due(&bucket, occasion.0).await.is_err() {
                    done = None;
                }
            }
        }
    }
}
