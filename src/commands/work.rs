//! Ordering background work, and watching it.

use std::time::Duration;

use admin::StatusReport;
use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use master::Duty;
use serde_json::{Value, json};

use super::status::{describe_work, lost_objects};
use super::{Options, split_name};

const ASK_EVERY: Duration = Duration::from_millis(200);

fn duties() -> impl TypedValueParser<Value = Duty> {
    PossibleValuesParser::new(Duty::ALL.map(Duty::name)).try_map(|name| Duty::named(&name))
}

#[derive(clap::Subcommand)]
pub enum Work {
    /// Show its progress until it has finished
    Wait {
        #[arg(value_parser = duties())]
        kind: Duty,
    },
    /// Stop it until it is resumed, also across restarts
    Pause {
        #[arg(value_parser = duties())]
        kind: Duty,
    },
    Resume {
        #[arg(value_parser = duties())]
        kind: Duty,
    },
    /// End it; what it has done stays done
    Cancel {
        #[arg(value_parser = duties())]
        kind: Duty,
    },
}

#[derive(clap::Args)]
pub struct Wait {
    /// Show progress, and return when the work has finished
    #[arg(long, env = "SHARDWELL_WAIT", value_parser = clap::builder::BoolishValueParser::new())]
    pub wait: bool,
}

#[derive(clap::Args)]
pub struct Recode {
    #[arg(value_name = "BUCKET[/PREFIX/]")]
    name: String,
    #[command(flatten)]
    wait: Wait,
}

fn report(options: &Options, kind: Duty, state: &str) -> Result<()> {
    options.print(&json!({ "kind": kind.to_string(), "state": state }), |_| format!("{kind}: {state}"))
}

/// Returns the last status, which still has the work if that is paused or blocked.
async fn watch(options: &Options, kind: Duty) -> Result<StatusReport> {
    let progress = ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {msg}")?);
    loop {
        let status: StatusReport = options.call("status", &[]).await?;
        ensure!(!status.sets.is_empty(), "the store is not open; see `shardwell status`");
        let Some(work) = status.work.iter().find(|work| work.kind == kind.to_string() && work.state == "running")
        else {
            progress.finish_and_clear();
            return Ok(status);
        };
        progress.set_length(progress.length().unwrap_or(0).max(work.bytes_left));
        progress.set_position(progress.length().unwrap_or(0) - work.bytes_left);
        progress.set_message(describe_work(work));
        tokio::time::sleep(ASK_EVERY).await;
    }
}

async fn until_finished(options: &Options, kind: Duty) -> Result<StatusReport> {
    let status = watch(options, kind).await?;
    match status.work.iter().find(|work| work.kind == kind.to_string()) {
        None => Ok(status),
        Some(work) if work.state == "paused" => bail!("{kind} is paused; run `shardwell work resume {kind}`"),
        Some(work) => bail!("{}; see `shardwell status`", describe_work(work)),
    }
}

impl Wait {
    pub async fn after(&self, options: &Options, kind: Duty, call: &str, arguments: &[(&str, &str)]) -> Result<()> {
        options.call::<Value>(call, arguments).await?;
        if self.wait && until_finished(options, kind).await?.chunks.lost > 0 {
            eprintln!("warning: the chunks that are lost stay as they are; see `shardwell status`");
        }
        report(options, kind, if self.wait { "finished" } else { "started" })
    }
}

impl Work {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let (kind, call, state) = match *self {
            Self::Wait { kind } => {
                return until_finished(options, kind).await.and_then(|_| report(options, kind, "finished"));
            }
            Self::Pause { kind } => (kind, "work-pause", "paused"),
            Self::Resume { kind } => (kind, "work-resume", "resumed"),
            Self::Cancel { kind } => (kind, "work-cancel", "cancelled"),
        };
        options.call::<Value>(call, &[("work", &kind.to_string())]).await?;
        report(options, kind, state)
    }
}

impl Recode {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let (bucket, prefix) = split_name(&self.name)?;
        self.wait.after(options, Duty::Recode, "recode", &[("bucket", bucket), ("key", prefix)]).await
    }
}

pub async fn scrub(wait: &Wait, options: &Options) -> Result<()> {
    if !wait.wait {
        return wait.after(options, Duty::Scrub, "scrub", &[]).await;
    }
    let before = options.call::<StatusReport>("status", &[]).await?.last_scrub.map(|last| last.id);
    options.call::<Value>("scrub", &[]).await?;
    let last = until_finished(options, Duty::Scrub).await?.last_scrub;
    let Some(scrub) = last.filter(|last| Some(last.id) != before) else { bail!("the scrub was cancelled") };
    let status = watch(options, Duty::Repair).await?;
    let (degraded, lost) = (status.chunks.degraded, status.chunks.lost);
    let summary = json!({
        "chunks": scrub.chunks,
        "damaged_shards": scrub.damaged_shards,
        "degraded_chunks": degraded,
        "lost_chunks": lost,
        "lost_objects": status.lost_objects,
    });
    options.print(&summary, |_| {
        let found = format!("Checked {} chunks, and found {} damaged shards.", scrub.chunks, scrub.damaged_shards);
        format!(
            "{found} After repair, {degraded} chunks are degraded and {lost} are lost.\n{}",
            lost_objects(&status, usize::MAX)
        )
    })?;
    ensure!(
        lost == 0,
        "some data cannot be read; bring back any drive that is offline. If none is, delete and purge those objects \
         that a GET fails on, and the rest are repaired"
    );
    Ok(())
}
