"""What the fault tests run in: namespaces of their own, limits on time, and a directory that stays only on failure."""

import argparse
import ctypes
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stores import ROOT, SHARDWELL, Store

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
HEALTHY_WITHIN_SECONDS = 300
# A server must not outlive a script that is killed outright.
TIED_TO_SCRIPT = ["setpriv", "--pdeathsig", "KILL"]


class Failure(Exception):
    pass


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"`{' '.join(map(str, command))}` failed: {done.stderr.strip()}")


def parser_for(description: str | None, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--binary", type=os.path.abspath, default=SHARDWELL, help="default: the release build")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fixes the choices, not the timing")
    parser.add_argument("--scratch", type=Path, default=ROOT / "target" / name, help="a failed run stays here")
    return parser


def isolate() -> None:
    """Mounts, loop devices and links then go with this process, however it ends."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET):
        sys.exit(f"cannot make namespaces ({os.strerror(ctypes.get_errno())}); run this as root")
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def directory_in(scratch: Path) -> Iterator[Path]:
    scratch.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=scratch)).resolve()
    try:
        yield directory
    except Failure as failure:
        sys.exit(f"FAILED: {failure}\nThe logs and the drives are in {directory}")
    except KeyboardInterrupt:
        shutil.rmtree(directory)
        sys.exit("interrupted")
    shutil.rmtree(directory)


@contextmanager
def within(seconds: int, what: str) -> Iterator[None]:
    """Ends even a wait inside a command. Does not nest."""

    def give_up(*_: object) -> None:
        raise Failure(f"gave up after {seconds} s on {what}")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def check_alive(store: Store) -> None:
    for node, process in enumerate(store.processes, 1):
        if process.poll() is not None:
            raise Failure(f"node {node} ended by itself, with status {process.returncode}")


def await_healthy(store: Store, every_seconds: float) -> None:
    last: object = None
    try:
        with within(HEALTHY_WITHIN_SECONDS, "waiting for health"):
            for address in store.addresses:
                while True:
                    check_alive(store)
                    try:
                        status = store.command("status", "--endpoint", f"http://{address}")
                        if status["health"] == "healthy":
                            break
                        last = {name: status[name] for name in ("health", "chunks", "notes", "work", "lost_objects")}
                    except RuntimeError as error:
                        last = error
                    time.sleep(every_seconds)
    except Failure as failure:
        raise Failure(f"{failure}; the last status was {last}") from None


def scrub(store: Store) -> None:
    """Parity hides a lost shard from reads."""
    with within(HEALTHY_WITHIN_SECONDS, "a scrub"):
        try:
            report = store.command("scrub", "--wait")
        except RuntimeError as error:
            raise Failure(f"the scrub failed: {error}") from None
    if report["damaged_shards"]:
        raise Failure(f"LOST SHARDS: the store was healthy, yet a scrub found {report}")


def check_logs(store: Store) -> None:
    for log in store.directory.glob("log*"):
        for line in log.read_text(errors="replace").splitlines():
            if "panicked" in line or " ERROR " in line:
                raise Failure(f"{log.name} has: {line}")


def end_all(store: Store) -> None:
    for process in store.processes:
        process.kill()
        process.wait()


def print_counts(title: str, counts: Counter[str]) -> None:
    print(f"{title}: {'; '.join(f'{name} {count:,}' for name, count in sorted(counts.items()))}", flush=True)
