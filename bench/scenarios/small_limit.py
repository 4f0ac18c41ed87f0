"""A topic that takes each event but refuses a batch of the producer's usual size."""

from bench.events import Events
from bench.lab import Lab
from bench.report import Report
from bench.scenarios.drain import compare, drain
from bench.systems.outbox import open_outbox

MAX_MESSAGE_BYTES = 16384


def run(lab: Lab, report: Report) -> None:
    count = (lab.options.backlog + 1) // 2
    with lab.topic(max_message_bytes=MAX_MESSAGE_BYTES) as topic, open_outbox(lab) as outbox:
        rate = drain(lab, outbox, Events(topic, count)).rate
    compare(report, f"max.message.bytes={MAX_MESSAGE_BYTES}", rate, count)
