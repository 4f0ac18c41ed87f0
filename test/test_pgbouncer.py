"""Clients that share a server connection share neither context nor events."""

import psycopg
import pytest

from harness.pgbouncer import pgbouncer

EMIT = "SELECT outbox.emit(%s, %s, 'k')"
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
SET_CONTEXT = f"SELECT outbox.set_context('first client', '{TRACE}')"


def test_nothing_leaks_from_one_client_to_the_next(db, kafka, topic):
    name = topic()
    with (
        pgbouncer(db.cluster, db.name) as dsn,
        psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as first,
        psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as second,
    ):
        backend = "SELECT pg_backend_pid()"
        assert first.execute(backend).fetchone() == second.execute(backend).fetchone()

        for ending in ("COMMIT", "ROLLBACK", "PREPARE TRANSACTION 'pooled'"):
            first.execute(f"BEGIN; {SET_CONTEXT}")
            first.execute(EMIT, [name, ending])
            first.execute(ending)
            second.execute(EMIT, [name, "second client"])
        second.execute("ROLLBACK PREPARED 'pooled'")

        first.execute(SET_CONTEXT)
        second.execute(EMIT, [name, "second client"])

        with pytest.raises(psycopg.errors.DivisionByZero):
            first.execute(f"{SET_CONTEXT}; SELECT outbox.emit('{name}', 'error'); SELECT 1 / 0")
        second.execute(EMIT, [name, "second client"])
        assert second.execute("SELECT outbox.wait()").fetchone() == (True,)

    context = [
        (record.value(), {key: value for key, value in record.headers() if key != "eventId"})
        for record in kafka.read_all(name)
    ]
    assert context == [
        (b"COMMIT", {"correlationId": b"first client", "traceparent": TRACE.encode()}),
        *[(b"second client", {})] * 5,
    ]
