"""Runs the ceph/s3-tests suite against a throwaway server, and prints what passed by feature."""

import argparse
import configparser
import re
import subprocess
import sys
import venv
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from clients import variables
from stores import OURS, ROOT, SHARDWELL, Store, email_of, running
from tables import print_table

FILES = ["s3tests/functional/test_s3.py", "s3tests/functional/test_headers.py"]
LEFT_OUT = (
    "fails_on_aws or lifecycle_expiration or lifecycle_transition or cloud_transition or cloud_restore or s3select"
    " or bucket_logging or bucket_logging_cleanup or fails_without_logging_rollover or s3website or sns"
    " or storage_class or test_of_sts or webidentity_test or iam_account or iam_user or appendobject"
)
DAY_SECONDS = 10
STATES = ["passed", "failed", "skipped"]
# The first pattern found in a test's file and name decides.
FEATURES = {
    "Signatures and headers": "test_headers|x_amz_expires|_auth$|authenticated_expired|100_continue|chunked",
    "Lifecycle": "lifecycle|delete_marker_expiration",
    "Object lock": "object_lock",
    "CORS": "cors",
    "Encryption": "encrypt|_sse_|_enc(_|$)|_kms|_noenc",
    "POST forms": "post_object",
    "Public access and ownership": (
        "public_block|block_public|ignore_public|policy_status|ownership|bucket_owner|object_writer"
    ),
    "Policies": "policy",
    "Checksums and attributes": "checksum|cksum|object_attributes",
    "Conditional requests": "if_?(none?_?)?match|modifiedsince|conditional",
    "Tagging": "tagging|_tags",
    "Versioning": "version|delete_marker",
    "Copy": "copy",
    "ACLs": "_acl|access_bucket|_anon",
    "Multipart": "multipart",
    "Listing": "bucket_list|key_count",
    "Buckets": "test_bucket|list_buckets|head_bucket",
    "Objects": "",
}


@dataclass
class Part:
    markers: str
    processes: int
    seconds_per_test: int


# In this order, since the last one shortens the server's day. Its tests mostly sleep.
PARTS = {
    "main": Part(f"not ({LEFT_OUT})", 2, 120),
    "conditional_write": Part("conditional_write", 2, 120),
    "lifecycle_expiration": Part("lifecycle_expiration", 8, 300),
}


@dataclass
class Outcome:
    test: str
    state: str
    reason: str = ""

    @property
    def feature(self) -> str:
        name = self.test.partition("[")[0]
        return next(feature for feature, pattern in FEATURES.items() if re.search(pattern, name))


def suite_python(checkout: Path) -> Path:
    home, requirements = ROOT / "target/tools/s3-tests", checkout / "requirements.txt"
    python, installed = home / "bin/python", home / "installed"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements, "pytest-timeout"], check=True)
        installed.write_text(requirements.read_text())
    return python


def write_config(store: Store, label: str) -> Path:
    """Each pytest process has its own users, since some tests count all the buckets of theirs."""
    config = configparser.RawConfigParser()
    config["DEFAULT"] = {"host": store.address.rpartition(":")[0], "port": str(store.port), "is_secure": "no"}
    config["fixtures"] = {"bucket prefix": "suite-{random}-"}
    for role in ["main", "alt", "tenant"]:
        name = f"{role}-{label}"
        user = store.add_user(name)
        identity = {"user_id": name, "display_name": name, "email": email_of(name)}
        config[f"s3 {role}"] = identity | {"access_key": user.access, "secret_key": user.secret}
    # The suite insists on these sections, though there are no tenants or IAM accounts here.
    config["s3 tenant"]["tenant"] = ""
    for section, role in {"iam": "main", "iam root": "main", "iam alt root": "alt"}.items():
        config[section] = config[f"s3 {role}"]
    config["s3 main"]["lc_debug_interval"] = str(DAY_SECONDS)
    path = store.directory / f"{label}.conf"
    with path.open("w") as file:
        config.write(file)
    return path


