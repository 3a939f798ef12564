//! What the catalog remembers of restores: that no file may be deleted, and where its ids go on.

use std::sync::Arc;

use drive::AllDrives;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit::Change;
use crate::ids::IDS_PER_MILLISECOND;
use crate::{Master, MasterError, keys};

/// No catalog gives out this many ids in eight years. So a leap of this clears those that left no file to show for
/// them, whatever the clock says.
const LEAP_IDS: u64 = 1 << 48;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restores {
    /// Until the operator lifts it.
    pub hold: Option<Hold>,
    /// Ids follow a clock that is this far ahead, so that it still leads them after a leap.
    pub lead_millis: u64,
    /// The operator has said that files with lower ids are this catalog's to collect, whoever made them.
    pub claimed_below: u64,
    pub last: Option<LastRestore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRestore {
    pub backed_up: Timestamp,
    /// Only ids from this one on were given out after it.
    pub first_id: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Above the ids that the backup's catalog went on to give out, and below any that an earlier restore leapt to.
    pub ids_end: u64,
}

impl Restores {
    pub fn ahead_of(&self, now: Timestamp) -> Timestamp {
        Timestamp::from_millis(now.millis() + self.lead_millis)
    }

    /// The record after one more restore, with the first id for it to give out. `reserved` is the backup's, `seen` the
    /// highest on the drives, and `dice` parts restores of one backup that know nothing of each other.
    pub fn after_restore(&self, reserved: u64, seen: u64, [begun, now]: [Timestamp; 2], dice: u64) -> (Self, u64) {
        let [at_backup, by_clock] = [begun, now].map(|time| self.ahead_of(time).millis() * IDS_PER_MILLISECOND);
        let at_backup = at_backup.max(reserved);
        let first = at_backup.max(by_clock).max(seen) + LEAP_IDS + dice % LEAP_IDS;
        let hold = Some(Hold { ids_end: at_backup + LEAP_IDS / 2 });
        let lead_millis = (first / IDS_PER_MILLISECOND).saturating_sub(now.millis());
        (
            Self {
                hold,
                lead_millis,
                claimed_below: self.claimed_below,
                last: Some(LastRestore { backed_up: begun, first_id: first }),
            },
            first,
        )
    }
}

/// A file that is named with a higher one is none of ours, and must not use up the ids.
const HIGHEST_LIKELY_ID: u64 = 1 << 62;

/// Of the shard files on the drives that answer.
pub async fn highest_file_id(drives: &AllDrives) -> u64 {
    let highest_on = |drive: std::sync::Arc<dyn drive::Drive>| async move {
        let mut highest = 0;
        for slice in 0..=u8::MAX {
            let ids = drive.clone().list(slice..=slice).await.into_iter().flatten().map(|shard| shard.file.0);
            highest = ids.filter(|&id| id < HIGHEST_LIKELY_ID).fold(highest, u64::max);
        }
        highest
    };
    futures::future::join_all(drives.online().into_iter().map(highest_on)).await.into_iter().max().unwrap_or(0)
}

impl Master {
    /// Lifts the hold of a restore, and has the files that this catalog never made collected like its own garbage.
    pub async fn release_hold(self: &Arc<Self>) -> Result<(), MasterError> {
        // Or the only good copy of a shard could be among them.
        self.reunite_all().await?;
        let _editing = self.work.editing.lock().await;
        self.ids.skip_past(highest_file_id(&self.drives).await);
        let restores =
            Restores { hold: None, claimed_below: self.ids.unused_from(), ..self.work.restores.lock().clone() };
        let mut change = Change::default();
        change.put(keys::RESTORES, &restores);
        change.then(|master| {
            master.ids.claim_below(restores.claimed_below);
            master.work.audit_afresh();
            *master.work.restores.lock() = restores;
        });
        self.commit_own(change).await?;
        tracing::warn!("shard files that the catalog has no use for are now collected, also those newer than it");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Ids;

    const YEAR_MILLIS: u64 = 365 * 86_400_000;

    fn year(number: u64) -> Timestamp {
        Timestamp::from_millis((number - 1970) * YEAR_MILLIS)
    }

    fn id_in(number: u64) -> u64 {
        year(number).millis() * IDS_PER_MILLISECOND
    }

    #[test]
    fn ids_that_left_no_file_are_not_reused_with_the_clock_set_back() {
        let (restores, first) = Restores::default().after_restore(id_in(2030), 0, [year(2030), year(1970)], 0);
        assert!(first > id_in(2038));
        assert!(Ids::resume(first, Vec::new(), restores.ahead_of(year(1970))).next() >= first);
    }

    #[test]
    fn a_second_restore_clears_the_first_and_takes_none_of_its_files() {
        let restore = |seen| Restores::default().after_restore(id_in(2030), seen, [year(2030); 2], 0);
        let (_, first) = restore(0);
        let (restores, second) = restore(first);
        assert!(second >= first + LEAP_IDS);
        assert!((id_in(2033) + 1..=first).contains(&restores.hold.unwrap().ids_end));
    }

    #[test]
    fn the_clock_still_leads_the_ids_after_a_restore() {
        let (restores, first) = Restores::default().after_restore(id_in(2030), 0, [year(2030); 2], 7);
        let ids = Ids::resume(first, Vec::new(), restores.ahead_of(year(2031)));
        assert!(ids.next() > first + id_in(1971) / 2);
    }
}
