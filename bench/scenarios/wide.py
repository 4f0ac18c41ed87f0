"""Runs the cases of bench/wide, and shows which cost more for each unit as they grow."""

import time

from bench.lab import Lab, progress
from bench.report import Report
from bench.scaling import FACTOR, Scaling
from bench.wide import CASES
from bench.wide.case import Case, Timer

SHORT = 15  # seconds


def _microseconds(lab: Lab, timer: Timer, size: int) -> list[float]:
    return [timer(lab, each) * 1e6 for each in (size, size * FACTOR)]


def _measure(lab: Lab, case: Case) -> Scaling:
    began = time.monotonic()
    costs = _microseconds(lab, case.own, case.size)
    peer_cost = case.peer_timer(lab, case.size * FACTOR) * 1e6 if case.peer_timer else None
    result = Scaling(case.name, case.size, case.counts, case.unit or case.counts, costs, case.peer, peer_cost)
    # One disturbance must not raise the flag of a short case.
    if result.outgrows and time.monotonic() - began < SHORT:
        result.costs = list(map(min, costs, _microseconds(lab, case.own, case.size), strict=False))
    return result


def run(lab: Lab, report: Report) -> None:
    chosen = [case for case in CASES if lab.options.cases.search(case.name)]
    if not chosen:
        raise ValueError(f"--cases matches none of: {'; '.join(case.name for case in CASES)}")
    for case in chosen:
        with report.attempt(case.name):
            report.scalings.append(_measure(lab, case))
            progress(" | ".join(report.scalings[-1].row()))
