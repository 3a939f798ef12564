//! Emptying the trash of what has had its time.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::time::{Instant, sleep};

use super::{TICK, Worker};
use crate::commit::Change;
use crate::{Bucket, BucketId, Duty, Master, MasterError, keys, record};

const LONGEST_BETWEEN_SCANS: Duration = Duration::from_secs(60);
/// The catalog is shrunk when this many objects have been purged, and they outnumber those that are left.
const PURGED_BEFORE_SHRINKING: u64 = 1000;

impl Master {
    /// The oldest hidden name of each bucket that has any.
    pub(super) async fn trash_heads(&self) -> Result<Vec<(BucketId, Vec<u8>)>, MasterError> {
        let read = |view: &dyn catalog::View| {
            let (mut heads, mut start) = (Vec::new(), Vec::new());
            while let Some((key, hidden)) = record::page::<ByteBuf>(view, keys::TRASH_QUEUE, &start, 1)?.pop() {
                let bucket = BucketId(keys::first_number(&key));
                start = keys::after(&keys::trash_queue(bucket));
                heads.push((bucket, hidden.into_vec()));
            }
            Ok(heads)
        };
        Ok(self.catalog.scan(read).await?)
    }

    /// Returns how soon the next scan is due.
    async fn purge_expired(&self) -> Result<Duration, MasterError> {
        let default = self.settings().trash_keep;
        let deleted = self.catalog.scan(|view| record::all::<Bucket>(view, keys::DELETED_BUCKETS)).await?;
        let live = self.buckets_by_id();
        let buckets = live.values().map(|bucket| &**bucket).chain(deleted.iter().map(|(_, bucket)| bucket));
        let keeps: HashMap<BucketId, Duration> =
            buckets.filter_map(|bucket| Some((bucket.id, *bucket.attributes.trash_keep()?))).collect();
        // Whatever is deleted from now on expires no sooner than this.
        let mut due_in = keeps.values().fold(default.min(LONGEST_BETWEEN_SCANS), |soonest, keep| soonest.min(*keep));
        let heads = self.trash_heads().await?;
        for (bucket, head) in &heads {
            let keep = keeps.get(bucket).copied().unwrap_or(default);
            let left = |hidden: &[u8]| keep.saturating_sub(self.seams.clock.now().since(keys::deletion(hidden).1));
            let (mut start, mut next) = (Vec::new(), Some(left(head)));
            while next == Some(Duration::ZERO) && !self.work.is_stopped(Duty::Collection) {
                let mut page = self.oldest_trash(*bucket, start).await?;
                let kept = page.split_off(page.iter().take_while(|(hidden, _)| left(hidden).is_zero()).count());
                next = kept.first().map(|(hidden, _)| left(hidden)).or(page.last().map(|_| Duration::ZERO));
                start = page.last().map(|(_, after)| after.clone()).unwrap_or_default();
                self.purge(*bucket, page.into_iter().map(|(hidden, _)| hidden).collect()).await?;
            }
            due_in = due_in.min(next.unwrap_or(due_in));
        }
        // A deleted bucket is remembered only for its trash.
        let mut change = Change::default();
        deleted
            .iter()
            .filter(|(_, bucket)| heads.iter().all(|(id, _)| *id != bucket.id))
            .for_each(|(key, _)| change.batch.delete(key));
        if change.batch.size_bytes() > 0 {
            self.commit(change).await?;
        }
        Ok(due_in)
    }

    async fn shrink_catalog_if_due(&self) -> Result<(), MasterError> {
        let (purged, totals) = (self.work.purged.load(Relaxed), *self.totals.lock());
        if purged >= PURGED_BEFORE_SHRINKING.max((totals.objects + totals.trash_objects) as u64)
            && !self.is_reclaiming()
        {
            self.catalog.shrink().await?;
            self.work.purged.fetch_sub(purged, Relaxed);
        }
        Ok(())
    }
}

impl Worker {
    pub(super) async fn expire(self) {
        let master = &self.master;
        let (mut scan_due, mut revision, mut rounds_short) = (Instant::now(), 0, 0u32);
        loop {
            sleep(TICK).await;
            if master.check_writable().is_err() || master.work.is_stopped(Duty::Collection) {
                continue;
            }
            master.make_room_if_short(&mut rounds_short).await;
            let current = master.work.revision.load(Relaxed);
            if std::mem::replace(&mut revision, current) != current || scan_due <= Instant::now() {
                let _ = master.abort_abandoned_uploads().await;
                let _ = master.forget_old_tokens().await;
                let due_in = master.purge_expired().await.unwrap_or(TICK);
                scan_due = Instant::now() + due_in.min(master.settings().upload_keep).min(master.calendar().day / 4);
            }
            let _ = master.shrink_catalog_if_due().await;
        }
    }
}
