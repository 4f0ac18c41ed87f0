"""Times events from commit to consumer, under a steady load."""

import gc
import math
import time
from dataclasses import dataclass

from confluent_kafka import Consumer, Message

from bench.arrival import PATIENCE, check_records
from bench.cpu import cpu_seconds
from bench.events import MADE_AT, NUMBER, Events
from bench.lab import Lab
from bench.systems.base import CLIENTS, Pipeline

LEAD_IN = 1  # seconds of load that are not counted, in which the system connects and learns the topic


@dataclass(frozen=True)
class Delay:
    samples: list[float]  # milliseconds
    cpu: float = math.nan  # the relay's microseconds an event

    def percentile(self, percent: int) -> float:
        return sorted(self.samples)[len(self.samples) * percent // 100]

    def __str__(self) -> str:
        return f"p50 {self.percentile(50):.2f} ms, p99 {self.percentile(99):.2f} ms"


def measure_delay(lab: Lab, pipeline: Pipeline, rate: int, seconds: float) -> Delay:
    """The pipeline has been started."""
    with lab.topic() as topic:
        events = Events(topic, math.ceil(rate * (LEAD_IN + seconds) / CLIENTS) * CLIENTS)
        lab.settle()
        with lab.kafka.consumer(topic, fetch_wait_max_ms=500) as consumer, pipeline.load(events, rate):
            relay = pipeline.processes()
            lead_in = _receive(consumer, rate * LEAD_IN)
            began, cpu = time.monotonic(), cpu_seconds(relay)
            counted = _receive(consumer, events.count - len(lead_in))
            elapsed, cpu = time.monotonic() - began, cpu_seconds(relay) - cpu
    check_records(lab, events, (record for _, record in lead_in + counted), ordered=False)
    if (reached := len(counted) / elapsed) < 0.6 * rate:
        lab.notes.append(f"{events.topic} carried {reached:,.0f} events/s, not the {rate:,} asked for.")
    values = ((arrived, record.value() or b"") for arrived, record in counted)
    delays = [
        (arrived / 1000 - int(value[MADE_AT])) / 1000
        for arrived, value in values
        if int(value[NUMBER]) >= rate * LEAD_IN
    ]
    return Delay(delays, cpu / len(counted) * 1e6)


def _receive(consumer: Consumer, count: int) -> list[tuple[int, Message]]:
    """Does nothing but note the time; a collection here would count as the system's delay."""
    arrivals: list[tuple[int, Message]] = []
    gc.disable()
    try:
        while len(arrivals) < count and (record := consumer.poll(PATIENCE)) is not None:
            arrivals.append((time.time_ns(), record))
    finally:
        gc.enable()
    return arrivals
