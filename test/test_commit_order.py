"""Events come out in the order of commits, and an open transaction holds up nobody."""

import json
from concurrent.futures import ThreadPoolExecutor

from psycopg import IsolationLevel

from harness.records import texts

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def in_parallel(work, sessions):
    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(work, range(len(sessions)), sessions))


def test_a_late_commit_is_not_skipped_and_delays_nobody(db, kafka, topic):
    name = topic()
    slow = db.connect()
    with slow.transaction():
        slow.execute("SELECT pg_current_xact_id()")
        slow.execute(EMIT, [name, "emitted first"])
        db.sql(EMIT, [name, "committed first"])
        db.drain()
        assert texts(kafka.read_all(name)) == ["committed first"]

    assert texts(kafka.read(name, 2)) == ["committed first", "emitted first"]


def test_writers_that_emit_before_taking_a_row_lock_come_out_in_commit_order(db, kafka, topic):
    name, writers, rounds = topic(), 16, 40
    db.sql("CREATE TABLE account AS SELECT 0 AS version")
    by_version = {}

    def write(writer, session):
        for turn in range(rounds):
            events = [f"{writer}.{turn}.{part}" for part in "ab"]
            with session.transaction():
                for event in events:
                    session.execute(EMIT, [name, event])
                [(version,)] = session.execute("UPDATE account SET version = version + 1 RETURNING version")
            by_version[version] = events

    in_parallel(write, [db.connect() for _ in range(writers)])
    db.drain()

    assert len(by_version) == writers * rounds
    assert texts(kafka.read_all(name)) == [event for v in sorted(by_version) for event in by_version[v]]


def test_no_event_is_skipped_among_overlapping_commits(db, kafka, topic):
    """Large commits stay in progress while small ones with later tickets finish."""
    name, rounds = topic(partitions=3), 25
    sizes = [1, 1, 1, 2, 30, 800]

    def write(writer, session):
        for turn in range(rounds):
            first = turn * sizes[writer]
            session.execute(
                "SELECT count(outbox.emit(%s, n, %s)) FROM generate_series(%s::int, %s::int) n",
                [name, str(writer), first, first + sizes[writer] - 1],
            )

    in_parallel(write, [db.connect() for _ in sizes])
    db.drain()

    lanes = [[] for _ in sizes]
    for record in kafka.scan(name):
        lanes[int(record.key())].append(json.loads(record.value()))
    assert lanes == [list(range(rounds * size)) for size in sizes]


def test_serializable_emitters_get_no_serialization_failure(db, kafka, topic):
    name, writers, rounds = topic(), 8, 50
    db.set("outbox.retention", "1s")  # so that the relay changes its tables meanwhile
    db.sql("CREATE TABLE orders (event uuid)")

    def write(writer, session):
        session.isolation_level = IsolationLevel.SERIALIZABLE
        for turn in range(rounds):
            with session.transaction():
                session.execute(f"INSERT INTO orders {EMIT}", [name, f"{writer}.{turn}"])
                own_locks = (
                    "SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND pid = pg_backend_pid()"
                )
                assert session.execute(own_locks).fetchone() == (0,)

    in_parallel(write, [db.connect() for _ in range(writers)])
    db.drain()

    assert len(set(texts(kafka.read_all(name)))) == writers * rounds


def test_a_held_snapshot_and_locked_rows_hold_nothing_up(db, kafka, topic):
    name = topic()
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "locked"])
    holder = db.connect()
    holder.isolation_level = IsolationLevel.REPEATABLE_READ
    with holder.transaction():
        assert len(holder.execute("SELECT FROM outbox.log FOR UPDATE").fetchall()) == 1
        db.sql("SELECT outbox.resume()")
        db.sql(EMIT, [name, "later"])
        db.drain()
        assert texts(kafka.read_all(name)) == ["locked", "later"]
