"""Inserts numbered rows into an application's outbox table while a test changes who publishes them."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from confluent_kafka import Message

from harness.database import Database
from harness.waiting import wait_for

WRITERS = 3


class TableLoad:
    """Runs inside a `with` block. Each writer has a key of its own; `insert` takes a key and a payload."""

    def __init__(self, db: Database, insert: str) -> None:
        self._db = db
        self._insert = insert
        self._stop = Event()
        self._committed = {f"key-{n}": 0 for n in range(WRITERS)}

    def __enter__(self) -> TableLoad:
        self._pool = ThreadPoolExecutor(WRITERS)
        self._writers = [self._pool.submit(self._write, key) for key in self._committed]
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown()
        for writer in self._writers:
            writer.result()

    def _write(self, key: str) -> None:
        with self._db.cluster.connect(self._db.name) as session:
            while not self._stop.wait(0.002):
                with session.transaction():
                    for number in range(self._committed[key], self._committed[key] + 2):
                        session.execute(self._insert, [key, str(number)])
                self._committed[key] += 2

    def wait_for_more(self, rows: int = 100) -> None:
        goal = max(self._committed.values()) + rows
        wait_for(
            lambda: min(self._committed.values()) >= goal or any(writer.done() for writer in self._writers),
            what="more rows to be inserted",
        )

    def assert_each_once_in_order(self, records: Iterable[Message]) -> None:
        numbers: dict[str, list[int]] = {key: [] for key in self._committed}
        for record in records:
            numbers[(record.key() or b"").decode()].append(int(record.value() or b""))
        assert numbers == {key: list(range(count)) for key, count in self._committed.items()}
