"""What runs in the application's session. The peer is mostly an INSERT into the usual outbox table."""

import json
from dataclasses import replace
from functools import partial

from bench.events import USUAL_SIZE, Events, headers_json
from bench.pgbench import pgbench
from bench.scenarios import avro, capture
from bench.systems.outbox_table import USUAL_INSERT, USUAL_TABLE
from bench.wide.case import Case, Sql
from harness.database import Database

TABLE = "usual table"
NUMBERS = "generate_series(1, $n) n"
LITERAL = f"'{Events('', 0).value(0).decode()}'".replace(":", ": ")  # pgbench reads :name as a variable
RESET = "SELECT outbox.reset(); SELECT outbox.pause()"


def emitting(action: str, setup: str = "", events: str = "$n") -> Sql:
    return Sql(action, f"SELECT count(*) = {events} FROM outbox.events", setup, RESET)


def inserting(action: str, setup: str = "", events: str = "$n", table: str = "usual_outbox") -> Sql:
    check = f"SELECT count(*) = {events} FROM {table}"
    return Sql(action, check, f"{USUAL_TABLE}; {setup}", f"TRUNCATE {table}")


def bulk(
    name: str,
    size: int,
    payload: str = "event_value(n)",
    column: str = "text",
    *,
    headers: str = "NULL",
    topic: str = "'orders'",
    events: str = "$n",
    counts: str = "event",
    setup: str = "",
) -> Case:
    """The table's payload has the type `column`, so that it converts no more than it must."""
    source = f"""
        {setup};
        CREATE TABLE source AS
        SELECT {topic}::text AS topic, 'order-' || n AS key, {payload} AS payload, {headers}::jsonb AS headers
        FROM generate_series(1, {events}) n"""
    value = "to_jsonb(payload)" if column == "converted" else "payload"
    retype = (
        ""
        if column in ("converted", "jsonb")
        else f"ALTER TABLE usual_outbox ALTER payload TYPE {column} USING NULL"
    )
    emit = "SELECT count(outbox.emit(topic, payload, key, headers => headers)) FROM source"
    insert = f"""
        INSERT INTO usual_outbox (topic, key, payload, headers)
        SELECT topic, key, {value}, headers FROM source"""
    peer = inserting(insert, f"{retype}; {source}", events)
    return Case(name, size, counts, emitting(emit, source, events), TABLE, peer)


def in_loop(name: str, size: int, body: str, events: str = "$n") -> Case:
    """`body` is PL/pgSQL in which {store} stores an event."""

    def loop(store: str) -> str:
        return f"DO $$ BEGIN FOR n IN 1..$n LOOP {body.format(store=store)}; END LOOP; END $$"

    own = emitting(loop(f"PERFORM outbox.emit('orders', {LITERAL}, 'order-' || n)"), events=events)
    peer = inserting(loop(f"{USUAL_INSERT} VALUES ('orders', 'order-' || n, {LITERAL})"), events=events)
    return Case(name, size, "event", own, TABLE, peer)


def _run_pgbench(protocol: str, database: Database, script: str, size: int) -> None:
    with pgbench(database, script, protocol=protocol, transactions=size):
        pass


def from_client(name: str, size: int, protocol: str, script: str = "{store}") -> Case:
    run = partial(_run_pgbench, protocol)
    own = emitting(script.format(store=f"SELECT outbox.emit('orders', {LITERAL}, 'order-1')"))
    peer = inserting(script.format(store=f"{USUAL_INSERT} VALUES ('orders', 'order-1', {LITERAL})"))
    return Case(
        name, size, "event", replace(own, run=run, repeats=1), TABLE, replace(peer, run=run, repeats=1)
    )


def _captured() -> list[Case]:
    fill = f"INSERT INTO orders SELECT {capture.ROW} FROM {NUMBERS}"
    helper, by_hand = (capture.SET_UP[subject] for subject in (capture.CAPTURE, capture.TRIGGER))
    own = replace(emitting(fill, f"{capture.TABLE}; {helper}"), undo=f"{RESET}; TRUNCATE orders")
    peer = inserting(fill, f"{capture.TABLE}; {by_hand}", table="outbox_events")
    peer = replace(peer, undo="TRUNCATE orders, outbox_events")
    backfill = emitting("CALL outbox.backfill('orders')", f"{capture.TABLE}; {fill}; {helper}")
    return [
        Case("capture", 5000, "row", own, capture.TRIGGER, peer),
        Case("backfill", 10_000, "row", backfill),
    ]


