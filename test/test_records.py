"""What an event looks like in Kafka."""

import uuid

import psycopg
import pytest
from psycopg.types.json import Jsonb

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
PAYLOADS = {
    "'untyped ünïcödé 🐘'": "untyped ünïcödé 🐘".encode(),
    "E' two\\r\\nlines '::text": b" two\r\nlines ",
    "''::text": b"",
    "'short'::varchar(9)": b"short",
    """'{"b": 1,  "a": "\\u00e9"}'::json""": b'{"b": 1,  "a": "\\u00e9"}',
    """'{"b": 1,  "a": "\\u00e9"}'::jsonb""": '{"a": "é", "b": 1}'.encode(),
    f"'\\x{bytes(range(256)).hex()}'::bytea": bytes(range(256)),
    "''::bytea": b"",
    "1.50": b"1.50",
    "ARRAY['a', NULL]": b'["a",null]',
    "(SELECT r FROM (SELECT 7 AS id, 'é' AS name) r)": '{"id":7,"name":"é"}'.encode(),
    "repeat('compressible ', 70000)": b"compressible " * 70000,
}


def test_every_payload_type_arrives_byte_for_byte(db, kafka, topic):
    name = topic()
    for expression in PAYLOADS:
        db.sql(f"SELECT outbox.emit('{name}', {expression}, 'k')")

    assert [record.value() for record in kafka.read(name, len(PAYLOADS))] == list(PAYLOADS.values())


def test_a_drivers_parameters_need_no_casts(db, kafka, topic):
    name = topic()
    for payload in ("text", b"\x00\xff", Jsonb({"a": 1}), 7):
        db.sql("SELECT outbox.emit(%s, %s, %s)", [name, payload, "k"])

    assert [record.value() for record in kafka.read(name, 4)] == [b"text", b"\x00\xff", b'{"a": 1}', b"7"]


def test_the_largest_event_that_emit_accepts_fits_a_default_topic(db, kafka, topic):
    name = topic()
    payload = (uuid.uuid4().bytes * 62500)[: 1_000_000 - len("eventId") - 36]
    db.sql("SELECT outbox.emit(%s, %s)", [name, payload])

    assert kafka.read(name, 1)[0].value() == payload


def test_headers_come_in_order_and_the_timestamp_is_that_of_emit(db, kafka, topic):
    name = topic()
    headers = {"a": "é", "b": None, "c": 1.5, "d": {"x": [True]}, "e": ""}
    session = db.connect()
    with session.transaction():
        session.execute("SELECT outbox.set_context('request-1', %s)", [TRACEPARENT])
        [(event_id,)] = session.execute(
            "SELECT outbox.emit(%s, 'x', event_type => 'Placed', headers => %s)", [name, Jsonb(headers)]
        )

    [record] = kafka.read(name, 1)
    assert record.headers() == [
        ("eventId", str(event_id).encode()),
        ("eventType", b"Placed"),
        ("correlationId", b"request-1"),
        ("traceparent", TRACEPARENT.encode()),
        ("a", "é".encode()),
        ("b", None),
        ("c", b"1.5"),
        ("d", b'{"x": [true]}'),
        ("e", b""),
    ]
    emitted_at = db.value("SELECT floor(extract(epoch FROM created_at) * 1000) FROM outbox.events")
    assert record.timestamp()[1] == emitted_at


def test_a_bare_event_has_only_its_id(db, kafka, topic):
    name, event_id = topic(), uuid.uuid4()
    db.sql("SELECT outbox.emit(%s, 'x', id => %s)", [name, event_id])

    [record] = kafka.read(name, 1)
    assert (record.key(), record.headers()) == (None, [("eventId", str(event_id).encode())])


def test_schema_id_prefixes_a_value_and_leaves_a_tombstone_null(db, kafka, topic):
    name = topic()
    db.sql("SELECT outbox.emit(%s, 'x', '', schema_id => 16909060)", [name])
    db.sql("SELECT outbox.emit(%s, NULL, '', schema_id => 1, tombstone => true)", [name])

    assert [(r.key(), r.value()) for r in kafka.read(name, 2)] == [(b"", b"\0\1\2\3\4x"), (b"", None)]


@pytest.mark.parametrize(
    ("encoding", "word"), [("LATIN1", "Größe"), ("EUC_JP", "注文"), ("SQL_ASCII", "Größe")]
)
def test_text_from_another_encoding_arrives_in_utf8(new_db, kafka, topic, encoding, word):
    name = topic()
    session = new_db(options=f"TEMPLATE template0 ENCODING '{encoding}'").connect(client_encoding="UTF8")
    for payload in ("%(word)s::text", "to_json(%(word)s::text)", "to_jsonb(%(word)s::text)"):
        session.execute(
            f"SELECT outbox.emit(%(topic)s, {payload}, %(word)s, %(word)s, "
            "jsonb_build_object(%(word)s::text, %(word)s::text))",
            {"topic": name, "word": word},
        )

    records, utf8 = kafka.read(name, 3), word.encode()
    assert [record.value() for record in records] == [utf8, b'"%s"' % utf8, b'"%s"' % utf8]
    for record in records:
        assert (record.key(), record.headers()[1:]) == (utf8, [("eventType", utf8), (word, utf8)])
    assert session.execute("SELECT DISTINCT payload FROM outbox.events").fetchall() == [(word,)]


@pytest.mark.parametrize(("encoding", "sqlstate"), [("SQL_ASCII", "22021"), ("WIN1252", "22P05")])
def test_text_without_a_utf8_form_is_refused(new_db, encoding, sqlstate):
    session = new_db(options=f"TEMPLATE template0 ENCODING '{encoding}'").connect(client_encoding="UTF8")
    bad = "E'\\x81'::text"
    for arguments in (
        bad,
        f"ARRAY[{bad}]",
        f"'x', key => {bad}",
        f"'x', event_type => {bad}",
        f"'x', correlation_id => {bad}",
        f"'x', headers => jsonb_build_object('h', {bad})",
        f"'x', headers => jsonb_build_object({bad}, 1)",
    ):
        with pytest.raises(psycopg.DataError) as refusal:
            session.execute(f"SELECT outbox.emit('t', {arguments})")
        assert refusal.value.sqlstate == sqlstate

    assert session.execute("SELECT count(*) FROM outbox.events").fetchone() == (0,)
