"""The drain and the latency with outbox.delivery = exactly_once, in turn with the default mode's."""

from bench.delay import measure_delay
from bench.events import Events
from bench.lab import Lab, progress
from bench.report import RATE, Report, Target
from bench.scenarios import latency
from bench.scenarios.drain import drain
from bench.systems.outbox import open_outbox

MEASURE = "Draining in each mode"
MODES = ("at_least_once", "exactly_once")


def run(lab: Lab, report: Report) -> None:
    options = lab.options
    count = (options.backlog + 1) // 2
    for _ in range(options.rounds):
        for mode in MODES:
            with open_outbox(lab) as outbox:
                outbox.database.set("outbox.delivery", mode)
                with lab.topic() as topic:
                    rate = drain(lab, outbox, Events(topic, count)).rate
                delay = measure_delay(lab, outbox, options.rate, options.seconds / 2)
            progress(f"drain, {mode}: {rate:,.0f} {RATE}")
            report.add(MEASURE, mode, rate, RATE, f"{count:,} events")
            latency.record(report, "Commit to consumer in each mode", mode, delay, options.rate)
    rates = report.medians(MEASURE)
    share = rates["exactly_once"] / rates["at_least_once"]
    report.targets.append(Target("Drain of exactly_once against the default", share, "x", at_least=0.6))
