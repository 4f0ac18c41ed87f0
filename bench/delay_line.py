"""A loopback proxy that delays bytes as distance does, with no limit on how many are under way."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from harness.postgres import HOST

CHUNK = 1 << 20

Chunks = SimpleQueue[tuple[float, bytes]]


def _spawn(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class DelayLine:
    """Lasts as long as the process. It uses threads, since an event loop's timers round to milliseconds."""

    def __init__(self, target_port: int, round_trip: float) -> None:
        self._target = HOST, target_port
        self._one_way = round_trip / 2
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        _spawn(self._accept)

    def _accept(self) -> None:
        while True:
            _spawn(self._serve, self._listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            requests = _spawn(self._carry, client, server)
            self._carry(server, client)
            requests.join()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        chunks: Chunks = SimpleQueue()
        delivering = _spawn(self._deliver, chunks, sink)
        buffer = memoryview(bytearray(CHUNK))
        with suppress(OSError):
            while size := source.recv_into(buffer):
                chunks.put((time.monotonic() + self._one_way, bytes(buffer[:size])))
        chunks.put((0, b""))
        delivering.join()

    @staticmethod
    def _deliver(chunks: Chunks, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, chunk in iter(chunks.get, (0, b"")):
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
