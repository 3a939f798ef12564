//! `snapshot`, `rename` and `remove`.

use std::time::Duration;

use admin::{SnapshotEntry, StatusReport, TreeReport};
use anyhow::{Result, bail};
use client::ClientError;
use indicatif::{ProgressBar, ProgressStyle};
use master::TrashVersion;

use super::output::{bytes, printable, table};
use super::{Options, given, split_name};

const TO_TRASH: &str = "to the trash";

const ASK_EVERY: Duration = Duration::from_millis(250);

/// SRC and DST are each a bucket, BUCKET/PREFIX/ or BUCKET/KEY.
#[derive(clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Snapshot {
    #[command(subcommand)]
    action: Option<Action>,
    #[arg(value_name = "SRC", required = true)]
    source: Option<String>,
    #[arg(value_name = "DST", required = true)]
    destination: Option<String>,
    /// Let no S3 call change it
    #[arg(long)]
    read_only: bool,
    /// Move what the destination has now to the trash
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List snapshots: all, or those in or of a bucket or prefix
    List {
        #[arg(value_name = "BUCKET[/PREFIX]")]
        name: Option<String>,
    },
    /// Move a snapshot's objects to the trash
    Delete { snapshot: String },
    /// Make a place equal to a snapshot, or to a prefix or key in one. What it has now goes to the trash
    Restore {
        snapshot: String,
        /// [default: where it was taken from]
        #[arg(value_name = "DST")]
        destination: Option<String>,
    },
}

/// SRC and DST are each a bucket, BUCKET/PREFIX/ or BUCKET/KEY.
#[derive(clap::Args)]
pub struct Rename {
    #[arg(value_name = "SRC")]
    source: String,
    #[arg(value_name = "DST")]
    destination: String,
    /// Take the source out of the trash: its version from `trash list`. SRC?versionId=VERSION does the same
    #[arg(long, value_name = "VERSION")]
    version_id: Option<String>,
    /// Move what the destination has now to the trash
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
pub struct Remove {
    #[arg(value_name = "BUCKET/PREFIX/")]
    name: String,
}

type Arguments<'a> = Vec<(&'a str, Option<&'a str>)>;

fn places<'a>(source: Option<&'a str>, destination: Option<&'a str>) -> Result<Arguments<'a>> {
    let (bucket, key) = source.map(split_name).transpose()?.unzip();
    let (to_bucket, to_key) = destination.map(split_name).transpose()?.unzip();
    Ok(vec![("bucket", bucket), ("key", key), ("to-bucket", to_bucket), ("to-key", to_key)])
}

async fn show_progress(options: &Options, progress: &ProgressBar) {
    loop {
        tokio::time::sleep(ASK_EVERY).await;
        if !progress.is_hidden()
            && let Ok(StatusReport { operations, .. }) = options.call("status", &[]).await
            && let Some(operation) = operations.last()
        {
            progress.set_length(operation.objects);
            progress.set_position(operation.done);
            progress.set_message(operation.title.clone());
        }
    }
}

/// `says` has the words before and after the count.
async fn operate(options: &Options, call: &str, arguments: Arguments<'_>, says: [&str; 2]) -> Result<()> {
    let progress = ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {msg}")?);
    let arguments = given(&arguments);
    let report = tokio::select! {
        report = options.call(call, &arguments) => report,
        () = show_progress(options, &progress) => unreachable!("it never ends"),
    };
    progress.finish_and_clear();
    let report = report.map_err(|error| match error.downcast_ref() {
        Some(ClientError::Broken(_)) => {
            error.context("no answer came; if the operation has begun, the server finishes it, also after a restart")
        }
        _ => error,
    });
    options.print(&report?, |TreeReport { name, objects, bytes: size, replaced, versioned }| {
        let away = if *versioned { "among the older versions" } else { TO_TRASH };
        let rest = if *replaced > 0 { format!(", and moved {replaced} {away}") } else { String::new() };
        format!(
            "{} {objects} objects of {} {} {}{rest}",
            says[0],
            bytes(*size),
            says[1].replace(TO_TRASH, away),
            printable(name)
        )
    })
}

fn row(entry: &SnapshotEntry) -> [String; 6] {
    let SnapshotEntry { name, source, taken, objects, .. } = entry;
    let mode = if entry.read_only { "read-only" } else { "writable" };
    [name.clone(), source.clone(), taken.clone(), objects.to_string(), bytes(entry.bytes), mode.into()]
}

impl Snapshot {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match &self.action {
            None => {
                let mut arguments = places(self.source.as_deref(), self.destination.as_deref())?;
                arguments
                    .extend([("read-only", self.read_only.then_some("")), ("replace", self.replace.then_some(""))]);
                operate(options, "snapshot", arguments, ["Saved", "in"]).await
            }
            Some(_) if self.source.is_some() || self.read_only || self.replace => {
                bail!(
                    "list, delete and restore come straight after `snapshot`; end a bucket of such a name with a slash"
                )
            }
            Some(Action::List { name }) => {
                let entries: Vec<_> = options.call("snapshot-list", &given(&places(name.as_deref(), None)?)).await?;
                let header = ["Snapshot", "Source", "Taken", "Objects", "Size", "Mode"];
                options.print(&entries, |entries| table(header, entries.iter().map(row)))
            }
            Some(Action::Delete { snapshot }) => {
                operate(options, "snapshot-delete", places(Some(snapshot), None)?, ["Moved", "to the trash from"]).await
            }
            Some(Action::Restore { snapshot, destination }) => {
                let arguments = places(Some(snapshot), destination.as_deref())?;
                operate(options, "snapshot-restore", arguments, ["Restored", "to"]).await
            }
        }
    }
}

impl Rename {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let hidden =
            self.source.rsplit_once("?versionId=").filter(|(_, version)| TrashVersion::parse(version).is_some());
        let (source, version) = hidden.unzip();
        let mut arguments = places(source.or(Some(&self.source)), Some(&self.destination))?;
        arguments
            .extend([("version", self.version_id.as_deref().or(version)), ("replace", self.replace.then_some(""))]);
        operate(options, "rename", arguments, ["Moved", "to"]).await
    }
}

impl Remove {
    pub async fn run(&self, options: &Options) -> Result<()> {
        operate(options, "remove", places(Some(&self.name), None)?, ["Moved", "to the trash from"]).await
    }
}
