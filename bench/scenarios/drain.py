"""The race to publish a backlog, and the CPU time and memory that it takes."""

import math

from bench import memory, systems
from bench.arrival import check_topic
from bench.events import Events
from bench.lab import Lab, progress
from bench.report import RATE, Report, Target
from bench.systems.base import Goal, Pipeline, System
from bench.throughput import Drain, time_drain

MEASURE = "Draining a backlog"
CPU_MEASURE = "Relay's CPU an event, draining"
MEMORY_MEASURE = "Relay's peak memory"
DEBEZIUM = [name for name in systems.PEERS if name.startswith("debezium")]


def drain(lab: Lab, pipeline: Pipeline, events: Events) -> Drain:
    """Stores, publishes and checks a backlog."""
    pipeline.store(events)
    lab.settle()
    pipeline.start()
    result = time_drain(lab, events, pipeline)
    check_topic(lab, events)
    return result


def trial(lab: Lab, system: System, count: int, keys: int = Events.keys) -> Drain:
    with lab.topic() as topic, system.open(lab, Goal.THROUGHPUT) as pipeline:
        return drain(lab, pipeline, Events(topic, count, keys))


def compare(report: Report, subject: str, rate: float, count: int) -> None:
    """Reports one of the extension's harder drains."""
    progress(f"drain, {subject}: {rate:,.0f} {RATE}")
    report.add(f"Draining, {subject}", "outbox", rate, RATE, f"{count:,} events")


def run(lab: Lab, report: Report) -> None:
    for system in systems.turns(lab.options.systems, lab.options.rounds):
        count = math.ceil(lab.options.backlog * system.backlog_share)
        result = trial(lab, system, count)
        progress(f"drain, {system.name}: {result.rate:,.0f} {RATE}, {result.cpu:.2f} µs of CPU each")
        report.add(MEASURE, system.name, result.rate, RATE, f"{count:,} events")
        report.add(CPU_MEASURE, system.name, result.cpu, "µs")
        if system.name != "bare":  # it holds the whole backlog
            report.add(MEMORY_MEASURE, system.name, result.megabytes, "MB")
    report.judge("Drain", MEASURE, systems.PEERS, at_least=10)
    report.judge("Drain", MEASURE, ["bare"], at_least=0.8)
    report.judge("Relay's CPU time an event", CPU_MEASURE, DEBEZIUM, at_most=0.2)
    if peak := report.medians(MEMORY_MEASURE).get("outbox"):
        report.targets.append(Target("Relay's memory while draining", peak, "MB", at_most=memory.LIMIT))
    for name in ("debezium-tuned", "debezium-small"):
        report.judge("Relay's memory", MEMORY_MEASURE, [name], at_most=0.05)
