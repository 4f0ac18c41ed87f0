"""The CPU time of other processes."""

import time
from collections.abc import Iterable


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of all their threads, ended ones too."""
    # Linux's clock_getcpuclockid(), which Python lacks.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)
