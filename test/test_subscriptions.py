"""Each message takes effect once, in the order of its key, whatever the handler or Kafka does."""

from contextlib import closing, suppress

import psycopg
import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from harness.subscriber import (
    RECORDER,
    produce,
    subscribe,
    wait_for_payloads,
    wait_for_rows,
    wait_for_subscription,
)
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s::text, %s)"
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
FAILURES = (
    "SELECT payload, status, attempts, error_code, last_error, blocked_count FROM outbox.inbox_failures"
)


def test_duplicates_are_dropped_and_offsets_are_mirrored(db, kafka, topic, delivery):
    name = topic()
    first = db.value(EMIT, [name, 1, "k"])
    subscribe(db, name)
    db.sql("SELECT outbox.emit(%s, 1, id => %s)", [name, first])
    db.sql(EMIT, [name, 2, "k"])
    wait_for_payloads(db, [1, 2])
    wait_for_rows(db, "SELECT state, lag FROM outbox.subscriptions", [("running", 0)])

    # The admin client's call for this crashes when a new broker answers NOT_COORDINATOR.
    group = db.value("SELECT consumer_group FROM outbox.subscriptions")
    with closing(Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": group})) as reader:

        def mirrored():
            with suppress(KafkaException):  # a new broker refuses while it loads its groups
                return reader.committed([TopicPartition(name, 0)], timeout=5)[0].offset

        wait_for(lambda: mirrored() == kafka.count(name), what="the group's offset")


def test_an_aborted_kafka_transaction_is_not_handled(db, kafka, topic):
    name = topic()
    subscribe(db, name)
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": name})
    producer.init_transactions()
    for value, end in [("1", producer.abort_transaction), ("2", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(name, value)
        producer.flush()
        end()
    wait_for_payloads(db, [2])


def test_a_handlers_events_inherit_the_context(db, kafka, topic):
    source, target = topic(), topic()
    db.sql(
        "CREATE FUNCTION pass_on(m outbox.message) RETURNS uuid LANGUAGE sql "
        f"AS $$ SELECT outbox.emit('{target}', m.payload) $$"
    )
    context = {"correlationId": "order-1", "traceparent": TRACE}
    produce(kafka, source, [{"value": "1", "headers": h} for h in (context, {}, {"traceparent": "nonsense"})])
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'pass_on')", [source])

    passed = [{k: v.decode() for k, v in r.headers() if k != "eventId"} for r in kafka.read(target, 3)]
    assert passed == [context, {}, {}]


def test_a_failure_holds_only_its_key_until_it_is_retried_or_discarded(db, topic):
    name = topic()
    subscribe(db, name, ", max_attempts => 3, paused => true")
    db.sql("INSERT INTO refused VALUES ('2'), ('5'), ('7')")
    ids = [
        db.value(EMIT, [name, n, key])
        for n, key in enumerate(["a", "b", "a", "a", "b", "a", "a", None, None])
    ]
    db.drain()
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'remember', max_attempts => 3)", [name])
    failed = [(2, "failed", 3, "23514", "refused 2", 3), (7, "failed", 3, "23514", "refused 7", 0)]
    wait_for_rows(db, FAILURES + " ORDER BY 1", failed)
    wait_for_payloads(db, [0, 1, 4, 8])
    wait_for_rows(db, "SELECT state, lag, failed, blocked FROM outbox.subscriptions", [("degraded", 0, 2, 3)])
    assert 'subscription="s"} 2\n' in db.value("SELECT outbox.metrics()")

    db.sql("DELETE FROM refused WHERE payload <> '5'")
    assert db.value("SELECT outbox.inbox_retry('s', %s)", [str(ids[2])]) == 1
    wait_for_rows(db, FAILURES + " ORDER BY 1", [(5, "failed", 3, "23514", "refused 5", 1), failed[1]])
    assert db.value("SELECT outbox.inbox_discard('s', %s)", [str(ids[5])]) == 1
    wait_for_payloads(db, [0, 1, 4, 8, 2, 3, 6])
    assert db.value("SELECT outbox.inbox_retry('s')") == 1
    wait_for_payloads(db, [0, 1, 4, 8, 2, 3, 6, 7])

    db.sql("SELECT outbox.emit(%s, 5, 'a', id => %s), outbox.emit(%s, 9, 'a')", [name, ids[5], name])
    wait_for_payloads(db, [0, 1, 4, 8, 2, 3, 6, 7, 9])
    assert db.sql("TABLE outbox.held") == []


def test_a_backlog_with_failures_goes_in_few_transactions_and_keeps_its_order(db, topic):
    name = topic(partitions=3)
    db.sql("SELECT count(outbox.emit(%s, n, (n %% 10)::text)) FROM generate_series(1, 5000) n", [name])
    db.drain()
    db.sql(RECORDER + "; INSERT INTO refused VALUES ('503'), ('1004')")
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'remember', max_attempts => 1000)", [name])
    wait_for_rows(db, "SELECT retrying, blocked FROM outbox.subscriptions", [(2, 449 + 399)])
    db.sql("DELETE FROM refused")

    wait_for_rows(db, "SELECT count(*), count(DISTINCT id) FROM seen", [(5000, 5000)])
    assert db.value("SELECT count(DISTINCT xmin::text) FROM seen") < 500
    steps = "SELECT payload::int - lag(payload::int) OVER (PARTITION BY key ORDER BY n) AS step FROM seen"
    assert db.sql(f"SELECT DISTINCT step FROM ({steps}) s WHERE step IS NOT NULL") == [(10,)]


