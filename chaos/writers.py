"""Concurrent sessions that emit in every way an application can, and outlive crashes."""

import random
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

import psycopg

from chaos.ledger import Fate, Ledger, Transaction
from harness.postgres import Cluster, Connection

WRITERS = 4
KEYS = 64
LARGEST_BULK = 5000
VALUE_BYTES = 40
TOPIC_LIMIT_BYTES = 200_000
POISON_BYTES = 250_000
ENDINGS = {"commit": 14, "rollback": 2, "commit prepared": 3, "rollback prepared": 1}

WITNESS_TABLE = "CREATE TABLE witness (first bigint NOT NULL, events integer NOT NULL)"
EMIT = """SELECT count(outbox.emit(%(topic)s, rpad(n::text, %(bytes)s), key => (n %% %(keys)s)::text))
          FROM generate_series(%(first)s::bigint, %(last)s) n"""


class Load:
    """Writers run inside a `with` block. They emit in bulk until `quota` events are committed."""

    def __init__(self, cluster: Cluster, database: str, topics: Sequence[str], seed: int) -> None:
        self.cluster, self.database, self.topics = cluster, database, topics
        self.ledger = Ledger()
        self.quota = 0
        self.asynchronous_only = False
        self.poisons: SimpleQueue[threading.Event] = SimpleQueue()
        self.stopping = threading.Event()
        self._writers = [Writer(self, f"writer-{n}", seed) for n in range(WRITERS)]
        self._pool = ThreadPoolExecutor(WRITERS)
        self._running: list[Future[None]] = []

    def __enter__(self) -> Load:
        self._running = [self._pool.submit(writer.run) for writer in self._writers]
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stopping.set()
        if kind is None:
            for writer in self._running:
                writer.result()
            with self.cluster.connect(self.database) as session:
                for each in self._writers:
                    each.recover(session)
        self._pool.shutdown(wait=False)

    @property
    def committed(self) -> int:
        """As far as the writers know. Raises the error of any writer that has died."""
        for writer in self._running:
            if writer.done():
                writer.result()
        return sum(writer.committed for writer in self._writers)

    def poison(self) -> None:
        """Returns once an event that is too large for its topic is committed."""
        done = threading.Event()
        self.poisons.put(done)
        if not done.wait(60):
            raise TimeoutError(f"no writer took the poison event, after {self.committed} others")


class Writer:
    def __init__(self, load: Load, name: str, seed: int) -> None:
        self.committed = 0
        self._load, self._name = load, name
        self._random = random.Random(f"{seed} {name}")
        self._poison: threading.Event | None = None

    def run(self) -> None:
        load = self._load
        while not load.stopping.is_set():
            try:
                with load.cluster.connect(load.database) as session:
                    self.recover(session)
                    while not load.stopping.wait(self._random.uniform(0, 0.02)):
                        self._transact(session)
            except psycopg.OperationalError as error:
                # Only the loss of the server may stop a transaction.
                if error.sqlstate is not None and not error.sqlstate.startswith(("57P", "08")):
                    raise
                load.stopping.wait(0.05)

    def recover(self, session: Connection) -> None:
        """Commits what a crash left prepared, as a transaction manager would."""
        left = session.execute("SELECT gid FROM pg_prepared_xacts WHERE gid LIKE %s", [f"{self._name} %"])
        for (gid,) in left.fetchall():
            session.execute(f"COMMIT PREPARED '{gid}'")

    def _transact(self, session: Connection) -> None:
        load, chance = self._load, self._random
        with suppress(Empty):
            self._poison = self._poison or load.poisons.get_nowait()
        [ending] = chance.choices(list(ENDINGS), list(ENDINGS.values()))
        durability = chance.choice(["on", "local", "off"])
        if load.asynchronous_only:
            ending, durability = "commit", "off"
        if self._poison is not None:
            ending, durability = "commit", "on"
        bulk = load.committed < load.quota and "prepared" not in ending
        sizes = [chance.randint(1, LARGEST_BULK // 3 if bulk else 5) for _ in range(chance.randint(1, 3))]
        style = f"{self._name}, {ending}, synchronous_commit={durability}"
        transaction = load.ledger.open(sum(sizes) + (self._poison is not None), style)

        session.execute(f"BEGIN; SET LOCAL synchronous_commit = {durability}")
        self._emit_parts(session, transaction, sizes)
        session.execute("INSERT INTO witness VALUES (%s, %s)", [transaction.numbers.start, transaction.kept])
        self._end(session, transaction, ending, durable=durability != "off")
        if self._poison is not None:
            self._poison.set()
            self._poison = None

    def _emit_parts(self, session: Connection, transaction: Transaction, sizes: list[int]) -> None:
        first = transaction.numbers.start
        if self._poison is not None:
            self._emit(session, self._load.topics[0], range(first, first + 1), POISON_BYTES)
            first += 1
        for size in sizes:
            part, first = range(first, first + size), first + size
            [savepoint] = self._random.choices([None, "RELEASE", "ROLLBACK TO"], [6, 3, 1])
            if savepoint:
                session.execute("SAVEPOINT part")
            self._emit(session, self._random.choice(self._load.topics), part, VALUE_BYTES)
            if savepoint:
                session.execute(f"{savepoint} part")
            if savepoint == "ROLLBACK TO":
                transaction.undone.append(part)

    def _emit(self, session: Connection, topic: str, part: range, size: int) -> None:
        keys = 1 if self._random.random() < 0.05 else KEYS
        session.execute(
            EMIT, {"topic": topic, "bytes": size, "keys": keys, "first": part[0], "last": part[-1]}
        )

    def _end(self, session: Connection, transaction: Transaction, ending: str, durable: bool) -> None:
        statements = [ending]
        if "prepared" in ending:
            gid = f"'{self._name} {transaction.numbers.start}'"
            statements = [f"PREPARE TRANSACTION {gid}", f"{ending} {gid}"]
        transaction.commit_began = time.monotonic()
        if ending != "rollback":
            transaction.fate = Fate.IN_DOUBT
        for index, statement in enumerate(statements):
            if index > 0:
                time.sleep(self._random.uniform(0, 0.02))  # lets later commits overtake it
            session.execute(statement)
        transaction.commit_ended = time.monotonic()
        if "rollback" in ending:
            transaction.fate = Fate.ROLLED_BACK
            return
        self.committed += transaction.kept
        if durable:
            transaction.fate = Fate.COMMITTED
