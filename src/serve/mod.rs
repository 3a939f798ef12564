//! `shardwell serve`: from the command line to a running node, and to its orderly end.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use admin::{Admin, Here, Telemetry};
use anyhow::{Context, Result, bail, ensure};
use drive::Buffers;
use ipnet::IpNet;
use master::{Boot, CommandLine, Memories, Node, Root, Settings, Whereabouts};
use peer::{Peers, Trust};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::environment::{self, variable};
use crate::{pools, state};

mod address;
mod conduct;
mod descriptors;
mod http;
mod logs;
mod operators;
mod seats;
mod stall;
mod tls;

/// Beyond the transfers' budget, for batches, the log and background work.
const ARENA_BYTES: usize = chunks::TRANSFER_BUDGET_BYTES + (48 << 20);
const LONGEST_CLOSING: Duration = Duration::from_secs(600);
const TRIM_EVERY: Duration = Duration::from_secs(2);
const OPENING_LOOK_EVERY: Duration = Duration::from_millis(50);
const ZONE_BYTES: usize = 64;
const NUDGE_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Serve {
    /// Directories, such as 'data/d{1...16}', or for a cluster 'http://node{1...4}:9000/mnt/d{1...4}'. Each range is one
    /// pool; plain ones together are one [env: SHARDWELL_POOLS, with spaces between them]
    #[arg(value_name = "POOL")]
    pools: Vec<String>,
    /// Where to listen; ':9000' is every interface [default: 127.0.0.1:9000, or in a cluster as this machine's URLs say]
    #[arg(long, env = "SHARDWELL_ADDRESS", value_name = "HOST:PORT")]
    address: Option<String>,
    /// Parity shards for new data [default: by set size, 4 from 8 drives on]
    #[arg(long, env = "SHARDWELL_PARITY", value_name = "M")]
    parity: Option<String>,
    /// Parity shards for the storage class REDUCED_REDUNDANCY [default: 1]
    #[arg(long, env = "SHARDWELL_PARITY_REDUCED", value_name = "M")]
    parity_reduced: Option<String>,
    /// Whether each offline drive adds a parity shard: upgrade or ignore [default: upgrade]
    #[arg(long, env = "SHARDWELL_PARITY_FAILURE", value_name = "MODE")]
    parity_failure: Option<String>,
    /// Drives in each erasure set, 2 to 32; fixed when a pool is formatted
    #[arg(long, env = "SHARDWELL_SET_SIZE", value_name = "N")]
    set_size: Option<usize>,
    /// This node's failure domain
    #[arg(long, env = "SHARDWELL_ZONE", value_name = "NAME", default_value = "default")]
    zone: String,
    /// Serve BUCKET.DOMAIN in virtual-host style, as BUCKET.localhost always is
    #[arg(long, env = "SHARDWELL_DOMAIN", value_delimiter = ',')]
    domain: Vec<String>,
    /// Addresses or networks of proxies, whose X-Forwarded-For and X-Forwarded-Proto are believed
    #[arg(long, env = "SHARDWELL_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    trusted_proxy: Vec<IpNet>,
    /// Serve TLS with this PEM certificate chain, and with a new one when the file changes
    #[arg(long, env = "SHARDWELL_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "SHARDWELL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    operators: operators::Flags,
    #[command(flatten)]
    logs: logs::Logs,
}

fn network(text: &str) -> Result<IpNet> {
    let text = text.trim();
    text.parse()
        .or(text.parse::<IpAddr>().map(IpNet::from))
        .context("write an address, or a network such as 10.0.0.0/8")
}

impl Serve {
    pub fn run(mut self, region: Option<String>) -> Result<()> {
        self.pools = pools::given_or_from_variable(self.pools)?;
        self.logs.start();
        // On huge pages the allocator would hold 2 MiB for each thread. It opts the whole process out of them,
        // though, and the buffers need them.
        let _ = rustix::thread::disable_transparent_huge_pages(false);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Lookups may block all threads but one on a drive that hangs.
        let threads = cores.max(2);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let (done, outcome) = mpsc::channel();
        runtime.spawn(async move { done.send(self.serve(region, threads).await) });
        let outcome = loop {
            match outcome.recv_timeout(NUDGE_EVERY) {
                // If the thread that polls timers and sockets is the blocked one, the others sleep until woken.
                Err(RecvTimeoutError::Timeout) => drop(runtime.spawn(async {})),
                outcome => break outcome?,
            }
        };
        // All that was acknowledged is durable, and a hung drive must not hold up the exit.
        std::mem::forget(runtime);
        outcome
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let given = [
            (Settings::PARITY, &self.parity, "MINIO_STORAGE_CLASS_STANDARD"),
            (Settings::REDUCED_PARITY, &self.parity_reduced, "MINIO_STORAGE_CLASS_RRS"),
            (Settings::PARITY_FAILURE, &self.parity_failure, "MINIO_ERASURE_PARITY_FAILURE"),
        ];
        given
            .into_iter()
            .filter_map(|(name, flag, minio)| Some((name, flag.clone().or_else(|| variable(minio))?)))
            .collect()
    }

