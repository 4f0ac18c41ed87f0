"""This extension, at its defaults."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.broker import DIRECT
from bench.events import Events, headers_json
from bench.lab import Lab
from bench.memory import PeakMemory
from bench.systems.base import Goal, SqlPipeline, System
from harness.properties_file import PropertiesFile
from harness.waiting import wait_for


def _emit(events: Events, number: str) -> str:
    topic, key, value = events.expressions(number)
    headers = f", headers => '{headers_json(events.headers)}'" if events.headers else ""
    return f"outbox.emit({topic}, {value}, {key}{headers})"


class Outbox(SqlPipeline):
    def statement(self, events: Events, source: str) -> str:
        return f"SELECT count({_emit(events, 'n')}) FROM {source}"

    def single_statement(self, events: Events, number: str) -> str:
        return f"SELECT {_emit(events, number)}"

    def start(self) -> None:
        self.database.sql("SELECT outbox.resume()")

    def pause(self) -> None:
        self.database.sql("SELECT outbox.pause()")

    def processes(self) -> list[int]:
        return [wait_for(lambda: self.database.value("SELECT pid FROM outbox.status"), what="a relay")]

    def require_running(self) -> None:
        [(state, error)] = self.database.sql("SELECT state, last_error FROM outbox.status")
        if state not in ("running", "degraded"):
            raise RuntimeError(f"the relay is {state}: {error}")

    def relay_memory(self) -> PeakMemory:
        return PeakMemory(*self.processes())


@contextmanager
def open_outbox(lab: Lab, _: Goal = Goal.THROUGHPUT, listener: str = DIRECT) -> Iterator[Outbox]:
    with lab.database(extension=True) as database:
        if listener != DIRECT:
            PropertiesFile(database).write(lab.kafka.link(listener))
        database.wait_for_state("running")
        outbox = Outbox(database)
        outbox.pause()
        yield outbox


SYSTEM = System("outbox", open_outbox)
