"""pg_upgrade carries the events over, and publishing goes on where it stopped."""

from harness.database import Database
from harness.postgres import Cluster
from harness.records import texts

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def test_pg_upgrade_sends_nothing_and_the_new_cluster_sends_the_rest(own_db, settings, kafka, topic):
    old, name = own_db, topic()
    old.sql(EMIT, [name, "published"])
    old.drain()
    # The event stays unsent for want of brokers, which are back when pg_upgrade starts this cluster.
    old.cluster.configure(outbox_bootstrap_servers="")
    old.wait_for_state("not_configured")
    old.sql(EMIT, [name, "pending"])
    old.sql("ALTER SYSTEM RESET outbox.bootstrap_servers")
    old.close()
    old.cluster.stop()

    with Cluster(settings) as server:
        server.stop()
        server.upgrade_from(old.cluster)
        assert kafka.count(name) == 1
        server.start()
        new = Database(server, old.name)
        if new.value("SELECT current_setting('server_version_num')::integer < 150000"):
            # Only an upgrade from 14 to 14 changes the database's OID, which makes it look like a copy.
            new.sql("SELECT outbox.resume()")
        new.sql(EMIT, [name, "upgraded"])
        new.drain()
        new.close()

    assert texts(kafka.read_all(name)) == ["published", "pending", "upgraded"]
