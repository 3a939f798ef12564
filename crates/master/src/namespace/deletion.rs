//! Deleting keys and versions, many in one commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::history::History;
use super::{Author, Bucket, Conditions, Event, Summary, VersionId};
use crate::commit::Change;
use crate::{Master, MasterError};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Deletion {
    pub key: String,
    pub version: Option<VersionId>,
    pub when: Conditions,
    pub bypasses_governance: bool,
}

/// The delete marker that was made or removed, if any. What is absent counts as deleted.
pub type Deleted = Result<Option<VersionId>, MasterError>;

/// What the events of a deletion are called: when something is removed, and when a marker is made.
pub type Events = [Event; 2];

pub const BY_CLIENT: Events = [Event::Deleted, Event::Marked];
pub const BY_LIFECYCLE: Events = [Event::Expired, Event::MarkedExpired];

impl Master {
    /// Announces that a key has lost its current object.
    pub(super) fn announce_deletion(
        &self,
        change: &mut Change,
        (bucket, key): (&Bucket, &str),
        marker: Option<Summary>,
        events: Events,
        by: &Author,
    ) {
        self.announce(change, (bucket, key), events[usize::from(marker.is_some())], marker.as_ref(), by);
    }

    /// The change holds write locks on the keys.
    pub(crate) async fn delete_all(
        &self,
        change: &mut Change,
        bucket: &Bucket,
        deletions: &[Deletion],
        events: Events,
        by: &Author,
    ) -> Result<Vec<Deleted>, MasterError> {
        let (mut outcomes, mut by_key) = (vec![Ok(None); deletions.len()], BTreeMap::<&str, Vec<_>>::new());
        for (deletion, outcome) in deletions.iter().zip(&mut outcomes) {
            match self.snapshots.check_key(bucket.id, &bucket.name, &deletion.key) {
                Ok(()) => by_key.entry(&deletion.key).or_default().push((deletion, outcome)),
                Err(refusal) => *outcome = Err(refusal),
            }
        }
        for (key, mut asked) in by_key {
            let mut history = History::open(self, bucket, key).await?;
            for (deletion, outcome) in &mut asked {
                let Some(id) = deletion.version else { continue };
                let Some(object) = history.find(id).await? else { continue };
                let summary = object.summary;
                let mut removed = deletion.when.check(Some(&object));
                if removed.is_ok() {
                    removed = history.remove(change, object, deletion.bypasses_governance).await;
                }
                match removed {
                    Ok(()) => self.announce(change, (bucket, key), events[0], Some(&summary), by),
                    Err(MasterError::Write(failure)) => return Err(failure.into()),
                    Err(_) => {}
                }
                **outcome = removed.map(|()| summary.is_marker.then_some(id));
            }
            if asked.iter().any(|(deletion, _)| deletion.version.is_some()) {
                history.settle(change).await?;
            }
            asked.retain(|(deletion, _)| deletion.version.is_none());
            let has_conditions = asked.iter().any(|(deletion, _)| !deletion.when.is_empty());
            let is_marked = has_conditions && history.current.is_none() && history.newest_older().await?.is_some();
            asked.retain_mut(|(deletion, outcome)| {
                **outcome = match history.object() {
                    None if deletion.when.is_empty() => return bucket.is_versioned(),
                    None if is_marked => Err(MasterError::PreconditionFailed),
                    None => return false,
                    current => deletion.when.check(current).map(|()| None),
                };
                outcome.is_ok()
            });
            if !asked.is_empty() {
                let marker = history.delete(change).await?;
                self.announce_deletion(change, (bucket, key), marker, events, by);
                asked.into_iter().for_each(|(_, outcome)| *outcome = Ok(marker.map(|marker| marker.version.id())));
            }
        }
        Ok(outcomes)
    }
}
