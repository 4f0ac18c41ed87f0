"""The SKIP LOCKED poller of poller.c, as it is usually set up and as tuned."""

import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from bench.events import Events
from bench.lab import Lab
from bench.systems.base import Goal, System, producer_arguments
from bench.systems.outbox_table import OutboxTable
from harness.database import Database
from harness.waiting import wait_for


@dataclass(frozen=True)
class Style:
    schema: str
    settings: str  # of the poller's session
    claim: str  # takes a batch inside a transaction, which commits once Kafka has acknowledged it
    pause_ms: int
    pause_when: str  # "always", or only when "idle"


def _in_order(change: str) -> str:
    return f"""
        WITH claimed AS ({change} RETURNING *)
        SELECT aggregatetype, aggregateid, id::text, payload FROM claimed ORDER BY position"""


USUAL = Style(
    schema="""
        ALTER TABLE outbox_events ADD published_at timestamptz;
        CREATE INDEX ON outbox_events (position) WHERE published_at IS NULL""",
    settings="",
    claim=_in_order("""
        UPDATE outbox_events SET published_at = now() WHERE position = ANY (ARRAY(
            SELECT position FROM outbox_events WHERE published_at IS NULL
            ORDER BY position LIMIT 100 FOR UPDATE SKIP LOCKED))"""),
    pause_ms=500,
    pause_when="always",
)
BATCHING = Style(
    schema="",
    # A lost commit only sends a batch again. Statistics of a queue mislead the planner.
    settings="-c synchronous_commit=off -c enable_seqscan=off -c jit=off",
    claim=_in_order("""
        DELETE FROM outbox_events WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox_events ORDER BY position LIMIT 5000 FOR UPDATE SKIP LOCKED))"""),
    pause_ms=1,
    pause_when="idle",
)


class Poller(OutboxTable):
    def __init__(self, lab: Lab, database: Database, style: Style, goal: Goal) -> None:
        super().__init__(database)
        self._process: subprocess.Popen[bytes] | None = None
        dsn = f"{lab.cluster.dsn(database.name)} application_name=poller options='{style.settings}'"
        self._command = [
            *(str(lab.program("poller", "-lpq")), dsn, style.claim, str(style.pause_ms), style.pause_when),
            *producer_arguments(lab.kafka.link(), goal),
        ]
        database.sql(style.schema)

    def store(self, events: Events, numbers: range | None = None) -> None:
        super().store(events, numbers)
        self.database.sql("ANALYZE outbox_events")

    def start(self) -> None:
        self._process = subprocess.Popen(self._command)

    def require_running(self) -> None:
        if self._process and self._process.poll() is not None:
            raise RuntimeError(f"the poller exited with status {self._process.returncode}")

    def processes(self) -> list[int]:
        assert self._process
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'poller' AND datname = %s"
        return [self._process.pid, wait_for(lambda: self.database.value(query, [self.database.name]))]

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


@contextmanager
def open_poller(lab: Lab, goal: Goal, style: Style) -> Iterator[Poller]:
    with lab.database(extension=False) as database, closing(Poller(lab, database, style, goal)) as poller:
        yield poller


DEFAULT = System("poller", partial(open_poller, style=USUAL), backlog_share=0.0005, max_rate=100, tuned=False)
TUNED = System("poller-tuned", partial(open_poller, style=BATCHING), backlog_share=0.5)
