"""Measures, beside the peers, what the standard table leaves out: odd sizes, crowds, hot keys and real clients."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import clients
from light_client import Client
from stores import BUCKET, OURS, Store, running
from tables import print_table, rate

Figures = Iterator[tuple[str, float]]

LOADS = [
    ("0", 64, "put,get"),
    ("17001", 8, "put,get"),
    ("3333333", 8, "put,get"),
    ("32MiB", 16, "put,range"),
    ("4KiB", 1, "overwrite"),
    ("4KiB", 64, "overwrite"),
    ("4KiB", 1000, "put,get"),
]
DRIVE_COUNTS = [4, 6, 12, 32]
FOLDERS, KEYS_PER_FOLDER = 100, 20
LARGE_FILE_MIB = 256


def timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def loads(store: Store, seconds: str, rows: list[tuple[str, int, str]]) -> Figures:
    for size, connections, operations in rows:
        load = f"--size {size} --connections {connections} --operations {operations} --time {seconds}"
        for row in store.bench(*load.split()):
            figure, unit = rate(row)
            yield f"{row['name']} on {connections}, {unit}", figure


def mixed(store: Store, seconds: str) -> Figures:
    with ThreadPoolExecutor() as pool:
        uploads = pool.submit(store.bench, *f"--size 32MiB --connections 4 --operations put --time {seconds}".split())
        (small,) = store.bench(*f"--size 17001 --connections 4 --operations get --time {seconds}".split())
        uploads.result()
    yield "p99 of small GETs beside large PUTs, ms", small["p99_ms"]


def names(store: Store) -> Figures:
    keys = [f"folders/{folder}/{key}" for folder in range(FOLDERS) for key in range(KEYS_PER_FOLDER)]

    def call(client: Client, method: str, path: str, query: dict[str, str], body: bytes = b"") -> bytes:
        md5 = base64.b64encode(hashlib.md5(body).digest()).decode()
        answer = client.call(method, f"/{BUCKET}{path}", query, {"content-md5": md5}, body)
        if answer.status != 200 or b"<Error>" in answer.body:
            raise RuntimeError(f"{method} {path}: {answer.body[:300]!r}")
        return answer.body

    def put(first: int) -> None:
        client = Client(store, store.address, 60)
        for key in keys[first::16]:
            call(client, "PUT", f"/{key}", {}, os.urandom(100))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(put, range(16)))
    client, listing = Client(store, store.address, 60), {"list-type": "2", "prefix": "folders/", "delimiter": "/"}
    times = sorted(timed(lambda: call(client, "GET", "", listing)) for _ in range(11))
    yield f"Listing {FOLDERS} folders, ms", times[len(times) // 2] * 1000
    objects = "".join(f"<Object><Key>{key}</Key></Object>" for key in keys[:1000])
    document = f"<Delete>{objects}</Delete>".encode()
    yield "DeleteObjects of 1,000, ms", timed(lambda: call(client, "POST", "", {"delete": ""}, document)) * 1000


def print_beside(title: str, columns: dict[str, dict[str, float]]) -> None:
    """A peer that fails a row has no figure in it or in the rest of its group."""
    rows = []
    for row, own in columns[OURS].items():
        peers = [figures[row] for name, figures in columns.items() if name != OURS and row in figures]
        leads = [peer / own if row.endswith((", ms", ", s")) else own / peer for peer in peers]
        figures = [figures.get(row) for figures in columns.values()]
        cells = ["failed" if figure is None else f"{figure:,.{int(figure < 100)}f}" for figure in figures]
        rows.append([row, *cells, f"{min(leads):.2f}×" if leads else ""])
    print_table([title, *columns, "Lead"], rows)


def collect(name: str, into: dict[str, float], figures: Figures) -> None:
    try:
        into.update(figures)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        if name == OURS:
            raise
        print(f"{name}: {error}", file=sys.stderr)


def requests(stores: list[str], scratch: Path, seconds: str) -> None:
    columns: dict[str, dict[str, float]] = {name: {} for name in stores}
    for name, column in columns.items():
        with running(name, scratch) as store:
            for figures in [names(store), *(loads(store, seconds, [row]) for row in LOADS), mixed(store, seconds)]:
                collect(name, column, figures)
    print_beside("Workload, on so many connections", columns)


def drives(stores: list[str], scratch: Path, seconds: str) -> None:
    columns: dict[str, dict[str, float]] = {name: {} for name in stores if name in (OURS, "MinIO")}
    for count in DRIVE_COUNTS:
        for name, column in columns.items():
            with running(name, scratch, drives=count) as store:
                figures = loads(store, seconds, [("4KiB", 64, "put,get"), ("8MiB", 16, "put,get")])
                collect(name, column, ((f"{count} drives: {row}", figure) for row, figure in figures))
    print_beside("Workload, on so many connections", columns)


def round_trip(store: Store, client: str, source: Path) -> Figures:
    target, began = store.directory / "copy", time.monotonic()
    for command in clients.commands(source, target)[client]:
        subprocess.run(command, env=clients.variables(store), stdout=subprocess.DEVNULL, check=True)
    seconds = time.monotonic() - began
    if not clients.same_trees(source, target):
        raise RuntimeError(f"{client} did not get back what it stored")
    yield f"{client}, s", seconds


def real_clients(stores: list[str], scratch: Path) -> None:
    source = scratch.resolve() / "source"
    shutil.rmtree(source, ignore_errors=True)
    clients.make_tree(source)
    (source / "large").write_bytes(os.urandom(LARGE_FILE_MIB << 20))
    columns: dict[str, dict[str, float]] = {name: {} for name in stores}
    for client in clients.commands(source, source):
        for name, column in columns.items():
            with running(name, scratch) as store:
                collect(name, column, round_trip(store, client, source))
    shutil.rmtree(source)
    print_beside("A tree in and out", columns)
