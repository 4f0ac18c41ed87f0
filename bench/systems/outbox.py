"""This extension, at its defaults."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.lab import Lab
from bench.memory import PeakMemory
from bench.systems.base import Goal, SqlPipeline, System
from harness.waiting import wait_for


class Outbox(SqlPipeline):
    def statement(self, topic: str, rows: str) -> str:
        return f"SELECT count(outbox.emit('{topic}', value, key)) FROM ({rows}) e"

    def start(self) -> None:
        self.database.sql("SELECT outbox.resume()")

    def pause(self) -> None:
        self.database.sql("SELECT outbox.pause()")

    def require_running(self) -> None:
        [(state, error)] = self.database.sql("SELECT state, last_error FROM outbox.status")
        if state not in ("running", "degraded"):
            raise RuntimeError(f"the relay is {state}: {error}")

    def relay_memory(self) -> PeakMemory:
        return PeakMemory(
            wait_for(lambda: self.database.value("SELECT pid FROM outbox.status"), what="a relay")
        )


@contextmanager
def open_outbox(lab: Lab, _: Goal = Goal.THROUGHPUT) -> Iterator[Outbox]:
    with lab.database(extension=True) as database:
        database.wait_for_state("running")
        outbox = Outbox(database)
        outbox.pause()
        yield outbox


SYSTEM = System("outbox", open_outbox)
