"""A topic with an Avro schema: emit encodes, and the relay adds the registry's id."""

import json

import psycopg
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness.properties_file import PropertiesFile
from harness.registry import RegistryDouble
from harness.waiting import wait_for


def order_schema(*more_fields, id_type="long"):
    fields = [{"name": "id", "type": id_type}, {"name": "item", "type": ["null", "string"], "default": None}]
    return json.dumps({"type": "record", "name": "Order", "fields": [*fields, *more_fields]})


def configure(db, name, schema):
    db.sql("SELECT outbox.configure_topic(%s, avro_schema => %s)", [name, schema])


def emit(db, name, key="k", **fields):
    return db.value("SELECT outbox.emit(%s, %s::jsonb, %s)", [name, json.dumps(fields), key])


def decoded(registry, records):
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    return [deserialize(r.value(), SerializationContext(r.topic(), MessageField.VALUE)) for r in records]


@pytest.fixture
def registry(db):
    with RegistryDouble() as double:
        db.set("outbox.schema_registry_url", double.url)
        yield double


@pytest.fixture
def orders(db, topic):
    name = topic()
    configure(db, name, order_schema())
    return name


def test_json_text_and_rows_reach_confluents_deserializer(db, kafka, registry, orders):
    emit(db, orders, id=1, item="tea")
    db.sql("SELECT outbox.emit(%s, '{\"id\": 2}')", [orders])
    db.sql("SELECT outbox.emit(%s, o) FROM (SELECT 3 AS id, 'müg' AS item) o", [orders])
    db.sql("SELECT outbox.emit(%s, NULL, key => 'k', tombstone => true)", [orders])

    expected = [{"id": 1, "item": "tea"}, {"id": 2, "item": None}, {"id": 3, "item": "müg"}, None]
    assert decoded(registry, kafka.read(orders, 4)) == expected
    assert [row[0] for row in db.sql("SELECT payload FROM outbox.events ORDER BY position")] == expected
    assert list(registry.subjects) == [f"{orders}-value"]


def test_event_that_breaks_the_schema_fails_its_transaction(db, orders):
    with pytest.raises(psycopg.errors.DatatypeMismatch, match="item"):
        emit(db, orders, id=1, item=7)
    assert db.value("SELECT count(*) FROM outbox.events") == 0


def test_bad_schema_is_refused_at_once(db):
    with pytest.raises(psycopg.DataError, match="nothing"):
        configure(db, "t", order_schema(id_type="nothing"))
    assert db.value("SELECT count(*) FROM outbox.topic_options") == 0


def test_structured_cloudevents_cannot_carry_it(db, orders):
    db.sql("SELECT outbox.configure_topic(%s, envelope => 'cloudevents_structured')", [orders])
    with pytest.raises(psycopg.NotSupportedError, match="Avro"):
        emit(db, orders, id=1)


def test_ready_bytes_with_a_schema_id_pass_untouched(db, kafka, orders):
    db.sql("SELECT outbox.emit(%s, '\\x0200'::bytea, schema_id => 258)", [orders])
    assert kafka.read(orders, 1)[0].value() == bytes([0, 0, 0, 1, 2, 2, 0])


def test_routed_rows_are_encoded_too(db, kafka, registry, orders):
    db.sql("CREATE TABLE sent (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb)")
    db.sql("SELECT outbox.route('sent', %s)", [orders])
    db.sql("INSERT INTO sent VALUES (gen_random_uuid(), 'order', '1', 'Placed', '{\"id\": 1}')")
    assert decoded(registry, kafka.read(orders, 1)) == [{"id": 1, "item": None}]


def test_events_keep_the_schema_that_they_were_written_with(db, kafka, registry, orders):
    db.sql("SELECT outbox.pause()")
    emit(db, orders, id=1)
    configure(db, orders, order_schema({"name": "count", "type": "int", "default": 1}))
    emit(db, orders, id=2)
    db.sql("SELECT outbox.resume()")

    expected = [{"id": 1, "item": None}, {"id": 2, "item": None, "count": 1}]
    assert decoded(registry, kafka.read(orders, 2)) == expected
    assert [row[0] for row in db.sql("SELECT payload FROM outbox.events ORDER BY position")] == expected


