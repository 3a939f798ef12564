//! Breaking things, and letting them come back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::disk::{FileSystem, Flip, Trouble, Volume};
use crate::machine::Machine;
use crate::network::Route;
use crate::scenario::Excess;
use crate::stage::Stage;
use crate::world::{self, chance, pick};

const DAY_MILLIS: i64 = 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kill,
    PowerCut,
    /// Of every machine at once.
    Blackout,
    ClockJump,
    Vanish,
    Stall,
    FailSync,
    FailCalls,
    Fill,
    FlipBits,
    Misplace,
    Wipe,
    /// The disk goes back to what it held some time ago.
    ReturnOld,
    Pause,
    Partition,
    Lag,
    Garble,
}

impl Kind {
    pub const ALL: [Self; 17] = {
        use Kind::*;
        [
            Kill, PowerCut, Blackout, ClockJump, Vanish, Stall, FailSync, FailCalls, Fill, FlipBits, Misplace, Wipe,
            ReturnOld, Pause, Partition, Lag, Garble,
        ]
    };

    pub fn needs_cluster(self) -> bool {
        matches!(self, Self::Pause | Self::Partition | Self::Lag | Self::Garble)
    }

    fn is_loss(self) -> bool {
        matches!(self, Self::FlipBits | Self::Misplace | Self::Wipe | Self::ReturnOld)
    }
}

enum Relief {
    Insert(Arc<Volume>),
    Empty(Arc<Volume>),
    Resume(usize),
    Join(Vec<Route>),
    Hasten(usize),
    /// Only once all else is over.
    Unflip(Arc<Volume>, Flip),
}

pub struct Faults {
    stage: Arc<Stage>,
    /// Each with when it is due.
    reliefs: Vec<(u64, Relief)>,
    copies: Vec<(Arc<Volume>, FileSystem)>,
    /// The next power cut takes every machine.
    pub is_blackout_due: bool,
}

impl Faults {
    pub fn new(stage: Arc<Stage>) -> Self {
        Self { stage, reliefs: Vec::new(), copies: Vec::new(), is_blackout_due: false }
    }

    pub fn outage_millis(&self) -> u64 {
        let longest = if self.stage.scenario.has_long_outages { 90_000 } else { 14_000 };
        fastrand::u64(..pick(&[300, 1000, 3000, 3000, longest]))
    }

    fn later(&mut self, relief: Relief) {
        self.reliefs.push((world::now() + self.outage_millis(), relief));
    }

    pub fn in_use(&self) -> Vec<Arc<Volume>> {
        let mut volumes: Vec<_> = self.stage.volumes.iter().filter(|volume| volume.is_in_use()).cloned().collect();
        fastrand::shuffle(&mut volumes);
        volumes
    }

    /// A single machine's drives miss no write while it is away.
    pub fn admit_machines(&self, machines: &[usize]) -> bool {
        let volumes = machines.iter().flat_map(|&machine| self.stage.volumes_of(machine)).cloned();
        self.stage.scenario.nodes == 1 || self.stage.damage.lock().admit(&Vec::from_iter(volumes), false)
    }

    pub fn strike(&mut self, machines: &mut [Machine]) {
        let (kind, number) = (pick(&self.stage.scenario.faults), fastrand::usize(..machines.len()));
        match kind {
            Kind::ClockJump => {
                let offset = fastrand::i64(-DAY_MILLIS..DAY_MILLIS) / pick(&[1, 300, 20_000]);
                tracing::info!("{kind:?} of n{number} to {offset} ms");
                machines[number].clock.offset_millis.store(offset, Relaxed);
            }
            Kind::Blackout if self.admit_machines(&Vec::from_iter(0..machines.len())) => {
                self.is_blackout_due = true;
                self.strike_machine(kind, &mut machines[number]);
            }
            Kind::Partition => self.partition(machines.len()),
            Kind::Blackout => {}
            Kind::Kill | Kind::PowerCut | Kind::Pause | Kind::Lag | Kind::Garble => {
                if self.admit_machines(&[number]) {
                    self.strike_machine(kind, &mut machines[number]);
                }
            }
            _ => {
                let (volumes, parity) = (self.in_use(), self.stage.scenario.parity);
                let (count, pool) = (pick(&[1, 1, 1, parity.max(1), parity + 1, volumes.len()]), volumes[0].pool);
                for volume in volumes.iter().filter(|volume| volume.pool == pool).take(count) {
                    if !(kind.is_loss() && self.stage.damage.lock().is_excessive) {
                        self.strike_drive(kind, volume);
                    }
                }
            }
        }
    }

    fn strike_machine(&mut self, kind: Kind, machine: &mut Machine) {
        let (number, Some(server)) = (machine.number, &machine.server) else { return };
        tracing::info!("{kind:?} of n{number}");
        match kind {
            Kind::Pause => {
                machine.is_paused = true;
                self.later(Relief::Resume(number));
            }
            Kind::Lag => {
                self.stage.wires.lock().lags.insert(number, pick(&[20, 200, 1500]));
                self.later(Relief::Hasten(number));
            }
            Kind::Garble if chance(50) => self.stage.wires.lock().reset(number),
            Kind::Garble => _ = self.stage.wires.lock().mishaps.insert(number, fastrand::u32(1..4)),
            _ if chance(25) => server.life.end(kind != Kind::Kill),
            _ => server.life.light_fuse(fastrand::i64(1..40), kind != Kind::Kill),
        }
    }

