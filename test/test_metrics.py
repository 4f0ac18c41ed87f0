"""The statistics are right, and Prometheus's own tools accept them."""

import re
import socket
import subprocess
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness.java import listener_port
from harness.subscriber import subscribe
from harness.waiting import wait_for

MONITORING = Path(__file__).parents[1] / "monitoring"
ID_HEADER = len("eventId") + 36
SIZE = len("k") + 100 + ID_HEADER


@pytest.fixture
def topics(db, topic):
    """Three events are published to the first. For the second, one has failed and two wait behind it."""
    good, small = topic(), topic(max_message_bytes=1000)
    subscribe(db, good, ", paused => true")
    emit = (
        "SELECT outbox.emit(%s, repeat('x', %s), key => 'k', max_attempts => 1) FROM generate_series(1, %s)"
    )
    for arguments in ([good, 100, 3], [small, 2000, 1], [small, 100, 2]):
        db.sql(emit, arguments)
    counts = "SELECT published, failed, blocked, pending FROM outbox.status"
    wait_for(lambda: db.sql(counts) == [(3, 1, 2, 2)], what="the events to settle")
    return good, small


def samples(text):
    """Maps a metric's name and its label values, apart from the exporter's own, to its value."""
    return {
        (name, *re.findall(r'(?:database|state|topic)="((?:[^"\\]|\\.)*)"', labels)): float(value)
        for name, labels, value in re.findall(r"^(outbox_\w+)\{(.*)\} (\S+)$", text, re.MULTILINE)
    }


def promtool(*arguments, stdin=None):
    result = subprocess.run(
        ["promtool", *arguments], input=stdin, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_topic_stats(db, topics):
    good, small = topics
    rows = db.sql(
        "SELECT topic, published, published_bytes, failed, blocked, pending, pending_bytes, lag "
        "FROM outbox.topic_stats ORDER BY failed"
    )
    assert rows[0] == (good, 3, 3 * SIZE, 0, 0, 0, 0, None)
    assert rows[1][:-1] == (small, 0, 0, 1, 2, 2, 2 * SIZE)
    assert timedelta(0) < rows[1][-1] < timedelta(minutes=1)


def test_metrics_pass_promtool(db, topics):
    good, small = topics
    text = db.value("SELECT outbox.metrics()")
    promtool("check", "metrics", stdin=text)
    found = samples(text)
    assert [key[2] for key, value in found.items() if key[0] == "outbox_state_active" and value] == [
        "degraded"
    ]
    assert found["outbox_pending_bytes", db.name] == 2 * SIZE
    assert found["outbox_topic_published_events_total", db.name, good] == 3
    assert found["outbox_topic_failed_events", db.name, small] == 1
    assert found["outbox_topic_lag_seconds", db.name, small] > 0


def test_an_odd_database_name_is_escaped(cluster):
    name = 'a "b" \\ c'
    cluster.create_database(name)
    with cluster.connect(name) as session:
        [text] = session.execute("SELECT outbox.metrics()").fetchone()
    with cluster.connect() as admin:
        admin.execute('DROP DATABASE "a ""b"" \\ c"')
    promtool("check", "metrics", stdin=text)
    assert samples(text)["outbox_pending_events", r"a \"b\" \\ c"] == 0


def scrape(dsn):
    port = listener_port()
    command = [
        "prometheus-postgres-exporter",
        f"--web.listen-address=127.0.0.1:{port}",
        f"--extend.query-path={MONITORING / 'queries.yaml'}",
    ]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env={"DATA_SOURCE_NAME": dsn, "PATH": "/usr/bin:/bin"}) as exporter:
        try:
            wait_for(listening, what="the exporter")
            connection = HTTPConnection("127.0.0.1", port, timeout=30)
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        finally:
            exporter.terminate()


def test_the_exporter_gives_the_same_metrics_with_the_level_monitor(db, topics):
    role = f"{db.name}_prometheus"
    db.sql(f"CREATE ROLE {role} LOGIN; SELECT outbox.grant_access('{role}', 'monitor')")
    before = samples(db.value("SELECT outbox.metrics()"))
    exported = samples(scrape(f"{db.cluster.dsn(db.name, role)} sslmode=disable"))
    after = samples(db.value("SELECT outbox.metrics()"))

    assert exported.keys() == before.keys()
    assert all(before[key] <= value <= after[key] for key, value in exported.items())
    for path in (MONITORING / "alerts.yaml", MONITORING.parent / "docs" / "operations.md"):
        assert set(re.findall(r"\boutbox_\w+", path.read_text())) <= {key[0] for key in exported}


def test_alert_rules():
    promtool("test", "rules", MONITORING / "alerts_test.yaml")
