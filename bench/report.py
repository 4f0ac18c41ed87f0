"""Collects figures, judges the targets, and prints and saves both."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from bench.options import Options

RATE = "events/s"


@dataclass
class Figure:
    measure: str
    subject: str
    unit: str
    remark: str
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def row(self) -> list[str]:
        bound = f"at most {self.at_most:g}" if self.at_least is None else f"at least {self.at_least:g}"
        verdict = "met" if self.met else "MISSED"
        return [self.name, f"{self.value:.2f} {self.unit}", f"{bound} {self.unit}", verdict]


class Report:
    def __init__(self, options: Options, environment: dict[str, str]) -> None:
        self.targets: list[Target] = []
        self.notes: list[str] = []
        self.failures: dict[str, str] = {}
        self._options = options
        self._environment = environment
        self._figures: dict[str, dict[str, Figure]] = {}

    def add(self, measure: str, subject: str, value: float, unit: str, remark: str = "") -> Figure:
        """Adds a sample. A measure's first subject is the base of its ratios."""
        figure = self._figures.setdefault(measure, {}).setdefault(
            subject, Figure(measure, subject, unit, remark)
        )
        figure.samples.append(value)
        return figure

    def medians(self, measure: str) -> dict[str, float]:
        return {subject: figure.median for subject, figure in self._figures.get(measure, {}).items()}

    def render(self) -> str:
        parts = ["\n".join(f"{name}: {value}" for name, value in self._environment.items())]
        rows = [["Measure", "Median", "Range", "Ratio", ""]]
        for measure, figures in self._figures.items():
            base = next(iter(figures.values()))
            rows.append([measure, "", "", "", ""])
            rows += [_figure_row(figure, base) for figure in figures.values()]
        parts.append(_table(rows))
        if self.targets:
            parts.append(_table([["Target", "Measured", "Bound", ""], *(t.row() for t in self.targets)]))
        failures = [f"FAILED {name}: {error}" for name, error in self.failures.items()]
        parts.append("\n".join(self.notes + (failures or ["Every event arrived intact."])))
        return "\n" + "\n\n".join(parts)

    def save(self) -> Path:
        self._options.results.mkdir(parents=True, exist_ok=True)
        path = self._options.results / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}.json"
        content = {
            "environment": self._environment,
            "options": asdict(self._options),
            "figures": [asdict(f) | {"median": f.median} for m in self._figures.values() for f in m.values()],
            "targets": [asdict(target) | {"met": target.met} for target in self.targets],
            "notes": self.notes,
            "failures": self.failures,
        }
        path.write_text(json.dumps(content, indent=2, default=str) + "\n")
        return path


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _figure_row(figure: Figure, base: Figure) -> list[str]:
    low, high = min(figure.samples), max(figure.samples)
    return [
        f"  {figure.subject}",
        f"{_number(figure.median)} {figure.unit}",
        f"{_number(low)} to {_number(high)}" if len(figure.samples) > 1 else "",
        f"{figure.median / base.median:.3g} x" if figure is not base and base.median else "",
        figure.remark,
    ]


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first and last columns are text; the others are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:-1]), row[-1]]).rstrip()
        for row in rows
    ]
    return "\n".join([lines[0], "-" * max(map(len, lines)), *lines[1:]])
