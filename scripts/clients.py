"""Has real S3 clients copy a tree and a large file in and out, over HTTP and TLS, and compares every byte."""

import argparse
import filecmp
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3

from stores import ROOT, Store, running

ODD_NAMES = ["empty", "a b+c%20&d=e.txt", "한글/é.bin", "deep/er/still/(x)~'y'", "k", "k-1", "k0"]


def make_tree(tree: Path, count: int = 1100) -> None:
    names = ODD_NAMES + [f"many/{number // 100}/{number}" for number in range(count)]
    for number, name in enumerate(names):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(os.urandom(number**2 % 30_000))


def files_in(tree: Path) -> list[Path]:
    return sorted(path.relative_to(tree) for path in tree.rglob("*") if path.is_file())


def same_trees(one: Path, other: Path) -> bool:
    names = files_in(one)
    return files_in(other) == names and not any(filecmp.cmpfiles(one, other, names, shallow=False)[1:])


def variables(store: Store) -> dict[str, str]:
    """Keeps every client to this server, and away from the user's own configuration."""
    prefixes = ("AWS_", "MC_", "RCLONE_", "RESTIC_")
    own = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    trust = {"AWS_CA_BUNDLE": str(store.certificate), "SSL_CERT_FILE": str(store.certificate)}
    return own | {
        "HOME": str(store.directory),
        "XDG_CONFIG_HOME": str(store.directory),
        "AWS_ACCESS_KEY_ID": store.access,
        "AWS_SECRET_ACCESS_KEY": store.secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": store.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "S3_ENDPOINT_URL": store.url,
        "MC_HOST_store": store.url.replace("://", f"://{store.access}:{store.secret}@"),
        "RCLONE_CONFIG_STORE_TYPE": "s3",
        "RCLONE_CONFIG_STORE_PROVIDER": "Other",
        "RCLONE_CONFIG_STORE_ENDPOINT": store.url,
        "RCLONE_CONFIG_STORE_ENV_AUTH": "true",
        **(trust if store.uses_tls else {}),
    }


def commands(source: Path, target: Path) -> dict[str, list[list[str]]]:
    """For each client: make a bucket, copy `source` in, and copy it out to `target`."""
    this = [sys.executable, __file__, "--boto3"]
    return {
        "aws-cli": [
            ["aws", "s3", "mb", "s3://tree"],
            ["aws", "s3", "sync", "--only-show-errors", str(source), "s3://tree"],
            ["aws", "s3", "sync", "--only-show-errors", "s3://tree", str(target)],
        ],
        "boto3": [[*this, str(source), str(target)]],
        "rclone": [
            ["rclone", "mkdir", "store:tree"],
            ["rclone", "copy", str(source), "store:tree"],
            ["rclone", "copy", "store:tree", str(target)],
        ],
        "mc": [
            ["mc", "mb", "store/tree"],
            ["mc", "mirror", "--quiet", str(source), "store/tree"],
            ["mc", "mirror", "--quiet", "store/tree", str(target)],
        ],
        "s5cmd": [
            ["s5cmd", "mb", "s3://tree"],
            ["s5cmd", "cp", f"{source}/", "s3://tree/"],
            ["s5cmd", "cp", "s3://tree/*", f"{target}/"],
        ],
    }


def copy_with_boto3(source: Path, target: Path) -> None:
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="tree")

    def download(key: str) -> None:
        (target / key).parent.mkdir(parents=True, exist_ok=True)
        s3.download_file("tree", key, str(target / key), ExtraArgs={"ChecksumMode": "ENABLED"})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: s3.upload_file(str(source / name), "tree", str(name)), files_in(source)))
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket="tree")
        list(pool.map(download, [entry["Key"] for page in pages for entry in page["Contents"]]))


def round_trip(client: str, source: Path, scratch: Path, uses_tls: bool) -> float:
    with running("Shardwell", scratch, uses_tls) as store:
        target, start = store.directory / "copy", time.monotonic()
        for command in commands(source, target)[client]:
            subprocess.run(command, env=variables(store), stdout=subprocess.DEVNULL, check=True)
        seconds = time.monotonic() - start
        if not same_trees(source, target):
            raise SystemExit(f"{client} did not get back what it stored")
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tree", type=Path, help="copy this tree in place of a small made-up one")
    parser.add_argument("--large-mib", type=int, default=210, help="the size of the large file")
    parser.add_argument("--schemes", nargs="+", choices=["http", "https"], default=["http", "https"])
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/clients")
    parser.add_argument("--boto3", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.boto3:
        copy_with_boto3(*arguments.boto3)
        return
    source = arguments.scratch.resolve() / "source"
    shutil.rmtree(source, ignore_errors=True)
    if arguments.tree:
        shutil.copytree(arguments.tree, source)
    else:
        make_tree(source)
    with (source / "large").open("wb") as large:
        large.writelines(os.urandom(1 << 20) for _ in range(arguments.large_mib))
    for scheme in arguments.schemes:
        for client in commands(source, source):
            seconds = round_trip(client, source, arguments.scratch, scheme == "https")
            print(f"{client} over {scheme}: {len(files_in(source))} files in and out in {seconds:.1f} s", flush=True)
    shutil.rmtree(source)


if __name__ == "__main__":
    main()
