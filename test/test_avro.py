"""The Avro codec, with fastavro as the judge of the bytes."""

import datetime as dt
import io
import json
import random
import re
import uuid
from decimal import Decimal

import fastavro
import psycopg
import pytest

from harness import avro_functions
from harness.avro_samples import Samples
from harness.database import Database
from harness.postgres import Cluster


@pytest.fixture(scope="module")
def db():
    with Cluster({"statement_timeout": "20s"}, preload=False) as server:
        database = Database(server, "postgres")
        avro_functions.create(database)
        yield database
        database.close()


def dumps(value):
    """JSON in which a Decimal is a number with all its digits."""
    return re.sub(r'"#([^"]*)"', r"\1", json.dumps(value, default=lambda number: f"#{number}"))


def encode(db, schema, value):
    return db.value("SELECT avro_encode(%s, %s::jsonb)", [json.dumps(schema), dumps(value)])


def decode(db, schema, data):
    text = db.value("SELECT avro_decode(%s, %s)::text", [json.dumps(schema), data])
    return "malformed" if text is None else json.loads(text, parse_float=Decimal)


def write(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def read(schema, data):
    source = io.BytesIO(data)
    value = fastavro.schemaless_reader(source, schema)
    assert source.read() == b""
    return value


def record(name="R", /, **fields):
    """A tuple is a type and its default."""
    listed = [
        {"name": key, **({"type": t[0], "default": t[1]} if isinstance(t, tuple) else {"type": t})}
        for key, t in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name, **more}


def array(items):
    return {"type": "array", "items": items}


def long(value):
    return write("long", value)


def failure(action, *arguments):
    with pytest.raises(psycopg.Error) as caught:
        action(*arguments)
    return caught.value.diag


MONEY = logical("bytes", "decimal", precision=6, scale=2)
INSTANT = logical("long", "timestamp-micros")
DURATION = logical("fixed", "duration", name="D", size=12)
COLOUR = {"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]}
LINKED = record("Node", next=["null", "Node"])


@pytest.mark.parametrize("seed", range(4))
def test_random_values_agree_with_fastavro_in_both_directions(db, seed):
    samples = Samples(seed)
    for _ in range(150):
        sample = samples.any()
        for native, plain in (sample.value() for _ in range(3)):
            assert read(sample.schema, encode(db, sample.schema, plain)) == native, sample.schema
            assert decode(db, sample.schema, write(sample.schema, native)) == plain, sample.schema


def test_damaged_bytes_raise_no_error_and_cut_ones_are_malformed(db):
    samples, chance = Samples(9), random.Random(9)
    for _ in range(300):
        sample = samples.any()
        data = write(sample.schema, sample.value()[0])
        assert decode(db, sample.schema, data + b"\0") == "malformed"
        if data:
            at = chance.randrange(len(data))
            assert decode(db, sample.schema, data[:at]) == "malformed"
            decode(db, sample.schema, data[:at] + chance.randbytes(1) + data[at + 1 :])


def test_names_resolve_by_namespace_and_recursively(db):
    inner = record("Item", colour=COLOUR, again="Colour") | {"namespace": "stock"}
    schema = record("shop.Order", item=inner, colour="stock.Colour", parts=array("Order"))
    leaf = {"item": {"colour": "RED", "again": "GREEN"}, "colour": "GREEN", "parts": []}
    value = leaf | {"parts": [leaf, leaf]}
    assert encode(db, schema, value) == write(schema, value)
    assert decode(db, schema, write(schema, value)) == value


def test_defaults_have_the_specifications_form(db):
    schema = record(
        text=("string", "é\0\x01🙂"),
        raw=("bytes", "\0ÿ"),
        money=(MONEY, "\0\x96"),
        at=(INSTANT, 1),
        choice=(["float", "double"], 0.5),
        inner=(record("Inner", n=("int", 4), m={"type": "map", "values": "int"}), {"m": {"é": 1}}),
        optional=["string", "null"],
    )
    assert read(schema, encode(db, schema, {})) == {
        "text": "é\0\x01🙂",
        "raw": b"\0\xff",
        "money": Decimal("1.50"),
        "at": dt.datetime(1970, 1, 1, 0, 0, 0, 1, dt.UTC),
        "choice": 0.5,
        "inner": {"n": 4, "m": {"é": 1}},
        "optional": None,
    }


@pytest.mark.parametrize(
    ("branches", "value", "index"),
    [
        (["int", "long"], 2**31, 1),
        (["double", "long"], 2**60 + 1, 1),
        (["long", "double"], 1.5, 1),
        (["float", "double"], 0.1, 1),
        (["double", "string"], "NaN", 1),
        ([COLOUR, "string"], "RED", 0),
        ([COLOUR, "string"], "BLUE", 1),
        ([record("A", x="int"), record("B", x="int", y="int")], {"x": 1, "y": 2}, 1),
        ([record("A", x="int"), record("B", x="string")], {"x": "1"}, 1),
    ],
)
def test_union_choice(db, branches, value, index):
    assert encode(db, branches, value) == long(index) + encode(db, branches[index], value)


@pytest.mark.parametrize(
    ("schema", "value", "data"),
    [
        (logical("long", "timestamp-nanos"), "1677-09-21T00:12:43.145224192Z", long(-(2**63))),
        (logical("long", "local-timestamp-nanos"), "1969-12-31T23:59:59.999999999", long(-1)),
        (INSTANT, 2**63 - 1, long(2**63 - 1)),
        (logical("fixed", "uuid", name="U", size=16), str(uuid.UUID(int=5)), uuid.UUID(int=5).bytes),
        (DURATION, {"months": 1, "days": 2, "milliseconds": 2**32 - 1}, b"\1\0\0\0\2\0\0\0\xff\xff\xff\xff"),
        (logical("bytes", "big-decimal"), Decimal("-1.28"), b"\x06\x02\x80\x04"),
        (
            logical("bytes", "decimal", precision=1000),
            1 - 10**1000,
            long(416) + (1 - 10**1000).to_bytes(416, "big", signed=True),
        ),
        (logical("bytes", "decimal", precision=2, scale=3), "\\x01", b"\x02\x01"),
        (logical("long", "unknown"), 1, long(1)),
        ("double", "-Infinity", write("double", float("-inf"))),
        ("float", "NaN", write("float", float("nan"))),
    ],
    ids=range(11),
)
def test_types_that_the_random_values_lack(db, schema, value, data):
    assert encode(db, schema, value) == data
    assert decode(db, schema, data) == value


@pytest.mark.parametrize("text", ["1970-01-01T01:30+01:30", "1969-12-31 19:00:00.0000009-05", "1970-01-01"])
def test_spellings_of_a_timestamp(db, text):
    assert encode(db, INSTANT, text) == long(0)


def test_reads_blocks_with_sizes(db):
    assert decode(db, array("int"), b"".join(map(long, [-2, 2, 7, 8, 1, 9, 0]))) == [7, 8, 9]


@pytest.mark.parametrize(
    "settings",
    ["", "-c TimeZone=Asia/Kathmandu -c DateStyle=German -c bytea_output=escape -c extra_float_digits=-9"],
)
def test_rows_do_not_depend_on_the_session(db, settings):
    at = dt.datetime(1901, 2, 3, 4, 5, 6, 789012, dt.UTC)
    columns = {
        "money": ("-1234.5::numeric", MONEY, Decimal("-1234.50")),
        "raw": (r"'\x005cff'::bytea", "bytes", b"\0\\\xff"),
        "id": (f"'{uuid.UUID(int=1)}'::uuid", logical("string", "uuid"), uuid.UUID(int=1)),
        "day": ("'1901-02-03'::date", logical("int", "date"), at.date()),
        "ancient": ("'0001-12-31 BC'::date", "string", "0001-12-31 BC"),
        "clock": ("'04:05:06.789012'::time", logical("long", "time-micros"), at.time()),
        "at": (f"'{at}'::timestamptz", INSTANT, at),
        "coarse": (
            f"'{at}'::timestamptz",
            logical("long", "timestamp-millis"),
            at.replace(microsecond=789000),
        ),
        "shown": (f"'{at}'::timestamptz", "string", at.isoformat()),
        "naive": (f"'{at}'::timestamp", INSTANT, at),
        "wall": (f"'{at}'::timestamp", logical("long", "local-timestamp-micros"), at.replace(tzinfo=None)),
        "span": ("'1 mon 2 days 3 ms'::interval", DURATION, dt.timedelta(days=32, milliseconds=3)),
        "third": ("1e-30::float8 / 3", "double", 1e-30 / 3),
        "big": ("1e18::float8", "long", 10**18),
        "domain": ("3::information_schema.cardinal_number", "int", 3),
        "grid": ("'{{1,NULL},{3,4}}'::int2[]", array(array(["null", "int"])), [[1, None], [3, 4]]),
        "empty": ("'{}'::text[]", array("string"), []),
        "nested": ("ARRAY[ROW(true)]", array(record("N", f1="boolean")), [{"f1": True}]),
        "document": ("""'{"a": 1}'::json""", record("J", a="int"), {"a": 1}),
        "absent": ("NULL::text", ["null", "string"], None),
    }
    schema = record(**{name: column[1] for name, column in columns.items()})
    row = ", ".join(f'{column[0]} AS "{name}"' for name, column in columns.items())
    query = f"SELECT avro_encode(%s, r) FROM (SELECT {row}) r"
    (data,) = db.connect(options=settings).execute(query, [json.dumps(schema)]).fetchone()
    assert read(schema, data) == {name: column[2] for name, column in columns.items()}


def test_text_is_json_unless_the_schema_is_a_string(db):
    query = "SELECT avro_encode(s, '12') FROM unnest(%s::text[]) s"
    assert db.sql(query, [['"int"', '"string"', '"int"']]) == [(long(12),), (b"\x0412",), (long(12),)]


def test_another_database_encoding(db):
    db.cluster.create_database("latin", extension=False, options="TEMPLATE template0 ENCODING LATIN1")
    latin = Database(db.cluster, "latin")
    avro_functions.create(latin)
    schema = record(a="string", b=("string", "€"))
    assert read(schema, encode(latin, schema, {"a": "é"})) == {"a": "é", "b": "€"}
    assert decode(latin, "string", write("string", "é")) == "é"
    assert decode(latin, "string", write("string", "€")) == "malformed"
    latin.close()


@pytest.mark.parametrize(
    ("schema", "value", "sqlstate", "message"),
    [
        (
            record(a=array(record("L", n="int"))),
            {"a": [{"n": 1}, {"n": "1"}]},
            "42804",
            "$.a[1].n is a string",
        ),
        (record(a="int"), {}, "22004", "$.a is missing and has no default"),
        (record(a="int"), {"a": None}, "22004", "$.a is null"),
        (record(a="int"), {"a": 1, "é": 1}, "42703", "$.é is not a field of the schema"),
        (record(a=("string", None)), {}, "22004", "$.a is missing, and its default does not fit"),
        (["null", "int"], True, "42804", "$ is a boolean"),
        (["null", "int"], 2**31, "22023", "$ is out of range"),
        ([record("A", x="int"), record("B", y="int")], {"y": []}, "42804", "$.y is an array"),
        ("long", 2**63, "22023", "out of range"),
        ("long", 1.5, "22023", "not a whole number"),
        ("float", 1e39, "22023", "out of range"),
        ("bytes", "abcd", "22023", "hexadecimal digits"),
        ({"type": "fixed", "name": "F", "size": 2}, "\\x00", "22023", "another size"),
        (COLOUR, "BLUE", "22023", "not one of the symbols"),
        (MONEY, 1.001, "22023", "than the scale allows"),
        (MONEY, 10000, "22023", "than the precision allows"),
        (MONEY, "NaN", "22023", "not a decimal number"),
        (DURATION, {"days": -1}, "22023", "each from 0"),
        (logical("string", "uuid"), "7", "22023", "not a UUID"),
        (logical("int", "date"), "2023-02-29", "22023", "not a date"),
        (logical("int", "time-millis"), "24:00:00", "22023", "not a time"),
        (INSTANT, "infinity", "22023", "not a timestamp"),
        (INSTANT, "2024-01-01 10:00 CET", "22023", "not Z or an offset"),
        (logical("long", "timestamp-nanos"), "2263-01-01", "22023", "out of range"),
        (logical("long", "local-timestamp-millis"), "2024-01-01T10:00Z", "22023", "no time zone"),
    ],
)
def test_a_misfit_names_its_path(db, schema, value, sqlstate, message):
    error = failure(encode, db, schema, value)
    assert error.sqlstate == sqlstate
    assert message in error.message_primary


def test_a_misfit_names_the_wanted_type(db):
    assert (
        failure(encode, db, ["null", MONEY], []).message_detail
        == "Its type in the schema is [null, decimal(6,2)]."
    )


@pytest.mark.parametrize(
    ("schema", "sqlstate", "message"),
    [
        (record("a.R", x="integer"), "22023", 'at field "x" of "a.R": the type "integer" is not defined'),
        (record(x=COLOUR, y=COLOUR), "22023", '"Colour" is defined twice'),
        (record(**{"a-b": "int"}), "22023", 'the name "a-b" must start'),
        ({"type": "record", "name": "R"}, "22023", '"fields" is missing'),
        (COLOUR | {"symbols": ["A", "A"]}, "22023", 'the symbol "A" appears twice'),
        ({"type": "fixed", "name": "F", "size": -1}, "22023", '"size" must be'),
        (["int", "int"], "22023", 'the union branch "int" appears twice'),
        ([["int"]], "22023", "cannot have a union"),
        ([None, "int"], "22023", "a name in quotes"),
        ('{"type": "int",}', "22P02", "json"),
        ('{\n“type”: "int"}', "22P02", "U+201C outside a string, on line 2"),
        ("[" * 201, "54000", "more than 200 levels"),
        (" " * 2**20 + '"int"', "54000", "the limit is 1048576"),
        (record(**{f"f{n}": "int" for n in range(20_000)}), "54000", "more than 20000 types"),
    ],
    ids=range(14),
)
def test_a_bad_schema_names_its_cause(db, schema, sqlstate, message):
    error = failure(
        db.sql, "SELECT avro_decode(%s, '')", [schema if isinstance(schema, str) else json.dumps(schema)]
    )
    assert error.sqlstate == sqlstate
    assert message in error.message_primary


def test_a_schema_saved_on_windows(db):
    text = "\ufeff" + json.dumps(record(a="int"), indent="\t").replace("\n", "\r\n") + "\r\n"
    assert db.value("SELECT avro_decode(%s, %s)", [text, long(3)]) == {"a": 3}


def nested(depth, leaf):
    return leaf if depth == 0 else {"next": nested(depth - 1, leaf)}


def test_depth_has_the_same_limit_in_both_directions(db):
    assert decode(db, LINKED, encode(db, LINKED, nested(200, None))) == nested(200, None)
    assert failure(encode, db, LINKED, nested(201, None)).sqlstate == "54000"
    assert decode(db, LINKED, long(1) * 200 + long(0)) == "malformed"


def test_encoding_cannot_run_away(db):
    twins = record("A", next=["A", record("B", next=["A", "B"])])
    assert "too many steps" in failure(encode, db, twins, nested(60, 1)).message_primary
    assert "levels deep" in failure(encode, db, record(again=("R", {})), {}).message_primary


@pytest.mark.parametrize(
    ("schema", "data"),
    [
        (array("null"), long(2**62) + long(0)),
        (array(record()), long(-(2**63)) + long(0) + long(0)),
        (array(array("null")), long(1000) + (long(100_000) + long(0)) * 1000 + long(0)),
        (record(again="R"), b""),
        ("string", long(2**40)),
        ("string", long(-1)),
        ("string", b"\x02\x00"),
        ("string", b"\x02\xff"),
        ("long", b"\xff" * 10 + b"\x01"),
        ("int", long(2**31)),
        ("boolean", b"\x02"),
        (COLOUR, long(2)),
        (["null"], long(-1)),
        (MONEY, write("bytes", b"\x01" * 100_000)),
        (logical("bytes", "big-decimal"), write("bytes", b"\x02\x01" + long(2**31))),
    ],
    ids=range(15),
)
def test_hostile_bytes_give_null(db, schema, data):
    assert decode(db, schema, data) == "malformed"
