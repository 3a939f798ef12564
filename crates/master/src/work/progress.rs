//! How far each kind of background work has come, and what holds it up.

use std::time::Duration;

use drive::Reach;

use super::Scrubbed;
use crate::ledger::Tally;
use crate::{Duty, Master, Membership};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Paused,
    /// It has work that cannot be done now. The text completes "it waits for".
    Blocked(&'static str),
}

pub struct Progress {
    pub duty: Duty,
    pub activity: Activity,
    /// Of data, before parity.
    pub bytes_left: u64,
    pub time_left: Option<Duration>,
}

impl Master {
    pub fn last_scrub(&self) -> Option<Scrubbed> {
        self.work.agenda.lock().scrubbed
    }

    fn obstacle(&self) -> &'static str {
        if self.topology().present().any(|member| !self.drives.is_online(member.drive)) {
            "the drives that are offline"
        } else if self.census.read().tallies().any(|tally| tally.group.is_lost(|drive| self.drives.is_online(drive))) {
            "chunks that cannot be read"
        } else {
            "room on the drives"
        }
    }

    /// Each duty that has work or is paused. `recode_bytes` is from `findings`.
    pub fn progress(&self, recode_bytes: u64) -> Vec<Progress> {
        // Work passes from reports to the plan, to tasks and to the garbage, so they are read in that order.
        let is_sealing = self.leases.lock().has_news();
        let (agenda, fleet) = (self.work.agenda.lock().clone(), self.fleet());
        let (orders, stranded, stored) = {
            let census = self.census.read();
            let stranded = Duty::ALL.map(|duty| fleet.stranded(&census, duty));
            (fleet.orders(&census), stranded, census.tallies().map(Tally::data_bytes).sum::<u64>())
        };
        let busy: Vec<Duty> = self.work.busy.lock().values().copied().collect();
        let lacks_voter = || {
            let seating = self.seating(&self.settings(), None);
            self.catalog.status().seats.iter().any(|seat| seat.voter.is_none() && seating.contains_key(&seat.node))
        };
        let progress = |(duty, stranded): (Duty, Option<u64>)| {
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
            let activity = match () {
                () if agenda.paused.contains(&duty) => Activity::Paused,
                () if duty == Duty::Drain && left.is_some() && planned.is_none() && lacks_voter() => {
                    Activity::Blocked("the voters that are offline")
                }
                () if busy.contains(&duty) || (left.is_some() && !self.work.is_blocked(duty)) => Activity::Running,
                () => left.or(stranded).map(|_| Activity::Blocked(self.obstacle()))?,
            };
            let bytes_left = left.unwrap_or(0) + stranded.unwrap_or(0);
            let time_left = self.work.time_for(duty, bytes_left).filter(|_| activity == Activity::Running);
            Some(Progress { duty, activity, bytes_left, time_left })
        };
        Duty::ALL.into_iter().zip(stranded).filter_map(progress).collect()
    }
}
