"""Kafka never gets ahead of a synchronous standby, and a promoted standby sends all that it has."""

from concurrent.futures import ThreadPoolExecutor

from harness.database import Database
from harness.records import first_appearances, texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"
EMIT_MANY = "SELECT outbox.emit(%s, n, 'k')::text FROM generate_series(1, 1000) n"


def test_every_replicated_event_arrives_with_its_id_after_promotion(own_db, kafka, topic):
    db, primary, name = own_db, own_db.cluster, topic()
    with primary.standby() as server:
        primary.configure(synchronous_standby_names="standby")
        sent = [event for (event,) in db.sql(EMIT_MANY, [name])]
        db.drain()
        # Only the primary loses its brokers, so the standby could send these if it tried.
        primary.configure(outbox_bootstrap_servers="")
        db.wait_for_state("not_configured")
        db.sql("SET synchronous_commit = remote_apply")
        unsent = [event for (event,) in db.sql(EMIT_MANY, [name])]

        standby = Database(server, db.name)
        assert standby.value("SELECT count(*) FROM outbox.pending_events") == 1000
        assert standby.value("SELECT count(*) FROM outbox.failed_events") == 0
        assert standby.sql("SELECT topic, pending FROM outbox.topic_stats") == [(name, 1000)]
        assert kafka.count(name) == 1000

        primary.stop("immediate")
        assert standby.value("SELECT pg_promote()")
        standby.drain()
        standby.close()

    ids = [dict(record.headers())["eventId"].decode() for record in kafka.read_all(name)]
    assert first_appearances(ids) == sent + unsent


def test_a_cancelled_wait_sends_nothing_and_does_not_hold_up_shutdown(own_db, kafka, topic):
    db, primary, name = own_db, own_db.cluster, topic()
    with primary.standby() as server:
        primary.configure(synchronous_standby_names="standby")
        db.sql(EMIT, [name, "confirmed"])
        db.drain()
        server.stop()

        with ThreadPoolExecutor(1) as pool:
            commit = pool.submit(db.connect().execute, EMIT, [name, "cancelled"])
            cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            wait_for(lambda: db.value(cancel), what="the commit to wait for the standby")
            commit.result()
        assert db.sql("SELECT payload FROM outbox.pending_events") == [("cancelled",)]
        activity = "SELECT query FROM pg_stat_activity WHERE pid = (SELECT pid FROM outbox.status)"
        wait_for(lambda: db.value(activity) == "waiting for a synchronous standby", what="the fence")

        db.close()
        primary.stop("fast")
        assert "database system is shut down" in primary.log()
        assert texts(kafka.read_all(name)) == ["confirmed"]

        # The standby never had that commit, so sending it would have made a ghost.
        server.start()
        standby = Database(server, db.name)
        assert standby.value("SELECT pg_promote()")
        standby.sql(EMIT, [name, "promoted"])
        standby.drain()
        standby.close()

    assert first_appearances(texts(kafka.read_all(name))) == ["confirmed", "promoted"]
