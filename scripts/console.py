"""Starts a cluster, and has console.mjs use its console in Chromium. Screenshots go to target/screenshots."""

import argparse
import shutil
import subprocess
import sys

from stores import BUCKET, NODES, OURS, ROOT, running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=5000, help="in the crowded bucket")
    keys = parser.parse_args().keys
    with running(OURS, ROOT / "target" / "console", nodes=NODES) as store:
        store.fill("1", 256, keys)
        client = store.client()
        listed = client.list_objects_v2(Bucket=BUCKET, MaxKeys=1)["Contents"][0]["Key"]
        variables = store.environment | {
            "CHROMIUM": shutil.which("chromium") or sys.exit("install Chromium"),
            "CONSOLE_URL": store.console_urls()[0],
            "CROWDED_BUCKET": BUCKET,
            "CROWDED_KEYS": str(keys),
            "CROWDED_PREFIX": listed[: listed.rindex("/") + 1],
            "DRIVE": str(store.drive(7)),
            "SCRATCH": str(store.directory),
            "SCREENSHOTS": str(ROOT / "target" / "screenshots"),
            "SHARDWELL_BINARY": store.binary,
        }
        sys.exit(subprocess.run(["node", ROOT / "scripts" / "console.mjs"], env=variables, check=False).returncode)


if __name__ == "__main__":
    main()