def test_registry_outage_spends_no_attempt_and_holds_up_no_other_topic(db, kafka, topic, registry, orders):
    other = topic()
    db.set("outbox.max_attempts", 1)
    registry.outage = True
    # More than the relay holds in memory.
    db.sql(
        "SELECT count(outbox.emit(%s, jsonb_build_object('id', n, 'item', repeat('x', 2000)), 'k'))"
        " FROM generate_series(1, 8000) n",
        [orders],
    )
    db.sql("SELECT outbox.emit(%s, 'passes')", [other])
    kafka.read(other, 1)
    wait_for(lambda: len(registry.requests) >= 3)
    assert "503" in db.value("SELECT detail FROM outbox.check() WHERE name = 'topics'")

    registry.outage = False
    assert [order["id"] for order in decoded(registry, kafka.read(orders, 8000))] == list(range(1, 8001))
    assert db.value("SELECT max(attempts) FROM outbox.events") == 0


def test_events_wait_for_a_registry_to_be_named(db, kafka, orders):
    emit(db, orders, id=1)
    wait_for(lambda: "outbox.schema_registry_url" in (db.value("SELECT last_error FROM outbox.status") or ""))
    with RegistryDouble() as registry:
        db.set("outbox.schema_registry_url", registry.url)
        assert decoded(registry, kafka.read(orders, 1)) == [{"id": 1, "item": None}]


def test_incompatible_schema_fails_with_the_registrys_reason(db, kafka, registry, orders):
    emit(db, orders, id=1)
    db.drain()
    configure(db, orders, order_schema(id_type="string"))
    bad = emit(db, orders, id="2")
    configure(db, orders, order_schema())
    emit(db, orders, id=3)
    emit(db, orders, key="other", id=4)

    reason = wait_for(lambda: db.value("SELECT last_error FROM outbox.failed_events WHERE id = %s", [bad]))
    assert "incompatible" in reason
    db.sql("SELECT outbox.retry(%s, '{\"id\": 2}')", [bad])
    assert [order["id"] for order in decoded(registry, kafka.read(orders, 4))] == [1, 4, 2, 3]


def test_restored_copy_keeps_its_schemas(db, new_db, kafka, registry, orders, tmp_path):
    db.sql("SELECT outbox.pause()")
    emit(db, orders, id=1)
    copy, dump = new_db(extension=False), str(tmp_path / "dump")
    db.cluster.run("pg_dump", "--format=custom", f"--file={dump}", db.cluster.dsn(db.name))
    db.cluster.run("pg_restore", f"--dbname={db.cluster.dsn(copy.name)}", dump)
    copy.set("outbox.schema_registry_url", registry.url)
    emit(copy, orders, id=2)
    copy.sql("SELECT outbox.resume()")
    assert [order["id"] for order in decoded(registry, kafka.read(orders, 2))] == [1, 2]


def test_another_registry_in_the_properties_file_gives_other_ids(db, kafka, orders):
    file = PropertiesFile(db)
    with RegistryDouble() as old, RegistryDouble() as new:
        SchemaRegistryClient({"url": new.url}).register_schema("other-value", Schema('"string"', "AVRO"))
        file.write({"bootstrap.servers": kafka.bootstrap, "schema.registry.url": old.url})
        emit(db, orders, id=1)
        db.drain()
        file.write({"bootstrap.servers": kafka.bootstrap, "schema.registry.url": new.url})
        db.sql("SELECT outbox.check()")  # the relay answers after it has reloaded
        emit(db, orders, id=2)
        db.drain()
        assert decoded(new, kafka.read_all(orders)[1:]) == [{"id": 2, "item": None}]
