"""The time that outbox.capture() adds to a table's writes, beside a hand-written trigger's."""

import time

from bench.lab import Lab, progress
from bench.report import Report, Target
from harness.database import Database

TABLE = """
    CREATE TABLE orders (id bigint PRIMARY KEY, customer text, status text, total numeric,
                         placed_at timestamptz, internal_note text)"""
BY_HAND = """
    CREATE TABLE outbox_events (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(), topic text NOT NULL, key text, event_type text,
        payload jsonb NOT NULL, created_at timestamptz NOT NULL DEFAULT now());
    CREATE FUNCTION publish() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO outbox_events (topic, key, event_type, payload)
        VALUES ('orders', coalesce(NEW.id, OLD.id), 'orders.' || lower(TG_OP), jsonb_build_object(
            'op', lower(TG_OP),
            'before', CASE WHEN TG_OP <> 'INSERT' THEN jsonb_build_object({old}) END,
            'after', CASE WHEN TG_OP <> 'DELETE' THEN jsonb_build_object({new}) END));
        RETURN NULL;
    END $$;
    CREATE TRIGGER publish AFTER INSERT OR UPDATE OR DELETE ON orders
        FOR EACH ROW EXECUTE FUNCTION publish()"""
COLUMNS = ("id", "customer", "status", "total", "placed_at")
ROW = "n, 'customer-' || n % 10000, 'placed', n % 100000 / 100.0, now(), 'none'"

PLAIN, TRIGGER, CAPTURE = "no trigger", "PL/pgSQL trigger", "outbox.capture"


def _fields(row: str) -> str:
    return ", ".join(f"'{column}', {row}.{column}" for column in COLUMNS)


SET_UP = {
    PLAIN: "",
    TRIGGER: BY_HAND.format(old=_fields("OLD"), new=_fields("NEW")),
    CAPTURE: f"SELECT outbox.capture('orders', 'orders', '{{{','.join(COLUMNS)}}}')",
}
EVENTS = {TRIGGER: "SELECT count(*) FROM outbox_events", CAPTURE: "SELECT count(*) FROM outbox.events"}


def _workloads(rows: int) -> dict[str, str]:
    """Each changes this many rows. The loop runs in the server, so that no round trip is timed."""
    return {
        "bulk INSERT": f"INSERT INTO orders SELECT {ROW} FROM generate_series(1, {rows}) n",
        "bulk UPDATE": "UPDATE orders SET status = 'paid'",
        "one INSERT a transaction": f"""
            DO $$ BEGIN
                FOR n IN {rows + 1}..{2 * rows} LOOP INSERT INTO orders VALUES ({ROW}); COMMIT; END LOOP;
            END $$""",
    }


def _measure(workload: str) -> str:
    return f"Time a row, {workload}"


def _trial(lab: Lab, report: Report, database: Database, subject: str, rows: int) -> None:
    # A flush costs all three the same, and its jitter would hide the difference. Neither side publishes.
    database.sql(f"SET synchronous_commit = off; SELECT outbox.pause(); {TABLE}; {SET_UP[subject]}")
    for workload, statement in _workloads(rows).items():
        lab.settle()
        started = time.perf_counter()
        database.sql(statement)
        report.add(_measure(workload), subject, (time.perf_counter() - started) / rows * 1e6, "µs")
    if subject in EVENTS and database.value(EVENTS[subject]) != rows * len(_workloads(rows)):
        raise RuntimeError(f"{subject} did not store one event for each change")


def run(lab: Lab, report: Report) -> None:
    rows = lab.options.backlog // 10 + 1
    for _ in range(lab.options.rounds):
        for subject in SET_UP:
            with lab.database(extension=True) as database:
                _trial(lab, report, database, subject, rows)
    for workload in _workloads(rows):
        times = report.medians(_measure(workload))
        share = (times[CAPTURE] - times[PLAIN]) / (times[TRIGGER] - times[PLAIN])
        progress(f"capture, {workload}: {share:.2f} of what the trigger adds")
        report.targets.append(
            Target(f"Time that capture adds / a trigger's, {workload}", share, "x", at_most=0.5)
        )
