"""A backlog whose events all have one key, and so must keep one order, in turn with one of many keys."""

from bench.events import Events
from bench.lab import Lab, progress
from bench.report import RATE, Report
from bench.scenarios.drain import trial
from bench.systems import outbox

MEASURE = "Draining a backlog, by its keys"
HOT, MANY = "one hot key", f"{Events.keys:,} keys"


def run(lab: Lab, report: Report) -> None:
    count = (lab.options.backlog + 1) // 2
    for _ in range(lab.options.rounds):
        for subject, keys in ((HOT, 1), (MANY, Events.keys)):
            rate = trial(lab, outbox.SYSTEM, count, keys).rate
            progress(f"drain, {subject}: {rate:,.0f} {RATE}")
            report.add(MEASURE, subject, rate, RATE, f"{count:,} events")
    report.judge(f"Drain of {HOT}", MEASURE, [MANY], subject=HOT, at_least=0.5)
