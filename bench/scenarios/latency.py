"""The race from commit to consumer."""

from bench import systems
from bench.delay import Delay, measure_delay
from bench.lab import Lab, progress
from bench.report import Report, Target
from bench.systems.base import Goal, SqlPipeline, System

MEASURE = "Commit to consumer"


def _rate(lab: Lab, system: System) -> int:
    return min(lab.options.rate, system.max_rate or lab.options.rate)


def trial(lab: Lab, system: System, seconds: int) -> Delay:
    with system.open(lab, Goal.LATENCY) as pipeline:
        assert isinstance(pipeline, SqlPipeline)
        pipeline.start()
        return measure_delay(lab, pipeline, _rate(lab, system), seconds)


def record(report: Report, measure: str, subject: str, delay: Delay, rate: int) -> None:
    progress(f"latency, {subject}: {delay}")
    report.add(f"{measure}, p50", subject, delay.p50, "ms", f"at {rate:,} events/s")
    report.add(f"{measure}, p99", subject, delay.p99, "ms", f"at {rate:,} events/s")


def judge_cost(report: Report, measure: str, subject: str, at_most: float) -> None:
    """Sets a target on the subject's delay against that of the subject `without`."""
    for percentile in ("p50", "p99"):
        delays = report.medians(f"{measure}, {percentile}")
        ratio = delays[subject] / delays["without"]
        report.targets.append(Target(f"Latency {percentile} {subject}", ratio, "x", at_most=at_most))


def run(lab: Lab, report: Report) -> None:
    for _ in range(lab.options.rounds):
        for system in (systems.ALL[name] for name in lab.options.systems if name != "bare"):
            record(report, MEASURE, system.name, trial(lab, system, lab.options.seconds), _rate(lab, system))
    for percentile in ("p50", "p99"):
        delays = report.medians(f"{MEASURE}, {percentile}")
        peers = [name for name in systems.PEERS if name in delays]
        if "outbox" in delays and peers:
            best = min(peers, key=delays.__getitem__)
            name = f"Latency {percentile} against the best peer, {best}"
            report.targets.append(Target(name, delays["outbox"] / delays[best], "x", at_most=0.5))