    fn set_size(&self) -> Result<Option<usize>> {
        let minio = variable("MINIO_ERASURE_SET_DRIVE_COUNT").filter(|_| self.set_size.is_none());
        let minio = minio.map(|count| count.trim().parse()).transpose();
        Ok(self.set_size.or(minio.context("MINIO_ERASURE_SET_DRIVE_COUNT is not a number")?))
    }

    fn domains(&self) -> Vec<String> {
        let bare = |domain: &String| domain.trim().split(':').next().unwrap_or_default().to_ascii_lowercase();
        self.domain.iter().map(bare).filter(|domain| !domain.is_empty()).chain(["localhost".into()]).collect()
    }

    fn zone(&self) -> Result<String> {
        let zone = self.zone.trim();
        ensure!(
            (1..=ZONE_BYTES).contains(&zone.len()) && !zone.contains(char::is_control),
            "--zone needs a name of 1 to {ZONE_BYTES} bytes"
        );
        Ok(zone.into())
    }

    fn tls(&self) -> Result<Option<Arc<tls::Tls>>> {
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        let is_promised = self.pools.iter().any(|pool| pool.to_ascii_lowercase().starts_with("https://"));
        ensure!(files.is_some() || !is_promised, "the pools say https; give --tls-cert and --tls-key, or write http");
        files.map(|(cert, key)| tls::Tls::new(cert, key)).transpose()
    }

    async fn serve(self, region: Option<String>, threads: usize) -> Result<()> {
        let (seams, descriptors, stop) = (seams::os::seams(), descriptors::share_out(), CancellationToken::new());
        let given = self.address.as_deref().map(str::trim);
        let line =
            CommandLine { pools: pools::parse(&self.pools, address::port_of(given))?, set_size: self.set_size()? };
        let (zone, tls, buffers) = (self.zone()?, self.tls()?, Buffers::new(ARENA_BYTES)?);
        tokio::spawn(keep_trimming(buffers.clone()));
        let root = Arc::new(root(&line, region.as_deref(), &*seams.random)?);
        let (listener, name) = address::bind(&*seams.network, given, &line.pools).await?;
        let bound = listener.address()?;
        let is_any_port = given.is_some_and(|address| address.ends_with(":0"));
        let console = self.operators.listen(&*seams.network, bound, is_any_port, &line.pools).await?;
        let here = Here { address: name.as_ref().map_or(bound.to_string(), ToString::to_string), zone: zone.clone() };
        let cluster = name.map(|name| (name, Trust::new(&root.user, &root.password)));
        let peers = Peers::new(cluster, zone, threads, seams.clone(), buffers.clone(), stop.clone());
        let (node, listed) = (Node::new(here.clone().handler()), listed_paths(&line, &peers));
        let boot = Boot {
            line,
            settings: self.settings(),
            known_mounts: state::known_mounts()?,
            known_stores: state::known_stores(&listed)?,
            root: root.clone(),
            seams: seams.clone(),
            engine: Arc::new(catalog::Fjall),
            buffers,
            open_shards: descriptors.open_shards,
            threads,
            node: node.clone(),
            peers: peers.clone(),
            stop,
        };

        let request_log = self.logs.of_requests()?;
        let (audit, telemetry) = (request_log.audit.clone(), Telemetry::new(&peers, seams.clock.clone(), request_log));
        let admin = Arc::new(Admin { node: node.clone(), here, telemetry: telemetry.clone() });
        let (domains, trusted_proxies) = (self.domains(), self.trusted_proxy);
        let config = s3::Config {
            root: root.clone(),
            region,
            domains,
            trusted_proxies,
            seams: seams.clone(),
            witness: telemetry,
        };
        let s3 = Arc::new(s3::Service::new(node.clone(), config, admin.clone()));
        let operators = self.operators.operators(s3.clone(), admin.clone(), bound.port(), seams.random)?;
        tokio::spawn(admin.keep_history());
        replicate_while_master(&node, &s3, &root, seams.clock);
        node.on_new_topology(peers.name().clone(), move |memories| remember(&listed, memories));

        let (closing, seats) = (CancellationToken::new(), seats::Seats::new(descriptors.connections));
        let (signals, scheme) = (await_signals(closing.clone())?, if tls.is_some() { "https" } else { "http" });
        let mut ports = vec![(listener, http::Port::S3(s3))];
        if let Some(listener) = console {
            tracing::info!("the console is at {scheme}://{}", listener.address()?);
            ports.push((listener, http::Port::Operators(operators)));
        }
        tracing::info!("listening on {scheme}://{bound}");
        let serve = |(listener, port)| {
            let server =
                http::Server { node: node.clone(), peers: peers.clone(), port, tls: tls.clone(), seats: seats.clone() };
            server.run(listener, closing.clone())
        };
        let until_closed = async {
            futures::future::join_all(ports.into_iter().map(serve)).await;
            node.leave().await;
            if let Some(audit) = audit {
                logs::await_written(&audit).await;
            }
        };
        tokio::select! {
            () = until_closed => Ok(()),
            Err(error) = boot.run() => Err(error.into()),
            () = signals => bail!("stopped with requests in flight"),
        }
    }
}

