"""Imports from a real MinIO, with interruptions, and replicates back to it. With --speed, races rclone instead."""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from stores import BUCKET, OURS, ROOT, Store, running, until
from tables import print_table

SCRATCH = ROOT / "target" / "migration"
MIB = 1 << 20
ODD_KEYS = [
    "a b+c%20&d=e?#",
    "한글/é.bin",
    "<&>\"'",
    "dir/",
    "dir/x",
    "dir-1",
    "k",
    "k0",
    " spaced ",
    "tab\there",
    "5%",
]
SHOWN = ["ContentType", "CacheControl", "ContentDisposition", "ETag", "ObjectLockMode", "ObjectLockRetainUntilDate"]
RACES = [("4KiB", 10_000), ("1MiB", 1000), ("128MiB", 8)]


def with_remote(here: Store, other: Store) -> dict[str, str]:
    keys = {"ACCESS": other.access, "SECRET": other.secret}
    remote = {f"SHARDWELL_{role}_{kind}_KEY": key for role in ("SOURCE", "TARGET") for kind, key in keys.items()}
    return here.environment | remote


def command(here: Store, other: Store, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([here.binary, "--json", *arguments], env=with_remote(here, other)))


def contents(client: Any, bucket: str) -> dict[str, Any]:
    """For each key: whether it is deleted, how many markers it has, and its versions in order."""
    pages = list(client.get_paginator("list_object_versions").paginate(Bucket=bucket))

    def describe(version: Any) -> Any:
        name = {"Bucket": bucket, "Key": version["Key"], "VersionId": version["VersionId"]}
        answer = client.get_object(**name)
        tags = client.get_object_tagging(**name)["TagSet"] if answer.get("TagCount") else []
        metadata = {name.lower(): value for name, value in answer["Metadata"].items()}
        digest = hashlib.sha256(answer["Body"].read()).hexdigest()
        return digest, metadata, sorted(map(str, tags)), [answer.get(field) for field in SHOWN], version["IsLatest"]

    found: dict[str, Any] = {}
    versions = [version for page in pages for version in page.get("Versions", [])]
    with ThreadPoolExecutor(8) as threads:
        for version, description in zip(versions, threads.map(describe, versions), strict=True):
            found.setdefault(version["Key"], []).append(description)
    for marker in (marker for page in pages for marker in page.get("DeleteMarkers", [])):
        found.setdefault(marker["Key"], []).append(("deleted", marker["IsLatest"]))
    return found


def assert_same(one: Any, other: Any, bucket: str, copy: str | None = None) -> None:
    ours, theirs = contents(one, bucket), contents(other, copy or bucket)
    different = [key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)]
    assert not different, [(key, ours.get(key), theirs.get(key)) for key in different[:3]]
    print(f"{bucket}: {len(ours)} keys are the same", flush=True)


def put_parts(client: Any, bucket: str, key: str, sizes: list[int]) -> None:
    name = {"Bucket": bucket, "Key": key}
    name["UploadId"] = client.create_multipart_upload(**name, ContentType="video/mp4", Tagging="a=b")["UploadId"]
    parts = [
        {"PartNumber": number, "ETag": client.upload_part(**name, PartNumber=number, Body=os.urandom(size))["ETag"]}
        for number, size in enumerate(sizes, 1)
    ]
    client.complete_multipart_upload(**name, MultipartUpload={"Parts": parts})


