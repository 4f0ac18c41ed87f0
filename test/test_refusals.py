"""An event that Kafka refuses holds up its own lane, and nothing else."""

import pytest

from harness.lanes import SMALL_LIMIT, TOO_LARGE, emit_numbers, expected_numbers, numbers_by_key, values
from harness.waiting import wait_for


def failed(db, count=1):
    query = "SELECT id, attempts, blocked_count, last_error FROM outbox.failed_events ORDER BY position"
    return wait_for(lambda: len(rows := db.sql(query)) == count and rows, what=f"{count} failed events")


def attempts_of_others(db, *ids):
    return db.value("SELECT coalesce(sum(attempts), 0) FROM outbox.events WHERE id <> ALL (%s)", [list(ids)])


@pytest.mark.parametrize("warm", [False, True], ids=["first record of the producer", "later record"])
@pytest.mark.usefixtures("delivery")
def test_lane_waits_behind_a_refused_event(db, kafka, topic, warm):
    name = topic(**SMALL_LIMIT)
    before = ["warm"] * warm
    for value in before:
        db.sql("SELECT outbox.emit(%s, %s::text, key => 'a')", [name, value])
        db.drain()
    events = [(TOO_LARGE, "a"), ("b1", "b"), ("a2", "a"), ("c1", "c"), ("a3", "a"), ("b2", "b")]
    with db.connect() as session, session.transaction():
        bad, *_ = [
            session.execute("SELECT outbox.emit(%s, %s::text, %s)", [name, *e]).fetchone()[0] for e in events
        ]

    assert failed(db) == [(bad, 5, 2, "Broker: Message size too large")]
    assert values(kafka.read_all(name)) == [*before, "b1", "c1", "b2"]
    assert attempts_of_others(db, bad) == 0
    wait_for(
        lambda: db.sql("SELECT state, failed, blocked, pending FROM outbox.status") == [("degraded", 1, 2, 2)]
    )

    db.sql("SELECT outbox.retry(%s, 'a1')", [bad])
    db.drain()
    assert values(kafka.read_all(name)) == [*before, "b1", "c1", "b2", "a1", "a2", "a3"]
    assert db.sql("SELECT DISTINCT status FROM outbox.events") == [("published",)]
    assert db.sql("SELECT state, failed, blocked, pending FROM outbox.status") == [("running", 0, 0, 0)]


@pytest.mark.usefixtures("delivery")
def test_refusal_in_the_middle_of_a_hot_key(db, kafka, topic):
    name = topic(max_message_bytes=100_000)
    emit_numbers(db, name, 1, 100)
    db.drain()
    db.sql(
        "SELECT count(outbox.emit(%s, CASE n WHEN 10000 THEN repeat('x', 200000) ELSE n::text END, '0'))"
        " FROM generate_series(101, 20000) n",
        [name],
    )
    emit_numbers(db, name, 20001, 25000)

    [(bad, *_)] = failed(db)
    wait_for(lambda: failed(db)[0][2] == 15000, what="the lane to be parked")
    assert numbers_by_key(kafka.read_all(name), duplicates=True) == expected_numbers(1, 9999)
    assert attempts_of_others(db, bad) == 0

    db.sql("SELECT outbox.retry(%s, '10000')", [bad])
    emit_numbers(db, name, 25001, 26000)
    db.drain()
    assert numbers_by_key(kafka.read_all(name), duplicates=True) == expected_numbers(1, 26000)


@pytest.mark.usefixtures("delivery")
def test_keyless_record_on_a_compacted_topic_fails_alone(db, kafka, topic):
    name = topic(cleanup_policy="compact")
    with db.connect() as session, session.transaction():
        emit = (
            "SELECT outbox.emit(%s, n::text, key => (n %% 7)::text) FROM generate_series(%s::integer, %s) n"
        )
        session.execute(emit, [name, 1, 300])
        [bad] = session.execute("SELECT outbox.emit(%s, 'no key')", [name]).fetchone()
        session.execute(emit, [name, 301, 600])

    assert failed(db) == [(bad, 5, 0, "Broker: Broker failed to validate record")]
    assert numbers_by_key(kafka.read(name, 600)) == expected_numbers(1, 600, keys=7)
    assert attempts_of_others(db, bad) == 0


def test_partition_that_does_not_exist(db, kafka, topic):
    name = topic(partitions=2)
    emit = "SELECT outbox.emit(%s, %s::text, partition => %s)"
    bad = db.value(emit, [name, "first", 2])
    db.sql(emit, [name, "second", 2])
    db.sql(emit, [name, "other", 1])

    assert failed(db) == [(bad, 5, 1, "partition 2 does not exist; the topic has 2")]
    assert values(kafka.read_all(name)) == ["other"]

    kafka.add_partitions(name, 3)
    assert db.value("SELECT outbox.retry_all(%s)", [name]) == 1
    db.drain()
    assert values(kafka.read_all(name, [2])) == ["first", "second"]


@pytest.mark.usefixtures("delivery")
def test_limit_below_the_batch_size_spends_no_attempt(db, kafka, topic):
    name = topic(partitions=2, max_message_bytes=16_000)
    emit_numbers(db, name, 1, 30_000, keys=50, padding=200)
    db.drain()
    assert numbers_by_key(kafka.read_all(name), duplicates=True) == expected_numbers(1, 30_000, keys=50)
    assert db.value("SELECT max(attempts) FROM outbox.events") == 0


