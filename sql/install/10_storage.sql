-- The log, the relay's state and the configuration.

-- Created first: DROP EXTENSION and emitters then meet at this table's lock.
CREATE TABLE outbox.cursors (
    origin       bigint PRIMARY KEY,
    installation bigint NOT NULL,
    adopted_by   bigint NOT NULL,
    position     bigint NOT NULL,
    segment      smallint NOT NULL DEFAULT 0,
    opened_at    timestamptz NOT NULL DEFAULT now(),
    drained_at   timestamptz[] NOT NULL DEFAULT '[0:3]={NULL,NULL,NULL,NULL}',
    followed     boolean NOT NULL DEFAULT false -- by the present relay, since its start
) USING heap WITH (fillfactor = 20);
COMMENT ON TABLE outbox.cursors IS
    'Internal: how far the log is published, for each database that wrote to it';

-- A sequence, since neither pg_dump nor logical replication copies an extension's.
CREATE SEQUENCE outbox.installation;
COMMENT ON SEQUENCE outbox.installation IS 'Internal: a random number that tells a restored copy from its source';
SELECT setval('outbox.installation',
              (uuid_hash_extended(gen_random_uuid(), 0) & 9223372036854775807) | 1);

-- store/event_row.h lists these columns in the same order.
CREATE TABLE outbox.log (
    position        bigint NOT NULL,
    created_at      timestamptz NOT NULL,
    origin          bigint NOT NULL,
    segment         smallint NOT NULL,
    format          "char" NOT NULL,
    size            integer NOT NULL,
    id              uuid NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    key             text,
    event_type      text,
    correlation_id  text,
    traceparent     text,
    headers         jsonb,
    value           bytea,
    partition       integer,
    schema_id       integer,
    max_attempts    integer,
    envelope        "char",
    source_id       text, -- a routed row's id, where that is no UUID
    avro_schema     uuid,
    replayed        boolean, -- a caller may pass that header on
    -- The rest is NULL for an event that goes out at the first try.
    state           text COLLATE "C",
    revision        integer,
    attempts        integer,
    last_error      text,
    changed_at      timestamptz,
    next_attempt_at timestamptz,
    lane            bigint,
    queue           integer,
    holds_topic     boolean
) PARTITION BY LIST (segment);
COMMENT ON TABLE outbox.log IS 'Internal: every stored event. Index it if you like, but read outbox.events';

DO $$
BEGIN
    ALTER TABLE outbox.log ALTER value SET COMPRESSION lz4, ALTER headers SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- This server was built without lz4.
END $$;

-- Vacuum's truncation would lock emitters out, and a segment is emptied whole anyway.
DO $$
DECLARE
    part record;
BEGIN
    FOR part IN
        SELECT 'log_' || n AS name, n AS segment, 'one segment of the ring' AS holds,
               ', autovacuum_vacuum_insert_threshold = -1' AS options
        FROM generate_series(0, 3) n
        UNION ALL VALUES
            ('loose', -1, 'unsent events that may become visible behind the cursor', ''),
            ('parked', -2, 'events that cannot go now', '')
    LOOP
        EXECUTE format('CREATE TABLE outbox.%I PARTITION OF outbox.log (PRIMARY KEY (position))
                        FOR VALUES IN (%s) USING heap
                        WITH (toast_tuple_target = 8160, vacuum_truncate = %L %s)',
                       part.name, part.segment, part.segment < 0, part.options);
        EXECUTE format('COMMENT ON TABLE outbox.%I IS %L', part.name, 'Internal: ' || part.holds);
        PERFORM pg_extension_config_dump(format('outbox.%I', part.name)::regclass, '');
    END LOOP;
END $$;

CREATE INDEX parked_lane ON outbox.parked (lane, position) WHERE lane IS NOT NULL;
CREATE INDEX parked_ready ON outbox.parked (topic, queue, position) WHERE state = 'ready';
CREATE INDEX parked_due ON outbox.parked (next_attempt_at) WHERE next_attempt_at IS NOT NULL;
CREATE INDEX parked_trouble ON outbox.parked (state, topic)
    WHERE state IN ('retrying', 'failed', 'discarded', 'erased');
CREATE INDEX parked_holder ON outbox.parked (topic) WHERE holds_topic;

CREATE TABLE outbox.marks (
    origin    bigint,
    position  bigint,
    passed_at timestamptz NOT NULL,
    PRIMARY KEY (position, origin)
) USING heap;
COMMENT ON TABLE outbox.marks IS 'Internal: when the cursor passed each saved position';

