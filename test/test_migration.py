"""A move to another cluster keeps pending and failed events, configuration, grants and the inbox.

The other cluster is of a later major version if OTHER_PG_CONFIG names one.
"""

import psycopg
import pytest

from harness.database import Database
from harness.lanes import SMALL_LIMIT, TOO_LARGE
from harness.other_major import other_cluster
from harness.postgres import Cluster
from harness.records import texts
from harness.subscriber import subscribe, wait_for_payloads, wait_for_rows
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, %s)"
CONTENTS = [
    "SELECT position, id, status, topic, key, payload, attempts, last_error FROM outbox.events ORDER BY 1",
    "SELECT id, failed_at, blocked_count FROM outbox.failed_events",
    "SELECT pending, failed, blocked, published FROM outbox.status",
    "TABLE outbox.topic_options",
    "SELECT role::text, level, topics FROM outbox.access",
    "TABLE outbox.claims ORDER BY 1, 2",
    "TABLE outbox.versions",
    "SELECT name, topics, handler, owner::text, failed FROM outbox.subscriptions",
    "SELECT topic, next_offset FROM outbox.offsets WHERE partition = 0",
    "TABLE outbox.inbox_failures",
]


def fill(db, name):
    """Leaves a published, a failed, a blocked and a pending event, with the relay paused.

    A subscription has failed on the published one.
    """
    db.sql("SELECT outbox.configure_topic(%s, max_attempts => 1)", [name])
    db.sql("SELECT outbox.grant_access('shop', 'emit', ARRAY[%s])", [name])
    db.sql("SELECT outbox.claim('m', 'h'), outbox.claim_version('a', 2, 'h')")
    subscribe(db, name, ", max_attempts => 1")
    db.sql("""INSERT INTO refused VALUES ('"published"')""")
    db.sql(EMIT, [name, "published", "a"])
    wait_for_rows(db, "SELECT status FROM outbox.inbox_failures", [("failed",)])
    db.drain()
    db.sql(EMIT, [name, TOO_LARGE, "a"])
    db.sql(EMIT, [name, "blocked", "a"])
    counts = "SELECT failed, blocked, published FROM outbox.status"
    wait_for(lambda: db.sql(counts) == [(1, 1, 1)], what="the refusal")
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "pending", "b"])
    return [db.sql(query) for query in CONTENTS]


def assert_carries_on(db, kafka, name):
    shop = db.connect("shop")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        shop.execute(EMIT, ["another-topic", "refused", "a"])
    shop.execute(EMIT, [name, "new", "a"])
    assert kafka.count(name) == 1

    db.sql("SELECT outbox.resume()")
    assert texts(kafka.read(name, 2)) == ["published", "pending"]
    db.sql("SELECT outbox.retry(id, 'mended') FROM outbox.failed_events")
    db.drain()
    wait_for_payloads(db, ["pending"])
    db.sql("DELETE FROM refused; SELECT outbox.inbox_retry('s')")
    wait_for_payloads(db, ["pending", "published", "mended", "blocked", "new"])
    assert db.sql("SELECT outbox.claim('m', 'h'), outbox.claim_version('a', 2, 'h')") == [(False, False)]
    db.close()
    assert texts(kafka.read_all(name)) == ["published", "pending", "mended", "blocked", "new"]


@pytest.fixture(scope="module")
def clusters(settings):
    with Cluster(settings) as source, other_cluster(settings) as target:
        for cluster in (source, target):
            with cluster.connect() as admin:
                admin.execute("CREATE ROLE shop LOGIN")
        yield source, target


@pytest.mark.parametrize(
    ("form", "jobs"), [("plain", 1), ("custom", 1), ("directory", 3)], ids=["plain", "custom", "parallel"]
)
def test_dump_and_restore(clusters, kafka, topic, tmp_path, form, jobs):
    (source, target), name, dump = clusters, topic(**SMALL_LIMIT), tmp_path / "dump"
    source.create_database(form)
    target.create_database(form, extension=False)
    old, new = Database(source, form), Database(target, form)
    contents = fill(old, name)
    old.close()

    target.run("pg_dump", f"--format={form}", f"--jobs={jobs}", f"--file={dump}", source.dsn(form))
    if form == "plain":
        target.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file={dump}", target.dsn(form))
    else:
        target.run("pg_restore", "--exit-on-error", f"--jobs={jobs}", f"--dbname={target.dsn(form)}", dump)

    assert [new.sql(query) for query in CONTENTS] == contents
    assert new.value("SELECT state FROM outbox.status") == "restored"
    assert new.sql("SELECT state, pid FROM outbox.subscriptions") == [("restored", None)]
    assert_carries_on(new, kafka, name)


def test_pg_upgrade(own_db, settings, kafka, topic):
    old, name = own_db, topic(**SMALL_LIMIT)
    old.sql("CREATE ROLE shop LOGIN")
    contents = fill(old, name)
    checksums = old.value("SHOW data_checksums")
    old.close()
    old.cluster.stop()

    with other_cluster(settings) as server:
        new = Database(server, old.name)
        with server.connect() as admin:
            checksums_differ = admin.execute("SHOW data_checksums").fetchone() != (checksums,)
        server.stop()
        if checksums_differ:  # they are on by default from PostgreSQL 18
            server.run("pg_checksums", "--disable", "--no-sync", server.datadir)
        server.upgrade_from(old.cluster)
        server.start()
        assert [new.sql(query) for query in CONTENTS] == contents
        assert_carries_on(new, kafka, name)
