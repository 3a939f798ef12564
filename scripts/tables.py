"""Prints measurements as Markdown."""

from typing import Any


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def rate(outcome: Any) -> tuple[float, str]:
    """One row of `shardwell bench`, with its unit."""
    if outcome["size"] >= 100_000:
        return outcome["bytes_per_second"] / 1e6, "MB/s"
    return outcome["per_second"], "keys per s" if outcome["operation"] == "list" else "per s"