def read_report(report: Path, tests: list[str]) -> list[Outcome]:
    outcomes = {test: Outcome(test, "failed", "pytest reported nothing") for test in tests}
    verdicts: dict[str, list[ElementTree.Element]] = {}
    for case in ElementTree.parse(report).iterfind(".//testcase[@name]") if report.exists() else []:
        # A test that fails, and whose teardown then errors, appears twice.
        test = f"{case.attrib['classname'].replace('.', '/')}.py::{case.attrib['name']}"
        verdicts.setdefault(test, []).extend(case)
    for test, elements in verdicts.items():
        found = [element for tag in ["failure", "error", "skipped"] for element in elements if element.tag == tag]
        if found:
            reason = found[0].get("message", "").partition("\n")[0][:200]
            outcomes[test] = Outcome(test, "skipped" if found[0].tag == "skipped" else "failed", reason)
        else:
            outcomes[test] = Outcome(test, "passed")
    return list(outcomes.values())


@dataclass
class Suite:
    checkout: Path
    python: Path
    store: Store

    def pytest(self, config: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Bytecode goes outside the checkout, but is kept: pytest takes seconds to compile the suite.
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(self.store.directory / "bytecode")}
        environment = variables(self.store) | bytecode | {"S3TEST_CONF": str(config)}
        command = [str(self.python), "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-warnings", *arguments]
        return subprocess.run(command, env=environment, cwd=self.checkout, capture_output=True, text=True, check=False)

    def run(self, name: str, expression: str) -> tuple[list[Outcome], str]:
        """Returns the outcomes of one part, and what pytest printed."""
        part = PARTS[name]
        if name == "lifecycle_expiration":
            self.store.command("config", "set", "lifecycle.day", f"{DAY_SECONDS}s")
        configs = [write_config(self.store, f"{list(PARTS).index(name)}-{number}") for number in range(part.processes)]
        listing = self.pytest(configs[0], "--collect-only", "-m", part.markers, "-k", expression, *FILES)
        if listing.returncode not in (0, 5):  # 5 means that nothing matched.
            raise SystemExit(listing.stdout + listing.stderr)
        tests = [line for line in listing.stdout.splitlines() if line.partition("::")[0] in FILES]

        def run_share(number: int) -> tuple[list[Outcome], str]:
            share, report = tests[number :: part.processes], configs[number].with_suffix(".xml")
            options = [f"--timeout={part.seconds_per_test}", f"--junit-xml={report}", "--tb=short"]
            done = self.pytest(configs[number], *options, *share)
            return read_report(report, share), done.stdout + done.stderr

        with ThreadPoolExecutor(part.processes) as pool:
            shares = list(pool.map(run_share, range(min(part.processes, len(tests)))))
        return [outcome for outcomes, _ in shares for outcome in outcomes], "".join(output for _, output in shares)


def print_outcomes(part: str, outcomes: list[Outcome]) -> None:
    def row(label: str, group: list[Outcome]) -> list[str]:
        counts = Counter(outcome.state for outcome in group)
        return [label, *(str(counts[state]) for state in STATES)]

    features = sorted({outcome.feature for outcome in outcomes})
    rows = [row(feature, [outcome for outcome in outcomes if outcome.feature == feature]) for feature in features]
    print(f"## {part}\n")
    print_table(["Feature", *map(str.capitalize, STATES)], [*rows, row(f"All {len(outcomes)}", outcomes)])
    rest = sorted((one for one in outcomes if one.state != "passed"), key=lambda one: (one.state, one.test))
    if rest:
        lines = [f"- `{one.test.partition('::')[2]}` {one.state}: {one.reason}" for one in rest]
        print(*lines, sep="\n", end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of ceph/s3-tests")
    parser.add_argument("--binary", type=Path, default=SHARDWELL)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("-k", default="", metavar="EXPR", help="run only the tests that match, as pytest does")
    parser.add_argument("--log", type=Path, help="keep pytest's failure output here")
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/conformance")
    arguments = parser.parse_args()
    checkout, log, failed = arguments.checkout.resolve(), "", False
    python = suite_python(checkout)
    with running(OURS, arguments.scratch, binary=str(arguments.binary.resolve()), drives=4) as store:
        for key in ["testkey-1", "testkey-2"]:
            store.command("kms", "create", key)
        for part in (part for part in PARTS if part in arguments.parts):
            outcomes, output = Suite(checkout, python, store).run(part, arguments.k)
            print_outcomes(part, outcomes)
            failed |= any(outcome.state == "failed" for outcome in outcomes)
            log += output
            if arguments.log:
                arguments.log.write_text(log)
            if store.processes[0].poll() is not None:
                raise SystemExit(f"the server stopped:\n{(store.directory / 'log').read_text()[-4000:]}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
