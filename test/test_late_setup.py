"""Without preloading or without brokers, emit stores events, which flow once both are there."""

from harness.database import Database
from harness.postgres import Cluster
from harness.records import texts


def emit_twice(db, name, first):
    """From two sessions, as each has its own ticket counter without preloading. Returns the warnings."""
    warnings = []
    sessions = [db.connect(), db.connect()]
    sessions[0].add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    for n in range(4):
        sessions[n % 2].execute("SELECT outbox.emit(%s, %s, 'k')", [name, first + n])
    return warnings


def test_events_wait_for_preloading_and_then_for_brokers(kafka, topic):
    name = topic()
    with Cluster(preload=False) as cluster:
        cluster.create_database("shop")
        db = Database(cluster, "shop")
        assert emit_twice(db, name, 0) == [
            "events are stored but not published, because outbox is not preloaded"
        ]
        assert db.sql("SELECT state, pending, last_error FROM outbox.status") == [
            ("not_configured", 4, "outbox is not in shared_preload_libraries")
        ]

        cluster.configure(shared_preload_libraries="outbox")
        db.close()
        cluster.restart()
        assert emit_twice(db, name, 4) == ["events are stored but not published, because no brokers are set"]
        db.wait_for_state("not_configured")
        assert "outbox.bootstrap_servers" in db.value("SELECT last_error FROM outbox.status")

        cluster.configure(outbox_bootstrap_servers=kafka.bootstrap)
        db.drain()
        db.close()

    assert texts(kafka.read_all(name)) == [str(n) for n in range(8)]
