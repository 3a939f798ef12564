"""A mixed load, and the ledger of what the store has acknowledged to it.

Each key has one writer, which leaves it alone while a write to it is in doubt. So a key can only be in one of two
states: the last that was acknowledged or read, or that of the one write that got no answer.
"""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from light_client import Answer, Client, Unanswered
from stores import Store
from trial import Failure

BUCKET = "/ledger"
KIB, MIB = 1 << 10, 1 << 20
SMALLEST_PART_BYTES = 5 * MIB
MOST_APPENDS = 40
UNREADABLE_AFTER_SECONDS = 30
T = TypeVar("T")


@dataclass(frozen=True)
class Content:
    """An object, as the seed and size of each PUT, part or append in it."""

    label: int
    pieces: tuple[tuple[int, int], ...]
    ballast_bytes: int = 0

    @property
    def size(self) -> int:
        return sum(size for _, size in self.pieces)

    def body(self, first_piece: int = 0) -> bytes:
        return b"".join(random.Random(seed).randbytes(size) for seed, size in self.pieces[first_piece:])

    def headers(self) -> dict[str, str]:
        # Long, so that few writes fill the index's memtables and the log.
        dice = random.Random(self.label)
        headers = {"x-amz-meta-label": f"{self.label:x}-{dice.randbytes(700).hex()}"}
        if self.ballast_bytes:
            headers["content-disposition"] = dice.randbytes(self.ballast_bytes // 2).hex()
        return headers


def describe(content: Content | None) -> str:
    return f"write {content.label:x} of {content.size} bytes" if content else "no object"


def shows(answer: Answer, content: Content | None) -> bool:
    if content is None:
        return answer.status == 404
    has_headers = all(answer.headers[name] == value for name, value in content.headers().items())
    return answer.status == 200 and has_headers and answer.body == content.body()


@dataclass
class Entry:
    key: str
    # The acknowledged state, and then any that is in doubt. None is no object.
    states: list[Content | None] = field(default_factory=lambda: [None])
    settles_at: float = 0

    @property
    def path(self) -> str:
        return f"{BUCKET}/{self.key}"


@dataclass
class Upload:
    entry: Entry
    id: str
    content: Content
    etags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Kind:
    """Keys that are written alike: by `put`, `append` or `multipart`."""

    name: str
    method: str
    keys_per_writer: int
    sizes: tuple[int, int]
    weight: float
    has_one_writer: bool = False


@dataclass(frozen=True)
class Mix:
    kinds: list[Kind]
    writers: int
    read_share: float
    rest_seconds: float
    patience_seconds: float
    # How long after a client has given up its write may still take effect.
    doubt_seconds: float
    # More headers for each object, beyond the 2 KiB that user metadata may have.
    ballast_bytes: int = 0


class Writer:
    def __init__(self, store: Store, mix: Mix, number: int, seed: int) -> None:
        self.mix, self.prefix, self.dice = mix, f"{number}/", random.Random(f"{seed}/{number}")
        self.clients = [Client(store, address, mix.patience_seconds) for address in store.addresses]
        self.entries = {
            kind: [Entry(f"{self.prefix}{kind.name}/{key}") for key in range(kind.keys_per_writer)]
            for kind in mix.kinds
            if number == 0 or not kind.has_one_writer
        }
        self.upload: Upload | None = None
        self.counts: Counter[str] = Counter()
        self.problems: list[str] = []
        self.last_error = ""
        self.turn = threading.Lock()

    def piece(self, kind: Kind) -> tuple[int, int]:
        low, high = (math.log1p(size) for size in kind.sizes)
        return self.dice.getrandbits(64), round(math.expm1(self.dice.uniform(low, high)))

    def granted(self, what: str, entry: Entry, answer: Answer) -> Answer:
        if answer.status not in (200, 204):
            self.upload = None
            raise Failure(f"{entry.key}: {what} was refused with {answer.status} {answer.body[:300]!r}")
        self.counts[what] += 1
        return answer

    def change(self, what: str, entry: Entry, new: Content | None, send: Callable[[], Answer]) -> None:
        entry.states.append(new)
        try:
            self.granted(what, entry, send())
        finally:
            entry.settles_at = time.monotonic() + self.mix.doubt_seconds
        entry.states = [new]

    def write(self, client: Client, kind: Kind, entry: Entry) -> None:
        old, piece = entry.states[0], self.piece(kind)
        new = Content(self.dice.getrandbits(48), (piece,), self.mix.ballast_bytes)
        if kind.method == "multipart":
            new = replace(new, pieces=((self.dice.getrandbits(64), SMALLEST_PART_BYTES), piece))
            answer = client.call("POST", entry.path, {"uploads": ""}, new.headers())
            self.upload = Upload(entry, self.granted("new upload", entry, answer).text("UploadId"), new)
        elif old and kind.method == "append" and len(old.pieces) < MOST_APPENDS:
            new, offset = replace(old, pieces=(*old.pieces, piece)), {"x-amz-write-offset-bytes": str(old.size)}
            self.change("append", entry, new, partial(client.call, "PUT", entry.path, {}, offset, new.body(-1)))
        elif old and self.dice.random() < 0.2:
            self.change("delete", entry, None, partial(client.call, "DELETE", entry.path))
        else:
            send = partial(client.call, "PUT", entry.path, {}, new.headers(), new.body())
            self.change("overwrite" if old else "put", entry, new, send)

    def go_on_with(self, client: Client, upload: Upload) -> None:
        """An upload outlives faults, so its completion checks the parts that were acknowledged before them."""
        entry, done, query = upload.entry, len(upload.etags), {"uploadId": upload.id}
        if done < len(upload.content.pieces):
            body = Content(0, (upload.content.pieces[done],)).body()
            answer = client.call("PUT", entry.path, query | {"partNumber": str(done + 1)}, body=body)
            upload.etags.append(self.granted("part", entry, answer).headers["etag"])
            return
        self.upload = None
        parts = (
            f"<Part><PartNumber>{n}</PartNumber><ETag>{tag}</ETag></Part>" for n, tag in enumerate(upload.etags, 1)
        )
        body = f"<CompleteMultipartUpload>{''.join(parts)}</CompleteMultipartUpload>".encode()
        self.change("completion", entry, upload.content, partial(client.call, "POST", entry.path, query, body=body))

    def read(self, client: Client, entry: Entry) -> Answer:
        is_settled = time.monotonic() >= entry.settles_at
        answer = client.call("GET", entry.path)
        self.counts["checked read"] += 1
        matches = [state for state in entry.states if shows(answer, state)]
        if not matches:
            label = answer.headers.get("x-amz-meta-label", "").split("-")[0]
            found = f"write {label} of {len(answer.body)} bytes" if answer.status == 200 else f"status {answer.status}"
            wanted = ", or in flight ".join(map(describe, entry.states))
            raise Failure(f"LOST OR WRONG {entry.key}: acknowledged {wanted}; {client.address} has {found}")
        # What has once been read may not go back.
        if len(entry.states) > 1 and (matches[-1] != entry.states[0] or is_settled):
            self.counts["in flight, then old" if matches[-1] == entry.states[0] else "in flight, then new"] += 1
            entry.states = matches[-1:]
        return answer

    def step(self) -> None:
        client = self.dice.choice(self.clients)
        # A write that was never sent is not in doubt.
        client.connect()
        (kind,) = self.dice.choices(list(self.entries), [kind.weight for kind in self.entries])
        entry = self.dice.choice(self.entries[kind])
        if self.upload and self.dice.random() < 0.05:
            self.go_on_with(client, self.upload)
        elif len(entry.states) > 1 or self.dice.random() < self.mix.read_share:
            self.read(client, entry)
        elif not (self.upload and kind.method == "multipart"):
            self.write(client, kind, entry)

    def run(self, stop: threading.Event) -> None:
        self.last_error = ""
        while not self.problems and not stop.wait(self.mix.rest_seconds):
            try:
                with self.turn:
                    self.step()
            except Unanswered as error:
                self.last_error = str(error)
                self.counts["unanswered"] += 1
            except Exception as error:
                self.problems.append(str(error) if isinstance(error, Failure) else repr(error))

    def fill(self) -> None:
        for kind, entries in self.entries.items():
            for entry in entries:
                self.write(self.dice.choice(self.clients), kind, entry)
                while self.upload:
                    self.go_on_with(self.dice.choice(self.clients), self.upload)

    def insist(self, what: str, attempt: Callable[[Client], T]) -> T:
        deadline = time.monotonic() + UNREADABLE_AFTER_SECONDS
        while True:
            try:
                return attempt(self.dice.choice(self.clients))
            except Unanswered as error:
                if time.monotonic() > deadline:
                    raise Unanswered(f"UNREADABLE {what}, for {UNREADABLE_AFTER_SECONDS} s: {error}") from error
                self.counts["read tried again"] += 1
                time.sleep(0.2)

    def listing(self, client: Client) -> list[list[str]]:
        rows, query = [], {"list-type": "2", "prefix": self.prefix}
        while True:
            page = client.call("GET", BUCKET, query)
            if page.status != 200:
                raise Failure(f"LISTING {self.prefix}: {page.status} {page.body[:300]!r}")
            rows += page.rows("Contents", "Key", "Size", "ETag")
            if page.text("IsTruncated") != "true":
                return rows
            query["continuation-token"] = page.text("NextContinuationToken")

    def compare_all(self) -> None:
        entries = sorted((entry for kind in self.entries.values() for entry in kind), key=lambda entry: entry.key)
        read = []
        for entry in entries:
            try:
                answer = self.insist(entry.key, partial(self.read, entry=entry))
                if answer.status == 200:
                    read.append([entry.key, str(len(answer.body)), answer.headers["etag"]])
            except Failure as failure:
                self.problems.append(str(failure))
        in_doubt = {entry.key for entry in entries if len(entry.states) > 1}
        listed = self.insist(f"listing of {self.prefix}", self.listing)
        listed, read = ([row for row in rows if row[0] not in in_doubt] for rows in (listed, read))
        if listed != read and not self.problems:
            listed_only, read_only = [row for row in listed if row not in read], [r for r in read if r not in listed]
            raise Failure(f"LISTING {self.prefix}: only listed {listed_only[:5]}; only read {read_only[:5]}")

    def audit(self) -> None:
        with self.turn:
            for client in self.clients:
                client.connection.close()
            try:
                self.compare_all()
            except (Failure, Unanswered) as error:
                self.problems.append(str(error))


class Load:
    def __init__(self, store: Store, mix: Mix, seed: int) -> None:
        self.writers = [Writer(store, mix, number, seed) for number in range(mix.writers)]
        self.stop = threading.Event()

    def fill(self) -> None:
        """Makes the bucket and writes every key, so that the live data is level from the start."""
        if (status := self.writers[0].clients[0].call("PUT", BUCKET).status) != 200:
            raise Failure(f"making the bucket was refused with {status}")
        with ThreadPoolExecutor() as pool:
            list(pool.map(Writer.fill, self.writers))

    @contextmanager
    def running(self) -> Iterator[None]:
        self.stop.clear()
        threads = [threading.Thread(target=writer.run, args=[self.stop], daemon=True) for writer in self.writers]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stop.set()
            for thread in threads:
                thread.join()
        self.check()

    def audit(self) -> None:
        """Reads every key, present or deleted, and the listing."""
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(Writer.audit, self.writers))
        self.check()

    def check(self) -> None:
        if problems := [problem for writer in self.writers for problem in writer.problems]:
            raise Failure("\n  ".join([f"{len(problems)} answers contradict the ledger:", *problems[:20]]))

    def counts(self) -> Counter[str]:
        # Copied in one step, since a running writer may add a name.
        return sum((Counter(dict(writer.counts)) for writer in self.writers), Counter())

    def last_errors(self) -> set[str]:
        return {writer.last_error for writer in self.writers if writer.last_error}
