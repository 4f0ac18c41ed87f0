"""The application's own outbox table."""

from bench.events import Events
from bench.systems.base import SqlPipeline
from harness.database import Database

# What Debezium and the poller read: no more than they need.
LEAN_TABLE = """
    CREATE TABLE outbox_events (
        position      bigserial PRIMARY KEY,
        id            uuid NOT NULL DEFAULT gen_random_uuid(),
        aggregatetype text NOT NULL,
        aggregateid   text NOT NULL,
        payload       text NOT NULL)"""
USUAL_TABLE = """
    CREATE TABLE usual_outbox (
        id             uuid PRIMARY KEY DEFAULT gen_random_uuid(),
        topic          text NOT NULL,
        key            text,
        payload        jsonb NOT NULL,
        headers        jsonb,
        correlation_id text,
        status         text NOT NULL DEFAULT 'pending',
        created_at     timestamptz NOT NULL DEFAULT now());
    CREATE INDEX ON usual_outbox (created_at) WHERE status = 'pending'"""
USUAL_INSERT = "INSERT INTO usual_outbox (topic, key, payload)"

_LEAN_INSERT = "INSERT INTO outbox_events (aggregatetype, aggregateid, payload)"


class OutboxTable(SqlPipeline):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        database.sql(LEAN_TABLE)

    def statement(self, events: Events, source: str) -> str:
        return f"{_LEAN_INSERT} SELECT {', '.join(events.expressions('n'))} FROM {source}"

    def single_statement(self, events: Events, number: str) -> str:
        return f"{_LEAN_INSERT} VALUES ({', '.join(events.expressions(number))})"
