"""A backlog whose events all have one key, and so must keep one order."""

from bench.events import Events
from bench.lab import Lab
from bench.report import Report
from bench.scenarios.drain import compare, drain
from bench.systems.outbox import open_outbox


def run(lab: Lab, report: Report) -> None:
    count = (lab.options.backlog + 1) // 2
    with lab.topic() as topic, open_outbox(lab) as outbox:
        rate = drain(lab, outbox, Events(topic, count, keys=1))
    compare(lab, report, "one hot key", rate, count)
