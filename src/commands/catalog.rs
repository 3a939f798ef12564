use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Options, backup, restore};

#[derive(clap::Subcommand)]
pub enum Catalog {
    /// Write the catalog, as it is at one instant, to a file. Only root may
    Backup { file: PathBuf },
    /// Make a backup the store's catalog. Run it on a node's machine, in the place of its server
    Restore(restore::Restore),
    /// After a restore, let shard files be deleted again, also those that are newer than the backup
    Release {
        /// What was written after the backup is no longer wanted
        #[arg(long)]
        yes: bool,
    },
    /// When half of the voters are gone for good, go on with the rest and shut those out
    Recover {
        /// The nodes that are out of reach are dead, not just cut off
        #[arg(long)]
        yes: bool,
    },
}

impl Catalog {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Backup { file } => backup::run(file, options).await,
            Self::Restore(restore) => restore.run(options),
            Self::Release { yes } => {
                ensure!(
                    *yes,
                    "this deletes for good the shard files that are newer than the catalog; add --yes to go ahead"
                );
                options.change("catalog-release", &[], "Released. Files that nothing needs are now collected").await
            }
            Self::Recover { yes } => {
                ensure!(
                    *yes,
                    "a recovery shuts out the voters that are out of reach; if they are dead and not just cut off, add --yes"
                );
                let done = "Recovered the catalog. Nodes that return or are replaced join as new voters";
                options.change("catalog-recover", &[], done).await
            }
        }
    }
}
