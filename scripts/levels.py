"""Samples what a leak would make grow, and compares late in a run with early."""

import os
import time
from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from statistics import median

from stores import Store, repeating
from tables import print_table
from trial import Failure

SAMPLE_EVERY_SECONDS = 3
# As shares of the run. Caches and the trash fill before the first.
EARLY, LATE = (0.25, 0.5), (0.75, 1.0)
# Late may be early times the factor, plus the margin. Disk use is a sawtooth, as whole chunks are collected.
MEMORY, DISK, OF_SHARDS, OF_OTHERS = "memory, MiB", "disk, MiB", "descriptors of shards", "other descriptors"
ALLOWED = {MEMORY: (1.15, 16), DISK: (1.25, 64), OF_SHARDS: (1.25, 16), OF_OTHERS: (1.15, 8)}
# A node keeps its shards open. Each fault adds chunks, whose number is level only once the first have emptied.
SHARDS_LEVEL_IN_SECONDS = 20 * 60


def open_files(pid: int) -> list[str]:
    paths = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            paths.append(os.readlink(link))
    return paths


class Levels:
    def __init__(self, store: Store) -> None:
        self.store, self.began = store, time.monotonic()
        self.samples: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)

    def note(self, measure: str, owner: str, value: float) -> None:
        second = time.monotonic() - self.began
        self.samples[measure, owner].append((second, value))
        with (self.store.directory / "samples.tsv").open("a") as file:
            print(f"{second:.0f}\t{measure}\t{owner}\t{value:.1f}", file=file)

    def sample(self) -> None:
        # Processes and files go while they are looked at.
        for node, process in enumerate(self.store.processes, 1):
            with suppress(OSError):
                if pages := int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]):
                    paths = open_files(process.pid)
                    shards = sum("/shards/" in path and not path.endswith("(deleted)") for path in paths)
                    self.note(MEMORY, f"node {node}", pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
                    self.note(OF_SHARDS, f"node {node}", shards)
                    self.note(OF_OTHERS, f"node {node}", len(paths) - shards)
        blocks = 0
        for directory, _, names in os.walk(self.store.directory / "data"):
            for name in names:
                with suppress(OSError):
                    blocks += os.lstat(f"{directory}/{name}").st_blocks
        self.note(DISK, "all drives", blocks * 512 / 2**20)

    def sampling(self) -> AbstractContextManager[None]:
        return repeating(self.sample, SAMPLE_EVERY_SECONDS)

    @property
    def seconds(self) -> float:
        return max((samples[-1][0] for samples in self.samples.values()), default=0)

    def median_in(self, series: tuple[str, str], window: tuple[float, float]) -> float:
        length = self.seconds
        values = [value for second, value in self.samples[series] if window[0] <= second / length <= window[1]]
        if not values:
            raise Failure(f"too few samples of {series}; run for longer")
        return median(values)

    def judge(self, survivor: str) -> None:
        rows, grown = [], []
        for measure, owner in sorted(self.samples):
            early, late = (self.median_in((measure, owner), window) for window in (EARLY, LATE))
            # A node that restarts may have been young and small early on, so it is held to the largest node.
            peers = [series for series in self.samples if series[0] == measure]
            base = early if owner == survivor else max(self.median_in(series, EARLY) for series in peers)
            factor, margin = ALLOWED[measure]
            limit, peak = base * factor + margin, max(value for _, value in self.samples[measure, owner])
            name = f"{owner}{' (never killed)' if owner == survivor else ''}: {measure}"
            is_judged = measure != OF_SHARDS or self.seconds >= SHARDS_LEVEL_IN_SECONDS
            shown = f"{limit:.0f}" if is_judged else "none in so short a run"
            rows.append([name, f"{early:.0f}", f"{late:.0f}", shown, f"{peak:.0f}"])
            if is_judged and late > limit:
                grown.append(name)
        print_table(["Level", "Early median", "Late median", "Limit", "Peak"], rows)
        if grown:
            raise Failure(f"NOT LEVEL: {'; '.join(grown)}")
