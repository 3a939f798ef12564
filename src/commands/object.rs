use admin::{ExtentReport, ObjectReport, ShardReport};
use anyhow::{Context, Result, ensure};

use super::output::{bytes, table};
use super::{Options, split_name};

#[derive(clap::Subcommand)]
pub enum Object {
    /// Show every shard of an object, and its state
    Info {
        #[arg(value_name = "BUCKET/KEY")]
        name: String,
    },
}

impl Object {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let Self::Info { name } = self;
        let (bucket, key) = split_name(name)?;
        ensure!(!key.is_empty(), "{name:?} names no key; write BUCKET/KEY");
        let report = options.call("object-info", &[("bucket", bucket), ("key", key)]).await;
        options.print(&report.with_context(|| format!("cannot look at {name:?}"))?, describe)
    }
}

fn describe(object: &ObjectReport) -> String {
    let summary = format!("{} bytes, ETag {}", object.size, object.etag);
    [summary].into_iter().chain(object.parts.iter().map(describe_extent)).collect::<Vec<_>>().join("\n\n")
}

fn describe_extent(extent: &ExtentReport) -> String {
    let ExtentReport { part, pool, set, chunk, version, data, layout, .. } = extent;
    let row = |(index, shard): (usize, &ShardReport)| {
        let file = shard.file.strip_prefix(&shard.drive).unwrap_or(&shard.file).trim_start_matches('/');
        let kind = if index < *data { "data" } else { "parity" };
        [
            format!("{index} {kind}"),
            shard.node.clone(),
            shard.drive.clone(),
            file.into(),
            bytes(shard.size),
            shard.state.clone(),
        ]
    };
    format!(
        "Part {part}: {} in chunk {chunk}, version {version}, pool {pool}, set {set}, layout {layout}\n{}",
        bytes(extent.length.into()),
        table(["Shard", "Node", "Drive", "File", "Size", "State"], extent.shards.iter().enumerate().map(row))
    )
}
