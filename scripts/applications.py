"""Has real applications work against the store, as an ordinary user, and checks their results."""

import argparse
import io
import json
import os
import secrets
import shutil
import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path

import duckdb
import pyarrow
import pyarrow.dataset
import pyarrow.fs
import urllib3
from deltalake import CommitProperties, DeltaTable, write_deltalake
from minio import Minio, S3Error
from minio.commonconfig import ENABLED, GOVERNANCE, Tags
from minio.credentials.providers import AssumeRoleProvider
from minio.datatypes import PostPolicy
from minio.retention import Retention
from minio.sse import SseS3
from minio.versioningconfig import VersioningConfig

from clients import files_in, make_tree, same_trees, variables
from stores import OURS, ROOT, SHARDWELL, Store, running

REGION = "us-east-1"
MIB = 1 << 20
COMMAND_SECONDS = 120


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True, timeout=COMMAND_SECONDS
    ).stdout


def client(user: Store) -> Minio:
    return Minio(user.address, access_key=user.access, secret_key=user.secret, secure=False, region=REGION)


def sizes_in(user: Store, bucket: str) -> dict[str, int]:
    entries = client(user).list_objects(bucket, recursive=True)
    return {str(entry.object_name): entry.size or 0 for entry in entries}


def sample_tree(tree: Path) -> Path:
    make_tree(tree, 150)
    (tree / "large").write_bytes(os.urandom(20 * MIB))
    return tree


def change_tree(tree: Path) -> None:
    (tree / "added").write_bytes(os.urandom(1000))
    # The same size as before, so that only its time and its content tell.
    (tree / "k0").write_bytes(os.urandom((tree / "k0").stat().st_size))
    (tree / "large").unlink()
    shutil.rmtree(tree / "many/1")


def restic(user: Store, work: Path) -> None:
    tree, password = sample_tree(work / "tree"), work / "password"
    password.write_text(secrets.token_hex())
    options = ["--repo", f"s3:{user.url}/restic", "--password-file", str(password), "--no-cache", "--quiet"]

    def command(*arguments: str | Path) -> str:
        return run("restic", *options, *arguments, cwd=tree)

    def verify(copy: Path) -> None:
        command("check", "--read-data")
        command("restore", "latest", "--target", copy)
        assert same_trees(tree, copy)

    command("init")
    command("backup", ".")
    verify(work / "first")
    change_tree(tree)
    command("backup", ".")
    command("forget", "--keep-last", "1", "--prune")
    assert len(json.loads(command("snapshots", "--json"))) == 1
    assert sum(sizes_in(user, "restic").values()) < 5 * MIB, "pruning left the large file's data"
    verify(work / "second")


def parquet(user: Store, work: Path) -> None:
    """pyarrow and DuckDB each read what the other wrote."""
    client(user).make_bucket("parquet")
    files = pyarrow.fs.S3FileSystem(
        access_key=user.access, secret_key=user.secret, region=REGION, scheme="http", endpoint_override=user.address
    )
    ids = range(200_000)
    table = pyarrow.table({"id": ids, "part": [number % 4 for number in ids]})
    layout = {"filesystem": files, "format": "parquet", "partitioning": ["part"], "partitioning_flavor": "hive"}
    # Small row groups, so that a filtered read takes ranges from the middle of a file.
    pyarrow.dataset.write_dataset(table, "parquet/arrow", max_rows_per_group=5000, **layout)
    wanted = [number for number in ids if number % 4 == 2 and number >= 150_000]

    def read(path: str) -> list[int]:
        condition = (pyarrow.dataset.field("part") == 2) & (pyarrow.dataset.field("id") >= 150_000)
        dataset = pyarrow.dataset.dataset(path, filesystem=files, partitioning="hive")
        assert len(dataset.files) == 4 and dataset.count_rows() == len(ids)
        return sorted(dataset.to_table(filter=condition)["id"].to_pylist())

    assert read("parquet/arrow") == wanted
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        httpfs = next(file for file in metadata.files("duckdb-extension-httpfs") or [] if file.stem == "httpfs")
        database.load_extension(str(httpfs.locate()))
        database.execute(f"""
            CREATE SECRET (TYPE s3, KEY_ID '{user.access}', SECRET '{user.secret}', REGION '{REGION}',
                ENDPOINT '{user.address}', URL_STYLE 'path', USE_SSL false);
            CREATE VIEW arrow AS FROM read_parquet('s3://parquet/arrow/*/*.parquet', hive_partitioning = true);
            COPY arrow TO 's3://parquet/duck' (FORMAT parquet, PARTITION_BY part);
        """)
        found = database.execute("SELECT id FROM arrow WHERE part = 2 AND id >= 150000 ORDER BY id").fetchall()
    assert [number for (number,) in found] == wanted
    assert read("parquet/duck") == wanted


