"""A handler gets the same message from each envelope, and something sensible from any record."""

import json
from datetime import UTC, datetime

import pytest

from harness.registry import RegistryDouble
from harness.subscriber import produce, subscribe, wait_for_payloads, wait_for_rows, wait_for_subscription

ENVELOPES = ["plain", "debezium", "cloudevents", "cloudevents_structured"]
SCHEMA = json.dumps({"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]})
STRUCTURED = {"content-type": "application/cloudevents+json"}


@pytest.fixture
def registry(db):
    with RegistryDouble() as double:
        db.set("outbox.schema_registry_url", double.url)
        yield double


def test_every_envelope_gives_the_same_message(db, topic):
    name, expected = topic(), []
    subscribe(db, name)
    emit = "SELECT outbox.emit(%s, {}, 'ü', 'Placed', '{{\"extra\": \"x\"}}', 'c-1', tombstone => %s)::text"
    for envelope in ENVELOPES:
        db.sql("SELECT outbox.configure_topic(%s, envelope => %s)", [name, envelope])
        for literal, payload, value in [
            ('\'{"a": "é"}\'::jsonb', {"a": "é"}, '{"a": "é"}'.encode()),
            ("'some text'", "some text", b"some text"),
            ("'\\x00ff'::bytea", None, b"\x00\xff"),
            ("NULL", None, None),
        ]:
            event = db.value(emit.format(literal), [name, value is None])
            expected.append((event, "ü", "Placed", payload, value, "x", "c-1"))

    columns = "id, key, event_type, payload, payload_bytes, headers ->> 'extra', correlation_id"
    wait_for_rows(db, f"SELECT {columns} FROM seen ORDER BY n", expected)


def test_records_of_other_producers_are_all_delivered(db, kafka, topic):
    name, long_id = topic(message_timestamp_after_max_ms=2**63 - 1), "".join(str(n**7) for n in range(1000))
    subscribe(db, name)
    cases = [
        ({"value": "1", "timestamp": 1000}, (None, None, 1)),
        ({"value": "1", "timestamp": 2**62}, (None, None, 1)),
        ({"value": b"\xff\xfe", "key": b"\x00\x01"}, (None, "\\x0001", None)),
        ({"value": b"a\x00b", "key": b""}, (None, "", None)),
        ({"value": b"", "headers": {"eventId": b"\xff", "a": None}}, ("\\xff", None, "")),
        ({"value": '"\\u0000"', "headers": {"eventId": ""}}, (None, None, '"\\u0000"')),
        ({"value": "[" * 100_000}, (None, None, "[" * 100_000)),
        ({"value": "2", "headers": {"id": long_id}}, (long_id, None, 2)),
        ({"value": "3", "headers": {"ce_id": "1", "ce_source": "a"}}, ("1", None, 3)),
        ({"value": "4", "headers": {"ce_id": "1", "ce_source": "b"}}, ("1", None, 4)),
        ({"value": "{broken", "headers": STRUCTURED}, (None, None, "{broken")),
        ({"value": '{"id": 7, "data_base64": []}', "headers": STRUCTURED}, ("7", None, [])),
    ]
    produce(kafka, name, [record for record, _ in cases] + [cases[7][0], {"value": "5"}])

    expected = [(id or f"{name}/0/{n}", key, payload) for n, (_, (id, key, payload)) in enumerate(cases)]
    expected.append((f"{name}/0/{len(cases) + 1}", None, 5))
    wait_for_rows(db, "SELECT id, key, payload FROM seen ORDER BY n", expected)
    assert db.sql("SELECT created_at FROM seen ORDER BY n LIMIT 2") == [
        (datetime.fromtimestamp(1, UTC),),
        (None,),
    ]


def test_text_is_converted_to_the_databases_encoding(new_db, kafka, topic):
    db, name = new_db(options="ENCODING LATIN1 TEMPLATE template0"), topic()
    subscribe(db, name)
    produce(kafka, name, [{"key": text, "value": text} for text in ("é", "€")])
    wait_for_rows(db, "SELECT key, payload #>> '{}' FROM seen ORDER BY n", [("é", "é"), ("\\xe282ac", None)])


def test_avro_is_decoded_and_a_bad_value_fails_alone(db, registry, kafka, topic):
    name = topic()
    db.sql("SELECT outbox.configure_topic(%s, avro_schema => %s)", [name, SCHEMA])
    db.sql("SELECT outbox.emit(%s, '{\"id\": 1}'::jsonb)", [name])
    db.drain()
    prefix = kafka.read(name, 1)[0].value()[:5]
    produce(kafka, name, [{"value": v} for v in (prefix + b"\xff", b"\0\0\0\1\0\x06", prefix + b"\x04")])

    registry.outage = True
    subscribe(db, name, ", max_attempts => 1")
    wait_for_subscription(db, "error")
    assert db.value("SELECT last_error FROM outbox.subscriptions").startswith("schema registry: HTTP 503")
    registry.outage = False
    wait_for_payloads(db, [{"id": 1}, {"id": 2}])
    failures = 'SELECT "offset", error_code FROM outbox.inbox_failures ORDER BY 1'
    wait_for_rows(db, failures, [(1, "22P03"), (2, "22P03")])

    registry.schemas[256] = SCHEMA
    db.sql("SELECT outbox.inbox_retry('s', %s)", [f"{name}/0/2"])
    wait_for_payloads(db, [{"id": 1}, {"id": 2}, {"id": 3}])

    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'remember', avro => false)", [name])
    db.sql("SELECT outbox.inbox_retry('s')")
    wait_for_rows(db, "SELECT payload_bytes FROM seen WHERE payload IS NULL", [(prefix + b"\xff",)])
    wait_for_subscription(db, "running")


def test_a_forwarded_id_makes_no_duplicate(db, topic):
    name = topic()
    subscribe(db, name)
    db.sql(
        """SELECT outbox.emit(%s, n, headers => '{"ce_id": "same"}') FROM generate_series(1, 2) n""", [name]
    )
    wait_for_payloads(db, [1, 2])


@pytest.mark.parametrize("removal", ["inbox_discard('s', id)", "erase(topic, 'k')"])
def test_a_record_too_large_to_print_fails_and_can_be_removed(db, kafka, topic, removal):
    name = topic()
    subscribe(db, name, ", max_attempts => 1")
    huge = '{"data": [' + ",".join(["1e131071"] * 9000) + "]}"
    structured = {"content-type": "application/cloudevents+json"}
    produce(kafka, name, [{"key": "k", "value": huge, "headers": structured}, {"key": "k", "value": "2"}])
    wait_for_rows(db, "SELECT error_code, blocked_count FROM outbox.inbox_failures", [("54000", 1)])
    db.sql(f"SELECT outbox.{removal} FROM outbox.inbox_failures")
    wait_for_rows(db, "TABLE outbox.held", [])
    wait_for_payloads(db, [] if removal.startswith("erase") else [2])
