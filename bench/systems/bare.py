"""The producer of bare.c, which has no database to read: the limit for anything built on librdkafka."""

import subprocess
from contextlib import closing

from bench.events import Events
from bench.lab import Lab
from bench.systems.base import Goal, Pipeline, System


class Bare(Pipeline):
    def __init__(self, lab: Lab) -> None:
        command = [str(lab.program("bare")), lab.kafka.bootstrap]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE)
        assert self._process.stdin
        self._input = self._process.stdin

    def store(self, events: Events) -> None:
        self._input.write(f"{events.topic} {events.count}\n".encode())
        self._input.writelines(
            b"%s 00000000-0000-7000-8000-%012x %s\n" % (events.key(number), number, events.value(number))
            for number in range(events.count)
        )
        self._input.flush()

    def start(self) -> None:
        self._input.close()

    def require_running(self) -> None:
        if self._process.poll():
            raise RuntimeError(f"the bare producer exited with status {self._process.returncode}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def open_bare(lab: Lab, _: Goal) -> closing[Bare]:
    return closing(Bare(lab))


SYSTEM = System("bare", open_bare)
