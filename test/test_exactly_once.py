"""With outbox.delivery = exactly_once, a read_committed consumer sees each event once."""

import os
import signal

import pytest

from harness.database import Database
from harness.lanes import SMALL_LIMIT, TOO_LARGE, emit_numbers, expected_numbers, numbers_by_key, values
from harness.waiting import wait_for


@pytest.fixture
def once(own_db):
    own_db.set("outbox.delivery", "exactly_once")
    return own_db


def relay_pid(db):
    return wait_for(lambda: db.value("SELECT pid FROM outbox.status"), what="a relay")


def crash(db):
    db.cluster.crash_expected = True
    db.cluster.restart("immediate")
    db.close()


def test_crash_during_a_drain_repeats_nothing(once, kafka, topic):
    name = topic(partitions=3)
    for first in (1, 100_001):
        before = kafka.count(name)
        emit_numbers(once, name, first, first + 99_999, keys=20)
        wait_for(lambda least=before + 45_000: kafka.count(name) > least)
        crash(once)
    once.drain(60)
    assert numbers_by_key(kafka.read_all(name)) == expected_numbers(1, 200_000, keys=20)


def test_crash_between_the_commit_in_kafka_and_its_record_here(once, kafka, topic):
    name = topic(**SMALL_LIMIT)
    bad = once.value("SELECT outbox.emit(%s, %s::text, key => 'a', max_attempts => 1)", [name, TOO_LARGE])
    once.sql("SELECT outbox.emit(%s, 'blocked', key => 'a')", [name])
    wait_for(lambda: once.value("SELECT blocked_count FROM outbox.failed_events") == 1)
    session = once.connect()
    session.execute("BEGIN")
    # Both saving the cursor and moving a parked row write to this table.
    session.execute("SELECT FROM outbox.topic_totals FOR UPDATE")
    once.sql("SELECT outbox.emit(%s, 'plain', key => 'b')", [name])
    assert values(kafka.read(name, 1)) == ["plain"]
    once.sql("SELECT outbox.retry(%s, 'retried')", [bad])
    assert values(kafka.read(name, 2)) == ["plain", "retried"]
    assert once.value("SELECT count(*) FROM outbox.pending_events") == 3

    crash(once)
    once.drain()
    assert values(kafka.read_all(name)) == ["plain", "retried", "blocked"]


def test_token_that_kafka_lacks_means_send_again(once, kafka, topic):
    """As after its expiry, or after the database was rewound."""
    name = topic()
    once.sql("SELECT outbox.pause()")
    emit_numbers(once, name, 1, 10)
    once.sql(
        "SELECT outbox._save_intent(0, 0, repeat('0', 32), %s, ARRAY[min(position), max(position)],"
        " '{}', 0, '{}', '{}') FROM outbox.log",
        [name],
    )
    os.kill(relay_pid(once), signal.SIGTERM)
    once.sql("SELECT outbox.resume()")
    once.drain()
    assert numbers_by_key(kafka.read_all(name)) == expected_numbers(1, 10)
    wait_for(lambda: once.value("SELECT count(*) FROM outbox.intents") == 0)


def test_old_intent_never_covers_adopted_events(db, new_db, kafka, topic, tmp_path):
    name, dump, copy = topic(), str(tmp_path / "dump"), new_db()
    db.sql("SELECT outbox.pause()")
    emit_numbers(db, name, 1, 10)
    db.cluster.run("pg_dump", "--data-only", f"--file={dump}", db.cluster.dsn(db.name))
    copy.set("outbox.bootstrap_servers", "")
    copy.sql("SELECT outbox._save_intent(0, 0, 'token', 't', '{}', '{}', 1, ARRAY[1, 1::bigint << 62], '{}')")
    copy.cluster.run("psql", "--set=ON_ERROR_STOP=1", f"--file={dump}", copy.cluster.dsn(copy.name))
    # One relay starts before the adoption, and one after it.
    copy.sql("SELECT pg_terminate_backend(%s, 10000)", [relay_pid(copy)])
    activity = "SELECT query LIKE 'restored%%' FROM pg_stat_activity WHERE pid = %s"
    wait_for(lambda: copy.value(activity, [relay_pid(copy)]))
    copy.sql("SELECT outbox.resume()")
    wait_for(lambda: copy.value("SELECT bool_and(followed) FROM outbox.cursors"))

    copy.set("outbox.bootstrap_servers", kafka.bootstrap)
    copy.drain()
    assert numbers_by_key(kafka.read_all(name)) == expected_numbers(1, 10)


def test_switching_modes_under_load_repeats_nothing(db, kafka, topic):
    name = topic(partitions=2)
    for turn, mode in enumerate(["exactly_once", "at_least_once"] * 2):
        before = kafka.count(name)
        emit_numbers(db, name, turn * 50_000 + 1, (turn + 1) * 50_000, keys=10)
        wait_for(lambda least=before: kafka.count(name) > least)
        db.set("outbox.delivery", mode)
    db.drain(60)
    assert numbers_by_key(kafka.read_all(name)) == expected_numbers(1, 200_000, keys=10)


@pytest.mark.usefixtures("delivery")
def test_switching_to_other_brokers_under_load_loses_nothing(db, kafka, secure_kafka, topic):
    name = topic(partitions=3)
    secure_kafka.create_topic(name, partitions=2)
    emit_numbers(db, name, 1, 150_000, keys=10)
    wait_for(lambda: kafka.count(name) > 0)
    db.set("outbox.bootstrap_servers", secure_kafka.bootstrap)
    emit_numbers(db, name, 150_001, 160_000, keys=10)
    db.drain(60)

    old, new = kafka.read_all(name), secure_kafka.read_all(name)
    assert len(new) >= 10_000
    assert numbers_by_key(old + new, duplicates=True) == expected_numbers(1, 160_000, keys=10)


def test_template_copy_fences_nobody(db, new_db, kafka, topic):
    name = topic()
    db.set("outbox.delivery", "exactly_once")
    emit_numbers(db, name, 1, 1)
    db.drain()
    db.close()
    copy = new_db(extension=False, options=f"TEMPLATE {db.name}")
    copy.set("outbox.delivery", "exactly_once")
    for n in range(2, 12):
        emit_numbers([db, copy][n % 2], name, n, n)
        [db, copy][n % 2].drain()
    assert numbers_by_key(kafka.read_all(name)) == expected_numbers(1, 11)


def test_relay_that_a_physical_copy_fences_stops_and_says_so(once, kafka, topic):
    name = topic()
    with once.cluster.standby() as clone:
        clone.connect().execute("SELECT pg_promote()")
        rivals = [once, Database(clone, once.name)]
        emitted = []

        def one_has_stopped():
            for rival in rivals:
                emitted.append(str(len(emitted)))
                rival.sql("SELECT outbox.emit(%s, %s::text)", [name, emitted[-1]])
                rival.sql("SELECT outbox.wait('2s')")
            fenced = "SELECT state = 'stopped' AND last_error LIKE 'fenced:%' FROM outbox.status"
            return [rival for rival in rivals if rival.value(fenced)]

        stopped = wait_for(one_has_stopped, timeout=60)[0]
        assert stopped.value("SELECT ok FROM outbox.check() WHERE name = 'publishing'") is False

        [other] = [rival for rival in rivals if rival is not stopped]
        other.cluster.configure()
        other.drain()
        other.sql("SELECT outbox.pause()")
        stopped.cluster.configure()
        stopped.drain()
        rivals[1].close()
    assert set(values(kafka.read_all(name))) == set(emitted)
