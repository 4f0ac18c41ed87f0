"""The launcher and the relays are good guests in the server."""

import socket
import time

import pytest

from harness.database import Database
from harness.steady_load import SteadyLoad
from harness.waiting import wait_for

WORKERS = "FROM pg_stat_activity WHERE backend_type LIKE 'outbox%%'"


def activity(db):
    return db.value(f"SELECT query {WORKERS} AND datname = current_database()") or ""


def test_workers_show_what_they_do(db):
    db.wait_for_state("running")
    relay = db.value("SELECT pid FROM outbox.status")
    assert db.sql(f"SELECT backend_type, pid {WORKERS} AND datname = %s", [db.name]) == [
        ("outbox relay", relay)
    ]
    assert db.value(f"SELECT count(*) {WORKERS} AND backend_type = 'outbox launcher'") == 1

    running = wait_for(lambda: activity(db))
    db.sql("SELECT outbox.pause()")
    wait_for(lambda: "paused" in activity(db))
    assert "paused" not in running


def test_an_idle_relay_writes_no_wal_and_holds_no_snapshot(own_db, topic):
    db = own_db
    db.cluster.configure(autovacuum=False, outbox_retention="1h")
    db.sql("SELECT outbox.emit(%s, 'x')", [topic()])
    db.drain()
    relay = db.value("SELECT pid FROM outbox.status")
    db.sql("VACUUM")  # or any reader may prune a catalog page
    start = db.value("SELECT pg_current_wal_insert_lsn()")
    holding = "SELECT backend_xmin IS NOT NULL OR xact_start IS NOT NULL FROM pg_stat_activity WHERE pid = %s"

    # A sample may catch the relay in a moment's look at its tables.
    held, deadline = [], time.monotonic() + 4
    wait_for(lambda: held.append(db.value(holding, [relay])) or time.monotonic() > deadline)
    assert held.count(False) > 0.9 * len(held)

    end = db.value("SELECT pg_current_wal_insert_lsn()")
    if end != start:
        # The server itself notes the running transactions now and then.
        db.sql("CHECKPOINT")
        wal = db.cluster.run("pg_waldump", f"--path={db.cluster.datadir}", f"--start={start}", f"--end={end}")
        assert [line for line in wal.splitlines() if "RUNNING_XACTS" not in line] == []


def test_thirty_databases_share_the_default_slots_with_parallel_query(own_db, kafka, topic):
    cluster, name = own_db.cluster, topic()
    cluster.configure(fsync=False)
    assert own_db.value("SHOW max_worker_processes") == "8"
    own_db.close()
    databases = [Database(cluster, f"shop_{number}") for number in range(30)]
    for db in databases:
        cluster.create_database(db.name, extension=False, options="TEMPLATE own")
    own_db.sql("CREATE TABLE numbers WITH (parallel_workers = 2) AS SELECT generate_series(1, 1000)")
    own_db.sql("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0")

    # One database never rests, and still must not keep the others out.
    with SteadyLoad(own_db, topic()) as load:
        for turn in range(2):
            for db in databases:
                db.sql("SELECT outbox.emit(%s, %s::text, key => current_database())", [name, turn])
            [plan] = own_db.value("EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM numbers")
            assert plan["Plan"]["Workers Launched"] == 2
            # Not outbox.wait(), which would itself ask for a relay.
            wait_for(lambda: kafka.count(name) >= 30 * (turn + 1), timeout=60)  # noqa: B023
    load.assert_delivered_in_order(kafka)

    records = [(record.key().decode(), record.value()) for record in kafka.read_all(name)]
    for db in databases:
        assert [value for key, value in records if key == db.name] == [b"0", b"1"]
        assert db.value("SELECT state FROM outbox.status") == "running"
        db.close()


def test_a_database_that_is_being_checked_takes_the_next_turn(own_db):
    cluster = own_db.cluster
    own_db.close()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # Each turn now lasts as long as a request for metadata may.
        cluster.configure(fsync=False, outbox_bootstrap_servers=f"127.0.0.1:{silent.getsockname()[1]}")
        for number in range(15):
            cluster.create_database(f"shop_{number}", extension=False, options="TEMPLATE own")
        last = Database(cluster, "shop_14")
        found = last.sql("SELECT name FROM outbox.check() WHERE fix IS NOT NULL")
    assert found == [("brokers",), ("durability",)]


@pytest.mark.parametrize("worker", ["outbox relay", "outbox launcher"])
def test_a_terminated_worker_comes_back(db, new_db, kafka, topic, worker):
    find = f"SELECT pid {WORKERS} AND backend_type = %s AND coalesce(datname = current_database(), true)"
    with SteadyLoad(db, topic(partitions=3)) as load:
        for _ in range(2):
            load.wait_for_more()
            pid = wait_for(lambda: db.value(find, [worker]))
            assert db.value("SELECT pg_terminate_backend(%s, 10000)", [pid])
        wait_for(lambda: db.value(find, [worker]))
        new_db().wait_for_state("running")
    load.assert_delivered_in_order(kafka)
    assert len(db.sql(f"SELECT {WORKERS} AND datname = current_database()")) == 1


def test_cancelling_a_worker_does_no_harm(db, kafka, topic):
    with SteadyLoad(db, topic()) as load:
        for _ in range(3):
            load.wait_for_more()
            db.sql(f"SELECT pg_cancel_backend(pid) {WORKERS}")
    load.assert_delivered_in_order(kafka)


def test_fast_shutdown_with_a_broker_that_accepts_and_never_answers(own_db):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        own_db.set("outbox.bootstrap_servers", f"127.0.0.1:{silent.getsockname()[1]}")
        own_db.sql("SELECT outbox.emit('orders', 'x')")
        silent.settimeout(30)
        with silent.accept()[0]:
            started = time.monotonic()
            own_db.cluster.stop("fast")
            assert time.monotonic() - started < 5
    assert "database system is shut down" in own_db.cluster.log()


def test_fast_shutdown_with_events_in_flight_to_a_frozen_broker(own_db, kafka, topic):
    try:
        with SteadyLoad(own_db, topic()) as load:
            load.wait_for_more()
            own_db.drain()
            kafka.freeze()
            load.wait_for_more()
        started = time.monotonic()
        own_db.cluster.stop("fast")
        assert time.monotonic() - started < 5
    finally:
        kafka.thaw()
    own_db.close()
    own_db.cluster.start()
    load.assert_delivered_in_order(kafka)
