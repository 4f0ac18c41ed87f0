"""Values and headers of a few kilobytes are compressed as they are emitted."""

import json
import random

import pytest

SIZES = [1_000, 2_100, 8_000, 9_000, 200_000]
EMIT = "SELECT outbox.emit(%s, %s::bytea, 'k', headers => %s)"


def events():
    rng = random.Random(0)
    values = [(b"order " * size)[:size] for size in SIZES] + [rng.randbytes(size) for size in SIZES]
    return [(value, {"h": value.hex()[: len(value)]}) for value in values]


def test_they_stay_whole_in_views_in_kafka_and_in_a_replay(db, kafka, topic):
    name = topic()
    view = "SELECT payload_bytes, headers FROM outbox.events ORDER BY position"

    db.sql("BEGIN")
    for value, headers in events():
        db.sql(EMIT, [name, value, json.dumps(headers)])
    assert db.sql(view) == events()
    db.sql("COMMIT")
    assert db.sql(view) == events()
    db.drain()
    db.sql("SELECT outbox.replay(%s, '-infinity')", [name])

    records = kafka.read(name, 2 * len(events()))
    assert [(r.value(), {"h": dict(r.headers())["h"].decode()}) for r in records] == 2 * events()


def test_they_take_less_room_but_count_in_full(db):
    if not db.value(
        "SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression'"
    ):
        pytest.skip("this server was built without lz4")
    db.sql("SELECT outbox.pause()")

    db.sql(EMIT, ["t", b"v" * 3000, json.dumps({"h": "x" * 3000})])

    stored = "SELECT pg_column_size(value) < 100, pg_column_size(headers) < 100, size > 6000 FROM outbox.log"
    assert db.sql(stored) == [(True, True, True)]
