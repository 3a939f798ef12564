//! Where a server listens, and which node of its pools it is.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drive::Location;
use futures::future::join_all;
use peer::NodeName;
use seams::{Listener, Network};

use crate::pools::DEFAULT_PORT;

const RESOLVE_PATIENCE: Duration = Duration::from_secs(5);

/// The port of `--address`, which URLs without one mean too.
pub fn port_of(address: Option<&str>) -> u16 {
    address
        .and_then(|address| address.rsplit_once(':')?.1.parse().ok())
        .filter(|&port| port > 0)
        .unwrap_or(DEFAULT_PORT)
}

fn split(node: &NodeName) -> (&str, u16) {
    (node.as_str().rsplit_once(':').map_or("", |(host, _)| host), port_of(Some(node.as_str())))
}

pub async fn listen(network: &dyn Network, address: &str, flag: &str) -> Result<Box<dyn Listener>> {
    let address = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.into() };
    network
        .listen(&address)
        .await
        .with_context(|| format!("cannot listen on {address} (change it with {flag} HOST:PORT)"))
}

/// The nodes whose hosts are this machine, each with its address. Only such a one can be listened on.
async fn local_nodes<'a>(network: &dyn Network, nodes: &BTreeSet<&'a NodeName>) -> Vec<(&'a NodeName, SocketAddr)> {
    let probe = |node: &'a NodeName| async move {
        let (host, port) = split(node);
        let listener = tokio::time::timeout(RESOLVE_PATIENCE, network.listen(&format!("{host}:0"))).await.ok()?.ok()?;
        Some((node, SocketAddr::new(listener.address().ok()?.ip(), port)))
    };
    join_all(Vec::from_iter(nodes.iter().map(|&node| probe(node)))).await.into_iter().flatten().collect()
}

fn nodes_of(pools: &[Vec<Location>]) -> BTreeSet<&NodeName> {
    pools.iter().flatten().map(|at| &at.node).filter(|node| node.is_in_cluster()).collect()
}

pub async fn is_of_a_local_node(network: &dyn Network, port: u16, pools: &[Vec<Location>]) -> bool {
    let mut nodes = nodes_of(pools);
    nodes.retain(|node| split(node).1 == port);
    !local_nodes(network, &nodes).await.is_empty()
}

fn only_one<'a>(found: &[(&'a NodeName, SocketAddr)]) -> Result<Option<(&'a NodeName, SocketAddr)>> {
    if let [(first, _), (second, _), ..] = found {
        bail!("both {first} and {second} are this machine; say which this node is, as with --address {first}");
    }
    Ok(found.first().copied())
}

/// Also gives the node's name, if it is part of a cluster.
pub async fn bind(
    network: &dyn Network,
    address: Option<&str>,
    pools: &[Vec<Location>],
) -> Result<(Box<dyn Listener>, Option<NodeName>)> {
    let (nodes, listen) =
        (nodes_of(pools), |address: String| async move { listen(network, &address, "--address").await });
    if nodes.is_empty() {
        return Ok((listen(address.map_or(format!("127.0.0.1:{DEFAULT_PORT}"), Into::into)).await?, None));
    }
    let unlisted = "no node of the pools is this machine; give this node's name with --address HOST:PORT";
    let Some(address) = address else {
        let (node, local) = only_one(&local_nodes(network, &nodes).await)?.context(unlisted)?;
        // A machine often knows its own name as a loopback address, which the others cannot reach.
        let is_literal = split(node).0.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let anywhere = format!("{}:{}", if local.is_ipv4() { "0.0.0.0" } else { "[::]" }, local.port());
        return Ok((listen(if is_literal { node.to_string() } else { anywhere }).await?, Some(node.clone())));
    };
    ensure!(!address.ends_with(":0"), "a node of a cluster needs a fixed port in --address");
    let (listener, typed) = (listen(address.into()).await?, NodeName::new(&address.to_ascii_lowercase()));
    if nodes.contains(&typed) {
        return Ok((listener, Some(typed)));
    }
    let (own, mut found) = (listener.address()?, local_nodes(network, &nodes).await);
    found.retain(|(_, local)| local.port() == own.port() && (own.ip().is_unspecified() || local.ip() == own.ip()));
    if let Some((node, _)) = only_one(&found)? {
        return Ok((listener, Some(node.clone())));
    }
    ensure!(!own.ip().is_unspecified(), unlisted);
    tracing::warn!("{typed} is not in the pools, so it has only the drives that `shardwell node add` gives it");
    Ok((listener, Some(typed)))
}
