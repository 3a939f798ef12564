use anyhow::Result;
use bytesize::ByteSize;
use erasure::{Choice, Hardware, Margin};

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

impl Plan {
    pub fn run(&self, options: &Options) -> Result<()> {
        let Self { nodes, drives_per_node, drive_size, zones, set_size } = *self;
        options.print(
            &Hardware { nodes, drives_per_node, drive_bytes: drive_size.as_u64(), zones, set_size }.plan()?,
            describe,
        )
    }
}

fn describe(report: &erasure::Plan) -> String {
    let margin = |Margin { drives, nodes, zones }| format!("{drives} / {nodes} / {zones}");
    let row = |row: &Choice| {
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
    let erasure::Plan { sets, set_size, raw_bytes, .. } = *report;
    format!(
        "Sets: {sets} of {set_size} drives; {} raw\n\n{}\n\nWhat can be lost is given as drives / nodes / zones.",
        bytes(raw_bytes),
        table(header, report.options.iter().map(row))
    )
}
