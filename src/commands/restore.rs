//! `catalog restore`: a node that lives only until its drives have the catalog.
#![allow(clippy::disallowed_methods)]

use std::fs::File;
use std::io::BufReader;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use drive::Buffers;
use master::{Boot, CommandLine, Node, RestoreSummary, Root};
use peer::{NodeName, Peers, Trust};
use seams::{Listener, Seams};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::Options;
use crate::{environment, pools, state};

const ARENA_BYTES: usize = 64 << 20;
const OPEN_SHARDS: usize = 256;
const THREADS: usize = 2;

#[derive(clap::Args)]
pub struct Restore {
    /// What `catalog backup` wrote
    file: PathBuf,
    /// As `serve` is given them. This node's server must be stopped, and in a cluster the others should be running
    #[arg(value_name = "POOL")]
    pools: Vec<String>,
    /// In a cluster, which node of the pools this is
    #[arg(long, env = "SHARDWELL_ADDRESS", value_name = "HOST:PORT")]
    address: Option<String>,
    /// Go ahead although a catalog is left, or may be. It is set aside, and every change since the backup is undone
    #[arg(long)]
    replace: bool,
}

impl Restore {
    pub fn run(&self, options: &Options) -> Result<()> {
        // The file is read with blocking calls, and meanwhile the other nodes must be answered.
        let restore = || {
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_all().build()?;
            let outcome = runtime.block_on(self.restore());
            // What counts is durable, and a hung drive must not hold up the exit.
            std::mem::forget(runtime);
            outcome
        };
        let outcome = std::thread::scope(|scope| scope.spawn(restore).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let RestoreSummary { begun, objects, formatted } =
            outcome.with_context(|| format!("cannot restore {}", self.file.display()))?;
        let time = humantime::format_rfc3339_seconds(begun.into()).to_string();
        options.print(&json!({"backup_time": time, "objects": objects, "formatted_drives": formatted}), |_| {
            format!(
                "Restored the catalog of {time}, with {objects} objects, and formatted {formatted} empty drives.\n\
                 Start this node's server, and run `shardwell check`. No shard file is deleted until `shardwell catalog release`"
            )
        })
    }

    async fn restore(&self) -> Result<RestoreSummary> {
        let file = BufReader::new(File::open(&self.file)?);
        let boot = self.boot(seams::os::seams())?;
        if boot.peers.name().is_in_cluster() {
            tokio::spawn(answer_nodes(listen(&boot).await?, boot.peers.clone()));
        }
        Ok(boot.restore(file, self.replace).await?)
    }

    fn boot(&self, seams: Seams) -> Result<Boot> {
        let port = self.address.as_ref().and_then(|address| address.trim().rsplit_once(':')?.1.parse().ok());
        let port = port.filter(|&port| port > 0).unwrap_or(pools::DEFAULT_PORT);
        let line = CommandLine {
            pools: pools::parse(&pools::given_or_from_variable(self.pools.clone())?, port)?,
            set_size: None,
        };
        let cluster = line.pools[0][0].node.is_in_cluster().then(|| self.membership(&line, port)).transpose()?;
        let (buffers, stop) = (Buffers::new(ARENA_BYTES)?, CancellationToken::new());
        // The first roll call puts the zone right.
        let zone = environment::variable("SHARDWELL_ZONE").unwrap_or("default".into());
        let peers = Peers::new(cluster, zone.clone(), THREADS, seams.clone(), buffers.clone(), stop.clone());
        // Other nodes ask for it while somebody watches the store.
        admin::Telemetry::new(&peers, seams.clock.clone(), Default::default());
        let own = line.pools.iter().flatten().filter(|at| at.node == *peers.name());
        // No secret is opened, and no request served.
        let (user, password, old_passwords, region, opened) = Default::default();
        Ok(Boot {
            known_mounts: state::known_mounts()?,
            known_stores: state::known_stores(&Vec::from_iter(own.map(|at| at.path.clone())))?,
            line,
            settings: Vec::new(),
            root: Arc::new(Root { user, password, old_passwords, is_generated: false, region, opened }),
            seams,
            engine: Arc::new(catalog::Fjall),
            buffers,
            open_shards: OPEN_SHARDS,
            threads: THREADS,
            node: Node::new(admin::Here { address: peers.name().to_string(), zone }.handler()),
            peers,
            stop,
        })
    }

    fn membership(&self, line: &CommandLine, port: u16) -> Result<(NodeName, Trust)> {
        let name = self.address.as_ref().and_then(|address| pools::node(address.trim(), port).ok());
        let name = name.filter(|name| line.pools.iter().flatten().any(|at| at.node == *name));
        let key =
            environment::root_key()?.context("a cluster needs SHARDWELL_ROOT_USER and SHARDWELL_ROOT_PASSWORD")?;
        let name = name.context("say which node this is, with --address HOST:PORT as the pools have it")?;
        Ok((name, Trust::new(&key.access, &key.secret)))
    }
}

/// A machine often knows its own name as a loopback address, which the others cannot reach.
async fn listen(boot: &Boot) -> Result<Box<dyn Listener>> {
    let name = boot.peers.name().as_str();
    let address = match name.parse::<SocketAddr>() {
        Ok(_) => name.into(),
        Err(_) => format!("0.0.0.0:{}", name.rsplit(':').next().unwrap_or_default()),
    };
    let listener = boot.seams.network.listen(&address).await;
    listener.with_context(|| format!("cannot listen on {address}; stop this node's server first"))
}

async fn answer_nodes(listener: Box<dyn Listener>, peers: Arc<Peers>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let peers = peers.clone();
        tokio::spawn(async move {
            if stream.read_u8().await.is_ok_and(|first| first == peer::FIRST_BYTE) {
                peers.accept(stream).await;
            }
        });
    }
}
