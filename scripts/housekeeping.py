"""Tells from the files that come and go on the drives which background work a run has covered."""

import os
import time
from collections import Counter, defaultdict
from glob import escape, glob
from pathlib import Path


class Housekeeping:
    """Its counts are lower bounds: a file can come and go between two looks."""

    def __init__(self, drives: list[Path]) -> None:
        self.drives = drives
        self.checkpoints: set[str] = set()
        self.tables: dict[str, set[str]] = {}
        self.generations: dict[str, set[str]] = defaultdict(set)
        self.chunks: set[str] = set()
        self.index_changes: Counter[str] = Counter()

    def look_at_index(self, index: str, tables: set[str]) -> None:
        # Only a compaction removes tables, and without one only a flush adds any.
        before = self.tables.get(index, tables)
        if tables and before - tables:
            self.index_changes["index compactions"] += 1
        elif tables - before:
            self.index_changes["memtable flushes"] += 1
        self.tables[index] = tables

    def look(self) -> None:
        shards: Counter[tuple[str, str]] = Counter()
        for drive in self.drives:
            for directory, _, names in os.walk(drive / "catalog"):
                self.checkpoints.update(name for name in names if name.startswith("checkpoint-"))
                if directory.endswith("keyspaces/1/tables"):
                    self.look_at_index(directory, set(names))
            for _, _, names in os.walk(drive / "shards"):
                shards.update((name.split(".")[0], name.split(".")[-1]) for name in names)
        self.chunks = {chunk for chunk, _ in shards}
        # A repair makes new files too, but never on all drives.
        for (chunk, file), count in shards.items():
            if count == len(self.drives):
                self.generations[chunk].add(file)

    def await_new(self, pattern: str) -> None:
        """Returns as soon as such a file of the catalog appears."""

        def find() -> set[str]:
            return {path for drive in self.drives for path in glob(f"{escape(str(drive))}/catalog/{pattern}")}

        before = find()
        while (now := find()) <= before:
            before = now
            time.sleep(0.005)

    def forget_index(self) -> None:
        """Tables that go at a cut or in a recovery were not compacted."""
        self.tables.clear()

    def counts(self) -> dict[str, int]:
        return {
            "checkpoints": len(self.checkpoints),
            "memtable flushes": self.index_changes["memtable flushes"],
            "index compactions": self.index_changes["index compactions"],
            "chunks compacted": sum(len(files) - 1 for files in self.generations.values()),
            "chunks collected": len(self.generations.keys() - self.chunks),
        }
