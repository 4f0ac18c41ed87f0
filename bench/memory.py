"""A process's private memory: RssAnon, which leaves out shared buffers and mapped files."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LIMIT = 64  # MB, for the relay and for an emitting session
SAMPLE_INTERVAL = 0.02  # seconds; the kernel keeps no peak of RssAnon


def private_megabytes(*pids: int) -> float:
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(status.partition("RssAnon:")[2].split(maxsplit=1)[0]) for status in statuses) / 1024


class PeakMemory:
    """Samples during a `with` block, whose end raises an error if the process has gone."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._done = threading.Event()
        self.megabytes = private_megabytes(pid)

    def __enter__(self) -> PeakMemory:
        executor = ThreadPoolExecutor(max_workers=1)
        self._sampling = executor.submit(self._sample)
        executor.shutdown(wait=False)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._done.set()
        if kind is None:
            self._sampling.result()

    def _sample(self) -> None:
        while not self._done.wait(SAMPLE_INTERVAL):
            self.megabytes = max(self.megabytes, private_megabytes(self._pid))
