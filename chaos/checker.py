"""Compares what a read_committed consumer sees with the ledger: loss, ghosts, order and duplicates."""

import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from chaos.ledger import Fate, Ledger, Transaction
from chaos.timeline import Timeline, Weather, clock

EXAMPLES = 5
# The cursor is saved once a second and flushed a little later, on a machine that is busy.
REPEATED_SECONDS = 2.5


class Record(NamedTuple):
    number: int
    topic: str
    key: bytes
    partition: int
    offset: int
    written_at: float  # by the broker's clock

    def __str__(self) -> str:
        place = f"{self.topic}[{self.partition}]@{self.offset}"
        return f"event {self.number} (key {self.key.decode()}, {place}, written {clock(self.written_at)})"


class Checker:
    def __init__(self, ledger: Ledger, timeline: Timeline, exactly_once: bool) -> None:
        self.violations: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = defaultdict(list)
        self.duplicates: Counter[Weather] = Counter()
        self._ledger, self._periods, self._exactly_once = ledger, timeline.periods, exactly_once
        self._late_answers = timeline.late_answers
        self._period_starts = [period.began for period in self._periods]
        self._duplicates_by_period: Counter[int] = Counter()
        self._events_by_second: Counter[int] = Counter()
        # By the tenth of a second in which events first appeared: when the oldest of their commits began.
        self._oldest_commits: dict[int, float] = {}
        # By period: repeats of events that Kafka had long before a crash, each with that time.
        self._old_repeats: dict[int, list[tuple[Record, float]]] = defaultdict(list)
        # By event number.
        self._owners: list[Transaction] = []
        self._expected = bytearray()
        self._written_at = array("d", [0]) * ledger.size
        # By lane: the event whose commit began last, and the last event of each transaction.
        self._latest: dict[tuple[str, bytes], tuple[float, Record]] = {}
        self._last_of_transaction: dict[tuple[str, bytes], dict[int, int]] = defaultdict(dict)
        for transaction in ledger.transactions:
            self._expect(transaction)
        self.events = self._expected.count(1)

    def report(self, kind: str, example: str, count: int = 1) -> None:
        self.violations[kind] += count
        if len(self.examples[kind]) < EXAMPLES:
            self.examples[kind].append(example)

    def check(self, records: Iterable[Record]) -> None:
        """Each partition's records must come in offset order."""
        for record in records:
            number = record.number
            if not 0 <= number < len(self._expected):
                self.report("ghost", f"{record} was never emitted")
                continue
            if not self._expected[number]:
                self.report("ghost", f"{record} of {self._owners[number]}")
            elif self._written_at[number]:
                self._check_duplicate(record, self._written_at[number])
            else:
                self._note_first_appearance(record)
                self._check_order(record)
            self._written_at[number] = record.written_at
        self._check_loss()
        self._check_old_repeats()
        self._check_storms()

    def _expect(self, transaction: Transaction) -> None:
        self._owners += [transaction] * len(transaction.numbers)
        self._expected += bytes([transaction.fate is Fate.COMMITTED]) * len(transaction.numbers)
        for part in transaction.undone:
            self._expected[part.start : part.stop] = bytes(len(part))

    def _note_first_appearance(self, record: Record) -> None:
        tenth, began = int(record.written_at * 10), self._owners[record.number].commit_began
        self._oldest_commits[tenth] = min(began, self._oldest_commits.get(tenth, math.inf))
        self._events_by_second[int(record.written_at)] += 1

    def _check_order(self, record: Record) -> None:
        lane, owner = (record.topic, record.key), self._owners[record.number]
        began, earlier = self._latest.get(lane, (-math.inf, record))
        if owner.commit_ended < began:
            self.report("order", f"{record} of {owner} follows {earlier} of {self._owners[earlier.number]}")
        elif owner.commit_began > began:
            self._latest[lane] = owner.commit_began, record
        last = self._last_of_transaction[lane]
        if (previous := last.get(owner.numbers.start, -1)) > record.number:
            self.report("order", f"{record} follows event {previous} of the same {owner}")
        last[owner.numbers.start] = record.number

    def _check_duplicate(self, record: Record, previous_at: float) -> None:
        index = max(bisect_right(self._period_starts, record.written_at) - 1, 0)
        period = self._periods[index]
        self.duplicates[period.weather] += 1
        self._duplicates_by_period[index] += 1
        if self._exactly_once:
            self._report_duplicate(record, previous_at, "in exactly-once mode")
        elif period.weather is Weather.CLEAN:
            if not self._kafka_was_late(record, previous_at):
                self._report_duplicate(record, previous_at, "with only clean restarts")
        elif previous_at < period.strikes[0].at - REPEATED_SECONDS:
            self._old_repeats[index].append((record, previous_at))

    def _report_duplicate(self, record: Record, previous_at: float, objection: str) -> None:
        owner = self._owners[record.number]
        self.report("duplicate", f"{record} of {owner}, written before at {clock(previous_at)}, {objection}")

    def _kafka_was_late(self, record: Record, previous_at: float) -> bool:
        """On a busy machine, the brokers can miss the time that the promises allow them."""
        return any(previous_at - REPEATED_SECONDS < due < record.written_at for due in self._late_answers)

    def _check_old_repeats(self) -> None:
        """The cursor cannot pass an event that Kafka lacks, so all behind that one may be repeated."""
        for index, repeats in self._old_repeats.items():
            strike = self._periods[index].strikes[0]
            since = int((strike.at - REPEATED_SECONDS) * 10)
            lacking = (began for tenth, began in self._oldest_commits.items() if tenth >= since)
            cursor = min(lacking, default=math.inf)
            for record, previous_at in repeats:
                passed = self._owners[record.number].commit_ended < cursor
                if passed and not self._kafka_was_late(record, previous_at):
                    self._report_duplicate(
                        record, previous_at, f"over {REPEATED_SECONDS} s before {strike.fault}"
                    )

    def _check_storms(self) -> None:
        """Overlapping faults cannot be told apart, so together they get the busiest second's worth each."""
        busiest = max(self._events_by_second.values(), default=0)
        for index, count in self._duplicates_by_period.items():
            period = self._periods[index]
            if period.weather is Weather.STORM and count > busiest * len(period.strikes):
                self.report(
                    "duplicate",
                    f"{count} from {len(period.strikes)} faults after {clock(period.began)};"
                    f" the busiest second had {busiest} events",
                )

    def _check_loss(self) -> None:
        for transaction in self._ledger.transactions:
            if lost := [n for n in transaction.numbers if self._expected[n] and not self._written_at[n]]:
                self.report("loss", f"{len(lost)} events, from {lost[0]}, of {transaction}", len(lost))
