//! What outlasts the servers: the disks, the wires, and all that is kept to judge the run.

use std::sync::Arc;

use drive::Location;
use master::CommandLine;
use parking_lot::Mutex;
use peer::NodeName;

use crate::damage::Damage;
use crate::disk::Volume;
use crate::history::History;
use crate::inspection::Inspector;
use crate::network::Wires;
use crate::scenario::Scenario;
use crate::workload::Contents;

pub const POOLS: usize = 2;

pub struct Stage {
    pub scenario: Scenario,
    /// Those of each pool, and then a spare for the first pool on each machine.
    pub volumes: Vec<Arc<Volume>>,
    pub wires: Arc<Mutex<Wires>>,
    pub damage: Mutex<Damage>,
    pub inspector: Inspector,
    pub history: Mutex<History>,
    pub contents: Mutex<Contents>,
}

pub fn node_name(scenario: &Scenario, machine: usize) -> NodeName {
    if scenario.nodes > 1 { NodeName::new(&format!("n{machine}:9")) } else { NodeName::default() }
}

impl Stage {
    pub fn new(scenario: Scenario) -> Arc<Self> {
        let volume = |machine, pool, path: String| {
            let at = Location { node: node_name(&scenario, machine), path: path.into() };
            Volume::new(at, machine, pool, scenario.drive_bytes)
        };
        let (size, per_node) = (scenario.set_size(), scenario.drives_per_node);
        let pooled = (0..POOLS * size).map(|at| volume(at % size / per_node, at / size, format!("/d{at}")));
        let spares = (0..scenario.nodes).map(|machine| volume(machine, 0, format!("/spare{machine}")));
        let (volumes, damage) = (Vec::from_iter(pooled.chain(spares)), Damage::new(scenario.parity).into());
        volumes[..scenario.listed_pools * size].iter().for_each(|volume| volume.state.lock().is_in_use = true);
        let (wires, history, contents) = Default::default();
        Arc::new(Self {
            inspector: Inspector::new(!scenario.has_long_outages),
            scenario,
            volumes,
            wires,
            damage,
            history,
            contents,
        })
    }

    /// Trash goes early when space is short.
    pub fn keeps_trash(&self) -> bool {
        self.scenario.keeps_trash && self.volumes.iter().all(|volume| !volume.state.lock().has_been_low)
    }

    pub fn pool(&self, pool: usize) -> &[Arc<Volume>] {
        let size = self.scenario.set_size();
        &self.volumes[pool * size..][..size]
    }

    pub fn spares(&self) -> &[Arc<Volume>] {
        &self.volumes[POOLS * self.scenario.set_size()..]
    }

    pub fn line(&self) -> CommandLine {
        let listed = |pool| self.pool(pool).iter().map(|volume| volume.at.clone()).collect();
        CommandLine { pools: (0..self.scenario.listed_pools).map(listed).collect(), set_size: None }
    }

    pub fn volumes_of(&self, machine: usize) -> impl Iterator<Item = &Arc<Volume>> {
        self.volumes.iter().filter(move |volume| volume.machine == machine)
    }
}
