//! Nodes in network namespaces, cut apart by nftables; and nodes whose clocks are set apart by libfaketime.
//! These need root, and a network and mounts of their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::harness::*;

static NETWORKS: AtomicUsize = AtomicUsize::new(0);

/// Four nodes on a bridge. Clients are outside, and reach all of them whatever is cut.
struct Network(String);

impl Network {
    async fn with_cluster(flags: &str) -> (Self, Cluster) {
        let devices = std::fs::read_to_string("/proc/self/net/dev").unwrap();
        let is_ours = |line: &str| ["lo:", "bridge"].iter().any(|name| line.trim().starts_with(name));
        assert!(devices.lines().skip(2).all(is_ours), "run this under `unshare --net`");
        let number = NETWORKS.fetch_add(1, Relaxed);
        let (network, subnet) = (Self(format!("sw{}-{number}", std::process::id())), format!("10.77.{number}"));
        let (bridge, mut cluster) = (format!("bridge{number}"), Cluster::plan_in(subnet.clone(), 4, 4, flags));
        run(&format!("ip link add name {bridge} up type bridge"));
        run(&format!("ip address add {subnet}.254/24 dev {bridge}"));
        for node in 1..=4 {
            let name = format!("{}-{node}", network.0);
            run(&format!("ip netns add {name}"));
            run(&format!("ip link add name {bridge}-{node} master {bridge} up type veth peer name eth0 netns {name}"));
            run(&format!("ip -n {name} address add {subnet}.{node}/24 dev eth0"));
            run(&format!("ip -n {name} link set eth0 up"));
            network.nft(node, "add table ip cut");
            network.nft(node, "add chain ip cut input { type filter hook input priority 0 ; }");
            cluster.site(node).wrapper = format!("nsenter --net=/run/netns/{name}");
        }
        (network, cluster.formed(4).await)
    }

    fn nft(&self, node: usize, line: &str) {
        run(&format!("ip netns exec {}-{node} nft {line}", self.0));
    }

    /// Has each of `nodes` drop what comes from `others` and matches `filter`.
    fn deafen(&self, cluster: &Cluster, nodes: &[usize], others: &[usize], filter: &str) {
        for (&node, other) in nodes.iter().flat_map(|node| others.iter().map(move |other| (node, other))) {
            self.nft(node, &format!("add rule ip cut input ip saddr {}.{other} {filter} drop", cluster.subnet));
        }
    }

    fn cut(&self, cluster: &Cluster, side: &[usize], other: &[usize]) {
        self.deafen(cluster, side, other, "");
        self.deafen(cluster, other, side, "");
    }

    fn heal(&self) {
        (1..=4).for_each(|node| self.nft(node, "flush chain ip cut input"));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        (1..=4).for_each(|node| run(&format!("ip netns delete {}-{node}", self.0)));
    }
}

fn all_but(left_out: usize) -> Vec<usize> {
    (1..=4).filter(|&node| node != left_out).collect()
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_node_that_is_cut_off_in_either_direction_answers_nothing_and_the_rest_go_on() {
    let ((network, cluster), load) = (Network::with_cluster("").await, Load::default());
    let calls = format!("tcp dport {PORT}");
    for (round, is_master) in [true, false, true, true].into_iter().enumerate() {
        let victim = if is_master { cluster.master().await } else { 1 + cluster.master().await % 4 };
        let (others, s3) = (all_but(victim), &cluster[victim].s3);
        s3.put("key", "old").await.expect(200);
        let partition = async {
            load.goes_on().await;
            match round {
                0 | 1 => network.cut(&cluster, &[victim], &others),
                // It can call the others, and they cannot call it.
                2 => network.deafen(&cluster, &[victim], &others, &calls),
                _ => network.deafen(&cluster, &others, &[victim], ""),
            }
            load.goes_on().await;
            eventually("it is missed", async || cluster[others[0]].drives_where("state", "offline").len() == 4).await;
            cluster[others[0]].s3.put("key", "new").await.expect(200);
            s3.object("HEAD", "key").await.expect(503);
            s3.object("DELETE", "key").await.expect(503);
        };
        load.during(&cluster.gateways_but(victim), partition).await;
        network.heal();
        cluster.await_healthy().await;
        assert_eq!(s3.get("key").await.expect(200).text(), "new");
    }
    load.verify(&cluster[1].s3).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn cut_in_two_at_half_parity_both_sides_read_and_neither_writes() {
    let ((network, cluster), load) = (Network::with_cluster("--parity 8").await, Load::default());
    for (side, other) in [([1, 2], [3, 4]), ([1, 3], [2, 4])] {
        load.during(&cluster.gateways_but(0), load.goes_on()).await;
        network.cut(&cluster, &side, &other);
        for node in 1..=4 {
            load.verify(&cluster[node].s3).await;
            cluster[node].s3.put("key", "x").await.expect_error(503, "ServiceUnavailable");
            cluster[node].s3.object("DELETE", "load-1").await.expect(503);
            assert_eq!(cluster[node].status()["health"], "read-only");
        }
        network.heal();
        cluster.await_healthy().await;
    }
    load.verify(&cluster[4].s3).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn cut_in_two_below_half_parity_neither_side_answers() {
    let (network, cluster) = Network::with_cluster("").await;
    cluster[1].s3.put("key", "x").await.expect(200);
    network.cut(&cluster, &[1, 2], &[3, 4]);
    for node in [1, 3] {
        cluster[node].await_health("unavailable").await;
        for method in ["HEAD", "GET", "DELETE"] {
            cluster[node].s3.object(method, "key").await.expect(503);
        }
    }
    network.heal();
    cluster.await_healthy().await;
    assert_eq!(cluster[4].s3.get("key").await.expect(200).text(), "x");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_later_put_wins_under_a_master_whose_clock_is_minutes_behind() {
    let mut cluster = Cluster::plan(3, 1, "");
    for (node, offset) in [(1, "+4m"), (2, "-1m"), (3, "-6m")] {
        let library = "/usr/$LIB/faketime/libfaketimeMT.so.1";
        let variables = [("LD_PRELOAD", library), ("FAKETIME", offset), ("DONT_FAKE_MONOTONIC", "1")];
        cluster.site(node).variables.extend(variables.map(|(name, value)| (name, value.into())));
    }
    let (mut cluster, load) = (cluster.formed(3).await, Load::default());
    let modified = async |s3: &S3| s3.call("GET /bucket?prefix=key").await.one("LastModified");
    assert_eq!(cluster.master().await, 1);
    cluster[2].s3.put("key", "first").await.expect(200);
    let first = modified(&cluster[3].s3).await;
    load.during(&cluster.gateways_but(1), async {
        cluster.kill(1);
        load.goes_on().await;
    })
    .await;
    cluster[3].s3.put("key", "second").await.expect(200);
    assert!(modified(&cluster[3].s3).await < first, "the clocks do not differ");
    cluster.start([1]).await;
    cluster.await_healthy().await;
    assert_eq!(cluster[1].s3.get("key").await.expect(200).text(), "second");
    load.verify(&cluster[1].s3).await;
}
