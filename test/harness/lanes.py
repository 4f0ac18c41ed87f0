"""Emits numbered events on keys, and checks the order in which Kafka has them."""

from collections.abc import Iterable
from typing import Any

from confluent_kafka import Message

from harness.database import Database

TOO_LARGE = "x" * 5000
"""For a topic with SMALL_LIMIT; far below the limit of the client and of emit()."""
SMALL_LIMIT: dict[str, Any] = {"max_message_bytes": 2000}


def emit_numbers(db: Database, topic: str, first: int, last: int, keys: int = 1, padding: int = 0) -> None:
    """Event n has the key `n % keys`, and n followed by spaces as its value."""
    db.sql(
        "SELECT count(outbox.emit(%s, n::text || repeat(' ', %s), key => (n %% %s)::text))"
        " FROM generate_series(%s::integer, %s) n",
        [topic, padding, keys, first, last],
    )


def values(records: Iterable[Message]) -> list[str]:
    return [(record.value() or b"").decode() for record in records]


def numbers_by_key(records: Iterable[Message], duplicates: bool = False) -> dict[int, list[int]]:
    """With `duplicates`, only the first appearance of each number counts."""
    lanes: dict[int, list[int]] = {}
    for record in records:
        lanes.setdefault(int(record.key() or b""), []).append(int(record.value() or b""))
    return {key: list(dict.fromkeys(lane)) if duplicates else lane for key, lane in lanes.items()}


def expected_numbers(first: int, last: int, keys: int = 1) -> dict[int, list[int]]:
    return {n % keys: list(range(n, last + 1, keys)) for n in range(first, min(first + keys, last + 1))}
