"""A handler that records what it is given, and a way to feed it any record."""

from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import Producer

from harness.database import Database
from harness.kafka import Kafka
from harness.waiting import wait_for

RECORDER = """
    CREATE TABLE seen (n bigint GENERATED ALWAYS AS IDENTITY, LIKE outbox.message);
    CREATE TABLE refused (payload jsonb);
    CREATE FUNCTION remember(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO seen (id, topic, partition, "offset", key, event_type, payload, payload_bytes, headers,
                          correlation_id, created_at) SELECT m.*;
        IF m.payload IN (TABLE refused) THEN
            RAISE check_violation USING MESSAGE = 'refused ' || m.payload::text;
        END IF;
    END $$"""
"""`remember` fails, after its insert, for a payload that is in `refused`."""


def subscribe(db: Database, topic: str, options: str = "") -> None:
    """Makes the subscription `s`. `options` is more arguments, each after a comma."""
    db.sql(RECORDER)
    db.sql(f"SELECT outbox.subscribe('s', ARRAY[%s], 'remember' {options})", [topic])


def produce(kafka: Kafka, topic: str, records: Iterable[Mapping[str, Any]]) -> None:
    """Each record is keyword arguments for Producer.produce."""
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "enable.idempotence": False, "linger.ms": 1})
    errors: list[object] = []
    for record in records:
        producer.produce(topic, on_delivery=lambda error, _: errors.append(error), **record)
    if producer.flush(30) or any(errors):
        raise RuntimeError(f"not all records reached {topic}: {errors}")


def wait_for_rows(db: Database, query: str, expected: object, timeout: float = 30) -> None:
    try:
        wait_for(lambda: db.sql(query) == expected, timeout)
    except TimeoutError as error:
        state = db.sql("SELECT to_json(s) FROM outbox.subscriptions s")
        raise AssertionError(f"{query} gives {db.sql(query)}, not {expected}: {state}") from error


def wait_for_payloads(db: Database, expected: list[object]) -> None:
    wait_for_rows(db, "SELECT payload FROM seen ORDER BY n", [(payload,) for payload in expected])


def wait_for_subscription(db: Database, state: str) -> None:
    wait_for_rows(db, "SELECT DISTINCT state FROM outbox.subscriptions", [(state,)])
