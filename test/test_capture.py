"""Captured tables, from the statement to Kafka. sql/capture.sql has the details of the events."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness.waiting import wait_for

ROWS = 2000


def replayed(records):
    """The table as a consumer rebuilds it. No row's version may ever go back."""
    rows = {}
    for record in records:
        after = json.loads(record.value())["after"]
        key = int(record.key())
        if after is None:
            rows.pop(key, None)
        else:
            assert after["version"] >= rows.get(key, 0)
            rows[key] = after["version"]
    return rows


def test_changes_reach_kafka_in_utf8(new_db, kafka, topic):
    db, name = new_db(options="ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"), topic()
    db.sql('CREATE TABLE "café" (id text PRIMARY KEY, "thé" text)')
    db.sql("SELECT outbox.capture('café', %s, '{thé}', tombstones => true)", [name])
    db.sql("INSERT INTO café VALUES ('é', 'ü'); DELETE FROM café")
    records = kafka.read(name, 3)
    assert [(r.key().decode(), dict(r.headers())["eventType"].decode()) for r in records] == [
        ("é", f"café.{op}") for op in ("insert", "delete", "delete")
    ]
    assert [r.value() and json.loads(r.value()) for r in records] == [
        {"op": "insert", "before": None, "after": {"thé": "ü"}},
        {"op": "delete", "before": {"thé": "ü"}, "after": None},
        None,
    ]


def test_merge_gives_an_event_for_each_action(db):
    if db.connect().info.server_version < 150000:
        pytest.skip("MERGE came with PostgreSQL 15")
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, n integer); INSERT INTO t VALUES (1, 0), (2, 0), (3, 3)")
    db.sql("SELECT outbox.pause(), outbox.capture('t', 't', '{n}')")
    db.sql(
        """MERGE INTO t USING generate_series(1, 4) s ON id = s
           WHEN MATCHED AND s = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET n = s
           WHEN NOT MATCHED THEN INSERT VALUES (s, s)"""
    )
    events = db.sql("SELECT key, event_type FROM outbox.events ORDER BY key")
    assert events == [("1", "t.delete"), ("2", "t.update"), ("4", "t.insert")]


def write_until(db, stop):
    """Several rows a transaction, in the order that would deadlock with a backfill that waits."""
    with db.cluster.connect(db.name) as session:
        while not stop.is_set():
            first = random.randrange(ROWS - 50)
            with session.transaction():
                for key in (first + 40, first + 20):
                    session.execute("UPDATE t SET version = version + 1 WHERE id = %s", [key])
                session.execute("UPDATE t SET unpublished = random() WHERE id = %s", [first + 10])
                session.execute("UPDATE t SET id = id + %s WHERE id = %s", [ROWS, first + 5])
                session.execute("DELETE FROM t WHERE id = %s", [first])


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_backfill_under_load_leaves_the_consumer_with_the_table(db, kafka, topic, in_batches):
    name, stop, notices = topic(partitions=3), Event(), []
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, version integer DEFAULT 0, unpublished float8)")
    db.sql("INSERT INTO t SELECT generate_series(1, %s::integer)", [ROWS])
    session = db.connect()
    session.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until, db, stop)
        try:
            wait_for(lambda: db.value("SELECT max(version) > 0 FROM t"))
            session.execute(
                "SELECT outbox.capture('t', %s, '{version}', backfill => %s)", [name, not in_batches]
            )
            if in_batches:
                session.execute("CALL outbox.backfill('t', 50)")
        finally:
            stop.set()
    writer.result()
    db.drain()
    assert replayed(kafka.read_all(name)) == dict(db.sql("SELECT id, version FROM t"))
    assert "existing rows" in notices[-1]


def test_a_backfill_waits_for_a_changed_row_and_holds_no_other(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, version integer DEFAULT 0)")
    db.sql("INSERT INTO t SELECT generate_series(1, 9)")
    db.sql("SELECT outbox.pause(), outbox.capture('t', 't', '{version}')")
    writer, filler = db.connect(options="-c lock_timeout=500ms"), db.connect()
    with ThreadPoolExecutor() as pool:
        with writer.transaction():
            writer.execute("UPDATE t SET version = 1 WHERE id = 5")
            backfill = pool.submit(filler.execute, "CALL outbox.backfill('t')")
            wait_for(lambda: db.value("SELECT pg_blocking_pids(%s)", [filler.info.backend_pid]))
            writer.execute("UPDATE t SET version = 1 WHERE id = 4")
        backfill.result()
    events = "SELECT key::integer, payload #> '{after,version}' FROM outbox.events ORDER BY 1, position"
    unchanged = [(key, 0) for key in (1, 2, 3, 6, 7, 8, 9)]
    assert db.sql(events) == [*unchanged[:3], (4, 0), (4, 1), (5, 1), (5, 1), *unchanged[3:]]


def test_a_long_backfill_reports_progress(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100001)")
    session, notices = db.connect(), []
    session.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    session.execute("SELECT outbox.pause(), outbox.capture('t', 't', '{id}', backfill => true)")
    session.execute("CALL outbox.backfill('t')")
    assert notices == ['emitted 100000 rows of "t" so far', 'emitted 100001 existing rows of "t"'] * 2


@pytest.mark.parametrize("dump_options", [[], ["--schema-only"]])
def test_helpers_survive_a_restore_without_firing(db, new_db, tmp_path, dump_options):
    db.sql(
        """CREATE TABLE t (gone integer, id integer PRIMARY KEY, "it's\\" text) PARTITION BY RANGE (id);
           CREATE TABLE t_rest PARTITION OF t DEFAULT;
           ALTER TABLE t DROP gone;
           CREATE TABLE a_out (payload text);
           INSERT INTO t VALUES (1); INSERT INTO a_out VALUES ('x');
           SELECT outbox.pause(), outbox.capture('t', 't', ARRAY['it''s\\'], condition => 'id < 9');
           SELECT outbox.route_tables('public', '_out', '{table}', later_tables => true)"""
    )
    copy, archive = new_db(extension=False), tmp_path / "dump"
    db.cluster.run("pg_dump", "--format=custom", f"--file={archive}", *dump_options, db.cluster.dsn(db.name))
    db.cluster.run(
        "pg_restore", "--exit-on-error", "--jobs=2", f"--dbname={db.cluster.dsn(copy.name)}", str(archive)
    )

    helpers = "SELECT * FROM outbox.helpers ORDER BY kind"
    assert copy.sql(helpers) == db.sql(helpers)
    assert copy.sql("TABLE outbox.route_rules") == (
        [] if dump_options else db.sql("TABLE outbox.route_rules")
    )
    copy.sql("INSERT INTO t VALUES (2), (9); INSERT INTO a_out VALUES ('y')")
    assert copy.sql("SELECT topic, key FROM outbox.events ORDER BY position") == [("t", "2"), ("a", None)]
