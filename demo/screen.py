"""Shows the SQL that runs and the records that a consumer receives."""

import os
import sys
import textwrap

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from harness.postgres import Connection
from harness.waiting import wait_for

WIDTH = 100
BOLD, GREEN, CYAN = 1, 32, 36


def _paint(text: str, style: int) -> str:
    return f"\033[{style}m{text}\033[0m" if sys.stdout.isatty() and "NO_COLOR" not in os.environ else text


def _show(source: str, text: str, style: int) -> None:
    for line in text.splitlines():
        print(_paint(f"  {source:>5} | {line}".rstrip(), style), flush=True)
        source = ""


def heading(text: str) -> None:
    print(f"\n{_paint(text, BOLD)}\n", flush=True)


def say(text: str) -> None:
    print(textwrap.fill(text, WIDTH, break_on_hyphens=False), flush=True)


class Session:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def run(self, script: str) -> None:
        _show("SQL", textwrap.dedent(script).strip(), CYAN)
        self._connection.execute(script)

    def query(self, query: str) -> None:
        _show("SQL", query, CYAN)
        cursor = self._connection.execute(query)
        rows = [[column.name for column in cursor.description or []]]
        rows += [["" if value is None else str(value) for value in row] for row in cursor]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        _show("", "\n".join("  " + "  ".join(map(str.ljust, row, widths, strict=False)) for row in rows), 0)

    def await_status(self, condition: str) -> None:
        query = f"SELECT FROM outbox.status WHERE {condition}"
        wait_for(lambda: self._connection.execute(query).rowcount, 60, f"outbox.status to show {condition}")


class Watcher:
    """An ordinary Kafka consumer."""

    def __init__(self, servers: str, topic: str) -> None:
        self.keys: list[str] = []
        self._consumer = Consumer(
            {
                "bootstrap.servers": servers,
                "group.id": topic,
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 50,
                "reconnect.backoff.max.ms": 200,
                "log_level": 0,
            }
        )
        self._consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])

    def __enter__(self) -> Watcher:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def receive(self, count: int) -> None:
        for _ in range(count):
            record = wait_for(self._poll, 60, "a record")[0]
            self.keys.append(_text(record.key()))
            headers = " ".join(
                f"{name}={_text(value)}" for name, value in dict(record.headers() or []).items()
            )
            place = f"{record.topic()}, offset {record.offset()}, key {self.keys[-1]}"
            _show("Kafka", f"{place}\n  {_text(record.value())}\n  {headers}", GREEN)

    def _poll(self) -> list[Message]:
        return [record for record in self._consumer.consume(1, 0.1) if not record.error()]


def _text(value: bytes | str | None) -> str:
    return value.decode() if isinstance(value, bytes) else value or ""
