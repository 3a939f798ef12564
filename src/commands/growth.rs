//! `drive`, `node` and `pool`.

use anyhow::{Result, ensure};
use drive::{Location, SetId};
use master::Duty;
use serde_json::Value;

use super::work::Wait;
use super::{Options, given};
use crate::pools::{self, DEFAULT_PORT};

#[derive(clap::Subcommand)]
pub enum Drive {
    /// Add an empty directory, or in a cluster its URL, to a set. Data is rebalanced onto it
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

#[derive(clap::Subcommand)]
pub enum Node {
    /// Add a running node's empty directories to the sets. Data is rebalanced onto them
    Add {
        /// Such as 'http://node5:9000/mnt/d{1...4}'
        #[arg(required = true)]
        drives: Vec<String>,
    },
    /// Move a node's shards and its vote to the other nodes, and then let it go. It may be dead already
    #[command(alias = "remove")]
    Drain {
        #[arg(value_name = "HOST:PORT")]
        node: String,
        #[command(flatten)]
        wait: Wait,
    },
}

fn one_drive(directory: &str) -> Result<Location> {
    ensure!(!directory.contains('{'), "give one directory; several are added with `pool add` or `node add`");
    pools::location(directory, DEFAULT_PORT)
}

async fn add_drives(options: &Options, drives: &[Location], to: [Option<&str>; 2]) -> Result<Vec<SetId>> {
    let drives = admin::drives_argument(drives);
    options.call("drive-add", &given(&[("drives", Some(&drives)), ("pool", to[0]), ("set", to[1])])).await
}

impl Drive {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { directory, pool, set } => {
                let drive = [one_drive(directory)?];
                let sets = add_drives(options, &drive, [pool.as_deref(), set.as_deref()]).await?;
                options.print(&sets[0], |set| format!("Added {} to {set}", drive[0]))
            }
            Self::Drain { directory, wait } => {
                let drive = serde_json::to_string(&one_drive(directory)?)?;
                wait.after(options, Duty::Drain, "drive-drain", &[("drive", &drive)]).await
            }
        }
    }
}

impl Node {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { drives } => {
                let drives = pools::parse(drives, DEFAULT_PORT)?.concat();
                let sets = add_drives(options, &drives, [None; 2]).await?;
                options.print(&sets, |sets| {
                    drives.iter().zip(sets).map(|(drive, set)| format!("Added {drive} to {set}\n")).collect()
                })
            }
            Self::Drain { node, wait } => {
                let node = pools::node(node, DEFAULT_PORT)?;
                wait.after(options, Duty::Drain, "node-drain", &[("node", node.as_str())]).await
            }
        }
    }
}

impl Pool {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { pool, set_size } => {
                let parsed = pools::parse(pool, DEFAULT_PORT)?;
                ensure!(parsed.len() == 1, "that is {} pools; add one at a time", parsed.len());
                let paths = admin::drives_argument(&parsed[0]);
                let added: Value = options
                    .call("pool-add", &given(&[("drives", Some(&paths)), ("set-size", set_size.as_deref())]))
                    .await?;
                options.print(&added, |added| format!("Added pool {}", added["pool"]))
            }
            Self::Drain { number, wait } => wait.after(options, Duty::Drain, "pool-drain", &[("pool", number)]).await,
        }
    }
}
