"""The producer of bare.c, which has no database to read: the limit for anything built on librdkafka."""

import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager

from bench.broker import DIRECT
from bench.events import Events
from bench.lab import Lab
from bench.systems.base import Goal, Pipeline, System, producer_arguments


class Bare(Pipeline):
    """Good for one backlog or one load."""

    def __init__(self, lab: Lab, goal: Goal, listener: str) -> None:
        command = [str(lab.program("bare")), *producer_arguments(lab.kafka.link(listener), goal)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._stored = False

    def store(self, events: Events, early: int = 0, rate: int = 0) -> None:
        """Sends the first `early` events at once."""
        topics = [topic.encode() for topic in events.topics]
        self._input.write(f"{events.count} {early} {events.headers} {rate}\n".encode())
        self._input.writelines(
            b"%s %s 00000000-0000-7000-8000-%012x %s\n"
            % (topics[n % len(topics)], events.key(n), n, events.value(n))
            for n in range(events.count)
        )
        self._input.flush()
        self.await_sent()
        self._stored = True

    def start(self) -> None:
        if self._stored:
            self._input.write(b"\n")
            self._input.flush()

    def await_sent(self) -> None:
        if not self._output.readline():
            raise RuntimeError(f"the bare producer exited with status {self._process.wait()}")

    @contextmanager
    def load(self, events: Events, rate: int) -> Iterator[None]:
        self.store(events, rate=rate)
        self.start()
        yield
        self.await_sent()

    def processes(self) -> list[int]:
        return [self._process.pid]

    def require_running(self) -> None:
        if self._process.poll():
            raise RuntimeError(f"the bare producer exited with status {self._process.returncode}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def open_bare(lab: Lab, goal: Goal, listener: str = DIRECT) -> closing[Bare]:
    return closing(Bare(lab, goal, listener))


SYSTEM = System("bare", open_bare)