fn replicate_while_master(node: &Arc<Node>, s3: &Arc<s3::Service>, root: &Root, clock: Arc<dyn seams::Clock>) {
    let key = client::Key { access: root.user.clone(), secret: root.password.clone() };
    let mut here = s3.store(key, s3::Peer { address: std::net::Ipv4Addr::LOCALHOST.into(), is_secure: true });
    here.extensions.insert(s3::Errand::default());
    let own = node.clone();
    node.while_master(move |master| {
        let (node, here, clock) = (own.clone(), here.clone(), clock.clone());
        Box::pin(async move {
            while node.opened().is_err() {
                tokio::time::sleep(OPENING_LOOK_EVERY).await;
            }
            replication::run(master, here, clock).await;
        })
    });
}

async fn keep_trimming(buffers: Buffers) {
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        buffers.trim();
    }
}

fn root(line: &CommandLine, region: Option<&str>, random: &(dyn seams::Random + 'static)) -> Result<Root> {
    let given = environment::root_key()?;
    let is_generated = given.is_none();
    let key = match given {
        Some(key) => key,
        None if line.pools[0][0].node.is_in_cluster() => bail!(
            "a cluster needs SHARDWELL_ROOT_USER and SHARDWELL_ROOT_PASSWORD, the same on every node; by them its \
             nodes know each other"
        ),
        None => state::saved_or_new_key(random)?,
    };
    // A store that began with a generated password moves to a given one with no further step.
    let generated = state::saved_key().ok().flatten().filter(|_| !is_generated).map(|saved| saved.secret);
    let old_passwords = environment::secret("SHARDWELL_ROOT_PASSWORD_OLD")?.into_iter().chain(generated).collect();
    let region = region.unwrap_or("us-east-1").into();
    Ok(Root { user: key.access, password: key.secret, old_passwords, is_generated, region, opened: Default::default() })
}

/// What the state directory knows this node by: its paths on the command line or, if it has none, its name.
fn listed_paths(line: &CommandLine, peers: &Peers) -> Vec<PathBuf> {
    let own: Vec<_> =
        line.pools.iter().flatten().filter(|at| at.node == *peers.name()).map(|at| at.path.clone()).collect();
    if own.is_empty() { vec![peers.name().as_str().into()] } else { own }
}

fn remember(listed: &[PathBuf], Memories { store, mounts, added, present }: Memories) {
    let whereabouts = Whereabouts { store, added, is_listed: present.iter().any(|path| listed.contains(path)) };
    let save = || state::remember_mounts(mounts).and_then(|()| state::remember_store(listed, whereabouts));
    if let Err(error) = tokio::task::block_in_place(save) {
        tracing::warn!("{error:#}");
    }
}

/// The first signal lets requests in flight finish. The future ends at a second, or if they take too long.
fn await_signals(closing: CancellationToken) -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping once the requests in flight have ended");
        closing.cancel();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, () = tokio::time::sleep(LONGEST_CLOSING) => {} }
    })
}
