"""Times events from commit to consumer, under a steady load from pgbench."""

import gc
import math
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import Consumer, Message

from bench.arrival import PATIENCE, check_records
from bench.events import MADE_AT, NUMBER, Events
from bench.lab import Lab
from bench.systems.base import SqlPipeline

CLIENTS = 4
LEAD_IN = 1  # seconds of load that are not counted, in which the system connects and learns the topic


@dataclass(frozen=True)
class Delay:
    p50: float  # milliseconds
    p99: float

    def __str__(self) -> str:
        return f"p50 {self.p50:.2f} ms, p99 {self.p99:.2f} ms"


def measure_delay(lab: Lab, pipeline: SqlPipeline, rate: int, seconds: int) -> Delay:
    each = math.ceil(rate * (LEAD_IN + seconds) / CLIENTS)
    with lab.topic() as topic:
        events = Events(topic, each * CLIENTS)
        pipeline.database.sql("ALTER SEQUENCE event_numbers RESTART")
        lab.settle()
        with lab.kafka.consumer(topic, fetch_wait_max_ms=500) as consumer, _load(lab, pipeline, events, rate):
            arrivals = _receive(consumer, events.count)
    check_records(lab, events, (record for _, record in arrivals), ordered=False)
    values = ((arrived, record.value() or b"") for arrived, record in arrivals)
    delays = sorted(
        (arrived / 1000 - int(value[MADE_AT])) / 1000
        for arrived, value in values
        if int(value[NUMBER]) >= rate * LEAD_IN
    )
    return Delay(delays[len(delays) // 2], delays[len(delays) * 99 // 100])


@contextmanager
def _load(lab: Lab, pipeline: SqlPipeline, events: Events, rate: int) -> Iterator[None]:
    script = lab.directory / "load.sql"
    script.write_text(pipeline.statement(events.topic, events.rows("nextval('event_numbers')")))
    command = [
        *(str(lab.cluster.bindir / "pgbench"), "--no-vacuum", "--protocol=prepared", f"--file={script}"),
        *(f"--client={CLIENTS}", f"--transactions={events.count // CLIENTS}", f"--rate={rate}"),
        lab.cluster.dsn(pipeline.database.name),
    ]
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as pgbench:
        try:
            yield
            if pgbench.wait(PATIENCE):
                raise RuntimeError("pgbench failed")
        finally:
            pgbench.kill()
    reached = events.count / (time.monotonic() - began)
    if reached < 0.7 * rate:
        lab.notes.append(f"{events.topic} carried {reached:,.0f} events/s, not the {rate:,} asked for.")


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
