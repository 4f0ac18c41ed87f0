"""Each release, built from its commit, against this build. test_outdated_schema.py needs no old library."""

import re
import shutil

import psycopg
import pytest

from harness import install
from harness.database import Database
from harness.every_state import assert_carries_on, assert_helpers_work, contents, fill
from harness.lanes import SMALL_LIMIT
from harness.postgres import Cluster
from harness.records import texts
from harness.sources import install_release
from harness.steady_load import SteadyLoad
from harness.waiting import wait_for

pytestmark = pytest.mark.skipif(
    not (install.CHECKOUT / ".git").exists(),
    reason="releases are built from git's history, which a zip lacks",
)

UPDATE = "ALTER EXTENSION outbox UPDATE"
# What differs between any two databases: OIDs, transaction ids, sequence values and psql's random key.
INCIDENTAL = re.compile(
    r"^.*binary_upgrade_(set_next_|create_empty_extension).*|^SELECT pg_catalog.setval.*"
    r"|^SET relfrozenxid.*|^WHERE oid = '\d+';|^\\(un)?restrict .*",
    re.MULTILINE,
)
DUMPED_TABLES = """
    SELECT t::regclass::text, condition FROM pg_extension, unnest(extconfig, extcondition) u (t, condition)
    WHERE extname = 'outbox' ORDER BY 1"""


def schema(cluster, name):
    """Only a dump for pg_upgrade spells out an extension's objects, with their grants and comments."""
    dump = cluster.run("pg_dump", "--binary-upgrade", "--schema-only", cluster.dsn(name))
    with cluster.connect(name) as connection:
        return [*INCIDENTAL.sub("", dump).splitlines(), *connection.execute(DUMPED_TABLES)]


def restart_on(bindir, db, mode="fast"):
    db.close()
    db.cluster.bindir = bindir
    db.cluster.restart(mode)


@pytest.fixture
def old(version, settings):
    """A database in a cluster of the release itself."""
    with Cluster(settings, bindir=install_release(version)) as server:
        server.create_database("used")
        db = Database(server, "used")
        db.sql("CREATE ROLE shop LOGIN")
        yield db
        db.close()
        print(server.log()[-8000:])


def test_a_released_install_script_never_changes(version):
    name = f"outbox--{version}.sql"
    [released] = install.root_of(install_release(version)).rglob(name)
    assert (install.CHECKOUT / name).read_bytes() == released.read_bytes()


def update_and_compare(db, bindir, name):
    db.cluster.create_database("empty")
    before = fill(db, name)

    restart_on(bindir, db)
    assert contents(db) == before, "the new library hides rows"
    assert_helpers_work(db)
    db.sql(UPDATE)
    assert contents(db) == before, "the update changes rows"

    with db.cluster.connect("empty") as empty:
        empty.execute(UPDATE)
    db.cluster.create_database("fresh")
    assert schema(db.cluster, "empty") == schema(db.cluster, "fresh"), "the schemas differ"


def test_an_update_keeps_every_row_and_gives_a_fresh_schema(old, kafka, topic):
    name = topic(**SMALL_LIMIT)
    update_and_compare(old, install.bindir(), name)
    assert_carries_on(old, kafka, name)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        pytest.param("DROP FUNCTION outbox.reset", "schemas differ", id="misses_a_function"),
        pytest.param("GRANT SELECT ON outbox.log TO PUBLIC", "schemas differ", id="misses_a_revoke"),
        pytest.param(
            "SELECT pg_extension_config_dump('outbox.sweep', '')", "schemas differ", id="dumps_more"
        ),
        pytest.param("TRUNCATE outbox.log", "changes rows", id="loses_events"),
        pytest.param("DELETE FROM outbox.held", "changes rows", id="loses_inbox_rows"),
    ],
)
def test_a_faulty_update_script_is_caught(old, version, topic, fault, complaint):
    root = install.new_root()
    bindir = install.copy_installation(root)
    [script] = root.rglob(f"outbox--{version}--*.sql")
    script.write_text(script.read_text() + fault)
    with pytest.raises(AssertionError, match=complaint):
        update_and_compare(old, bindir, topic(**SMALL_LIMIT))