-- Never dumped: a copy has transactional ids of its own. Ranges are pairs of positions in the ring.
CREATE TABLE outbox.intents (
    origin      bigint,
    role        integer,
    slot        integer NOT NULL,
    token       text NOT NULL,
    topic       text NOT NULL,
    sent_ranges bigint[] NOT NULL,
    sent_rows   bigint[] NOT NULL,
    reached     bigint NOT NULL,
    done_ranges bigint[] NOT NULL,
    done_rows   bigint[] NOT NULL,
    PRIMARY KEY (origin, role)
) USING heap WITH (fillfactor = 20);
COMMENT ON TABLE outbox.intents IS 'Internal: the events in each producer''s last Kafka transaction';

CREATE TABLE outbox.topic_totals (
    topic           text COLLATE "C",
    origin          bigint,
    published       bigint NOT NULL DEFAULT 0,
    published_bytes bigint NOT NULL DEFAULT 0,
    parked          bigint NOT NULL DEFAULT 0,
    parked_bytes    bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (topic, origin)
) USING heap WITH (fillfactor = 50);
COMMENT ON TABLE outbox.topic_totals IS 'Internal: running counts, to be summed for each topic';

CREATE TABLE outbox.tallies (
    tally  bigint,
    topic  text COLLATE "C",
    upto   bigint NOT NULL,
    events bigint NOT NULL,
    bytes  bigint NOT NULL,
    oldest timestamptz NOT NULL,
    PRIMARY KEY (tally, topic)
) USING heap WITH (fillfactor = 50);
COMMENT ON TABLE outbox.tallies IS 'Internal: each topic''s share of a large backlog that cannot move';

CREATE TABLE outbox.topic_options (
    pattern      text COLLATE "C" PRIMARY KEY,
    envelope     text,
    on_failure   text,
    max_attempts integer,
    avro_schema  uuid
) USING heap;
COMMENT ON TABLE outbox.topic_options IS 'What outbox.configure_topic() has set';

CREATE TABLE outbox.avro_schemas (fingerprint uuid PRIMARY KEY, definition text NOT NULL) USING heap;
COMMENT ON TABLE outbox.avro_schemas IS 'Every Avro schema that outbox.configure_topic() has been given';

CREATE TABLE outbox.access (
    role   regrole,
    level  text,
    topics text[] NOT NULL,
    PRIMARY KEY (role, level)
) USING heap;
COMMENT ON TABLE outbox.access IS 'What outbox.grant_access() has granted';

CREATE TABLE outbox.subscribers (
    name           text COLLATE "C" PRIMARY KEY,
    topics         text[] NOT NULL,
    handler_schema name NOT NULL, -- pg_upgrade refuses a regproc
    handler_name   name NOT NULL,
    owner          regrole NOT NULL,
    search_path    text NOT NULL,
    timeout        interval NOT NULL,
    max_attempts   integer,
    avro           boolean NOT NULL,
    paused         boolean NOT NULL,
    origin         bigint NOT NULL,
    changed_at     timestamptz NOT NULL,
    handler_owner  name NOT NULL,
    takes_array    boolean NOT NULL
) USING heap;
COMMENT ON TABLE outbox.subscribers IS 'Internal: what outbox.subscribe() has set. Each batch locks its row';

CREATE TABLE outbox.pauses (paused_at timestamptz PRIMARY KEY) USING heap;
COMMENT ON TABLE outbox.pauses IS 'Internal: holds a row while publishing is paused';

SELECT pg_extension_config_dump('outbox.cursors', '');
SELECT pg_extension_config_dump('outbox.marks', '');
SELECT pg_extension_config_dump('outbox.topic_totals', '');
SELECT pg_extension_config_dump('outbox.topic_options', '');
SELECT pg_extension_config_dump('outbox.avro_schemas', '');
SELECT pg_extension_config_dump('outbox.access', 'WHERE role::oid IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE TABLE outbox.route_rules (
    schema  name, -- pg_upgrade refuses a regnamespace
    suffix  text,
    author  regrole,
    options jsonb NOT NULL,
    PRIMARY KEY (schema, suffix, author)
) USING heap;
COMMENT ON TABLE outbox.route_rules IS 'What outbox.route_tables() does with tables that are created later';
SELECT pg_extension_config_dump('outbox.route_rules', 'WHERE author::oid IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE TYPE outbox._outcome AS (
    position bigint, segment smallint, revision integer, state text, lane bigint, queue integer,
    error text, holds_topic boolean, excused boolean);
COMMENT ON TYPE outbox._outcome IS 'Internal: what became of an event in the relay';
