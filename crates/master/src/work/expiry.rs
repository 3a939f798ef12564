//! Emptying the trash: of what has had its time, and of the oldest when space is short.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chunks::WriteError;
use drive::DriveId;
use erasure::Protection;
use serde_bytes::ByteBuf;
use tokio::time::{Instant, sleep};

use super::{TICK, Worker};
use crate::commit::Change;
use crate::plan::{Fleet, Placement};
use crate::{Bucket, BucketId, Duty, Master, MasterError, keys, record};

const LONGEST_BETWEEN_SCANS: Duration = Duration::from_secs(60);
/// A write waits for room while some is on its way, and gives up when nothing has happened for this long.
const HOPE: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(30);
/// The catalog is shrunk when this many objects have been purged, and they outnumber those that are left.
const PURGED_BEFORE_SHRINKING: u64 = 1000;

impl Master {
    pub(crate) async fn place_or_make_room(
        &self,
        protection: Protection,
        usable: Option<&[DriveId]>,
    ) -> Result<Placement, WriteError> {
        let began = Instant::now();
        loop {
            let placed = self.place(protection, usable);
            let last_reclaimed = *self.work.last_reclaimed.lock();
            let is_under_way = last_reclaimed.is_some_and(|at| at.elapsed() < HOPE);
            let may_begin =
                || began.elapsed() < HOPE && (self.would_gain_from_purging(&self.fleet()) || self.is_reclaiming());
            if placed != Err(WriteError::Full) || began.elapsed() > PATIENCE || !(is_under_way || may_begin()) {
                return placed;
            }
            sleep(TICK / 5).await;
        }
    }

    fn would_gain_from_purging(&self, fleet: &Fleet) -> bool {
        let has_trash = self.totals.lock().trash_objects > 0;
        has_trash && self.work.may_delete() && fleet.can_reclaim(&self.census.read())
    }

    /// Whether space is on its way back without any more trash being purged.
    fn is_reclaiming(&self) -> bool {
        let fleet = self.fleet();
        self.leases.lock().has_news()
            || fleet.orders(&self.census.read()).iter().any(|order| order.rank.duty == Duty::Collection)
            || self.work.has_deletable_garbage()
    }

    /// The oldest hidden name of each bucket that has any.
    async fn trash_heads(&self) -> Result<Vec<(BucketId, Vec<u8>)>, MasterError> {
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

    /// Purges about `wanted` bytes, in the order of deletion across all buckets.
    async fn purge_oldest(&self, wanted: u64) -> Result<(), MasterError> {
        let (mut objects, mut bytes) = (0, 0);
        while bytes < wanted {
            let mut heads = self.trash_heads().await?;
            heads.sort_by_key(|(_, hidden)| keys::deletion(hidden).0);
            let Some(&(bucket, _)) = heads.first() else { break };
            let runner_up = heads.get(1).map_or(u64::MAX, |(_, hidden)| keys::deletion(hidden).0);
            // No more objects than the sizes so far call for, and at first only one.
            let count = ((wanted - bytes) / (bytes / objects.max(1)).max(1)).clamp(1, objects.max(1));
            let oldest = self.oldest_trash(bucket, Vec::new()).await?.into_iter().map(|(hidden, _)| hidden);
            let oldest = oldest.take_while(|hidden| keys::deletion(hidden).0 < runner_up).take(count as usize);
            let purged = self.purge(bucket, oldest.collect()).await?;
            (objects, bytes) = (objects + purged.0, bytes + purged.1);
        }
        tracing::warn!(
            "space is short: purged the oldest trash early, {objects} objects of {}",
            bytesize::ByteSize(bytes)
        );
        self.begin_epoch();
        Ok(())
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
            let fleet = master.fleet();
            rounds_short = if fleet.is_short_of_space() { rounds_short } else { 0 };
            // Freed space shows only at a drive's next probe. Reclaiming that has stalled is not waited for.
            let quiet_for = master.work.last_reclaimed.lock().map_or(HOPE, |at| at.elapsed());
            let has_settled = quiet_for >= HOPE / 2 || (quiet_for > TICK && !master.is_reclaiming());
            if fleet.is_short_of_space() && has_settled && master.would_gain_from_purging(&fleet) {
                let capacity: u64 =
                    fleet.sets.values().flat_map(|set| set.open()).map(|d| d.used_bytes + d.room_bytes).sum();
                let wanted = (capacity / 20).clamp(1 << 20, 1 << 30) << rounds_short.min(10);
                rounds_short += u32::from(master.purge_oldest(wanted).await.is_ok());
            }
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
