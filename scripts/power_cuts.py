"""Cuts the power of every drive under load, again and again. Nothing that was acknowledged may be lost."""

import random
import time
from collections import Counter
from collections.abc import Callable

from housekeeping import Housekeeping
from load import KIB, MIB, Kind, Load, Mix
from power import Power, halt, has_canary, write_canary
from stores import START_SECONDS, Store
from trial import (
    TIED_TO_SCRIPT,
    Failure,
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

# Three drives have no mirror of the log, whose syncs could stand in for a shard's. That is more than parity covers.
DRIVES, PARITY = 6, 2
RECOVERY_CUT_SHARE, AIMED_CUT_SHARE = 0.3, 0.3
AIMS = {"a new table of the index": "index-*/keyspaces/1/tables/*", "a checkpoint": "mirror-*/draft*"}
LONG_LOAD_EVERY = 6
LONGEST_LOAD_SECONDS = 300
READY = "INFO ready"
# A run of this many cuts fails unless it has met every kind of background work.
CUTS_THAT_COVER_ALL = 25
MIX = Mix(
    kinds=[
        Kind("small", "put", 120, (0, 8 * KIB), 88),
        Kind("medium", "put", 5, (8 * KIB, MIB), 3),
        Kind("large", "put", 1, (MIB, 6 * MIB), 0.1),
        # Large enough for chunks of its own.
        Kind("huge", "put", 1, (48 * MIB, 50 * MIB), 0.1, has_one_writer=True),
        Kind("log", "append", 3, (1, 32 * KIB), 8),
        Kind("parts", "multipart", 1, (1, MIB), 0.1),
    ],
    writers=8,
    read_share=0.02,
    rest_seconds=0,
    patience_seconds=60,
    # The process that had the request is gone.
    doubt_seconds=0,
    ballast_bytes=5 * KIB,
)


class Cuts:
    def __init__(self, store: Store, power: Power, seed: int) -> None:
        self.store, self.power, self.dice = store, power, random.Random(seed)
        self.load, self.housekeeping = Load(store, MIX, seed), Housekeeping(list(power.images))
        self.counts: Counter[str] = Counter()
        self.recovery_seconds = [0.5]
        self.log_offset = 0

    def log_since_start(self) -> str:
        with (self.store.directory / "log").open(errors="replace") as log:
            log.seek(self.log_offset)
            return log.read()

    def cut(self) -> None:
        """The canaries show that this very cut has lost unsynced data."""
        check_alive(self.store)
        canaries, text = [drive / "canary" for drive in self.power.images], str(time.time_ns())
        for canary in canaries:
            write_canary(canary, text)
        # Stopped first, as it would be by a real cut. Killed last, since closing a file can start its writeback.
        halt(self.store.processes[0].pid)
        self.power.cut()
        self.load.stop.set()
        end_all(self.store)
        self.power.restore()
        lost = sum(not has_canary(canary, text) for canary in canaries)
        if not lost:
            raise Failure("the cut has lost no canary, and so proves nothing")
        self.counts.update({"canaries": len(canaries), "canaries lost": lost})
        for canary in canaries:
            canary.unlink(missing_ok=True)

    def start(self) -> None:
        with (self.store.directory / "log").open("a") as log:
            print("-- the power is back", file=log)
            self.log_offset = log.tell()
        self.store.processes[0] = self.store.starters[0]()

    def await_ready(self) -> None:
        began = time.monotonic()
        with within(START_SECONDS, "the restart"):
            while READY not in self.log_since_start():
                check_alive(self.store)
                time.sleep(0.02)
        self.recovery_seconds.append(time.monotonic() - began)

    def recover(self) -> None:
        self.start()
        while self.dice.random() < RECOVERY_CUT_SHARE:
            # Sealing and repair go on for a while after it is ready.
            time.sleep(self.dice.uniform(0, self.recovery_seconds[-1] * self.dice.choice([1, 1, 3])))
            self.counts[f"cuts in recovery, {'after' if READY in self.log_since_start() else 'before'} ready"] += 1
            self.cut()
            self.start()
        self.await_ready()
        opening = self.log_since_start().split(READY)[0]
        if "rebuilt the index" not in opening:
            self.counts["index taken over"] += 1
        elif "cannot open an index" in opening or "has failed" in opening:
            self.counts["index rebuilt, the old one damaged"] += 1
        else:
            self.counts["index rebuilt"] += 1
        self.housekeeping.forget_index()

    def watch_until(self, has_come: Callable[[], bool]) -> None:
        while not has_come():
            check_alive(self.store)
            self.load.check()
            self.housekeeping.look()
            time.sleep(0.1)

    def await_moment(self, number: int) -> None:
        # Every rebuild starts the index afresh, so short loads alone would seldom get as far as compacting it.
        if number % LONG_LOAD_EVERY == 0:
            before = self.housekeeping.counts()["index compactions"]
            self.watch_until(lambda: self.housekeeping.counts()["index compactions"] > before)
        ends = time.monotonic() + self.dice.uniform(0.02, self.dice.choice([1, 3, 6]))
        self.watch_until(lambda: time.monotonic() > ends)
        # These take so little of the time that a blind cut would hardly ever meet one.
        if self.dice.random() < AIMED_CUT_SHARE:
            name = self.dice.choice(list(AIMS))
            self.housekeeping.await_new(AIMS[name])
            self.counts[f"cuts aimed at {name}"] += 1
        time.sleep(self.dice.uniform(0, 0.03))

    def once(self, number: int) -> None:
        unanswered = self.load.counts()["unanswered"]
        with self.load.running():
            with within(LONGEST_LOAD_SECONDS, "the load, which should bring about flushes and compactions"):
                self.await_moment(number)
            if self.load.counts()["unanswered"] > unanswered:
                raise Failure(f"requests failed with the power on: {self.load.last_errors()}")
            self.cut()
        self.counts["cuts under load"] += 1
        self.recover()
        self.load.audit()
        await_healthy(self.store, 0.2)
        scrub(self.store)
        check_logs(self.store)

    def report(self, file_system: str) -> None:
        print_counts(file_system, self.counts)
        print_counts("  Requests", self.load.counts())
        print_counts("  Seen, at least", Counter(self.housekeeping.counts()))
        print(f"  The slowest restart took {max(self.recovery_seconds[1:]):.1f} s", flush=True)


def cut_often(store: Store, power: Power, file_system: str, count: int, seed: int) -> None:
    serve = [store.binary, "serve", "--address", store.address, "--parity", str(PARITY), *store.pool]
    store.spawn([*TIED_TO_SCRIPT, *serve])
    await_healthy(store, 0.2)
    for name, value in {"trash.keep": "2s", "upload.keep": "10m"}.items():
        store.command("config", "set", name, value)
    cuts = Cuts(store, power, seed)
    cuts.load.fill()
    for number in range(1, count + 1):
        try:
            cuts.once(number)
        except Failure as failure:
            raise Failure(f"cut {number} on {file_system}: {failure}") from None
        if number % 10 == 0:
            print(f"{file_system}: {number} of {count} cuts, nothing lost", flush=True)
    cuts.report(file_system)
    missed = [name for name, seen in cuts.housekeeping.counts().items() if not seen]
    if missed and count >= CUTS_THAT_COVER_ALL:
        raise Failure(f"the load brought about no {', no '.join(missed)}")


def main() -> None:
    parser = parser_for(__doc__, "power-cuts")
    parser.add_argument("--cuts", type=int, default=100, help="under load, shared among the file systems")
    parser.add_argument("--file-systems", nargs="+", choices=["ext4", "xfs"], default=["ext4", "xfs"])
    arguments = parser.parse_args()
    file_systems = arguments.file_systems
    if arguments.cuts < len(file_systems):
        parser.error("give at least one cut for each file system")
    isolate()
    print(f"Seed {arguments.seed}", flush=True)
    # A store for each, since parity on one file system would hide a loss on the other.
    for turn, file_system in enumerate(file_systems):
        count = len(range(turn, arguments.cuts, len(file_systems)))
        with directory_in(arguments.scratch) as directory:
            store = Store(directory, False, [9000], arguments.binary, DRIVES)
            power = Power(directory, [store.drive(number) for number in range(1, DRIVES + 1)])
            with power.formatted(file_system):
                try:
                    power.prove()
                    cut_often(store, power, file_system, count, arguments.seed + turn)
                finally:
                    end_all(store)
    print(f"Passed: {arguments.cuts} cuts lost nothing that was acknowledged")


if __name__ == "__main__":
    main()
