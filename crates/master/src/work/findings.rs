//! The parts of `status` that take a scan: what `recode` would change, and which objects are lost.
//! They are worked out only when the census suggests that there is something to find, and then kept.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use catalog::View;
use drive::{ChunkId, Reach};
use tokio::time::Instant;

use super::recode::Wishes;
use crate::ledger::{ChunkRecord, Needs, Standing, Tally};
use crate::{Bucket, Master, MasterError, StorageClass, keys, record};

const PATIENCE: Duration = Duration::from_secs(1);
/// A survey that takes longer than `status` waits is followed by this many times as much rest.
const RESTS: u32 = 10;
const MOST_NAMES: usize = 1000;

#[derive(Clone, Default)]
pub struct Findings {
    pub recode_bytes: u64,
    /// As `bucket/key`; the first thousand.
    pub lost_objects: Vec<String>,
}

#[derive(Default)]
pub struct Survey {
    findings: Findings,
    of: Suspects,
    is_running: bool,
    rests_until: Option<Instant>,
}

#[derive(Clone, Default, PartialEq)]
struct Suspects {
    revision: u64,
    misfits: Vec<(u64, Tally)>,
    lost: Vec<(u64, Tally)>,
}

impl Master {
    fn suspects(&self, wishes: &Wishes) -> Suspects {
        let has_own_layouts = wishes.buckets.values().any(|bucket| bucket.attributes.protection().is_some());
        let census = self.census.read();
        let groups = || {
            census
                .groups()
                .filter(|(_, tally)| tally.group.standing != Standing::Empty)
                .map(|(id, tally)| (id, tally.clone()))
        };
        let may_misfit = |Tally { group, .. }: &Tally| {
            has_own_layouts || wishes.layout(group.set, None, StorageClass::Standard) != Some(group.layout)
        };
        Suspects {
            revision: self.work.revision.load(Relaxed),
            misfits: groups().filter(|(_, tally)| may_misfit(tally)).collect(),
            lost: groups().filter(|(_, tally)| tally.group.is_lost(|drive| self.drives.is_online(drive))).collect(),
        }
    }

    /// In a large store they may be somewhat out of date.
    pub async fn findings(self: &Arc<Self>) -> Findings {
        let wishes = Wishes::of(self);
        let suspects = self.suspects(&wishes);
        if suspects.misfits.is_empty() && suspects.lost.is_empty() {
            return Findings::default();
        }
        let is_due = {
            let mut survey = self.work.survey.lock();
            let is_due = !survey.is_running
                && survey.of != suspects
                && survey.rests_until.is_none_or(|end| end <= Instant::now());
            survey.is_running |= is_due;
            is_due
        };
        if is_due {
            let _ = tokio::time::timeout(PATIENCE, tokio::spawn(self.clone().survey(wishes, suspects))).await;
        }
        self.work.survey.lock().findings.clone()
    }

    async fn survey(self: Arc<Self>, wishes: Wishes, suspects: Suspects) {
        let began = Instant::now();
        let findings = self.find(&wishes, &suspects).await;
        let mut survey = self.work.survey.lock();
        survey.is_running = false;
        survey.rests_until = (began.elapsed() > PATIENCE).then(|| Instant::now() + began.elapsed() * RESTS);
        if let Ok(findings) = findings {
            (survey.findings, survey.of) = (findings, suspects);
        }
    }

    async fn each_chunk(
        &self,
        groups: &[(u64, Tally)],
        mut visit: impl FnMut(ChunkRecord, Needs),
    ) -> Result<(), MasterError> {
        for &(group, _) in groups {
            let mut start = Vec::new();
            loop {
                let read = move |view: &dyn View| {
                    let Some((key, ())) = record::page(view, &keys::group_chunks(group), &start, 1)?.pop() else {
                        return Ok(None);
                    };
                    let id = ChunkId(keys::last_number(&key));
                    Ok(ChunkRecord::get(view, id)?
                        .zip(Some(Needs::read(view, id)?))
                        .map(|found| (keys::next(&key), found)))
                };
                let Some((next, (record, needs))) = self.catalog.scan(read).await? else { break };
                start = next;
                visit(record, needs);
            }
        }
        Ok(())
    }

    async fn find(&self, wishes: &Wishes, suspects: &Suspects) -> Result<Findings, MasterError> {
        let (mut findings, mut lost, mut buckets) = (Findings::default(), BTreeSet::new(), BTreeSet::new());
        // `recode` goes by names, and so passes over what only the trash holds.
        let would_change = |record: &ChunkRecord, needs: &Needs| {
            record.usage.live_bytes > 0 && wishes.change_for(record, &needs.owners).is_some()
        };
        self.each_chunk(&suspects.misfits, |record, needs| {
            findings.recode_bytes += needs.bytes() * u64::from(would_change(&record, &needs))
        })
        .await?;
        self.each_chunk(&suspects.lost, |record, needs| {
            lost.insert(record.chunk.id);
            buckets.extend(needs.owners.iter().map(|owner| owner.bucket));
        })
        .await?;

        for bucket in buckets.iter().filter_map(|id| wishes.buckets.get(id)) {
            self.name_users(bucket, &lost, &mut findings.lost_objects).await?;
        }
        findings.lost_objects.truncate(MOST_NAMES);
        Ok(findings)
    }

    /// References name no keys, so the bucket's names are gone through.
    async fn name_users(
        &self,
        bucket: &Bucket,
        chunks: &BTreeSet<ChunkId>,
        names: &mut Vec<String>,
    ) -> Result<(), MasterError> {
        for range in keys::all_versions(bucket.id, "") {
            let mut pages = self.content_pages(range, true);
            while names.len() < MOST_NAMES
                && let Some(page) = pages.next().await?
            {
                let users = page.iter().filter(|(_, content)| content.chunks().any(|chunk| chunks.contains(&chunk)));
                names.extend(users.map(|(key, _)| format!("{}/{key}", bucket.name)));
                names.dedup();
            }
        }
        Ok(())
    }
}
