"""Checks that every event arrived intact."""

from collections.abc import Iterable, Iterator

from confluent_kafka import Message, TopicPartition

from bench.events import NUMBER, PADDING, Events
from bench.lab import Lab

PATIENCE = 90  # seconds without a new record before a system counts as stuck


def check_topic(lab: Lab, events: Events, ordered: bool = True) -> None:
    """Reads the topics from their start. Where one session wrote the events, each key's must be in order."""
    check_records(lab, events, _records(lab, events.topics), ordered)


def check_records(lab: Lab, events: Events, records: Iterable[Message], ordered: bool) -> None:
    seen = bytearray(events.count)
    keys = [events.key(number) for number in range(events.keys)]
    key_count, size, header_count, padding = events.keys, events.size, 1 + events.headers, events.padding
    missing, duplicates = events.count, 0
    for record in records:
        value = record.value() or b""
        number = int(value[NUMBER])
        if (
            len(value) != size
            or value[PADDING] != padding(number)
            or record.key() != keys[number % key_count]
            or len(record.headers() or ()) != header_count
        ):
            raise AssertionError(
                f"event {number} is damaged: {record.key()!r} {value[:300]!r} {record.headers()}"
            )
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


def _records(lab: Lab, topics: list[str]) -> Iterator[Message]:
    partitions = lab.kafka.partitions(topics[0])
    with lab.kafka.consumer(topics[0], [], fetch_queue_backoff_ms=5, queued_min_messages=20_000) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for topic in topics for partition in partitions])
        while first := consumer.consume(1, PATIENCE):
            yield from first
            while batch := consumer.consume(1000, 0.01):
                yield from batch
