"""What the relay sends. The peer is the bare producer, with the same records over the same path."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace

from bench.arrival import PATIENCE, check_topic
from bench.broker import DIRECT, TLS, away
from bench.delay import measure_delay
from bench.events import Events
from bench.lab import Lab
from bench.scenarios import avro
from bench.systems.bare import open_bare
from bench.systems.base import Goal, Pipeline
from bench.systems.outbox import Outbox, open_outbox
from bench.wide.case import Case, require
from bench.wide.storing import AVRO
from harness.registry import RegistryDouble

type Wait = Callable[[], None]

BARE = "bare"
SAMPLE_INTERVAL = 0.01  # seconds
LATENCY_SECONDS = 1.5
USUAL = Events("", 0)


def publish(*outboxes: Outbox, start: str = "SELECT outbox.resume()", first: Wait = lambda: None) -> float:
    """Seconds from a statement in each until Kafka has acknowledged all that they hold.

    outbox.wait() takes CPU time from the relay, so a long drain is `first` awaited at the broker.
    """
    began = time.perf_counter()
    for outbox in outboxes:
        outbox.database.sql(start)
    first()
    for outbox in outboxes:
        outbox.database.drain(PATIENCE)
    return time.perf_counter() - began


def arrival(lab: Lab, topic: str, count: int) -> Wait:
    partitions = lab.kafka.partitions(topic)

    def wait() -> None:
        deadline = time.monotonic() + PATIENCE
        while (arrived := sum(lab.kafka.end_offsets(topic, partitions).values())) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{topic} got {arrived:,} of {count:,} events")
            time.sleep(SAMPLE_INTERVAL)

    return wait


def _last_topic(lab: Lab, events: Events) -> Wait:
    return arrival(lab, events.topics[-1], events.count // events.topic_count)


@dataclass(frozen=True)
class Backlog:
    """The first event of each topic or database goes early, so that connecting is not timed."""

    shape: Events = USUAL
    listener: str = DIRECT
    delivery: str = "at_least_once"
    partitions: int | None = None
    # These grow with the size: there is one for so many events.
    per_topic: int | None = None
    per_partition: int | None = None
    per_database: int | None = None

    @contextmanager
    def _events(self, lab: Lab, size: int) -> Iterator[Events]:
        events = replace(self.shape, topic=lab.unique("topic"), count=size)
        if per_group := self.per_topic or self.per_database:
            groups = size // per_group
            keys = events.keys // groups * groups
            events = replace(events, keys=keys, topic_count=groups if self.per_topic else 1)
        partitions = size // self.per_partition if self.per_partition else self.partitions
        with lab.kafka.topics(events.topics, partitions or lab.options.partitions):
            yield events
            check_topic(lab, events)

    def own(self, lab: Lab, size: int) -> float:
        databases = size // (self.per_database or size)
        with self._events(lab, size) as events, ExitStack() as stack:
            early = max(databases, events.topic_count)
            outboxes = [
                stack.enter_context(open_outbox(lab, listener=self.listener)) for _ in range(databases)
            ]
            for first, outbox in enumerate(outboxes):
                if self.delivery != Backlog.delivery:
                    outbox.database.set("outbox.delivery", self.delivery)
                outbox.store(events, range(first, early, databases))
            publish(*outboxes)
            for first, outbox in enumerate(outboxes):
                outbox.pause()
                outbox.store(events, range(early + first, size, databases))
            lab.settle()
            return publish(*outboxes, first=_last_topic(lab, events)) / (size - early)

    def bare(self, lab: Lab, size: int) -> float:
        with self._events(lab, size) as events, open_bare(lab, Goal.THROUGHPUT, self.listener) as bare:
            bare.store(events, early=events.topic_count)
            wait = _last_topic(lab, events)
            began = time.perf_counter()
            bare.start()
            wait()
            bare.await_sent()
            return (time.perf_counter() - began) / (size - events.topic_count)

    def case(self, name: str, size: int) -> Case:
        return Case(name, size, "event", self.own, BARE, self.bare)


def _median_delay(lab: Lab, opening: AbstractContextManager[Pipeline], rate: int) -> float:
    with opening as pipeline:
        pipeline.start()
        return measure_delay(lab, pipeline, rate, LATENCY_SECONDS).percentile(50) / 1000


def latency(name: str, listener: str) -> Case:
    def own(lab: Lab, rate: int) -> float:
        return _median_delay(lab, open_outbox(lab, Goal.LATENCY, listener), rate)

    def bare(lab: Lab, rate: int) -> float:
        """At a distance, lingering can be the quicker way."""
        return min(_median_delay(lab, open_bare(lab, goal, listener), rate) for goal in Goal)

    return Case(name, 100, "events/s", own, BARE, bare, unit="p50")


def _emit_in_turn(lab: Lab, databases: int) -> float:
    """With more databases than relays, each event waits for a relay to start."""
    turns = 30
    with lab.topic() as topic, ExitStack() as stack:
        events = Events(topic, turns)
        outboxes = [stack.enter_context(open_outbox(lab)) for _ in range(databases)]
        publish(*outboxes)
        times = [
            publish(outboxes[n % databases], start=outboxes[0].single_statement(events, str(n)))
            for n in range(turns)
        ]
        check_topic(lab, events)
    return sorted(times)[turns // 2]


def _avro(lab: Lab, size: int) -> float:
    emit = "SELECT count(outbox.emit('orders', payload, payload ->> 'id')) FROM (TABLE orders LIMIT %s) o"
    with RegistryDouble() as registry, lab.topic("orders") as topic, open_outbox(lab) as outbox:
        outbox.database.set("outbox.schema_registry_url", registry.url)
        outbox.database.sql(f"{avro.ORDERS.format(count=size)}; {AVRO}")
        outbox.database.sql(emit, [1])
        publish(outbox)
        outbox.pause()
        outbox.database.sql(emit, [size])
        elapsed = publish(outbox, first=arrival(lab, topic, size + 1))
        require("the topic's count", lab.kafka.count(topic), size + 1)
    return elapsed / size


CASES = [
    Backlog(replace(USUAL, size=50)).case("drain 50 B", 30_000),
    Backlog().case("drain 250 B", 30_000),
    Backlog(replace(USUAL, size=4000)).case("drain 4 kB", 4000),
    Backlog(replace(USUAL, size=900_000)).case("drain 900 kB", 20),
    Backlog(replace(USUAL, headers=20)).case("drain 20 headers", 10_000),
    Backlog(partitions=1, per_topic=100).case("drain to 100 or 1,000 topics", 10_000),
    Backlog(partitions=1).case("drain to 1 partition", 20_000),
    Backlog(per_partition=2000).case("drain to 10 or 100 partitions", 20_000),
    Backlog(per_database=5000).case("drain from 3 or 30 databases", 15_000),
    Backlog(delivery="exactly_once").case("drain exactly once", 20_000),
    Case("drain Avro", 10_000, "event", _avro),
    Backlog(listener=TLS).case("drain over TLS", 20_000),
    Backlog(listener=away(0)).case("drain through the proxy alone", 20_000),
    Backlog(listener=away(2)).case("drain 2 ms away", 20_000),
    Backlog(listener=away(20)).case("drain 20 ms away", 20_000),
    Backlog(replace(USUAL, keys=1), away(20)).case("drain one key 20 ms away", 20_000),
    latency("latency 2 ms away", away(2)),
    latency("latency 20 ms away", away(20)),
    Case("emit and wait in each database", 3, "database", _emit_in_turn, unit="p50"),
]
