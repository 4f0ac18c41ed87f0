"""A move to another cluster keeps pending and failed events, configuration, grants and the inbox.

The other cluster is of a later major version if OTHER_PG_CONFIG names one.
"""

import pytest

from harness.database import Database
from harness.every_state import assert_carries_on, contents, fill
from harness.lanes import SMALL_LIMIT
from harness.other_major import other_cluster
from harness.postgres import Cluster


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
    old, new = Database(source, form), Database(target, form)
    before = fill(old, name)
    old.close()

    target.restore_from(source, form, dump, form, jobs)

    assert contents(new) == before
    assert new.value("SELECT state FROM outbox.status") == "restored"
    assert new.sql("SELECT state, pid FROM outbox.subscriptions") == [("restored", None)]
    assert_carries_on(new, kafka, name)


def test_pg_upgrade(own_db, settings, kafka, topic):
    old, name = own_db, topic(**SMALL_LIMIT)
    old.sql("CREATE ROLE shop LOGIN")
    before = fill(old, name)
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
        assert contents(new) == before
        assert_carries_on(new, kafka, name)
