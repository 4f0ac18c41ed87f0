"""A standalone Kafka Connect worker on loopback, driven through its REST interface."""

import http.client
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.java import JavaProcess, listener_port, property_text, write_properties
from harness.waiting import wait_for

STRINGS = "org.apache.kafka.connect.storage.StringConverter"


class ConnectWorker:
    def __init__(
        self,
        directory: Path,
        servers: str,
        flags: Sequence[str],
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self._flags = flags
        self._directory = directory
        self._port = listener_port()
        self._settings = {
            "bootstrap.servers": servers,
            "listeners": f"http://127.0.0.1:{self._port}",
            "key.converter": STRINGS,
            "value.converter": STRINGS,
            "offset.storage.file.filename": directory / "connect.offsets",
            "plugin.discovery": "service_load",
            "connector.client.config.override.policy": "All",
            "producer.acks": "all",
            "producer.enable.idempotence": True,
            **(settings or {}),
        }

    def __enter__(self) -> ConnectWorker:
        file = write_properties(self._directory / "connect.properties", self._settings)
        command = ("org.apache.kafka.connect.cli.ConnectStandalone", file)
        self._process = JavaProcess("connect", command, self._directory / "connect.log", self._flags)
        try:
            wait_for(self._healthy, 120, "Kafka Connect to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.stop(kill=True)

    @property
    def pid(self) -> int:
        return self._process.pid

    def create(self, name: str, settings: Mapping[str, object]) -> None:
        config = {key: property_text(value) for key, value in settings.items()}
        self._request("POST", "/connectors", {"name": name, "config": config})

    def delete(self, name: str) -> None:
        self._request("DELETE", f"/connectors/{name}")

    def offsets(self, name: str) -> list[dict[str, Any]]:
        """Kafka has acknowledged every record up to these."""
        return [each["offset"] for each in self._request("GET", f"/connectors/{name}/offsets")["offsets"]]

    def require_running(self, name: str) -> None:
        for task in self._request("GET", f"/connectors/{name}/status")["tasks"]:
            if task["state"] == "FAILED":
                raise RuntimeError(task["trace"])

    def _healthy(self) -> bool:
        self._process.require_running()
        try:
            return bool(self._request("GET", "/health"))
        except OSError, RuntimeError:
            return False

    def _request(self, method: str, path: str, body: object = None) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read().decode()
        if response.status >= 300:
            raise RuntimeError(f"Kafka Connect answered {method} {path} with {response.status}: {answer}")
        return json.loads(answer) if answer else None
