"""Has a real Prometheus scrape a store, and checks that the dashboard and the alert rules work on what it gets."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from typing import Any

import yaml

from stores import BUCKET, OURS, ROOT, Store, free_ports, retry, running

MONITORING = ROOT / "packaging" / "monitoring"


def start_prometheus(store: Store) -> str:
    address = f"127.0.0.1:{free_ports(1)[0]}"
    job = {
        "job_name": "shardwell",
        "authorization": {"credentials": store.secret},
        "static_configs": [{"targets": [url.removeprefix("http://") for url in store.console_urls()]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [job],
    }
    (store.directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    store.spawn(["prometheus", f"--web.listen-address={address}", "--storage.tsdb.path=series"], "prometheus.log")
    return address


def query(address: str, expression: str) -> Any:
    """Fails until it has a result."""
    url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return json.load(answer)["data"]["result"][0]
    except (OSError, IndexError) as error:
        raise RuntimeError(f"{expression} gives nothing: {error}") from error


def expect(address: str, expression: str) -> None:
    retry(lambda: query(address, expression))


def main() -> None:
    scratch = ROOT / "target" / "monitoring"
    with running(OURS, scratch, drives=4) as store, running(OURS, scratch, drives=2) as target:
        keys = {"SHARDWELL_TARGET_ACCESS_KEY": target.access, "SHARDWELL_TARGET_SECRET_KEY": target.secret}
        replicate = [store.binary, "replication", "set", BUCKET, target.url]
        subprocess.run(replicate, env=store.environment | keys, check=True)
        store.command("scrub", "--wait")
        address = start_prometheus(store)
        expect(address, "count_over_time(shardwell_objects[1m]) > 1")
        store.fill("1000", 4, 100)
        store.command("work", "pause", "repair")
        for number in (1, 2):
            store.drive(number).rename(store.directory / f"dead{number}")

        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        for expression in (one["expr"] for panel in panels for one in panel["targets"]):
            expect(address, expression.replace("$job", "shardwell").replace("$__rate_interval", "5m"))
        for name in set(re.findall(r"shardwell_\w+", (MONITORING / "alerts.yaml").read_text())):
            expect(address, name)
        for alert in ("DriveOffline", "NoProtectionLeft", "NoQuorum", "ReplicationHeldUp"):
            expect(address, f'ALERTS{{alertname="Shardwell{alert}"}}')
        print(f"all {len(panels)} panels have data, and the loss of two drives raises its alerts")


if __name__ == "__main__":
    main()
