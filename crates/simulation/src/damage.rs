//! Which drives may lack something since the store was last healthy, and so what else may be done to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use drive::Location;

use crate::disk::Volume;
use crate::stage::POOLS;

pub struct Damage {
    parity: usize,
    /// Those that have been away, or have lost something.
    impaired: BTreeMap<Location, Arc<Volume>>,
    /// Those that have lost something, or are set to.
    losing: Vec<Location>,
    /// Some drive has lost what it had confirmed.
    pub has_losses: bool,
    /// The losses may be more than the store can survive.
    pub is_excessive: bool,
    /// A machine in trouble has written to so few drives that the losses under way may take what it wrote.
    pub is_overrun: bool,
}

impl Damage {
    pub fn new(parity: usize) -> Self {
        Self {
            parity,
            impaired: BTreeMap::new(),
            losing: Vec::new(),
            has_losses: false,
            is_excessive: false,
            is_overrun: false,
        }
    }

    /// A spare counts once it is in use.
    fn is_within_parity(&self, more: &[Arc<Volume>]) -> bool {
        let more = more.iter().filter(|volume| !self.impaired.contains_key(&volume.at));
        let all = self.impaired.values().chain(more).filter(|volume| volume.is_in_use());
        (0..POOLS).all(|pool| all.clone().filter(|volume| volume.pool == pool).count() <= self.parity)
    }

    /// Any number of drives may be away, but not together with a loss.
    pub fn admit(&mut self, volumes: &[Arc<Volume>], is_loss: bool) -> bool {
        let is_admitted = !(is_loss || self.has_losses) || self.is_excessive || self.is_within_parity(volumes);
        if is_admitted {
            self.impaired.extend(volumes.iter().map(|volume| (volume.at.clone(), volume.clone())));
            self.losing.extend(volumes.iter().filter(|_| is_loss).map(|volume| volume.at.clone()));
            self.has_losses |= is_loss;
        }
        is_admitted
    }

    /// A machine in trouble may not reach drives that are sound, and so leave them short too.
    /// `would_survive` says whether the write could be read from the given drives alone.
    pub fn note_short_write(
        &mut self,
        machine: usize,
        all: &[Arc<Volume>],
        would_survive: impl Fn(&[Arc<Volume>]) -> bool,
    ) {
        if all.iter().any(|volume| volume.machine != machine) && self.is_troubled(machine) {
            self.impaired.extend(all.iter().map(|volume| (volume.at.clone(), volume.clone())));
            let safe = Vec::from_iter(all.iter().filter(|volume| !self.losing.contains(&volume.at)).cloned());
            self.is_overrun |= self.has_losses && !would_survive(&safe);
        }
    }

    fn is_troubled(&self, machine: usize) -> bool {
        self.impaired.values().any(|volume| volume.machine == machine)
    }

    /// Whether all stored bytes must be within the reach of a machine. `is_alone` if there is no other.
    pub fn allows_reading(&self, machine: usize, is_alone: bool) -> bool {
        (is_alone || !self.is_troubled(machine)) && !self.is_excessive && self.is_within_parity(&[])
    }

    pub fn forgive(&mut self) {
        *self = Self::new(self.parity);
    }
}
