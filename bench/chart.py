"""chart.py RESULTS.json IMAGE: draws a run. It has its own environment, and imports nothing from bench."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

OWN, PEER, LOSS = "#1f6fb2", "#a9b1b9", "#d9822b"
RACES = ("drain", "latency", "orders", "bulk-emit")
LEFT_OUT = ("Relay's lag", "Bulk emit of text")
COLUMNS = 3
PANEL_HEIGHT, CASE_HEIGHT = 1.7, 0.2  # inches
LOGARITHMIC = 100  # the ratio of the longest bar to the shortest from which the scale is

type Record = dict[str, Any]


def _label(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _frame(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=8)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.tick_params(which="both", length=0)
    axes.xaxis.set_major_formatter(NullFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_race(axes: Axes, figures: list[Record]) -> None:
    subjects, values = ([figure[field] for figure in figures] for field in ("subject", "median"))
    unit = figures[0]["unit"]
    logarithmic = unit == "ms" and max(values) > LOGARITHMIC * min(values)
    bars = axes.barh(
        subjects, values, color=[OWN if s == "outbox" else PEER for s in subjects], log=logarithmic
    )
    axes.bar_label(bars, list(map(_label, values)), padding=2)
    axes.set_xlim(*((min(values) / 2, max(values) * 8) if logarithmic else (0, max(values) * 1.35)))
    better = "more" if unit.endswith("/s") else "less"
    _frame(axes, f"{figures[0]['measure']}\n{unit}, {better} is better{', log scale' if logarithmic else ''}")


def _draw_cases(axes: Axes, cases: list[Record], title: str) -> None:
    ratios = [case["costs"][1] / case["peer_cost"] for case in cases]
    names = [f"{case['name']} / {case['peer']}" for case in cases]
    bars = axes.barh(names, [r - 1 for r in ratios], left=1, color=[OWN if r <= 1 else LOSS for r in ratios])
    axes.bar_label(bars, list(map(_label, ratios)), padding=2)
    axes.set_xscale("log")
    axes.set_xlim(min(*ratios, 1) / 4, max(*ratios, 1) * 6)
    axes.margins(y=0.01)
    axes.axvline(1, color="black", linewidth=0.8)
    _frame(axes, title)


def draw(results: Record) -> Figure:
    races: dict[str, list[Record]] = {}
    for figure in results["figures"]:
        if figure["scenario"] in RACES and not figure["measure"].startswith(LEFT_OUT):
            races.setdefault(figure["measure"], []).append(figure)
    cases = [case for case in results["scalings"] if case["peer_cost"]]
    rows, half = -(-len(races) // COLUMNS), -(-len(cases) // 2)
    heights = [rows * PANEL_HEIGHT + 0.01, half * CASE_HEIGHT + (0.6 if cases else 0.01)]
    page = Figure(figsize=(11, sum(heights) + 0.4), layout="constrained")
    page.suptitle("; ".join(f"{name}: {value}" for name, value in results["environment"].items()), fontsize=7)
    top, bottom = page.subfigures(2, height_ratios=heights, squeeze=False).flat
    for place, figures in enumerate(races.values(), 1):
        _draw_race(top.add_subplot(rows, COLUMNS, place), figures)
    title = "Cost against the peer's, at the larger size\nless is better, log scale"
    for place, part in enumerate(filter(None, (cases[:half], cases[half:])), 1):
        _draw_cases(bottom.add_subplot(1, 2, place), part, title)
    return page


if __name__ == "__main__":
    # Text stays text, which keeps the file small.
    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "outbox"})
    draw(json.loads(Path(sys.argv[1]).read_text())).savefig(sys.argv[2])
