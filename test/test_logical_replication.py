"""A subscriber to all tables receives the events, and publishes only after outbox.resume()."""

import pytest

from harness.database import Database
from harness.postgres import Cluster
from harness.records import texts
from harness.subscriber import RECORDER, produce, subscribe, wait_for_payloads
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"
LOADED = "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"
EVENTS = "SELECT payload, status FROM outbox.events ORDER BY position"


@pytest.fixture
def pair(settings):
    """A source, and a target for `replicate`."""
    with Cluster(settings | {"wal_level": "logical", "max_worker_processes": 16}) as cluster:
        source, target = Database(cluster, "source"), Database(cluster, "target")
        cluster.create_database("source")
        cluster.create_database("target")
        yield source, target
        source.close()
        target.close()


def replicate(source, target):
    source.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    # Within one cluster, CREATE SUBSCRIPTION would wait for itself to make the slot.
    source.sql("SELECT pg_create_logical_replication_slot('everything', 'pgoutput')")
    target.sql(
        f"CREATE SUBSCRIPTION everything CONNECTION $${source.cluster.dsn('source')}$$ "
        "PUBLICATION everything WITH (create_slot = false)"
    )


def test_a_subscriber_is_silent_until_the_cut_over(pair, kafka, topic):
    name, (source, target) = topic(), pair
    source.sql(EMIT, [name, "copied"])
    replicate(source, target)
    source.sql(EMIT, [name, "streamed"])
    source.drain()
    source.sql("SELECT outbox.pause()")
    source.sql(EMIT, [name, "unsent"])

    expected = [("copied", "published"), ("streamed", "published"), ("unsent", "pending")]
    wait_for(lambda: target.value(LOADED) and target.sql(EVENTS) == expected, 60, "the subscriber")
    assert target.value("SELECT state FROM outbox.status") == "restored"
    assert kafka.count(name) == 2

    target.sql("DROP SUBSCRIPTION everything")
    target.sql("SELECT outbox.resume()")
    target.sql(EMIT, [name, "cut over"])
    target.drain()
    assert texts(kafka.read_all(name)) == ["copied", "streamed", "unsent", "cut over"]


def test_a_duplicate_message_does_not_stop_replication(pair, kafka, topic):
    name, (source, target) = topic(), pair
    subscribe(source, name)
    target.sql(RECORDER + "; ALTER TABLE seen ALTER n DROP IDENTITY")
    replicate(source, target)
    wait_for(lambda: target.value(LOADED), 60, "the subscriber")
    ids = [*range(100), 7, *range(100, 200), 199, 200]
    produce(kafka, name, [{"value": str(n), "headers": {"eventId": str(n)}} for n in ids])
    wait_for_payloads(target, list(range(201)))
    assert target.value("SELECT count(*) FROM outbox.claims") == 201
