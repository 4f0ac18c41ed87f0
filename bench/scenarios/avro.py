"""The time of an emit to a topic with an Avro schema, beside that of the same jsonb to one without."""

import json
import time

from bench.lab import Lab, progress
from bench.report import Report, Target

MEASURE = "Time an emit, with its commit"
LINE = {"sku": "string", "quantity": "int", "price": "double"}


def _record(name: str, fields: dict[str, object]) -> dict[str, object]:
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


SCHEMA = _record(
    "Order",
    {
        "id": "long",
        "customer": {"type": "string", "logicalType": "uuid"},
        "placed_at": {"type": "long", "logicalType": "timestamp-micros"},
        "total": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
        "note": ["null", "string"],
        "lines": {"type": "array", "items": _record("Line", {**LINE})},
    },
)
ORDERS = """
    CREATE TABLE orders AS
    SELECT jsonb_build_object(
        'id', n, 'customer', gen_random_uuid(), 'placed_at', now(), 'total', round(n % 100000 / 100.0, 2),
        'note', CASE WHEN n % 2 = 0 THEN 'leave at the door' END,
        'lines', (SELECT jsonb_agg(jsonb_build_object('sku', 'sku-' || n % 999, 'quantity', l, 'price', 4.25))
                  FROM generate_series(1, 2) l)) AS payload
    FROM generate_series(1, {count}) n"""


def run(lab: Lab, report: Report) -> None:
    count = lab.options.backlog // 10 + 1
    with lab.database(extension=True) as database:
        database.sql(f"SELECT outbox.pause(); {ORDERS.format(count=count)}")
        database.sql("SELECT outbox.configure_topic('avro', avro_schema => %s)", [json.dumps(SCHEMA)])
        for _ in range(lab.options.rounds):
            for topic in ("jsonb", "avro"):
                lab.settle()
                started = time.perf_counter()
                database.sql("SELECT count(outbox.emit(%s, payload)) FROM orders", [topic])
                report.add(MEASURE, topic, (time.perf_counter() - started) / count * 1e6, "µs")
    times = report.medians(MEASURE)
    ratio = times["avro"] / times["jsonb"]
    progress(f"Avro emit: {ratio:.2f} of a jsonb one")
    report.targets.append(Target("Time of an Avro emit against a jsonb one", ratio, "x", at_most=2))
