//! Several servers as one store. Each has a directory and an address of its own.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{S3, Server, Site, eventually};

pub const PORT: u16 = 19_000;
/// Leads each node to its own directory, so that all can have the same pools.
pub const HOME: &str = "/proc/self/cwd";

static SUBNETS: AtomicUsize = AtomicUsize::new(0);

/// Its nodes are numbered from 1.
pub struct Cluster {
    /// The first three numbers of each address.
    pub subnet: String,
    pub line: String,
    pub sites: BTreeMap<usize, Site>,
    pub nodes: BTreeMap<usize, Server>,
}

impl Cluster {
    /// With no node started.
    pub fn plan(nodes: usize, drives: usize, flags: &str) -> Self {
        let subnet = format!("127.{}.{}", 1 + std::process::id() % 250, SUBNETS.fetch_add(1, Relaxed));
        Self::plan_in(subnet, nodes, drives, flags)
    }

    pub fn plan_in(subnet: String, nodes: usize, drives: usize, flags: &str) -> Self {
        let mut cluster = Self { subnet, line: String::new(), sites: BTreeMap::new(), nodes: BTreeMap::new() };
        cluster.line = format!("{flags} {}", cluster.pool(&format!("{{1...{nodes}}}"), drives));
        cluster
    }

    pub async fn new(nodes: usize, drives: usize, flags: &str) -> Self {
        Self::plan(nodes, drives, flags).formed(nodes).await
    }

    /// Healthy, and with the bucket that `S3` works in.
    pub async fn formed(mut self, nodes: usize) -> Self {
        self.start(1..=nodes).await;
        self.await_healthy().await;
        self[1].s3.call("PUT /bucket").await.expect(200);
        self
    }

    pub fn name(&self, node: impl std::fmt::Display) -> String {
        format!("{}.{node}:{PORT}", self.subnet)
    }

    /// `nodes` is a number or a range.
    pub fn pool(&self, nodes: &str, drives: usize) -> String {
        format!("http://{}{HOME}/d{{1...{drives}}}", self.name(nodes))
    }

    /// Each node is in a zone of its own.
    pub fn site(&mut self, node: usize) -> &mut Site {
        let variables = [("SHARDWELL_ADDRESS", self.name(node)), ("SHARDWELL_ZONE", format!("zone{node}"))];
        self.sites.entry(node).or_insert_with(|| {
            let mut site = Site::new();
            site.variables.extend(variables);
            site
        })
    }

    pub async fn launch(&mut self, node: usize) -> &mut Server {
        self.nodes.remove(&node);
        let server = self.site(node).clone().launch(&self.line).await;
        self.nodes.entry(node).or_insert(server)
    }

    pub async fn start(&mut self, nodes: impl IntoIterator<Item = usize> + Clone) {
        for node in nodes.clone() {
            self.launch(node).await;
        }
        for node in nodes {
            self[node].await_log("INFO ready").await;
        }
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes.remove(&node).unwrap();
    }

    pub fn any(&self) -> &Server {
        self.nodes.values().next().unwrap()
    }

    pub async fn master(&self) -> usize {
        let mut found = None;
        eventually("a master", async || {
            let name = self.any().status()["master"].clone();
            found = self.nodes.keys().copied().find(|&node| name == self.name(node));
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Also waits until each node reaches every other.
    pub async fn await_healthy(&self) {
        self.any().await_health("healthy").await;
        for (&node, server) in &self.nodes {
            for other in self.nodes.keys().filter(|&&other| other != node) {
                let [online, offline] = ["online", "offline"].map(|state| format!("{} is {state}", self.name(other)));
                eventually(&online, async || {
                    let log = server.log();
                    log.rfind(&online) > log.rfind(&offline)
                })
                .await;
            }
        }
    }

    pub fn gateways_but(&self, left_out: usize) -> Vec<S3> {
        self.nodes.iter().filter(|&(&node, _)| node != left_out).map(|(_, server)| server.s3.clone()).collect()
    }

    pub fn voters(&self) -> Vec<String> {
        let nodes = self.any().status()["nodes"].take();
        let voters = nodes.as_array().unwrap().iter().filter(|node| node["is_voter"] == true);
        voters.map(|node| node["node"].as_str().unwrap().into()).collect()
    }

    /// How many shards of the object's first chunk each node has, of those that have any.
    pub fn spread(&self, key: &str) -> Vec<usize> {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for shard in self.any().extent(key)["shards"].as_array().unwrap() {
            *counts.entry(shard["node"].to_string()).or_default() += 1;
        }
        counts.into_values().collect()
    }
}

impl Index<usize> for Cluster {
    type Output = Server;

    fn index(&self, node: usize) -> &Server {
        &self.nodes[&node]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, node: usize) -> &mut Server {
        self.nodes.get_mut(&node).unwrap()
    }
}
