"""Debezium's PostgreSQL connector with its outbox router."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from bench.lab import Lab
from bench.systems.base import Goal, System
from bench.systems.outbox_table import OutboxTable
from harness.connect_worker import ConnectWorker
from harness.database import Database
from harness.postgres import HOST, SUPERUSER
from harness.waiting import wait_for

REQUIRED = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "publication.autocreate.mode": "disabled",
    "table.include.list": "public.outbox_events",
    "snapshot.mode": "no_data",
    "transforms": "outbox",
    "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    "transforms.outbox.route.topic.replacement": "${routedByValue}",
    # By default it adds headers of its own, and the records would differ from the other systems'.
    "extended.headers.enabled": False,
}
TUNING: dict[Goal, dict[str, object]] = {
    Goal.THROUGHPUT: {
        "poll.interval.ms": 5,
        "max.batch.size": 8192,
        "max.queue.size": 32768,
        "statistics.metrics.enabled": False,
        "producer.override.batch.size": 524288,
        "producer.override.linger.ms": 20,
        "producer.override.buffer.memory": 134217728,
    },
    Goal.LATENCY: {
        "poll.interval.ms": 1,
        "max.batch.size": 1,  # a full batch goes at once, without waiting out the poll interval
        "statistics.metrics.enabled": False,
        "producer.override.linger.ms": 0,
    },
}
SMALL_JVM = ("-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


class Debezium(OutboxTable):
    """The connector and its slot exist only during a trial, so they decode no other system's WAL."""

    def __init__(
        self, lab: Lab, database: Database, worker: ConnectWorker, tuning: Mapping[str, object]
    ) -> None:
        super().__init__(database)
        self._worker = worker
        self._name = database.name
        self._started = False
        self._settings = {
            **REQUIRED,
            **tuning,
            "database.hostname": HOST,
            "database.port": lab.cluster.port,
            "database.user": SUPERUSER,
            **dict.fromkeys(("database.dbname", "topic.prefix", "slot.name", "publication.name"), self._name),
        }
        database.sql(f"CREATE PUBLICATION {self._name} FOR TABLE outbox_events")
        database.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self._name])

    def start(self) -> None:
        self._worker.create(self._name, self._settings)
        self._started = True

        def streaming() -> bool:
            self.require_running()
            return self._walsender() is not None

        wait_for(streaming, 60, "Debezium to stream")

    def require_running(self) -> None:
        self._worker.require_running(self._name)

    def processes(self) -> list[int]:
        return [self._worker.pid, wait_for(self._walsender, what="Debezium's walsender")]

    def close(self) -> None:
        if self._started:
            self._worker.delete(self._name)
        wait_for(lambda: not self._walsender(), 60, "Debezium to leave its slot")
        self.database.sql("SELECT pg_drop_replication_slot(%s)", [self._name])

    def _walsender(self) -> int | None:
        query = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s"
        pid: int | None = self.database.value(query, [self._name])
        return pid


@contextmanager
def open_debezium(lab: Lab, goal: Goal, tuned: bool) -> Iterator[Debezium]:
    tuning = TUNING[goal] if tuned else {}
    with (
        lab.database(extension=False) as database,
        closing(Debezium(lab, database, lab.connect_worker(), tuning)) as debezium,
    ):
        yield debezium


@contextmanager
def open_small_debezium(lab: Lab, _: Goal) -> Iterator[Debezium]:
    """Tuned for memory, in a JVM of its own."""
    with (
        tempfile.TemporaryDirectory(dir=lab.directory) as directory,
        ConnectWorker(Path(directory), lab.kafka.bootstrap, SMALL_JVM) as worker,
        lab.database(extension=False) as database,
        closing(Debezium(lab, database, worker, {"poll.interval.ms": 5})) as debezium,
    ):
        yield debezium


DEFAULT = System("debezium", partial(open_debezium, tuned=False), backlog_share=0.2, tuned=False)
TUNED = System("debezium-tuned", partial(open_debezium, tuned=True), backlog_share=0.5)
SMALL = System("debezium-small", open_small_debezium, backlog_share=0.1, tuned=False, races_latency=False)
