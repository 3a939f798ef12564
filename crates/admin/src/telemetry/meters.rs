//! Counting requests, by operation.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use s3::Measure;
use serde::{Deserialize, Serialize};

/// In seconds. One more bucket takes the rest.
pub const BOUNDS: [f64; 15] =
    [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];
pub const CLASSES: [&str; 4] = ["2xx", "3xx", "4xx", "5xx"];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sums<T> {
    pub by_class: [T; CLASSES.len()],
    pub by_time: [T; BOUNDS.len() + 1],
    pub microseconds: T,
    pub received_bytes: T,
    pub sent_bytes: T,
}

pub struct Meters(BTreeMap<&'static str, Sums<AtomicU64>>);

impl Default for Meters {
    fn default() -> Self {
        Self(s3::measured_operations().map(|operation| (operation, Sums::default())).collect())
    }
}

impl<T> Sums<T> {
    fn join<U, V>(&self, other: &Sums<U>, join: impl Fn(&T, &U) -> V) -> Sums<V> {
        Sums {
            by_class: std::array::from_fn(|at| join(&self.by_class[at], &other.by_class[at])),
            by_time: std::array::from_fn(|at| join(&self.by_time[at], &other.by_time[at])),
            microseconds: join(&self.microseconds, &other.microseconds),
            received_bytes: join(&self.received_bytes, &other.received_bytes),
            sent_bytes: join(&self.sent_bytes, &other.sent_bytes),
        }
    }
}

impl Sums<u64> {
    pub fn plus(&self, other: &Self) -> Self {
        self.join(other, |own, other| own + other)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.join(other, |own, other| own - other)
    }

    pub fn requests(&self) -> u64 {
        self.by_time.iter().sum()
    }

    /// In seconds, as if times were spread evenly within each bucket.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = self.requests() as f64 * share;
        for (at, &count) in self.by_time.iter().enumerate().filter(|&(_, &count)| count > 0) {
            if rank <= count as f64 {
                let low = at.checked_sub(1).map_or(0.0, |below| BOUNDS[below]);
                return Some(low + (BOUNDS.get(at).unwrap_or(&low) - low) * rank / count as f64);
            }
            rank -= count as f64;
        }
        None
    }
}

impl Meters {
    pub fn add(&self, Measure { operation, status, received_bytes, sent_bytes, elapsed }: Measure) {
        let Some(sums) = self.0.get(operation) else { return };
        sums.by_class[usize::from(status / 100).clamp(2, 5) - 2].fetch_add(1, Relaxed);
        sums.by_time[BOUNDS.partition_point(|&bound| bound < elapsed.as_secs_f64())].fetch_add(1, Relaxed);
        sums.microseconds.fetch_add(elapsed.as_micros() as u64, Relaxed);
        sums.received_bytes.fetch_add(received_bytes, Relaxed);
        sums.sent_bytes.fetch_add(sent_bytes, Relaxed);
    }

    pub fn read(&self) -> Vec<(&'static str, Sums<u64>)> {
        self.0.iter().map(|(&operation, sums)| (operation, sums.join(sums, |own, _| own.load(Relaxed)))).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn quantiles_lie_in_the_buckets_of_their_requests() {
        let meters = Meters::default();
        for milliseconds in [3; 98].into_iter().chain([700, 99_000]) {
            let elapsed = Duration::from_millis(milliseconds);
            meters.add(Measure { operation: "GetObject", status: 200, received_bytes: 0, sent_bytes: 0, elapsed });
        }
        let sums = meters.read().iter().fold(Sums::default(), |all: Sums<u64>, (_, sums)| all.plus(sums));
        assert!((0.0025..=0.005).contains(&sums.quantile(0.5).unwrap()));
        assert_eq!([sums.quantile(0.99), sums.quantile(1.0)], [Some(1.0), Some(60.0)]);
        assert_eq!(Sums::<u64>::default().quantile(0.5), None);
    }
}
