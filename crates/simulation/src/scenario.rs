//! What a seed asks for. Each run has only some kinds of fault, so that the rare ones get runs to themselves.

use crate::faults::Kind;
use crate::world::{chance, pick};

/// Nodes, drives of a pool on each, and parity.
const MACHINES: &[(usize, usize, usize)] = &[
    (1, 1, 0),
    (1, 2, 1),
    (1, 3, 1),
    (1, 4, 1),
    (1, 4, 2),
    (1, 4, 2),
    (1, 5, 2),
    (1, 6, 2),
    (1, 6, 3),
    (1, 8, 4),
    (1, 16, 4),
];
const CLUSTERS: &[(usize, usize, usize)] = &[
    (2, 2, 2),
    (3, 1, 1),
    (3, 1, 1),
    (3, 2, 2),
    (3, 2, 3),
    (4, 1, 1),
    (4, 1, 2),
    (4, 1, 2),
    (4, 2, 4),
    (5, 1, 1),
    (5, 1, 2),
];

#[derive(Debug)]
pub struct Scenario {
    pub nodes: usize,
    pub drives_per_node: usize,
    pub parity: usize,
    pub listed_pools: usize,
    pub drive_bytes: usize,
    pub settings: Vec<(&'static str, String)>,
    pub open_shards: usize,
    /// The longest that a sound disk takes to sync.
    pub disk_millis: u64,
    pub faults: Vec<Kind>,
    pub fault_every_millis: u64,
    pub storms: usize,
    pub excess: Option<Excess>,
    /// Outages may outlast a lease.
    pub has_long_outages: bool,
    /// Objects have so much metadata that work on a prefix takes several commits.
    pub has_bulky_records: bool,
    pub has_large_objects: bool,
    pub keeps_trash: bool,
    pub has_operator: bool,
    pub has_zones: bool,
    pub is_restored: bool,
}

/// Damage to more drives than there is parity, in the last storm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excess {
    /// Of shards. It is undone afterwards, and then nothing may be missing.
    Rot,
    Wipes,
    /// Of an idle store, so that it is known which shards must stay.
    WipesAtRest,
}

impl Scenario {
    /// Every fourth seed has a cluster.
    pub fn draw(seed: u64) -> Self {
        let (nodes, drives_per_node, parity) = pick(if seed.is_multiple_of(4) { CLUSTERS } else { MACHINES });
        let (keeps_trash, share) = (chance(60), pick(&[15, 30, 60]));
        let mut faults: Vec<Kind> =
            Kind::ALL.into_iter().filter(|kind| (nodes > 1 || !kind.needs_cluster()) && chance(share)).collect();
        faults.push(pick(&[Kind::PowerCut, Kind::Blackout, Kind::Vanish]));
        let settings = [
            ("parity", parity.to_string()),
            ("parity-failure", pick(&["upgrade", "upgrade", "ignore"]).into()),
            ("repair.after", pick(&["1s", "10m"]).into()),
            ("trash.keep", if keeps_trash { "3d" } else { pick(&["0s", "1s"]) }.into()),
        ];
        let drawn = Self {
            nodes,
            drives_per_node,
            parity,
            listed_pools: if nodes * drives_per_node <= 6 && chance(25) { 2 } else { 1 },
            drive_bytes: pick(&[32, 64, 64, 256]) << 20,
            settings: settings.into(),
            open_shards: pick(&[4, 1000]),
            disk_millis: pick(&[1, 3, 12]),
            faults,
            fault_every_millis: pick(&[200, 600, 2000]),
            storms: pick(&[1, 2, 2, 3]),
            excess: chance(10).then(|| pick(&[Excess::Rot, Excess::Wipes, Excess::WipesAtRest])),
            has_long_outages: chance(4),
            has_bulky_records: chance(15),
            has_large_objects: chance(15),
            keeps_trash,
            has_operator: chance(60),
            has_zones: chance(50),
            is_restored: chance(8),
        };
        // Or the catalog may fill a drive for good.
        Self { drive_bytes: drawn.drive_bytes * if drawn.has_bulky_records { 2 } else { 1 }, ..drawn }
    }

    /// With no fault of its own, for a story.
    pub fn plain(nodes: usize, drives_per_node: usize, parity: usize) -> Self {
        let settings = vec![("parity", parity.to_string())];
        let drawn =
            Self { listed_pools: 1, drive_bytes: 256 << 20, keeps_trash: true, has_operator: false, ..Self::draw(1) };
        Self { nodes, drives_per_node, parity, settings, has_long_outages: false, has_large_objects: false, ..drawn }
    }

    pub fn set_size(&self) -> usize {
        self.nodes * self.drives_per_node
    }

    pub fn zone(&self, machine: usize) -> String {
        format!("zone{}", if self.has_zones { machine } else { 0 })
    }
}
