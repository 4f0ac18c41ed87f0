"""Exactly-once delivery outlives a moment without a group coordinator, as on a cluster's first day."""

from confluent_kafka import KafkaError

from harness.mock import MockKafka
from harness.waiting import wait_for

GATE = """
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
    CREATE TRIGGER gate BEFORE INSERT ON outbox.intents FOR EACH ROW EXECUTE FUNCTION gate()"""
WAITING = "SELECT true FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


def test_a_commit_that_librdkafka_never_finishes_is_given_up(db):
    with MockKafka() as mock:
        mock.create_topic("t")
        db.set("outbox.delivery", "exactly_once")
        db.set("outbox.bootstrap_servers", mock.bootstrap)
        db.sql(GATE)
        holder = db.connect()
        # The relay sends, but cannot save the intent that must come before its commit.
        with holder.transaction():
            holder.execute("SELECT pg_advisory_xact_lock(1)")
            db.sql("SELECT outbox.emit('t', 'x')")
            wait_for(lambda: db.value(WAITING), what="the relay at the gate")
            # A fourth would make the client reconnect, which frees it.
            mock.push_find_coordinator_errors(*[KafkaError.COORDINATOR_NOT_AVAILABLE] * 3)
        db.drain(timeout=40)
    assert db.sql("SELECT status, attempts FROM outbox.events") == [("published", 0)]
