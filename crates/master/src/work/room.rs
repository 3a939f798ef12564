//! When space is short: purging the oldest trash early, and having writes wait for what that frees.

use std::time::Duration;

use chunks::WriteError;
use drive::DriveId;
use erasure::Protection;
use tokio::time::{Instant, sleep};

use super::TICK;
use crate::plan::{Fleet, Placement};
use crate::{Duty, Master, MasterError, keys};

/// A write waits for room while some is on its way, and gives up when nothing has happened for this long.
const HOPE: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(30);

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
    pub(super) fn is_reclaiming(&self) -> bool {
        let fleet = self.fleet();
        self.leases.lock().has_news()
            || fleet.orders(&self.census.read()).iter().any(|order| order.rank.duty == Duty::Collection)
            || self.work.has_deletable_garbage()
    }

    /// Purges twice as much in each round that the shortage lasts.
    pub(super) async fn make_room_if_short(&self, rounds_short: &mut u32) {
        let fleet = self.fleet();
        *rounds_short = if fleet.is_short_of_space() { *rounds_short } else { 0 };
        // Freed space shows only at a drive's next probe. Reclaiming that has stalled is not waited for.
        let quiet_for = self.work.last_reclaimed.lock().map_or(HOPE, |at| at.elapsed());
        let has_settled = quiet_for >= HOPE / 2 || (quiet_for > TICK && !self.is_reclaiming());
        if fleet.is_short_of_space() && has_settled && self.would_gain_from_purging(&fleet) {
            let capacity: u64 =
                fleet.sets.values().flat_map(|set| set.open()).map(|d| d.used_bytes + d.room_bytes).sum();
            let wanted = (capacity / 20).clamp(1 << 20, 1 << 30) << (*rounds_short).min(10);
            *rounds_short += u32::from(self.purge_oldest(wanted).await.is_ok());
        }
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
}
