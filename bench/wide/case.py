"""What a wide case is, and the timer for those that are a statement."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.lab import Lab
from harness.database import Database

type Timer = Callable[[Lab, int], float]
"""Sets up for a size, does the work, checks the result, and returns the seconds for each unit."""


@dataclass(frozen=True)
class Case:
    name: str
    size: int  # the usual one
    counts: str  # what the size counts, which is also the unit unless `unit` names another
    own: Timer
    peer: str = ""
    peer_timer: Timer | None = None
    unit: str = ""


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"{what} gave {found!r}, not {expected!r}")


@dataclass(frozen=True)
class Sql:
    """A timer with the relay paused, and with no wait for the disk at commit. `$n` stands for the size."""

    action: str
    check: str  # true if the action has done its work
    setup: str = ""
    undo: str = ""  # makes the action repeatable
    repeats: int = 3
    per_call: bool = False  # the unit is the statement, whatever the size
    run: Callable[[Database, str, int], object] = lambda database, action, _: database.sql(action)

    def __call__(self, lab: Lab, size: int) -> float:
        action, check, setup = (s.replace("$n", str(size)) for s in (self.action, self.check, self.setup))
        with lab.database(extension=True) as database:
            database.set("synchronous_commit", "off")
            database.sql(f"SELECT outbox.pause(); {setup}")
            database.sql("VACUUM ANALYZE")
            times: list[float] = []
            for _ in range(self.repeats):
                if times and self.undo:
                    database.sql(self.undo)
                times.append(seconds(self.run, database, action, size))
            require(check, database.value(check), True)
        return statistics.median(times) / (1 if self.per_call else size)
