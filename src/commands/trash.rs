use admin::{PurgeReport, RestoreReport, TrashEntry};
use anyhow::{Result, ensure};

use super::output::{bytes, table};
use super::{Options, given, split_name};

#[derive(clap::Subcommand)]
pub enum Trash {
    /// List deleted and overwritten objects
    List {
        #[arg(value_name = "BUCKET[/PREFIX]")]
        name: String,
    },
    /// Bring back one key, or all under a prefix that ends in a slash, and their bucket if it was deleted
    Restore {
        #[arg(value_name = "BUCKET/KEY")]
        name: String,
        /// Only what was deleted within this time, such as 2h
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
        /// This version from `trash list`, in place of the last one
        #[arg(long, value_name = "VERSION")]
        version_id: Option<String>,
        /// Where a key has a newer object, move that to the trash
        #[arg(long)]
        replace: bool,
    },
    /// Free the space of one key, or all under a prefix, now. This cannot be undone
    Purge {
        #[arg(value_name = "BUCKET[/PREFIX/]")]
        name: String,
        #[arg(long)]
        yes: bool,
    },
}

async fn list(options: &Options, bucket: &str, key: &str) -> Result<()> {
    let mut entries: Vec<TrashEntry> = Vec::new();
    loop {
        let (after_key, after_serial) = entries.last().map(|last| (last.key.as_str(), last.serial.to_string())).unzip();
        let arguments = [
            ("bucket", Some(bucket)),
            ("key", Some(key)),
            ("after-key", after_key),
            ("after-serial", after_serial.as_deref()),
        ];
        let page: Vec<TrashEntry> = options.call("trash-list", &given(&arguments)).await?;
        if page.is_empty() {
            let row = |entry: &TrashEntry| {
                [entry.key.clone(), entry.deleted.clone(), bytes(entry.size), entry.version.clone()]
            };
            return options
                .print(&entries, |entries| table(["Key", "Deleted", "Size", "Version"], entries.iter().map(row)));
        }
        entries.extend(page);
    }
}

impl Trash {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let (Self::List { name } | Self::Restore { name, .. } | Self::Purge { name, .. }) = self;
        let (bucket, key) = split_name(name)?;
        match self {
            Self::List { .. } => list(options, bucket, key).await,
            Self::Restore { since, version_id, replace, .. } => {
                let how = [
                    ("since", since.as_deref()),
                    ("version", version_id.as_deref()),
                    ("replace", replace.then_some("true")),
                ];
                let report: RestoreReport = options
                    .call("trash-restore", &[vec![("bucket", bucket), ("key", key)], given(&how)].concat())
                    .await?;
                let is_one_key = !key.is_empty() && !key.ends_with('/');
                ensure!(
                    !is_one_key || report.skipped == 0,
                    "{name:?} has a newer object, or versions; with --replace this takes their place"
                );
                ensure!(
                    !is_one_key || report.restored > 0,
                    "the trash has no such {name:?}; for a prefix, end it with a slash"
                );
                options.print(&report, |report| match report.skipped {
                    0 => format!("Restored {} objects", report.restored),
                    skipped => format!(
                        "Restored {} objects, and skipped {skipped} keys that have a newer one",
                        report.restored
                    ),
                })
            }
            Self::Purge { yes, .. } => {
                ensure!(*yes, "a purge cannot be undone; add --yes to go ahead");
                let report: PurgeReport = options.call("trash-purge", &[("bucket", bucket), ("key", key)]).await?;
                options.print(&report, |report| format!("Purged {} objects of {}", report.purged, bytes(report.bytes)))
            }
        }
    }
}
