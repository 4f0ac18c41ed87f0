"""The ring of segments frees what is published, keeps what is not, and stays out of emitters' way."""

import socket
import subprocess
import time

import pytest

from harness.steady_load import SteadyLoad
from harness.waiting import wait_for


@pytest.fixture(autouse=True)
def short_retention(db):
    db.set("outbox.retention", "1s")


def log_bytes(db):
    return db.value("SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree('outbox.log')")


def stored(db, topic):
    return db.value("SELECT count(*) FROM outbox.events WHERE topic = %s", [topic])


def wait_for_turns(db, turns):
    """Yields each time that the ring opens another segment."""
    opened = "SELECT opened_at FROM outbox.cursors"
    for _ in range(turns):
        last = db.value(opened)
        wait_for(lambda: db.value(opened) != last, what="the ring to turn")  # noqa: B023
        yield


def test_disk_use_stays_flat_under_load_and_then_returns_to_nothing(db, kafka, topic):
    padding = 1000
    with SteadyLoad(db, topic(), padding=padding) as load:
        largest = max(log_bytes(db) for _ in wait_for_turns(db, 12))
    assert 0 < largest < load.committed * padding * 0.6
    load.assert_delivered_in_order(kafka)
    wait_for(lambda: log_bytes(db) == 0, what="the last segment to be emptied")
    assert db.value("SELECT published FROM outbox.status") == load.committed


def test_events_stay_for_the_retention_and_go_within_twice_that(db, topic):
    name, retention = topic(), 4
    db.set("outbox.retention", f"{retention}s")
    started = time.monotonic()
    db.sql("SELECT outbox.emit(%s, 'x')", [name])
    db.drain()
    published = time.monotonic()
    wait_for(lambda: stored(db, name) == 0, what="the event to expire")
    assert started + retention <= time.monotonic() <= published + 2 * retention + 2


def test_failed_blocked_and_prepared_events_outlast_the_ring(db, kafka, topic):
    missing, late = topic(create=False), topic()
    db.sql("SELECT outbox.emit(%s, n, key => 'k') FROM generate_series(1, 100) n", [missing])
    db.sql(f"BEGIN; SELECT outbox.emit('{late}', 'late'); PREPARE TRANSACTION '{db.name}'")
    with SteadyLoad(db, topic()):
        list(wait_for_turns(db, 5))

    kafka.create_topic(missing)
    db.sql(f"COMMIT PREPARED '{db.name}'")
    db.drain()
    assert [int(record.value()) for record in kafka.read_all(missing)] == list(range(1, 101))
    assert [record.value() for record in kafka.read_all(late)] == [b"late"]


def test_an_outage_longer_than_the_retention_drops_nothing(db, kafka, topic):
    name = topic()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        db.set("outbox.bootstrap_servers", f"127.0.0.1:{closed.getsockname()[1]}")
        db.wait_for_state("broker_unavailable")
        with SteadyLoad(db, name) as load:
            age = "SELECT oldest_pending_age > '5s' FROM outbox.status"
            wait_for(lambda: db.value(age), what="five times the retention to pass")
    assert stored(db, name) == load.committed

    db.set("outbox.bootstrap_servers", kafka.bootstrap)
    load.assert_delivered_in_order(kafka)


def test_no_emitter_queues_behind_pg_dump(db, kafka, topic):
    name = topic()
    db.sql("CREATE TABLE filler AS SELECT generate_series(1, 200000)")
    dump = [db.cluster.bindir / "pg_dump", db.cluster.dsn(db.name)]
    with SteadyLoad(db, name) as load, subprocess.Popen(dump, stdout=subprocess.PIPE) as dumping:
        # With its output unread, pg_dump stops in the middle and keeps its locks.
        assert any(line.startswith(b"COPY ") for line in dumping.stdout)
        started = db.value("SELECT now()")
        overdue = (
            "SELECT bool_or(created_at < now() - interval '4s') FROM outbox.events WHERE created_at > %s"
        )
        wait_for(lambda: db.value(overdue, [started]), what="events to be kept past their time")
        db.drain()
        assert dumping.poll() is None
        dumping.stdout.read()
        assert dumping.wait() == 0
    load.assert_delivered_in_order(kafka)
    wait_for(lambda: stored(db, name) == 0, what="the ring to catch up")