def delta(user: Store, work: Path) -> None:
    """Writers race for each entry of the log, and only If-None-Match keeps one from overwriting another's."""
    client(user).make_bucket("delta")
    writers, rounds, rows, location = 4, 5, 100, "s3://delta/table"
    options = {
        "aws_endpoint_url": user.url,
        "aws_access_key_id": user.access,
        "aws_secret_access_key": user.secret,
        "aws_region": REGION,
        "allow_http": "true",
        "conditional_put": "etag",
    }
    together = threading.Barrier(writers, timeout=30)

    def batch(number: int) -> pyarrow.Table:
        return pyarrow.table({"id": range(number * rows, (number + 1) * rows)})

    def append(number: int) -> None:
        together.wait()
        retries = CommitProperties(max_commit_retries=100)
        write_deltalake(location, batch(number), mode="append", storage_options=options, commit_properties=retries)

    appends = writers * rounds
    write_deltalake(location, batch(0), storage_options=options)
    with ThreadPoolExecutor(writers) as pool:
        for first in range(1, appends + 1, writers):
            list(pool.map(append, range(first, first + writers)))
    table = DeltaTable(location, storage_options=options)
    assert table.version() == appends
    assert sorted(table.to_pyarrow_dataset().to_table()["id"].to_pylist()) == list(range((appends + 1) * rows))


def rclone(user: Store, work: Path) -> None:
    tree = sample_tree(work / "tree")

    def sync() -> None:
        run("rclone", "--quiet", "sync", "--s3-upload-cutoff", "8M", tree, "store:rclone")
        run("rclone", "--quiet", "check", tree, "store:rclone")
        assert sizes_in(user, "rclone") == {str(name): (tree / name).stat().st_size for name in files_in(tree)}

    run("rclone", "--quiet", "mkdir", "store:rclone")
    sync()
    change_tree(tree)
    sync()
    run("rclone", "--quiet", "check", "--download", tree, "store:rclone")


def put(s3: Minio, bucket: str, key: str, body: bytes) -> str | None:
    return s3.put_object(bucket, key, io.BytesIO(body), len(body), part_size=5 * MIB).version_id


def get(s3: Minio, bucket: str, key: str, version: str | None = None) -> bytes:
    with s3.get_object(bucket, key, version_id=version) as response:
        return response.read()


