"""Collects figures, judges the targets, and prints and saves both."""

import json
import math
import statistics
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from bench import scaling
from bench.lab import Lab
from bench.markdown import number, table

RATE = "events/s"


@dataclass
class Figure:
    scenario: str
    measure: str
    subject: str
    unit: str
    remark: str
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def cell(self) -> str:
        """The median, and half the range as a share of it."""
        spread = (max(self.samples) - min(self.samples)) / 2 / (self.median or math.inf)
        return number(self.median) + (f" ±{spread:.0%}" if spread >= 0.005 else "")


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
        bound = f"at most {self.at_most:.3g}" if self.at_least is None else f"at least {self.at_least:.3g}"
        unit = "" if self.unit == "x" else f" {self.unit}"
        return [self.name, number(self.value) + unit, bound + unit, "met" if self.met else "**missed**"]


class Report:
    def __init__(self, lab: Lab) -> None:
        self.scenario = ""  # the one that is running
        self.targets: list[Target] = []
        self.scalings: list[scaling.Scaling] = []
        self.notes = lab.notes
        self.failures: dict[str, str] = {}
        self._lab = lab
        self._environment = lab.describe()
        self.path = lab.options.results / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json"
        self._figures: dict[str, dict[str, Figure]] = {}

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Notes a failure and goes on. What has been measured is saved whatever happens."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            print(self._lab.cluster.log()[-3000:], file=sys.stderr)
            self.failures[name] = f"{type(error).__name__}: {error}"
        finally:
            self._save()

    def add(self, measure: str, subject: str, value: float, unit: str, remark: str = "") -> Figure:
        """Adds a sample."""
        figure = self._figures.setdefault(measure, {}).setdefault(
            subject, Figure(self.scenario, measure, subject, unit, remark)
        )
        figure.samples.append(value)
        return figure

    def medians(self, measure: str) -> dict[str, float]:
        return {subject: figure.median for subject, figure in self._figures.get(measure, {}).items()}

    def judge(
        self,
        name: str,
        measure: str,
        peers: Sequence[str],
        subject: str = "outbox",
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Sets a target on the subject's ratio to the best of the peers, if both took part."""
        medians = self.medians(measure)
        present = [peer for peer in peers if peer in medians]
        if subject in medians and present:
            best = (min if at_least is None else max)(present, key=medians.__getitem__)
            ratio = medians[subject] / medians[best]
            self.targets.append(Target(f"{name} / {best}", ratio, "x", at_least, at_most))

    def render(self) -> str:
        """As Markdown."""
        parts = ["; ".join(f"{name}: {value}" for name, value in self._environment.items())]
        if self.targets:
            parts.append(table(["Measure", "Result", "Target", ""], [t.row() for t in self.targets]))
        parts += map(_figure_table, self._groups())
        if self.scalings:
            parts.append(table(scaling.HEADS, [each.row() for each in self.scalings]))
        failures = [f"FAILED {name}: {error}" for name, error in self.failures.items()]
        parts.append("\n".join(self.notes + (failures or ["Every event arrived intact."])))
        return "\n\n".join(parts) + "\n"

    def _groups(self) -> list[list[dict[str, Figure]]]:
        """A measure joins the first table of its scenario that has all its subjects."""
        scenarios: dict[str, list[list[dict[str, Figure]]]] = {}
        for figures in self._figures.values():
            groups = scenarios.setdefault(next(iter(figures.values())).scenario, [])
            if group := next((group for group in groups if figures.keys() <= group[0].keys()), None):
                group.append(figures)
            else:
                groups.append([figures])
        return [group for groups in scenarios.values() for group in groups]

    def _save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.with_suffix(".md").write_text(self.render())
        content = {
            "environment": self._environment,
            "options": asdict(self._lab.options),
            "figures": [asdict(f) | {"median": f.median} for m in self._figures.values() for f in m.values()],
            "targets": [asdict(target) | {"met": target.met} for target in self.targets],
            "scalings": [asdict(each) | {"growth": each.growth} for each in self.scalings],
            "notes": self.notes,
            "failures": self.failures,
        }
        self.path.write_text(json.dumps(content, indent=2, default=str) + "\n")


def _figure_table(measures: list[dict[str, Figure]]) -> str:
    subjects = list(measures[0])
    rows = []
    for figures in measures:
        first = next(iter(figures.values()))
        shared = first.remark and all(figure.remark == first.remark for figure in figures.values())
        label = f"{first.measure}{f' ({first.remark})' if shared else ''}, {first.unit}"
        rows.append([label, *(figures[name].cell() if name in figures else "" for name in subjects)])
    return table(["", *subjects], rows)
