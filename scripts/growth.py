"""Measures what a store of many small objects keeps of its speed, and what it costs to start, mend and leave idle."""

import os
import time
from contextlib import suppress
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from stores import BUCKET, OURS, Store, repeating, running, until
from tables import print_table, rate

SIZE = "256"
COUNTS = [1_000_000, 10_000_000]
EVICT_EVERY_SECONDS = 1
SETTLE_SECONDS = 10
IDLE_SECONDS = 20


def evict(store: Store) -> None:
    """Drops the store's files from the page cache, as a machine with little memory would."""
    for directory, _, names in os.walk(store.directory / "data"):
        for name in names:
            with suppress(OSError), open(f"{directory}/{name}", "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def reads(store: Store) -> bool:
    try:
        return bool(store.client().list_objects_v2(Bucket=BUCKET, MaxKeys=1)["KeyCount"])
    except (BotoCoreError, ClientError):
        return False


def measure(store: Store, seconds: str) -> dict[str, float]:
    figures = {}
    evict(store)
    with repeating(lambda: evict(store), EVICT_EVERY_SECONDS):
        for row in store.bench(*f"--size {SIZE} --connections 64 --time {seconds} --operations put,get,list".split()):
            figure, unit = rate(row)
            figures[f"{row['operation'].upper()}, {unit}"] = figure
    began = time.monotonic()
    store.command("status")
    figures["`status`, ms"] = (time.monotonic() - began) * 1000

    time.sleep(SETTLE_SECONDS)
    cpu, disk = store.cpu_seconds(0), store.disk_bytes(0)
    time.sleep(IDLE_SECONDS)
    figures["Idle, % of a core"] = (store.cpu_seconds(0) - cpu) / IDLE_SECONDS * 100
    figures["Idle, bytes read and written"] = store.disk_bytes(0) - disk
    peak = store.memory_mib("VmHWM")

    store.processes[0].kill()
    store.processes[0].wait()
    os.sync()
    evict(store)
    began = time.monotonic()
    store.restart(0)
    until(lambda: reads(store))
    figures["Ready after `kill -9`, s"] = time.monotonic() - began

    def holder() -> list[str]:
        return [drive["path"] for drive in store.command("status")["drives"] if drive["has_index"]]

    (lost,) = holder()
    evict(store)
    began = time.monotonic()
    Path(lost).rename(store.directory / "gone")
    until(lambda: set(holder()) - {lost} and reads(store))
    figures["Index rebuilt after its drive dies, s"] = time.monotonic() - began
    (store.directory / "gone").rename(lost)
    until(lambda: store.command("status")["health"] == "healthy")
    figures["Peak memory, MiB"] = max(peak, store.memory_mib("VmHWM"))
    return figures


def growth(scratch: Path, seconds: str) -> None:
    columns = []
    with running(OURS, scratch) as store:
        for count in COUNTS:
            store.fill(SIZE, 512, count - store.command("status")["objects"])
            columns.append(measure(store, seconds))
    rows = [[name, *(f"{own[name]:,.{int(own[name] < 10)}f}" for own in columns)] for name in columns[0]]
    print_table([f"Objects of {SIZE} bytes", *(f"{count:,}" for count in COUNTS)], rows)
