"""What a backlog behind a missing topic costs the other topics, and how it drains once the topic exists."""

import time

from bench import memory
from bench.arrival import check_topic
from bench.delay import measure_delay
from bench.events import Events
from bench.lab import Lab
from bench.report import Report, Target
from bench.scenarios import drain, latency
from bench.systems.outbox import Outbox, open_outbox
from bench.throughput import time_drain

MEASURE = "Another topic's latency"
SUBJECT = "with a missing topic"


def run(lab: Lab, report: Report) -> None:
    stuck = Events(lab.unique("missing"), lab.options.backlog)
    with open_outbox(lab) as outbox, outbox.relay_memory() as peak:
        outbox.start()
        _measure_latency(lab, report, outbox, "without")
        outbox.pause()
        outbox.store(stuck)
        waited = _time_to_pass(lab, outbox)
        report.add("Getting past a missing topic's backlog", "outbox", waited, "s", f"{stuck.count:,} events")
        _measure_latency(lab, report, outbox, SUBJECT)
        with lab.topic(stuck.topic):
            rate = time_drain(lab, stuck, outbox).rate
            check_topic(lab, stuck)
    drain.compare(report, "missing topic, once created", rate, stuck.count)
    latency.judge_cost(report, MEASURE, SUBJECT, at_most=2)
    report.targets.append(Target(f"Relay's memory {SUBJECT}", peak.megabytes, "MB", at_most=memory.LIMIT))


def _measure_latency(lab: Lab, report: Report, outbox: Outbox, subject: str) -> None:
    rate = lab.options.rate
    for _ in range(lab.options.rounds):
        delay = measure_delay(lab, outbox, rate, lab.options.seconds / 2)
        latency.record(report, MEASURE, subject, delay, rate)


def _time_to_pass(lab: Lab, outbox: Outbox) -> float:
    """Seconds until an event that was committed behind the whole backlog reaches its own topic."""
    with lab.topic() as topic:
        outbox.store(Events(topic, 1))
        lab.settle()
        began = time.monotonic()
        outbox.start()
        lab.kafka.read(topic, 1, timeout=600)
        return time.monotonic() - began
