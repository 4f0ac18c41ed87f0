"""Envelopes as their readers see them: CloudEvents through its own SDK."""

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event

from harness.waiting import wait_for

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture(params=["cloudevents", "cloudevents_structured"])
def name(request, db, topic):
    made = topic()
    db.sql("SELECT outbox.configure_topic(%s, envelope => %s)", [made, request.param])
    return made


def cloudevent(record):
    assert len(dict(record.headers())) == len(record.headers())
    return from_kafka_event(KafkaMessage(dict(record.headers()), record.key(), record.value() or b""))


def test_the_sdk_reads_every_attribute(db, kafka, name):
    db.sql("BEGIN")
    db.sql("SELECT outbox.set_context('request-7', %s)", [TRACE])
    event_id = db.value(
        """SELECT outbox.emit(%s, '{"n": "é"}'::jsonb, 'k"', 'Placed', '{"tenant": "a"}')""", [name]
    )
    db.sql("COMMIT")
    [record] = kafka.read(name, 1)
    event = cloudevent(record)
    assert (event.get_id(), event.get_source(), event.get_type()) == (
        str(event_id),
        f"/outbox/{name}",
        "Placed",
    )
    assert (event.get_specversion(), event.get_subject(), event.get_data()) == ("1.0", 'k"', {"n": "é"})
    assert (event.get_extension("correlationid"), event.get_extension("traceparent")) == ("request-7", TRACE)
    assert event.get_time() == db.value("SELECT created_at FROM outbox.events")
    assert {("tenant", b"a"), ("traceparent", TRACE.encode())} <= set(record.headers())

    size = len(record.key()) + len(record.value()) + sum(len(n) + len(value) for n, value in record.headers())
    assert db.value("SELECT size FROM outbox.events") == size


def test_the_sdk_reads_every_kind_of_payload(db, kafka, name):
    binary = bytes(range(256))
    payloads = [
        ('{"sent as": "text"}', "application/json", {"sent as": "text"}),
        ('a "line"\n', "text/plain; charset=utf-8", 'a "line"\n'),
        (binary, "application/octet-stream", binary),
    ]
    for payload, _, _ in payloads:
        db.sql("SELECT outbox.emit(%s, %s, 'k')", [name, payload])
    db.sql("SELECT outbox.emit(%s, %s, 'k', schema_id => 7)", [name, binary])
    db.sql("SELECT outbox.emit(%s, NULL, 'k', tombstone => true)", [name])
    *records, framed, tombstone = kafka.read(name, 5)

    events = [cloudevent(record) for record in records]
    assert [(e.get_datacontenttype(), e.get_data()) for e in events] == [each[1:] for each in payloads]
    assert cloudevent(framed).get_data() == b"\0\0\0\0\7" + binary
    assert (tombstone.value(), cloudevent(tombstone).get_type()) == (None, name)


def test_a_callers_headers_set_attributes(db, kafka, name):
    db.sql("""SELECT outbox.emit(%s, '{}', headers => '{"ce_source": "/shop", "ce_region": "eu"}')""", [name])
    event = cloudevent(*kafka.read(name, 1))
    assert (event.get_source(), event.get_extension("region"), event.get_subject()) == ("/shop", "eu", None)


def test_an_event_keeps_its_envelope_and_other_sessions_see_a_new_one(db, kafka, topic):
    name, emitter = topic(create=False), db.connect()
    emit = "SELECT outbox.emit(%s, 'x', 'k', max_attempts => 1)"
    (first,) = emitter.execute(emit, [name]).fetchone()
    db.sql("SELECT outbox.configure_topic(%s, 'debezium')", [name])
    (second,) = emitter.execute(emit, [name]).fetchone()
    db.sql("SELECT outbox.configure_topic(%s, 'cloudevents')", [name])
    wait_for(lambda: db.value("SELECT true FROM outbox.failed_events"))
    kafka.create_topic(name)
    assert [record.headers() for record in kafka.read(name, 2)] == [
        [("eventId", str(first).encode())],
        [("id", str(second).encode())],
    ]
