"""Runs the chosen scenarios and reports. A missed target is a result; a lost event is a failure."""

import signal
import subprocess
import sys
from pathlib import Path

from bench import options, scenarios, systems
from bench.lab import open_lab, progress
from bench.report import Report
from bench.warm_up import warm_up
from harness.java import TOOLS


def draw_chart(results: Path) -> None:
    command = [TOOLS / "chart/bin/python", Path(__file__).with_name("chart.py")]
    subprocess.run([*command, results, results.with_suffix(".svg")], check=True)


def main() -> int:
    chosen = options.parse(list(scenarios.ALL), list(systems.ALL))
    with open_lab(chosen) as lab:
        report = Report(lab)
        with report.attempt("warm-up"):
            warm_up(lab)
        for name in chosen.scenarios:
            progress(f"scenario {name}")
            report.scenario = name
            with report.attempt(name):
                scenarios.ALL[name](lab, report)
        with report.attempt("chart"):
            draw_chart(report.path)
        print(f"\n{report.render()}\nSaved as {report.path.with_suffix('')}.json, .md and .svg")
    return 1 if report.failures else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
