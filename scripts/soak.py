"""Soaks four nodes in kills, pauses, wipes and partitions. No acknowledged write may be lost, and nothing may leak."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import network
from levels import Levels
from light_client import Client, Unanswered
from load import BUCKET, KIB, MIB, Kind, Load, Mix
from stores import DRIVES, NODES, Store
from trial import (
    HEALTHY_WITHIN_SECONDS,
    TIED_TO_SCRIPT,
    await_healthy,
    check_alive,
    check_logs,
    directory_in,
    end_all,
    isolate,
    parser_for,
    print_counts,
    scrub,
    within,
)

PORT = 9000
PARITY = 4
EVERY_NODE = range(NODES)
LONGEST_FAULT_SECONDS = 12
WRITABLE_WITHIN_SECONDS = 60
AUDIT_EVERY_SECONDS = 90
MIX = Mix(
    kinds=[
        Kind("small", "put", 100, (0, 16 * KIB), 75),
        Kind("medium", "put", 12, (16 * KIB, MIB), 10),
        Kind("large", "put", 1, (MIB, 4 * MIB), 0.8),
        Kind("log", "append", 2, (1, 32 * KIB), 14),
        Kind("parts", "multipart", 1, (1, MIB), 0.3),
    ],
    writers=6,
    read_share=0.3,
    rest_seconds=0.2,
    patience_seconds=5,
    doubt_seconds=120,
)


class Cluster(Store):
    @property
    def addresses(self) -> list[str]:
        return [f"{network.host(node)}:{PORT}" for node in EVERY_NODE]


class Faults:
    """Each lasts a while and is then undone. The survivor is never killed, so that a leak can build up in it."""

    def __init__(self, store: Cluster, seed: int) -> None:
        self.store, self.dice = store, random.Random(seed)
        self.survivor = self.dice.choice(EVERY_NODE)
        self.counts: Counter[str] = Counter()
        self.deck: list[str] = []
        self.longest_healing = 0.0

    def record(self, event: str) -> None:
        with (self.store.directory / "faults").open("a") as file:
            print(datetime.now(UTC).isoformat(timespec="milliseconds"), event, file=file)

    def await_healthy(self) -> None:
        began = time.monotonic()
        await_healthy(self.store, 1)
        self.longest_healing = max(self.longest_healing, time.monotonic() - began)
        self.record("healthy")

    def linger(self) -> None:
        time.sleep(self.dice.uniform(0, LONGEST_FAULT_SECONDS))

    def linger_without(self, others: list[int]) -> None:
        """One node's fault must not stop the others from writing."""
        self.linger()
        client = Client(self.store, self.store.addresses[self.dice.choice(others)], MIX.patience_seconds)
        with within(WRITABLE_WITHIN_SECONDS, f"a write through {client.address}, with one node out"):
            while True:
                with suppress(Unanswered):
                    if client.call("PUT", f"{BUCKET}/probe", body=b"probe").status == 200:
                        return
                time.sleep(0.5)

    def wipe(self, drives: list[Path]) -> None:
        self.record(f"wiping {[drive.name for drive in drives]}")
        for drive in drives:
            # Swapped, as a disk would be: a running node would write into a directory while it is emptied.
            pulled = drive.rename(self.store.directory / f"pulled-{time.monotonic_ns()}")
            drive.mkdir()
            shutil.rmtree(pulled, ignore_errors=True)

    def await_rebuilt(self, drives: list[Path]) -> None:
        # Until it has noticed the wipe, the store still calls itself healthy.
        with within(HEALTHY_WITHIN_SECONDS, "the formatting of wiped drives"):
            while not all((drive / "shardwell.json").exists() for drive in drives):
                check_alive(self.store)
                time.sleep(0.5)
        self.await_healthy()

    def kill(self, victim: int, others: list[int], wipes: bool) -> None:
        each = DRIVES // NODES
        drives = [self.store.drive(victim * each + number + 1) for number in range(each)]
        self.store.processes[victim].kill()
        self.store.processes[victim].wait()
        if wipes:
            self.wipe(drives)
            shutil.rmtree(self.store.directory / f"state{victim + 1}", ignore_errors=True)
        # Otherwise it is back before it has been missed.
        if self.dice.random() < 0.75:
            self.linger_without(others)
        self.store.processes[victim] = self.store.starters[victim]()
        if wipes:
            self.await_rebuilt(drives)

    def strike(self, fault: str, victim: int, others: list[int]) -> None:
        match fault:
            case "kill" | "wipe of a node":
                self.kill(victim, others, wipes=fault != "kill")
            case "wipe of drives":
                numbers = self.dice.sample(range(1, DRIVES + 1), self.dice.randint(1, PARITY))
                drives = [self.store.drive(number) for number in numbers]
                self.wipe(drives)
                self.await_rebuilt(drives)
            case "pause":
                self.store.processes[victim].send_signal(signal.SIGSTOP)
                self.linger_without(others)
                self.store.processes[victim].send_signal(signal.SIGCONT)
            case "partition of a node":
                network.cut([victim], others)
                self.linger_without(others)
            case "one-way partition":
                # Either all its packets in one direction are lost, or only the calls that one side opens.
                deaf, unheard = self.dice.sample([[victim], others], 2)
                network.deafen(deaf, unheard, self.dice.choice(["", f"tcp dport {PORT}"]))
                self.linger_without(others)
            case "partition of a link":
                network.cut([victim], others[:1])
                self.linger()
            case "partition in halves":
                network.cut([victim, others[0]], others[1:])
                self.linger()
        network.heal(EVERY_NODE)

    def next(self) -> None:
        # Dealt from a deck, so that a short run has most kinds too.
        if not self.deck:
            self.deck = ["kill", "kill", "pause", "wipe of a node", "wipe of drives", "one-way partition"]
            self.deck += ["partition of a node", "partition of a link", "partition in halves"]
            self.dice.shuffle(self.deck)
        fault = self.deck.pop()
        # Any other fault may come on the heels of the last.
        if fault.startswith("wipe") or self.dice.random() < 0.6:
            self.await_healthy()
        is_fatal = fault in ("kill", "wipe of a node")
        victim = self.dice.choice([node for node in EVERY_NODE if not (is_fatal and node == self.survivor)])
        others = self.dice.sample([node for node in EVERY_NODE if node != victim], NODES - 1)
        check_alive(self.store)
        self.record(f"{fault}: node {victim + 1}; the others are {[node + 1 for node in others]}")
        self.strike(fault, victim, others)
        self.record("undone")
        self.counts[fault] += 1
        time.sleep(self.dice.uniform(2, 10))


