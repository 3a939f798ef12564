"""Measures snapshots, renames, copies and appends."""

import base64
import hmac
import http.client
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path
from statistics import median

from stores import BUCKET, OURS, Store, running
from tables import print_table

TREE = f"{BUCKET}/shardwell-bench/4096/"
KEYS = {OURS: 1_000_000, "MinIO": 10_000}


class Connection:
    """An S3 client that adds next to nothing to a request's time."""

    def __init__(self, store: Store) -> None:
        self.store, self.http = store, http.client.HTTPConnection(store.address)

    def call(self, method: str, key: str, body: bytes = b"", **amz: object) -> bytes:
        path, date = f"/{BUCKET}/{key}", formatdate(usegmt=True)
        headers = {f"x-amz-{name.replace('_', '-')}": str(value) for name, value in sorted(amz.items())}
        signed = "\n".join([method, "", "", date, *(f"{name}:{value}" for name, value in headers.items()), path])
        signature = base64.b64encode(hmac.digest(self.store.secret.encode(), signed.encode(), "sha1")).decode()
        headers |= {"date": date, "authorization": f"AWS {self.store.access}:{signature}"}
        self.http.request(method, path, body, headers)
        response = self.http.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer.decode())
        return answer


def seconds_for(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def beside_requests(store: Store, work: Callable[[], object]) -> tuple[float, float]:
    """The time of `work`, and the p99 of PUTs and GETs elsewhere in the bucket meanwhile."""
    connection, latencies = Connection(store), []
    with ThreadPoolExecutor(1) as pool:
        seconds = pool.submit(seconds_for, work)
        while not seconds.done():
            latencies.append(seconds_for(lambda: connection.call("PUT", "elsewhere", b"x" * 4096)))
            latencies.append(seconds_for(lambda: connection.call("GET", "elsewhere")))
            time.sleep(0.005)
    return seconds.result(), sorted(latencies)[len(latencies) * 99 // 100]


def mc(store: Store, line: str) -> None:
    host = {"MC_HOST_store": store.url.replace("://", f"://{store.access}:{store.secret}@")}
    command = ["mc", "--config-dir", str(store.directory / "mc"), "--quiet", *line.split()]
    subprocess.run(command, env=os.environ | host, stdout=subprocess.DEVNULL, check=True)


def tree_operations(name: str, store: Store) -> dict[str, Callable[[], object]]:
    if name != OURS:
        return {
            "mc mirror": lambda: mc(store, f"mirror store/{TREE} store/{BUCKET}/saved/"),
            "mc mv --recursive": lambda: mc(store, f"mv --recursive store/{TREE} store/{BUCKET}/moved/"),
        }
    return {
        "snapshot": lambda: store.command("snapshot", TREE, f"{BUCKET}/saved/"),
        "rename": lambda: store.command("rename", TREE, f"{BUCKET}/moved/"),
        "remove": lambda: store.command("remove", f"{BUCKET}/moved/"),
    }


def trees(names: list[str], scratch: Path) -> None:
    rows = []
    for name in [name for name in KEYS if name in names]:
        with running(name, scratch) as store:
            store.fill("4KiB", 64, KEYS[name])
            for title, work in tree_operations(name, store).items():
                seconds, p99 = beside_requests(store, work)
                figures = [KEYS[name], KEYS[name] / seconds, p99 * 1000, store.memory_mib("VmHWM")]
                rows.append([f"{name}, `{title}`", *(f"{figure:,.0f}" for figure in figures)])
    print_table(["Operation", "Keys", "Keys per s", "p99 elsewhere, ms", "Peak memory, MiB"], rows)


def copy_milliseconds(store: Store, size: int) -> str:
    store.fill(str(size), 1, 1)
    store.command("rename", f"{BUCKET}/shardwell-bench/{size}/", f"{BUCKET}/{size}/")
    connection = Connection(store)
    key = connection.call("GET", "").decode().split(f"<Key>{size}/")[1].split("<")[0]
    source = f"{BUCKET}/{size}/{key}"
    times = [seconds_for(lambda: connection.call("PUT", os.urandom(4).hex(), copy_source=source)) for _ in range(50)]
    return f"{median(times) * 1000:.1f} ms"


def objects(scratch: Path) -> None:
    appends, length = 100_000, 100
    with running(OURS, scratch) as store:
        rows = [
            [f"CopyObject of {title}", copy_milliseconds(store, size)]
            for title, size in [("5 kB", 5000), ("5 GiB", 5 << 30)]
        ]
        connection, body = Connection(store), os.urandom(appends * length)
        start = time.monotonic()
        for offset in range(0, len(body), length):
            connection.call("PUT", "log", body[offset : offset + length], write_offset_bytes=offset)
        rows.append(
            [f"One of {appends:,} appends of {length} B", f"{(time.monotonic() - start) / appends * 1000:.1f} ms"]
        )
        connection.call("PUT", "plain", body)
        for title, key in [("GET of that object", "log"), ("GET of the same bytes stored by one PUT", "plain")]:
            start = time.monotonic()
            read = connection.call("GET", key)
            rows.append([title, f"{(time.monotonic() - start) * 1000:.1f} ms"])
            if read != body:
                raise SystemExit(f"{key} has wrong bytes")
    print_table(["Request", "Time"], rows)
