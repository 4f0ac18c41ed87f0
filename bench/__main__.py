"""Runs the chosen scenarios and reports. A missed target is a result; a lost event is a failure."""

import signal
import sys
import traceback

from bench import options, scenarios, systems
from bench.lab import open_lab, progress
from bench.report import Report
from bench.warm_up import warm_up


def main() -> int:
    chosen = options.parse(list(scenarios.ALL), list(systems.ALL))
    with open_lab(chosen) as lab:
        report = Report(chosen, lab.describe())
        warm_up(lab)
        for name in chosen.scenarios:
            progress(f"scenario {name}")
            report.scenario = name
            try:
                scenarios.ALL[name](lab, report)
            except Exception as error:
                traceback.print_exc()
                print(lab.cluster.log()[-3000:], file=sys.stderr)
                report.failures[name] = f"{type(error).__name__}: {error}"
            report.notes = lab.notes
            report.save()
        print(f"\n{report.render()}")
        print(f"Saved in {report.save()}")
    return 1 if report.failures else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
