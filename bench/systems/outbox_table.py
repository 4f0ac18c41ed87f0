"""The application's own outbox table, which Debezium and the poller read."""

from bench.systems.base import SqlPipeline
from harness.database import Database


class OutboxTable(SqlPipeline):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        database.sql("""
            CREATE TABLE outbox_events (
                position      bigserial PRIMARY KEY,
                id            uuid NOT NULL DEFAULT gen_random_uuid(),
                aggregatetype text NOT NULL,
                aggregateid   text NOT NULL,
                payload       text NOT NULL)""")

    def statement(self, topic: str, rows: str) -> str:
        columns = "aggregatetype, aggregateid, payload"
        return f"INSERT INTO outbox_events ({columns}) SELECT '{topic}', key, value FROM ({rows}) e"
