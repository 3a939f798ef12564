use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use erasure::{Layout, PoolShape};
use serde::Serialize;

use super::Options;
use super::output::{bytes, table};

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
    /// How many can be lost with all data still readable.
    nodes_can_lose: usize,
    zones_can_lose: usize,
}

/// How many of the `domains` that share a set evenly can go, if they are the ones with the most shards.
fn domains_within_parity(layout: Layout, domains: u16) -> usize {
    let shards_in = |domain| (layout.shards() + usize::from(domains) - 1 - domain) / usize::from(domains);
    let lost = (0..usize::from(domains)).scan(0, |lost, domain| {
        *lost += shards_in(domain);
        Some(*lost)
    });
    lost.take_while(|&lost| lost <= layout.parity()).count()
}

impl Plan {
    pub fn run(&self, options: &Options) -> Result<()> {
        let drives = usize::from(self.nodes) * usize::from(self.drives_per_node);
        let shape = PoolShape::new(drives, self.nodes.into(), self.set_size)?;
        ensure!((1..=self.nodes).contains(&self.zones), "--zones is 1 to {}, since each zone needs a node", self.nodes);
        let raw_bytes = self.drive_size.as_u64().checked_mul(drives as u64).filter(|&bytes| bytes > 0);
        let raw_bytes = raw_bytes.context("--drive-size must be above 0, and all drives together under 16 EiB")?;
        let row = |layout: Layout| Row {
            parity: layout.parity(),
            data: layout.data(),
            usable_bytes: (u128::from(raw_bytes) * layout.data() as u128 / layout.shards() as u128) as u64,
            ratio: layout.ratio(),
            read_quorum: layout.read_quorum(),
            write_quorum: layout.write_quorum(),
            nodes_can_lose: domains_within_parity(layout, self.nodes),
            zones_can_lose: domains_within_parity(layout, self.zones),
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
    let row = |row: &Row| {
        let mark = if row.parity == usize::from(report.default_parity) { " (default)" } else { "" };
        [
            format!("EC:{}{mark}", row.parity),
            format!("{}+{}", row.data, row.parity),
            bytes(row.usable_bytes),
            format!("{:.3}", row.ratio),
            row.read_quorum.to_string(),
            row.write_quorum.to_string(),
            row.nodes_can_lose.to_string(),
            row.zones_can_lose.to_string(),
        ]
    };
    let header =
        ["Parity", "Layout", "Usable", "Ratio", "Drives to read", "Drives to write", "Can lose nodes", "zones"];
    let Report { sets, set_size, raw_bytes, .. } = *report;
    format!(
        "Sets: {sets} of {set_size} drives; {} raw\n\n{}",
        bytes(raw_bytes),
        table(header, report.options.iter().map(row))
    )
}
