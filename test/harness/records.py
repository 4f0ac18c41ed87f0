"""Shorthands for comparing Kafka records with what was emitted."""

from collections.abc import Iterable

from confluent_kafka import Message


def texts(records: Iterable[Message]) -> list[str]:
    return [(record.value() or b"").decode() for record in records]


def first_appearances(values: Iterable[str]) -> list[str]:
    """Delivery is at least once, so promises about order hold for these."""
    return list(dict.fromkeys(values))
