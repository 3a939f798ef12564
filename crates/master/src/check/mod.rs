//! Comparing the catalog with itself and with the drives. It changes nothing, and orders no work.
//!
//! `shards` looks at the files. `records` then goes through the catalog, and keeps the `balances` that must come out even.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Master, MasterError};

mod balances;
mod records;
mod shards;

const MOST_EXAMPLES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckReport {
    pub records: u64,
    pub chunks: u64,
    pub shards: u64,
    /// Their shards could not be looked at.
    pub offline_drives: Cases,
    pub missing_shards: Cases,
    pub short_shards: Cases,
    pub stale_shards: Cases,
    /// Their headers are bad, or a read has met a bad block.
    pub corrupt_shards: Cases,
    /// Too few of their shards are whole and online.
    pub lost_chunks: Cases,
    /// The objects, versions, uploads and trash that have bytes in those.
    pub lost_objects: Cases,
    /// The catalog made them and has no use for them. That is no fault: they wait for collection.
    pub garbage_files: Cases,
    /// The catalog never made them.
    pub unknown_files: Cases,
    /// Where the catalog disagrees with itself.
    pub inconsistencies: Cases,
    /// A restore keeps every file from being deleted.
    pub is_held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cases {
    pub count: u64,
    /// The first thousand.
    pub examples: Vec<String>,
}

impl Cases {
    fn add(&mut self, case: impl Display) {
        self.count += 1;
        if self.examples.len() < MOST_EXAMPLES {
            self.examples.push(case.to_string());
        }
    }
}

impl CheckReport {
    pub fn bad_shards(&self) -> u64 {
        self.missing_shards.count + self.short_shards.count + self.stale_shards.count + self.corrupt_shards.count
    }

    /// Everything was looked at, and nothing is wrong. There may be garbage.
    pub fn is_sound(&self) -> bool {
        let others =
            [&self.offline_drives, &self.lost_chunks, &self.lost_objects, &self.unknown_files, &self.inconsistencies];
        self.bad_shards() == 0 && others.iter().all(|cases| cases.count == 0)
    }
}

impl Master {
    /// It reads each shard's header and length, and leaves the blocks to scrub.
    pub async fn check(&self) -> Result<CheckReport, MasterError> {
        let _alone = self.work.checking.lock().await;
        let mut report = CheckReport { is_held: self.work.is_held(), ..CheckReport::default() };
        let lost = self.check_shards(&mut report).await?;
        let report = self.check_records(report, lost).await?;
        // To a master that has been deposed, its successor's work would look like faults.
        self.catalog.confirm().await?;
        Ok(report)
    }
}
