"""Checks what `scripts/package` built, the Helm chart and the Compose file. The system's own files are not changed."""

import argparse
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml

from stores import ROOT, Store, retry
from trial import TIED_TO_SCRIPT, isolate, run

PACKAGES = ROOT / "target" / "packages"
CHART = ROOT / "packaging" / "helm" / "shardwell"
UNIT = Path("/usr/lib/systemd/system/shardwell.service")
PATH = "/usr/local/bin:/usr/sbin:/usr/bin"


def output(*command: str | Path, **variables: str) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | variables)


def check_chart() -> None:
    pools = 'pools=[{"nodes":6,"drivesPerNode":2,"driveSize":"1Ti"},{"nodes":3,"drivesPerNode":1,"driveSize":"2Ti"}]'
    values = ["--set", "secret=root,tlsSecret=tls,zones={a,b,c}", "--set-json", pools]
    run("helm", "lint", "--strict", CHART, *values)
    run("helm", "template", CHART, "--set", "secret=root")
    rendered: list[Any] = list(yaml.safe_load_all(output("helm", "template", "s", CHART, "-n", "n", *values)))
    pods = {
        own["metadata"]["name"]: own["spec"]["template"]["spec"] for own in rendered if own["kind"] == "StatefulSet"
    }
    assert len(pods) == 9
    for number, zone in enumerate("abcabcabc"):
        pod = pods[f"s-{number}"]
        variables = {own["name"]: own.get("value") for own in pod["containers"][0]["env"]}
        assert variables["SHARDWELL_ZONE"] == pod["nodeSelector"]["topology.kubernetes.io/zone"] == zone
        assert variables["SHARDWELL_POOLS"].split() == [
            "https://s-{0...5}-0.s-nodes.n.svc.cluster.local:9000/data/d{1...2}",
            "https://s-{6...8}-0.s-nodes.n.svc.cluster.local:9000/data/d1",
        ]
    assert [own["spec"]["minAvailable"] for own in rendered if own["kind"] == "PodDisruptionBudget"] == [8]


def check_compose() -> None:
    key = {"SHARDWELL_ROOT_USER": "admin", "SHARDWELL_ROOT_PASSWORD": "a-long-password"}
    config = yaml.safe_load(output("docker-compose", "--file", ROOT / "packaging" / "compose.yaml", "config", **key))
    volumes = [volume["source"] for service in config["services"].values() for volume in service["volumes"]]
    assert len(config["services"]) == 4 and sorted(volumes) == sorted(config["volumes"])


def cover_system(scratch: Path) -> None:
    """From here on, what is installed is seen only by this process and its children."""
    isolate()
    run("mount", "-t", "tmpfs", "tmpfs", scratch)
    for name in ("etc", "usr", "var"):
        for layer in ("upper", "work"):
            (scratch / layer / name).mkdir(parents=True)
        layers = f"lowerdir=/{name},upperdir={scratch}/upper/{name},workdir={scratch}/work/{name}"
        run("mount", "-t", "overlay", "overlay", "-o", layers, f"/{name}")
    for name in ("/mnt", "/run"):
        run("mount", "-t", "tmpfs", "tmpfs", name)


def serve_and_store(line: list[str]) -> None:
    """As the package's user, with the key that the server makes. What an earlier run stored must be there too."""
    user = ["setpriv", "--reuid=shardwell", "--regid=shardwell", "--clear-groups", *TIED_TO_SCRIPT[1:]]
    user += ["env", "-i", "-C", "/var/lib/shardwell", "HOME=/var/lib/shardwell", f"PATH={PATH}"]
    with subprocess.Popen([*user, *line], stderr=subprocess.DEVNULL) as server:
        try:
            retry(lambda: subprocess.run([*user, line[0], "config", "get"], capture_output=True, check=True))
            key = yaml.safe_load(output(*user, line[0], "env", "--json"))
            store = Store(
                Path("/mnt"), False, [9000], line[0], 4, key["AWS_ACCESS_KEY_ID"], key["AWS_SECRET_ACCESS_KEY"]
            )
            client, content = store.client(), (ROOT / "Cargo.lock").read_bytes()
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="first")
            client.put_object(Bucket="first", Key=line[0], Body=content)
            for listed in client.list_objects_v2(Bucket="first")["Contents"]:
                assert client.get_object(Bucket="first", Key=listed["Key"])["Body"].read() == content
        finally:
            server.terminate()
    assert server.returncode == 0 and Path("/mnt/disk1/shardwell.json").owner() == "shardwell"
    print(f"{line[0]} serves and stores as the user shardwell", flush=True)


def check_unit(scratch: Path) -> list[str]:
    """Returns its command."""
    run("systemd-analyze", "verify", "--man=no", UNIT)
    (scratch / "fstab").write_text("LABEL=one /mnt/disk-1 xfs nofail 0 2\n/swap none swap sw 0 0\n")
    output("/usr/lib/systemd/system-generators/shardwell-mounts", scratch, SYSTEMD_FSTAB=str(scratch / "fstab"))
    assert (scratch / "shardwell.service.d" / "mounts.conf").read_text() == "[Unit]\nAfter=mnt-disk\\x2d1.mount\n"
    return shlex.split(UNIT.read_text().split("ExecStart=")[1].splitlines()[0])


def check_installs(scratch: Path, from_git: Path | None) -> None:
    cover_system(scratch)
    run("dpkg", "--install", *PACKAGES.glob("*.deb"))
    run("install", "-d", "-o", "shardwell", *(f"/mnt/disk{number}" for number in range(1, 5)))
    run("sed", "-i", "s/^#SHARDWELL_POOLS/SHARDWELL_POOLS/", "/etc/shardwell/shardwell.env")
    run("bash", "-n", "/usr/share/bash-completion/completions/shardwell")
    line = check_unit(scratch)
    serve_and_store(line)
    run("dpkg", "--remove", "shardwell")

    run("tar", "-xf", *PACKAGES.glob("*.tar.gz"), "-C", "/usr/local", "--strip-components=1")
    assert "SHARDWELL_PARITY" in output("zcat", "/usr/local/share/man/man1/shardwell-serve.1.gz")
    serve_and_store(["/usr/local/bin/shardwell", *line[1:]])
    if from_git:
        run("install", "-D", from_git / "bin" / "shardwell", "/mnt/cargo/shardwell")
        serve_and_store(["/mnt/cargo/shardwell", *line[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cargo-install", action="store_true", help="also build the last commit with cargo install")
    from_git = PACKAGES / "cargo" if parser.parse_args().cargo_install else None
    check_chart()
    check_compose()
    if from_git:
        run("cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root", from_git, "shardwell")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            check_installs(Path(scratch), from_git)
        finally:
            run("umount", "--lazy", scratch)


if __name__ == "__main__":
    main()
