//! Counters that have a limit: each bucket's bytes, and the backlog of each webhook and replication. Only the committer changes them.

use std::collections::BTreeMap;

use catalog::Batch;
use serde::{Deserialize, Serialize};

use crate::{BucketId, MasterError, keys, record};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sum {
    /// Of all versions, and of unfinished uploads.
    Bytes(BucketId),
    Notices(u64),
}

/// What one change adds to each, and what it may not raise it above.
#[derive(Default)]
pub struct Additions(Vec<(Sum, i64, Option<u64>)>);

/// One that is absent is zero.
#[derive(Default)]
pub struct Sums(BTreeMap<Sum, u64>);

impl Additions {
    pub fn add(&mut self, sum: Sum, amount: i64, limit: Option<u64>) {
        match self.0.iter_mut().find(|(own, ..)| *own == sum) {
            Some((_, value, own_limit)) => (*value, *own_limit) = (*value + amount, own_limit.or(limit)),
            None => self.0.push((sum, amount, limit)),
        }
    }

    /// For what must be finished once it has begun.
    pub fn lift_limits(&mut self) {
        self.0.iter_mut().for_each(|(.., limit)| *limit = None);
    }
}

impl Sums {
    pub fn new(records: Vec<(Vec<u8>, (Sum, u64))>) -> Self {
        Self(records.into_iter().map(|(_, record)| record).collect())
    }

    pub fn get(&self, sum: Sum) -> u64 {
        self.0.get(&sum).copied().unwrap_or(0)
    }

    pub fn queues_with_backlog(&self) -> Vec<u64> {
        let id = |(sum, _): (&Sum, _)| if let Sum::Notices(id) = sum { Some(*id) } else { None };
        self.0.range(Sum::Notices(0)..).filter_map(id).collect()
    }

    /// Notes in `changed` what `additions` make of these and of it, unless one would pass its limit.
    pub fn admit(&self, changed: &mut Self, additions: &Additions) -> Result<(), MasterError> {
        let value = |changed: &Self, sum, amount| {
            changed.0.get(&sum).copied().unwrap_or_else(|| self.get(sum)).saturating_add_signed(amount)
        };
        for &(sum, amount, limit) in &additions.0 {
            match (sum, limit.filter(|&limit| amount > 0 && value(changed, sum, amount) > limit)) {
                (_, None) => {}
                (Sum::Bytes(_), Some(quota)) => return Err(MasterError::OverQuota(quota)),
                (Sum::Notices(_), Some(_)) => return Err(MasterError::Backlog),
            }
        }
        for &(sum, amount, _) in &additions.0 {
            changed.0.insert(sum, value(changed, sum, amount));
        }
        Ok(())
    }

    pub fn write(&self, batch: &mut Batch) {
        for (sum, &value) in &self.0 {
            let key = [keys::SUMS, &record::encode(sum)].concat();
            if value == 0 { batch.delete(&key) } else { record::put(batch, &key, &(sum, value)) }
        }
    }

    pub fn update(&mut self, changed: Self) {
        for (sum, value) in changed.0 {
            if value == 0 {
                self.0.remove(&sum)
            } else {
                self.0.insert(sum, value)
            };
        }
    }
}
