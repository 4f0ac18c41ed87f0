"""What the operator's functions do to events that Kafka has, or has refused."""

import pytest

from harness.lanes import SMALL_LIMIT, TOO_LARGE, values
from harness.waiting import wait_for


@pytest.fixture
def stuck(db, topic):
    """A topic, and the id of a failed event on key `a` with `second` behind it."""
    name = topic(**SMALL_LIMIT)
    bad = db.value("SELECT outbox.emit(%s, %s::text, key => 'a', max_attempts => 1)", [name, TOO_LARGE])
    db.sql("SELECT outbox.emit(%s, 'second', key => 'a')", [name])
    wait_for(lambda: db.value("SELECT blocked_count FROM outbox.failed_events") == 1)
    return name, bad


def test_retry_after_the_topic_is_mended(db, kafka, stuck):
    name, bad = stuck
    kafka.alter_topic(name, max_message_bytes=100_000)
    db.sql("SELECT outbox.retry(%s)", [bad])
    db.drain()
    records = kafka.read_all(name)
    assert values(records) == [TOO_LARGE, "second"]
    assert dict(records[0].headers())["eventId"] == str(bad).encode()


def test_retry_that_is_refused_again_keeps_the_lane_waiting(db, kafka, stuck):
    name, bad = stuck
    failed_at = db.value("SELECT failed_at FROM outbox.failed_events")
    db.sql("SELECT outbox.retry(%s)", [bad])
    wait_for(
        lambda: db.value("SELECT blocked_count FROM outbox.failed_events WHERE failed_at > %s", [failed_at])
    )
    assert kafka.count(name) == 0


def test_retry_to_another_topic_keeps_the_id_and_frees_the_lane(db, kafka, topic, stuck):
    name, bad = stuck
    roomy = topic()
    db.sql("SELECT outbox.retry(%s, topic => %s)", [bad, roomy])
    db.drain()
    [moved] = kafka.read_all(roomy)
    assert (moved.value().decode(), dict(moved.headers())["eventId"].decode()) == (TOO_LARGE, str(bad))
    assert values(kafka.read_all(name)) == ["second"]
    assert db.sql("SELECT topic, status FROM outbox.events WHERE id = %s", [bad]) == [(roomy, "published")]


def test_rolled_back_discard_changes_nothing(db, kafka, topic, stuck):
    name, bad = stuck
    with db.connect() as session, session.transaction(force_rollback=True):
        session.execute("SELECT outbox.discard(%s)", [bad])
    later = db.value("SELECT outbox.emit(%s, 'later', key => 'b')", [name])
    assert db.value("SELECT outbox.wait(id => %s)", [later])
    assert values(kafka.read_all(name)) == ["later"]


def test_discard_keeps_the_event_and_its_reason(db, kafka, stuck):
    name, bad = stuck
    db.sql("SELECT outbox.discard(%s, 'ticket 7')", [bad])
    db.drain()
    assert values(kafka.read_all(name)) == ["second"]
    assert db.sql("SELECT status, last_error FROM outbox.events WHERE id = %s", [bad]) == [
        ("discarded", "ticket 7")
    ]


def test_discarding_a_blocked_event_lets_nothing_overtake(db, kafka, stuck):
    name, bad = stuck
    db.sql("SELECT outbox.emit(%s, 'third', key => 'a')", [name])
    wait_for(lambda: db.value("SELECT blocked_count FROM outbox.failed_events") == 2)
    db.sql("SELECT outbox.discard(id) FROM outbox.pending_events WHERE payload = '\"second\"'")
    wait_for(
        lambda: db.value("SELECT count(*) FROM outbox.parked WHERE state IN ('ready', 'discarded')") == 0
    )
    db.sql("SELECT outbox.retry(%s, 'first')", [bad])
    db.drain()
    assert values(kafka.read_all(name)) == ["first", "third"]


def test_erase_removes_sent_and_unsent_copies_of_one_key(db, kafka, stuck):
    name, _ = stuck
    db.sql("SELECT outbox.emit(%s, 'sent', key => 'b'), outbox.emit(%s, 'kept', key => 'c')", [name, name])
    kafka.read(name, 2)
    assert db.sql("SELECT outbox.erase(%s, 'a'), outbox.erase(%s, 'b')", [name, name]) == [(2, 1)]
    db.sql("SELECT outbox.emit(%s, 'new', key => 'a')", [name])
    db.drain()
    assert values(kafka.read_all(name)) == ["sent", "kept", "new"]
    assert db.sql("SELECT key FROM outbox.log ORDER BY position") == [("c",), ("a",)]
    assert db.sql("SELECT pending, failed, blocked FROM outbox.status") == [(0, 0, 0)]


def test_reset_drops_events_and_keeps_working(db, kafka, stuck):
    name, _ = stuck
    db.sql("SELECT outbox.configure_topic(%s, max_attempts => 2)", [name])
    db.sql("SELECT outbox.reset()")
    assert db.value("SELECT count(*) FROM outbox.events") == 0
    db.sql("SELECT outbox.emit(%s, 'new', key => 'a')", [name])
    db.drain()
    assert values(kafka.read_all(name)) == ["new"]
    assert db.value("SELECT max_attempts FROM outbox.topic_options") == 2


def test_replay_keeps_ids_and_marks_the_copies(db, kafka, topic):
    name = topic()
    start = db.value("SELECT now()")
    for key in "aba":
        db.sql("SELECT outbox.emit(%s, clock_timestamp()::text, key => %s)", [name, key])
    db.drain()
    assert db.value("SELECT outbox.replay(%s, %s, key => 'a')", [name, start]) == 2
    db.drain()

    records = [(record.value(), dict(record.headers())) for record in kafka.read_all(name)]
    assert records[3:] == [(value, headers | {"replayed": b"true"}) for value, headers in records[0:3:2]]


def test_replay_includes_an_event_that_passed_a_replayed_header_on(db, kafka, topic):
    name = topic()
    db.sql("""SELECT outbox.emit(%s, 'x', headers => '{"replayed": "true"}')""", [name])
    for _ in range(2):
        db.drain()
        assert db.value("SELECT outbox.replay(%s, '-infinity')", [name]) == 1
    db.drain()
    assert values(kafka.read_all(name)) == ["x"] * 3
