"""The race from commit to consumer, under load and nearly idle."""

from collections import defaultdict

from bench import systems
from bench.delay import Delay, measure_delay
from bench.lab import Lab, progress
from bench.report import Report, Target
from bench.systems.base import Goal, System

PERCENTILES = (50, 99)
QUIET_RATE = 10


def trial(lab: Lab, system: System, rate: int, seconds: float) -> Delay:
    with system.open(lab, Goal.LATENCY) as pipeline:
        pipeline.start()
        return measure_delay(lab, pipeline, rate, seconds)


def record(report: Report, measure: str, subject: str, delay: Delay, rate: int) -> None:
    progress(f"latency at {rate:,} events/s, {subject}: {delay}")
    for percent in PERCENTILES:
        remark = f"of {len(delay.samples):,} events" if len(delay.samples) < 1000 else ""
        report.add(f"{measure}, p{percent}", subject, delay.percentile(percent), "ms", remark)


def judge_cost(report: Report, measure: str, subject: str, at_most: float) -> None:
    """Sets a target on the subject's delay against that of the subject `without`."""
    for percent in PERCENTILES:
        name = f"Latency p{percent} {subject}"
        report.judge(name, f"{measure}, p{percent}", ["without"], subject=subject, at_most=at_most)


def run(lab: Lab, report: Report) -> None:
    options = lab.options
    turns = [system for system in systems.turns(options.systems, options.rounds) if system.races_latency]
    for system in turns:
        rate = min(options.rate, system.max_rate or options.rate)
        delay = trial(lab, system, rate, options.seconds)
        record(report, _measure(options.rate), system.name, delay, rate)
        if rate == options.rate:
            report.add(f"Relay's CPU an event at {rate:,}/s", system.name, delay.cpu, "µs")
    _judge(report, options.rate)

    # One turn gives too few events for a p99, so the turns are pooled.
    pooled: dict[str, list[float]] = defaultdict(list)
    for system in (system for system in turns if system.tuned):
        pooled[system.name] += trial(lab, system, QUIET_RATE, 2 * options.seconds).samples
    for name, samples in pooled.items():
        record(report, _measure(QUIET_RATE), name, Delay(samples), QUIET_RATE)
    _judge(report, QUIET_RATE)


def _measure(rate: int) -> str:
    return f"Commit to consumer at {rate:,} events/s"


def _judge(report: Report, rate: int) -> None:
    for percent in PERCENTILES:
        name = f"Latency p{percent} at {rate:,} events/s"
        report.judge(name, f"{_measure(rate)}, p{percent}", systems.PEERS, at_most=1 / 3)
    delays = report.medians(f"{_measure(rate)}, p50")
    if {"outbox", "bare"} <= delays.keys():
        name = f"Latency p50 at {rate:,} events/s above that of bare"
        report.targets.append(Target(name, delays["outbox"] - delays["bare"], "ms", at_most=0.5))
