"""The consumer runs only where it is needed, and is in nobody's way."""

import socket
from pathlib import Path

import pytest

from harness.database import Database
from harness.postgres import Cluster
from harness.subscriber import produce, subscribe, wait_for_payloads, wait_for_rows, wait_for_subscription
from harness.waiting import wait_for

CONSUMERS = "FROM pg_stat_activity WHERE backend_type = 'outbox consumer' AND datname = current_database()"
EMIT = "SELECT outbox.emit(%s, %s::text)"


def thread_names(threads):
    try:
        return [(thread / "comm").read_text().strip() for thread in threads.iterdir()]
    except OSError:  # one has just ended
        return []


def stall_in_handler(db, name):
    """Returns the session whose lock the handler waits for."""
    subscribe(db, name)
    holder = db.connect()
    holder.execute("BEGIN; LOCK refused")
    db.sql(EMIT, [name, 1])
    wait_for_rows(db, f"SELECT wait_event_type {CONSUMERS}", [("Lock",)])
    return holder


def test_a_stalled_handler_delays_no_publishing_and_can_be_terminated(db, kafka, topic):
    name = topic()
    assert db.sql(f"SELECT {CONSUMERS}") == []
    holder = stall_in_handler(db, name)
    db.sql(EMIT, [name, 2])
    db.drain()

    assert db.value(f"SELECT pg_terminate_backend(pid, 5000) {CONSUMERS}")
    holder.execute("COMMIT")
    wait_for_payloads(db, [1, 2])
    db.sql("SELECT outbox.unsubscribe('s')")
    wait_for_rows(db, f"SELECT {CONSUMERS}", [])


def test_replaced_clients_end_their_threads(db, kafka, topic):
    name = topic()
    subscribe(db, name)
    for count in range(1, 6):
        db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'remember')", [name])
        produce(kafka, name, [{"value": "1"}])
        wait_for_payloads(db, [1] * count)

    threads = Path(f"/proc/{db.value('SELECT pid FROM outbox.subscriptions')}/task")
    # The subscription's client, and the one that watches the brokers.
    wait_for(lambda: thread_names(threads).count("rdk:main") == 2, timeout=15)


def test_a_database_is_dropped_under_a_running_handler(db, topic):
    name = topic()
    db.sql("CREATE FUNCTION nap(outbox.message) RETURNS void LANGUAGE sql AS 'SELECT pg_sleep(100)'")
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'nap', '100s'), outbox.emit(%s, 1)", [name, name])
    wait_for_rows(db, f"SELECT wait_event {CONSUMERS}", [("PgSleep",)])
    db.close()
    with db.cluster.connect() as admin:
        admin.execute(f"DROP DATABASE {db.name}")
        assert admin.execute("SELECT FROM pg_stat_activity WHERE datname = %s", [db.name]).fetchall() == []


def test_the_consumer_leaves_with_the_extension(db, topic):
    subscribe(db, topic())
    wait_for_subscription(db, "running")
    db.sql("DROP EXTENSION outbox CASCADE")
    wait_for_rows(db, f"SELECT {CONSUMERS}", [])


def test_a_template_copy_consumes_nothing_until_it_is_resumed(db, new_db, kafka, topic):
    name = topic()
    subscribe(db, name)
    wait_for_subscription(db, "running")
    db.close()
    copy = new_db(extension=False, options=f"TEMPLATE {db.name}")
    produce(kafka, name, [{"value": "1"}])
    wait_for_payloads(db, [1])
    assert copy.sql("SELECT state, pid, (SELECT count(*) FROM seen) FROM outbox.subscriptions") == [
        ("restored", None, 0)
    ]
    copy.sql("SELECT outbox.resume()")
    wait_for_payloads(copy, [1])


def test_a_reload_with_other_brokers_takes_effect(own_db, kafka, topic):
    db, name = own_db, topic()
    subscribe(db, name)
    produce(kafka, name, [{"value": "1"}])
    wait_for_payloads(db, [1])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        db.cluster.configure(outbox_bootstrap_servers=f"127.0.0.1:{closed.getsockname()[1]}")
        wait_for_subscription(db, "broker_unavailable")
    produce(kafka, name, [{"value": "2"}])
    db.cluster.configure(outbox_bootstrap_servers=None)
    wait_for_payloads(db, [1, 2])
    wait_for_subscription(db, "running")


def test_a_standby_takes_over_after_a_shutdown_inside_a_handler(own_db, topic):
    db = own_db
    stall_in_handler(db, topic())
    with db.cluster.standby() as server:
        standby = Database(server, db.name)
        assert standby.sql("SELECT state, pid FROM outbox.subscriptions") == [("standby", None)]
        db.cluster.stop()
        assert standby.value("SELECT pg_promote()")
        wait_for_payloads(standby, [1])
        standby.close()


@pytest.mark.parametrize("limit", [{"outbox.max_consumers": 1}, {"max_worker_processes": 3}], ids=str)
def test_databases_take_turns_when_slots_are_short(settings, topic, limit):
    name = topic()
    with Cluster(settings | limit | {"fsync": False}) as cluster:
        databases = [Database(cluster, each) for each in ("a", "b")]
        for db in databases:
            cluster.create_database(db.name)
            subscribe(db, name)
        databases[0].sql(EMIT, [name, 1])
        wait_for(lambda: all(db.sql("SELECT payload FROM seen") == [(1,)] for db in databases))
        for db in databases:
            assert (
                db.value("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'outbox consumer'") < 2
            )
            db.close()
