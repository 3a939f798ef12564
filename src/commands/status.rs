use admin::{DriveReport, SetReport, StatusReport};
use anyhow::Result;

use super::Options;
use super::output::{bytes, printable, table};

pub async fn run(options: &Options) -> Result<()> {
    options.print(&options.call("status", &[]).await?, describe)
}

fn describe(status: &StatusReport) -> String {
    let mut summary = vec![format!("Health:   {}", status.health), format!("Master:   {}", status.master)];
    let mut sections = Vec::new();
    if !status.sets.is_empty() {
        let (chunks, catalog) = (&status.chunks, &status.catalog);
        summary.extend([
            format!(
                "Objects:  {}, {} live, {} in the trash",
                status.objects,
                bytes(status.live_bytes),
                bytes(status.trash_bytes)
            ),
            format!("Space:    {} free of {}, after parity", bytes(status.free_bytes), bytes(status.capacity_bytes)),
            format!("Chunks:   {}, {} degraded, {} lost", chunks.total, chunks.degraded, chunks.lost),
            format!("Catalog:  {} of {} mirrors", catalog.mirrors, catalog.wanted_mirrors),
        ]);
        let header = ["Pool", "Set", "Layout", "Online", "Can lose and read", "Can lose and write"];
        sections.push(table(header, status.sets.iter().map(set_row)));
    }
    sections.insert(0, summary.join("\n"));
    sections.push(table(["Drive", "Set", "State", "Shards", "Free", "Catalog"], status.drives.iter().map(drive_row)));
    sections.push(status.notes.iter().map(|note| format!("Note: {}\n", printable(note))).collect());
    sections.join("\n\n")
}

fn set_row(set: &SetReport) -> [String; 6] {
    [
        set.pool.to_string(),
        set.set.to_string(),
        format!("{}+{}", set.data, set.parity),
        format!("{} of {}", set.online, set.drives),
        set.can_lose.to_string(),
        set.can_lose_and_write.map_or("no quorum".into(), |drives| drives.to_string()),
    ]
}

fn drive_row(drive: &DriveReport) -> [String; 6] {
    let roles = [(drive.has_mirror, "mirror"), (drive.has_index, "index")];
    [
        drive.path.clone(),
        if drive.pool == 0 { String::new() } else { format!("{}.{}", drive.pool, drive.set) },
        drive.state.clone(),
        bytes(drive.shard_bytes),
        if drive.total_bytes == 0 { String::new() } else { bytes(drive.free_bytes) },
        roles.iter().filter(|(has, _)| *has).map(|&(_, role)| role).collect::<Vec<_>>().join(", "),
    ]
}
