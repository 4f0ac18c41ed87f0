-- The tables and types of claims and subscriptions.

-- store/claims.c writes these columns, and format/claim_key.c describes the key.
CREATE TABLE outbox.claims (
    claimed_at timestamptz NOT NULL,
    key        bytea PRIMARY KEY
) USING heap WITH (vacuum_truncate = false);
COMMENT ON TABLE outbox.claims IS 'Internal: the messages that each handler has seen';

-- At most one row. A dump leaves it out, since a restore moves the claims to other pages.
CREATE TABLE outbox.sweep (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    began_at  timestamptz NOT NULL,
    next_page bigint -- NULL between sweeps
) USING heap;
COMMENT ON TABLE outbox.sweep IS 'Internal: how far the search for expired claims has come';

-- store/versions.c writes these columns.
CREATE TABLE outbox.versions (
    aggregate text COLLATE "C",
    handler   text COLLATE "C",
    version   bigint NOT NULL,
    PRIMARY KEY (aggregate, handler)
) USING heap WITH (fillfactor = 90);
COMMENT ON TABLE outbox.versions IS 'Internal: the newest version of each aggregate that each handler has seen';

SELECT pg_extension_config_dump('outbox.claims', '');
SELECT pg_extension_config_dump('outbox.versions', '');

-- bgworker/consumer/arrival.h lists these attributes in the same order.
CREATE TYPE outbox.message AS (
    id text, topic text, partition integer, "offset" bigint, key text, event_type text,
    payload jsonb, payload_bytes bytea, headers jsonb, correlation_id text, created_at timestamptz);
COMMENT ON TYPE outbox.message IS 'What a subscription''s handler takes';

-- -1 stands for a whole topic, or for an unknown offset. An empty topic stands for the schema registry.
CREATE TABLE outbox.offsets (
    subscription text COLLATE "C",
    topic        text COLLATE "C",
    partition    integer,
    next_offset  bigint NOT NULL,
    end_offset   bigint NOT NULL,
    error        text NOT NULL,
    PRIMARY KEY (subscription, topic, partition)
) USING heap WITH (fillfactor = 20);
COMMENT ON TABLE outbox.offsets IS 'Internal: how far each subscription has come, and what keeps it there';

-- Only the first row of a lane has a next_attempt_at. Operators only mark rows; the consumer frees lanes.
CREATE TABLE outbox.held (
    subscription    text COLLATE "C",
    position        bigint,
    lane            bigint,
    state           text COLLATE "C" NOT NULL, -- retrying, failed, blocked or discarded
    attempts        integer NOT NULL DEFAULT 0,
    next_attempt_at timestamptz,
    changed_at      timestamptz NOT NULL DEFAULT now(),
    error_code      text,
    last_error      text,
    size            bigint NOT NULL,
    message         outbox.message NOT NULL,
    record_key      bytea,
    record_value    bytea, -- NULL where it equals the message's payload_bytes
    record_headers  bytea[] NOT NULL, -- names and values in turn
    PRIMARY KEY (subscription, position)
) USING heap;
CREATE INDEX held_lane ON outbox.held (subscription, lane, position) WHERE lane IS NOT NULL;
CREATE INDEX held_due ON outbox.held (subscription, next_attempt_at) WHERE next_attempt_at IS NOT NULL;
-- An id can be longer than an index entry.
CREATE INDEX held_failure ON outbox.held (subscription, hashtext((message).id)) WHERE state IN ('retrying', 'failed');
COMMENT ON TABLE outbox.held IS 'Internal: messages whose handler failed, with the later ones of their keys';

SELECT pg_extension_config_dump('outbox.subscribers', 'WHERE owner::oid IN (SELECT oid FROM pg_catalog.pg_roles)');
SELECT pg_extension_config_dump('outbox.offsets', '');
SELECT pg_extension_config_dump('outbox.held', '');

-- bgworker/consumer/held.c lists these attributes in the same order.
CREATE TYPE outbox._holding AS (
    "position" bigint, lane bigint, message outbox.message, key bytea, value bytea, headers bytea[], code text, error text);
COMMENT ON TYPE outbox._holding IS 'Internal: a message to hold, with its position if it is held already, and any error';
