"""outbox.wait(), outbox.pause() and outbox.resume()."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.records import texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def test_after_wait_the_event_is_in_kafka_and_the_views_say_so(db, kafka, topic):
    name = topic()
    for n in range(1, 6):
        event = db.value(EMIT, [name, "x"])
        assert db.value("SELECT outbox.wait(id => %s)", [event if n % 2 else None])
        assert kafka.count(name) == n

    assert db.sql("SELECT DISTINCT status, published_at >= created_at FROM outbox.events") == [
        ("published", True)
    ]
    assert db.sql("TABLE outbox.pending_events") == []
    status = "SELECT state, pending, pending_bytes, published, oldest_pending_age FROM outbox.status"
    assert db.sql(status) == [("running", 0, 0, 5, None)]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_wait_sees_progress_from_inside_a_transaction(db, kafka, topic, isolation):
    name = topic()
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "x"])
    waiter = db.connect()
    waiter.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(lambda: waiter.execute("SELECT outbox.wait()").fetchone())
        waiting = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s"
        wait_for(lambda: db.value(waiting, [waiter.info.backend_pid]), what="the session to wait")
        db.sql("SELECT outbox.resume()")
        assert answer.result() == (True,)

    assert kafka.count(name) == 1


def test_wait_can_be_cancelled(db):
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, ["t", "x"])
    db.sql("SET statement_timeout = '50ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.sql("SELECT outbox.wait('1 hour')")


def test_a_pause_that_is_rolled_back_does_nothing(db, kafka, topic):
    name = topic()
    operator = db.connect()
    with operator.transaction(force_rollback=True):
        operator.execute("SELECT outbox.pause()")
    db.sql(EMIT, [name, "x"])

    assert texts(kafka.read(name, 1)) == ["x"]


def test_a_pause_holds_events_back_through_a_restart(own_db, kafka, topic):
    db, name = own_db, topic()
    db.sql(EMIT, [name, "before"])
    db.drain()
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "paused"])
    assert not db.value("SELECT outbox.wait('200ms')")
    db.close()
    db.cluster.restart()
    db.sql(EMIT, [name, "restarted"])
    wait_for(lambda: db.value("SELECT pid FROM outbox.status"), what="a relay")

    assert not db.value("SELECT outbox.wait('500ms')")
    assert db.sql("SELECT state, pending FROM outbox.status") == [("paused", 2)]
    assert kafka.count(name) == 1
    db.sql("SELECT outbox.resume()")
    db.drain()
    assert texts(kafka.read_all(name)) == ["before", "paused", "restarted"]


def test_waiting_for_a_recent_published_event_reads_little_of_the_log(db, topic):
    name = topic()
    db.sql("SELECT count(outbox.emit(%s, n::text)) FROM generate_series(1, 50000) n", [name])
    recent = db.value("SELECT outbox.emit(%s, 'recent')", [name])
    db.drain()
    session = db.connect()
    with session.transaction():
        assert session.execute("SELECT outbox.wait('0', %s)", [recent]).fetchone() == (True,)
        [rows_read] = session.execute(
            "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE relname ~ '^log_'"
        ).fetchone()
    assert rows_read < 100
