//! `drive` and `pool`.

use anyhow::{Result, ensure};
use master::Duty;
use serde_json::Value;

use super::work::Wait;
use super::{Options, given};
use crate::pools;

#[derive(clap::Subcommand)]
pub enum Drive {
    /// Add an empty directory to a set. Data is rebalanced onto it
    Add {
        directory: String,
        /// The pool to join [default: that of the set which needs a drive most]
        #[arg(long, value_name = "N")]
        pool: Option<String>,
        /// The set of that pool [default: 1]
        #[arg(long, value_name = "N", requires = "pool")]
        set: Option<String>,
    },
    /// Move a drive's shards to the other members of its set, and then let it go
    Drain {
        directory: String,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(clap::Subcommand)]
pub enum Pool {
    /// Add a pool, written as for `serve`. Data is rebalanced onto it
    Add {
        #[arg(required = true)]
        pool: Vec<String>,
        #[arg(long, value_name = "N")]
        set_size: Option<String>,
    },
    /// Move a pool's data to the other pools, and then let its drives go
    Drain {
        /// As `status` numbers it
        number: String,
        #[command(flatten)]
        wait: Wait,
    },
}

fn absolute(directory: &String) -> Result<String> {
    ensure!(!directory.contains('{'), "give one directory; several are added with `pool add`");
    Ok(pools::absolute(directory)?.display().to_string())
}

impl Drive {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { directory, pool, set } => {
                let path = absolute(directory)?;
                let arguments = given(&[("path", Some(&path)), ("pool", pool.as_deref()), ("set", set.as_deref())]);
                let added: Value = options.call("drive-add", &arguments).await?;
                options.print(&added, |added| format!("Added {path} to pool {} set {}", added["pool"], added["set"]))
            }
            Self::Drain { directory, wait } => {
                wait.after(options, Duty::Drain, "drive-drain", &[("path", &absolute(directory)?)]).await
            }
        }
    }
}

impl Pool {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { pool, set_size } => {
                let parsed = pools::parse(pool)?;
                ensure!(parsed.len() == 1, "that is {} pools; add one at a time", parsed.len());
                let paths = serde_json::to_string(&parsed[0])?;
                let added: Value = options
                    .call("pool-add", &given(&[("paths", Some(&paths)), ("set-size", set_size.as_deref())]))
                    .await?;
                options.print(&added, |added| format!("Added pool {}", added["pool"]))
            }
            Self::Drain { number, wait } => wait.after(options, Duty::Drain, "pool-drain", &[("pool", number)]).await,
        }
    }
}