def start(store: Cluster) -> None:
    network.build(EVERY_NODE)
    for node, address in enumerate(store.addresses):
        serve = [store.binary, "serve", "--address", address, "--zone", f"zone{node + 1}", *store.pool]
        state = str(store.directory / f"state{node + 1}")
        store.spawn([*network.inside(node), *TIED_TO_SCRIPT, *serve], f"log{node + 1}", XDG_STATE_HOME=state)
    await_healthy(store, 0.5)
    for name, value in {"parity": str(PARITY), "trash.keep": "5s", "upload.keep": "5m"}.items():
        store.command("config", "set", name, value)


def empty(store: Cluster) -> None:
    """A leak of shards that is too slow for the levels to show is all that would be left."""
    client = Client(store, store.address, 30)
    with within(HEALTHY_WITHIN_SECONDS, "the collection of every shard, with all objects deleted"):
        for key, upload in client.call("GET", BUCKET, {"uploads": ""}).rows("Upload", "Key", "UploadId"):
            client.call("DELETE", f"{BUCKET}/{key}", {"uploadId": upload})
        store.command("remove", BUCKET.lstrip("/"))
        while any(names for drive in range(1, DRIVES + 1) for _, _, names in os.walk(store.drive(drive) / "shards")):
            time.sleep(1)


def soak(store: Cluster, minutes: float, seed: int) -> None:
    load, faults = Load(store, MIX, seed), Faults(store, seed)
    load.fill()
    levels, audits = Levels(store), 0
    began = audited = time.monotonic()
    with load.running(), levels.sampling():
        while time.monotonic() < began + minutes * 60:
            faults.next()
            load.check()
            if time.monotonic() > audited + AUDIT_EVERY_SECONDS:
                faults.await_healthy()
                load.audit()
                audited, audits = time.monotonic(), audits + 1
                print(f"{(audited - began) / 60:.1f} min: {faults.counts.total()} faults, nothing lost", flush=True)
    lasted = time.monotonic() - began
    faults.await_healthy()
    scrub(store)
    load.audit()
    print_counts(f"{faults.counts.total()} faults in {lasted / 60:.1f} min", faults.counts)
    print_counts("Requests", load.counts())
    print(f"{audits + 1} audits of every key; the longest wait for health was {faults.longest_healing:.0f} s\n")
    levels.judge(f"node {faults.survivor + 1}")
    empty(store)
    check_alive(store)
    check_logs(store)


def main() -> None:
    parser = parser_for(__doc__, "soak")
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    isolate()
    print(f"Seed {arguments.seed}", flush=True)
    with directory_in(arguments.scratch) as directory:
        store = Cluster(directory, False, [PORT] * NODES, arguments.binary, DRIVES)
        try:
            start(store)
            soak(store, arguments.minutes, arguments.seed)
        finally:
            end_all(store)
    print("Passed: nothing acknowledged was lost, the levels held, and deleting everything left no shard")


if __name__ == "__main__":
    main()
