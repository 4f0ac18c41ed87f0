"""Payloads are printed by the extension's own code, which must agree with the server's byte for byte."""

import json
import random

import pytest

TYPES = """
    CREATE TYPE mood AS ENUM ('calm', 'a "quote"');
    CREATE TYPE size AS ENUM ('big');
    CREATE FUNCTION size_json(size) RETURNS json LANGUAGE sql AS $$ SELECT '{"size": 9}'::json $$;
    CREATE CAST (size AS json) WITH FUNCTION size_json;
    CREATE TYPE item AS (gone integer, "s""ku" text, sizes size[], at timestamptz);
    ALTER TYPE item DROP ATTRIBUTE gone;
    CREATE TYPE nothing AS ();
    CREATE DOMAIN amount AS numeric;
    CREATE DOMAIN items AS item[]"""
VALUES = r"""
    true | false | '-32768'::int2 | '-2147483648'::int4 | '-9223372036854775808'::int8 | 7::oid
    0.1::float4 | 0.1::float8 + 0.2 | 1e300::float8 | '-0'::float8 | 'NaN'::float8 | '-Infinity'::float4
    'NaN'::numeric | '-Infinity'::numeric | 1.50::amount | 5::information_schema.cardinal_number
    date '2024-02-29' | date 'infinity' | date '0044-03-15 BC' | timestamp '2024-02-29 01:02:03.5'
    timestamptz '2024-02-29 01:02:03+00' | timestamptz '-infinity' | timestamptz '0044-03-15 00:00+00 BC'
    time '01:02' | timetz '01:02+03' | interval '1 day 2 hours' | tstzrange('2024-01-01 00:00+00', NULL)
    '8f14e45f-ceea-167a-5a36-dedd4bea2543'::uuid | inet '::1'
    cidr '10.0.0.0/8' | point(0.1::float8 + 0.2, 2)
    'a"b'::name | 'pg_class'::regclass | '1 2'::int2vector | 'a "quote"'::mood | 'big'::size
    '{}'::int[] | '[2:3][0:1]={{1,NULL},{3,4}}'::int[] | ARRAY['\x00ff'::bytea] | ARRAY['a'::char(3)]
    ARRAY['{"b":1,  "a":2}'::json] | ARRAY['"s"'::jsonb, '{"a": []}'] | ARRAY['calm'::mood] | '()'::nothing
    ARRAY[ROW(E'a\n', '{big}', '2024-06-01 00:00+00')::item, NULL]::items"""
ANONYMOUS = ["ROW(1, 'untyped', NULL, ROW(2.5))", "ARRAY[ROW(1, 'a'::text)]"]
ODD_SETTINGS = """
    SET timezone = 'Asia/Kolkata'; SET datestyle = 'German'; SET intervalstyle = 'sql_standard';
    SET extra_float_digits = -3; SET bytea_output = 'escape'"""
PINNED_SETTINGS = "SET timezone = 'UTC'; SET intervalstyle = 'iso_8601'"


def expressions():
    return [value.strip() for line in VALUES.strip().splitlines() for value in line.split(" | ")]


def stored(db):
    rows = db.sql("SELECT convert_from(payload_bytes, 'UTF8') FROM outbox.events ORDER BY position")
    return [text for (text,) in rows]


def random_text(rng):
    plain = "abc !#[]\x7f¢Ü€😀"
    special = '"\\' + "".join(map(chr, range(1, 32)))
    rate = rng.choice([0, 0.05, 0.5])
    length = rng.choice([rng.randrange(20), rng.randrange(1500)])
    return "".join(rng.choice(special if rng.random() < rate else plain) for _ in range(length))


def random_number(rng):
    digits = "".join(rng.choices("0001234569", k=rng.randrange(1, 30))).lstrip("0") or "0"
    return f"{rng.choice(['', '-'])}{digits}e{rng.choice([0, rng.randint(-12, 8), rng.randint(-300, 300)])}"


def random_json(rng, depth=0):
    kind = rng.randrange(5 if depth < 3 else 3)
    size = rng.choice([0, 1, 3, 70 if depth == 0 else 5])
    if kind == 0:
        return rng.choice(["null", "true", "false"])
    if kind == 1:
        return random_number(rng)
    if kind == 2:
        return json.dumps(random_text(rng))
    if kind == 3:
        return "[" + ",".join(random_json(rng, depth + 1) for _ in range(size)) + "]"
    members = (f"{json.dumps(random_text(rng)[:12])}:{random_json(rng, depth + 1)}" for _ in range(size))
    return "{" + ",".join(members) + "}"


@pytest.fixture
def db(db):
    db.sql("SELECT outbox.pause()")
    return db


@pytest.mark.parametrize(
    ("kind", "make", "count"), [("jsonb", random_json, 400), ("numeric", random_number, 5000)]
)
def test_random_values_print_as_the_server_prints_them(db, kind, make, count):
    rng = random.Random(7)
    db.sql(f"CREATE TABLE samples (n serial, value {kind})")
    db.sql(f"INSERT INTO samples (value) SELECT unnest(%s::{kind}[])", [[make(rng) for _ in range(count)]])

    db.sql("SELECT outbox.emit('t', value) FROM samples ORDER BY n")

    assert stored(db) == [text for (text,) in db.sql("SELECT value::text FROM samples ORDER BY n")]


@pytest.mark.parametrize("session", ["RESET ALL", ODD_SETTINGS], ids=["default", "odd"])
def test_every_kind_of_type_prints_as_to_json_does(db, session):
    db.sql(TYPES)
    db.sql(session)

    expected = [
        db.value(f"SELECT to_json({value})::text, outbox.emit('t', {value})")
        for value in expressions() + ANONYMOUS
    ]

    assert stored(db) == expected


@pytest.mark.parametrize("session", ["RESET ALL", ODD_SETTINGS], ids=["default", "odd"])
def test_capture_prints_every_kind_of_type_under_fixed_settings(db, session):
    """Each in a table of its own, so that none relies on another's having pinned the settings."""
    db.sql(TYPES)
    db.sql(PINNED_SETTINGS)
    writer = db.connect()
    writer.execute(session)
    before = writer.execute("SHOW ALL").fetchall()
    expected = []

    for n, value in enumerate(expressions()):
        db.sql(f"CREATE TABLE t{n} AS SELECT {value} AS v WITH NO DATA")
        db.sql(f"SELECT outbox.capture('t{n}', 't', '{{v}}', '{{}}')")
        writer.execute(f"INSERT INTO t{n} SELECT {value}")
        row = db.value(f"SELECT to_json(t)::text FROM t{n} t")
        expected.append(f'{{"op":"insert","before":null,"after":{row}}}')

    assert stored(db) == expected
    assert writer.execute("SHOW ALL").fetchall() == before
