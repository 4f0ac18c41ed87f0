"""Outbox tables as applications have them, routed to Kafka. test_cut_over.py has Debezium's."""

import uuid

from harness.records import texts


def headers(record):
    return {name: value and value.decode() for name, value in record.headers()}


def test_a_table_for_one_topic_is_keyed_by_aggregate(db, kafka, topic):
    name, event = topic(), uuid.uuid4()
    db.sql(
        """CREATE TABLE outbox_event (id uuid PRIMARY KEY, aggregate_type text, aggregate_id text,
               event_type text, payload jsonb, status text, attempts integer, created_at timestamptz)"""
    )
    db.sql("SELECT outbox.route('outbox_event', %s)", [name])
    db.sql("""INSERT INTO outbox_event VALUES (%s, 'Order', '42', 'Placed', '{"total": 1.50}')""", [event])
    [record] = kafka.read(name, 1)
    assert (record.key(), record.value()) == (b"42", b'{"total": 1.50}')
    assert headers(record) == {"eventId": str(event), "eventType": "Placed"}


def test_a_table_names_each_rows_topic(db, kafka, topic):
    events = {topic(): uuid.uuid4(), topic(): uuid.uuid4()}
    db.sql(
        """CREATE TABLE outbox_events (id uuid PRIMARY KEY, topic text, payload jsonb, correlation_id text,
               status text, created_at timestamptz, processed_at timestamptz, retry_count integer,
               last_error text);
           SELECT outbox.route('outbox_events', '${topic}')"""
    )
    for name, event in events.items():
        db.sql("INSERT INTO outbox_events VALUES (%s, %s, '[1]', 'request-7')", [event, name])
    for name, event in events.items():
        [record] = kafka.read(name, 1)
        assert (record.key(), record.value()) == (None, b"[1]")
        assert headers(record) == {"eventId": str(event), "correlationId": "request-7"}


def test_tables_of_avro_bytes_get_the_registrys_prefix(db, kafka, topic):
    early, late = topic(partitions=3), topic(partitions=3)
    create = 'CREATE TABLE "{}_outbox" (id bigint, key bytea, value bytea, schema_id int, partition int)'
    db.sql(create.format(early))
    report = db.sql(
        """SELECT routed FROM outbox.route_tables('public', '_outbox', '{table}', payload_column => 'value',
               schema_id_column => 'schema_id', partition_column => 'partition', keep_rows => false,
               later_tables => true)"""
    )
    assert report == [(True,)]
    db.sql(create.format(late))
    for name in (early, late):
        db.sql(f"""INSERT INTO "{name}_outbox" VALUES (7, 'k', '\\x0200ff', 258, 2)""")
        [record] = kafka.read(name, 1)
        assert (record.partition(), record.key(), record.value()) == (2, b"k", b"\0\0\0\1\2\x02\x00\xff")
        assert headers(record) == {"eventId": "7"}
        assert db.sql(f'TABLE "{name}_outbox"') == []


def test_a_routes_envelope_wins_over_the_topics(db, kafka, topic):
    name = topic()
    db.sql("CREATE TABLE t (id text, aggregateid text, payload text)")
    steps = [(None, None, "id"), ("cloudevents", None, "ce_id"), ("cloudevents", "plain", "eventId")]
    for of_topic, of_route, header in steps:
        db.sql("SELECT outbox.configure_topic(%s, %s)", [name, of_topic])
        db.sql("SELECT outbox.route('t', %s, envelope => %s)", [name, of_route])
        db.sql("INSERT INTO t VALUES ('order-1', 'k', %s)", [header])
    records = kafka.read(name, 3)
    assert [headers(r).get(header) for r, header in zip(records, texts(records), strict=True)] == [
        "order-1"
    ] * 3
