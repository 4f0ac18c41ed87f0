"""Declares the Avro codec's C functions in a database, with or without the extension."""

from harness.database import Database


def create(db: Database) -> None:
    db.sql(
        """CREATE FUNCTION avro_encode(schema text, payload anycompatible) RETURNS bytea
               STRICT LANGUAGE c AS '$libdir/outbox', 'outbox_avro_encode';
           CREATE FUNCTION avro_decode(schema text, value bytea) RETURNS jsonb
               STRICT LANGUAGE c AS '$libdir/outbox', 'outbox_avro_decode'"""
    )
