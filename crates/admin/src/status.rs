//! The report behind `shardwell status`.

use std::collections::BTreeMap;
use std::sync::Arc;

use erasure::Margin;
use master::{
    Activity, DriveHealth, Findings, Health, Master, MasterError, Membership, NodeHealth, Operation, Progress,
    Scrubbed, SetHealth, State, Waiting, WebhookState,
};
use serde::{Deserialize, Serialize};

use crate::{Here, ReplicationReport, replication};

pub const HOLD_NOTE: &str =
    "the catalog was restored from a backup, and no shard file is deleted until `shardwell catalog release --yes`";

#[derive(Default, Serialize, Deserialize)]
pub struct StatusReport {
    pub health: String,
    /// Empty while there is none.
    pub master: String,
    /// How many more drives, or nodes, or zones can fail with all data still readable.
    pub can_lose: Margin,
    /// The same with writes still taken. `None` if they are not taken now.
    pub can_lose_and_write: Option<Margin>,
    /// What an operator should know or do.
    pub notes: Vec<String>,
    /// A restore keeps every file from being deleted.
    pub is_held: bool,
    pub objects: u64,
    pub live_bytes: u64,
    pub trash_bytes: u64,
    /// Purged or padding, and still on the drives.
    pub reclaimable_bytes: u64,
    /// What `recode` would rewrite.
    pub recode_bytes: u64,
    /// After parity, on the drives that are online.
    pub capacity_bytes: u64,
    pub free_bytes: u64,
    pub chunks: ChunkCounts,
    pub catalog: CatalogReport,
    /// As `bucket/key`; the first thousand.
    pub lost_objects: Vec<String>,
    pub work: Vec<WorkReport>,
    /// Snapshots, renames and removals that are under way.
    pub operations: Vec<Operation>,
    pub last_scrub: Option<ScrubReport>,
    pub replication: Vec<ReplicationReport>,
    pub nodes: Vec<NodeReport>,
    pub sets: Vec<SetReport>,
    pub drives: Vec<DriveReport>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ChunkCounts {
    pub total: u64,
    pub degraded: u64,
    pub lost: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CatalogReport {
    pub voters: usize,
    /// Of all voters together.
    pub mirrors: usize,
    pub wanted_mirrors: usize,
}

#[derive(Serialize, Deserialize)]
pub struct NodeReport {
    pub node: String,
    pub zone: String,
    /// `online` or `offline`.
    pub state: String,
    pub is_voter: bool,
}

#[derive(Serialize, Deserialize)]
pub struct WorkReport {
    pub kind: String,
    /// `running`, `paused` or `blocked`.
    pub state: String,
    /// What it waits for, if it is blocked.
    pub waits_for: Option<String>,
    pub bytes_left: u64,
    pub seconds_left: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct ScrubReport {
    pub id: u64,
    pub finished: String,
    pub chunks: u64,
    pub damaged_shards: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SetReport {
    pub pool: u16,
    pub set: u16,
    pub drives: usize,
    pub online: usize,
    pub data: usize,
    pub parity: usize,
    pub read_quorum: usize,
    pub write_quorum: usize,
    /// How many more drives can fail with all data still readable.
    pub can_lose: usize,
    /// How many more can fail with writes still taken. `None` if they are not taken now.
    pub can_lose_and_write: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct DriveReport {
    pub node: String,
    pub zone: String,
    pub path: String,
    /// 0 while the catalog is not open.
    pub pool: u16,
    pub set: u16,
    pub state: String,
    pub shard_bytes: u64,
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub has_mirror: bool,
    pub has_index: bool,
}

fn state(problem: &Option<String>) -> String {
    if problem.is_some() { "offline" } else { "online" }.into()
}

pub async fn report(master: &Arc<Master>, here: &Here) -> StatusReport {
    let Findings { recode_bytes, lost_objects } = master.findings().await;
    let work = master.progress(recode_bytes).into_iter().map(work_report).collect();
    let last_scrub = master.last_scrub().map(|Scrubbed { id, finished, chunks, damaged_shards }| ScrubReport {
        id,
        finished: humantime::format_rfc3339_seconds(finished.into()).to_string(),
        chunks,
        damaged_shards,
    });
    let operations = master.operations();
    let mut report = of_open_store(&master.health(), here);
    report.notes.extend(master.are_secrets_locked().then(|| MasterError::SecretsLocked.to_string()));
    for WebhookState { name, waiting, failure, .. } in master.webhooks() {
        report
            .notes
            .extend(failure.map(|failure| format!("{waiting} events are waiting for the webhook {name}: {failure}")));
    }
    let replication = replication::reports(master).await;
    report.notes.extend(replication.iter().filter_map(ReplicationReport::note));
    StatusReport { recode_bytes, lost_objects, work, operations, last_scrub, replication, ..report }
}

/// What a node can tell by itself.
pub fn waiting(Waiting { reason, drives }: Waiting, here: &Here) -> StatusReport {
    let problems =
        drives.iter().filter_map(|(path, problem)| Some(format!("{} {}", path.display(), problem.as_ref()?)));
    let drive = |(path, problem): &(std::path::PathBuf, _)| DriveReport {
        node: here.address.clone(),
        zone: here.zone.clone(),
        path: path.display().to_string(),
        state: state(problem),
        ..DriveReport::default()
    };
    let (notes, drives) = ([reason].into_iter().chain(problems).collect(), drives.iter().map(drive).collect());
    StatusReport { health: "unavailable".into(), drives, notes, ..StatusReport::default() }
}

fn work_report(Progress { duty, activity, bytes_left, time_left }: Progress) -> WorkReport {
    let (state, waits_for) = match activity {
        Activity::Running => ("running", None),
        Activity::Paused => ("paused", None),
        Activity::Blocked(obstacle) => ("blocked", Some(obstacle.into())),
    };
    WorkReport {
        kind: duty.to_string(),
        state: state.into(),
        waits_for,
        bytes_left,
        seconds_left: time_left.map(|time| time.as_secs()),
    }
}

fn drive_report(drive: &DriveHealth, here: &Here) -> DriveReport {
    let member = &drive.member;
    let is_draining = drive.problem.is_none() && member.membership == Membership::Draining;
    DriveReport {
        node: here.name(&member.location.node),
        zone: member.zone.clone(),
        path: member.location.path.display().to_string(),
        state: if is_draining { "draining".into() } else { state(&drive.problem) },
        pool: member.set.pool,
        set: member.set.set,
        shard_bytes: drive.shard_bytes,
        total_bytes: drive.space.total_bytes,
        free_bytes: drive.space.free_bytes,
        has_mirror: drive.has_mirror,
        has_index: drive.has_index,
    }
}

/// A node that is offline gets one note, and not one for each of its drives.
fn notes_on_node(node: &NodeHealth, health: &Health) -> Vec<String> {
    const OVERDUE: &str = "it has been offline for longer than repair.after";
    let (name, mut notes) = (&node.name, Vec::new());
    let mut drives = health.drives.iter().filter(|drive| drive.member.location.node == *name);
    if let Some(problem) = &node.problem {
        notes.push(format!("{name} is offline: {problem}"));
        notes.extend(drives.any(|drive| drive.needs_replacing).then(|| format!("replace {name}: {OVERDUE}")));
        return notes;
    }
    if node.lacks_log && name.is_in_cluster() {
        notes.push(format!(
            "{name} takes no commits now: it is catching up, or lacks its log or most drives of its set"
        ));
    }
    for DriveHealth { member, problem, needs_replacing, .. } in drives {
        notes.extend(problem.as_ref().map(|problem| format!("{} {problem}", member.location)));
        notes.extend(needs_replacing.then(|| format!("replace {}: {OVERDUE}", member.location)));
    }
    notes
}

fn of_open_store(health: &Health, here: &Here) -> StatusReport {
    let mut notes: Vec<String> = health.sets.iter().filter_map(note_on).collect();
    notes.extend(health.nodes.iter().flat_map(|node| notes_on_node(node, health)));
    if health.master.is_none() {
        notes.push("only half of the catalog's voters are left; bring one back or, if they are dead, run `shardwell catalog recover`".into());
    }
    let node_report = |node: &NodeHealth| NodeReport {
        node: here.name(&node.name),
        zone: node.zone.clone(),
        state: state(&node.problem),
        is_voter: node.votes,
    };
    notes.extend(health.is_held.then(|| HOLD_NOTE.into()));
    if health.unknown_files > 0 {
        let files = health.unknown_files;
        notes.push(format!("{files} shard files are newer than the catalog, which may be an old copy; nothing is deleted while they are there, or until `shardwell catalog release --yes`"));
    }
    let file_system = |drive: &DriveHealth| (drive.member.location.node.clone(), drive.space.file_system);
    let mut sharers: BTreeMap<_, u64> = BTreeMap::new();
    let online = || health.drives.iter().filter(|drive| drive.problem.is_none());
    online().for_each(|drive| *sharers.entry(file_system(drive)).or_default() += 1);
    if let Some(most) = sharers.values().max().filter(|&&most| most > 1) {
        notes.push(format!("{most} drives share one file system, so they would fail together"));
    }
    let usable = |set: &SetHealth, bytes: fn(&DriveHealth) -> u64| {
        let own = online().filter(|drive| drive.member.set == set.id);
        set.layout.capacity(own.map(|drive| bytes(drive) / sharers[&file_system(drive)]).collect())
    };
    let writable = health.sets.iter().filter(|set| set.spare_for_writes().is_some());
    StatusReport {
        health: match health.state {
            State::Healthy => "healthy",
            State::Degraded => "degraded",
            State::ReadOnly => "read-only",
            State::Unavailable => "unavailable",
        }
        .into(),
        master: health.master.as_ref().map(|node| here.name(node)).unwrap_or_default(),
        can_lose: health.can_lose,
        can_lose_and_write: health.can_lose_and_write,
        notes,
        is_held: health.is_held,
        objects: health.objects,
        live_bytes: health.live_bytes,
        trash_bytes: health.trash_bytes,
        reclaimable_bytes: health.reclaimable_bytes,
        capacity_bytes: health.sets.iter().map(|set| usable(set, |drive| drive.space.total_bytes)).sum(),
        free_bytes: writable.map(|set| usable(set, |drive| drive.room_bytes)).sum(),
        chunks: ChunkCounts { total: health.chunks, degraded: health.degraded_chunks, lost: health.lost_chunks },
        catalog: CatalogReport {
            voters: health.nodes.iter().filter(|node| node.votes).count(),
            mirrors: health.mirrors,
            wanted_mirrors: health.wanted_mirrors,
        },
        sets: health.sets.iter().map(set_report).collect(),
        nodes: health.nodes.iter().map(node_report).collect(),
        drives: health.drives.iter().map(|drive| drive_report(drive, here)).collect(),
        ..StatusReport::default()
    }
}

fn note_on(set: &SetHealth) -> Option<String> {
    let lost =
        |which, needed, has| format!("{} has lost {which} quorum: it needs {needed} drives and has {has}", set.id);
    if !set.has_read_quorum() {
        Some(lost("read", set.layout.read_quorum(), set.online))
    } else if set.open > 0 && set.spare_for_writes().is_none() {
        Some(lost("write", set.layout.write_quorum(), set.open))
    } else {
        (set.layout.parity() == 0).then(|| format!("{} has no parity: losing a drive loses data", set.id))
    }
}

fn set_report(set: &SetHealth) -> SetReport {
    SetReport {
        pool: set.id.pool,
        set: set.id.set,
        drives: set.members,
        online: set.online,
        data: set.layout.data(),
        parity: set.layout.parity(),
        read_quorum: set.layout.read_quorum(),
        write_quorum: set.layout.write_quorum(),
        can_lose: set.spare_for_reads,
        can_lose_and_write: set.spare_for_writes(),
    }
}
