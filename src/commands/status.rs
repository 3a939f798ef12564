use std::time::Duration;

use admin::{DriveReport, NodeReport, SetReport, StatusReport, WorkReport};
use anyhow::Result;
use erasure::Margin;

use super::Options;
use super::output::{bytes, printable, table};

const LOST_OBJECTS_SHOWN: usize = 20;

pub async fn run(options: &Options) -> Result<()> {
    options.print(&options.call("status", &[]).await?, describe)
}

fn describe(status: &StatusReport) -> String {
    let (master, is_cluster) = (if status.master.is_empty() { "none" } else { &status.master }, status.nodes.len() > 1);
    let mut summary = vec![format!("Health:   {}", status.health), format!("Master:   {master}")];
    let mut sections = Vec::new();
    if !status.sets.is_empty() {
        let (chunks, catalog) = (&status.chunks, &status.catalog);
        summary.extend([
            format!(
                "Objects:  {}, {} live, {} in the trash, {} reclaimable",
                status.objects,
                bytes(status.live_bytes),
                bytes(status.trash_bytes),
                bytes(status.reclaimable_bytes)
            ),
            format!("Space:    {} free of {}, after parity", bytes(status.free_bytes), bytes(status.capacity_bytes)),
            format!("Chunks:   {}, {} degraded, {} lost", chunks.total, chunks.degraded, chunks.lost),
            format!("Catalog:  {} of {} mirrors", catalog.mirrors, catalog.wanted_mirrors),
        ]);
        if is_cluster {
            summary.push(format!("Can lose: {} and still read", margin(status.can_lose)));
            summary.extend(status.can_lose_and_write.map(|left| format!("          {} and still write", margin(left))));
            sections.push(table(
                ["Node", "Zone", "State", "Catalog"],
                status.nodes.iter().map(|node| node_row(node, master)),
            ));
        }
        if status.recode_bytes > 0 {
            summary.push(format!("Recode:   would rewrite {}", bytes(status.recode_bytes)));
        }
        summary.extend(
            status
                .last_scrub
                .iter()
                .map(|last| format!("Scrubbed: {}, {} damaged shards", last.finished, last.damaged_shards)),
        );
        summary.extend(status.work.iter().map(|work| format!("Work:     {}", describe_work(work))));
        summary.extend(
            status
                .operations
                .iter()
                .map(|one| format!("Work:     {}, {} of {} objects", one.title, one.done, one.objects)),
        );
        summary.extend(status.replication.iter().map(|own| format!("Copies:   {}", super::replication::describe(own))));
        let header = ["Pool", "Set", "Layout", "Online", "Can lose and read", "Can lose and write"];
        sections.push(table(header, status.sets.iter().map(set_row)));
    }
    sections.insert(0, summary.join("\n"));
    sections.push(table(
        ["Drive", "Set", "State", "Shards", "Free", "Catalog"],
        status.drives.iter().map(|drive| drive_row(drive, is_cluster)),
    ));
    sections.push(
        status.notes.iter().map(|note| format!("Note: {}\n", printable(note))).collect::<String>()
            + &lost_objects(status, LOST_OBJECTS_SHOWN),
    );
    sections.join("\n\n")
}

pub fn lost_objects(status: &StatusReport, most: usize) -> String {
    let lines = status.lost_objects.iter().take(most).map(|name| format!("Lost: {}\n", printable(name)));
    lines
        .chain((status.lost_objects.len() > most).then(|| "Lost: more, which `status --json` lists\n".into()))
        .collect()
}

pub fn describe_work(WorkReport { kind, state, waits_for, bytes_left, seconds_left }: &WorkReport) -> String {
    let time = seconds_left
        .map(|seconds| format!(", about {}", humantime::format_duration(Duration::from_secs(seconds.max(1)))));
    let obstacle = waits_for.as_ref().map(|obstacle| format!(", and waits for {obstacle}"));
    format!("{kind} is {state}, {} left{}", bytes(*bytes_left), time.or(obstacle).unwrap_or_default())
}

fn set_row(set: &SetReport) -> [String; 6] {
    [
        set.pool.to_string(),
        set.set.to_string(),
        format!("{}+{}", set.data, set.parity),
        format!("{} of {}", set.online, set.drives),
        set.can_lose.to_string(),
        set.can_lose_and_write.map_or("no writes".into(), |drives| drives.to_string()),
    ]
}

fn margin(Margin { drives, nodes, zones }: Margin) -> String {
    let count = |number, thing| format!("{number} {thing}{}", if number == 1 { "" } else { "s" });
    format!("{}, {} or {}", count(drives, "drive"), count(nodes, "node"), count(zones, "zone"))
}

fn node_row(node: &NodeReport, master: &str) -> [String; 4] {
    let role = if node.node == master {
        "master"
    } else if node.is_voter {
        "voter"
    } else {
        ""
    };
    [node.node.clone(), node.zone.clone(), node.state.clone(), role.into()]
}

fn drive_row(drive: &DriveReport, shows_node: bool) -> [String; 6] {
    let roles = [(drive.has_mirror, "mirror"), (drive.has_index, "index")];
    [
        format!("{}{}", if shows_node { drive.node.as_str() } else { "" }, drive.path),
        if drive.pool == 0 { String::new() } else { format!("{}.{}", drive.pool, drive.set) },
        drive.state.clone(),
        bytes(drive.shard_bytes),
        if drive.total_bytes == 0 { String::new() } else { bytes(drive.free_bytes) },
        roles.iter().filter(|(has, _)| *has).map(|&(_, role)| role).collect::<Vec<_>>().join(", "),
    ]
}
