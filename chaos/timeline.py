"""Which faults struck when. A period ends with the outbox drained, so its duplicates are its own."""

import time
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum


class Weather(Enum):
    CLEAN = "clean"  # orderly restarts only
    CRASH = "crash"  # one crash, with Kafka well
    STORM = "storm"  # anything, overlapping


@dataclass(frozen=True)
class Strike:
    fault: str
    at: float  # Unix time, as in the brokers' timestamps


@dataclass
class Period:
    weather: Weather
    began: float
    strikes: list[Strike] = field(default_factory=list)


def clock(at: float) -> str:
    """As in the server's log."""
    return f"{time.strftime('%H:%M:%S', time.localtime(at))}.{int(at % 1 * 1000):03}"


class Timeline:
    def __init__(self) -> None:
        self.periods: list[Period] = []
        self.late_answers: list[float] = []  # when each answer of a broker was due

    def begin(self, weather: Weather) -> None:
        self.periods.append(Period(weather, time.time()))

    def note(self, fault: str, at: float) -> None:
        self.periods[-1].strikes.append(Strike(fault, at))

    def tally(self) -> Counter[str]:
        return Counter(strike.fault for period in self.periods for strike in period.strikes)

    def lines(self) -> list[str]:
        entries = [(period.began, f"-- {period.weather.value}") for period in self.periods]
        entries += [(strike.at, strike.fault) for period in self.periods for strike in period.strikes]
        entries += [(at, "late answer") for at in self.late_answers]
        return [f"{clock(at)} {text}" for at, text in sorted(entries)]
