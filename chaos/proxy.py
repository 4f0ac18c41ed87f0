"""Stands between the relay and the brokers, to lose, delay and time the answers to its requests."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

HOST = "127.0.0.1"
PRODUCE = 0
END_TRANSACTION = 26
# The relay waits two seconds for an answer, counted from a moment before its request passes here.
LATE_AFTER_SECONDS = 1.5


class Request(NamedTuple):
    kind: int
    sent_at: float


def _frames(source: socket.socket) -> Iterator[bytes]:
    with source.makefile("rb") as stream:
        while len(prefix := stream.read(4)) == 4:
            yield prefix + stream.read(int.from_bytes(prefix, "big"))


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _spawn(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Proxy:
    def __init__(self, routes: Mapping[int, int]) -> None:
        """`routes` maps each port to listen on to a broker's port."""
        self.produce_delay = 0.0  # seconds for which each answer is held, one after the other
        self.late_answers: list[float] = []  # when each was due, in Unix time
        self._lock = threading.Lock()
        self._doomed_request: int | None = None
        self._cut = threading.Event()
        self._produced = threading.Event()
        self._listeners = [socket.create_server((HOST, port)) for port in routes]
        for listener, target in zip(self._listeners, routes.values(), strict=True):
            _spawn(self._accept, listener, target)

    def close(self) -> None:
        _hang_up(*self._listeners)
        for listener in self._listeners:
            listener.close()

    def await_produce(self, timeout: float) -> None:
        self._produced.clear()
        self._produced.wait(timeout)

    def cut_before_answer(self, request: int, timeout: float) -> bool:
        """Cuts the next connection that carries the answer to such a request. False if none does in time."""
        self._cut.clear()
        self._doomed_request = request
        self._cut.wait(timeout)
        with self._lock:
            self._doomed_request = None
            return self._cut.is_set()

    def _accept(self, listener: socket.socket, target: int) -> None:
        with suppress(OSError):
            while True:
                _spawn(self._serve, listener.accept()[0], target)

    def _serve(self, client: socket.socket, target: int) -> None:
        with suppress(OSError), client, socket.create_connection((HOST, target)) as broker:
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests: dict[int, Request] = {}
            forwarding = _spawn(self._forward_requests, client, broker, requests)
            self._forward_answers(client, broker, requests)
            forwarding.join()

    @staticmethod
    def _forward_requests(client: socket.socket, broker: socket.socket, requests: dict[int, Request]) -> None:
        with suppress(OSError, struct.error):
            for frame in _frames(client):
                kind, _, correlation = struct.unpack_from(">hhi", frame, 4)
                requests[correlation] = Request(kind, time.time())
                broker.sendall(frame)
        _hang_up(client, broker)

    def _note_if_late(self, request: Request) -> None:
        if (due := request.sent_at + LATE_AFTER_SECONDS) < time.time():
            self.late_answers.append(due)

    def _forward_answers(
        self, client: socket.socket, broker: socket.socket, requests: dict[int, Request]
    ) -> None:
        with suppress(OSError, struct.error):
            for frame in _frames(broker):
                request = requests.pop(struct.unpack_from(">i", frame, 4)[0])
                with self._lock:
                    if request.kind == self._doomed_request:
                        self._doomed_request = None
                        self._cut.set()
                        break
                if request.kind == PRODUCE and self.produce_delay:
                    time.sleep(self.produce_delay)
                self._note_if_late(request)
                client.sendall(frame)
                if request.kind == PRODUCE:
                    self._produced.set()
        _hang_up(client, broker)
        for request in list(requests.values()):
            self._note_if_late(request)
