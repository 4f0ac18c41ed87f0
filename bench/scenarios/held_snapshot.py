"""Rate and latency after many events have passed under an open REPEATABLE READ snapshot."""

import math

from bench.delay import measure_delay
from bench.events import Events
from bench.lab import Lab, progress
from bench.report import RATE, Report, Target
from bench.scenarios import latency
from bench.scenarios.drain import drain
from bench.systems.outbox import Outbox, open_outbox

RATE_MEASURE = "Draining under a snapshot"
DELAY_MEASURE = "Latency under a snapshot"
SUBJECT = "with a held snapshot"


def run(lab: Lab, report: Report) -> None:
    """The control is measured before and after, so that drift in the machine cancels out."""
    backlogs = math.ceil(lab.options.bulk / lab.options.backlog)
    with open_outbox(lab) as outbox:
        _measure(lab, report, outbox, "without")
        with outbox.database.connect() as holder:
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            holder.execute("SELECT count(*) FROM pg_class")
            for _ in range(backlogs - 2):
                _drain(lab, outbox)
            for _ in range(2):
                _measure(lab, report, outbox, SUBJECT)
        _measure(lab, report, outbox, "without")
    rates = report.medians(RATE_MEASURE)
    report.targets.append(Target(f"Drain {SUBJECT}", rates[SUBJECT] / rates["without"], "x", at_least=0.8))
    latency.judge_cost(report, DELAY_MEASURE, SUBJECT, at_most=1.2)


def _drain(lab: Lab, outbox: Outbox) -> float:
    outbox.pause()
    with lab.topic() as topic:
        rate = drain(lab, outbox, Events(topic, lab.options.backlog)).rate
    progress(f"drain, snapshot scenario: {rate:,.0f} {RATE}")
    return rate


def _measure(lab: Lab, report: Report, outbox: Outbox, subject: str) -> None:
    options = lab.options
    report.add(RATE_MEASURE, subject, _drain(lab, outbox), RATE, f"{options.backlog:,} events")
    delay = measure_delay(lab, outbox, options.rate, options.seconds)
    latency.record(report, DELAY_MEASURE, subject, delay, options.rate)
