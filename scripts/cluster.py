"""Four nodes on this machine: how long losing one holds clients up, and what the master can take."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stores import NODES, OURS, Store, running, until
from tables import print_table

TRIALS = 3


def healthy_master(store: Store) -> int:
    until(lambda: store.command("status")["health"] == "healthy")
    return store.addresses.index(store.command("status")["master"])


def longest_waits(store: Store, victim: int, sent: signal.Signals) -> list[float]:
    """Of a PUT and of a GET through the other nodes, in seconds. Fails if any request does."""
    others = ",".join(f"http://{address}" for node, address in enumerate(store.addresses) if node != victim)
    load = f"--endpoint {others} --size 4KiB --connections 12 --time 4s --operations".split()
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(store.bench, *load, operation) for operation in ("put", "get")]
        time.sleep(1.5)
        store.processes[victim].send_signal(sent)
        return [run.result()[0]["max_ms"] / 1000 for run in runs]


def failover(scratch: Path) -> None:
    rows = []
    with running(OURS, scratch, nodes=NODES) as store:
        store.fill("4KiB", 16, 2000)
        for role in ("master", "other"):
            for sent in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM):
                waits = []
                for _ in range(TRIALS):
                    victim = (healthy_master(store) + (role == "other")) % NODES
                    waits.append(longest_waits(store, victim, sent))
                    store.restart(victim)
                rows.append([role, sent.name, *(f"{max(column):.2f}" for column in zip(*waits, strict=True))])
    print_table(["Node", "Signal", "Longest PUT, s", "Longest GET, s"], rows)


def ceiling(scratch: Path) -> None:
    """Through the other nodes, so that the master's process does only the master's work."""
    rows = []
    with running(OURS, scratch, nodes=NODES) as store:
        master = healthy_master(store)
        others = ",".join(f"http://{address}" for node, address in enumerate(store.addresses) if node != master)
        for name, size, operation in [("commits", "0", "put"), ("lookups", "0", "head")]:
            before = store.cpu_seconds(master)
            load = f"--endpoint {others} --size {size} --connections 256 --time 20s --operations {operation}"
            (outcome,) = store.bench(*load.split())
            each = (store.cpu_seconds(master) - before) / outcome["count"]
            rows.append([name, f"{outcome['per_second']:,.0f}", f"{each * 1e6:.1f}", f"{1 / each:,.0f}"])
    print_table(["Work", "Per s, all on 2 cores", "Master's CPU, µs each", "Per s on a core of its own"], rows)

    with running(OURS, scratch, nodes=NODES) as store:
        count = store.fill("100", 256, 1_000_000)["count"]
        time.sleep(5)
        own = [path for drive in range(1, 5) for path in (store.drive(drive) / "catalog").iterdir()]

        def bytes_per_key(prefix: str) -> str:
            holder = next(path for path in own if path.name.startswith(prefix))
            return f"{sum(file.lstat().st_blocks * 512 for file in holder.rglob('*')) / count:.0f}"

        row = [f"{count:,}", bytes_per_key("index-"), bytes_per_key("mirror-"), f"{store.memory_mib('VmHWM'):.0f}"]
    print_table(["Keys", "Index, bytes a key", "Each mirror, bytes a key", "Peak memory of a node, MiB"], [row])
