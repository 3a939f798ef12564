//! `replication` and `resync`.

use std::path::PathBuf;
use std::time::Duration;

use admin::{ReplicationReport, StatusReport};
use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde_json::Value;
use tokio::time::Instant;

use super::output::{printable, table};
use super::work::Wait;
use super::{Options, given, remote};
use crate::text_file;

const ASK_EVERY: Duration = Duration::from_millis(200);
/// How long a wait goes on while a failure keeps everything from moving.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum Replication {
    /// Copy a bucket's changes to a target from now on, or change its address or key
    #[command(after_help = "The target's key comes from SHARDWELL_TARGET_ACCESS_KEY and SHARDWELL_TARGET_SECRET_KEY.")]
    Set {
        bucket: String,
        /// With no bucket, one of the same name. It is made if there is none
        #[arg(value_name = "URL[/BUCKET]")]
        target: String,
        /// Never delete an object or a version there
        #[arg(long)]
        keep_deleted: bool,
        /// The region in the target's signatures
        #[arg(long, value_name = "NAME")]
        target_region: Option<String>,
        /// Trust this PEM certificate for the target, in place of the system's
        #[arg(long, value_name = "FILE")]
        target_ca_cert: Option<PathBuf>,
    },
    /// Show each target, and how far behind it is
    List,
    /// Return when all that was changed until now has reached the target
    Wait { bucket: String },
    /// Stop copying a bucket. The target keeps what it has
    Remove { bucket: String },
}

#[derive(clap::Args)]
pub struct Resync {
    bucket: String,
    #[command(flatten)]
    wait: Wait,
}

pub fn describe(own: &ReplicationReport) -> String {
    let resync = own.resync.as_ref().filter(|_| own.is_resyncing()).map(|resync| {
        format!(
            "; its resync is {}, with {} brought back and {} compared",
            resync.phase, resync.brought_back, resync.compared
        )
    });
    format!(
        "{} is {}, with {} waiting and a lag of {}{}",
        own.bucket,
        own.state,
        own.waiting,
        lag(own),
        resync.unwrap_or_default()
    )
}

fn lag(own: &ReplicationReport) -> String {
    humantime::format_duration(Duration::from_secs(own.lag_seconds as u64)).to_string()
}

async fn watch(options: &Options, bucket: &str) -> Result<ReplicationReport> {
    let (progress, began) = (ProgressBar::new_spinner(), Instant::now());
    let (mut since, mut moved) = (began, (began, f64::MIN, 0));
    loop {
        let waited = since.elapsed().as_secs_f64();
        let status: StatusReport = options.call("status", &[]).await?;
        let own = status.replication.into_iter().find(|own| own.bucket == bucket);
        let own = own.with_context(|| format!("{bucket} is not replicated, or the store is not open"))?;
        // When the oldest change that waits was made, and how far a resync is.
        let oldest = began.elapsed().as_secs_f64() - own.lag_seconds;
        let steps = own.resync.as_ref().map_or(0, |resync| resync.compared + resync.brought_back);
        if oldest > moved.1 + 1.0 && own.waiting > 0 || steps != moved.2 {
            moved = (Instant::now(), oldest, steps);
        }
        if own.is_resyncing() {
            since = Instant::now();
        } else if own.waiting == 0
            || own.state == "stopped"
            || (own.lag_seconds > 0.0 && own.lag_seconds + ASK_EVERY.as_secs_f64() < waited)
        {
            progress.finish_and_clear();
            return Ok(own);
        }
        if let Some(failure) = own.failure.as_ref().filter(|_| moved.0.elapsed() > PATIENCE) {
            bail!("{}; the store keeps trying", printable(failure));
        }
        progress.set_message(describe(&own));
        tokio::time::sleep(ASK_EVERY).await;
    }
}

impl Replication {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Set { bucket, target, keep_deleted, target_region, target_ca_cert } => {
                let (bucket, (url, there), key) =
                    (bucket.trim_end_matches('/'), remote::split_url(target)?, remote::key_of("TARGET")?);
                let authority = target_ca_cert.as_deref().map(text_file::certificates).transpose()?;
                let arguments = [
                    ("bucket", Some(bucket)),
                    ("url", Some(url)),
                    ("target-bucket", Some(there.trim_end_matches('/')).filter(|name| !name.is_empty())),
                    ("access-key", Some(&key.access)),
                    ("secret-key", Some(&key.secret)),
                    ("region", target_region.as_deref()),
                    ("authority", authority.as_deref()),
                    ("keep-deleted", keep_deleted.then_some("true")),
                ];
                let done = format!(
                    "Changes go there from now on. `shardwell resync {bucket}` copies what the bucket has already"
                );
                options.change("replication-set", &given(&arguments), &done).await
            }
            Self::List => {
                options.print(&options.call("replication-list", &[]).await?, |all: &Vec<ReplicationReport>| {
                    let row = |own: &ReplicationReport| {
                        [
                            own.bucket.clone(),
                            own.target.clone(),
                            own.state.clone(),
                            own.waiting.to_string(),
                            lag(own),
                            own.failure.clone().unwrap_or_default(),
                        ]
                    };
                    table(["Bucket", "Target", "State", "Waiting", "Lag", "Last failure"], all.iter().map(row))
                })
            }
            Self::Wait { bucket } => {
                let own = watch(options, bucket.trim_end_matches('/')).await?;
                ensure!(
                    ["running", "failing"].contains(&own.state.as_str()),
                    "{bucket} is {}; run `shardwell resync {bucket}`",
                    own.state
                );
                options.print(&own, describe)
            }
            Self::Remove { bucket } => {
                options.change("replication-remove", &[("bucket", bucket.trim_end_matches('/'))], "Removed").await
            }
        }
    }
}

impl Resync {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let bucket = self.bucket.trim_end_matches('/');
        if !self.wait.wait {
            return options
                .change("resync", &[("bucket", bucket)], "Started; `shardwell status` shows how far it is")
                .await;
        }
        options.call::<Value>("resync", &[("bucket", bucket)]).await?;
        let report = watch(options, bucket).await?.resync.context("the target was changed meanwhile")?;
        options.print(&report, |own| {
            let failures =
                String::from_iter(own.failures.iter().map(|failure| format!("\nFailed: {}", printable(failure))));
            format!(
                "Brought back {} objects and versions. Of {} keys, the target lacked {}.{failures}",
                own.brought_back, own.compared, own.queued
            )
        })?;
        ensure!(
            report.failed == 0,
            "{} could not be brought back; write those objects again, or delete them",
            report.failed
        );
        Ok(())
    }
}