def fill(client: Any) -> None:
    client.create_bucket(Bucket="plain")
    client.create_bucket(Bucket="versioned", ObjectLockEnabledForBucket=True)
    described = {"Metadata": {"Colour": "dark  red"}, "CacheControl": "max-age=5", "Tagging": "a=b%20c&d=e%2Bf"}
    for bucket in ("plain", "versioned"):
        for key in ODD_KEYS:
            body = b"" if key.endswith("/") else key.encode()
            client.put_object(Bucket=bucket, Key=key, Body=body, ContentType="text/x", **described)
        put_parts(client, bucket, "parts", [5 * MIB + 1, 30 * MIB, 6 * MIB, 7])
    for number in range(600):
        name = {"Bucket": "versioned", "Key": f"many/{number % 40}"}
        if number % 7 == 6 and number > 40:
            client.delete_object(**name)
        else:
            client.put_object(**name, Body=str(number % 80).encode(), ContentType="text/x", Metadata={"n": str(number)})
    lock = {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": "2100-01-01T00:00:00Z"}
    client.put_object(Bucket="versioned", Key="locked", Body=b"locked", ContentType="text/x", **lock)
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::plain/k"}
    client.put_bucket_policy(Bucket="plain", Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
    rule = {"ID": "old", "Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 9}}
    client.put_bucket_lifecycle_configuration(Bucket="plain", LifecycleConfiguration={"Rules": [rule]})


def interrupt(here: Store, minio: Store, objects: int) -> None:
    process = subprocess.Popen([here.binary, "import", minio.url, "--parallel", "2"], env=with_remote(here, minio))
    until(lambda: here.command("status")["objects"] >= objects or process.poll() is not None)
    process.kill()
    print(f"interrupted with {here.command('status')['objects']} objects here, exit {process.wait()}", flush=True)


def move_in_and_replicate(here: Store, minio: Store) -> None:
    ours, theirs = here.client(), minio.client()
    here.command("remove", f"{BUCKET}/")
    fill(theirs)
    for objects in (50, 200, 400):
        interrupt(here, minio, objects)
    command(here, minio, "import", minio.url)
    for bucket in ("plain", "versioned"):
        assert_same(ours, theirs, bucket)
        assert "Uploads" not in ours.list_multipart_uploads(Bucket=bucket)
    policies = [json.loads(client.get_bucket_policy(Bucket="plain")["Policy"]) for client in (ours, theirs)]
    assert policies[0] == policies[1]

    theirs.put_object(Bucket="versioned", Key="many/3", Body=b"late", ContentType="text/x")
    theirs.put_object_tagging(Bucket="plain", Key="k", Tagging={"TagSet": [{"Key": "new", "Value": "tag"}]})
    theirs.delete_object(Bucket="plain", Key="k0")
    report = command(here, minio, "import", minio.url, "--delete")
    assert [report[count] for count in ("copied", "amended", "deleted")] == [1, 1, 1], report

    for bucket in ("plain", "versioned"):
        assert_same(ours, theirs, bucket)
        command(here, minio, "replication", "set", bucket, f"{minio.url}/{bucket}-copy")
        here.command("resync", bucket, "--wait")
        ours.put_object(Bucket=bucket, Key="k", Body=b"replicated", ContentType="text/x")
        ours.delete_object(Bucket=bucket, Key="5%")
        here.command("replication", "wait", bucket)
        assert_same(ours, theirs, bucket, f"{bucket}-copy")
        assert here.command("resync", bucket, "--wait")["queued"] == 0


def rclone(here: Store, minio: Store, bucket: str, *flags: str) -> None:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RCLONE_"))}
    for remote, provider, store in (("FROM", "Minio", minio), ("TO", "Other", here)):
        fields = {"TYPE": "s3", "PROVIDER": provider, "ENDPOINT": store.url}
        fields |= {"ACCESS_KEY_ID": store.access, "SECRET_ACCESS_KEY": store.secret}
        variables |= {f"RCLONE_CONFIG_{remote}_{field}": value for field, value in fields.items()}
    subprocess.run(["rclone", "copy", "--config=", *flags, f"from:{BUCKET}", f"to:{bucket}"], env=variables, check=True)


def race(size: str, count: int) -> list[str]:
    with running("MinIO", SCRATCH, drives=4) as minio, running(OURS, SCRATCH) as here:
        minio.fill(size, min(count, 16), count)
        ways: list[Callable[[str], object]] = [
            lambda bucket: command(here, minio, "import", f"{minio.url}/{BUCKET}", bucket),
            lambda bucket: rclone(here, minio, bucket),
            lambda bucket: rclone(here, minio, bucket, "--transfers=64", "--checkers=64"),
        ]
        seconds: list[list[float]] = [[] for _ in ways]
        for turn in range(3 * len(ways)):
            began = time.monotonic()
            ways[turn % len(ways)](f"copy-{turn}")
            seconds[turn % len(ways)].append(time.monotonic() - began)
        return [f"{count:,} of {size}", *(f"{statistics.median(own):.1f}" for own in seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    if parser.parse_args().speed:
        print_table(["Objects", "`import`", "`rclone copy`", "With 64 transfers"], [race(*load) for load in RACES])
        return
    with running("MinIO", SCRATCH, drives=4) as minio, running(OURS, SCRATCH, drives=4) as here:
        move_in_and_replicate(here, minio)


if __name__ == "__main__":
    main()
