"""What publishing costs the application: order transactions a second, with one event each."""

import time

from bench.arrival import check_topic
from bench.events import Events
from bench.lab import Lab, progress
from bench.pgbench import pgbench
from bench.report import Report, Target
from bench.systems import debezium, outbox
from bench.systems.base import Goal, SqlPipeline, System
from bench.systems.outbox_table import USUAL_INSERT, USUAL_TABLE
from harness.database import Database
from harness.waiting import wait_for

NO_RELAY = "INSERT with no relay"
CLIENT_COUNTS = (4, 64)
LEAD_IN = 1  # seconds
KEEPING_UP = 100  # milliseconds' worth of commits that Kafka may lack as the load ends

TABLE = """
    CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT nextval('event_numbers'), customer integer NOT NULL,
                         total numeric NOT NULL, placed_at timestamptz NOT NULL DEFAULT now())"""
NUMBER = "CAST(:id AS bigint)"
SCRIPT = r"""
    \set customer random(1, 100000)
    BEGIN;
    INSERT INTO orders (customer, total) VALUES (:customer, 19.90) RETURNING id \gset
    {event};
    COMMIT;"""


def _place_orders(lab: Lab, database: Database, event: str, clients: int, topic: str) -> tuple[float, float]:
    """Transactions a second, and how many milliseconds' worth the topic lacked at the end."""

    def placed() -> tuple[int, float]:
        return database.value("SELECT last_value FROM event_numbers"), time.monotonic()

    database.sql(TABLE)
    lab.settle()
    seconds = max(1, lab.options.seconds - LEAD_IN)
    with pgbench(database, SCRIPT.format(event=event), client=clients, time=LEAD_IN + seconds):
        wait_for(lambda: placed()[0], what="the first order")
        time.sleep(LEAD_IN * 0.7)
        before, began = placed()
        time.sleep(seconds)
        after, ended = placed()
        published = lab.kafka.count(topic)
    rate = (after - before) / (ended - began)
    return rate, max(0, after - published) / rate * 1000


def _with_relay(lab: Lab, system: System, clients: int) -> tuple[float, float]:
    with lab.topic() as topic, system.open(lab, Goal.THROUGHPUT) as pipeline:
        assert isinstance(pipeline, SqlPipeline)
        pipeline.start()
        event = pipeline.single_statement(Events(topic, 0), NUMBER)
        result = _place_orders(lab, pipeline.database, event, clients, topic)
        check_topic(lab, Events(topic, pipeline.database.value("SELECT count(*) FROM orders")), ordered=False)
    return result


def _without_relay(lab: Lab, clients: int) -> float:
    with lab.topic() as topic, lab.database(extension=False) as database:
        database.sql(USUAL_TABLE)
        event = f"{USUAL_INSERT} VALUES ({', '.join(Events(topic, 0).expressions(NUMBER))}::jsonb)"
        return _place_orders(lab, database, event, clients, topic)[0]


def run(lab: Lab, report: Report) -> None:
    relays = [system for system in (outbox.SYSTEM, debezium.TUNED) if system.name in lab.options.systems]
    for clients in CLIENT_COUNTS:
        measure, lag_measure = f"Orders, {clients} clients", f"Relay's lag, {clients} clients"
        for _ in range(lab.options.rounds):
            for system in relays:
                rate, lag = _with_relay(lab, system, clients)
                progress(f"{measure}, {system.name}: {rate:,.0f} a second, {lag:.0f} ms behind")
                report.add(measure, system.name, rate, "transactions/s")
                report.add(lag_measure, system.name, lag, "ms")
            rate = _without_relay(lab, clients)
            progress(f"{measure}, {NO_RELAY}: {rate:,.0f} a second")
            report.add(measure, NO_RELAY, rate, "transactions/s")
        report.judge(measure, measure, [debezium.TUNED.name], at_least=1.5)
        report.judge(measure, measure, [NO_RELAY], at_least=0.9)
        if (own_lag := report.medians(lag_measure).get("outbox")) is not None:
            report.targets.append(Target(lag_measure, own_lag, "ms", at_most=KEEPING_UP))
