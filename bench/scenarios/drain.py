"""The race to publish a backlog."""

import math

from bench import memory, systems
from bench.arrival import check_topic
from bench.events import Events
from bench.lab import Lab, progress
from bench.report import RATE, Report, Target
from bench.systems.base import Goal, Pipeline, System
from bench.systems.outbox import Outbox
from bench.throughput import time_drain

MEASURE = "Draining a backlog"


def drain(lab: Lab, pipeline: Pipeline, events: Events) -> float:
    """Stores, publishes and checks a backlog, and returns events a second."""
    pipeline.store(events)
    lab.settle()
    pipeline.start()
    rate = time_drain(lab, events, pipeline.require_running)
    check_topic(lab, events)
    return rate


def trial(lab: Lab, system: System, count: int) -> tuple[float, float | None]:
    """The rate, and for the extension its relay's peak memory."""
    with lab.topic() as topic, system.open(lab, Goal.THROUGHPUT) as pipeline:
        if not isinstance(pipeline, Outbox):
            return drain(lab, pipeline, Events(topic, count)), None
        with pipeline.relay_memory() as peak:
            rate = drain(lab, pipeline, Events(topic, count))
        return rate, peak.megabytes


def compare(lab: Lab, report: Report, subject: str, rate: float, count: int) -> None:
    """Reports one of the extension's harder drains beside its plain one."""
    measure = "Draining a harder backlog"
    if not report.medians(measure):
        plain = (
            report.medians(MEASURE).get("outbox") or trial(lab, systems.ALL["outbox"], lab.options.backlog)[0]
        )
        report.add(measure, "plain", plain, RATE, f"{lab.options.backlog:,} events")
    progress(f"drain, {subject}: {rate:,.0f} {RATE}")
    report.add(measure, subject, rate, RATE, f"{count:,} events")


def run(lab: Lab, report: Report) -> None:
    peaks = []
    for _ in range(lab.options.rounds):
        for name in lab.options.systems:
            system = systems.ALL[name]
            count = math.ceil(lab.options.backlog * system.backlog_share)
            rate, peak = trial(lab, system, count)
            progress(f"drain, {name}: {rate:,.0f} {RATE}")
            report.add(MEASURE, name, rate, RATE, f"{count:,} events")
            if peak is not None:
                report.add(memory.RELAY_MEASURE, "draining", peak, "MB")
                peaks.append(peak)
    _judge(report, peaks)


def _judge(report: Report, peaks: list[float]) -> None:
    rates = report.medians(MEASURE)
    if "outbox" not in rates:
        return
    if peers := [name for name in systems.PEERS if name in rates]:
        best = max(peers, key=rates.__getitem__)
        ratio = rates["outbox"] / rates[best]
        report.targets.append(Target(f"Drain against the best peer, {best}", ratio, "x", at_least=5))
    if "bare" in rates:
        ratio = rates["outbox"] / rates["bare"]
        report.targets.append(Target("Drain against the bare producer", ratio, "x", at_least=0.6))
    report.targets.append(Target("Relay's memory while draining", max(peaks), "MB", at_most=memory.LIMIT))
