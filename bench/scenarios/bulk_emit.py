"""The time and the WAL of many events in one statement, beside an INSERT into the usual outbox table."""

import time

from bench.events import Events
from bench.lab import Lab, progress
from bench.report import Report
from bench.systems.outbox import open_outbox
from bench.systems.outbox_table import USUAL_INSERT, USUAL_TABLE

TABLE = "usual outbox table"
# Each side has one type that it must convert.
PAYLOADS = {"jsonb": "document", "text": "value"}
STATEMENTS = {
    "outbox": "SELECT count(outbox.emit('orders', {payload}, key)) FROM source",
    TABLE: f"{USUAL_INSERT} SELECT 'orders', key, {{payload}}::jsonb FROM source",
}
STORED = {"outbox": "SELECT count(*) FROM outbox.events", TABLE: "SELECT count(*) FROM usual_outbox"}
WAL_POSITION = "SELECT pg_current_wal_insert_lsn() - '0/0'"


def run(lab: Lab, report: Report) -> None:
    count = lab.options.backlog // 5 + 1
    _, key, value = Events("orders", count).expressions("n")
    with open_outbox(lab) as outbox:
        database = outbox.database
        database.sql(f"""
            {USUAL_TABLE};
            CREATE TABLE source AS SELECT *, value::jsonb AS document
            FROM (SELECT {key} AS key, {value} AS value FROM generate_series(1, {count}) n) e""")
        database.sql("VACUUM ANALYZE source")
        for kind, payload in PAYLOADS.items():
            times, wal = f"Bulk emit of {kind}, time an event", f"Bulk emit of {kind}, WAL an event"
            for subject in [*STATEMENTS] * lab.options.rounds:
                database.sql("SELECT outbox.reset(); TRUNCATE usual_outbox")
                outbox.pause()
                lab.settle()
                position, began = database.value(WAL_POSITION), time.perf_counter()
                database.sql(STATEMENTS[subject].format(payload=payload))
                each = (time.perf_counter() - began) / count * 1e6
                report.add(times, subject, each, "µs", f"{count:,} events")
                report.add(wal, subject, float(database.value(WAL_POSITION) - position) / count, "bytes")
                progress(f"bulk emit of {kind}, {subject}: {each:.2f} µs")
                if database.value(STORED[subject]) != count:
                    raise RuntimeError(f"{subject} did not store {count:,} events")
            report.judge(times, times, [TABLE], at_most=1 / 3)
            report.judge(wal, wal, [TABLE], at_most=2 / 3)
