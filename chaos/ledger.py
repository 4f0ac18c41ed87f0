"""The writers' own record of what they emitted, and of what became of it.

An event's value is its number. A transaction takes one unbroken range of numbers.
"""

import math
import threading
import time
from collections.abc import Set
from dataclasses import dataclass, field
from enum import Enum

from chaos.timeline import clock


class Fate(Enum):
    ROLLED_BACK = "rolled back"
    COMMITTED = "committed"
    IN_DOUBT = "in doubt"  # no answer to its commit, or an answer that a crash can take back


@dataclass(slots=True)
class Transaction:
    numbers: range
    style: str
    undone: list[range] = field(default_factory=list)  # by ROLLBACK TO SAVEPOINT
    fate: Fate = Fate.ROLLED_BACK
    commit_began: float = math.inf
    commit_ended: float = math.inf

    @property
    def kept(self) -> int:
        return len(self.numbers) - sum(map(len, self.undone))

    def __str__(self) -> str:
        return (
            f"transaction {self.numbers.start}..{self.numbers.stop - 1} ({self.style}; {self.fate.value};"
            f" undone {self.undone}; ending from {_clock(self.commit_began)} to {_clock(self.commit_ended)})"
        )


def _clock(monotonic: float) -> str:
    return "unknown" if math.isinf(monotonic) else clock(monotonic + time.time() - time.monotonic())


class Ledger:
    def __init__(self) -> None:
        self.transactions: list[Transaction] = []
        self.size = 0
        self._lock = threading.Lock()

    def open(self, events: int, style: str) -> Transaction:
        with self._lock:
            transaction = Transaction(range(self.size, self.size + events), style)
            self.transactions.append(transaction)
            self.size += events
        return transaction

    def settle(self, witnessed: Set[int]) -> list[Transaction]:
        """Resolves doubts by the witness table. Returns the transactions on which the two disagree."""
        disputed = []
        for transaction in self.transactions:
            fate = Fate.COMMITTED if transaction.numbers.start in witnessed else Fate.ROLLED_BACK
            if transaction.fate is Fate.IN_DOUBT:
                transaction.fate = fate
            elif transaction.fate is not fate:
                disputed.append(transaction)
        return disputed
