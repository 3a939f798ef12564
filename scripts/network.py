"""Nodes in network namespaces, on a bridge. Clients are outside, and reach all of them whatever is cut."""

from itertools import product

from trial import run

SUBNET = "10.77.0"


def host(node: int) -> str:
    return f"{SUBNET}.{node + 1}"


def inside(node: int) -> list[str]:
    return ["nsenter", f"--net=/run/netns/node{node}"]


def nft(node: int, line: str) -> None:
    run(*inside(node), "nft", line)


def build(nodes: range) -> None:
    """Only after `isolate`, which makes this /run and this bridge the script's own."""
    run("mount", "-t", "tmpfs", "none", "/run")
    run("ip", "link", "add", "name", "bridge0", "up", "type", "bridge")
    run("ip", "address", "add", f"{SUBNET}.254/24", "dev", "bridge0")
    for node in nodes:
        for line in [
            f"netns add node{node}",
            f"link add name port{node} master bridge0 up type veth peer name eth0 netns node{node}",
            f"-n node{node} address add {host(node)}/24 dev eth0",
            f"-n node{node} link set eth0 up",
            f"-n node{node} link set lo up",
        ]:
            run("ip", *line.split())
        nft(node, "add table ip cut; add chain ip cut input { type filter hook input priority 0 ; }")


def deafen(nodes: list[int], others: list[int], match: str = "") -> None:
    """Has each of `nodes` drop what comes from `others` and fits `match`."""
    for node, other in product(nodes, others):
        nft(node, f"add rule ip cut input ip saddr {host(other)} {match} drop")


def cut(side: list[int], other: list[int]) -> None:
    deafen(side, other)
    deafen(other, side)


def heal(nodes: range) -> None:
    for node in nodes:
        nft(node, "flush chain ip cut input")
