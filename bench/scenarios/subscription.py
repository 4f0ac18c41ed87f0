"""The race to consume a backlog: each message is claimed and inserted, 1,000 to a transaction."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import psycopg
from confluent_kafka import Message

from bench.events import Events
from bench.lab import Lab, progress
from bench.report import RATE, Report, Target
from bench.systems.outbox import open_outbox
from bench.throughput import SAMPLE_INTERVAL
from harness.database import Database
from harness.postgres import Connection

MEASURE = "Consuming a backlog"
ONE_BY_ONE = "subscription, one by one"
BATCH = 1000
BACKLOG_SHARE = 0.2
PATIENCE = 300  # seconds

TABLE = "CREATE TABLE received (id text, key text, payload jsonb)"
HANDLER = """
    CREATE FUNCTION receive(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO received VALUES (m.id, m.key, m.payload);
    END $$"""
ARRAY_HANDLER = """
    CREATE FUNCTION receive(ms outbox.message[]) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO received SELECT id, key, payload FROM unnest(ms);
    END $$"""

type Row = tuple[str, ...]
type Writer = Callable[[Connection, list[Row]], None]


def write_pipelined(session: Connection, rows: list[Row]) -> None:
    statement = "INSERT INTO received SELECT $1, $2, $3::jsonb WHERE outbox.claim($1, 'bench')"
    psycopg.RawCursor(session).executemany(statement, rows)


def write_arrays(session: Connection, rows: list[Row]) -> None:
    session.execute(
        "INSERT INTO received SELECT id, key, value::jsonb "
        "FROM unnest(%b::text[], %b::text[], %b::text[]) m (id, key, value) WHERE outbox.claim(id, 'bench')",
        [list(column) for column in zip(*rows, strict=True)],
    )


def _row(record: Message) -> Row:
    headers: Any = record.headers()
    return headers[0][1].decode(), (record.key() or b"").decode(), (record.value() or b"").decode()


def application(write: Writer, lab: Lab, database: Database, events: Events) -> float:
    """Both kinds are timed from their first commit, which leaves start-up out."""
    prefetch = {"queued_min_messages": 200_000, "fetch_queue_backoff_ms": 10}
    with lab.kafka.consumer(events.topic, None, **prefetch) as consumer, database.connect() as session:
        first: tuple[float, int] | None = None
        done = 0
        while done < events.count:
            rows = [_row(record) for record in consumer.consume(min(BATCH, events.count - done), PATIENCE)]
            with session.transaction():
                write(session, rows)
            consumer.commit(asynchronous=True)
            done += len(rows)
            first = first or (time.monotonic(), done)
        return _rate(first, events)


def subscription(handler: str, lab: Lab, database: Database, events: Events) -> float:
    def done() -> int:
        return int(database.value("SELECT coalesce(sum(greatest(next_offset, 0)), 0) FROM outbox.offsets"))

    database.sql(handler)
    database.sql("SELECT outbox.subscribe('bench', ARRAY[%s], 'receive')", [events.topic])
    first: tuple[float, int] | None = None
    deadline = time.monotonic() + PATIENCE
    while (count := done()) < events.count:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the subscription stopped at {count:,} of {events.count:,} events")
        if count and not first:
            first = time.monotonic(), count
        time.sleep(SAMPLE_INTERVAL)
    return _rate(first, events)


def _rate(first: tuple[float, int] | None, events: Events) -> float:
    if first is None or first[1] == events.count:
        raise ValueError("the backlog is too small to time")
    return (events.count - first[1]) / (time.monotonic() - first[0])


CONSUMERS: dict[str, Callable[[Lab, Database, Events], float]] = {
    "subscription, arrays": partial(subscription, ARRAY_HANDLER),
    ONE_BY_ONE: partial(subscription, HANDLER),
    "application, arrays": partial(application, write_arrays),
    "application, pipelined": partial(application, write_pipelined),
}


def trial(lab: Lab, name: str, events: Events) -> float:
    with lab.database(extension=True) as database:
        database.sql(TABLE)
        lab.settle()
        rate = CONSUMERS[name](lab, database, events)
        counts = database.sql("SELECT count(*), count(DISTINCT payload ->> 'n') FROM received")
        if counts != [(events.count, events.count)]:
            raise RuntimeError(f"{name} stored {counts} rows and distinct events, of {events.count}")
    progress(f"consuming, {name}: {rate:,.0f} {RATE}")
    return rate


def run(lab: Lab, report: Report) -> None:
    with lab.topic() as topic:
        events = Events(topic, max(int(lab.options.backlog * BACKLOG_SHARE), 20 * BATCH))
        with open_outbox(lab) as outbox:
            outbox.store(events)
            outbox.start()
            outbox.database.drain(PATIENCE)
        for _ in range(lab.options.rounds):
            for name in CONSUMERS:
                report.add(MEASURE, name, trial(lab, name, events), RATE, f"{events.count:,} events")
    rates = report.medians(MEASURE)
    best = max((name for name in rates if name.startswith("application")), key=rates.__getitem__)
    for name in (name for name in rates if name.startswith("subscription")):
        report.targets.append(
            Target(f"{name.capitalize()} against {best}", rates[name] / rates[best], "x", at_least=2)
        )
