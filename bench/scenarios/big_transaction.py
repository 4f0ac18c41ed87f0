"""The memory of a session that emits and commits a great many events in one transaction."""

from bench import memory
from bench.arrival import check_topic
from bench.events import Events
from bench.lab import Lab, progress
from bench.report import Report, Target
from bench.systems.outbox import open_outbox


def run(lab: Lab, report: Report) -> None:
    with lab.topic() as topic, open_outbox(lab) as outbox, outbox.database.connect() as session:
        events = Events(topic, lab.options.bulk)
        # In a select list, generate_series keeps no rows.
        numbers = f"(SELECT generate_series(0::bigint, {events.count - 1}) AS n) numbers"
        before = memory.private_megabytes(session.info.backend_pid)
        with memory.PeakMemory(session.info.backend_pid) as peak:
            session.execute(outbox.statement(events, numbers))
        with outbox.relay_memory() as relay:
            outbox.start()
            check_topic(lab, events)
    extra = peak.megabytes - before
    progress(f"one big transaction: {extra:.1f} MB")
    subject = f"{events.count:,} events in one transaction"
    report.targets.append(Target(f"Session's extra memory, {subject}", extra, "MB", at_most=memory.LIMIT))
    report.targets.append(Target(f"Relay's memory, {subject}", relay.megabytes, "MB", at_most=memory.LIMIT))
