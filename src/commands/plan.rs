use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use erasure::{Layout, Margin, PoolShape};
use serde::Serialize;

use super::Options;
use super::output::{bytes, table};

const MOST_DRIVES: usize = 100_000;

#[derive(clap::Args)]
pub struct Plan {
    #[arg(long, env = "SHARDWELL_NODES", default_value_t = 1)]
    nodes: u16,
    #[arg(long, env = "SHARDWELL_DRIVES_PER_NODE")]
    drives_per_node: u16,
    /// Such as 1TiB or 18TB
    #[arg(long, env = "SHARDWELL_DRIVE_SIZE")]
    drive_size: ByteSize,
    /// Failure domains that the nodes are spread over
    #[arg(long, env = "SHARDWELL_ZONES", default_value_t = 1)]
    zones: u16,
    #[arg(long, env = "SHARDWELL_SET_SIZE")]
    set_size: Option<usize>,
}

#[derive(Serialize)]
struct Report {
    set_size: u8,
    sets: usize,
    raw_bytes: u64,
    default_parity: u8,
    options: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    parity: usize,
    data: usize,
    usable_bytes: u64,
    ratio: f64,
    read_quorum: usize,
    write_quorum: usize,
    /// The catalog's.
    voters: usize,
    /// With all data still readable.
    can_lose: Margin,
    can_lose_and_write: Margin,
}

/// Each set's drives, by node and zone, as a store would deal them out.
struct Spread {
    sets: Vec<Vec<(u16, u16)>>,
    nodes: u16,
    zones: u16,
    drives_per_node: usize,
}

impl Spread {
    fn of(plan: &Plan, shape: PoolShape) -> Self {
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

impl Plan {
    pub fn run(&self, options: &Options) -> Result<()> {
        let drives = usize::from(self.nodes) * usize::from(self.drives_per_node);
        let shape = PoolShape::new(drives, self.nodes.into(), self.set_size)?;
        ensure!((1..=self.nodes).contains(&self.zones), "--zones is 1 to {}, since each zone needs a node", self.nodes);
        let raw_bytes = self.drive_size.as_u64().checked_mul(drives as u64).filter(|&bytes| bytes > 0);
        let raw_bytes = raw_bytes.context("--drive-size must be above 0, and all drives together under 16 EiB")?;
        ensure!(drives <= MOST_DRIVES, "plan takes at most {MOST_DRIVES} drives");
        let spread = Spread::of(self, shape);
        let row = |layout: Layout| Row {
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
        options.print(
            &Report { set_size: shape.set_size, sets: shape.sets, raw_bytes, default_parity, options: rows },
            describe,
        )
    }
}

fn describe(report: &Report) -> String {
    let margin = |Margin { drives, nodes, zones }| format!("{drives} / {nodes} / {zones}");
    let row = |row: &Row| {
        let mark = if row.parity == usize::from(report.default_parity) { " (default)" } else { "" };
        [
            format!("EC:{}{mark}", row.parity),
            format!("{}+{}", row.data, row.parity),
            bytes(row.usable_bytes),
            format!("{:.3}", row.ratio),
            row.read_quorum.to_string(),
            row.write_quorum.to_string(),
            margin(row.can_lose),
            margin(row.can_lose_and_write),
        ]
    };
    let header =
        ["Parity", "Layout", "Usable", "Ratio", "Drives to read", "Drives to write", "Can lose and read", "and write"];
    let Report { sets, set_size, raw_bytes, .. } = *report;
    format!(
        "Sets: {sets} of {set_size} drives; {} raw\n\n{}\n\nWhat can be lost is given as drives / nodes / zones.",
        bytes(raw_bytes),
        table(header, report.options.iter().map(row))
    )
}
