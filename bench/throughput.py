"""Times a drain by the broker's end offsets, so that no consumer competes with it."""

import time
from dataclasses import dataclass

from bench.arrival import PATIENCE
from bench.cpu import cpu_seconds
from bench.events import Events
from bench.lab import Lab
from bench.memory import private_megabytes
from bench.systems.base import Pipeline

SAMPLE_INTERVAL = 0.02  # seconds


@dataclass(frozen=True)
class Drain:
    rate: float  # events a second
    cpu: float  # the relay's microseconds an event
    megabytes: float  # the relay's peak


def time_drain(lab: Lab, events: Events, pipeline: Pipeline) -> Drain:
    """From the first sample that shows any event, which leaves start-up out."""
    partitions = range(lab.options.partitions)
    relay = pipeline.processes()
    changed = time.monotonic()
    first = changed, 0, cpu_seconds(relay)
    last, peak = 0, 0.0
    while True:
        asked, cpu = time.monotonic(), cpu_seconds(relay)
        count = sum(lab.kafka.end_offsets(events.topic, partitions).values())
        now = time.monotonic()
        peak = max(peak, private_megabytes(*relay))
        if count >= events.count:
            since, before, cpu_before = first
            sent = count - before
            return Drain(sent / (now - since), (cpu_seconds(relay) - cpu_before) / sent * 1e6, peak)
        if count > last:
            if not last:
                first = asked, count, cpu  # a slow answer must not shorten the drain
            changed, last = now, count
        elif now - changed > PATIENCE:
            raise TimeoutError(f"the drain stopped at {count:,} of {events.count:,} events")
        elif now - changed > 5:
            pipeline.require_running()
        time.sleep(SAMPLE_INTERVAL)
