use anyhow::{Result, ensure};
use serde_json::Value;

use super::Options;

#[derive(clap::Subcommand)]
pub enum Catalog {
    /// When half of the voters are gone for good, go on with the rest and shut those out
    Recover {
        /// The nodes that are out of reach are dead, not just cut off
        #[arg(long)]
        yes: bool,
    },
}

impl Catalog {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let Self::Recover { yes } = self;
        ensure!(
            *yes,
            "a recovery shuts out the voters that are out of reach; if they are dead and not just cut off, add --yes"
        );
        let report: Value = options.call("catalog-recover", &[]).await?;
        options.print(&report, |_| "Recovered the catalog. Nodes that return or are replaced join as new voters".into())
    }
}
