"""Measures Shardwell beside MinIO, SeaweedFS and Garage, and prints the tables of docs/benchmarks.md."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cluster
import features
import growth
import namespace
import untuned
import upkeep
from stores import NODES, OURS, ROOT, STARTERS, running
from tables import print_table, rate

# The ratio that each row aims for, and the peer that it is taken against if not the best.
TARGETS = {
    "PUT 4 KiB": (6, None),
    "GET 4 KiB": (6, None),
    "HEAD 4 KiB": (1, None),
    "LIST 4 KiB": (3, None),
    "DELETE 4 KiB": (3, None),
    "PUT 5 kB": (4, "MinIO"),
    "GET 5 kB": (3, None),
    "PUT 100 kB": (4, None),
    "GET 100 kB": (2.5, None),
    "PUT 1 MiB": (4, None),
    "GET 1 MiB": (1.6, None),
    "PUT 32 MiB": (3, None),
    "GET 32 MiB": (1.6, None),
    "PUT 256 MiB": (1.25, None),
    "GET 256 MiB": (2, None),
}
CLUSTER_TARGETS = {"PUT 4 KiB": 10, "GET 4 KiB": 4} | {
    f"{operation} {size} MiB": 2 for operation in ("PUT", "GET") for size in (32, 256)
}
DEGRADED_ROWS = [("4KiB", "64"), ("100kB", "32"), ("1MiB", "32"), ("32MiB", "16"), ("256MiB", "1")]


def speed(names: list[str], scratch: Path, seconds: str, nodes: int = 1) -> None:
    results, idle, peak = {}, {}, {}
    for name in names:
        with running(name, scratch, nodes=nodes) as store:
            time.sleep(5)  # A store is still at work just after its start.
            idle[name] = store.memory_mib("VmRSS")
            results[name] = {outcome["name"]: outcome for outcome in store.bench("--time", seconds)}
            peak[name] = store.memory_mib("VmHWM")
    rows = []
    for row, (target, against) in TARGETS.items():
        rates = {name: rate(results[name][row])[0] for name in names}
        peers = [rates[name] for name in names if name != OURS and against in (None, name)]
        ratio = f"{rates[OURS] / max(peers):.2f}×" if peers and OURS in rates else ""
        first = results[names[0]][row]
        cells = [f"{row}, {rate(first)[1]}", str(first["connections"]), *(f"{rates[name]:,.0f}" for name in names)]
        alone = f"{target}× {against or ''}".strip()
        together = f"{CLUSTER_TARGETS[row]}×" if row in CLUSTER_TARGETS else ""
        rows.append([*cells, ratio, alone if nodes == 1 else together])
    for label, memory in [("Idle memory, MiB", idle), ("Peak memory, MiB", peak)]:
        rows.append([label, "", *(f"{memory[name]:,.0f}" for name in names), "", ""])
    print_table(["Workload", "Connections", *names, "Ratio", "Target"], rows)


def costs(scratch: Path) -> None:
    rows = []
    for size, connections, count in [("4KiB", 64, 200_000), ("32MiB", 16, 128), ("5GiB", 1, 1)]:
        with running(OURS, scratch) as store:
            put = store.fill(size, connections, count)
            used, inodes = store.disk_use()
            ratio = used / (put["size"] * put["count"])
            rows.append([f"{count:,} × {size}", f"{ratio:.3f}×", f"{inodes:,}", f"{store.memory_mib('VmHWM'):.0f}"])
    for size in ["4KiB", "1MiB", "8MiB"]:
        with running(OURS, scratch) as store:
            store.bench("--size", size, "--connections", "1000", "--time", "3s")
            rows.append([f"1,000 connections, PUT and GET {size}", "", "", f"{store.memory_mib('VmHWM'):.0f}"])
    print_table(["Load", "Disk per byte", "Inodes", "Peak memory, MiB"], rows)


def degraded(scratch: Path, seconds: str) -> None:
    rows = []
    for size, connections in DEGRADED_ROWS:
        with running(OURS, scratch) as store:
            load = ["--size", size, "--connections", connections, "--time", seconds, "--operations"]
            healthy = store.bench(*load, "put,get")[1]
            for number in (1, 6, 11, 16):
                store.drive(number).rename(store.drive(number).with_suffix(".gone"))
            time.sleep(2)
            (without,) = store.bench(*load, "get")
            (before, unit), (after, _) = rate(healthy), rate(without)
            rows.append([f"{healthy['name']}, {unit}", f"{before:,.0f}", f"{after:,.0f}", f"{after / before:.0%}"])
    print_table(["Workload", "Healthy", "4 of 16 drives gone", "Kept"], rows)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "speed": lambda: speed(arguments.stores, arguments.scratch, arguments.time),
        "requests": lambda: untuned.requests(arguments.stores, arguments.scratch, arguments.time),
        "drives": lambda: untuned.drives(arguments.stores, arguments.scratch, arguments.time),
        "clients": lambda: untuned.real_clients(arguments.stores, arguments.scratch),
        "costs": lambda: costs(arguments.scratch),
        "degraded": lambda: degraded(arguments.scratch, arguments.time),
        "rebuild": lambda: upkeep.rebuild(arguments.stores, arguments.scratch),
        "background": lambda: upkeep.clients(arguments.scratch),
        "collection": lambda: upkeep.collection(arguments.scratch),
        "trees": lambda: namespace.trees(arguments.stores, arguments.scratch),
        "objects": lambda: namespace.objects(arguments.scratch),
        "features": lambda: features.costs(arguments.scratch, arguments.time),
        "listings": lambda: features.listings(arguments.scratch),
        "growth": lambda: growth.growth(arguments.scratch, arguments.time),
        "cluster": lambda: speed(
            [name for name in arguments.stores if name in (OURS, "MinIO")], arguments.scratch, arguments.time, NODES
        ),
        "failover": lambda: cluster.failover(arguments.scratch),
        "ceiling": lambda: cluster.ceiling(arguments.scratch),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", nargs="+", choices=list(STARTERS), default=list(STARTERS))
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--time", default="6s", help="how long each row runs")
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/bench", help="needs 70 GB on the disk to test")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
