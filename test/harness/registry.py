"""A test double for a Confluent-compatible schema registry. It is not a real one.

It keeps schemas in memory and serves the calls that the extension and confluent-kafka's client make.
Apache Avro's own library parses the schemas and judges backward compatibility.
"""

import base64
import contextlib
import json
import ssl
import threading
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import avro.errors
import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from harness.certificates import Identity

type Answer = tuple[int, object]
"""A status, and bytes or something to send as JSON."""


def _error(code: int, message: str) -> Answer:
    return int(str(code)[:3]), {"error_code": code, "message": message}


def _parse(text: str) -> avro.schema.Schema:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", avro.errors.IgnoredLogicalType)
        return avro.schema.parse(text)


class RegistryDouble:
    """Runs on loopback inside a `with` block."""

    def __init__(
        self, login: str | None = None, identity: Identity | None = None, client_ca: Path | None = None
    ) -> None:
        """`login` is user:password. `identity` turns on TLS, and `client_ca` demands a certificate."""
        self.login = login
        self.outage = False
        """While true, every answer is 503."""
        self.forced_answer: Answer | None = None
        self.answering = threading.Event()
        """While it is clear, requests hang."""
        self.answering.set()
        self.requests: list[tuple[str, str]] = []
        self.schemas: dict[int, str] = {}
        self.subjects: dict[str, list[int]] = {}
        self._lock = threading.Lock()
        self._server = _Server(self, identity, client_ca)
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> RegistryDouble:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method: str, path: str, authorization: str | None, body: bytes) -> Answer:
        self.requests.append((method, path))
        self.answering.wait()
        if self.forced_answer is not None:
            return self.forced_answer
        if self.outage:
            return _error(50301, "Service unavailable")
        if self.login and authorization != f"Basic {base64.b64encode(self.login.encode()).decode()}":
            return _error(401, "Unauthorized")
        with self._lock:
            return self._route(method, [unquote(part) for part in path.split("/")[1:]], body)

    def _route(self, method: str, path: list[str], body: bytes) -> Answer:
        match method, path:
            case "GET", ["schemas", "ids", number] if int(number) in self.schemas:
                return 200, {"schema": self.schemas[int(number)]}
            case "GET", ["schemas", "ids", number]:
                return _error(40403, f"Schema {number} not found")
            case "POST", ["subjects", subject]:
                return self._look_up(subject, json.loads(body)["schema"])
            case "POST", ["subjects", subject, "versions"]:
                return self._register(subject, json.loads(body)["schema"])
        return _error(404, "HTTP 404 Not Found")

    def _id_of(self, text: str) -> int | None:
        with contextlib.suppress(ValueError):
            wanted = json.loads(text)
            return next((id for id, known in self.schemas.items() if json.loads(known) == wanted), None)
        return None

    def _look_up(self, subject: str, text: str) -> Answer:
        if subject not in self.subjects:
            return _error(40401, f"Subject '{subject}' not found.")
        id = self._id_of(text)
        if id is None or id not in self.subjects[subject]:
            return _error(40403, "Schema not found")
        version = self.subjects[subject].index(id) + 1
        return 200, {"subject": subject, "version": version, "id": id, "schema": self.schemas[id]}

    def _register(self, subject: str, text: str) -> Answer:
        try:
            schema = _parse(text)
        except avro.errors.AvroException as error:
            return _error(42201, f"Invalid schema: {error}")
        id = self._id_of(text) or len(self.schemas) + 1
        versions = self.subjects.get(subject, [])
        if versions and id not in versions:
            latest = _parse(self.schemas[versions[-1]])
            checker: Any = ReaderWriterCompatibilityChecker
            result = checker().get_compatibility(reader=schema, writer=latest)
            if result.compatibility is not SchemaCompatibilityType.compatible:
                details = ", ".join(sorted(result.messages))
                return _error(
                    409, f"Schema being registered is incompatible with an earlier schema: {details}"
                )
        if id not in versions:
            self.schemas.setdefault(id, text)
            self.subjects[subject] = [*versions, id]
        return self._look_up(subject, text)


class _Server(ThreadingHTTPServer):
    def __init__(self, registry: RegistryDouble, identity: Identity | None, client_ca: Path | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.registry = registry
        if identity is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            if client_ca is not None:
                context.load_verify_locations(client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a refused certificate, or a client that gave up
            super().handle()

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        status, answer = self.server.registry.answer(self.command, path, self.headers["Authorization"], body)
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        if 300 <= status < 400:
            self.send_header("Location", "/moved")
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """The requests are in RegistryDouble.requests instead."""
