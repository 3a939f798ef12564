//! Counters that have a limit: each bucket's bytes, and the backlog of each webhook and replication. Only the committer changes them.

use std::collections::BTreeMap;

use catalog::Batch;
use serde::{Deserialize, Serialize};

use crate::{BucketId, MasterError, keys, record};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tally {
    /// Of all versions, and of unfinished uploads.
    Bytes(BucketId),
    Notices(u64),
}

/// What one change adds to each, and what it may not raise it above.
#[derive(Default)]
pub struct Additions(Vec<(Tally, i64, Option<u64>)>);

/// One that is absent is zero.
#[derive(Default)]
pub struct Tallies(BTreeMap<Tally, u64>);

impl Additions {
    pub fn add(&mut self, tally: Tally, amount: i64, limit: Option<u64>) {
        match self.0.iter_mut().find(|(own, ..)| *own == tally) {
            Some((_, sum, own_limit)) => (*sum, *own_limit) = (*sum + amount, own_limit.or(limit)),
            None => self.0.push((tally, amount, limit)),
        }
    }

    /// For what must be finished once it has begun.
    pub fn lift_limits(&mut self) {
        self.0.iter_mut().for_each(|(.., limit)| *limit = None);
    }
}

impl Tallies {
    pub fn new(records: Vec<(Vec<u8>, (Tally, u64))>) -> Self {
        Self(records.into_iter().map(|(_, record)| record).collect())
    }

    pub fn get(&self, tally: Tally) -> u64 {
        self.0.get(&tally).copied().unwrap_or(0)
    }

    pub fn queues_with_backlog(&self) -> Vec<u64> {
        let id = |(tally, _): (&Tally, _)| if let Tally::Notices(id) = tally { Some(*id) } else { None };
        self.0.range(Tally::Notices(0)..).filter_map(id).collect()
    }

    /// Notes in `changed` what `additions` make of these and of it, unless one would pass its limit.
    pub fn admit(&self, changed: &mut Self, additions: &Additions) -> Result<(), MasterError> {
        let sum = |changed: &Self, tally, amount| {
            changed.0.get(&tally).copied().unwrap_or_else(|| self.get(tally)).saturating_add_signed(amount)
        };
        for &(tally, amount, limit) in &additions.0 {
            match (tally, limit.filter(|&limit| amount > 0 && sum(changed, tally, amount) > limit)) {
                (_, None) => {}
                (Tally::Bytes(_), Some(quota)) => return Err(MasterError::OverQuota(quota)),
                (Tally::Notices(_), Some(_)) => return Err(MasterError::Backlog),
            }
        }
        for &(tally, amount, _) in &additions.0 {
            changed.0.insert(tally, sum(changed, tally, amount));
        }
        Ok(())
    }

    pub fn write(&self, batch: &mut Batch) {
        for (tally, &sum) in &self.0 {
            let key = [keys::TALLIES, &record::encode(tally)].concat();
            if sum == 0 { batch.delete(&key) } else { record::put(batch, &key, &(tally, sum)) }
        }
    }

    pub fn update(&mut self, changed: Self) {
        for (tally, sum) in changed.0 {
            if sum == 0 {
                self.0.remove(&tally)
            } else {
                self.0.insert(tally, sum)
            };
        }
    }
}
