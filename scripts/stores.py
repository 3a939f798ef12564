"""Starts Shardwell and its peers on loopback, each in a scratch directory of its own."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import boto3

ROOT = Path(__file__).resolve().parent.parent
SHARDWELL = os.environ.get("SHARDWELL_BINARY", str(ROOT / "target/release/shardwell"))
START_SECONDS = 90
LONGEST_WAIT_SECONDS = 1800
OURS = "Shardwell"
BUCKET = "shardwell-bench"
DRIVES = 16
NODES = 4
# In a container, the nodes of MinIO refuse 127.0.0.1.
HOST = os.environ.get("BENCHMARK_HOST", "127.0.0.1")


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def email_of(user: str) -> str:
    return f"{user}@example.com"


@dataclass
class Store:
    directory: Path
    uses_tls: bool
    ports: list[int]
    binary: str
    drives: int
    # Garage insists on this shape of key.
    access: str = field(default_factory=lambda: "GK" + secrets.token_hex(12))
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    processes: list[subprocess.Popen[bytes]] = field(default_factory=list)
    starters: list[Callable[[], subprocess.Popen[bytes]]] = field(default_factory=list)

    @property
    def port(self) -> int:
        return self.ports[0]

    @property
    def addresses(self) -> list[str]:
        return [f"{HOST}:{port}" for port in self.ports]

    @property
    def address(self) -> str:
        return self.addresses[0]

    @property
    def pool(self) -> list[str]:
        if len(self.ports) == 1:
            return [f"data/d{{1...{self.drives}}}"]
        nodes = [address for address in self.addresses for _ in range(self.drives // len(self.ports))]
        return [f"http://{node}{self.drive(number)}" for number, node in enumerate(nodes, 1)]

    @property
    def url(self) -> str:
        return f"{'https' if self.uses_tls else 'http'}://{self.address}"

    @property
    def certificate(self) -> Path:
        return self.directory / "cert.pem"

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {
            "SHARDWELL_ROOT_USER": self.access,
            "SHARDWELL_ROOT_PASSWORD": self.secret,
            "SHARDWELL_ENDPOINT": self.url,
            "SHARDWELL_CONSOLE_ADDRESS": "127.0.0.1:0",
            "SHARDWELL_METRICS_TOKEN": self.secret,
            "SHARDWELL_CA_CERT": str(self.certificate),
            "XDG_STATE_HOME": str(self.directory),
        }

    def spawn(self, command: list[str], log_name: str = "log", **variables: str) -> None:
        def start() -> subprocess.Popen[bytes]:
            with (self.directory / log_name).open("ab") as log:
                environment = self.environment | variables
                return subprocess.Popen(command, env=environment, cwd=self.directory, stdout=log, stderr=log)

        self.starters.append(start)
        self.processes.append(start())

    def restart(self, node: int) -> None:
        self.processes[node].kill()
        self.processes[node].wait()
        self.processes[node] = self.starters[node]()
        retry(lambda: self.command("config", "get", "--endpoint", f"http://{self.addresses[node]}"))

    def command(self, *arguments: str) -> Any:
        """Runs a shardwell command against this store, and returns its JSON."""
        command = [self.binary, "--json", *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return json.loads(done.stdout)

    def client(self) -> Any:
        keys = {"aws_access_key_id": self.access, "aws_secret_access_key": self.secret}
        return boto3.client("s3", endpoint_url=self.url, region_name="us-east-1", **keys)

    def console_urls(self) -> list[str]:
        return re.findall(r"the console is at (\S+)", (self.directory / "log").read_text())

    def add_user(self, name: str) -> "Store":
        """Returns this store with the new user's keys in place of root's."""
        user = replace(self, access=secrets.token_hex(10).upper(), secret=secrets.token_hex(20))
        keys = ["--access-key", user.access, "--secret-key", user.secret]
        self.command("user", "add", name, *keys, "--email", email_of(name))
        return user

    def bench(self, *arguments: str) -> Any:
        every_node = ",".join(self.url.replace(self.address, address) for address in self.addresses)
        endpoint = [] if "--endpoint" in arguments else ["--endpoint", every_node]
        return self.command("bench", "--keep", *endpoint, *arguments)

    def fill(self, size: str, connections: int, count: int) -> Any:
        load = f"--operations put --size {size} --connections {connections} --requests {count} --time 1h"
        return self.bench(*load.split())[0]

    def memory_mib(self, kind: str) -> float:
        """`kind` is VmRSS for now, or VmHWM for the peak. Of several nodes, the largest counts."""
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self.processes]
        return max(int(status.split(f"{kind}:")[1].split()[0]) for status in statuses) / 1024

    def cpu_seconds(self, node: int) -> float:
        user, system = Path(f"/proc/{self.processes[node].pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def disk_bytes(self, node: int) -> int:
        """What it has read from disks and written to them."""
        counts = dict(
            line.split(": ") for line in Path(f"/proc/{self.processes[node].pid}/io").read_text().splitlines()
        )
        return int(counts["read_bytes"]) + int(counts["write_bytes"])

    def drive(self, number: int) -> Path:
        return self.directory / "data" / f"d{number}"

    def disk_use(self) -> tuple[int, int]:
        """Bytes and inodes."""
        paths = list((self.directory / "data").rglob("*"))
        return sum(path.lstat().st_blocks * 512 for path in paths if path.exists()), len(paths)


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {LONGEST_WAIT_SECONDS} s")
        time.sleep(0.05)


@contextmanager
def repeating(step: Callable[[], object], every_seconds: float) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(every_seconds):
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def retry(attempt: Callable[[], object]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            attempt()
            return
        except (RuntimeError, subprocess.CalledProcessError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)


def shardwell(store: Store) -> None:
    tls = []
    if store.uses_tls:
        request = (
            "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=shardwell"
            " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        )
        subprocess.run(["openssl", *request.split()], cwd=store.directory, capture_output=True, check=True)
        tls = ["--tls-cert", "cert.pem", "--tls-key", "key.pem"]
    for zone, address in enumerate(store.addresses):
        store.spawn([store.binary, "serve", "--address", address, "--zone", f"zone{zone}", *tls, *store.pool])


def minio(store: Store) -> None:
    for address in store.addresses:
        store.spawn(
            ["minio", "server", "--address", address, "--certs-dir", "certs", *store.pool],
            MINIO_ROOT_USER=store.access,
            MINIO_ROOT_PASSWORD=store.secret,
            MINIO_CI_CD="1",
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
        )


def seaweedfs(store: Store) -> None:
    credentials = [{"accessKey": store.access, "secretKey": store.secret}]
    identity = {"name": "bench", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (store.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (store.directory / "data").mkdir()
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    names += ["s3.port.grpc", "s3.port.iceberg"]
    ports = [f"-{name}={port}" for name, port in zip(names, free_ports(len(names)), strict=True)]
    fixed = "-dir=data -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=100 -s3.config=s3.json"
    store.spawn(["weed", "server", *fixed.split(), f"-s3.port={store.port}", *ports])


def garage(store: Store) -> None:
    rpc = f"127.0.0.1:{free_ports(1)[0]}"
    config = store.directory / "garage.toml"
    config.write_text(f"""
        metadata_dir = "{store.directory}/data/meta"
        data_dir = "{store.directory}/data/blocks"
        replication_factor = 1
        compression_level = "none"
        rpc_bind_addr = "{rpc}"
        rpc_public_addr = "{rpc}"
        rpc_secret = "{secrets.token_hex(32)}"
        [s3_api]
        s3_region = "us-east-1"
        api_bind_addr = "{store.address}"
    """)
    store.spawn(["garage", "-c", str(config), "server"], RUST_LOG="warn")

    def admin(*arguments: str) -> str:
        return subprocess.run(["garage", "-c", config, *arguments], capture_output=True, check=True, text=True).stdout

    retry(lambda: admin("status"))
    admin("layout", "assign", "-z", "a", "-c", "1T", admin("node", "id", "-q").split("@")[0])
    admin("layout", "apply", "--version", "1")
    admin("key", "import", "--yes", store.access, store.secret)
    admin("key", "allow", "--create-bucket", store.access)


STARTERS = {OURS: shardwell, "MinIO": minio, "SeaweedFS": seaweedfs, "Garage": garage}


@contextmanager
def running(
    name: str, scratch: Path, uses_tls: bool = False, nodes: int = 1, binary: str = SHARDWELL, drives: int = DRIVES
) -> Iterator[Store]:
    """Yields the store once it takes writes."""
    scratch.mkdir(parents=True, exist_ok=True)
    store = Store(Path(tempfile.mkdtemp(dir=scratch)).resolve(), uses_tls, free_ports(nodes), binary, drives)
    try:
        STARTERS[name](store)
        retry(lambda: store.bench("--size", "1000", "--connections", "4", "--requests", "40"))
        yield store
    finally:
        for process in store.processes:
            process.kill()
            process.wait()
        shutil.rmtree(store.directory)
        os.sync()
