"""Shows that the simulator can fail: takes out one safeguard at a time, and says which run notices."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "mutants"
SEEDS = 500
SEEDS_AT_ONCE = 10

# Each has a file, a piece of it, and what takes its place. One build holds them all, and KEPT is false for one.
MUTANTS = {
    "shard sync": (
        "drive/src/shard_files.rs",
        "match open.file.sync() {",
        "match if KEPT { open.file.sync() } else { Ok(()) } {",
    ),
    "directory sync": (
        "drive/src/shard_files.rs",
        "if !open.has_durable_name.load(Relaxed)",
        "if KEPT && !open.has_durable_name.load(Relaxed)",
    ),
    "log sync": ("catalog/src/mirrors/mirror.rs", "tail.file.sync()?;", "if KEPT { tail.file.sync()?; }"),
    "version check": ("drive/src/shard_files.rs", "if accepts(found)", "if !KEPT || accepts(found)"),
    "checksum check": (
        "drive/src/shard_files.rs",
        "stamp.unseal(first, buffer)",
        "stamp.unseal_if(KEPT, first, buffer)",
    ),
    "+1 in the write quorum": (
        "erasure/src/layout.rs",
        "usize::from(self.data == self.parity)",
        "usize::from(KEPT && self.data == self.parity)",
    ),
    "check for readers": (
        "master/src/work/garbage.rs",
        "!is_used(shard.chunk, barrier)",
        "!KEPT || !is_used(shard.chunk, barrier)",
    ),
    "refusal of shards on leaving drives": (
        "master/src/commit.rs",
        "!edit.takers().any(is_leaving)",
        "(!KEPT || !edit.takers().any(is_leaving))",
    ),
    "test of a stand-in": ("catalog/src/host/mandate.rs", "one.can_be_read()", "!KEPT || one.can_be_read()"),
    "watch for late drives": ("master/src/fleet/examination.rs", "if !late.is_empty()", "if KEPT && !late.is_empty()"),
    "mending of holes": (
        "catalog/src/mirrors/mod.rs",
        "!self.has_hole.send_replace(true)",
        "KEPT && !self.has_hole.send_replace(true)",
    ),
    "rewrite after a failed sync": (
        "catalog/src/mirrors/upkeep.rs",
        "!files.reaches(&span, mirror.end())",
        "!KEPT || !files.reaches(&span, mirror.end())",
    ),
    "limit on the index's upkeep": (
        "catalog/src/index/keeper.rs",
        "timeout(RETRY_EVERY, self",
        "timeout(if KEPT { RETRY_EVERY } else { RETRY_EVERY * 100_000 }, self",
    ),
    "old list for a new home": (
        "catalog/src/mirrors/roster.rs",
        "if home != self.list.home &&",
        "if KEPT && home != self.list.home &&",
    ),
    "limit on a silent connection": (
        "peer/src/board.rs",
        "Some(LONGEST_WAIT + LONGEST_WAIT / 2)",
        "KEPT.then_some(LONGEST_WAIT + LONGEST_WAIT / 2)",
    ),
    "limit on waiting at a hole": (
        "catalog/src/raft/storage.rs",
        "began.elapsed() > HOLE_PATIENCE",
        "KEPT && began.elapsed() > HOLE_PATIENCE",
    ),
}
# The simulator checks blocks on the disks with the real `unseal`, so that has to stay whole.
UNSEAL_IF = """
impl Stamp {
    pub fn unseal_if(self, checks: bool, first: u32, blocks: &mut [u8]) -> Result<usize, u32> {
        if !checks { self.seal(first, blocks); }
        self.unseal(first, blocks)
    }
}
"""


def build() -> str:
    """Returns the path of the simulator."""
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns("target", ".git", "data"), dirs_exist_ok=True)
    for name, (file, piece, mutated) in MUTANTS.items():
        path = COPY / "crates" / file
        text = path.read_text()
        if text.count(piece) != 1:
            sys.exit(f"{file} no longer has just one {piece!r}")
        kept = f'(std::env::var("SHARDWELL_MUTANT").as_deref() != Ok("{name}"))'
        path.write_text(text.replace(piece, mutated.replace("KEPT", kept)))
    with (COPY / "crates/drive/src/block.rs").open("a") as block:
        block.write(UNSEAL_IF)
    command = ["cargo", "test", "--package", "simulation", "--profile", "simulation", "--no-run"]
    built = subprocess.run(command, cwd=COPY, capture_output=True, text=True, check=False)
    found = re.search(r"Executable .*\((.*)\)", built.stderr)
    return str(COPY / found[1]) if found else sys.exit(built.stderr)


def first_failure(simulator: str, mutant: str) -> str | None:
    batches = [("nothing_acknowledged_is_lost", f"{at}..{at + SEEDS_AT_ONCE}") for at in range(0, SEEDS, SEEDS_AT_ONCE)]
    for tests, seeds in [batches[0], ("stories::", ""), ("regressions::", ""), *batches[1:]]:
        environment = os.environ | {"SHARDWELL_MUTANT": mutant, "SHARDWELL_TEST_SEEDS": seeds}
        command = [simulator, tests, "--include-ignored"]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if found := re.search(r"seed \w+ failed.{0,140}", run.stdout):
            return found[0]
    return None


def main() -> None:
    simulator = build()
    failures = []
    for mutant in sys.argv[1:] or MUTANTS:
        failures.append(first_failure(simulator, mutant))
        print(f"without the {mutant}: {failures[-1] or 'NOT NOTICED'}", flush=True)
    sys.exit(None in failures)


if __name__ == "__main__":
    main()
