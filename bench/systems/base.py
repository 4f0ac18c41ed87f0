"""What the scenarios ask of a system."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from bench.events import Events
from bench.lab import Lab
from bench.pgbench import pgbench
from harness.database import Database

TRANSACTION_SIZE = 1000  # events in each transaction of a backlog
CLIENTS = 4  # of a steady load


class Goal(enum.Enum):
    """A tuned peer may use different settings for each."""

    THROUGHPUT = enum.auto()
    LATENCY = enum.auto()


def producer_arguments(link: Mapping[str, object], goal: Goal) -> list[str]:
    """For producer_open() of producer.c."""
    properties = {**link, "linger.ms": 0 if goal is Goal.LATENCY else 5}
    return [f"{name}={value}" for name, value in properties.items()]


class Pipeline(ABC):
    """A system set up for one trial. It publishes no backlog before start()."""

    @abstractmethod
    def store(self, events: Events) -> None:
        """Builds a backlog."""

    @abstractmethod
    def start(self) -> None:
        """Starts publishing."""

    @abstractmethod
    def load(self, events: Events, rate: int) -> AbstractContextManager[None]:
        """Makes the events one by one at random intervals, during a `with` block."""

    @abstractmethod
    def processes(self) -> list[int]:
        """Those that do the publishing, once it has started."""

    @abstractmethod
    def require_running(self) -> None:
        """Raises an error with the cause if the system has given up."""


class SqlPipeline(Pipeline):
    def __init__(self, database: Database) -> None:
        self.database = database

    @abstractmethod
    def statement(self, events: Events, source: str) -> str:
        """SQL that stores an event for each number `n` of a FROM item."""

    @abstractmethod
    def single_statement(self, events: Events, number: str) -> str:
        """SQL that stores one event, as an application would."""

    def store(self, events: Events, numbers: range | None = None) -> None:
        numbers = range(events.count) if numbers is None else numbers
        statement = self.statement(events, f"generate_series(%s::bigint, %s::bigint, {numbers.step}) n")
        with self.database.connect() as session:
            session.execute("SET plan_cache_mode = force_generic_plan")
            session.execute("SET synchronous_commit = off")
            for first in range(0, len(numbers), TRANSACTION_SIZE):
                part = numbers[first : first + TRANSACTION_SIZE]
                session.execute(statement, (part[0], part[-1]), prepare=True)

    def load(self, events: Events, rate: int) -> AbstractContextManager[None]:
        self.database.sql("ALTER SEQUENCE event_numbers RESTART")
        script = self.statement(events, "nextval('event_numbers') n")
        # At a low rate, clients would end seconds apart.
        clients = CLIENTS if rate >= 100 else 1
        return pgbench(self.database, script, client=clients, transactions=events.count // clients, rate=rate)


@dataclass(frozen=True)
class System:
    name: str
    open: Callable[[Lab, Goal], AbstractContextManager[Pipeline]]
    backlog_share: float = 1  # a slow system drains less, to keep the run short
    max_rate: int | None = None  # events/s that its settings allow it to sustain
    tuned: bool = True  # for speed; the others are far behind, and get a single turn
    races_latency: bool = True
