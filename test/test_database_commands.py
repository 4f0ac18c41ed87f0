"""Commands on databases and on the extension work with a relay connected."""

import time

import pytest
from psycopg.errors import InsufficientPrivilege, ObjectInUse

from harness.database import Database
from harness.postgres import Cluster
from harness.steady_load import SteadyLoad
from harness.waiting import wait_for


@pytest.fixture
def admin(cluster):
    database = Database(cluster, "postgres")
    yield database
    database.close()


def publish(db, name, payload):
    db.sql("SELECT outbox.emit(%s, %s::text)", [name, payload])
    db.drain()


def values(kafka, name):
    return [record.value().decode() for record in kafka.read_all(name)]


def relays(admin, db):
    return admin.sql(
        "SELECT pid FROM pg_stat_activity WHERE datname = %s AND backend_type LIKE 'outbox%%'", [db.name]
    )


def run_promptly(admin, command):
    """The server itself waits five seconds for a connected process, and then gives up."""
    started = time.monotonic()
    admin.sql(command)
    assert time.monotonic() - started < 4


def test_the_extension_can_come_and_go(new_db, admin, kafka, topic):
    db, name = new_db(extension=False), topic()
    for life in ("first", "second"):
        db.sql("CREATE EXTENSION outbox")
        publish(db, name, life)
        db.sql("DROP EXTENSION outbox")
        wait_for(lambda: not relays(admin, db), what="the relay to leave")
    assert values(kafka, name) == ["first", "second"]


def test_the_extension_can_be_replaced_in_one_transaction(db, kafka, topic):
    name = topic()
    publish(db, name, "old")
    db.sql(f"DROP EXTENSION outbox; CREATE EXTENSION outbox; SELECT outbox.emit('{name}', 'new')")
    db.drain()
    assert values(kafka, name) == ["old", "new"]


def test_a_drop_that_is_rolled_back_loses_nothing(db, kafka, topic):
    with SteadyLoad(db, topic()) as load:
        for _ in range(5):
            load.wait_for_more(20)
            db.sql("BEGIN; DROP EXTENSION outbox; ROLLBACK")
    load.assert_delivered_in_order(kafka)


@pytest.mark.parametrize("options", ["", "WITH (FORCE)"])
def test_drop_database(db, admin, topic, options):
    db.sql("SELECT outbox.emit(%s, n) FROM generate_series(1, 20000) n", [topic()])
    wait_for(lambda: relays(admin, db))
    db.close()
    run_promptly(admin, f"DROP DATABASE {db.name} {options}")
    assert not relays(admin, db)


def test_rename_database(db, admin, kafka, topic):
    name = topic()
    publish(db, name, "before")
    db.close()
    run_promptly(admin, f"ALTER DATABASE {db.name} RENAME TO {db.name}_renamed")
    db.name += "_renamed"
    publish(db, name, "after")
    assert values(kafka, name) == ["before", "after"]


def test_a_drop_that_fails_leaves_the_relay_working(db, admin, kafka, topic):
    name = topic()
    publish(db, name, "before")
    with pytest.raises(ObjectInUse):
        admin.sql(f"DROP DATABASE {db.name}")
    publish(db, name, "after")
    assert values(kafka, name) == ["before", "after"]


def test_a_stranger_cannot_send_the_relay_away(db, admin):
    db.wait_for_state("running")
    before = relays(admin, db)
    admin.sql(f"CREATE ROLE {db.name}_stranger LOGIN")
    with pytest.raises(InsufficientPrivilege):
        admin.connect(f"{db.name}_stranger").execute(f"DROP DATABASE {db.name}")
    assert relays(admin, db) == before != []


def test_a_template_copy_publishes_only_its_own_events(db, new_db, kafka, topic):
    name = topic()
    publish(db, name, "source")
    db.close()
    copy = new_db(extension=False, options=f"TEMPLATE {db.name}")
    publish(copy, name, "copy")
    publish(db, name, "source again")
    assert values(kafka, name) == ["source", "copy", "source again"]


def test_a_template_copy_is_not_called_restored_before_its_relay_starts(settings):
    # With two slots no relay ever starts.
    with Cluster(settings | {"max_worker_processes": 2}) as cluster:
        cluster.create_database("source")
        cluster.create_database("copy", extension=False, options="TEMPLATE source")
        with cluster.connect("copy") as session:
            session.execute("SELECT outbox.emit('orders', 'first'), outbox.emit('orders', 'second')")
            session.execute("SELECT outbox.emit('orders', 'third')")
            assert session.execute("SELECT state, pending FROM outbox.status").fetchone() == ("stopped", 3)
        assert "restored" not in cluster.log()


def test_a_template_copy_with_unsent_events_waits_for_resume(db, new_db, kafka, topic):
    name = topic()
    db.set("outbox.bootstrap_servers", "")
    db.wait_for_state("not_configured")
    db.sql("SELECT outbox.emit(%s, 'unsent')", [name])
    db.close()
    copy = new_db(extension=False, options=f"TEMPLATE {db.name}")
    assert copy.sql("SELECT name FROM outbox.check() WHERE fix IS NOT NULL") == [("publishing",)]
    assert copy.value("SELECT state FROM outbox.status") == "restored"
    assert kafka.count(name) == 0

    copy.sql("SELECT outbox.resume()")
    copy.drain()
    assert values(kafka, name) == ["unsent"]


def test_any_role_with_createdb_can_copy_a_marked_template(db, admin, kafka, topic):
    copy, name = Database(db.cluster, f"{db.name}_copy"), topic()
    publish(db, name, "source")
    db.close()
    admin.sql(f"ALTER DATABASE {db.name} IS_TEMPLATE true; CREATE ROLE {db.name}_maker LOGIN CREATEDB")
    try:
        admin.connect(f"{db.name}_maker").execute(f"CREATE DATABASE {copy.name} TEMPLATE {db.name}")
        publish(copy, name, "copy")
    finally:
        copy.close()
        admin.sql(f"ALTER DATABASE {db.name} IS_TEMPLATE false")
        admin.sql(f"DROP DATABASE IF EXISTS {copy.name}")
    assert values(kafka, name) == ["source", "copy"]
