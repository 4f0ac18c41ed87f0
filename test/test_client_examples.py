"""Each driver's example emits an order once, and bills it once."""

import os
import subprocess
import sys

import pytest

from harness.install import CHECKOUT
from harness.java import QUICK_START, TOOLS
from harness.postgres import HOST

EXAMPLES, BUILT = CHECKOUT / "examples" / "clients", TOOLS / "clients"
EVENTS = "SELECT topic, key, event_type, payload FROM outbox.events"


@pytest.fixture(scope="module", autouse=True)
def drivers():
    subprocess.run([CHECKOUT / "scripts" / "build-clients"], check=True)


@pytest.fixture
def run(db, login):
    """Runs a command as an ordinary role. {url} stands for JDBC's."""
    db.sql("SELECT outbox.pause()")
    session = login(emit=["orders"], consume=["orders"])
    session.execute((EXAMPLES / "schema.sql").read_text())
    port, user = db.cluster.port, session.info.user
    environment = {"PGHOST": HOST, "PGPORT": str(port), "PGUSER": user, "PGDATABASE": db.name}
    environment["NODE_PATH"] = str(BUILT / "node_modules")
    url = f"jdbc:postgresql://{HOST}:{port}/{db.name}?user={user}"

    def run_command(command):
        words = [str(word).replace("{url}", url) for word in command]
        subprocess.run(words, cwd=EXAMPLES, env=os.environ | environment, check=True)

    return run_command


@pytest.mark.parametrize(
    "command",
    [
        pytest.param([sys.executable, "python/example.py"], id="psycopg"),
        pytest.param(
            ["java", *QUICK_START, "-cp", BUILT / "jars/*", "jdbc/Example.java", "{url}"], id="jdbc"
        ),
        pytest.param([BUILT / "pgx"], id="pgx"),
        pytest.param(["node", "node-postgres/example.js"], id="node-postgres"),
    ],
)
def test_example(db, run, command):
    run(command)
    assert db.sql(EVENTS) == [("orders", "42", "OrderPlaced", {"id": 42, "item": "book"})]
    assert db.sql("TABLE invoices") == [(42,)]


def test_an_applications_test_passes_and_leaves_no_event(db, run):
    run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "python/test_example.py"])
    assert db.sql(EVENTS) == []
