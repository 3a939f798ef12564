//! The last hour of requests, and the last day of capacity. They are in memory, and start over with the server.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::meters::Sums;
use super::{Question, Telemetry};
use crate::Admin;

const STEP_SECONDS: u64 = 10;
const SAMPLES: usize = 360;
const CAPACITY_STEP_SECONDS: u64 = 60;
const CAPACITY_SAMPLES: usize = 1440;

/// Each with the second at which it ends.
type Samples = VecDeque<(u64, Sums<u64>)>;

#[derive(Default)]
pub struct History {
    pub samples: Samples,
    /// A second, and the bytes that were used and usable then.
    capacity: VecDeque<(u64, u64, u64)>,
}

#[derive(Serialize, Deserialize)]
pub struct Point {
    pub second: u64,
    /// Each per second.
    pub requests: f64,
    pub failures: f64,
    pub received_bytes: f64,
    pub sent_bytes: f64,
    /// In seconds.
    pub median: Option<f64>,
    pub p99: Option<f64>,
}

/// Of all nodes that are within reach.
#[derive(Serialize, Deserialize)]
pub struct ActivityReport {
    pub points: Vec<Point>,
    pub capacity: Vec<(u64, u64, u64)>,
}

fn push<T>(ring: &mut VecDeque<T>, item: T, most: usize) {
    if ring.len() == most {
        ring.pop_front();
    }
    ring.push_back(item);
}

impl Admin {
    pub async fn keep_history(self: Arc<Self>) {
        let (telemetry, step_millis, mut before) = (&self.telemetry, STEP_SECONDS * 1000, Sums::default());
        loop {
            // On the same beat as the other nodes, so that their samples add up.
            let now = telemetry.clock.now().millis();
            let end = (now + step_millis / 10).next_multiple_of(step_millis);
            tokio::time::sleep(Duration::from_millis(end - now)).await;
            let of_clients = telemetry.meters.read().into_iter().filter(|&(operation, _)| operation != s3::ADMIN);
            let (second, all) =
                (end / 1000, of_clients.fold(Sums::default(), |all: Sums<u64>, (_, sums)| all.plus(&sums)));
            push(&mut telemetry.history.lock().samples, (second, all.minus(&before)), SAMPLES);
            before = all;
            if second % CAPACITY_STEP_SECONDS == 0 || telemetry.history.lock().capacity.len() < 2 {
                let status = self.status().await;
                if status.capacity_bytes > 0 {
                    let sample =
                        (second, status.capacity_bytes.saturating_sub(status.free_bytes), status.capacity_bytes);
                    push(&mut telemetry.history.lock().capacity, sample, CAPACITY_SAMPLES);
                }
            }
        }
    }
}

impl Telemetry {
    pub(crate) async fn activity(&self) -> ActivityReport {
        let (others, mut all) =
            (self.ask_others::<Samples>(|_| Question::History).await, BTreeMap::<u64, Sums<u64>>::new());
        let own = self.history.lock();
        for (second, sums) in others.values().chain([&own.samples]).flatten() {
            all.entry(*second).and_modify(|all| *all = all.plus(sums)).or_insert(*sums);
        }
        let rate = |sum: u64| sum as f64 / STEP_SECONDS as f64;
        let point = |(second, sums): (u64, Sums<u64>)| Point {
            second,
            requests: rate(sums.requests()),
            failures: rate(sums.by_class[3]),
            received_bytes: rate(sums.received_bytes),
            sent_bytes: rate(sums.sent_bytes),
            median: sums.quantile(0.5),
            p99: sums.quantile(0.99),
        };
        ActivityReport { points: all.into_iter().map(point).collect(), capacity: own.capacity.clone().into() }
    }
}
