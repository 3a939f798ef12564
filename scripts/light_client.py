"""An S3 client that sends each request exactly once, and takes a tenth of boto3's CPU."""

import hashlib
import hmac
import http.client
import time
from dataclasses import dataclass
from urllib.parse import quote
from xml.etree import ElementTree

from stores import Store


class Unanswered(Exception):
    """The request may or may not take effect."""


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def rows(self, tag: str, *columns: str) -> list[list[str]]:
        elements = ElementTree.fromstring(self.body).iterfind(f"{{*}}{tag}")
        return [[element.findtext(f"{{*}}{column}", "") for column in columns] for element in elements]

    def text(self, tag: str) -> str:
        return ElementTree.fromstring(self.body).findtext(f"{{*}}{tag}", "")


class Client:
    """One connection to one node."""

    def __init__(self, store: Store, address: str, patience_seconds: float) -> None:
        self.store, self.address = store, address
        self.connection = http.client.HTTPConnection(address, timeout=patience_seconds)

    def connect(self) -> None:
        try:
            if self.connection.sock is None:
                self.connection.connect()
        except OSError as error:
            raise Unanswered(f"{self.address}: {error!r}") from error

    def authorization(self, method: str, path: str, query: str, headers: dict[str, str]) -> str:
        names, now = sorted(headers), headers["x-amz-date"]
        lines = [f"{name}:{headers[name]}" for name in names]
        request = "\n".join([method, path, query, *lines, "", ";".join(names), headers["x-amz-content-sha256"]])
        scope = f"{now[:8]}/us-east-1/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{self.store.secret}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        credential = f"{self.store.access}/{scope}"
        return f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={';'.join(names)}, Signature={key.hex()}"

    def call(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        headers: dict[str, str] | None = None,
        body: bytes = b"",
    ) -> Answer:
        line = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted((query or {}).items()))
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        sent = {"host": self.address, "x-amz-date": now, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", **(headers or {})}
        sent["authorization"] = self.authorization(method, path, line, sent)
        try:
            self.connection.request(method, f"{path}?{line}" if line else path, body, sent)
            response = self.connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise Unanswered(f"{self.address}: {error!r}") from error
        # A completion that fails late has its error in the body of a 200.
        if answer.status >= 500 or (method == "POST" and answer.status == 200 and b"<Error>" in answer.body):
            self.connection.close()
            raise Unanswered(f"{self.address}: {answer.status} {answer.body[:300]!r}")
        return answer
