//! Carrying out the plan: which chunk gets the next task, within the caps on work in flight.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drive::{ChunkId, DriveId};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::board::Claim;
use super::tasks::TaskError;
use super::{TICK, Worker};
use crate::ledger::{ChunkRecord, Standing, Tally};
use crate::plan::{Fleet, Order};
use crate::{Duty, MasterError, keys, record};

const MOST_TASKS: usize = 4;
const MOST_TASKS_ON_A_DRIVE: usize = 2;
/// A rebalance has no hurry, and its next move depends on the last.
const MOST_REBALANCING: usize = 1;
const CANDIDATES: usize = 32;
const MOST_SETBACKS: usize = 4096;
const LONGEST_SETBACK: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Schedule {
    tasks: JoinSet<(ChunkId, Result<(), TaskError>)>,
    running: HashMap<ChunkId, (Duty, Vec<DriveId>)>,
    /// When a chunk that failed may be tried again, and how long it last had to wait.
    setbacks: HashMap<ChunkId, (Instant, Duration)>,
    /// The key from which each group's next candidates are read, so that those that fail do not hide the rest.
    cursors: HashMap<u64, Vec<u8>>,
}

impl Schedule {
    fn has_room(&self, duty: Duty, drives: &[DriveId]) -> bool {
        let on = |drive| self.running.values().filter(|(_, drives)| drives.contains(drive)).count();
        let alike = self.running.values().filter(|(running, _)| *running == duty).count();
        self.running.len() < MOST_TASKS
            && drives.iter().all(|drive| on(drive) < MOST_TASKS_ON_A_DRIVE)
            && (duty != Duty::Rebalance || alike < MOST_REBALANCING)
    }

    fn is_due(&self, chunk: ChunkId) -> bool {
        !self.running.contains_key(&chunk) && self.setbacks.get(&chunk).is_none_or(|(due, _)| *due <= Instant::now())
    }

    fn finish(&mut self, chunk: ChunkId, outcome: Result<(), TaskError>) {
        let (duty, last) = (self.running.remove(&chunk).map(|(duty, _)| duty), self.setbacks.remove(&chunk));
        let Err(error) = outcome else { return };
        if let Some(duty) = duty.filter(|_| error.is_fault()) {
            tracing::warn!("{duty} of chunk {chunk} failed: {error}");
        }
        if self.setbacks.len() >= MOST_SETBACKS {
            self.setbacks.clear();
        }
        let wait = last.filter(|_| error.is_fault()).map_or(TICK * 2, |(_, wait)| (wait * 2).min(LONGEST_SETBACK));
        self.setbacks.insert(chunk, (Instant::now() + wait, wait));
    }
}

impl Worker {
    pub(super) async fn schedule(self) {
        let (master, mut schedule) = (&self.master, Schedule::default());
        let (mut changes, mut revision) = (master.drives.changes(), 0);
        loop {
            let current = master.work.revision.load(Relaxed);
            if std::mem::replace(&mut revision, current) != current || changes.has_changed().unwrap_or(false) {
                changes.mark_unchanged();
                schedule.setbacks.clear();
            }
            if master.catalog.is_writable() {
                // What cannot be read or committed now is tried again at the next tick.
                let _ = self.fill(&mut schedule).await;
                let _ = master.finish_drains().await;
            }
            tokio::select! {
                Some(done) = schedule.tasks.join_next() => match done {
                    Ok((chunk, outcome)) => schedule.finish(chunk, outcome),
                    Err(panic) => {
                        tracing::error!("a background task failed: {panic}");
                        schedule.running.retain(|&chunk, _| master.work.is_working_on(chunk));
                        tokio::time::sleep(TICK * 10).await;
                    }
                },
                () = tokio::time::sleep(TICK / 2) => {}
            }
        }
    }

