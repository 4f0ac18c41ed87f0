"""A subscriber to all tables receives the events, and publishes only after outbox.resume()."""

from harness.database import Database
from harness.postgres import Cluster
from harness.records import texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"
EVENTS = "SELECT payload, status FROM outbox.events ORDER BY position"


def test_a_subscriber_is_silent_until_the_cut_over(settings, kafka, topic):
    name = topic()
    with Cluster(settings | {"wal_level": "logical", "max_worker_processes": 16}) as cluster:
        source, target = Database(cluster, "source"), Database(cluster, "target")
        cluster.create_database("source")
        cluster.create_database("target")
        source.sql(EMIT, [name, "copied"])
        source.sql("CREATE PUBLICATION everything FOR ALL TABLES")
        # Within one cluster, CREATE SUBSCRIPTION would wait for itself to make the slot.
        source.sql("SELECT pg_create_logical_replication_slot('everything', 'pgoutput')")
        target.sql(
            f"CREATE SUBSCRIPTION everything CONNECTION $${cluster.dsn('source')}$$ "
            "PUBLICATION everything WITH (create_slot = false)"
        )
        source.sql(EMIT, [name, "streamed"])
        source.drain()
        source.sql("SELECT outbox.pause()")
        source.sql(EMIT, [name, "unsent"])

        expected = [("copied", "published"), ("streamed", "published"), ("unsent", "pending")]
        loaded = "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"
        wait_for(lambda: target.value(loaded) and target.sql(EVENTS) == expected, 60, "the subscriber")
        assert target.value("SELECT state FROM outbox.status") == "restored"
        assert kafka.count(name) == 2

        target.sql("DROP SUBSCRIPTION everything")
        target.sql("SELECT outbox.resume()")
        target.sql(EMIT, [name, "cut over"])
        target.drain()
        source.close()
        target.close()

    assert texts(kafka.read_all(name)) == ["copied", "streamed", "unsent", "cut over"]
