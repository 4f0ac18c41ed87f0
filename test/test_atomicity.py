"""An event reaches Kafka exactly when the (sub)transaction that emitted it commits."""

import random

import psycopg
import pytest

from harness.records import texts

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def test_rolled_back_work_never_appears(db, kafka, topic):
    name = topic()
    session = db.connect()
    with session.transaction(force_rollback=True):
        session.execute(EMIT, [name, "rolled back"])
    with session.transaction():
        with session.transaction(force_rollback=True):
            session.execute(EMIT, [name, "rolled back to a savepoint"])
        session.execute(EMIT, [name, "kept"])
    session.execute("BEGIN")
    session.execute(EMIT, [name, "disconnected"])
    session.close()
    db.sql(EMIT, [name, "last"])
    db.drain()

    assert texts(kafka.read_all(name)) == ["kept", "last"]


def test_a_commit_that_fails_after_its_events_are_written_holds_nothing_up(db, kafka, topic):
    """The server looks for serialization failures after the outbox has drawn its tickets."""
    name = topic()
    db.sql("CREATE TABLE shifts (doctor text)")
    winner, loser = db.connect(), db.connect()
    for session, doctor in ((winner, "winner"), (loser, "loser")):
        session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        session.execute("INSERT INTO shifts SELECT %s WHERE NOT EXISTS (TABLE shifts)", [doctor])
        session.execute(EMIT, [name, doctor])
    winner.execute("COMMIT")
    with pytest.raises(psycopg.errors.SerializationFailure):
        loser.execute("COMMIT")
    db.sql(EMIT, [name, "last"])
    db.drain()

    assert texts(kafka.read_all(name)) == ["winner", "last"]


@pytest.mark.parametrize("seed", range(3))
def test_random_savepoints_keep_what_a_table_would(db, kafka, topic, seed):
    """Each event goes into an ordinary table too. Large ones move the buffer to disk and back."""
    name, dice = topic(), random.Random(seed)
    db.sql("CREATE TABLE model (n serial, size integer)")
    emit = """WITH added AS (INSERT INTO model (size) SELECT %s FROM generate_series(1, %s) RETURNING *)
              SELECT count(outbox.emit(%s, rpad(n::text, size, '.'), 'k')) FROM added"""
    model = "SELECT n, size FROM model ORDER BY n"
    stored = """SELECT encode(rtrim(payload_bytes, '.'), 'escape')::int, length(payload_bytes)
                FROM outbox.events ORDER BY position"""

    for turn in range(4):
        db.sql("BEGIN")
        depth = 0
        for _ in range(40):
            action = dice.choice(["emit", "emit", "emit", "save", "save", "release", "undo", "undo"])
            if action == "emit":
                size, count = dice.choice(
                    [(dice.randint(9, 99), dice.randint(1, 90)), (700_001, 2), (999, 1)]
                )
                db.sql(emit, [size, count, name])
            elif action == "save":
                depth += 1
                db.sql(f"SAVEPOINT s{depth}")
            elif depth > 0:
                level = dice.randint(1, depth)
                db.sql(f"RELEASE s{level}" if action == "release" else f"ROLLBACK TO s{level}")
                depth = level - (action == "release")
        assert db.sql(stored) == db.sql(model)
        db.sql("ROLLBACK" if turn == 1 else "COMMIT")
    db.drain()

    arrived = [(int(record.value().rstrip(b".")), len(record.value())) for record in kafka.scan(name)]
    assert arrived
    assert arrived == db.sql(model)


def test_a_large_transaction_takes_little_memory_and_arrives_in_order(db, kafka, topic):
    name, count = topic(), 200_000
    memory = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"
    db.sql("BEGIN")
    before = db.value(memory)
    db.sql(
        "SELECT count(outbox.emit(%s, lpad(n::text, 100), 'k')) FROM generate_series(1, %s) n", [name, count]
    )
    assert db.value(memory) - before < 16 << 20
    db.sql("COMMIT")
    db.drain(timeout=120)

    assert [int(record.value()) for record in kafka.scan(name)] == list(range(1, count + 1))


def test_a_procedure_that_commits_in_a_loop_keeps_no_memory(db):
    db.sql("SET synchronous_commit = off")
    db.sql("SELECT outbox.pause()")
    db.sql("""
        CREATE PROCEDURE run(INOUT grown bigint) LANGUAGE plpgsql AS $$
        BEGIN
            FOR n IN 1..5000 LOOP
                PERFORM outbox.emit('t', 'x');
                COMMIT;
                IF n IN (100, 5000) THEN
                    SELECT sum(used_bytes) - grown INTO grown FROM pg_backend_memory_contexts;
                END IF;
            END LOOP;
        END $$""")
    assert db.value("CALL run(0)") < 500_000
