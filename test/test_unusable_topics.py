"""A topic that is missing or denied waits as a whole, and resumes by itself."""

import pytest

from harness.kafka import Kafka
from harness.lanes import emit_numbers, expected_numbers, numbers_by_key, values
from harness.waiting import wait_for


def held(db):
    query = "SELECT last_error, blocked_count FROM outbox.failed_events"
    return wait_for(lambda: db.sql(query), what="a failed event")


@pytest.fixture(scope="module")
def lenient_kafka():
    with Kafka(secure=True, auto_create_topics_enable=True) as broker:
        yield broker


def test_missing_topic_holds_up_no_other_and_drains_in_order(db, kafka, topic):
    missing, other = topic(create=False), topic()
    emit_numbers(db, missing, 1, 60_000, keys=100)
    db.sql("SELECT outbox.emit(%s, 'passes')", [other])
    assert values(kafka.read(other, 1)) == ["passes"]
    wait_for(lambda: held(db) == [("topic does not exist", 59_999)])
    assert db.value("SELECT count(*) FROM outbox.events WHERE attempts > 0") == 1
    assert db.value("SELECT blocked FROM outbox.status") == 59_999

    kafka.create_topic(missing, partitions=3)
    for first in range(60_001, 70_000, 1000):
        emit_numbers(db, missing, first, first + 999, keys=100)
    db.drain(60)
    assert numbers_by_key(kafka.read_all(missing)) == expected_numbers(1, 70_000, keys=100)
    assert db.sql("SELECT state, pending, failed FROM outbox.status") == [("running", 0, 0)]


def test_discarding_the_failed_event_passes_the_blame_on(db, topic):
    missing = topic(create=False)
    emit_numbers(db, missing, 1, 3)
    wait_for(lambda: held(db) == [("topic does not exist", 2)])
    db.sql("SELECT outbox.discard_all(%s)", [missing])
    wait_for(lambda: held(db) == [("topic does not exist", 1)])
    assert db.value("SELECT outbox.discard_all(%s, pending => true)", [missing]) == 2
    db.drain()
    wait_for(lambda: db.value("SELECT count(*) FROM outbox.parked") == 0)


@pytest.mark.usefixtures("delivery")
def test_deleted_topic_resumes_once_it_is_back(db, kafka, topic):
    name = topic(partitions=4)
    emit_numbers(db, name, 1, 20, keys=10)
    db.drain()
    kafka.delete_topic(name)
    emit_numbers(db, name, 21, 100, keys=10)
    wait_for(lambda: held(db) == [("topic does not exist", 79)])

    kafka.create_topic(name, partitions=2)
    db.drain()
    assert numbers_by_key(kafka.read_all(name), duplicates=True) == expected_numbers(21, 100, keys=10)


@pytest.mark.usefixtures("delivery")
def test_denied_topic_resumes_once_it_is_allowed(db, lenient_kafka):
    kafka = lenient_kafka
    db.set("outbox.bootstrap_servers", kafka.bootstrap)
    denied, allowed = f"denied-{db.name}", f"allowed-{db.name}"
    kafka.create_topic(denied, partitions=3)
    kafka.create_topic(allowed)
    kafka.deny_write(denied)
    emit_numbers(db, denied, 1, 500, keys=10)
    emit_numbers(db, allowed, 1, 500, keys=10)

    wait_for(lambda: held(db) == [("Broker: Topic authorization failed", 499)])
    assert numbers_by_key(kafka.read_all(allowed), duplicates=True) == expected_numbers(1, 500, keys=10)
    assert db.value("SELECT count(*) FROM outbox.events WHERE attempts > 0") == 1

    kafka.allow_write(denied)
    db.drain()
    assert numbers_by_key(kafka.read_all(denied)) == expected_numbers(1, 500, keys=10)


def test_topic_that_the_broker_creates_on_demand(db, lenient_kafka):
    db.set("outbox.bootstrap_servers", lenient_kafka.bootstrap)
    emit_numbers(db, "on-demand", 1, 10)
    db.drain()
    assert numbers_by_key(lenient_kafka.read_all("on-demand")) == expected_numbers(1, 10)
