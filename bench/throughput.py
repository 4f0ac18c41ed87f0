"""Times a drain by the broker's end offsets, so that no consumer competes with it."""

import time
from collections.abc import Callable

from bench.arrival import PATIENCE
from bench.events import Events
from bench.lab import Lab

SAMPLE_INTERVAL = 0.02  # seconds


def time_drain(lab: Lab, events: Events, require_running: Callable[[], None]) -> float:
    """Events a second, from the first sample that shows any, which leaves start-up out."""
    partitions = range(lab.options.partitions)
    began = changed = time.monotonic()
    first: tuple[float, int] | None = None
    last = 0
    while True:
        asked = time.monotonic()
        count = sum(lab.kafka.end_offsets(events.topic, partitions).values())
        now = time.monotonic()
        if count >= events.count:
            since, before = first or (began, 0)
            return (count - before) / (now - since)
        if count > last:
            first = first or (asked, count)  # a slow answer must not shorten the drain
            changed, last = now, count
        elif now - changed > PATIENCE:
            raise TimeoutError(f"the drain stopped at {count:,} of {events.count:,} events")
        elif now - changed > 5:
            require_running()
        time.sleep(SAMPLE_INTERVAL)
