//! Comparing a bucket with its target. It never deletes anything, on either side.

use std::sync::Arc;

use copier::{CopyError, Histories, Pair, Walk};
use futures::{StreamExt, stream};
use master::{Phase, Recovery, Resync, VersionId};
use s3::Errand;

use crate::{Failure, Job, KEYS_AT_ONCE};

const KEYS_PER_STEP: usize = 500;
const MOST_NAMED_FAILURES: usize = 20;

/// Fails if no other key would fare better.
pub fn record<T>(progress: &mut Resync, what: &str, outcome: Result<T, CopyError>) -> Result<Option<T>, Failure> {
    match outcome {
        Ok(value) => return Ok(Some(value)),
        Err(error) if error.is_unreachable() || error.has_no_bucket() => return Err(error.into()),
        Err(error) => {
            progress.failed += 1;
            progress
                .failures
                .extend((progress.failures.len() < MOST_NAMED_FAILURES).then(|| format!("{what}: {error}")));
        }
    }
    Ok(None)
}

pub async fn step(walk: &mut Walk<'_>, progress: &mut Resync) -> Result<Vec<Histories>, CopyError> {
    let mut keys = Vec::new();
    while keys.len() < KEYS_PER_STEP
        && let Some(histories) = walk.next().await?
    {
        progress.after = progress.after.clone().max(histories.key.clone());
        keys.push(histories);
    }
    Ok(keys)
}

impl Job {
    pub(crate) async fn save(&self, progress: &Resync, lacking: &[String]) -> Result<(), Failure> {
        Ok(self.master.advance_resync(&self.bucket, self.replication.order, progress.clone(), lacking).await?)
    }

    pub(crate) async fn resync(&self, pair: &Arc<Pair>, mut progress: Resync, is_behind: bool) -> Result<(), Failure> {
        let mut backwards = pair.backwards().await?;
        backwards.to.store.extensions.insert(Errand(Some(Recovery::Fetch)));
        while progress.phase != Phase::Finished {
            progress.phase = match progress.phase {
                Phase::Fetching if is_behind => {
                    self.fetch(&backwards, &mut progress).await.map(|()| Phase::Refilling)?
                }
                Phase::Fetching => Phase::Refilling,
                Phase::Refilling => self.refill(&backwards, &mut progress).await.map(|()| Phase::Comparing)?,
                // What could not be fetched must not be written over.
                _ if progress.is_blocked => Phase::Finished,
                _ => self.compare(pair, &mut progress).await.map(|()| Phase::Finished)?,
            };
            progress.after.clear();
            self.save(&progress, &[]).await?;
        }
        tracing::info!("the resync of {} has finished, with {} failures", self.bucket, progress.failed);
        Ok(())
    }

    async fn refill(&self, backwards: &Pair, progress: &mut Resync) -> Result<(), Failure> {
        let mut lost = self.master.lost_versions(&self.bucket)?;
        while let Some(versions) = lost.next().await? {
            let refill = |(key, version): (String, VersionId)| async move {
                let mut door = backwards.to.clone();
                door.store.extensions.insert(Errand(Some(Recovery::Refill(version))));
                (backwards.refill(&key, &version.to_string(), door).await, key, version)
            };
            let outcomes: Vec<_> = stream::iter(versions).map(refill).buffer_unordered(KEYS_AT_ONCE).collect().await;
            if !outcomes.is_empty() {
                for (outcome, key, version) in outcomes {
                    // A client may have written it again, or its drives have come back.
                    if outcome.is_ok() || self.master.has_lost(&self.bucket, &key, |own| own == version).await? {
                        let which =
                            if version == VersionId::Null { String::new() } else { format!(", version {version}") };
                        progress.brought_back +=
                            u64::from(record(progress, &format!("{key:?}{which}"), outcome)?.is_some());
                    }
                }
                self.save(progress, &[]).await?;
            }
        }
        Ok(())
    }

    /// It only queues, so that no key is copied by two at once.
    async fn compare(&self, pair: &Pair, progress: &mut Resync) -> Result<(), Failure> {
        let mut walk = pair.walk("", &progress.after);
        loop {
            let (keys, mut lacking) = (step(&mut walk, progress).await?, Vec::new());
            if keys.is_empty() {
                return Ok(());
            }
            progress.compared += keys.len() as u64;
            let compare = |listed: Histories| async move {
                let latest = listed.from.last().and_then(|entry| VersionId::parse(entry.version.as_deref()?));
                (listed.key.clone(), latest, pair.is_behind(listed).await)
            };
            for (key, latest, is_behind) in
                stream::iter(keys).map(compare).buffer_unordered(KEYS_AT_ONCE).collect::<Vec<_>>().await
            {
                // The courier has another look at one that is in doubt. One that is lost has been reported.
                if is_behind.unwrap_or(true)
                    && !self.master.has_lost(&self.bucket, &key, |own| latest.is_none_or(|id| id == own)).await?
                {
                    lacking.push(key);
                }
            }
            progress.queued += lacking.len() as u64;
            self.save(progress, &lacking).await?;
        }
    }
}
