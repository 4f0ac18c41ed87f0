"""A prepared transaction's events wait for COMMIT PREPARED, and nobody waits for them."""

import psycopg
import pytest

from harness.records import texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def prepare(db, name, gid, *payloads):
    db.sql("BEGIN")
    for payload in payloads:
        db.sql(EMIT, [name, payload])
    db.sql(f"PREPARE TRANSACTION '{gid}'")


def test_events_go_out_at_commit_prepared_although_the_cursor_has_passed(db, kafka, topic):
    name = topic()
    prepare(db, name, "kept", "one", "two")
    prepare(db, name, "dropped", "never")
    db.sql(EMIT, [name, "overtakes"])
    db.drain()
    assert texts(kafka.read_all(name)) == ["overtakes"]

    db.sql("ROLLBACK PREPARED 'dropped'")
    db.sql("COMMIT PREPARED 'kept'")
    assert texts(kafka.read(name, 3)) == ["overtakes", "one", "two"]
    db.drain()
    assert kafka.count(name) == 3
    assert db.sql("SELECT status, count(*) FROM outbox.events GROUP BY 1") == [("published", 3)]
    assert db.sql("SELECT pending, published FROM outbox.status") == [(0, 3)]


def test_the_status_counts_an_event_as_soon_as_it_is_published(db, topic):
    name = topic()
    for count in range(1, 6):
        prepare(db, name, "one", "x")
        db.sql("COMMIT PREPARED 'one'")
        wait_for(lambda: not db.sql("TABLE outbox.pending_events"))
        assert db.sql("SELECT pending, published FROM outbox.status") == [(0, count)]


@pytest.mark.parametrize("backlog", [False, True])
def test_prepared_and_plain_commits_keep_their_order(db, kafka, topic, backlog):
    name = topic()
    if backlog:
        db.sql("SELECT outbox.pause()")
    for n in range(0, 100, 2):
        prepare(db, name, "turn", str(n))
        db.sql("COMMIT PREPARED 'turn'")
        db.sql(EMIT, [name, str(n + 1)])
    if backlog:
        db.sql("SELECT outbox.resume()")
    db.drain()

    assert texts(kafka.read_all(name)) == [str(n) for n in range(100)]


def test_a_prepared_transaction_that_spilled_survives_a_crash(own_db, kafka, topic):
    db, name = own_db, topic()
    payloads = [str(n) * 900_000 for n in range(6)]
    prepare(db, name, "survivor", *payloads)
    db.close()
    db.cluster.restart("immediate")
    db.sql(EMIT, [name, "overtakes"])
    db.drain()
    db.sql("COMMIT PREPARED 'survivor'")
    db.drain()

    assert texts(kafka.read_all(name)) == ["overtakes", *payloads]


def test_an_operators_change_cannot_be_prepared(db):
    db.sql("BEGIN")
    db.sql("SELECT outbox.pause()")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot PREPARE"):
        db.sql("PREPARE TRANSACTION 'pause'")

    assert db.value("SELECT state FROM outbox.status") != "paused"