    /// The orders, with those first that are for a chunk which a client has just had to read around.
    async fn plan(&self, fleet: &Fleet) -> Result<Vec<(Order, Option<ChunkId>)>, MasterError> {
        let master = &self.master;
        let mut orders: Vec<_> = fleet.orders(&master.census.read()).into_iter().map(|order| (order, None)).collect();
        let mut read_around = std::mem::take(&mut master.leases.lock().read_around);
        if orders.first().is_some_and(|(order, _)| order.rank.duty == Duty::Repair) {
            let records = master.chunk_records(read_around.iter().copied()).await?;
            read_around.clear();
            for record in records.into_values().flatten() {
                let order = Tally::of(&record).and_then(|tally| fleet.order_for(tally.group.id(), &tally, false));
                if let Some(mut order) = order.filter(|order| order.rank.duty == Duty::Repair) {
                    order.rank.blocks_client = Reverse(true);
                    orders.push((order, Some(record.chunk.id)));
                    read_around.insert(record.chunk.id);
                }
            }
            master.leases.lock().read_around.append(&mut read_around);
            orders.sort_by_key(|(order, _)| order.rank);
        }
        Ok(orders)
    }

    async fn fill(&self, schedule: &mut Schedule) -> Result<(), MasterError> {
        let (master, fleet) = (&self.master, self.master.fleet());
        let orders = self.plan(&fleet).await?;
        schedule.cursors.retain(|&group, _| orders.iter().any(|(order, _)| order.group == group));
        for (order, chunk) in orders.iter().filter(|(order, _)| !master.work.is_stopped(order.rank.duty)) {
            let holders =
                master.census.read().group(order.group).map(|tally| tally.group.holders.clone()).unwrap_or_default();
            let has_room = |schedule: &Schedule| schedule.has_room(order.rank.duty, &holders);
            if !has_room(schedule) {
                continue;
            }
            let candidates = match chunk {
                Some(chunk) => vec![*chunk],
                None => self.candidates(schedule, order.group).await?,
            };
            for chunk in candidates {
                if has_room(schedule)
                    && schedule.is_due(chunk)
                    && let Some(claim) = Claim::take(master, chunk, order.rank.duty)
                {
                    let (worker, order) = (self.clone(), *order);
                    schedule.running.insert(chunk, (order.rank.duty, holders.clone()));
                    schedule.tasks.spawn(async move { (chunk, worker.carry_out(chunk, order, claim).await) });
                }
            }
        }
        // A drain that only waits for readers or writers to finish is not stuck.
        let is_leaving =
            |set, drive| fleet.sets.get(&set).and_then(|set| set.member(drive)).is_some_and(|drive| drive.is_leaving);
        let is_draining = master.census.read().tallies().any(|Tally { group, .. }| {
            group.standing != Standing::Leased && group.sources().any(|&drive| is_leaving(group.set, drive))
        });
        for duty in [Duty::Repair, Duty::Collection, Duty::Drain, Duty::Rebalance] {
            let has_work =
                orders.iter().any(|(order, _)| order.rank.duty == duty) || (duty == Duty::Drain && is_draining);
            let is_queued =
                schedule.running.values().any(|(running, _)| *running != duty) && !matches!(duty, Duty::Repair);
            master.work.note_stuck(duty, has_work && !is_queued && !master.work.is_stopped(duty));
        }
        Ok(())
    }

    async fn candidates(&self, schedule: &mut Schedule, group: u64) -> Result<Vec<ChunkId>, MasterError> {
        let start = schedule.cursors.remove(&group).unwrap_or_default();
        let read =
            move |view: &dyn catalog::View| record::page::<()>(view, &keys::group_chunks(group), &start, CANDIDATES);
        let page = self.master.catalog.scan(read).await?;
        let due = page.iter().find(|(key, ())| schedule.is_due(ChunkId(keys::last_number(key))));
        let next =
            due.map(|(key, ())| key.clone()).or_else(|| page.get(CANDIDATES - 1).map(|(key, ())| keys::next(key)));
        schedule.cursors.extend(next.map(|next| (group, next)));
        Ok(page.iter().map(|(key, ())| ChunkId(keys::last_number(key))).collect())
    }

    pub(super) async fn record_of(&self, chunk: ChunkId) -> Result<ChunkRecord, TaskError> {
        self.master.chunk_record(chunk).await?.ok_or(TaskError::Outdated)
    }
}
