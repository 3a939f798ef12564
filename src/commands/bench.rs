use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench::{Operation, Outcome, Workload};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::table;
use super::{Options, key};
use crate::environment;

const LARGEST_SIZE: ByteSize = ByteSize::gib(5);

/// Without --size it runs the standard table, from 4 KiB to 256 MiB. Connections take turns among several
/// endpoints, if --endpoint lists them with commas.
#[derive(clap::Args)]
pub struct Bench {
    /// Work on objects of this size only, such as 64KiB
    #[arg(long, env = "SHARDWELL_SIZE")]
    size: Option<ByteSize>,
    #[arg(long, env = "SHARDWELL_CONNECTIONS", requires = "size", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// Any of put, get, head, list, delete, range and overwrite, in order
    #[arg(long, env = "SHARDWELL_OPERATIONS", requires = "size", value_delimiter = ',', default_value = "put,get")]
    operations: Vec<Operation>,
    /// How long each row runs
    #[arg(long, env = "SHARDWELL_TIME", default_value = "6s")]
    time: humantime::Duration,
    /// End a row after this many requests
    #[arg(long, env = "SHARDWELL_REQUESTS")]
    requests: Option<usize>,
    /// Made if it is missing. Only keys under shardwell-bench/ are touched
    #[arg(long, env = "SHARDWELL_BUCKET", default_value = "shardwell-bench")]
    bucket: String,
    /// Leave the objects there, for a later run to read
    #[arg(long, env = "SHARDWELL_KEEP", value_parser = clap::builder::BoolishValueParser::new())]
    keep: bool,
}

impl Bench {
    fn workloads(&self) -> Vec<Workload> {
        let Some(size) = self.size else { return Workload::standard() };
        self.operations
            .iter()
            .map(|&operation| Workload::new(operation, size.as_u64(), self.connections.into()))
            .collect()
    }

    pub async fn run(&self, options: &Options) -> Result<()> {
        ensure!(self.size.is_none_or(|size| size <= LARGEST_SIZE), "--size is at most {LARGEST_SIZE}");
        let key = match environment::command_key()? {
            Some(key) => key,
            None => environment::key_from("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")?.map_or_else(key, Ok)?,
        };
        let clients = options.endpoint.split(',').map(|endpoint| options.client(endpoint, key.clone()));
        let (bench, made_bucket) = bench::Bench::new(clients.collect::<Result<_>>()?, self.bucket.clone()).await?;
        let workloads = self.workloads();
        let progress = ProgressBar::new(workloads.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?);
        progress.enable_steady_tick(Duration::from_secs(1));
        let mut outcomes = Vec::new();
        for &workload in &workloads {
            progress.set_message(workload.to_string());
            outcomes.push(bench.run(workload, self.time.into(), self.requests.unwrap_or(usize::MAX)).await?);
            progress.inc(1);
        }
        if !self.keep {
            progress.set_message("cleaning up");
            for size in workloads.iter().map(|workload| workload.size).collect::<BTreeSet<_>>() {
                bench.remove_objects(size).await?;
            }
            if made_bucket {
                bench.remove_bucket().await?;
            }
        }
        progress.finish_and_clear();
        options.print(&outcomes, |all| {
            table(["Workload", "Connections", "Per s", "MB/s", "p50 ms", "p99 ms"], all.iter().map(row))
        })
    }
}

fn row(outcome: &Outcome) -> [String; 6] {
    [
        outcome.name.clone(),
        outcome.workload.connections.to_string(),
        format!("{:.0}", outcome.per_second),
        if outcome.bytes_per_second > 0.0 { format!("{:.1}", outcome.bytes_per_second / 1e6) } else { String::new() },
        format!("{:.2}", outcome.p50_ms),
        format!("{:.2}", outcome.p99_ms),
    ]
}
