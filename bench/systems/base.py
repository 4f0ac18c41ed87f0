"""What the scenarios ask of a system."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from bench.events import Events
from bench.lab import Lab
from harness.database import Database

TRANSACTION_SIZE = 1000  # events in each transaction of a backlog


class Goal(enum.Enum):
    """A tuned peer may use different settings for each."""

    THROUGHPUT = enum.auto()
    LATENCY = enum.auto()


class Pipeline(ABC):
    """A system set up for one trial. It publishes nothing before start()."""

    @abstractmethod
    def store(self, events: Events) -> None:
        """Builds a backlog."""

    @abstractmethod
    def start(self) -> None:
        """Starts publishing."""

    @abstractmethod
    def require_running(self) -> None:
        """Raises an error with the cause if the system has given up."""


class SqlPipeline(Pipeline):
    def __init__(self, database: Database) -> None:
        self.database = database

    @abstractmethod
    def statement(self, topic: str, rows: str) -> str:
        """SQL that stores an event for each (key, value) of a query."""

    def store(self, events: Events) -> None:
        rows = events.rows("generate_series(%s::bigint, %s::bigint)")
        with self.database.connect() as session:
            session.execute("SET plan_cache_mode = force_generic_plan")
            session.execute("SET synchronous_commit = off")
            ranges = [
                (first, min(first + TRANSACTION_SIZE, events.count) - 1)
                for first in range(0, events.count, TRANSACTION_SIZE)
            ]
            for numbers in ranges:
                session.execute(self.statement(events.topic, rows), numbers, prepare=True)


@dataclass(frozen=True)
class System:
    name: str
    open: Callable[[Lab, Goal], AbstractContextManager[Pipeline]]
    backlog_share: float = 1  # a slow system drains less, to keep the run short
    max_rate: int | None = None  # events/s that its settings allow it to sustain
