"""The Kafka properties file of one database."""

import re

from harness.database import Database
from harness.waiting import wait_for


class PropertiesFile:
    """The database takes its brokers from the file alone."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.path = db.cluster.directory / f"{db.name}.properties"
        self._in_use = False

    def write(self, contents: str | bytes | dict[str, object]) -> None:
        """Replaces the file and reloads the server."""
        if isinstance(contents, dict):
            contents = "".join(f"{name}={value}\n" for name, value in contents.items())
        draft = self.path.with_suffix(".draft")
        draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        draft.chmod(0o600)
        self._db.cluster.give(draft)
        draft.replace(self.path)
        self.reload()

    def reload(self) -> None:
        if self._in_use:
            self._db.cluster.configure()
            return
        self._in_use = True
        self._db.set("outbox.bootstrap_servers", "")
        wait_for(lambda: self._db.value("SELECT state FROM outbox.status") == "not_configured")
        self._db.set("outbox.kafka_config_file", self.path)

    def wait_for_error(self, *parts: str) -> str:
        """Waits until outbox.status shows an error with all these parts, and returns it."""
        error = ""

        def shown() -> bool:
            nonlocal error
            error = self._db.value("SELECT last_error FROM outbox.status") or ""
            return all(part in error for part in parts)

        try:
            wait_for(shown, timeout=20)
        except TimeoutError as timeout:
            raise AssertionError(f"wanted an error with {parts}, not {error!r}") from timeout
        return error

    def librdkafka_version(self) -> str:
        """Of the library that the relay has loaded, which it names when it refuses a property."""
        self.write({"bootstrap.servers": "127.0.0.1:1", "no.such.property": 1})
        return str(re.findall(r"librdkafka (\d+\.\d+\.\d+)", self.wait_for_error("does not know"))[0])
