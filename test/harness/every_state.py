"""A database with events, messages and helpers in every state, for tests that move or upgrade it."""

import psycopg
import pytest

from harness.database import Database
from harness.kafka import Kafka
from harness.lanes import TOO_LARGE
from harness.records import texts
from harness.subscriber import subscribe, wait_for_payloads, wait_for_rows
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, %s)"
CONTENTS = [
    "SELECT position, id, status, topic, key, payload, attempts, last_error FROM outbox.events ORDER BY 1",
    "SELECT id, failed_at, blocked_count FROM outbox.failed_events",
    "SELECT pending, failed, blocked, published FROM outbox.status",
    "TABLE outbox.topic_options",
    "SELECT role::text, level, topics FROM outbox.access",
    "TABLE outbox.claims ORDER BY 1, 2",
    "TABLE outbox.versions",
    "SELECT name, topics, handler, owner::text, failed FROM outbox.subscriptions",
    "SELECT topic, next_offset FROM outbox.offsets WHERE partition = 0",
    "TABLE outbox.inbox_failures",
    "SELECT tbl::text, kind, topic, enabled, options FROM outbox.helpers ORDER BY 1",
    "SELECT schema, suffix, author::text, options FROM outbox.route_rules",
    "TABLE outbox.avro_schemas",
]
HELPERS = """
    CREATE TABLE orders (id integer PRIMARY KEY, status text, secret text);
    SELECT outbox.capture('orders', 'helped.orders', '{id,status}', condition => $$status <> 'draft'$$);
    CREATE TABLE outboxevent (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb);
    SELECT outbox.route('outboxevent', 'helped.${aggregatetype}', keep_rows => false);
    SELECT outbox.route_tables('public', '_outbox', 'helped.{table}', later_tables => true);
    SELECT outbox.configure_topic('helped.avro', avro_schema => '"long"')"""
HELPED_WRITES = """
    INSERT INTO orders VALUES (1, 'draft', 'hidden'), (2, 'new', 'hidden');
    UPDATE orders SET status = 'paid' WHERE id = 2;
    DELETE FROM orders;
    INSERT INTO outboxevent VALUES (gen_random_uuid(), 'invoice', '7', 'Sent', '{"n": 1}');
    CREATE TABLE later_outbox (key text, payload text);
    INSERT INTO later_outbox VALUES ('k', 'late');
    SELECT outbox.emit('helped.avro', 5)"""
NEW, PAID = {"id": 2, "status": "new"}, {"id": 2, "status": "paid"}
HELPED_EVENTS = [
    ("helped.orders", "2", "orders.insert", {"op": "insert", "before": None, "after": NEW}),
    ("helped.orders", "2", "orders.update", {"op": "update", "before": NEW, "after": PAID}),
    ("helped.orders", "2", "orders.delete", {"op": "delete", "before": PAID, "after": None}),
    ("helped.invoice", "7", "Sent", {"n": 1}),
    ("helped.later", "k", None, "late"),
    ("helped.avro", None, None, 5),
]


def contents(db: Database) -> list[object]:
    return [db.sql(query) for query in CONTENTS]


def fill(db: Database, name: str) -> list[object]:
    """Leaves a published, a failed, a blocked and a pending event, with the relay paused.

    A subscription has failed on the published one, and tables have each kind of helper. It needs a role
    `shop`, and a topic with SMALL_LIMIT.
    """
    db.sql(HELPERS)
    db.sql("SELECT outbox.configure_topic(%s, max_attempts => 1)", [name])
    db.sql("SELECT outbox.grant_access('shop', 'emit', ARRAY[%s])", [name])
    db.sql("SELECT outbox.claim('m', 'h'), outbox.claim_version('a', 2, 'h')")
    subscribe(db, name, ", max_attempts => 1")
    db.sql("""INSERT INTO refused VALUES ('"published"')""")
    db.sql(EMIT, [name, "published", "a"])
    wait_for_rows(db, "SELECT status FROM outbox.inbox_failures", [("failed",)])
    db.drain()
    db.sql(EMIT, [name, TOO_LARGE, "a"])
    db.sql(EMIT, [name, "blocked", "a"])
    counts = "SELECT failed, blocked, published FROM outbox.status"
    wait_for(lambda: db.sql(counts) == [(1, 1, 1)], what="the refusal")
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "pending", "b"])
    return contents(db)


def assert_helpers_work(db: Database) -> None:
    """It rolls back, so their topics need not exist."""
    with db.connect() as session, session.transaction(force_rollback=True):
        session.execute(HELPED_WRITES)
        events = "SELECT topic, key, event_type, payload FROM outbox.events WHERE topic ^@ 'helped.'"
        assert session.execute(f"{events} ORDER BY position").fetchall() == HELPED_EVENTS
        assert session.execute("TABLE outboxevent").fetchall() == []
        with pytest.raises(psycopg.errors.UndefinedColumn):
            session.execute("ALTER TABLE orders RENAME status TO state")


def assert_carries_on(db: Database, kafka: Kafka, name: str) -> None:
    assert_helpers_work(db)
    shop = db.connect("shop")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        shop.execute(EMIT, ["another-topic", "refused", "a"])
    shop.execute(EMIT, [name, "new", "a"])
    assert kafka.count(name) == 1

    db.sql("SELECT outbox.resume()")
    assert texts(kafka.read(name, 2)) == ["published", "pending"]
    db.sql("SELECT outbox.retry(id, 'mended') FROM outbox.failed_events")
    db.drain()
    wait_for_payloads(db, ["pending"])
    db.sql("DELETE FROM refused; SELECT outbox.inbox_retry('s')")
    wait_for_payloads(db, ["pending", "published", "mended", "blocked", "new"])
    assert db.sql("SELECT outbox.claim('m', 'h'), outbox.claim_version('a', 2, 'h')") == [(False, False)]
    db.close()
    assert texts(kafka.read_all(name)) == ["published", "pending", "mended", "blocked", "new"]
