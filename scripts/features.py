"""Measures what policies, versioning and encryption cost, and what versions and deletes leave for a listing."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import boto3

from namespace import Connection, seconds_for
from stores import BUCKET, OURS, Store, running
from tables import print_table, rate

ROWS = [("4KiB", "64"), ("100kB", "32"), ("1MiB", "32"), ("32MiB", "16"), ("256MiB", "1")]
ROUNDS = 3
STATEMENTS = 20
VERSIONS = 100_000
DELETED = 1_000_000
WRITERS = 8
VERSIONING = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"


def under_policy(store: Store) -> Store:
    """Every statement is about these very actions, and only the last allows them."""

    def statement(effect: str, resource: str, network: str) -> object:
        arns = [f"arn:aws:s3:::{resource}", f"arn:aws:s3:::{resource}/*"]
        condition = {"IpAddress": {"aws:SourceIp": network}, "StringLike": {"aws:username": "read*"}}
        return {"Effect": effect, "Action": "s3:*", "Resource": arns, "Condition": condition}

    others = [
        statement("Deny" if number % 2 else "Allow", BUCKET if number % 4 < 2 else "*-logs", f"192.0.2.{number}")
        for number in range(STATEMENTS - 1)
    ]
    policy = {"Version": "2012-10-17", "Statement": [*others, statement("Allow", BUCKET, "0.0.0.0/0")]}
    (store.directory / "policy.json").write_text(json.dumps(policy))
    user = store.add_user("reader")
    store.command("policy", "set", "long", str(store.directory / "policy.json"))
    store.command("policy", "attach", "long", "--user", "reader")
    return user


def versioned(store: Store) -> Store:
    Connection(store).call("PUT", "?versioning", VERSIONING)
    return store


def encrypted(store: Store) -> Store:
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    keys = {"aws_access_key_id": store.access, "aws_secret_access_key": store.secret}
    s3 = boto3.client("s3", endpoint_url=store.url, region_name="us-east-1", **keys)
    s3.put_bucket_encryption(Bucket=BUCKET, ServerSideEncryptionConfiguration={"Rules": [rule]})
    return store


SETUPS: dict[str, Callable[[Store], Store]] = {
    "Plain": lambda store: store,
    f"{STATEMENTS} statements": under_policy,
    "Versioned": versioned,
    "SSE-S3": encrypted,
}


def costs(scratch: Path, seconds: str) -> None:
    rows = []
    for size, connections in ROWS:
        rates: dict[str, dict[str, list[float]]] = {}
        for _ in range(ROUNDS):
            for name, set_up in SETUPS.items():
                with running(OURS, scratch) as store:
                    for outcome in set_up(store).bench("--size", size, "--connections", connections, "--time", seconds):
                        figure, unit = rate(outcome)
                        rates.setdefault(f"{outcome['name']}, {unit}", {}).setdefault(name, []).append(figure)
        for row, figures in rates.items():
            plain, *others = map(median, figures.values())
            rows.append([row, f"{plain:,.0f}", *(f"{other / plain:.0%}" for other in others)])
    print_table(["Workload", *SETUPS], rows)


def listings(scratch: Path) -> None:
    def fill(store: Store, keys: list[str]) -> None:
        def write(some: list[str]) -> None:
            connection = Connection(store)
            for key in some:
                connection.call("PUT", key, b"x")

        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(write, (keys[first::WRITERS] for first in range(WRITERS))))

    def many_versions(store: Store) -> None:
        fill(versioned(store), ["a500"] * VERSIONS)
        time.sleep(5)

    def many_deleted(store: Store) -> None:
        load = f"--operations put,delete --size 256 --connections 64 --requests {DELETED} --time 1h"
        store.bench(*load.split())
        time.sleep(60)

    rows = []
    cases: dict[str, Callable[[Store], object]] = {
        "Clean": lambda _: None,
        f"One key has {VERSIONS:,} versions": many_versions,
        f"A minute after {DELETED:,} keys among them were deleted": many_deleted,
    }
    for name, prepare in cases.items():
        with running(OURS, scratch) as store:
            # The bench's keys sort between these.
            fill(store, [f"{letter}{number}" for letter in "az" for number in range(450, 550)])
            prepare(store)
            list_once = partial(Connection(store).call, "GET", "")
            times = [seconds_for(list_once) * 1000 for _ in range(101)]
            rows.append([name, f"{times[0]:.2f}", f"{median(times):.2f}"])
    print_table(["A listing of 200 keys", "First, ms", "Median, ms"], rows)