def test_max_attempts_of_the_event_beats_the_topic_and_the_setting(db, topic):
    plain, configured = topic(**SMALL_LIMIT), topic(**SMALL_LIMIT)
    db.set("outbox.max_attempts", 2)
    db.sql("SELECT outbox.configure_topic('topic-*', on_failure => 'block')")
    db.sql("SELECT outbox.configure_topic(%s, max_attempts => 3)", [configured])
    for name, most in [(plain, None), (configured, None), (configured, 1)]:
        db.sql("SELECT outbox.emit(%s, %s::text, max_attempts => %s)", [name, TOO_LARGE, most])
    assert [attempts for _, attempts, *_ in failed(db, 3)] == [2, 3, 1]


def test_backoff_has_jitter(db, topic):
    name = topic(**SMALL_LIMIT)
    db.set("outbox.retry_backoff", "1h")
    db.set("outbox.retry_backoff_max", "16h")
    db.sql("SELECT outbox.emit(%s, %s::text) FROM generate_series(1, 20)", [name, TOO_LARGE])
    query = (
        "SELECT extract(epoch FROM next_attempt_at - created_at) / 3600 FROM outbox.pending_events"
        " WHERE status = 'retrying' AND attempts = 1"
    )
    wait_for(lambda: len(db.sql(query)) == 20)
    hours = [float(row[0]) for row in db.sql(query)]
    assert 0.8 <= min(hours) < max(hours) - 0.05 < 1.21


def test_backoff_doubles_up_to_its_limit(db, topic):
    name = topic(**SMALL_LIMIT)
    db.set("outbox.retry_backoff", "1h")
    db.set("outbox.retry_backoff_max", "5h")
    db.sql("SELECT outbox.emit(%s, %s::text)", [name, TOO_LARGE])
    query = "SELECT extract(epoch FROM next_attempt_at - changed_at) FROM outbox.parked WHERE attempts = %s"
    for attempt, hours in enumerate([1, 2, 4, 5], 1):
        assert 0.8 <= wait_for(lambda n=attempt: db.value(query, [n])) / 3600 / hours <= 1.2
        # Stands in for the wait. retry_all() on another topic only has the relay look again.
        db.sql("UPDATE outbox.parked SET next_attempt_at = now()")
        db.sql("SELECT outbox.retry_all('another')")
    assert failed(db)[0][1] == 5


def test_skip_lets_the_lane_go_on(db, kafka, topic):
    name = topic(**SMALL_LIMIT)
    db.sql("SELECT outbox.configure_topic(%s, on_failure => 'skip')", [name])
    for value in ["one", TOO_LARGE, "three"]:
        db.sql("SELECT outbox.emit(%s, %s::text, key => 'a')", [name, value])
    [(bad, _, blocked, _)] = failed(db)
    assert blocked == 0
    assert values(kafka.read(name, 2)) == ["one", "three"]

    db.sql("SELECT outbox.retry(%s, 'two')", [bad])
    assert values(kafka.read(name, 3)) == ["one", "three", "two"]


def test_blocked_lane_survives_a_new_relay(db, kafka, topic):
    name = topic(**SMALL_LIMIT)
    for value in [TOO_LARGE, "two"]:
        db.sql("SELECT outbox.emit(%s, %s::text, key => 'a')", [name, value])
    [(bad, *_)] = failed(db)
    db.sql("SELECT pg_terminate_backend(pid, 10000) FROM outbox.status")
    db.sql("SELECT outbox.emit(%s, 'three', key => 'a')", [name])
    wait_for(lambda: failed(db)[0][2] == 2)
    assert kafka.count(name) == 0

    db.sql("SELECT outbox.discard(%s)", [bad])
    assert values(kafka.read(name, 2)) == ["two", "three"]


def test_locked_row_holds_up_no_other_lane(db, kafka, topic):
    name = topic(**SMALL_LIMIT)
    db.sql("SELECT outbox.pause()")
    for key in "ab":
        db.sql("SELECT outbox.emit(%s, %s::text, key => %s)", [name, TOO_LARGE, key])
    db.sql("SELECT outbox.emit(%s, 'a2', key => 'a'), outbox.emit(%s, 'c1', key => 'c')", [name, name])
    with db.connect() as session, session.transaction():
        session.execute("SELECT FROM outbox.log WHERE key = 'a' FOR UPDATE")
        db.sql("SELECT outbox.resume()")
        failed(db, 1)
        db.sql("SELECT outbox.emit(%s, 'a3', key => 'a'), outbox.emit(%s, 'c2', key => 'c')", [name, name])
        assert values(kafka.read(name, 2)) == ["c1", "c2"]
    failed(db, 2)
    assert db.value("SELECT outbox.discard_all(%s)", [name]) == 2
    db.drain()
    assert values(kafka.read_all(name)) == ["c1", "c2", "a2", "a3"]


@pytest.mark.usefixtures("delivery")
def test_refusals_amid_a_backlog_stall_no_partition(db, kafka, topic):
    name = topic(partitions=4, max_message_bytes=100_000)
    db.sql(
        "SELECT count(outbox.emit(%s, n || repeat(' ', CASE n %% 20000 WHEN 0 THEN 200000 ELSE 200 END),"
        " key => n::text, max_attempts => 1)) FROM generate_series(1, 70000) n",
        [name],
    )
    failed(db, 3)
    wait_for(lambda: db.value("SELECT pending FROM outbox.status") == 0)
    assert len(set(values(kafka.scan(name)))) == 69_997
    assert f'topic "{name}" takes no writes' not in db.cluster.log()
