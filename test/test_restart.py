"""A clean restart sends nothing twice, and a crash loses nothing."""

from concurrent.futures import ThreadPoolExecutor

import psycopg

from harness.records import first_appearances, texts
from harness.waiting import wait_for

EMIT_RANGE = "SELECT count(outbox.emit(%s, n, 'k')) FROM generate_series(%s::int, %s::int) n"


def test_a_clean_restart_sends_nothing_twice(own_db, kafka, topic):
    db, name = own_db, topic()
    for last in (100, 200, 300):
        db.sql(EMIT_RANGE, [name, last - 99, last])
        kafka.read(name, last)  # unlike outbox.wait(), this does not make the relay save its cursor
        db.close()
        db.cluster.restart()
    db.drain()

    assert texts(kafka.read_all(name)) == [str(n) for n in range(1, 301)]


def test_crashes_under_load_lose_nothing_and_invent_nothing(own_db, kafka, topic):
    db, name, writers = own_db, topic(partitions=2), 4
    db.sql("CREATE TABLE orders (n serial, writer text)")

    def write(writer, session):
        session.execute(f"SET synchronous_commit = {'off' if writer % 2 else 'on'}")
        try:
            while True:
                session.execute(
                    """WITH placed AS (INSERT INTO orders (writer) VALUES (%s) RETURNING *)
                       SELECT outbox.emit(%s, n, writer) FROM placed""",
                    [str(writer), name],
                )
        except psycopg.OperationalError:
            return

    for _ in range(3):
        goal = kafka.count(name) + 500
        with ThreadPoolExecutor(writers) as pool:
            running = [pool.submit(write, writer, db.connect()) for writer in range(writers)]
            try:
                wait_for(lambda goal=goal: kafka.count(name) >= goal, what="events to flow")
            finally:
                db.cluster.stop("immediate")
        for writer in running:
            writer.result()
        db.close()
        db.cluster.start()
    db.drain()

    records = kafka.read_all(name)
    for writer in map(str, range(writers)):
        committed = [
            n for (n,) in db.sql("SELECT n::text FROM orders o WHERE writer = %s ORDER BY o.n", [writer])
        ]
        assert first_appearances(texts(r for r in records if r.key() == writer.encode())) == committed


def test_events_flow_when_the_clock_is_behind_the_cursor(own_db, kafka, topic):
    """Tickets follow the clock, so moving the cursor forward is the same as setting the clock back."""
    db, name = own_db, topic()
    db.sql(EMIT_RANGE, [name, 1, 1])
    db.drain()
    db.sql("UPDATE outbox.cursors SET position = position * 2")
    db.close()
    db.cluster.restart()
    db.sql(EMIT_RANGE, [name, 2, 2])
    db.drain()

    assert texts(kafka.read_all(name)) == ["1", "2"]
