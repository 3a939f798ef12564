//! Finding the versions of a bucket that have lost read quorum.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use drive::{ChunkId, Reach};

use crate::ledger::Tally;
use crate::{Master, MasterError, VersionId, keys};

pub struct LostVersions<'a> {
    master: &'a Master,
    ranges: VecDeque<Range<Vec<u8>>>,
}

impl Master {
    fn is_lost(&self, tally: &Tally) -> bool {
        tally.group.is_lost(|drive| self.drives.is_online(drive))
    }

    pub(crate) async fn lost_among(
        &self,
        chunks: impl Iterator<Item = ChunkId>,
    ) -> Result<BTreeSet<ChunkId>, MasterError> {
        let mut records = self.chunk_records(BTreeSet::from_iter(chunks).into_iter()).await?;
        records.retain(|_, record| record.as_ref().and_then(Tally::of).is_some_and(|tally| self.is_lost(&tally)));
        Ok(records.into_keys().collect())
    }

    pub fn lost_versions(&self, bucket: &str) -> Result<LostVersions<'_>, MasterError> {
        Ok(LostVersions { master: self, ranges: keys::all_versions(self.bucket_id(bucket)?, "").into() })
    }

    pub async fn has_lost(
        &self,
        bucket: &str,
        key: &str,
        is_it: impl Fn(VersionId) -> bool,
    ) -> Result<bool, MasterError> {
        let bucket = self.bucket_id(bucket)?;
        let (current, older) = (keys::object(bucket, key), keys::under(keys::versions_of(bucket, key)));
        let mut lost = LostVersions { master: self, ranges: [current.clone()..keys::next(&current), older].into() };
        while let Some(versions) = lost.next().await? {
            if versions.iter().any(|&(_, version)| is_it(version)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl LostVersions<'_> {
    /// Those among the next page of objects, each with its key.
    pub async fn next(&mut self) -> Result<Option<Vec<(String, VersionId)>>, MasterError> {
        let master = self.master;
        let has_losses = master.census.read().tallies().any(|tally| master.is_lost(tally));
        let Some(range) = self.ranges.pop_front().filter(|_| has_losses) else { return Ok(None) };
        let (page, next) = master.content_page(range.clone(), true).await?;
        next.into_iter().for_each(|start| self.ranges.push_front(start..range.end.clone()));
        let chunks = BTreeSet::from_iter(page.iter().flat_map(|(_, content)| content.chunks()));
        let chunks = master.lost_among(chunks.into_iter()).await?;
        let lost = page.into_iter().filter(|(_, content)| content.chunks().any(|chunk| chunks.contains(&chunk)));
        Ok(Some(lost.map(|(key, content)| (key, content.object.summary.version.id())).collect()))
    }
}
