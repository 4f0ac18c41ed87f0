"""Trouble with brokers spends no attempt, and ends by itself."""

import pytest
from confluent_kafka import KafkaError

from harness.kafka import Kafka
from harness.lanes import emit_numbers, expected_numbers, numbers_by_key, values
from harness.mock import MockKafka
from harness.waiting import wait_for


@pytest.fixture(scope="module")
def three_brokers():
    with Kafka(nodes=3) as brokers:
        yield brokers


def log_lines(db, text):
    oid = db.value("SELECT oid FROM pg_database WHERE datname = current_database()")
    return [line for line in db.cluster.log().splitlines() if f"database {oid} {text}" in line]


def no_attempt_was_spent(db):
    return db.value("SELECT max(attempts) FROM outbox.events") == 0


def test_outage_opens_and_closes_the_circuit_once(db, three_brokers):
    kafka = three_brokers
    db.set("outbox.bootstrap_servers", kafka.bootstrap)
    db.set("outbox.max_attempts", 1)
    kafka.create_topic("outage", partitions=3)
    emit_numbers(db, "outage", 1, 100, keys=10)
    db.drain()

    kafka.freeze()
    try:
        emit_numbers(db, "outage", 101, 200, keys=10)
        db.wait_for_state("broker_unavailable")
        emit_numbers(db, "outage", 201, 50_000, keys=10)
        wait_for(lambda: log_lines(db, "has 49900 events waiting"))
        assert db.sql("SELECT pending, failed FROM outbox.status") == [(49_900, 0)]
    finally:
        kafka.thaw()
    db.drain(60)

    assert numbers_by_key(kafka.read_all("outage"), duplicates=True) == expected_numbers(1, 50_000, keys=10)
    assert no_attempt_was_spent(db)
    assert len(log_lines(db, "cannot reach Kafka")) == len(log_lines(db, "reaches Kafka again")) == 1


@pytest.mark.usefixtures("delivery")
def test_partition_below_its_minimum_replicas_holds_up_no_other(db, three_brokers):
    kafka = three_brokers
    db.set("outbox.bootstrap_servers", kafka.bootstrap)
    name = f"replicas-{db.name}"
    kafka.create_topic(name, replicas=[[1, 2], [1, 3]], min_insync_replicas=2)
    emit = (
        f"SELECT count(outbox.emit('{name}', n::text || repeat(' ', 500), (n %% 2)::text,"
        " partition => n %% 2)) FROM generate_series(%s::integer, %s) n"
    )
    db.sql(emit, [1, 10])
    db.drain()

    kafka.stop(3)
    try:
        # Several windows' worth.
        db.sql(emit, [11, 60_000])
        wait_for(lambda: db.value("SELECT pending FROM outbox.status") == 29_995, timeout=60)
        healthy = numbers_by_key(kafka.read_all(name, [0]), duplicates=True)
        assert healthy == {0: expected_numbers(1, 60_000, keys=2)[0]}
        assert db.value("SELECT ok FROM outbox.check() WHERE name = 'partitions'") is False
    finally:
        kafka.start(3)
    db.drain(60)

    assert numbers_by_key(kafka.read_all(name), duplicates=True) == expected_numbers(1, 60_000, keys=2)
    assert no_attempt_was_spent(db)
    assert db.value("SELECT ok FROM outbox.check() WHERE name = 'partitions'") is True


def test_crash_beside_a_sick_partition_leaves_exactly_once_publishing(own_db, three_brokers):
    db, kafka = own_db, three_brokers
    db.set("outbox.bootstrap_servers", kafka.bootstrap)
    db.set("outbox.delivery", "exactly_once")
    kafka.create_topic("sick", replicas=[[1, 2], [1, 3]], min_insync_replicas=2)
    emit = "SELECT outbox.emit('sick', %s::text, partition => %s)"
    db.sql(emit, ["first", 0])
    db.drain()
    # Keeps the cursor from being saved, and so the next transaction's intent from being cleared.
    db.connect().execute("BEGIN; SELECT FROM outbox.topic_totals FOR UPDATE")
    db.sql(emit, ["committed", 0])
    kafka.read("sick", 2, partitions=[0])

    kafka.stop(3)
    try:
        db.sql(emit, ["waits", 1])
        wait_for(lambda: "takes no writes" in db.cluster.log())
        db.cluster.crash_expected = True
        db.cluster.restart("immediate")
        db.close()
        db.sql(emit, ["later", 0])
        assert values(kafka.read("sick", 3, 90, [0])) == ["first", "committed", "later"]
    finally:
        kafka.start(3)
    db.drain(60)
    assert values(kafka.read_all("sick", [1])) == ["waits"]


def test_discarded_event_stays_out_after_an_outage(db):
    with MockKafka() as mock:
        db.set("outbox.bootstrap_servers", mock.bootstrap)
        db.sql("SELECT outbox.emit('t', 'before', key => 'k')")
        db.drain()
        mock.stop()
        db.wait_for_state("broker_unavailable")
        unwanted = db.value("SELECT outbox.emit('t', 'unwanted', key => 'k')")
        db.sql("SELECT outbox.emit('t', 'after', key => 'k')")
        db.sql("SELECT outbox.discard(%s)", [unwanted])
        mock.start()
        db.drain()
    assert db.value("SELECT published FROM outbox.status") == 2
    assert db.value("SELECT status FROM outbox.events WHERE id = %s", [unwanted]) == "discarded"


@pytest.mark.parametrize(
    "error",
    ["OUT_OF_ORDER_SEQUENCE_NUMBER", "UNKNOWN_PRODUCER_ID", "INVALID_PRODUCER_EPOCH", "NOT_ENOUGH_REPLICAS"],
)
def test_error_of_the_producer_is_no_fault_of_the_event(db, error):
    with MockKafka() as mock:
        db.set("outbox.bootstrap_servers", mock.bootstrap)
        db.set("outbox.max_attempts", 1)
        emit_numbers(db, "t", 1, 1)
        db.drain()
        mock.push_produce_errors(*[getattr(KafkaError, error)] * 3)
        emit_numbers(db, "t", 2, 2)
        db.drain()
    assert db.sql("SELECT status, attempts FROM outbox.events") == [("published", 0)] * 2
