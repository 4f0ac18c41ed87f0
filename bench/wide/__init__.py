"""Every feature, each at a usual size and at ten times that."""

from bench.wide import operating, publishing, storing

CASES = [*storing.CASES, *publishing.CASES, *operating.CASES]