@pytest.mark.parametrize(
    ("delivery", "stop"), [("at_least_once", "fast"), ("exactly_once", "immediate")], ids=["clean", "crash"]
)
def test_an_upgrade_under_load_loses_and_repeats_nothing(old, kafka, topic, delivery, stop):
    name = topic(partitions=3)
    old.set("outbox.delivery", delivery)
    load = SteadyLoad(old, name)
    with load:
        load.wait_for_more()
        wait_for(lambda: kafka.count(name), what="the release to publish")

    restart_on(install.bindir(), old, stop)
    with load:
        load.wait_for_more()
        old.sql(UPDATE)
        load.wait_for_more()
    load.assert_delivered_in_order(kafka)
    assert len(texts(kafka.read_all(name))) == load.committed


@pytest.mark.parametrize("form", ["plain", "custom"])
def test_a_dump_restores_into_this_version(old, own_db, kafka, topic, tmp_path, form):
    name, dump, server = topic(**SMALL_LIMIT), tmp_path / "dump", own_db.cluster
    before = fill(old, name)
    own_db.sql("CREATE ROLE shop LOGIN")
    server.restore_from(old.cluster, old.name, dump, form)

    new = Database(server, old.name)
    assert new.value("SELECT ok FROM outbox.check() WHERE name = 'version'")
    assert contents(new) == before
    assert_carries_on(new, kafka, name)


def test_pg_upgrade_can_bring_the_new_library(old, settings, kafka, topic):
    name = topic(**SMALL_LIMIT)
    before = fill(old, name)
    old.close()
    old.cluster.stop()

    with Cluster(settings) as server:
        server.stop()
        server.upgrade_from(old.cluster)
        server.start()
        new = Database(server, old.name)
        assert contents(new) == before
        new.sql(UPDATE)
        assert_carries_on(new, kafka, name)


def test_the_scripts_ask_for_a_restart_while_the_old_library_is_loaded(old, version):
    [control] = install.root_of(old.cluster.bindir).rglob("outbox.control")
    [new_control] = install.root_of(install.bindir()).rglob("outbox.control")
    for script in new_control.parent.glob("outbox--*.sql"):
        shutil.copy(script, control.parent)
    current = re.search("default_version = '(.*)'", new_control.read_text())[1]

    old.cluster.create_database("bare", extension=False)
    for db, command in [
        (old, f"{UPDATE} TO '{current}'"),
        (Database(old.cluster, "bare"), f"CREATE EXTENSION outbox VERSION '{current}'"),
    ]:
        with pytest.raises(psycopg.Error, match=f"has loaded that of {version}\nHINT:  Restart the server"):
            db.sql(command)
        db.close()


def test_an_old_library_refuses_this_schema_and_harms_nothing(own_db, version, kafka, topic):
    db, name = own_db, topic(**SMALL_LIMIT)
    refusal = "needs_library_1_1" if version == "1.0" else "but the server has loaded the library of"
    db.sql("CREATE ROLE shop LOGIN")
    before = fill(db, name)

    restart_on(install_release(version), db)
    for statement in [
        "SELECT outbox.emit('t', 'refused')",
        "INSERT INTO orders VALUES (1, 'new')",
        "INSERT INTO outboxevent VALUES (gen_random_uuid(), 'invoice', '7', 'Sent', '{}')",
        "SELECT outbox.claim('m2', 'h')",
        "SELECT outbox.resume()",
        "TABLE outbox.status",
        "SELECT outbox.check()",
    ]:
        with pytest.raises(psycopg.Error, match=refusal):
            db.sql(statement)
    wait_for(lambda: re.search(f"outbox relay.*{refusal}", db.cluster.log()), what="the relay to refuse")

    restart_on(install.bindir(), db)
    assert contents(db) == before
    assert_carries_on(db, kafka, name)
