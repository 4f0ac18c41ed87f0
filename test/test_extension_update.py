"""A database made by each release opens whole under this build, and updates to a fresh one's schema."""

import re

import pytest

from harness import install
from harness.database import Database
from harness.every_state import assert_carries_on, contents, fill
from harness.lanes import SMALL_LIMIT
from harness.postgres import Cluster
from harness.sources import install_commit, snapshot

LINES = (install.CHECKOUT / "test/releases.txt").read_text().splitlines()
RELEASES = dict(line.split() for line in LINES if line and not line.startswith("#"))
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


@pytest.fixture
def check_update(settings, kafka, topic):
    def check(old_bindir, new_bindir):
        name = topic(**SMALL_LIMIT)
        with Cluster(settings, bindir=old_bindir) as server:
            server.create_database("empty")
            server.create_database("used")
            db = Database(server, "used")
            db.sql("CREATE ROLE shop LOGIN")
            before = fill(db, name)
            db.close()

            server.bindir = new_bindir
            server.restart()
            assert contents(db) == before, "the new library hides rows"
            db.sql("ALTER EXTENSION outbox UPDATE")
            assert contents(db) == before, "the update changes rows"

            with server.connect("empty") as empty:
                empty.execute("ALTER EXTENSION outbox UPDATE")
            server.create_database("fresh")
            assert schema(server, "empty") == schema(server, "fresh"), "the schemas differ"
            assert_carries_on(db, kafka, name)

    return check


@pytest.mark.parametrize("version", [*RELEASES, "current"])
def test_update_from(check_update, version):
    if version == "current":
        old = install_commit(snapshot())
    elif (install.CHECKOUT / ".git").exists():
        old = install_commit(install.CHECKOUT, RELEASES[version])
    else:
        pytest.skip("earlier releases are built from git's history, which a zip lacks")
    check_update(old, install.bindir())


ADDITION = """
    CREATE TABLE outbox.added (n integer PRIMARY KEY);
    CREATE FUNCTION outbox.added() RETURNS integer LANGUAGE sql AS 'SELECT 1';
    REVOKE ALL ON FUNCTION outbox.added FROM PUBLIC;
    SELECT pg_catalog.pg_extension_config_dump('outbox.added', '');
"""


def next_release(update):
    """This build as version `next`, whose install script has ADDITION, with that update script."""
    root = install.new_root()
    bindir = install.copy_installation(root)
    [control] = root.rglob("outbox.control")
    version = re.search(r"default_version = '(.*)'", control.read_text())[1]
    control.write_text(control.read_text().replace(f"'{version}'", "'next'"))
    script = control.with_name(f"outbox--{version}.sql").read_text()
    for name, text in [("outbox--next.sql", script + ADDITION), (f"outbox--{version}--next.sql", update)]:
        control.with_name(name).write_text(text)
        control.with_name(name).chmod(0o644)
    return bindir


def without(word):
    return "\n".join(line for line in ADDITION.splitlines() if word not in line)


def test_a_correct_update_script_passes(check_update):
    check_update(install.bindir(), next_release(ADDITION))


@pytest.mark.parametrize(
    ("update", "complaint"),
    [
        pytest.param(without("FUNCTION"), "schemas differ", id="misses_a_function"),
        pytest.param(without("REVOKE"), "schemas differ", id="misses_a_revoke"),
        pytest.param(without("config_dump"), "schemas differ", id="leaves_a_table_out_of_dumps"),
        pytest.param(ADDITION + "TRUNCATE outbox.log", "changes rows", id="loses_events"),
        pytest.param(ADDITION + "DELETE FROM outbox.held", "changes rows", id="loses_inbox_rows"),
    ],
)
def test_a_faulty_update_script_is_caught(check_update, update, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_update(install.bindir(), next_release(update))