def refusal(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except S3Error as error:
        return error.code
    return None


def minio_objects(s3: Minio, bucket: str) -> None:
    s3.make_bucket(bucket)
    for key, body in {"small é+": b"hello", "parts": os.urandom(11 * MIB)}.items():
        put(s3, bucket, key, body)
        assert get(s3, bucket, key) == body
    assert str(s3.stat_object(bucket, "parts").etag).endswith("-3")
    tags = Tags.new_object_tags()
    tags["colour"] = "deep blue"
    s3.set_object_tags(bucket, "parts", tags)
    assert s3.get_object_tags(bucket, "parts") == tags
    s3.put_object(bucket, "sealed", io.BytesIO(b"secret"), 6, sse=SseS3())
    assert (s3.stat_object(bucket, "sealed").metadata or {}).get("x-amz-server-side-encryption") == "AES256"
    assert get(s3, bucket, "sealed") == b"secret"


def minio_versions(s3: Minio, bucket: str) -> None:
    s3.make_bucket(bucket)
    s3.set_bucket_versioning(bucket, VersioningConfig(ENABLED))
    old, new = put(s3, bucket, "key", b"old"), put(s3, bucket, "key", b"new")
    assert [entry.version_id for entry in s3.list_objects(bucket, include_version=True)] == [new, old]
    s3.remove_object(bucket, "key")
    assert refusal(lambda: get(s3, bucket, "key")) == "NoSuchKey"
    assert [get(s3, bucket, "key", version) for version in (old, new)] == [b"old", b"new"]


def minio_lock(s3: Minio, bucket: str) -> None:
    s3.make_bucket(bucket, object_lock=True)
    version, until = put(s3, bucket, "key", b"kept"), datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    s3.set_object_retention(bucket, "key", Retention(GOVERNANCE, until), version_id=version)
    retention = s3.get_object_retention(bucket, "key", version_id=version)
    assert retention and (retention.mode, retention.retain_until_date) == (GOVERNANCE, until)
    assert refusal(lambda: s3.remove_object(bucket, "key", version_id=version))
    assert get(s3, bucket, "key", version) == b"kept"


def minio_sharing(user: Store, s3: Minio, bucket: str) -> None:
    s3.make_bucket(bucket)
    url = f"{user.url}/{bucket}"
    for key in ["public/a", "private/a"]:
        put(s3, bucket, key, key.encode())
    assert urllib3.request("GET", s3.presigned_get_object(bucket, "private/a")).data == b"private/a"

    form = PostPolicy(bucket, datetime.now(UTC) + timedelta(minutes=5))
    form.add_starts_with_condition("key", "forms/")
    form.add_content_length_range_condition(1, 100)

    def post(key: str, body: bytes) -> int:
        fields = s3.presigned_post_policy(form) | {"key": key}
        return urllib3.request("POST", url, fields={**fields, "file": ("file", body)}).status

    assert [post("forms/a", b"posted"), post("elsewhere", b"posted"), post("forms/a", bytes(101))] == [204, 403, 400]
    assert get(s3, bucket, "forms/a") == b"posted"

    def policy(**more: str) -> str:
        statement = {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": [f"arn:aws:s3:::{bucket}/public/*"]}
        return json.dumps({"Version": "2012-10-17", "Statement": [statement | more]})

    def assume(limit: str | None) -> Minio:
        keys = AssumeRoleProvider(
            sts_endpoint=user.url, access_key=user.access, secret_key=user.secret, policy=limit, region=REGION
        )
        assert keys.retrieve().access_key != user.access
        return Minio(user.address, credentials=keys, secure=False, region=REGION)

    whole, limited = assume(None), assume(policy())
    put(whole, bucket, "temporary", b"written")
    assert get(s3, bucket, "temporary") == b"written"
    assert get(limited, bucket, "public/a") == b"public/a"
    assert refusal(lambda: get(limited, bucket, "private/a")) == "AccessDenied"

    assert urllib3.request("GET", f"{url}/public/a").status == 403
    s3.set_bucket_policy(bucket, policy(Principal="*"))
    assert urllib3.request("GET", f"{url}/public/a").data == b"public/a"
    assert urllib3.request("GET", f"{url}/private/a").status == 403


def minio(user: Store, work: Path) -> None:
    s3 = client(user)
    minio_objects(s3, "minio-objects")
    minio_versions(s3, "minio-versions")
    minio_lock(s3, "minio-lock")
    minio_sharing(user, s3, "minio-sharing")


def javascript(user: Store, work: Path) -> None:
    run("node", Path(__file__).with_suffix(".mjs"))


APPLICATIONS = {one.__name__: one for one in [restic, parquet, delta, rclone, minio, javascript]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these, of {', '.join(APPLICATIONS)}")
    parser.add_argument("--binary", type=Path, default=SHARDWELL)
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/applications")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(APPLICATIONS):
        parser.error(f"no such application: {', '.join(sorted(unknown))}")
    failed = []
    with running(OURS, arguments.scratch, binary=str(arguments.binary.resolve()), drives=4) as store:
        user = store.add_user("applications")
        # The libraries in this process read the environment too.
        environment = variables(user)
        os.environ.clear()
        os.environ.update(environment)
        for name in dict.fromkeys(arguments.names or APPLICATIONS):
            start = time.monotonic()
            try:
                APPLICATIONS[name](user, store.directory / name)
                print(f"{name}: passed in {time.monotonic() - start:.1f} s", flush=True)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
