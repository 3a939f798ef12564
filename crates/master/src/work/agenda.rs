//! What the operator has asked of background work, and how far the long walks have come. It is in the catalog.

use std::collections::BTreeSet;

use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit::Change;
use crate::{BucketId, Duty, Master, MasterError, keys};

const MOST_RECODES: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agenda {
    pub paused: BTreeSet<Duty>,
    /// Until a drive or pool is added, or it is resumed.
    pub is_rebalance_cancelled: bool,
    pub scrub: Option<ScrubPass>,
    /// `scrub.every` counts from here.
    pub scrub_began: Option<Timestamp>,
    pub scrubbed: Option<Scrubbed>,
    pub recodes: Vec<Recode>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ScrubPass {
    pub id: u64,
    /// The key of the next chunk.
    pub cursor: Vec<u8>,
    pub chunks: u64,
    pub bytes: u64,
    pub damaged_shards: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Scrubbed {
    pub id: u64,
    pub finished: Timestamp,
    pub chunks: u64,
    pub damaged_shards: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recode {
    pub id: u64,
    pub bucket: BucketId,
    pub prefix: String,
    /// Nobody asked for it: it only adds replicas to chunks that have too few.
    pub fills_replicas: bool,
    /// The key of the next object or, for replicas, chunk.
    pub cursor: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Pause,
    Resume,
    Cancel,
}

impl Master {
    pub(crate) async fn edit_agenda(&self, edit: impl FnOnce(&mut Agenda)) -> Result<(), MasterError> {
        let _editing = self.work.editing.lock().await;
        let mut agenda = self.work.agenda.lock().clone();
        edit(&mut agenda);
        if agenda == *self.work.agenda.lock() {
            return Ok(());
        }
        let mut change = Change::default();
        change.put(keys::AGENDA, &agenda);
        change.then(|master| *master.work.agenda.lock() = agenda);
        self.commit_own(change).await
    }

    pub async fn control(&self, duty: Duty, control: Control) -> Result<(), MasterError> {
        match (control, duty) {
            (Control::Cancel, Duty::Drain) => self.cancel_drains().await?,
            (Control::Cancel, Duty::Repair | Duty::Collection) => {
                return Err(MasterError::Refused(format!("{duty} cannot be cancelled; pause it")));
            }
            _ => {}
        }
        let edit = |agenda: &mut Agenda| {
            agenda.paused.retain(|&paused| paused != duty);
            match (control, duty) {
                (Control::Pause, _) => drop(agenda.paused.insert(duty)),
                (_, Duty::Rebalance) => agenda.is_rebalance_cancelled = control == Control::Cancel,
                (Control::Cancel, Duty::Scrub) => agenda.scrub = None,
                (Control::Cancel, Duty::Recode) => agenda.recodes.retain(|recode| recode.fills_replicas),
                _ => {}
            }
        };
        self.edit_agenda(edit).await
    }

    /// Starts from the first chunk, also if a scrub is under way.
    pub async fn order_scrub(&self) -> Result<(), MasterError> {
        let (pass, now) = (ScrubPass { id: self.ids.next(), ..ScrubPass::default() }, self.seams.clock.now());
        self.edit_agenda(|agenda| (agenda.scrub, agenda.scrub_began) = (Some(pass), Some(now))).await
    }

    pub async fn order_recode(&self, bucket: &str, prefix: &str, fills_replicas: bool) -> Result<(), MasterError> {
        let bucket = self.bucket_id(bucket)?;
        if self.work.agenda.lock().recodes.len() >= MOST_RECODES {
            return Err(MasterError::Refused(format!("{MOST_RECODES} recodes are waiting already")));
        }
        let recode = Recode { id: self.ids.next(), bucket, prefix: prefix.into(), fills_replicas, cursor: Vec::new() };
        self.edit_agenda(|agenda| {
            agenda.recodes.retain(|old| {
                (old.bucket, &old.prefix, old.fills_replicas) != (bucket, &recode.prefix, fills_replicas)
            });
            agenda.recodes.push(recode);
        })
        .await
    }
}