def _routed() -> Case:
    fill = f"{USUAL_INSERT} SELECT 'orders', 'order-' || n, {LITERAL} FROM {NUMBERS}"
    own = emitting(fill, f"{USUAL_TABLE}; SELECT outbox.route('usual_outbox', '${{topic}}')")
    own = replace(own, undo=f"{RESET}; TRUNCATE usual_outbox")
    return Case("route", 5000, "row", own, "the table alone", inserting(fill))


def _claims() -> list[Case]:
    ids = f"CREATE TABLE ids AS SELECT gen_random_uuid()::text AS id FROM {NUMBERS}"
    table = f"{ids}; CREATE TABLE claimed (id text, handler text, version bigint, PRIMARY KEY (id, handler))"
    insert = "INSERT INTO claimed SELECT id, 'billing', 1 FROM ids ON CONFLICT (id, handler) DO "
    newer = "UPDATE SET version = excluded.version WHERE claimed.version < excluded.version"
    return [
        Case(
            name,
            10_000,
            "claim",
            Sql(f"SELECT count({call}) FROM ids", f"SELECT NOT bool_or({call}) FROM ids", ids, repeats=1),
            "ON CONFLICT",
            Sql(insert + conflict, "SELECT count(*) = $n FROM claimed", table, repeats=1),
        )
        for name, call, conflict in (
            ("claim", "outbox.claim(id, 'billing')", "NOTHING"),
            ("claim_version", "outbox.claim_version(id, 1, 'billing')", newer),
        )
    ]


ORDER = "CREATE TYPE an_order AS (id integer, customer text, total numeric, placed_at timestamptz)"
AVRO = f"SELECT outbox.configure_topic('orders', avro_schema => '{json.dumps(avro.SCHEMA)}')"
OPTIONS = """
    SELECT count(outbox.configure_topic('t' || n || '.*', max_attempts => 3))
    FROM generate_series(1, $n / 100) n"""
OBJECT = "(SELECT jsonb_object_agg('field-' || i, i) FROM generate_series(1, $n / 100) i)"
CATCH = "EXCEPTION WHEN division_by_zero THEN NULL; END"

CASES = [
    bulk("emit 50 B", 10_000, "event_value(n, 50)"),
    bulk(f"emit {USUAL_SIZE} B text", 10_000),
    bulk("emit 4 kB", 1000, "event_value(n, 4000)"),
    bulk("emit 900 kB", 5, "event_value(n, 900000)"),
    bulk("emit json", 5000, "event_value(n)::json", "json"),
    bulk("emit jsonb", 5000, "event_value(n)::jsonb", "jsonb"),
    bulk("emit bytea", 5000, "event_value(n)::bytea", "bytea"),
    bulk("emit row", 5000, "(n, 'customer-' || n, n / 100.0, now())::an_order", "converted", setup=ORDER),
    bulk("emit array", 5000, "array_fill(n, '{30}')", "converted"),
    bulk("emit jsonb of 200 or 2,000 fields", 20_000, OBJECT, "jsonb", events="100", counts="field"),
    bulk("emit 20 headers", 5000, headers=f"'{headers_json(20)}'"),
    bulk("emit 200 or 2,000 headers", 20_000, headers=OBJECT, events="100", counts="header"),
    bulk(
        "emit to 100 or 1,000 configured topics",
        10_000,
        topic="('t' || n % ($n / 100) + 1 || '.x')",
        setup=OPTIONS,
    ),
    Case(
        "emit Avro",
        5000,
        "event",
        emitting(
            "SELECT count(outbox.emit('orders', payload)) FROM orders",
            f"{avro.ORDERS.format(count='$n')}; {AVRO}",
        ),
        TABLE,
        inserting(
            f"{USUAL_INSERT} SELECT 'orders', NULL, payload FROM orders", avro.ORDERS.format(count="$n")
        ),
    ),
    from_client("emit from plain SQL", 2000, "simple"),
    from_client("emit from a prepared statement", 2000, "prepared"),
    in_loop("emit from PL/pgSQL", 5000, "{store}"),
    in_loop("emit and commit from PL/pgSQL", 2000, "{store}; COMMIT"),
    in_loop("emit in exception blocks", 3000, f"BEGIN {{store}}; {CATCH}"),
    in_loop(
        "emit in blocks of which half fail", 3000, f"BEGIN {{store}}; PERFORM 1 / (n % 2); {CATCH}", "$n / 2"
    ),
    *_captured(),
    _routed(),
    *_claims(),
]
