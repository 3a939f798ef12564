//! What the background tasks share in memory, and the progress that `status` shows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use drive::ChunkId;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::audit::Audits;
use super::findings::Survey;
use super::garbage::Garbage;
use super::{Agenda, Scrubbed};
use crate::{Duty, Master, Membership};

/// The pace of a duty is measured anew after a break this long.
const BREAK: Duration = Duration::from_secs(30);
const BLOCKED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Board {
    pub(super) agenda: Mutex<Agenda>,
    pub(super) editing: tokio::sync::Mutex<()>,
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
    /// Counts changes of settings, after which what was worked out from them is void.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Paused,
    /// It has work that cannot be done now, for want of a drive or of room.
    Blocked,
}

pub struct Progress {
    pub duty: Duty,
    pub activity: Activity,
    /// Of data, before parity.
    pub bytes_left: u64,
    pub time_left: Option<Duration>,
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
    pub fn new(agenda: Agenda) -> Self {
        Self { agenda: Mutex::new(agenda), ..Self::default() }
    }

    pub fn reconsider(&self) {
        self.revision.fetch_add(1, Relaxed);
    }

    pub(super) fn is_stopped(&self, duty: Duty) -> bool {
        let agenda = self.agenda.lock();
        agenda.paused.contains(&duty) || (duty == Duty::Rebalance && agenda.is_rebalance_cancelled)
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

    fn is_blocked(&self, duty: Duty) -> bool {
        self.stuck.lock().get(&duty).is_some_and(|since| since.elapsed() > BLOCKED_AFTER)
    }

    fn time_for(&self, duty: Duty, bytes: u64) -> Option<Duration> {
        let meters = self.meters.lock();
        let meter = meters.get(&duty).filter(|meter| meter.bytes > 0)?;
        Duration::try_from_secs_f64((meter.latest - meter.began).as_secs_f64() * bytes as f64 / meter.bytes as f64).ok()
    }
}

impl Master {
    pub fn last_scrub(&self) -> Option<Scrubbed> {
        self.work.agenda.lock().scrubbed
    }

    /// Each duty that has work or is paused. `recode_bytes` is from `findings`.
    pub fn progress(&self, recode_bytes: u64) -> Vec<Progress> {
        // Work passes from reports to the plan, to tasks and to the garbage, so they are read in that order.
        let is_sealing = self.leases.lock().has_news();
        let (agenda, fleet) = (self.work.agenda.lock().clone(), self.fleet());
        let (orders, stored) = {
            let census = self.census.read();
            (
                fleet.orders(&census),
                census.tallies().map(|tally| tally.shard_bytes * tally.group.layout.data() as u64).sum::<u64>(),
            )
        };
        let busy: Vec<Duty> = self.work.busy.lock().values().copied().collect();
        let progress = |duty| {
            let planned =
                orders.iter().filter(|order| order.rank.duty == duty).map(|order| order.bytes).reduce(|a, b| a + b);
            let left = match duty {
                Duty::Repair => planned.or(is_sealing.then_some(0)),
                Duty::Collection => planned.or((is_sealing || self.work.has_deletable_garbage()).then_some(0)),
                Duty::Drain => self
                    .topology()
                    .present()
                    .any(|m| m.membership == Membership::Draining)
                    .then(|| planned.unwrap_or(0)),
                Duty::Recode => agenda.recodes.first().map(|_| recode_bytes),
                Duty::Rebalance => planned.filter(|_| !agenda.is_rebalance_cancelled),
                Duty::Scrub => agenda.scrub.as_ref().map(|pass| stored.saturating_sub(pass.bytes)),
            };
            let is_paused = agenda.paused.contains(&duty);
            let bytes_left = left.or((is_paused || busy.contains(&duty)).then_some(0))?;
            let activity = match () {
                () if is_paused => Activity::Paused,
                () if !busy.contains(&duty) && self.work.is_blocked(duty) => Activity::Blocked,
                () => Activity::Running,
            };
            let time_left = self.work.time_for(duty, bytes_left).filter(|_| activity == Activity::Running);
            Some(Progress { duty, activity, bytes_left, time_left })
        };
        Duty::ALL.into_iter().filter_map(progress).collect()
    }
}
