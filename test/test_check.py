"""outbox.check() names each thing that is wrong, with its fix, and never hangs."""

import os
import signal
import socket
import time

from harness.database import Database
from harness.postgres import Cluster
from harness.waiting import wait_for


def problems(db):
    """What is known to be wrong, as opposed to what could not be checked."""
    started = time.monotonic()
    rows = db.sql("SELECT name, ok, detail, fix FROM outbox.check()")
    assert time.monotonic() - started < 8
    assert all(bool(detail) != ok for _, ok, detail, _ in rows)
    return {name: f"{detail} / {fix}" for name, _, detail, fix in rows if fix}


def test_a_healthy_database_passes_every_check(db):
    rows = db.sql("SELECT name, ok FROM outbox.check()")
    assert [name for name, ok in rows if not ok] == []
    assert {"preload", "worker", "brokers", "login", "topics", "replication"} <= {name for name, _ in rows}


def test_without_preloading(settings):
    with Cluster(settings | {"fsync": False}, preload=False) as cluster:
        cluster.create_database("shop")
        found = problems(Database(cluster, "shop"))
    assert list(found) == ["preload", "durability"]
    assert "shared_preload_libraries" in found["preload"]


def test_without_the_restart(settings):
    with Cluster(settings, preload=False) as cluster:
        cluster.create_database("shop")
        cluster.configure(shared_preload_libraries="outbox")
        found = problems(Database(cluster, "shop"))
    assert list(found) == ["preload"]
    assert "restart the server" in found["preload"]


def test_without_a_worker_slot(settings):
    # The two launchers, ours and that of logical replication, take both.
    with Cluster(settings | {"max_worker_processes": 2}) as cluster:
        cluster.create_database("shop")
        found = problems(Database(cluster, "shop"))
    assert list(found) == ["worker"]
    assert "max_worker_processes" in found["worker"]


def test_without_brokers(db):
    db.set("outbox.bootstrap_servers", "")
    db.wait_for_state("not_configured")
    found = problems(db)
    assert list(found) == ["configuration"]
    assert "outbox.bootstrap_servers in postgresql.conf" in found["configuration"]


def test_a_broker_that_refuses_connections(db):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        db.set("outbox.bootstrap_servers", address)
        found = problems(db)
    assert list(found) == ["brokers"]
    assert address in found["brokers"]


def test_a_broker_that_accepts_and_never_answers(db):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        db.set("outbox.bootstrap_servers", f"127.0.0.1:{silent.getsockname()[1]}")
        assert list(problems(db)) == ["brokers"]


def test_a_relay_that_does_not_answer(db):
    db.wait_for_state("running")
    relay = db.value("SELECT pid FROM outbox.status")
    wait_for(lambda: db.value("SELECT wait_event_type FROM pg_stat_activity WHERE pid = %s", [relay]))
    os.kill(relay, signal.SIGSTOP)
    try:
        assert list(problems(db)) == ["worker"]
    finally:
        os.kill(relay, signal.SIGCONT)


def test_a_missing_topic_until_it_is_created(db, kafka, topic):
    name = topic(create=False)
    db.sql("SELECT outbox.emit(%s, 'x', key => 'k')", [name])
    db.wait_for_state("degraded")
    found = problems(db)
    assert list(found) == ["topics", "failed events"]
    assert name in found["topics"]

    kafka.create_topic(name)
    db.drain()
    assert problems(db) == {}


def test_a_pause(db):
    db.sql("SELECT outbox.pause()")
    found = problems(db)
    assert list(found) == ["publishing"]
    assert "outbox.resume()" in found["publishing"]


def test_replication_that_can_drop_commits(own_db):
    primary = own_db.cluster
    with primary.standby() as standby:
        wait_for(lambda: own_db.value("SELECT state FROM pg_stat_replication") == "streaming")
        assert "asynchronous standby" in problems(own_db)["replication"]
        assert "standby" in problems(Database(standby, own_db.name))["worker"]
        primary.configure(synchronous_standby_names="standby")
        wait_for(lambda: problems(own_db) == {}, what="the standby to be synchronous")
    wait_for(lambda: "no synchronous standby" in problems(own_db).get("replication", ""))