    /// Into two sides, or between two machines alone; in one direction or both.
    fn partition(&mut self, count: usize) {
        let mut order = Vec::from_iter(0..count);
        fastrand::shuffle(&mut order);
        let (side, rest) = order.split_at(fastrand::usize(1..=count / 2));
        let (others, is_clean) = if chance(70) { (rest, side.len() * 2 < count) } else { (&rest[..1], false) };
        if self.admit_machines(&if is_clean { side.to_vec() } else { [side, others].concat() }) {
            let mut routes: Vec<Route> =
                side.iter().flat_map(|&from| others.iter().map(move |&to| (from, to))).collect();
            let back: Vec<Route> = routes.iter().map(|&(from, to)| (to, from)).collect();
            routes =
                pick(&[routes.clone(), back.clone(), [routes.clone(), back.clone()].concat(), [routes, back].concat()]);
            tracing::info!("Partition of {routes:?}");
            self.stage.wires.lock().cut.extend(&routes);
            self.later(Relief::Join(routes));
        }
    }

    pub fn strike_drive(&mut self, kind: Kind, volume: &Arc<Volume>) {
        let copy = self.copies.iter().position(|(of, _)| Arc::ptr_eq(of, volume));
        if kind == Kind::ReturnOld && copy.is_none() {
            let mut files = volume.state.lock().files.clone();
            files.lose_power();
            return self.copies.push((volume.clone(), files));
        }
        if !self.stage.damage.lock().admit(std::slice::from_ref(volume), kind.is_loss()) {
            return;
        }
        tracing::info!("{kind:?} of {}", volume.at);
        let until = world::now() + self.outage_millis();
        match kind {
            Kind::Vanish => {
                volume.pull_out();
                self.later(Relief::Insert(volume.clone()));
            }
            Kind::Fill => {
                volume.fill(pick(&[0, 8192, 300_000, volume.capacity / 6, volume.capacity / 4]));
                self.later(Relief::Empty(volume.clone()));
            }
            Kind::Stall => volume.state.lock().trouble.stalls_until = until,
            Kind::FailSync => volume.state.lock().trouble.failing_syncs = fastrand::u32(1..3),
            Kind::FailCalls => volume.state.lock().trouble.failing_calls = fastrand::u32(1..4),
            Kind::Misplace => volume.state.lock().trouble.misplaced_writes = fastrand::u32(1..3),
            Kind::FlipBits => {
                for flip in (0..fastrand::u32(1..6)).filter_map(|_| volume.aim(|_, _| true)) {
                    tracing::info!("in {}", flip.path);
                    volume.flip(&flip);
                }
            }
            Kind::Wipe => volume.wipe(),
            _ => volume.swap(self.copies.remove(copy.expect("only an old copy can return")).1),
        }
    }

    /// One drive is spared a wipe, since a store with none left is a new store.
    pub fn exceed(&mut self, excess: Excess) {
        self.stage.damage.lock().is_excessive = true;
        let mut volumes = self.in_use();
        let spared = volumes.iter().position(|volume| volume.identity().is_some_and(|own| !own.provisional));
        if excess != Excess::Rot {
            volumes.drain(..spared.map_or(volumes.len(), |at| at + 1));
        }
        for volume in volumes.iter().take(fastrand::usize(self.stage.scenario.parity + 1..=self.stage.volumes.len())) {
            if excess != Excess::Rot {
                self.strike_drive(Kind::Wipe, volume);
                continue;
            }
            self.stage.damage.lock().admit(std::slice::from_ref(volume), true);
            for flip in (0..30).filter_map(|_| volume.aim(|path, page| path.starts_with("shards/") && page >= 2)) {
                volume.flip(&flip);
                self.reliefs.push((u64::MAX, Relief::Unflip(volume.clone(), flip)));
            }
        }
    }

    pub fn relieve(&mut self, machines: &mut [Machine], until: u64) {
        for (_, relief) in self.reliefs.extract_if(.., |(due, _)| *due <= until) {
            match relief {
                Relief::Insert(volume) => {
                    tracing::info!("{} is back", volume.at);
                    volume.state.lock().is_present = true;
                }
                Relief::Empty(volume) => volume.state.lock().trouble.foreign_bytes = 0,
                Relief::Resume(number) => machines[number].is_paused = false,
                Relief::Join(routes) => {
                    tracing::info!("{routes:?} are joined again");
                    self.stage.wires.lock().cut.retain(|route| !routes.contains(route));
                }
                Relief::Hasten(number) => _ = self.stage.wires.lock().lags.remove(&number),
                Relief::Unflip(volume, flip) => volume.flip(&flip),
            }
        }
    }

    pub fn end(&mut self, machines: &mut [Machine]) {
        self.relieve(machines, u64::MAX);
        self.stage.wires.lock().mishaps.clear();
        self.is_blackout_due = false;
        for volume in &self.stage.volumes {
            let state = &mut volume.state.lock();
            (state.trouble, state.is_present) = (Trouble::default(), true);
        }
        let living =
            machines.iter().filter_map(|machine| machine.server.as_ref()).filter(|server| !server.life.is_over());
        living.for_each(|server| server.life.light_fuse(0, false));
    }
}
