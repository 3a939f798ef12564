//! Background work: small steps, throttled, resumable, and visible in `status`.
//!
//! The `scheduler` carries out what `plan` orders, one chunk to a task. `scrub` and `recode` walk the catalog with a
//! stored cursor. `expiry` empties the trash, and `room` does so early. `audit` compares drives with the catalog, and
//! `garbage` deletes files. `lifecycle` applies the buckets' rules, and `notify` delivers their events.

use std::sync::Arc;
use std::time::Duration;

use crate::Master;

mod agenda;
mod audit;
mod board;
mod errands;
mod expiry;
mod findings;
mod garbage;
mod lifecycle;
mod notify;
mod pace;
mod progress;
mod readers;
mod recode;
mod reunion;
mod room;
mod scheduler;
mod scrub;
mod tasks;

pub use agenda::{Agenda, Control, Scrubbed};
pub use board::Board;
#[cfg(any(test, fuzzing))]
pub use errands::Call as ErrandCall;
pub use errands::Errands;
pub use findings::Findings;
pub use pace::Traffic;
pub use progress::{Activity, Progress};
pub use readers::{Moment, Read, Readers, Uses};

/// How often an idle loop looks whether it has work, or tries again what failed.
const TICK: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Worker {
    master: Arc<Master>,
    errands: Arc<Errands>,
}

impl Worker {
    pub fn start(master: Arc<Master>, errands: Arc<Errands>) {
        let worker = Self { master: master.clone(), errands };
        master.spawn(worker.clone().audit());
        master.spawn(worker.clone().schedule());
        master.spawn(worker.clone().scrub());
        master.spawn(worker.clone().recode());
        master.spawn(worker.clone().expire());
        master.spawn(worker.clone().apply_lifecycle_rules());
        master.spawn(worker.clone().notify());
        master.spawn(worker.clone().reunite());
        master.spawn(worker.delete_garbage());
    }
}
