"""The time of the views that monitoring polls, with a great backlog in the log and in the parked table."""

import time

from bench.events import SMALLEST, Events
from bench.lab import Lab, progress
from bench.report import Report, Target
from bench.systems.outbox import Outbox, open_outbox
from harness.waiting import wait_for

VIEWS = ("outbox.status", "outbox.failed_events")
LIMIT = 10  # milliseconds
READINGS = 5
FAILED = 100
TOO_LARGE = 1100  # bytes
PATIENCE = 600  # seconds


def fail_events(outbox: Outbox, topic: str, count: int) -> None:
    """Each has a lane of its own, and is too large for a topic with max.message.bytes=1000."""
    failed = "SELECT failed FROM outbox.status"
    wanted = outbox.database.value(failed) + count
    outbox.database.sql(
        "SELECT count(outbox.emit(%s, event_value(n, %s), 'order-' || n, max_attempts => 1)) "
        "FROM generate_series(0, %s - 1) n",
        [topic, TOO_LARGE, count],
    )
    wait_for(lambda: outbox.database.value(failed) >= wanted, PATIENCE, "the events to fail")


def _time_views(report: Report, outbox: Outbox, subject: str, pending: int) -> None:
    shown = outbox.database.value("SELECT pending FROM outbox.status")
    if abs(shown - pending) > pending / 10:
        raise RuntimeError(f"outbox.status shows {shown:,} pending events, not {pending:,}")
    for view in VIEWS:
        with outbox.database.connect(prepare_threshold=None) as session:
            for _ in range(READINGS):
                began = time.perf_counter()
                session.execute(f"SELECT * FROM {view}").fetchall()
                figure = report.add(f"Reading {view}", subject, (time.perf_counter() - began) * 1000, "ms")
        progress(f"{view}, {subject}: {figure.median:.1f} ms")
        report.targets.append(Target(f"{view}, {subject}", figure.median, "ms", at_most=LIMIT))


def run(lab: Lab, report: Report) -> None:
    pending, parked = lab.options.pending, lab.options.parked
    with open_outbox(lab) as outbox:
        outbox.store(Events("orders", pending, size=SMALLEST))
        lab.settle()
        _time_views(report, outbox, f"{pending:,} behind a pause", pending)
    with lab.topic(max_message_bytes=1000) as narrow, lab.topic() as topic, open_outbox(lab) as outbox:
        outbox.start()
        missing = lab.unique("missing")
        fail_events(outbox, narrow, FAILED - 1)
        fail_events(outbox, missing, 1)  # its blocked_count will be the whole backlog
        outbox.store(Events(missing, parked, size=SMALLEST))
        # It arrives once all that came before it is parked.
        outbox.store(Events(topic, 1))
        lab.kafka.read(topic, 1, timeout=PATIENCE)
        lab.settle()
        _time_views(report, outbox, f"{parked:,} parked and {FAILED} failed", parked)