def test_new_partitions_and_late_topics_are_picked_up(db, kafka, topic):
    early, late = topic(), topic(create=False)
    db.sql(RECORDER)
    db.sql("SELECT outbox.subscribe('s', %s, 'remember')", [[early, late]])
    wait_for_subscription(db, "error")
    assert db.value("SELECT last_error FROM outbox.subscriptions").startswith(
        f"{late}: Broker: Unknown topic"
    )

    kafka.add_partitions(early, 2)
    kafka.create_topic(late)
    produce(kafka, early, [{"value": "1", "partition": 1}])
    produce(kafka, late, [{"value": "1"}])
    wait_for_payloads(db, [1, 1])
    wait_for_subscription(db, "running")


def test_an_offset_that_kafka_has_dropped_is_an_error_until_a_seek(db, kafka, topic):
    name = topic()
    subscribe(db, name)
    produce(kafka, name, [{"value": "0"}])
    wait_for_payloads(db, [0])
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'remember', paused => true)", [name])
    produce(kafka, name, [{"value": str(n)} for n in (1, 2, 3)])
    [deletion] = kafka.admin.delete_records([TopicPartition(name, 0, 3)]).values()
    deletion.result()
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'remember')", [name])

    error = f"{name} partition 0: Kafka no longer has offset 1; choose another with outbox.seek()"
    wait_for_rows(db, "SELECT state, last_error FROM outbox.subscriptions", [("error", error)])
    assert db.value("SELECT count(*) FROM seen") == 1
    db.sql("SELECT outbox.seek('s', %s, 0)", [name])
    wait_for_payloads(db, [0, 3])
    wait_for_subscription(db, "running")


def test_a_dropped_handler_stops_its_subscription_and_loses_nothing(db, kafka, topic):
    name = topic()
    subscribe(db, name)
    db.sql("ALTER FUNCTION remember RENAME TO gone")
    produce(kafka, name, [{"value": "1"}])
    error = "function public.remember(outbox.message) does not exist"
    wait_for_rows(db, "SELECT state, lag, last_error FROM outbox.subscriptions", [("error", 1, error)])
    db.sql("ALTER FUNCTION gone RENAME TO remember")
    wait_for_payloads(db, [1])


def test_bad_arguments_are_errors(db):
    subscribe(db, "t", ", paused => true")
    for call, sqlstate in [
        ("subscribe(NULL, '{t}', 'remember')", "22004"),
        ("subscribe('a b', '{t}', 'remember')", "42602"),
        ("subscribe('x', '{}', 'remember')", "22023"),
        ("subscribe('x', '{NULL}', 'remember')", "22004"),
        ("subscribe('x', '{t.*}', 'remember')", "42602"),
        ("subscribe('x', '{t}', 'now')", "42P13"),
        ("subscribe('x', '{t}', 'remember', timeout => '0')", "22023"),
        ("subscribe('x', '{t}', 'remember', max_attempts => 0)", "22023"),
        ("subscribe('x', '{t}', 'remember', avro => NULL)", "22004"),
        ("unsubscribe('x')", "42704"),
        ("seek('s', 'other', 0)", "22023"),
        ("seek('s', 't', -1)", "22023"),
        ("inbox_discard('s', NULL)", "22004"),
    ]:
        with pytest.raises(psycopg.Error) as error:
            db.sql(f"SELECT outbox.{call}")
        assert error.value.sqlstate == sqlstate, call
