//! `check`.

use anyhow::{Result, ensure};
use master::{Cases, CheckReport};
use serde::Serialize;

use super::Options;
use super::output::{printable, table};

const EXAMPLES_SHOWN: usize = 5;

#[derive(Serialize)]
struct Verdict {
    is_sound: bool,
    #[serde(flatten)]
    report: CheckReport,
}

pub async fn run(options: &Options) -> Result<()> {
    let report: CheckReport = options.call("check", &[]).await?;
    let verdict = Verdict { is_sound: report.is_sound(), report };
    options.print(&verdict, describe)?;
    ensure!(verdict.is_sound, "the store is not sound:\n{}", advice(&verdict.report));
    Ok(())
}

fn describe(Verdict { is_sound, report }: &Verdict) -> String {
    let kinds = [
        ("Offline drives", &report.offline_drives),
        ("Missing shards", &report.missing_shards),
        ("Short shards", &report.short_shards),
        ("Stale shards", &report.stale_shards),
        ("Corrupt shards", &report.corrupt_shards),
        ("Lost chunks", &report.lost_chunks),
        ("Lost objects", &report.lost_objects),
        ("Unknown files", &report.unknown_files),
        ("Garbage files", &report.garbage_files),
        ("Inconsistencies", &report.inconsistencies),
    ];
    let CheckReport { records, chunks, shards, .. } = report;
    let mut sections = vec![
        format!("Checked {records} records, and {shards} shards of {chunks} chunks"),
        table(["Finding", "Count"], kinds.map(|(name, cases)| [name.into(), cases.count.to_string()])),
    ];
    sections.extend(kinds.iter().filter(|(_, cases)| cases.count > 0).map(|(name, cases)| examples(name, cases)));
    sections.extend(report.is_held.then(|| format!("Note: {}", admin::HOLD_NOTE)));
    sections.extend(is_sound.then(|| "The store is sound".into()));
    sections.join("\n\n")
}

fn examples(name: &str, Cases { count, examples }: &Cases) -> String {
    let shown = examples.iter().take(EXAMPLES_SHOWN).map(|example| format!("\n  {}", printable(example)));
    let more = (*count > EXAMPLES_SHOWN as u64).then(|| "\n  and more; --json lists the first thousand".into());
    format!("{name}:{}", shown.chain(more).collect::<String>())
}

fn advice(report: &CheckReport) -> String {
    let steps = [
        (report.offline_drives.count, "bring the offline drives back, or replace them with empty directories"),
        (report.bad_shards(), "have the bad shards repaired with `shardwell scrub --wait`"),
        (
            report.lost_chunks.count,
            "bring back drives that have the lost chunks' shards, or else write the lost objects again or delete them",
        ),
        (
            report.unknown_files.count,
            "the unknown files are newer than the catalog: restore a newer backup, or have them deleted with \
             `shardwell catalog release --yes`",
        ),
        (
            report.inconsistencies.count,
            "the catalog disagrees with itself: run `shardwell work pause collection`, take a backup, and report a bug",
        ),
    ];
    Vec::from_iter(steps.iter().filter(|(count, _)| *count > 0).map(|(_, step)| format!("- {step}"))).join("\n")
}
