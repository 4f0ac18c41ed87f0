"""Sets up the saga's four databases. All that the services do is in the SQL files beside this one."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from harness.database import Database
from harness.kafka import Kafka
from harness.postgres import Cluster
from harness.subscriber import wait_for_subscription
from harness.waiting import wait_for

SERVICES = ("order", "warehouse", "payment", "fulfilment")
TOPICS = ("saga.orders", "saga.stock", "saga.payments", "saga.decisions", "saga.shipments")
# A relay and a consumer for each database, so that none has to wait for its turn.
SETTINGS = {"max_worker_processes": 14}


class Saga:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.services = [Database(cluster, name) for name in SERVICES]
        self.order, self.warehouse, self.payment, self.fulfilment = self.services

    def place(self, order: int, customer: str, item: str, quantity: int, amount: int) -> None:
        self.order.sql("SELECT place_order(%s, %s, %s, %s, %s)", [order, customer, item, quantity, amount])

    def timeline(self, order: int) -> list[tuple[datetime, str, str]]:
        """The time, service and type of each event with the order's correlation id."""
        query = (
            "SELECT created_at, current_database(), event_type FROM outbox.events WHERE correlation_id = %s"
        )
        return sorted(row for service in self.services for row in service.sql(query, [f"order-{order}"]))

    def wait_for_event(self, service: Database, order: int, event_type: str) -> None:
        query = "SELECT true FROM outbox.events WHERE correlation_id = %s AND event_type = %s"
        wait_for(lambda: service.value(query, [f"order-{order}", event_type]), what=event_type)

    def close(self) -> None:
        for service in self.services:
            service.close()


@contextmanager
def open_saga(kafka: Kafka) -> Iterator[Saga]:
    for topic in TOPICS:
        kafka.create_topic(topic, partitions=2)
    with Cluster({"outbox.bootstrap_servers": kafka.bootstrap, **SETTINGS}) as cluster:
        saga = Saga(cluster)
        for service in saga.services:
            cluster.create_database(service.name)
            service.sql((Path(__file__).parent / f"{service.name}.sql").read_text())
        for service in saga.services:
            wait_for_subscription(service, "running")
        yield saga
        saga.close()
