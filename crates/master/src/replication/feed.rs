//! The queue of keys that a target may lack. An entry is committed with its change, and stays until the key has been
//! brought there. It has no limit but the drives: a site that is away must not stop writes here.

use std::time::Duration;

use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit::Change;
use crate::sums::Sum;
use crate::{Master, MasterError, Summary, VersionId, keys, record};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Alteration {
    /// This version was made, or its tags or its lock changed.
    Written(Option<VersionId>),
    /// The key lost its current object, or this version.
    Removed(Option<Summary>),
}

#[derive(Serialize, Deserialize)]
pub struct Altered {
    pub time: Timestamp,
    pub key: String,
    pub how: Alteration,
}

pub struct Lag {
    pub waiting: u64,
    /// Of the oldest entry.
    pub age: Duration,
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Standing {
    /// No entry is before this one. The index is slow to pass over those that have been deleted.
    first: u64,
    failure: Option<String>,
}

impl Master {
    pub(crate) fn feed_replication(&self, change: &mut Change, bucket: &str, key: &str, how: Alteration) {
        if let Some(replication) = self.replications.table.get(bucket) {
            let altered = Altered { time: self.seams.clock.now(), key: key.into(), how };
            change.notices.push((replication.queue, record::encode(&altered)));
            change.sums.add(Sum::Notices(replication.queue), 1, None);
        }
    }

    pub fn queue_length(&self, queue: u64) -> u64 {
        self.sums.lock().get(Sum::Notices(queue))
    }

    /// Each with its serial, from `serial` on.
    pub async fn altered_keys(
        &self,
        queue: u64,
        serial: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Altered)>, MasterError> {
        let first = self.replications.standings.lock().get(&queue).map_or(0, |standing| standing.first);
        let (prefix, start) = (keys::notices(queue), keys::notice(queue, serial.max(first)));
        let page = self.catalog.scan(move |view| record::page(view, &prefix, &start, limit)).await?;
        let page = Vec::from_iter(page.into_iter().map(|(key, altered)| (keys::last_number(&key), altered)));
        if let Some(&(found, _)) = page.first().filter(|_| serial <= first) {
            self.replications.standings.lock().entry(queue).or_default().first = found;
        }
        Ok(page)
    }

    pub async fn lag(&self, queue: u64) -> Lag {
        let waiting = self.queue_length(queue);
        let oldest = if waiting == 0 { None } else { self.altered_keys(queue, 0, 1).await.unwrap_or_default().pop() };
        let age = oldest.map(|(_, oldest)| self.seams.clock.now().since(oldest.time)).unwrap_or_default();
        Lag {
            waiting,
            age,
            failure: self.replications.standings.lock().get(&queue).and_then(|own| own.failure.clone()),
        }
    }

    pub fn note_replication(&self, bucket: &str, queue: u64, failure: Option<String>) {
        let mut standings = self.replications.standings.lock();
        match (std::mem::replace(&mut standings.entry(queue).or_default().failure, failure.clone()), failure) {
            (None, Some(failure)) => tracing::warn!("the replication of {bucket} is held up: {failure}"),
            (Some(_), None) => tracing::info!("the replication of {bucket} goes on"),
            _ => {}
        }
    }
}
