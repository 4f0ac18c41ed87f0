"""Emits numbered events on a few keys while a test disturbs something."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from harness.database import Database
from harness.kafka import Kafka
from harness.waiting import wait_for

KEYS = 5


class SteadyLoad:
    """Runs inside `with` blocks, and counts on from one to the next. An emit that waits a second fails."""

    def __init__(self, db: Database, topic: str, batch: int = 5, padding: int = 0) -> None:
        self._db = db
        self._topic = topic
        self._batch = batch
        self._padding = padding
        self._stop = Event()
        self.committed = 0

    def __enter__(self) -> SteadyLoad:
        self._stop.clear()
        self._pool = ThreadPoolExecutor(max_workers=1)
        self._running = self._pool.submit(self._emit)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown()
        self._running.result()

    def _emit(self) -> None:
        with self._db.cluster.connect(self._db.name, options="-c lock_timeout=1s") as session:
            while not self._stop.wait(0.01):
                session.execute(
                    "SELECT count(outbox.emit(%s, n || repeat(' ', %s), key => (n %% %s)::text)) "
                    "FROM generate_series(%s::integer, %s::integer) n",
                    [self._topic, self._padding, KEYS, self.committed, self.committed + self._batch - 1],
                )
                self.committed += self._batch

    def wait_for_more(self, events: int = 50) -> None:
        goal = self.committed + events
        wait_for(lambda: self.committed >= goal or self._running.done(), what="more events to be emitted")

    def assert_delivered_in_order(self, kafka: Kafka) -> None:
        """Duplicates are allowed: only each event's first appearance counts."""
        self._db.drain()
        numbers = list(dict.fromkeys(int(record.value() or b"") for record in kafka.scan(self._topic)))
        assert self.committed > 0
        for key in range(KEYS):
            assert [n for n in numbers if n % KEYS == key] == list(range(key, self.committed, KEYS))
