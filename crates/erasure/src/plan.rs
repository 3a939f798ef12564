//! The calculator: what some hardware gives at each parity.

use serde::Serialize;

use crate::{Layout, Margin, PoolShape, ShapeError};

const MOST_DRIVES: usize = 100_000;

pub struct Hardware {
    pub nodes: u16,
    pub drives_per_node: u16,
    pub drive_bytes: u64,
    pub zones: u16,
    pub set_size: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Shape(#[from] ShapeError),
    #[error("there can be 1 to {0} zones, since each needs a node")]
    Zones(u16),
    #[error("the drive size must be above 0, and all drives together under 16 EiB")]
    Size,
    #[error("a plan takes at most {MOST_DRIVES} drives")]
    TooManyDrives,
}

#[derive(Serialize)]
pub struct Plan {
    pub set_size: u8,
    pub sets: usize,
    pub raw_bytes: u64,
    pub default_parity: u8,
    pub options: Vec<Choice>,
}

#[derive(Serialize)]
pub struct Choice {
    pub parity: usize,
    pub data: usize,
    pub usable_bytes: u64,
    pub ratio: f64,
    pub read_quorum: usize,
    pub write_quorum: usize,
    /// The catalog's.
    pub voters: usize,
    /// With all data still readable.
    pub can_lose: Margin,
    pub can_lose_and_write: Margin,
}

/// Each set's drives, by node and zone, as a store would deal them out.
struct Spread {
    sets: Vec<Vec<(u16, u16)>>,
    nodes: u16,
    zones: u16,
    drives_per_node: usize,
}

impl Spread {
    fn of(plan: &Hardware, shape: PoolShape) -> Self {
        let drives = (0..plan.nodes).flat_map(|node| vec![(node % plan.zones, node); plan.drives_per_node.into()]);
        let (places, mut sets): (Vec<_>, _) = (drives.collect(), vec![Vec::new(); shape.sets]);
        shape.deal(&places).into_iter().zip(places).for_each(|(set, (zone, node))| sets[set].push((node, zone)));
        Self { sets, nodes: plan.nodes, zones: plan.zones, drives_per_node: plan.drives_per_node.into() }
    }

    fn voters(&self, layout: Layout) -> usize {
        let (nodes, odd) = (usize::from(self.nodes), 2 * layout.parity() + 1);
        // Two zones that the data outlasts get as many each.
        if self.zones == 2 && layout.parity() == layout.data() && nodes % 2 == 0 {
            nodes.min(odd + 1)
        } else {
            nodes.min(odd)
        }
    }

    /// With `shards` of each chunk, and `voters` of the catalog, left.
    fn margin(&self, layout: Layout, shards: usize, voters: usize) -> Margin {
        let mirrors = self.drives_per_node.min(layout.parity() + 1).min(layout.shards().div_ceil(self.nodes.into()));
        let seats = (0..self.voters(layout) as u16).map(|node| ((node, node % self.zones), mirrors));
        // A set with extra members puts a chunk on the most even choice of them.
        let spread = |set: &Vec<(u16, u16)>| {
            let turn = |at: usize| set[..at].iter().filter(|place| **place == set[at]).count();
            let mut order = Vec::from_iter(0..set.len());
            order.sort_by_key(|&at| (turn(at), set[at]));
            Margin::of(order[..layout.shards()].iter().map(|&at| set[at]), shards)
        };
        let margins = self.sets.iter().map(spread).chain([Margin::of_voters(seats.collect(), voters)]);
        margins.map(Option::unwrap_or_default).reduce(Margin::least).unwrap_or_default()
    }
}

impl Hardware {
    pub fn plan(&self) -> Result<Plan, PlanError> {
        let drives = usize::from(self.nodes) * usize::from(self.drives_per_node);
        let shape = PoolShape::new(drives, self.nodes.into(), self.set_size)?;
        if !(1..=self.nodes).contains(&self.zones) {
            return Err(PlanError::Zones(self.nodes));
        }
        let raw_bytes =
            self.drive_bytes.checked_mul(drives as u64).filter(|&bytes| bytes > 0).ok_or(PlanError::Size)?;
        if drives > MOST_DRIVES {
            return Err(PlanError::TooManyDrives);
        }
        let spread = Spread::of(self, shape);
        let row = |layout: Layout| Choice {
            parity: layout.parity(),
            data: layout.data(),
            usable_bytes: (u128::from(raw_bytes) * layout.data() as u128 / layout.shards() as u128) as u64,
            ratio: layout.ratio(),
            read_quorum: layout.read_quorum(),
            write_quorum: layout.write_quorum(),
            voters: spread.voters(layout),
            can_lose: spread.margin(layout, layout.read_quorum(), spread.voters(layout).div_ceil(2)),
            can_lose_and_write: spread.margin(layout, layout.write_quorum(), spread.voters(layout) / 2 + 1),
        };
        let rows = (0..).map_while(|parity| Layout::coded(shape.set_size, parity).ok()).map(row).collect();
        let default_parity = Layout::default_parity(shape.set_size);
        Ok(Plan { set_size: shape.set_size, sets: shape.sets, raw_bytes, default_parity, options: rows })
    }
}
