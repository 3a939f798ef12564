//! Holding background work back: for clients, and under `repair.rate`.

use std::time::Duration;

use async_trait::async_trait;
use chunks::{ChunkStore, Pace, ReworkError};
use tokio::time::Instant;

use super::{TICK, Worker};
use crate::Duty;

/// While clients are busy, all background work together runs for one part of the time and rests for this many.
const RESTS_FOR_CLIENTS: u32 = 9;
const BUSY_TRANSFERS_PER_SECOND: f64 = 100.0;

pub struct Pacer<'a> {
    worker: &'a Worker,
    duty: Duty,
    step_began: Instant,
    traffic: Traffic,
}

/// How many transfers a gateway's clients had begun at that instant.
pub struct Traffic(usize, Instant);

impl Traffic {
    pub fn of(chunks: &ChunkStore) -> Self {
        Self(chunks.traffic().0, Instant::now())
    }

    /// Since the last call.
    pub fn is_heavy(&mut self, chunks: &ChunkStore) -> bool {
        let Self(before, at) = std::mem::replace(self, Self::of(chunks));
        chunks.traffic().1 > 0 || (self.0 - before) as f64 > BUSY_TRANSFERS_PER_SECOND * at.elapsed().as_secs_f64()
    }
}

impl<'a> Pacer<'a> {
    pub fn new(worker: &'a Worker, duty: Duty) -> Self {
        Self { worker, duty, step_began: Instant::now(), traffic: Traffic::of(&worker.errands.chunks) }
    }

    fn rate_limit(&self, bytes: usize) -> Option<Instant> {
        let master = &self.worker.master;
        let rate = master.settings().repair_rate.filter(|_| !matches!(self.duty, Duty::Scrub | Duty::Collection));
        let mut due = master.work.repair_due.lock();
        if let Some(rate) = rate {
            let from = due.unwrap_or(self.step_began).max(self.step_began);
            *due = Some(from + Duration::from_secs_f64(bytes as f64 / rate as f64));
        }
        rate.and(*due)
    }
}

#[async_trait]
impl Pace for Pacer<'_> {
    async fn step(&mut self, bytes: usize) -> Result<(), ReworkError> {
        let master = &*self.worker.master;
        let are_clients_busy = self.traffic.is_heavy(&self.worker.errands.chunks) || master.gateways.are_busy();
        let rests = match self.duty {
            // Clients may be waiting for the space.
            Duty::Collection if master.fleet().is_short_of_space() => {
                master.work.note_reclaimed();
                0
            }
            _ if are_clients_busy => (RESTS_FOR_CLIENTS + 1) * master.work.tasks().max(1) as u32 - 1,
            Duty::Scrub | Duty::Rebalance => 1,
            _ => 0,
        };
        let rested = Instant::now() + (self.step_began.elapsed() * rests).min(TICK * 4);
        let (rate, mut limit) = (master.settings().repair_rate, self.rate_limit(bytes));
        loop {
            if master.work.is_stopped(self.duty) {
                return Err(ReworkError::Paused);
            }
            if master.settings().repair_rate != rate {
                (limit, *master.work.repair_due.lock()) = (None, None);
            }
            let until = limit.unwrap_or(rested).max(rested);
            if until <= Instant::now() {
                self.step_began = Instant::now();
                return Ok(());
            }
            tokio::time::sleep_until(until.min(Instant::now() + TICK)).await;
        }
    }
}
