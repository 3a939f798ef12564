//! What the background tasks share in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use drive::ChunkId;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Agenda;
use super::audit::Audits;
use super::findings::Survey;
use super::garbage::Garbage;
use crate::backup::{Backups, Restores};
use crate::{Duty, Master};

/// The pace of a duty is measured anew after a break this long.
const BREAK: Duration = Duration::from_secs(30);
const BLOCKED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Board {
    pub(super) agenda: Mutex<Agenda>,
    pub editing: tokio::sync::Mutex<()>,
    /// The chunks that are being worked on.
    pub(super) busy: Mutex<HashMap<ChunkId, Duty>>,
    meters: Mutex<BTreeMap<Duty, Meter>>,
    /// Since when each duty has had work and done none of it.
    stuck: Mutex<BTreeMap<Duty, Instant>>,
    /// When the next bytes of repair may be written, under `repair.rate`.
    pub(super) repair_due: Mutex<Option<Instant>>,
    pub(super) garbage: Mutex<Garbage>,
    pub(super) audits: Mutex<Audits>,
    pub(super) audited: Notify,
    pub(super) survey: Mutex<Survey>,
    /// Held by a check, so that only one takes memory at a time.
    pub checking: tokio::sync::Mutex<()>,
    pub backups: Backups,
    pub restores: Mutex<Restores>,
    /// Counts changes of settings and purges, after which what was worked out from them is void.
    pub(super) revision: AtomicU64,
    /// Objects purged since the catalog last shrank.
    pub(super) purged: AtomicU64,
    /// When something last brought free space nearer.
    pub(super) last_reclaimed: Mutex<Option<Instant>>,
}

struct Meter {
    began: Instant,
    latest: Instant,
    bytes: u64,
}

/// The sole right to work on a chunk.
pub(super) struct Claim(Arc<Master>, ChunkId);

impl Claim {
    pub fn take(master: &Arc<Master>, chunk: ChunkId, duty: Duty) -> Option<Self> {
        let mut busy = master.work.busy.lock();
        let is_free = !busy.contains_key(&chunk);
        busy.entry(chunk).or_insert(duty);
        is_free.then(|| Self(master.clone(), chunk))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.work.busy.lock().remove(&self.1);
    }
}

impl Board {
    pub fn new(agenda: Agenda, restores: Restores) -> Self {
        Self { agenda: Mutex::new(agenda), restores: Mutex::new(restores), ..Self::default() }
    }

    /// Since a restore, no file may be deleted or cut.
    pub fn is_held(&self) -> bool {
        self.restores.lock().hold.is_some()
    }

    pub fn reconsider(&self) {
        self.revision.fetch_add(1, Relaxed);
    }

    pub(super) fn is_stopped(&self, duty: Duty) -> bool {
        let agenda = self.agenda.lock();
        agenda.paused.contains(&duty) || (duty == Duty::Rebalance && agenda.is_rebalance_cancelled)
    }

    pub fn is_working_on(&self, chunk: ChunkId) -> bool {
        self.busy.lock().contains_key(&chunk)
    }

    pub(super) fn tasks(&self) -> usize {
        self.busy.lock().len() + usize::from(self.agenda.lock().scrub.is_some())
    }

    pub fn is_filling_replicas(&self) -> bool {
        self.agenda.lock().recodes.iter().any(|recode| recode.fills_replicas)
    }

    pub fn note_purged(&self, objects: u64) {
        if objects > 0 {
            self.purged.fetch_add(objects, Relaxed);
            self.note_reclaimed();
        }
    }

    pub(super) fn note_reclaimed(&self) {
        *self.last_reclaimed.lock() = Some(Instant::now());
    }

    pub(super) fn note_done(&self, duty: Duty, began: Instant, bytes: u64) {
        self.note_stuck(duty, false);
        let mut meters = self.meters.lock();
        meters.retain(|_, meter| began < meter.latest + BREAK);
        let meter = meters.entry(duty).or_insert(Meter { began, latest: began, bytes: 0 });
        (meter.latest, meter.bytes) = (Instant::now(), meter.bytes + bytes);
    }

    pub(super) fn note_stuck(&self, duty: Duty, is_stuck: bool) {
        let mut stuck = self.stuck.lock();
        if is_stuck {
            stuck.entry(duty).or_insert_with(Instant::now);
        } else {
            stuck.remove(&duty);
        }
    }

    pub(super) fn is_blocked(&self, duty: Duty) -> bool {
        self.stuck.lock().get(&duty).is_some_and(|since| since.elapsed() > BLOCKED_AFTER)
    }

    pub(super) fn time_for(&self, duty: Duty, bytes: u64) -> Option<Duration> {
        let meters = self.meters.lock();
        let meter = meters.get(&duty).filter(|meter| meter.bytes > 0)?;
        Duration::try_from_secs_f64((meter.latest - meter.began).as_secs_f64() * bytes as f64 / meter.bytes as f64).ok()
    }
}
