"""With a large backlog the views stay right, and read only a small part of it."""

import uuid

import pytest

from harness.lanes import SMALL_LIMIT, TOO_LARGE
from harness.waiting import wait_for

EVENTS = 60_000
FILL = "SELECT count(outbox.emit(%s, 'x', key => %s)) FROM generate_series(1, %s)"
ROWS_READ = """
    SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables
    WHERE relid IN (SELECT relid FROM pg_partition_tree('outbox.log') WHERE isleaf)"""
COUNTED = """
    SELECT topic, count(*), sum(size) FROM outbox.events
    WHERE status IN ('pending', 'retrying', 'blocked') GROUP BY topic ORDER BY topic"""
STATS = "SELECT topic, pending, pending_bytes FROM outbox.topic_stats WHERE pending > 0 ORDER BY topic"


def rows_read_by(db, query):
    with db.connect() as session, session.transaction():
        session.execute("SET max_parallel_workers_per_gather = 0")
        session.execute(query)
        return session.execute(ROWS_READ).fetchone()[0]


@pytest.fixture
def paused(db):
    db.sql("SELECT outbox.pause()")
    db.sql(FILL, ["rare", "k", 1])
    db.sql(FILL, ["common", "k", EVENTS])
    db.sql("ANALYZE")
    return db


def test_topic_stats_is_exact_and_cheap_behind_a_pause(paused):
    db = paused
    for change in ("SELECT outbox.emit('late', 'x')", "SELECT outbox.discard_all('rare', pending => true)"):
        wait_for(lambda: rows_read_by(db, STATS) < EVENTS / 5, what="a tally")
        assert db.sql(STATS) == db.sql(COUNTED)
        db.sql(change)
        assert db.sql(STATS) == db.sql(COUNTED)
    assert [topic for topic, *_ in db.sql(STATS)] == ["common", "late"]
    db.sql("SELECT outbox.reset()")
    assert db.sql(STATS) == []


def test_the_first_pending_events_need_no_scan(paused):
    first = "SELECT topic FROM outbox.pending_events ORDER BY position LIMIT 2"
    assert paused.sql(first) == [("rare",), ("common",)]
    assert rows_read_by(paused, first) < 100


def test_find(paused):
    db = paused
    made = db.value("SELECT outbox.emit('made', 'x')")
    others = [
        uuid.uuid4(),
        uuid.UUID("ffffffff-ffff-7fff-8fff-ffffffffffff"),
        uuid.UUID(int=made.int + 2**100),
    ]
    for given in others:
        assert db.sql("SELECT FROM outbox.find(%s)", [given]) == []
        db.sql("SELECT outbox.emit('given', 'x', id => %s)", [given])
        assert db.sql("SELECT topic FROM outbox.find(%s)", [given]) == [("given",)]
    db.sql("SELECT outbox.emit('copy', 'x', id => %s)", [made])
    assert db.sql("SELECT topic FROM outbox.find(%s)", [made]) == [("made",)]
    assert rows_read_by(db, f"SELECT FROM outbox.find('{made}')") < 100


def test_find_shows_a_role_only_its_topics(db, login):
    hidden = db.value("SELECT outbox.emit('hidden', 'x')")
    shown = db.value("SELECT outbox.emit('shown', 'x')")
    session = login(monitor=["shown"])
    find = "SELECT topic, payload FROM outbox.find(%s)"
    assert session.execute(find, [hidden]).fetchall() == []
    assert session.execute(find, [shown]).fetchall() == [("shown", None)]


def test_an_index_of_the_user_is_kept_and_used(paused):
    paused.sql("CREATE INDEX ON outbox.log (correlation_id) WHERE correlation_id IS NOT NULL")
    paused.sql("SELECT outbox.emit('traced', 'x', correlation_id => 'c')")
    query = "SELECT topic FROM outbox.events WHERE correlation_id = 'c'"
    assert paused.sql(query) == [("traced",)]
    assert rows_read_by(paused, query) < 100


@pytest.mark.parametrize(
    ("lengths", "shown"),
    [([20_000, 999, 0], [20_000, 999, 0]), ([1000, 3], [1000, 3]), ([15_000, 5000, 7], [10_000, 10_000, 7])],
)
def test_blocked_count_of_long_lanes(db, topic, lengths, shown):
    name = topic(**SMALL_LIMIT)
    for key in range(len(lengths)):
        db.sql("SELECT outbox.emit(%s, %s::text, %s, max_attempts => 1)", [name, TOO_LARGE, str(key)])
    wait_for(lambda: db.value("SELECT failed FROM outbox.status") == len(lengths))
    for key, length in enumerate(lengths):
        db.sql(FILL, [name, str(key), length])
    wait_for(lambda: db.value("SELECT blocked FROM outbox.status") == sum(lengths))
    query = "SELECT blocked_count FROM outbox.failed_events ORDER BY position"
    assert [count for (count,) in db.sql(query)] == shown
    assert rows_read_by(db, query) < 10_000
    assert db.sql(STATS) == db.sql(COUNTED)
    assert rows_read_by(db, "TABLE outbox.topic_stats") < 10_000


def test_failed_events_is_linear_in_failed_and_discarded_rows(db):
    park = """
        INSERT INTO outbox.parked
            (position, created_at, origin, segment, format, size, id, topic, state, lane)
        SELECT n, now(), outbox._origin(), -2, 'b', 0, gen_random_uuid(), 't', %s, coalesce(%s, n)
        FROM generate_series(%s::integer, %s) n"""
    with db.connect() as session, session.transaction(force_rollback=True):
        session.execute(park, ["blocked", 1, 2, 20_000])
        session.execute("ANALYZE outbox.parked")
        session.execute(park, ["failed", 1, 1, 1])
        session.execute(park, ["failed", None, 20_001, 23_000])
        session.execute(park, ["discarded", 2, 23_001, 26_000])
        (before,) = session.execute(ROWS_READ).fetchone()
        assert len(session.execute("SELECT blocked_count FROM outbox.failed_events").fetchall()) == 3001
        assert session.execute(ROWS_READ).fetchone()[0] - before < 100_000


def test_views_are_not_compiled(db):
    db.sql("SET jit_above_cost = 0")
    plans = [
        db.value(f"EXPLAIN (FORMAT json) TABLE {name}")[0] for name in ("pg_tables", "outbox.topic_stats")
    ]
    assert ["JIT" in plan for plan in plans] == [db.value("SELECT pg_jit_available()"), False]
