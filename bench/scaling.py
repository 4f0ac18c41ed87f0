"""The result of a wide case."""

from dataclasses import dataclass

from bench.markdown import number

FACTOR = 10
TOLERANCE = 1.5  # growth up to this may be noise
HEADS = [
    "Case",
    "Usual size",
    "µs for each",
    "Usual",
    f"{FACTOR} times",
    "Growth",
    "Peer",
    "Its cost",
    "Ratio",
]


@dataclass
class Scaling:
    name: str
    size: int
    counts: str
    unit: str
    costs: list[float]  # microseconds a unit, at the size and at FACTOR times that
    peer: str
    peer_cost: float | None  # at the larger size

    @property
    def growth(self) -> float:
        return self.costs[1] / self.costs[0]

    @property
    def outgrows(self) -> bool:
        return self.growth > TOLERANCE

    def row(self) -> list[str]:
        size = f"{self.size:,} {self.counts}{'' if self.counts.endswith('s') else 's'}"
        growth = f"**{self.growth:.2f}**" if self.outgrows else f"{self.growth:.2f}"
        peer = (
            [number(self.peer_cost), number(self.costs[1] / self.peer_cost)] if self.peer_cost else ["", ""]
        )
        return [self.name, size, self.unit, *map(number, self.costs), growth, self.peer, *peer]
