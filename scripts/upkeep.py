"""Measures background work: how fast a drive is rebuilt, what that costs clients, and what collection frees."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from stores import BUCKET, OURS, Store, running, until
from tables import print_table, rate

SMALL = ("4KiB", 64, 100_000)
LARGE = ("32MiB", 16, 320)
CLIENT_ROWS = [("get", "4KiB", 64), ("get", "32MiB", 16), ("put", "4KiB", 64), ("put", "1MiB", 32)]
# Short enough that the work outlasts all the rows.
CLIENT_ROW_TIME = "2s"


def wipe(store: Store) -> None:
    drive = store.drive(2)
    drive.rename(store.directory / "wiped")
    drive.mkdir()


def await_shardwell(store: Store) -> None:
    until(lambda: (store.drive(2) / "shardwell.json").exists() and store.command("status")["health"] == "healthy")


def await_minio(store: Store) -> None:
    progress = store.drive(2) / ".minio.sys/buckets/.healing.bin"
    until(progress.exists)
    # The file is in MessagePack, and stays behind with this field set.
    until(lambda: not progress.exists() or b"\xa8Finished\xc3" in progress.read_bytes())


def rebuild(names: list[str], scratch: Path) -> None:
    waits = {name: wait for name, wait in [(OURS, await_shardwell), ("MinIO", await_minio)] if name in names}
    rows = []
    for size, connections, count in [SMALL, LARGE]:
        seconds = []
        for name, wait in waits.items():
            with running(name, scratch) as store:
                store.fill(size, connections, count)
                start = time.monotonic()
                wipe(store)
                wait(store)
                seconds.append(time.monotonic() - start)
                print(f"{name} rebuilt {count:,} × {size} in {seconds[-1]:.1f} s", file=sys.stderr)
        rows.append([f"{count:,} × {size}", *(f"{one:.1f}" for one in seconds), f"{seconds[-1] / seconds[0]:.1f}×"])
    print_table(["Seconds to rebuild a drive", *waits, "Ratio"], rows)


def start_repair(store: Store) -> None:
    wipe(store)
    until(lambda: any(work["bytes_left"] for work in store.command("status")["work"]))


def clients(scratch: Path) -> None:
    starters: dict[str, Callable[[Store], object]] = {
        "repair": start_repair,
        "rebalance": lambda store: store.command("drive", "add", str(store.drive(17))),
        "scrub": lambda store: store.command("scrub"),
    }
    rows: dict[str, list[str]] = {}
    for kind, start in starters.items():
        with running(OURS, scratch) as store:
            store.fill(*SMALL)
            store.fill(*LARGE)
            store.command("work", "pause", kind)
            start(store)
            for operation, size, connections in CLIENT_ROWS:
                load = f"--operations {operation} --size {size} --connections {connections} --time".split()
                store.bench(*load, "1s")
                (alone,) = store.bench(*load, CLIENT_ROW_TIME)
                store.command("work", "resume", kind)
                (beside,) = store.bench(*load, CLIENT_ROW_TIME)
                store.command("work", "pause", kind)
                if not any(work["kind"] == kind and work["bytes_left"] for work in store.command("status")["work"]):
                    raise SystemExit(f"the {kind} ended before its cost was measured")
                rows.setdefault(alone["name"], []).append(f"{rate(beside)[0] / rate(alone)[0]:.0%}")
    print_table(["Throughput kept during", *starters], [[name, *kept] for name, kept in rows.items()])


def collection(scratch: Path) -> None:
    with running(OURS, scratch) as store:
        store.fill("4KiB", 64, 200_000)
        before = store.disk_use()[0]
        store.bench(*["--size", "4KiB", "--operations", "delete", "--requests", "180000", "--time", "1h"])
        store.command("trash", "purge", BUCKET, "--yes")
        # A reader that gets an error or a wrong byte ends the run.
        store.bench("--size", "4KiB", "--operations", "get", "--time", "5s")
        store.command("work", "wait", "collection")
        time.sleep(5)
        after, needed = store.disk_use()[0], store.command("status")["live_bytes"] * 16 / 12
    megabytes = [f"{count / 1e6:,.0f} MB" for count in (before, after, needed)]
    header = ["Disk used, catalog included", "Before", "After", "Needed at 12+4", "Ratio"]
    print_table(header, [["200,000 × 4KiB, 90% deleted and purged", *megabytes, f"{after / needed:.2f}×"]])
