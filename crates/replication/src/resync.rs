//! Comparing a bucket with its target. It never deletes anything, on either side.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use copier::{CopyError, Histories, Pair, Removal, Scrutiny, Side, Walk, Wishes};
use futures::{StreamExt, stream};
use master::{Phase, Resync};
use s3::Errand;

use crate::{Failure, Job, KEYS_AT_ONCE};

const KEYS_PER_STEP: usize = 500;
const MOST_NAMED_FAILURES: usize = 20;

/// Fails if no other key would fare better.
fn record<T>(progress: &mut Resync, key: &str, outcome: Result<T, CopyError>) -> Result<Option<T>, Failure> {
    match outcome {
        Ok(value) => return Ok(Some(value)),
        Err(error) if error.is_unreachable() || error.has_no_bucket() => return Err(error.into()),
        Err(error) => {
            progress.failed += 1;
            progress
                .failures
                .extend((progress.failures.len() < MOST_NAMED_FAILURES).then(|| format!("{key:?}: {error}")));
        }
    }
    Ok(None)
}

async fn step(walk: &mut Walk<'_>, progress: &mut Resync) -> Result<Vec<Histories>, CopyError> {
    let mut keys = Vec::new();
    while keys.len() < KEYS_PER_STEP
        && let Some(histories) = walk.next().await?
    {
        progress.after = progress.after.clone().max(histories.key.clone());
        keys.push(histories);
    }
    Ok(keys)
}

/// A copy is made after its original, so one that is older than what is here is of something older.
fn may_be_newer(Histories { from, to, .. }: &Histories) -> bool {
    from.last().is_some_and(|there| to.last().is_none_or(|here| there.modified >= here.modified))
}

impl Job {
    async fn save(&self, progress: &Resync, lacking: &[String]) -> Result<(), Failure> {
        Ok(self.master.advance_resync(&self.bucket, self.replication.order, progress.clone(), lacking).await?)
    }

    pub(crate) async fn resync(&self, pair: &Arc<Pair>, mut progress: Resync, is_behind: bool) -> Result<(), Failure> {
        let backwards = pair.backwards().await?;
        while progress.phase != Phase::Finished {
            progress.phase = match progress.phase {
                Phase::Fetching if is_behind => {
                    self.fetch(&backwards, &mut progress).await.map(|()| Phase::Refilling)?
                }
                Phase::Fetching => Phase::Refilling,
                Phase::Refilling => self.refill(&backwards, &mut progress).await.map(|()| Phase::Comparing)?,
                // What could not be fetched must not be written over.
                _ if self.master.is_behind_target(&self.record()) => Phase::Finished,
                _ => self.compare(pair, &mut progress).await.map(|()| Phase::Finished)?,
            };
            progress.after.clear();
            self.save(&progress, &[]).await?;
        }
        tracing::info!("the resync of {} has finished, with {} failures", self.bucket, progress.failed);
        Ok(())
    }

    /// A restored catalog has forgotten what was written since its backup.
    async fn fetch(&self, backwards: &Pair, progress: &mut Resync) -> Result<(), Failure> {
        let (mut walk, wishes) =
            (backwards.walk("", &progress.after), &Wishes { scrutiny: Scrutiny::All, removal: Removal::Nothing });
        loop {
            let mut keys = step(&mut walk, progress).await?;
            if keys.is_empty() {
                return Ok(());
            }
            keys.retain(may_be_newer);
            let fetch = |listed: Histories| async move {
                (backwards.sync(&listed.key.clone(), Some(listed.clone()), wishes).await, listed.key)
            };
            for (outcome, key) in stream::iter(keys).map(fetch).buffer_unordered(KEYS_AT_ONCE).collect::<Vec<_>>().await
            {
                record(progress, &key, outcome)?;
            }
            progress.brought_back += backwards.counts.copied.swap(0, Relaxed);
            self.save(progress, &[]).await?;
        }
    }

    async fn refill(&self, backwards: &Pair, progress: &mut Resync) -> Result<(), Failure> {
        let mut lost = self.master.lost_versions(&self.bucket)?;
        while let Some(versions) = lost.next().await? {
            let refill = |(key, version): (String, master::VersionId)| async move {
                let mut door: Side = backwards.to.clone();
                door.store.extensions.insert(Errand { refills: Some(version) });
                (backwards.refill(&key, &version.to_string(), door).await, key)
            };
            let outcomes: Vec<_> = stream::iter(versions).map(refill).buffer_unordered(KEYS_AT_ONCE).collect().await;
            if !outcomes.is_empty() {
                for (outcome, key) in outcomes {
                    progress.brought_back += u64::from(record(progress, &key, outcome)?.is_some());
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
            let compare = |listed: Histories| async move { (listed.key.clone(), pair.is_behind(listed).await) };
            for (key, is_behind) in
                stream::iter(keys).map(compare).buffer_unordered(KEYS_AT_ONCE).collect::<Vec<_>>().await
            {
                // The courier has another look at one that is in doubt. One that is lost has been reported.
                if is_behind.unwrap_or(true) && !self.master.has_lost_version(&self.bucket, &key).await? {
                    lacking.push(key);
                }
            }
            progress.queued += lacking.len() as u64;
            self.save(progress, &lacking).await?;
        }
    }
}
