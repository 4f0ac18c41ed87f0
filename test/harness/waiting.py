"""Waits for conditions, so that nothing needs to sleep for a guessed time."""

import time
from collections.abc import Callable


def wait_for[T](condition: Callable[[], T | None], timeout: float = 30, what: str = "a condition") -> T:
    """Polls until the condition returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}; the last answer was {result!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
