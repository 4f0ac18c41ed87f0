"""A large commit adds its index entries a leaf at a time, and must leave the index as the server would."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.database import Database
from harness.postgres import Cluster
from harness.waiting import wait_for

EMIT = "SELECT count(outbox.emit('t', n, n::text)) FROM generate_series(1, %s) n"
FUTURE = 2**62


@pytest.fixture
def db():
    """Replay compares each page with the original. No relay starts, so none moves the tickets."""
    with Cluster({"wal_consistency_checking": "btree,generic", "max_worker_processes": 0}) as cluster:
        cluster.create_database("own")
        database = Database(cluster, "own")
        database.sql("CREATE EXTENSION amcheck")
        yield database
        database.close()


def checked_count(db, index="log_0_pkey"):
    """amcheck also looks every row of the table up in the index."""
    db.sql("SELECT bt_index_check(%s, true)", [f"outbox.{index}"])
    db.sql("SET enable_seqscan = off")
    return db.value("SELECT count(*) FROM outbox.log_0 WHERE position > 0")


def plant(db, first, last):
    db.sql(
        """INSERT INTO outbox.log (position, created_at, origin, segment, format, size, id, topic)
           SELECT n, now(), outbox._origin(), 0, 'b', 0, gen_random_uuid(), 't'
           FROM generate_series(%s::bigint, %s::bigint) n""",
        [first, last],
    )


def fix_tickets(db):
    """Far ahead of the clock, tickets simply count on from the result."""
    plant(db, FUTURE, FUTURE)
    db.sql(EMIT, [1])
    return FUTURE + 1


def test_concurrent_commits_survive_a_crash_and_reach_a_standby(db):
    def write(sizes):
        with db.cluster.connect(db.name) as session:
            for size in sizes:
                session.execute(EMIT, [size])
        return sum(sizes)

    with db.cluster.standby() as standby, ThreadPoolExecutor() as pool:
        total = sum(pool.map(write, [[20_000] * 3, [9_000, 257, 256] * 3, range(1, 120), [1] * 300]))
        copy = Database(standby, db.name)
        wait_for(lambda: copy.value("SELECT count(*) FROM outbox.log_0") == total, what="the standby")
        assert checked_count(copy) == total
        copy.close()

    db.close()
    db.cluster.restart("immediate")
    db.sql("SELECT bt_index_parent_check('outbox.log_0_pkey', true, true)")
    assert checked_count(db) == total


@pytest.mark.parametrize("later", [1, 100, 2000])
def test_entries_go_in_before_those_of_a_later_commit(db, later):
    last = fix_tickets(db)
    plant(db, last + 5001, last + 5000 + later)

    db.sql(EMIT, [5000])

    assert db.value("SELECT position FROM outbox.log WHERE key = '5000'") == last + 5000
    assert checked_count(db) == 2 + 5000 + later


def test_a_position_that_is_taken_fails_the_commit(db):
    last = fix_tickets(db)
    plant(db, last + 100, last + 100)

    with pytest.raises(psycopg.errors.UniqueViolation):
        db.sql(EMIT, [200])

    assert checked_count(db) == 3


def test_an_index_that_an_operator_adds_is_kept_too(db):
    db.sql(EMIT, [1000])
    db.sql("CREATE INDEX by_key ON outbox.log_0 (lower(key))")

    db.sql(EMIT, [1000])

    assert checked_count(db) == checked_count(db, "by_key") == 2000


def test_commits_go_on_while_the_index_is_rebuilt(db):
    total = 0
    with db.cluster.connect(db.name) as operator, ThreadPoolExecutor() as pool:
        rebuilds = [
            pool.submit(operator.execute, "REINDEX INDEX CONCURRENTLY outbox.log_0_pkey") for _ in range(5)
        ]
        while not all(rebuild.done() for rebuild in rebuilds):
            total += db.value(EMIT, [40])
        for rebuild in rebuilds:
            rebuild.result()

    assert checked_count(db) == total > 0
