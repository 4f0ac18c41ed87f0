"""One database of a cluster, with shorthands for the queries that tests ask most."""

from collections.abc import Mapping, Sequence
from typing import Any

from psycopg import sql

from harness.postgres import SUPERUSER, Cluster, Connection, setting_name
from harness.waiting import wait_for

type Parameters = Sequence[object] | Mapping[str, object] | None


class Database:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        self._connections: list[Connection] = []
        self._own: Connection | None = None

    def connect(self, user: str = SUPERUSER, **options: Any) -> Connection:
        """A new session in autocommit mode, which close() ends."""
        self._connections.append(self.cluster.connect(self.name, user, **options))
        return self._connections[-1]

    def close(self) -> None:
        """Ends all sessions. Call it when the server restarts; the next query connects again."""
        while self._connections:
            self._connections.pop().close()

    def sql(self, query: str, params: Parameters = None) -> list[tuple[Any, ...]]:
        """All calls share one session."""
        if self._own is None or self._own.closed:
            self._own = self.connect()
        cursor = self._own.execute(query, params)
        return cursor.fetchall() if cursor.description is not None else []

    def value(self, query: str, params: Parameters = None) -> Any:
        """The first column of the first row, or None without a row."""
        rows = self.sql(query, params)
        return rows[0][0] if rows else None

    def set(self, setting: str, value: object) -> None:
        """For the relay, for new sessions and for the session of sql()."""
        name, literal = sql.SQL(setting_name(setting)), sql.Literal(str(value))
        alter = sql.SQL("ALTER DATABASE {} SET {} = {}").format(sql.Identifier(self.name), name, literal)
        self.sql(alter.as_string())
        self.sql(sql.SQL("SET {} = {}").format(name, literal).as_string())

    def wait_for_state(self, state: str, timeout: float = 30) -> None:
        try:
            wait_for(
                lambda: self.value("SELECT state FROM outbox.status") == state, timeout, f"state {state}"
            )
        except TimeoutError as error:
            raise TimeoutError(f"state is not {state}: {self._status()}") from error

    def drain(self, timeout: float = 30) -> None:
        """Returns once all that is committed has been published or discarded."""
        if not self.value("SELECT outbox.wait(make_interval(secs => %s))", [timeout]):
            raise TimeoutError(f"events are still unsent: {self._status()}")

    def _status(self) -> object:
        return self.value("SELECT to_json(s) FROM outbox.status s")
