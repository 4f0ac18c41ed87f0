"""Checks that every event arrived intact."""

from collections.abc import Iterable, Iterator

from confluent_kafka import Message

from bench.events import NUMBER, PADDING, PADDINGS, SIZE, Events
from bench.lab import Lab

PATIENCE = 90  # seconds without a new record before a system counts as stuck


def check_topic(lab: Lab, events: Events) -> None:
    """Reads the topic from its start. One session wrote the events, so each key's must be in order."""
    check_records(lab, events, _records(lab, events.topic), ordered=True)


def check_records(lab: Lab, events: Events, records: Iterable[Message], ordered: bool) -> None:
    seen = bytearray(events.count)
    keys = [events.key(number) for number in range(events.keys)]
    key_count, padding_count = len(keys), len(PADDINGS)
    missing, duplicates = events.count, 0
    for record in records:
        value = record.value() or b""
        number = int(value[NUMBER])
        if (
            len(value) != SIZE
            or value[PADDING] != PADDINGS[number % padding_count]
            or record.key() != keys[number % key_count]
            or len(record.headers() or ()) != 1
        ):
            raise AssertionError(f"event {number} is damaged: {record.key()!r} {value!r} {record.headers()}")
        if seen[number]:
            duplicates += 1
            continue
        if ordered and number >= key_count and not seen[number - key_count]:
            raise AssertionError(f"event {number} overtook event {number - key_count} of the same key")
        seen[number] = 1
        missing -= 1
        if not missing:
            break
    if missing:
        raise AssertionError(f"{missing:,} of {events.count:,} events never arrived, first {seen.index(0)}")
    if duplicates:
        lab.notes.append(f"{events.topic} held {duplicates:,} duplicates, so its figure is too good.")


def _records(lab: Lab, topic: str) -> Iterator[Message]:
    with lab.kafka.consumer(topic, fetch_queue_backoff_ms=5, queued_min_messages=20_000) as consumer:
        while first := consumer.consume(1, PATIENCE):
            yield from first
            while batch := consumer.consume(1000, 0.01):
                yield from batch
