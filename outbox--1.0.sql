\echo Use "CREATE EXTENSION outbox" to load this file. \quit

-- Names that start with an underscore, and most tables, are internal, and their comments say so.
-- docs/design.md explains how they fit together.

DO $$
BEGIN
    IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
            WHERE n.nspname OPERATOR(pg_catalog.=) 'outbox') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "outbox" is not owned by a superuser',
            DETAIL = 'Its owner could replace the objects that the relay runs.',
            HINT = 'Rename that schema, or run ALTER SCHEMA outbox OWNER TO CURRENT_USER.';
    END IF;
    IF EXISTS (SELECT FROM pg_catalog.pg_proc
               WHERE pronamespace OPERATOR(pg_catalog.=) 'outbox'::pg_catalog.regnamespace) THEN
        RAISE duplicate_function USING
            MESSAGE = 'schema "outbox" already has functions',
            DETAIL = 'The relay could call one of them in place of its own.',
            HINT = 'Move them to another schema, or rename that schema.';
    END IF;
END $$;

SET LOCAL search_path = pg_catalog, pg_temp;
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

CREATE FUNCTION outbox._origin() RETURNS bigint
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_origin';
COMMENT ON FUNCTION outbox._origin IS 'Internal: the number that marks this database''s own events';

CREATE FUNCTION outbox._announce() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_announce';
COMMENT ON FUNCTION outbox._announce IS 'Internal: has sessions and the relay reread their state at commit';

-- Row triggers, enabled always, so that they also fire for a restore or a subscription.
CREATE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE OF adopted_by, segment ON outbox.cursors
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
CREATE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE ON outbox.access
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
CREATE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE ON outbox.topic_options
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
CREATE TRIGGER announce AFTER INSERT OR DELETE ON outbox.pauses
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
ALTER TABLE outbox.cursors ENABLE ALWAYS TRIGGER announce;
ALTER TABLE outbox.access ENABLE ALWAYS TRIGGER announce;
ALTER TABLE outbox.topic_options ENABLE ALWAYS TRIGGER announce;
ALTER TABLE outbox.pauses ENABLE ALWAYS TRIGGER announce;

CREATE FUNCTION outbox._add_own_cursor() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO outbox.cursors (origin, installation, adopted_by, position)
    SELECT outbox._origin(), last_value, outbox._origin(), 0 FROM outbox.installation
    WHERE NOT EXISTS (SELECT FROM outbox.cursors WHERE origin = outbox._origin())
    ON CONFLICT DO NOTHING
$$;
COMMENT ON FUNCTION outbox._add_own_cursor IS 'Internal: gives a new or copied database its cursor';
SELECT outbox._add_own_cursor();

CREATE FUNCTION outbox._open_segment() RETURNS smallint
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_open_segment';
COMMENT ON FUNCTION outbox._open_segment IS 'Internal: the segment that takes new rows';

CREATE FUNCTION outbox._matches(topic text, patterns text[]) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'outbox_matches';
COMMENT ON FUNCTION outbox._matches IS 'Internal: whether any of the patterns covers the topic';

-- Arrays, because a subquery for each row costs several times the rest of a scan.
CREATE VIEW outbox._log AS
    SELECT *, segment >= 0 AND position <= coalesce(
                  (SELECT array_agg(position ORDER BY origin) FROM outbox.cursors)[array_position(
                      (SELECT array_agg(origin ORDER BY origin) FROM outbox.cursors), origin)], 0) AS passed
    FROM outbox.log;
COMMENT ON VIEW outbox._log IS 'Internal: every stored event, and whether its cursor has passed it';

-- Given both ends of the range, the planner takes it for a short one and uses the index.
CREATE VIEW outbox._unsent_in_ring AS
    SELECT * FROM outbox._log
    WHERE segment >= 0 AND state IS NULL AND NOT passed
      AND position > (SELECT min(position) FROM outbox.cursors) AND position <= (SELECT 9223372036854775807);
COMMENT ON VIEW outbox._unsent_in_ring IS 'Internal: the events of the ring that the cursor has yet to pass';

-- Each branch can use an index, which one condition on outbox.log could not.
CREATE VIEW outbox._unsent AS
    SELECT *, false AS passed FROM outbox.parked WHERE state NOT IN ('discarded', 'erased')
    UNION ALL SELECT *, false FROM outbox.loose
    UNION ALL TABLE outbox._unsent_in_ring;
COMMENT ON VIEW outbox._unsent IS 'Internal: the events that are neither published nor discarded';
-- Emitting.

CREATE FUNCTION outbox.emit(
    topic text, payload anycompatible,
    key text DEFAULT NULL, event_type text DEFAULT NULL, headers jsonb DEFAULT NULL,
    correlation_id text DEFAULT NULL, partition integer DEFAULT NULL,
    id uuid DEFAULT NULL, schema_id integer DEFAULT NULL,
    max_attempts integer DEFAULT NULL, tombstone boolean DEFAULT false) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_emit';
COMMENT ON FUNCTION outbox.emit IS
    'Publishes an event to Kafka if this transaction commits, and returns its id';

CREATE FUNCTION outbox.set_context(correlation_id text DEFAULT NULL, traceparent text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_context';
COMMENT ON FUNCTION outbox.set_context IS
    'Sets the correlation id and trace context of this transaction''s later events';

CREATE FUNCTION outbox.wait(timeout interval DEFAULT '30s', id uuid DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait';
COMMENT ON FUNCTION outbox.wait IS
    'Waits until all events committed so far, or one, are published or discarded; false at the timeout';
-- outbox.capture() and outbox.route().

-- These functions keep their arguments by name, as JSON in the triggers that they create.
CREATE FUNCTION outbox.capture(
    tbl regclass, topic text, columns text[], key_columns text[] DEFAULT NULL,
    operations text[] DEFAULT '{insert,update,delete}', condition text DEFAULT NULL,
    tombstones boolean DEFAULT false, backfill boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture';
COMMENT ON FUNCTION outbox.capture IS 'Publishes the changes to these columns of a table';

CREATE PROCEDURE outbox.backfill(tbl regclass, batch_size integer DEFAULT 1000)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_backfill';
COMMENT ON PROCEDURE outbox.backfill IS 'Emits the rows of a captured table in batches, while writers go on';

CREATE FUNCTION outbox.uncapture(tbl regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'outbox_uncapture';
COMMENT ON FUNCTION outbox.uncapture IS 'Ends outbox.capture(); false if the table was not captured';

CREATE FUNCTION outbox.route(
    tbl regclass, topic text DEFAULT 'outbox.event.${aggregatetype}',
    id_column text DEFAULT NULL, key_column text DEFAULT NULL, payload_column text DEFAULT 'payload',
    type_column text DEFAULT NULL, partition_column text DEFAULT NULL, schema_id_column text DEFAULT NULL,
    correlation_id_column text DEFAULT NULL, header_columns text[] DEFAULT NULL, envelope text DEFAULT NULL,
    keep_rows boolean DEFAULT true, tombstones boolean DEFAULT false, allowed_topics text[] DEFAULT NULL,
    take_over text DEFAULT NULL, take_over_order text[] DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_route';
COMMENT ON FUNCTION outbox.route IS
    'Turns each INSERT into an outbox table into an event, and counts the existing rows that it takes over';

CREATE FUNCTION outbox.route_tables(
    schema regnamespace, suffix text, topic text DEFAULT 'outbox.event.${aggregatetype}',
    id_column text DEFAULT NULL, key_column text DEFAULT NULL, payload_column text DEFAULT 'payload',
    type_column text DEFAULT NULL, partition_column text DEFAULT NULL, schema_id_column text DEFAULT NULL,
    correlation_id_column text DEFAULT NULL, header_columns text[] DEFAULT NULL, envelope text DEFAULT NULL,
    keep_rows boolean DEFAULT true, tombstones boolean DEFAULT false, allowed_topics text[] DEFAULT NULL,
    later_tables boolean DEFAULT NULL) RETURNS TABLE (tbl regclass, routed boolean, problem text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_route_tables';
COMMENT ON FUNCTION outbox.route_tables IS
    'Routes each table of a schema whose name has this suffix, and reports those of the wrong shape';

CREATE FUNCTION outbox.unroute(tbl regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'outbox_unroute';
COMMENT ON FUNCTION outbox.unroute IS 'Ends outbox.route(); false if the table was not routed';

CREATE FUNCTION outbox._capture() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_trigger';
COMMENT ON FUNCTION outbox._capture IS 'Internal: the trigger of outbox.capture()';

CREATE FUNCTION outbox._route() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_route_trigger';
COMMENT ON FUNCTION outbox._route IS 'Internal: the trigger of outbox.route()';

CREATE VIEW outbox._helper_triggers AS
    SELECT oid, tgrelid, kind, tgenabled IN ('O', 'A') AS enabled,
           convert_from(rtrim(tgargs, decode('00', 'hex')), getdatabaseencoding()) AS options
    FROM pg_trigger
    JOIN (VALUES ('outbox._capture'::regproc::oid, 'capture'), ('outbox._route'::regproc::oid, 'route'))
         helper (tgfoid, kind) USING (tgfoid)
    WHERE tgparentid = 0;
COMMENT ON VIEW outbox._helper_triggers IS 'Internal: the triggers of helpers, without their copies on partitions';

CREATE VIEW outbox.helpers AS
    SELECT tgrelid::regclass AS tbl, kind, options::jsonb ->> 'topic' AS topic, bool_and(enabled) AS enabled,
           options::jsonb - 'topic' AS options
    FROM outbox._helper_triggers t GROUP BY tgrelid, kind, t.options;
COMMENT ON VIEW outbox.helpers IS 'The captured and the routed tables';

CREATE TABLE outbox.route_rules (
    schema  name, -- pg_upgrade refuses a regnamespace
    suffix  text,
    author  regrole,
    options jsonb NOT NULL,
    PRIMARY KEY (schema, suffix, author)
) USING heap;
COMMENT ON TABLE outbox.route_rules IS 'What outbox.route_tables() does with tables that are created later';
SELECT pg_extension_config_dump('outbox.route_rules', 'WHERE author::oid IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE FUNCTION outbox._set_route_rule(of_schema regnamespace, of_suffix text, new_options jsonb, of_author oid)
    RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM outbox.route_rules r USING pg_namespace n
    WHERE n.oid = of_schema AND schema = n.nspname AND suffix = of_suffix AND pg_has_role(of_author, r.author::oid, 'USAGE');
    INSERT INTO outbox.route_rules
    SELECT nspname, of_suffix, of_author, new_options FROM pg_namespace WHERE oid = of_schema AND new_options IS NOT NULL;
$$;
COMMENT ON FUNCTION outbox._set_route_rule IS 'Internal: sets or removes a rule for later tables';

CREATE VIEW outbox._routable AS
    SELECT oid AS tbl, relnamespace::regnamespace AS schema, relname::text AS name, relowner AS owner
    FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition;
COMMENT ON VIEW outbox._routable IS 'Internal: the tables that outbox.route_tables() considers';

-- A rule reaches only the tables that its author could route by hand.
CREATE VIEW outbox._rules_for_new_tables AS
    SELECT DISTINCT ON (t.tbl) t.tbl, r.options, r.author
    FROM outbox.route_rules r
    JOIN pg_namespace n ON n.nspname = r.schema
    JOIN outbox._routable t ON t.schema = n.oid AND right(t.name, length(r.suffix)) = r.suffix
    JOIN pg_event_trigger_ddl_commands() c ON c.classid = 'pg_class'::regclass AND c.objid = t.tbl
    WHERE pg_has_role(r.author::oid, t.owner, 'USAGE')
    ORDER BY t.tbl, length(r.suffix) DESC, r.author;
COMMENT ON VIEW outbox._rules_for_new_tables IS 'Internal: the tables that this command has created, with their rules';

CREATE VIEW outbox._touched_helpers AS
    WITH RECURSIVE altered (tbl) AS (
        SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass
        UNION
        SELECT inhrelid FROM altered JOIN pg_inherits ON inhparent = tbl)
    SELECT t.tgrelid, t.kind, t.options, true AS is_new
    FROM pg_event_trigger_ddl_commands() c,
    LATERAL (SELECT * FROM outbox._helper_triggers WHERE c.classid = 'pg_trigger'::regclass AND oid = c.objid OFFSET 0) t
    UNION
    SELECT t.tgrelid, t.kind, t.options, false
    FROM altered a, LATERAL (SELECT * FROM outbox._helper_triggers WHERE tgrelid = a.tbl OFFSET 0) t;
COMMENT ON VIEW outbox._touched_helpers IS 'Internal: the helpers that this command has created, or whose table it has altered';

CREATE FUNCTION outbox._guard_helpers() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_guard_helpers';
COMMENT ON FUNCTION outbox._guard_helpers IS 'Internal: checks rights and columns of helpers, and routes new tables';
-- What the relay does with events that cannot go at the first try.

CREATE FUNCTION outbox._add_to_totals(
    writer bigint, topics text[], sent bigint[] DEFAULT NULL, sent_bytes bigint[] DEFAULT NULL,
    set_aside bigint[] DEFAULT NULL, set_aside_bytes bigint[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO outbox.topic_totals AS t
    SELECT c.topic, writer, coalesce(s, 0), coalesce(s_bytes, 0), coalesce(p, 0), coalesce(p_bytes, 0)
    FROM unnest(topics, sent, sent_bytes, set_aside, set_aside_bytes) c (topic, s, s_bytes, p, p_bytes)
    ON CONFLICT (topic, origin) DO UPDATE
        SET published = t.published + excluded.published, published_bytes = t.published_bytes + excluded.published_bytes,
            parked = t.parked + excluded.parked, parked_bytes = t.parked_bytes + excluded.parked_bytes;
END $$;
COMMENT ON FUNCTION outbox._add_to_totals IS 'Internal: adds to the counts of published and of parked events';

CREATE TYPE outbox._outcome AS (
    position bigint, segment smallint, revision integer, state text, lane bigint, queue integer,
    error text, holds_topic boolean, excused boolean);
COMMENT ON TYPE outbox._outcome IS 'Internal: what became of an event in the relay';

-- A lane gets more the more it has just published, since a refusal sends them all back.
CREATE FUNCTION outbox._promote(lanes bigint[], positions bigint[], departures bigint[])
    RETURNS TABLE (topic text, queue integer, ready_from bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    -- Row comparisons and concatenations keep the planner to the lane index, whatever the statistics.
    RETURN QUERY
    WITH next AS (
        SELECT n.position
        FROM unnest(lanes, positions, departures) gone (lane, position, events),
        LATERAL (SELECT p.position, p.state FROM outbox.parked p
                 WHERE (p.lane, p.position) > (gone.lane, gone.position) AND p.lane <= gone.lane
                 ORDER BY p.lane, p.position LIMIT greatest(256, 4 * gone.events)) n
        WHERE n.state || '' = 'blocked'
          AND (SELECT p.state FROM outbox.parked p
               WHERE (p.lane, p.position) > (gone.lane, gone.position) AND p.lane <= gone.lane
               ORDER BY p.lane, p.position LIMIT 1) = 'blocked'
    ), promoted AS (
        UPDATE outbox.parked p SET state = 'ready', queue = -1
        WHERE p.position = ANY (ARRAY(SELECT position FROM next)) AND p.state || '' = 'blocked'
        RETURNING p.topic, p.position
    )
    SELECT topic, -1, min(position) FROM promoted GROUP BY topic;
END $$;
COMMENT ON FUNCTION outbox._promote IS 'Internal: readies the blocked events that follow these places in their lanes';

CREATE FUNCTION outbox._backoff(spent integer) RETURNS interval
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT least(current_setting('outbox.retry_backoff')::interval * 2 ^ least(greatest(spent - 1, 0), 20),
                 current_setting('outbox.retry_backoff_max')::interval) * (0.8 + 0.4 * random())
$$;
COMMENT ON FUNCTION outbox._backoff IS 'Internal: the wait after this many attempts, for events and for messages';

CREATE FUNCTION outbox._spend_attempts(outcomes outbox._outcome[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE outbox.parked p
    SET (state, attempts, changed_at, next_attempt_at, lane) = (
        SELECT CASE WHEN last THEN 'failed' ELSE 'retrying' END, spent,
               CASE WHEN was_failed THEN p.changed_at ELSE now() END,
               -- A failed event that holds its topic goes on looking for it, free of charge.
               CASE WHEN NOT last OR p.holds_topic THEN now() + outbox._backoff(spent) END,
               CASE WHEN last AND on_failure = 'skip' AND NOT p.holds_topic THEN NULL ELSE p.lane END
        FROM (SELECT (array_agg(on_failure ORDER BY rank) FILTER (WHERE on_failure IS NOT NULL))[1] AS on_failure,
                     (array_agg(max_attempts ORDER BY rank) FILTER (WHERE max_attempts IS NOT NULL))[1] AS max_attempts
              FROM (SELECT *, CASE WHEN pattern = p.topic THEN -1000 ELSE -length(pattern) END AS rank
                    FROM outbox.topic_options WHERE outbox._matches(p.topic, ARRAY[pattern])) matching) options,
        LATERAL (SELECT p.state = 'failed' AS was_failed) earlier,
        LATERAL (SELECT coalesce(p.attempts, 0) + (NOT was_failed AND NOT o.excused)::integer AS spent) counted,
        LATERAL (SELECT was_failed OR NOT o.excused AND spent >= coalesce(
                     p.max_attempts, options.max_attempts, current_setting('outbox.max_attempts')::integer) AS last) judged)
    FROM unnest(outcomes) o
    WHERE o.state = 'refused' AND p.position = ANY (ARRAY[o.position]) AND p.revision = o.revision;
END $$;
COMMENT ON FUNCTION outbox._spend_attempts IS 'Internal: schedules or fails the events that Kafka refused';

-- An outcome whose revision is out of date has lost to an operator, but no retry undoes a publication.
-- Joins use ANY, for which the planner cannot scan a whole index that it believes to be empty.
CREATE FUNCTION outbox._settle(outcomes outbox._outcome[])
    RETURNS TABLE (topic text, queue integer, ready_from bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
#variable_conflict use_column
DECLARE
    source smallint;
    totals record;
    lanes bigint[];
    positions bigint[];
    departures bigint[];
BEGIN
    FOR source IN SELECT DISTINCT segment FROM unnest(outcomes) ORDER BY 1 LOOP
        WITH moved AS (
            UPDATE outbox.log l
            SET segment = CASE WHEN o.state IN ('published', 'discarded') THEN outbox._open_segment() ELSE -2 END,
                state = CASE WHEN o.state = 'refused' THEN coalesce(l.state, 'retrying') ELSE o.state END,
                changed_at = CASE WHEN o.state IN ('refused', 'discarded') THEN l.changed_at ELSE now() END,
                last_error = coalesce(o.error, l.last_error), next_attempt_at = NULL,
                revision = o.revision, lane = o.lane, queue = o.queue, holds_topic = o.holds_topic
            FROM unnest(outcomes) o
            WHERE l.segment = source AND o.segment = source AND o.state <> 'erased'
              AND l.position = ANY (ARRAY[o.position])
              AND (coalesce(l.revision, 0) = o.revision
                   OR o.state = 'published' AND l.state || '' NOT IN ('discarded', 'erased'))
            RETURNING l.topic, l.size, (l.state = 'published')::integer AS sent,
                      (l.segment = -2)::integer - (source = -2)::integer AS parked
        ), erased AS (
            DELETE FROM outbox.parked p USING unnest(outcomes) o
            WHERE source = -2 AND o.state = 'erased' AND p.position = ANY (ARRAY[o.position])
            RETURNING p.topic, p.size, 0 AS sent, -1 AS parked
        )
        SELECT array_agg(topic) AS topics, array_agg(sent) AS sent, array_agg(sent_bytes) AS sent_bytes,
               array_agg(parked) AS parked, array_agg(parked_bytes) AS parked_bytes INTO totals
        FROM (SELECT topic, sum(sent) AS sent, sum(sent * size) AS sent_bytes,
                     sum(parked) AS parked, sum(parked * size) AS parked_bytes
              FROM (TABLE moved UNION ALL TABLE erased) changes WHERE sent <> 0 OR parked <> 0 GROUP BY topic) by_topic;
        PERFORM outbox._add_to_totals(outbox._origin(), totals.topics, totals.sent, totals.sent_bytes,
                                      totals.parked, totals.parked_bytes);
    END LOOP;
    PERFORM outbox._spend_attempts(outcomes) WHERE 'refused' IN (SELECT state FROM unnest(outcomes));

    -- A lane moves on where an event has left it, or where what blocked one has gone meanwhile.
    WITH freed AS (
        SELECT lane, position FROM unnest(outcomes) o
        WHERE lane IS NOT NULL
          AND CASE WHEN state = 'refused'
                   THEN (SELECT p.lane IS NULL FROM outbox.parked p WHERE p.position = o.position)
                   ELSE segment = -2 AND state IN ('published', 'discarded', 'erased') END
        UNION ALL
        SELECT lane, position - 1
        FROM (SELECT lane, min(position) AS position FROM unnest(outcomes)
              WHERE state = 'blocked' GROUP BY lane) first
        WHERE (SELECT p.position FROM outbox.parked p
               WHERE (p.lane, p.position) < (first.lane, first.position) AND p.lane >= first.lane
               ORDER BY p.lane DESC, p.position DESC LIMIT 1) IS NULL)
    SELECT array_agg(lane), array_agg(position), array_agg(n) INTO lanes, positions, departures
    FROM (SELECT lane, min(position) AS position, count(*) AS n FROM freed GROUP BY lane) earliest;
    IF lanes IS NOT NULL THEN
        RETURN QUERY SELECT * FROM outbox._promote(lanes, positions, departures);
    END IF;
END $$;
COMMENT ON FUNCTION outbox._settle IS 'Internal: stores outcomes, and returns where events became ready';

CREATE FUNCTION outbox._marked(most integer) RETURNS outbox._outcome[]
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT ROW(position, segment, revision, state, lane, NULL, NULL, false, false)::outbox._outcome
                 FROM outbox.parked WHERE state IN ('discarded', 'erased') LIMIT most FOR UPDATE SKIP LOCKED)
$$;
COMMENT ON FUNCTION outbox._marked IS 'Internal: locks parked events that operators have given up, as outcomes';

CREATE FUNCTION outbox._locked_among(outcomes outbox._outcome[]) RETURNS SETOF bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ordinality FROM unnest(outcomes) WITH ORDINALITY o
    WHERE (SELECT true FROM outbox.log l WHERE l.segment = o.segment AND l.position = o.position)
      AND (SELECT true FROM outbox.log l WHERE l.segment = o.segment AND l.position = o.position
           FOR UPDATE SKIP LOCKED) IS NULL
$$;
COMMENT ON FUNCTION outbox._locked_among IS 'Internal: locks the rows of outcomes, and numbers those that others hold';

-- A blocked row always has one in another state ahead of it, so one snapshot of these misses no topic.
CREATE VIEW outbox._parked_survey AS
    WITH RECURSIVE heads AS (
        (SELECT topic, queue, position FROM outbox.parked WHERE state = 'ready' ORDER BY topic, queue, position LIMIT 1)
        UNION ALL
        SELECT next.* FROM heads h, LATERAL (
            SELECT topic, queue, position FROM outbox.parked p
            WHERE state = 'ready' AND (p.topic, p.queue) >= (h.topic, h.queue + 1)
            ORDER BY topic, queue, position LIMIT 1) next)
    SELECT *, false AS held FROM heads
    UNION ALL
    SELECT topic, NULL, NULL, bool_or(holds_topic) IS TRUE FROM outbox.parked
    WHERE state IN ('retrying', 'failed', 'discarded', 'erased') GROUP BY topic;
COMMENT ON VIEW outbox._parked_survey IS 'Internal: the head of each queue of ready events, and the topics with refused ones';
-- How the relay records what it has published.

CREATE FUNCTION outbox._save_cursor(reached bigint, topics text[], events bigint[], bytes bigint[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE outbox.cursors SET position = reached WHERE adopted_by = outbox._origin() AND followed AND position < reached;
    IF FOUND THEN
        INSERT INTO outbox.marks VALUES (outbox._origin(), reached, now()) ON CONFLICT DO NOTHING;
    END IF;
    PERFORM outbox._add_to_totals(outbox._origin(), topics, events, bytes);
END $$;
COMMENT ON FUNCTION outbox._save_cursor IS 'Internal: records how far the relay has come';

CREATE FUNCTION outbox._save_intent(
    of_role integer, slot integer, token text, topic text, sent_ranges bigint[], sent_rows bigint[],
    reached bigint, done_ranges bigint[], done_rows bigint[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO outbox.intents
    VALUES (outbox._origin(), of_role, slot, token, topic, sent_ranges, sent_rows, reached, done_ranges, done_rows)
    ON CONFLICT ON CONSTRAINT intents_pkey DO UPDATE
        SET (slot, token, topic, sent_ranges, sent_rows, reached, done_ranges, done_rows)
          = (slot, token, topic, sent_ranges, sent_rows, reached, done_ranges, done_rows);
END $$;
COMMENT ON FUNCTION outbox._save_intent IS 'Internal: records what a Kafka transaction is about to commit';

CREATE FUNCTION outbox._mark_published(ranges bigint[], positions bigint[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outbox._settle(ARRAY(
        SELECT ROW(position, segment, coalesce(revision, 0), 'published', lane, NULL, NULL, false, false)::outbox._outcome
        FROM (SELECT u.* FROM generate_series(1, cardinality(ranges), 2) n,
              LATERAL (SELECT * FROM outbox._unsent_in_ring WHERE position BETWEEN ranges[n] AND ranges[n + 1] OFFSET 0) u
              WHERE u.origin = ANY (ARRAY(SELECT origin FROM outbox.cursors
                                          WHERE adopted_by = outbox._origin() AND followed))
              UNION ALL
              SELECT * FROM outbox._log
              WHERE segment < 0 AND position = ANY (positions)
                AND coalesce(state, '') NOT IN ('discarded', 'erased')) unsent));
END $$;
COMMENT ON FUNCTION outbox._mark_published IS 'Internal: stores that an earlier relay published these events';

CREATE FUNCTION outbox._resolve_intent(of_role integer, committed boolean) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._mark_published(sent_ranges, sent_rows) FROM outbox.intents
    WHERE committed AND origin = outbox._origin() AND role = of_role;
    DELETE FROM outbox.intents WHERE origin = outbox._origin() AND role = of_role;
$$;
COMMENT ON FUNCTION outbox._resolve_intent IS 'Internal: ends the doubt about an earlier relay''s Kafka transaction';
-- Restored and copied databases.

CREATE FUNCTION outbox._adopt() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._add_own_cursor();
    INSERT INTO outbox.cursors (origin, installation, adopted_by, position)
    SELECT DISTINCT origin, 0, 0, 0 FROM outbox.log WHERE origin NOT IN (SELECT origin FROM outbox.cursors);
    UPDATE outbox.cursors SET adopted_by = outbox._origin(), followed = false WHERE adopted_by <> outbox._origin();
$$;
COMMENT ON FUNCTION outbox._adopt IS 'Internal: takes over the events that another database wrote';

-- A template copy has the installation of its source. With nothing unsent and no subscription,
-- it cannot send anything twice.
CREATE FUNCTION outbox._start_relay() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._add_own_cursor();
    SELECT outbox._save_cursor(reached, '{}', '{}', '{}'), outbox._mark_published(done_ranges, done_rows)
    FROM outbox.intents WHERE origin = outbox._origin();
    UPDATE outbox.cursors c SET adopted_by = outbox._origin()
    WHERE adopted_by <> outbox._origin()
      AND adopted_by IN (SELECT origin FROM outbox.cursors
                         WHERE installation = (SELECT last_value FROM outbox.installation))
      AND CASE WHEN adopted_by <> outbox._origin() -- or the planner would look at every start
               THEN NOT EXISTS (SELECT FROM outbox._unsent WHERE origin <> outbox._origin())
                    AND NOT EXISTS (SELECT FROM outbox.subscribers WHERE origin <> outbox._origin()) END;
    -- The ranges of an intent would cover adopted events that no relay has read.
    WITH adopted AS (
        UPDATE outbox.cursors SET followed = true WHERE adopted_by = outbox._origin() AND NOT followed RETURNING 1)
    DELETE FROM outbox.intents WHERE origin = outbox._origin() AND EXISTS (TABLE adopted);
$$;
COMMENT ON FUNCTION outbox._start_relay IS 'Internal: prepares the tables for a relay';

-- A template copy that _start_relay() is about to adopt does not count.
CREATE VIEW outbox._restored AS
    SELECT true AS restored FROM outbox.cursors
    WHERE adopted_by <> outbox._origin()
      AND (EXISTS (SELECT FROM outbox.cursors WHERE origin = outbox._origin())
           OR adopted_by NOT IN (SELECT origin FROM outbox.cursors
                                 WHERE installation = (SELECT last_value FROM outbox.installation))
           OR EXISTS (SELECT FROM outbox._unsent WHERE origin <> outbox._origin())
           OR EXISTS (SELECT FROM outbox.subscribers WHERE origin <> outbox._origin()))
    LIMIT 1;
COMMENT ON VIEW outbox._restored IS 'Internal: holds a row while this copy waits for outbox.resume()';

CREATE FUNCTION outbox._note_foreign_origin(foreign_origin bigint) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Its own cursor row may be on its way, so a placeholder under another key marks the copy.
    INSERT INTO outbox.cursors (origin, installation, adopted_by, position)
    VALUES (~ foreign_origin, 0, 0, 0) ON CONFLICT DO NOTHING
$$;
COMMENT ON FUNCTION outbox._note_foreign_origin IS 'Internal: enters the state restored';
-- Turning the ring.

CREATE FUNCTION outbox._has_pages(segment regclass) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$ SELECT pg_relation_size(segment) > 0 $$;
COMMENT ON FUNCTION outbox._has_pages IS 'Internal: whether a segment was written since it was last emptied';

CREATE FUNCTION outbox._turn_ring() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    retention interval := current_setting('outbox.retention');
    ring outbox.cursors;
    name regclass;
BEGIN
    SELECT * INTO ring FROM outbox.cursors WHERE origin = outbox._origin();
    FOR n IN 0..3 LOOP
        name := format('outbox.log_%s', n);
        CONTINUE WHEN n = ring.segment OR NOT outbox._has_pages(name) OR ring.drained_at[n] + retention > now();
        BEGIN
            -- Tried, never queued for: writers would queue behind it.
            EXECUTE format('LOCK %s IN %s MODE NOWAIT', name,
                           CASE WHEN ring.drained_at[n] IS NULL THEN 'SHARE' ELSE 'ACCESS EXCLUSIVE' END);
        EXCEPTION WHEN lock_not_available THEN
            CONTINUE;
        END;
        CONTINUE WHEN EXISTS (SELECT FROM outbox._unsent_in_ring WHERE segment = n::smallint);
        IF ring.drained_at[n] IS NOT NULL THEN
            EXECUTE format('TRUNCATE %s', name);
        END IF;
        UPDATE outbox.cursors SET drained_at[n] = CASE WHEN ring.drained_at[n] IS NULL THEN now() END
        WHERE origin = ring.origin;
    END LOOP;

    IF ring.opened_at + retention / 2 <= now()
       AND outbox._has_pages(format('outbox.log_%s', ring.segment)::regclass)
       AND NOT outbox._has_pages(format('outbox.log_%s', (ring.segment + 1) % 4)::regclass) THEN
        UPDATE outbox.cursors SET segment = (segment + 1) % 4, opened_at = now(), drained_at[(segment + 1) % 4] = NULL
        WHERE origin = ring.origin;
    END IF;
    DELETE FROM outbox.marks
    WHERE position < coalesce((SELECT min(position) FROM outbox.log WHERE segment >= 0), 9223372036854775807);
END $$;
COMMENT ON FUNCTION outbox._turn_ring IS 'Internal: empties expired segments and opens the next';
-- The views of events.

CREATE FUNCTION outbox._allowed(level text) RETURNS text[]
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'outbox_allowed';
COMMENT ON FUNCTION outbox._allowed IS 'Internal: the topic patterns on which the caller has this level';

CREATE FUNCTION outbox._uncommitted() RETURNS SETOF outbox.log
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'outbox_uncommitted';
COMMENT ON FUNCTION outbox._uncommitted IS 'Internal: the events of the caller''s open transaction';

CREATE FUNCTION outbox._payload(value bytea, format "char", avro_schema uuid) RETURNS jsonb
    LANGUAGE c STABLE COST 100 AS 'MODULE_PATHNAME', 'outbox_payload';
COMMENT ON FUNCTION outbox._payload IS 'Internal: a stored value as jsonb, or NULL where it has no such form';

CREATE VIEW outbox._described AS
    SELECT *, CASE WHEN state = 'ready' THEN
                       CASE WHEN topic IN (SELECT topic FROM outbox.parked WHERE holds_topic)
                            THEN 'blocked' ELSE 'pending' END
                   WHEN state IS NOT NULL THEN state
                   WHEN passed THEN 'published' ELSE 'pending' END AS status
    FROM outbox._log WHERE state IS DISTINCT FROM 'erased';
COMMENT ON VIEW outbox._described IS 'Internal: stored events with their status';

CREATE VIEW outbox._masked AS
    SELECT position, id, status, topic,
           CASE WHEN readable THEN key END AS key, event_type, format, avro_schema,
           CASE WHEN readable THEN value END AS value,
           CASE WHEN readable THEN headers END AS headers,
           correlation_id, traceparent, partition, schema_id, size, created_at, coalesce(attempts, 0) AS attempts,
           last_error, CASE WHEN state = 'retrying' THEN next_attempt_at END AS next_attempt_at,
           changed_at, state, segment, lane, holds_topic
    FROM outbox._described,
    LATERAL (SELECT outbox._matches(topic, (SELECT outbox._allowed('operate'))) AS readable) rights
    WHERE outbox._matches(topic, (SELECT outbox._allowed('monitor')));
COMMENT ON VIEW outbox._masked IS 'Internal: stored events, as far as the caller may see them. Needs a barrier';

-- The barrier keeps a caller's own functions from seeing rows that the caller may not.
CREATE VIEW outbox._visible WITH (security_barrier) AS TABLE outbox._masked;
COMMENT ON VIEW outbox._visible IS 'Internal: stored events, as far as the caller may see them';

-- A caller's ORDER BY cannot reach an index through the barrier, so the usual one is here. Negative
-- conditions keep the estimated rows high enough for the planner to merge the segments and not sort them.
CREATE VIEW outbox._pending_in_ring WITH (security_barrier) AS
    SELECT * FROM outbox._masked
    WHERE segment >= 0::smallint AND status NOT IN ('published', 'discarded')
      AND position > (SELECT min(position) FROM outbox.cursors)
    ORDER BY position;
COMMENT ON VIEW outbox._pending_in_ring IS 'Internal: the pending events of the ring that the caller may see';

CREATE VIEW outbox._pending_aside WITH (security_barrier) AS
    SELECT * FROM outbox._masked
    WHERE segment < 0::smallint AND status NOT IN ('failed', 'discarded')
    ORDER BY position;
COMMENT ON VIEW outbox._pending_aside IS 'Internal: the other pending events that the caller may see';

CREATE VIEW outbox._own AS
    SELECT position, id, 'pending' AS status, topic, key, event_type, format, avro_schema, value, headers,
           correlation_id, traceparent, partition, schema_id, size, created_at, 0 AS attempts,
           last_error, next_attempt_at, changed_at, state, segment, lane, holds_topic
    FROM outbox._uncommitted();
COMMENT ON VIEW outbox._own IS 'Internal: the caller''s uncommitted events, in the shape of outbox._masked';

-- The costly columns come last, so that the planner can put them off until after a sort and a limit.
CREATE VIEW outbox.events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent, partition, schema_id, size, created_at,
           CASE WHEN status = 'published' THEN coalesce(changed_at,
               (SELECT m.passed_at FROM outbox.marks m WHERE m.position >= e.position ORDER BY m.position LIMIT 1))
           END AS published_at,
           attempts, last_error, next_attempt_at
    FROM (TABLE outbox._visible UNION ALL TABLE outbox._own) e;
COMMENT ON VIEW outbox.events IS 'Every retained event, and the caller''s own uncommitted ones';

CREATE VIEW outbox.pending_events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent, partition, schema_id, size, created_at,
           NULL::timestamptz AS published_at, attempts, last_error, next_attempt_at
    FROM (TABLE outbox._pending_in_ring UNION ALL TABLE outbox._pending_aside UNION ALL TABLE outbox._own) e;
COMMENT ON VIEW outbox.pending_events IS 'Events on their way: status pending, retrying or blocked';

-- Given a limit that it cannot see, the planner prefers the index's order whatever the statistics.
CREATE VIEW outbox._followed AS
    SELECT position, topic, lane, state,
           (SELECT count(*) FROM (
                SELECT FROM outbox.parked p
                WHERE t.state NOT IN ('discarded', 'erased') AND p.state NOT IN ('discarded', 'erased')
                  AND (p.lane, p.position) > (t.lane, t.position) AND p.lane <= t.lane
                ORDER BY p.lane, p.position LIMIT (SELECT 1000)) counted) AS followers
    FROM outbox.parked t;
COMMENT ON VIEW outbox._followed IS 'Internal: parked rows, with a count of up to 1000 behind each';

CREATE VIEW outbox._in_trouble AS
    SELECT * FROM outbox._followed WHERE state IN ('retrying', 'failed', 'discarded', 'erased');
COMMENT ON VIEW outbox._in_trouble IS 'Internal: the parked rows that others may wait behind';

-- The lanes that are too long to count share what the others leave of their topic's total.
CREATE VIEW outbox.failed_events AS
    WITH waiting AS NOT MATERIALIZED (
        SELECT topic, sum(parked)::bigint - (SELECT count(*) FROM outbox._in_trouble i WHERE i.topic = t.topic) AS events
        FROM outbox.topic_totals t GROUP BY topic
    ), long_lanes AS MATERIALIZED (
        SELECT jsonb_object_agg(topic, greatest((events - in_short_lanes) / lanes, 1000)) AS share
        FROM (SELECT topic, count(*) FILTER (WHERE followers = 1000) AS lanes,
                     coalesce(sum(followers) FILTER (WHERE followers < 1000), 0)::bigint AS in_short_lanes
              FROM (TABLE outbox._in_trouble OFFSET 0) i GROUP BY topic) by_topic
        JOIN waiting USING (topic) WHERE lanes > 0)
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent, partition, schema_id, size, created_at,
           NULL::timestamptz AS published_at, attempts, last_error, next_attempt_at, changed_at AS failed_at,
           CASE WHEN holds_topic THEN (SELECT events FROM waiting w WHERE w.topic = f.topic)
                ELSE coalesce((SELECT nullif(followers, 1000) FROM outbox._followed i WHERE i.position = f.position),
                              ((SELECT share FROM long_lanes) ->> topic)::bigint)
           END AS blocked_count
    FROM outbox._visible f
    WHERE segment = (-2)::smallint AND state = 'failed';
COMMENT ON VIEW outbox.failed_events IS 'Events that Kafka refused at every attempt, and how many wait behind each';

-- An id that emit() made begins with its millisecond, and a position is 256 times its commit's microsecond.
CREATE FUNCTION outbox.find(id uuid) RETURNS SETOF outbox.events
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    millisecond CONSTANT bigint := 256000;
    emitted_at CONSTANT bigint := ('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint - 946684800000;
    since bigint;
    span bigint := millisecond;
BEGIN
    IF substr(id::text, 15, 1) = '7' AND emitted_at BETWEEN 0 AND 10 ^ 13 THEN
        since := emitted_at * millisecond;
        WHILE span < 100000000 * millisecond LOOP
            RETURN QUERY SELECT * FROM outbox.events e
                         WHERE e.position >= since AND e.position < since + span AND e.id = find.id
                         ORDER BY e.position LIMIT 1;
            IF FOUND THEN
                RETURN;
            END IF;
            since := since + span;
            span := span * 4;
        END LOOP;
    END IF;
    RETURN QUERY SELECT * FROM outbox.events e WHERE e.id = find.id ORDER BY e.position LIMIT 1;
END $$;
COMMENT ON FUNCTION outbox.find IS 'A stored event with this id; the earliest, and without a scan, if emit() made the id';
-- The status, statistics and checks.

CREATE FUNCTION outbox._relay(
    of_consumer boolean DEFAULT false,
    OUT state text, OUT pid integer, OUT last_error text, OUT config_error text, OUT stalled_partitions integer,
    OUT preloaded boolean)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_relay';
COMMENT ON FUNCTION outbox._relay IS 'Internal: what this database''s relay, or its consumer, reports';

CREATE FUNCTION outbox._backlog(OUT events bigint, OUT bytes bigint, OUT oldest timestamptz)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_backlog';
COMMENT ON FUNCTION outbox._backlog IS 'Internal: the unsent events that are not parked, in bounded time';

CREATE FUNCTION outbox._tally() RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_tally';
COMMENT ON FUNCTION outbox._tally IS 'Internal: the tally that still describes the backlog, or 0';

CREATE FUNCTION outbox._extend_tally(of_tally bigint, reached bigint) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM outbox.tallies WHERE tally <> of_tally;
    INSERT INTO outbox.tallies AS t
    SELECT of_tally, topic, reached, count(*), sum(size), min(created_at) FROM outbox._unsent_in_ring
    WHERE position > (SELECT coalesce(max(upto), 0) FROM outbox.tallies WHERE tally = of_tally)
      AND position <= reached GROUP BY topic
    ON CONFLICT (tally, topic) DO UPDATE
        SET upto = reached, events = t.events + excluded.events, bytes = t.bytes + excluded.bytes,
            oldest = least(t.oldest, excluded.oldest);
$$;
COMMENT ON FUNCTION outbox._extend_tally IS 'Internal: counts more of a backlog that cannot move, by topic';

-- Only a long queue of ready events is estimated, and such a queue is draining or its partition is down.
CREATE VIEW outbox._topic_counts AS
    SELECT topic, published, published_bytes, failed, retrying,
           parked - failed - leaving AS pending, parked_bytes - settled_bytes AS pending_bytes,
           CASE WHEN ready = 10000 THEN 0 ELSE parked - failed - leaving - retrying - ready END AS blocked
    FROM (SELECT topic, sum(published)::bigint AS published, sum(published_bytes)::bigint AS published_bytes,
                 sum(parked)::bigint AS parked, sum(parked_bytes)::bigint AS parked_bytes
          FROM outbox.topic_totals GROUP BY topic) t,
    LATERAL (SELECT count(*) FILTER (WHERE state = 'failed') AS failed,
                    count(*) FILTER (WHERE state = 'retrying') AS retrying,
                    count(*) FILTER (WHERE state IN ('discarded', 'erased')) AS leaving,
                    coalesce(sum(size) FILTER (WHERE state <> 'retrying'), 0) AS settled_bytes
             FROM outbox.parked p
             WHERE t.parked > 0 AND p.topic = t.topic
               AND state IN ('retrying', 'failed', 'discarded', 'erased')) trouble,
    LATERAL (SELECT count(*) AS ready FROM (
                 SELECT FROM outbox.parked p
                 WHERE t.parked > 0 AND p.topic = t.topic AND state = 'ready'
                   AND NOT EXISTS (SELECT FROM outbox.parked h WHERE h.topic = t.topic AND h.holds_topic)
                 ORDER BY p.topic, p.queue, p.position LIMIT (SELECT 10000)) some_ready) waiting;
COMMENT ON VIEW outbox._topic_counts IS 'Internal: published and parked events by topic';

CREATE VIEW outbox.status AS
    SELECT CASE WHEN pg_is_in_recovery() THEN 'standby'
                WHEN EXISTS (SELECT FROM outbox._restored) THEN 'restored'
                WHEN EXISTS (SELECT FROM outbox.pauses) THEN 'paused'
                WHEN relay.state = 'running' AND counts.failed > 0 THEN 'degraded'
                ELSE relay.state END AS state,
           relay.pid,
           backlog.events + counts.pending AS pending, backlog.bytes + counts.pending_bytes AS pending_bytes,
           counts.failed, counts.blocked, counts.published,
           clock_timestamp() - least(backlog.oldest,
               (SELECT created_at FROM outbox.parked WHERE state || '' IN ('ready', 'blocked', 'retrying')
                ORDER BY position LIMIT 1)) AS oldest_pending_age,
           coalesce(relay.config_error, relay.last_error,
               (SELECT last_error FROM outbox.parked WHERE state IN ('retrying', 'failed')
                ORDER BY changed_at DESC LIMIT 1)) AS last_error
    FROM outbox._relay() relay, outbox._backlog() backlog,
         (SELECT coalesce(sum(pending), 0)::bigint AS pending, coalesce(sum(pending_bytes), 0)::bigint AS pending_bytes,
                 coalesce(sum(failed), 0)::bigint AS failed, coalesce(sum(blocked), 0)::bigint AS blocked,
                 coalesce(sum(published), 0)::bigint AS published
          FROM outbox._topic_counts) counts;
COMMENT ON VIEW outbox.status IS 'One row: whether events flow, how many wait, and the last error';

-- The oldest parked event that is pending heads a queue, is retrying, or is next behind a refused one.
CREATE VIEW outbox._topic_backlogs AS
    WITH tallied AS (SELECT * FROM outbox.tallies WHERE tally = (SELECT outbox._tally()))
    SELECT topic, sum(events)::bigint AS events, sum(bytes)::bigint AS bytes, min(oldest) AS oldest
    FROM (SELECT topic, events, bytes, oldest FROM tallied
          UNION ALL
          SELECT topic, 1, size, created_at FROM outbox._unsent_in_ring
          WHERE position > (SELECT coalesce(max(upto), 0) FROM tallied)
          UNION ALL
          SELECT topic, 1, size, created_at FROM outbox.loose
          UNION ALL
          SELECT topic, 0, 0, created_at FROM outbox.parked
          WHERE state || '' IN ('ready', 'blocked', 'retrying') AND position = ANY (ARRAY(
              SELECT position FROM outbox._parked_survey
              UNION ALL
              SELECT unnest(ARRAY[position, (
                  SELECT p.position FROM outbox.parked p
                  WHERE (p.lane, p.position) > (t.lane, t.position) AND p.lane <= t.lane
                  ORDER BY p.lane, p.position LIMIT 1)])
              FROM outbox._in_trouble t))) parts
    GROUP BY topic;
COMMENT ON VIEW outbox._topic_backlogs IS 'Internal: the unsent events that are not parked, and the oldest of all, by topic';

CREATE VIEW outbox.topic_stats WITH (security_barrier) AS
    SELECT topic, coalesce(c.pending, 0) + coalesce(b.events, 0) AS pending,
           coalesce(c.pending_bytes, 0) + coalesce(b.bytes, 0) AS pending_bytes,
           coalesce(c.retrying, 0) AS retrying, coalesce(c.blocked, 0) AS blocked, coalesce(c.failed, 0) AS failed,
           coalesce(c.published, 0) AS published, coalesce(c.published_bytes, 0) AS published_bytes,
           clock_timestamp() - b.oldest AS lag
    FROM outbox._topic_counts c FULL JOIN outbox._topic_backlogs b USING (topic)
    WHERE outbox._matches(topic, (SELECT outbox._allowed('monitor')));
COMMENT ON VIEW outbox.topic_stats IS 'Counts, bytes and lag for each topic';

CREATE FUNCTION outbox.metrics() RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH status AS MATERIALIZED (TABLE outbox.status), topics AS MATERIALIZED (TABLE outbox.topic_stats),
    samples (name, type, help, label, value) AS (
        SELECT 'state_active', 'gauge', '1 for the current state of the relay.', format(',state="%s"', s), (s = state)::integer
        FROM status, unnest('{running,degraded,paused,broker_unavailable,auth_failed,not_configured,restored,standby,stopped}'::text[]) s
        UNION ALL
        SELECT name, type, help, '', value FROM status, LATERAL (VALUES
            ('pending_events', 'gauge', 'Events on their way to Kafka.', pending),
            ('pending_bytes', 'gauge', 'Size of the pending events.', pending_bytes),
            ('failed_events', 'gauge', 'Events that need an operator.', failed),
            ('blocked_events', 'gauge', 'Events that wait behind a refused one.', blocked),
            ('published_events_total', 'counter', 'Events that Kafka acknowledged.', published),
            ('oldest_pending_age_seconds', 'gauge', 'Age of the oldest pending event.',
             coalesce(extract(epoch FROM oldest_pending_age), 0))) m (name, type, help, value)
        UNION ALL
        SELECT name, type, help, format(',topic="%s"', topic), value FROM topics, LATERAL (VALUES
            ('topic_pending_events', 'gauge', 'Events on their way to the topic.', pending),
            ('topic_failed_events', 'gauge', 'Events of the topic that need an operator.', failed),
            ('topic_published_events_total', 'counter', 'Events that the topic acknowledged.', published),
            ('topic_published_bytes_total', 'counter', 'Size of the acknowledged events.', published_bytes),
            ('topic_lag_seconds', 'gauge', 'Age of the oldest pending event of the topic.',
             coalesce(extract(epoch FROM lag), 0))) m (name, type, help, value)
        UNION ALL
        SELECT m.name, type, help, format(',subscription="%s"', s.name), value FROM outbox.subscriptions s, LATERAL (VALUES
            ('subscription_up', 'gauge', '1 while the subscription handles messages.',
             (state IN ('running', 'degraded'))::integer),
            ('subscription_lag_messages', 'gauge', 'Offsets that the subscription has yet to read.', coalesce(lag, 0)),
            ('subscription_failed_messages', 'gauge', 'Messages of the subscription that need an operator.', failed)
        ) m (name, type, help, value)
    )
    SELECT string_agg(family, '' ORDER BY name) FROM (
        SELECT name, format(E'# HELP outbox_%1$s %2$s\n# TYPE outbox_%1$s %3$s\n', name, help, type)
               || string_agg(format(E'outbox_%s{database="%s"%s} %s\n', name, database, label, value), '' ORDER BY label)
               AS family
        FROM samples,
             replace(replace(replace(current_database(), E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n') database
        GROUP BY name, type, help) families
$$;
COMMENT ON FUNCTION outbox.metrics IS 'The status and topic statistics in Prometheus''s text format';

CREATE FUNCTION outbox._check(answered boolean, patterns text[])
    RETURNS TABLE (name text, ok boolean, detail text, fix text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH facts AS (
        SELECT r.*, s.state AS overall, s.failed, pg_is_in_recovery() AS standby,
               (SELECT string_agg(DISTINCT topic || ': ' || last_error, '; ') FROM outbox.parked
                WHERE holds_topic AND state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)) AS held,
               (SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'async') AS asynchronous,
               (SELECT count(*) FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum')) AS synchronous,
               current_setting('synchronous_standby_names') <> '' AS wants_standby
        FROM outbox._relay() r, outbox.status s
    )
    SELECT name, problem IS NULL AND NOT unknown,
           coalesce(problem, CASE WHEN unknown THEN 'not checked, because of the failure above' END),
           CASE WHEN problem IS NOT NULL THEN fix END
    FROM facts, LATERAL (SELECT answered AND state IN ('running', 'broker_unavailable', 'auth_failed') AS tried) t,
    LATERAL (VALUES
        (1, 'preload', false, CASE WHEN NOT preloaded THEN 'outbox is not preloaded' END,
         'Add outbox to shared_preload_libraries and restart the server.'),
        (2, 'worker', NOT preloaded,
         CASE WHEN standby THEN 'this server is a standby' WHEN preloaded AND NOT answered
              THEN 'no relay answered' END,
         CASE WHEN standby THEN 'Nothing: the primary publishes, and this server does once it is promoted.'
              ELSE 'Raise max_worker_processes, or see the server log. A template database gets no relay.' END),
        (3, 'configuration', NOT answered, CASE WHEN preloaded THEN config_error END,
         'Set outbox.bootstrap_servers in postgresql.conf, not with SET, or mend outbox.kafka_config_file, then run SELECT pg_reload_conf().'),
        (4, 'brokers', NOT tried, CASE WHEN state = 'broker_unavailable' THEN last_error END,
         'Check outbox.bootstrap_servers, security.protocol, and that the advertised listeners are reachable from this server.'),
        (5, 'login', NOT tried OR state = 'broker_unavailable', CASE WHEN state = 'auth_failed' THEN last_error END,
         'Mend the credentials or certificates in outbox.kafka_config_file, then run SELECT pg_reload_conf().'),
        (6, 'topics', false, held,
         'Create the topic, allow writing to it, or restore the schema registry; or use outbox.retry(id, topic => ...).'),
        (7, 'partitions', false,
         CASE WHEN stalled_partitions > 0 THEN format('%s partitions take no writes', stalled_partitions) END,
         'Restore their leaders and in-sync replicas. The server log names them.'),
        (8, 'failed events', false, CASE WHEN failed > 0 THEN format('%s events have failed', failed) END,
         'See outbox.failed_events, then run outbox.retry() or outbox.discard().'),
        (9, 'publishing', false,
         CASE overall WHEN 'paused' THEN 'publishing is paused'
                      WHEN 'restored' THEN 'this database holds events from another one'
                      WHEN 'stopped' THEN last_error END,
         CASE overall WHEN 'stopped' THEN 'Stop the copy that is not to publish, then run SELECT pg_reload_conf().'
                      ELSE 'Run SELECT outbox.resume(), if this database is to publish them.' END),
        (10, 'replication', false,
         CASE WHEN standby THEN NULL
              WHEN wants_standby AND synchronous = 0 THEN 'no synchronous standby is connected, so nothing is sent'
              WHEN NOT wants_standby AND asynchronous > 0
              THEN 'a failover to an asynchronous standby can drop commits whose events are in Kafka' END,
         CASE WHEN wants_standby THEN 'Start a standby that synchronous_standby_names lists.'
              ELSE 'List the standby in synchronous_standby_names.' END),
        (11, 'durability', false,
         CASE WHEN NOT current_setting('fsync')::boolean THEN 'a power cut can drop commits whose events are in Kafka' END,
         'Set fsync = on.')
    ) c (n, name, unknown, problem, fix)
    ORDER BY n
$$;
COMMENT ON FUNCTION outbox._check IS 'Internal: the rows of outbox.check()';

CREATE FUNCTION outbox."check"() RETURNS TABLE (name text, ok boolean, detail text, fix text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_check';
COMMENT ON FUNCTION outbox."check" IS 'One row for each thing that can be wrong, with its fix';
-- The server only logs a mistyped setting, and goes on with the default.

CREATE VIEW outbox._check_settings AS
    WITH written (name, place, refused) AS (
        SELECT name, format('%s, line %s', regexp_replace(sourcefile, '.*/', ''), sourceline), error IS NOT NULL
        FROM pg_file_settings
        UNION ALL
        SELECT split_part(item, '=', 1), 'ALTER DATABASE', false
        FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) item
        WHERE datname = current_database() AND setrole = 0
    ), wrong AS (
        SELECT string_agg(format(CASE WHEN s.name IS NULL THEN '%s (%s) is no setting' ELSE '%s (%s) has an invalid value' END,
                                 w.name, place), '; ' ORDER BY w.name, place) AS detail
        FROM written w LEFT JOIN pg_settings s ON s.name = lower(w.name)
        WHERE w.name ILIKE 'outbox.%' AND (s.name IS NULL OR refused)
    )
    SELECT 'settings'::text AS name, detail IS NULL AS ok, detail,
           CASE WHEN detail IS NOT NULL
                THEN 'Correct it, then run SELECT pg_reload_conf(). pg_settings lists the names and their values.' END AS fix
    FROM wrong;
COMMENT ON VIEW outbox._check_settings IS 'Internal: the row of outbox.check() on mistyped settings';
-- Claims.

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

CREATE FUNCTION outbox.claim(message_id text, handler text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim';
COMMENT ON FUNCTION outbox.claim IS 'True once for each message and handler; rolls back with the transaction';

CREATE FUNCTION outbox.claim_version(aggregate text, version bigint, handler text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim_version';
COMMENT ON FUNCTION outbox.claim_version IS 'True if this version of the aggregate is newer than any that the handler has seen';

-- An index on claimed_at would cost every claim more than eight sweeps in each retention do.
CREATE FUNCTION outbox._expire_claims() RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_tidscan = on SET enable_seqscan = off
    SET timezone = 'UTC' AS $$
DECLARE
    most_pages constant integer := 64;
    most_claims constant integer := 1000;
    retention interval := current_setting('outbox.inbox_retention');
    pages bigint := pg_relation_size('outbox.claims') / current_setting('block_size')::integer;
    began timestamptz;
    page bigint;
    start tid;
    stop tid;
    expired tid[];
BEGIN
    SELECT began_at, next_page INTO began, page FROM outbox.sweep;
    IF page IS NULL THEN
        IF pages = 0 OR began BETWEEN now() - retention / 8 AND now() THEN
            RETURN false;
        END IF;
        began := now();
        page := 0;
    END IF;
    start := format('(%s,0)', page);
    page := page + most_pages;
    stop := format('(%s,0)', page);
    expired := ARRAY(SELECT ctid FROM outbox.claims WHERE ctid >= start AND ctid < stop AND claimed_at < now() - retention
                     LIMIT most_claims FOR UPDATE SKIP LOCKED);
    DELETE FROM outbox.claims WHERE ctid = ANY (expired);
    IF cardinality(expired) = most_claims THEN
        page := (expired[most_claims]::text::point)[0];
    ELSIF page >= pages THEN
        page := NULL;
    END IF;
    INSERT INTO outbox.sweep VALUES (true, began, page)
    ON CONFLICT (only_row) DO UPDATE SET (began_at, next_page) = (began, page);
    RETURN page IS NOT NULL;
END $$;
COMMENT ON FUNCTION outbox._expire_claims IS 'Internal: deletes the expired claims of a few pages; true while a sweep goes on';
-- The tables of subscriptions, and what the consumer runs.

-- bgworker/consumer/arrival.h lists these attributes in the same order.
CREATE TYPE outbox.message AS (
    id text, topic text, partition integer, "offset" bigint, key text, event_type text,
    payload jsonb, payload_bytes bytea, headers jsonb, correlation_id text, created_at timestamptz);
COMMENT ON TYPE outbox.message IS 'What a subscription''s handler takes';

CREATE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE ON outbox.subscribers
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
ALTER TABLE outbox.subscribers ENABLE ALWAYS TRIGGER announce;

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

CREATE VIEW outbox._handlers AS
    SELECT p.oid, n.nspname AS handler_schema, p.proname AS handler_name, p.pronamespace, p.proowner,
           p.proargtypes[0] <> 'outbox.message'::regtype AS takes_array
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE p.pronargs = 1 AND p.proargtypes[0] IN ('outbox.message'::regtype, 'outbox.message[]'::regtype)
      AND p.provariadic = 0 AND p.prokind = 'f' AND NOT p.proretset
      AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype, 'internal'::regtype);
COMMENT ON VIEW outbox._handlers IS 'Internal: the functions that can be handlers';

CREATE VIEW outbox._subscribers AS
    SELECT s.*, h.oid AS handler, format('outbox-%s-%s', current_database(), name) AS consumer_group,
           CASE WHEN h.oid IS NULL THEN
                    format('function %I.%I(outbox.message%s) does not exist', s.handler_schema, s.handler_name,
                           CASE WHEN takes_array THEN '[]' END)
                WHEN NOT EXISTS (SELECT FROM pg_authid r WHERE r.oid = h.proowner
                                 AND (r.rolsuper OR r.rolname = handler_owner OR r.oid = owner::oid)) THEN
                    format('its handler now belongs to role %s; subscribe again to trust it', h.proowner::regrole)
                WHEN (has_function_privilege(owner::oid, h.oid, 'EXECUTE')
                      AND has_schema_privilege(owner::oid, h.pronamespace, 'USAGE')) IS NOT TRUE THEN
                    format('role %s may not execute its handler', owner)
                WHEN NOT EXISTS (SELECT FROM pg_authid r WHERE r.oid = owner::oid AND r.rolsuper) AND EXISTS (
                    SELECT FROM unnest(s.topics) topic WHERE NOT EXISTS (
                        SELECT FROM outbox.access a
                        WHERE level IN ('consume', 'operate') AND pg_has_role(owner::oid, a.role::oid, 'USAGE')
                          AND outbox._matches(topic, a.topics))) THEN
                    format('role %s may not consume all of its topics', owner)
           END AS problem
    FROM outbox.subscribers s LEFT JOIN outbox._handlers h USING (handler_schema, handler_name, takes_array);
COMMENT ON VIEW outbox._subscribers IS 'Internal: each subscription with its handler, or why that cannot run';

-- A parallel restore can load a subscription before the cursors that mark the copy, hence the origin.
CREATE VIEW outbox._to_serve AS
    SELECT name, changed_at, owner, search_path, ceil(1000 * extract(epoch FROM timeout))::integer AS timeout, avro,
           consumer_group, topics,
           (SELECT ceil(1000 * extract(epoch FROM min(next_attempt_at) - clock_timestamp()))::bigint
            FROM outbox.held WHERE subscription = name) AS held_due_in
    FROM outbox._subscribers
    WHERE NOT paused AND origin IN (SELECT origin FROM outbox.cursors)
      AND NOT EXISTS (SELECT FROM outbox.cursors WHERE adopted_by <> outbox._origin());
COMMENT ON VIEW outbox._to_serve IS 'Internal: the subscriptions that a consumer is to serve now';

CREATE FUNCTION outbox._begin_batch(of_name text, as_of timestamptz) RETURNS TABLE (handler oid, any_held boolean)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM FROM outbox.subscribers WHERE name = of_name AND changed_at = as_of FOR NO KEY UPDATE SKIP LOCKED;
    IF FOUND THEN
        RETURN QUERY
            SELECT CASE WHEN s.problem IS NULL THEN s.handler END,
                   (SELECT max(position) FROM outbox.held WHERE subscription = of_name) IS NOT NULL
            FROM outbox._subscribers s WHERE s.name = of_name;
    END IF;
END $$;
COMMENT ON FUNCTION outbox._begin_batch IS 'Internal: locks a subscription, unless it has changed or is changing';

CREATE FUNCTION outbox._save_offsets(
    of_name text, of_topics text[], partitions integer[], next_offsets bigint[], end_offsets bigint[], errors text[])
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO outbox.offsets
    SELECT s.name, o.* FROM outbox.subscribers s, unnest(of_topics, partitions, next_offsets, end_offsets, errors) o
    WHERE s.name = of_name
    ON CONFLICT ON CONSTRAINT offsets_pkey DO UPDATE
        SET (next_offset, end_offset, error) = (excluded.next_offset, excluded.end_offset, excluded.error);
END $$;
COMMENT ON FUNCTION outbox._save_offsets IS 'Internal: records how far a subscription has come';

-- The table of held messages grows and empties faster than its statistics follow. The setting, and a range
-- where an equality would do, keep the planner to the lane index.
CREATE FUNCTION outbox._held_among(of_name text, lanes bigint[]) RETURNS SETOF integer
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT l.n::integer FROM unnest(lanes) WITH ORDINALITY l (lane, n)
    WHERE (SELECT h.lane FROM outbox.held h WHERE subscription = of_name AND h.lane BETWEEN l.lane AND l.lane
           ORDER BY h.lane LIMIT 1) IS NOT NULL
$$;
COMMENT ON FUNCTION outbox._held_among IS 'Internal: numbers the lanes that have a held message';

-- A first row that has not failed brings its lane along. A batch stops at about 8 MB.
CREATE FUNCTION outbox._due_held(of_name text, most integer)
    RETURNS TABLE ("position" bigint, discarded boolean, topic text, partition integer, "offset" bigint,
                   created_at timestamptz, record_key bytea, record_value bytea, record_headers bytea[])
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    WITH heads AS MATERIALIZED (
        SELECT position, lane, state, size FROM outbox.held WHERE subscription = of_name AND next_attempt_at <= now()
        ORDER BY next_attempt_at LIMIT most FOR UPDATE SKIP LOCKED
    ), due AS (
        SELECT l.position, l.size FROM heads head,
        LATERAL (SELECT head.position, head.size
                 UNION ALL
                 (SELECT h.position, h.size FROM outbox.held h
                  WHERE head.state = 'blocked' AND subscription = of_name AND h.lane BETWEEN head.lane AND head.lane
                  ORDER BY h.lane, h.position OFFSET 1 LIMIT most / (SELECT count(*) FROM heads))) l
    )
    SELECT h.position, state = 'discarded', (message).topic, (message).partition, (message)."offset",
           (message).created_at, record_key, coalesce(record_value, (message).payload_bytes), record_headers
    FROM (SELECT position, sum(size) OVER (ORDER BY position) - size AS bytes_before FROM due) d,
    LATERAL (SELECT * FROM outbox.held WHERE subscription = of_name AND position = d.position OFFSET 0) h
    WHERE bytes_before < 8000000 ORDER BY d.position
$$;
COMMENT ON FUNCTION outbox._due_held IS 'Internal: the held messages whose turn has come, in order';

CREATE FUNCTION outbox._release_held(of_name text, positions bigint[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    lanes bigint[];
BEGIN
    WITH gone AS (DELETE FROM outbox.held WHERE subscription = of_name AND position = ANY (positions) RETURNING lane)
    SELECT array_agg(DISTINCT lane) INTO lanes FROM gone;
    UPDATE outbox.held SET next_attempt_at = now()
    WHERE subscription = of_name AND state = 'blocked' AND position = ANY (ARRAY(
        SELECT (SELECT h.position FROM outbox.held h WHERE subscription = of_name AND h.lane BETWEEN l.lane AND l.lane
                ORDER BY h.lane, h.position LIMIT 1)
        FROM unnest(lanes) l (lane)));
END $$;
COMMENT ON FUNCTION outbox._release_held IS 'Internal: removes held messages, and makes the next of each lane due';

-- bgworker/consumer/held.c lists these attributes in the same order.
CREATE TYPE outbox._holding AS (
    "position" bigint, lane bigint, message outbox.message, key bytea, value bytea, headers bytea[], code text, error text);
COMMENT ON TYPE outbox._holding IS 'Internal: a message to hold, with its position if it is held already, and any error';

CREATE FUNCTION outbox._hold(of_name text, holdings outbox._holding[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    last_position bigint := coalesce((SELECT max(position) FROM outbox.held WHERE subscription = of_name), 0);
    most_attempts integer;
    failure record;
BEGIN
    SELECT coalesce(max_attempts, current_setting('outbox.max_attempts')::integer) INTO most_attempts
    FROM outbox.subscribers WHERE name = of_name;
    IF NOT FOUND THEN
        RETURN; -- its handler has unsubscribed
    END IF;
    FOR failure IN
        WITH stored AS (
            INSERT INTO outbox.held AS h
            SELECT of_name, coalesce(a.position, last_position + ordinality), lane,
                   CASE WHEN code IS NULL THEN 'blocked' WHEN spent < most_attempts THEN 'retrying' ELSE 'failed' END, spent,
                   CASE WHEN code IS NOT NULL AND spent < most_attempts THEN clock_timestamp() + outbox._backoff(spent) END,
                   now(), code, error, pg_column_size(message), message, key, nullif(value, (message).payload_bytes), headers
            FROM unnest(holdings) WITH ORDINALITY a,
            LATERAL (SELECT CASE WHEN a.position IS NULL THEN num_nonnulls(code) ELSE
                (SELECT attempts + 1 FROM outbox.held WHERE subscription = of_name AND position = a.position) END
                OFFSET 0) counted (spent)
            WHERE spent IS NOT NULL
            ON CONFLICT ON CONSTRAINT held_pkey DO UPDATE
            -- The message too, since its schema may be known only now.
            SET (state, attempts, next_attempt_at, changed_at, error_code, last_error, message, record_value)
              = (excluded.state, excluded.attempts, excluded.next_attempt_at, now(), excluded.error_code,
                 excluded.last_error, excluded.message, excluded.record_value)
            WHERE h.state <> 'discarded'
            RETURNING error_code, CASE WHEN state = 'failed' THEN
                format('offset %s of partition %s of topic %s', (message)."offset", (message).partition, (message).topic)
                END AS place)
        SELECT * FROM stored WHERE place IS NOT NULL
    LOOP
        RAISE WARNING 'outbox subscription % has failed on % with SQLSTATE %', of_name, failure.place, failure.error_code
            USING HINT = 'See outbox.inbox_failures.';
    END LOOP;
END $$;
COMMENT ON FUNCTION outbox._hold IS 'Internal: keeps messages behind their lanes, or spends an attempt on their errors';
-- Watching and managing subscriptions.

CREATE FUNCTION outbox._covers(patterns text[], topics text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(outbox._matches(topic, patterns)) FROM unnest(topics) topic
$$;
COMMENT ON FUNCTION outbox._covers IS 'Internal: whether the patterns cover all of the topics';

CREATE VIEW outbox._visible_subscribers WITH (security_barrier) AS
    SELECT *, pg_has_role(owner::oid, 'USAGE') OR outbox._covers((SELECT outbox._allowed('operate')), topics) AS readable
    FROM outbox._subscribers
    WHERE pg_has_role(owner::oid, 'USAGE') OR outbox._covers((SELECT outbox._allowed('monitor')), topics);
COMMENT ON VIEW outbox._visible_subscribers IS 'Internal: the subscriptions that the caller may see';

CREATE VIEW outbox.subscriptions AS
    SELECT name,
           CASE WHEN pg_is_in_recovery() THEN 'standby'
                WHEN EXISTS (SELECT FROM outbox._restored) THEN 'restored'
                WHEN paused THEN 'paused'
                WHEN problem IS NOT NULL THEN 'error'
                WHEN consumer.state <> 'running' THEN consumer.state
                WHEN coalesce(o.error, consumer.last_error) IS NOT NULL THEN 'error'
                WHEN o.topics_found < cardinality(topics) OR o.unread > 0 THEN 'starting'
                WHEN h.failed > 0 THEN 'degraded'
                ELSE 'running' END AS state,
           topics, format('%I.%I', handler_schema, handler_name) AS handler, owner, consumer.pid, consumer_group,
           o.lag, h.retrying, h.failed, h.blocked,
           coalesce(problem, consumer.config_error, consumer.last_error, o.error) AS last_error,
           timeout, max_attempts, avro
    FROM outbox._visible_subscribers s, outbox._relay(of_consumer => true) consumer,
    LATERAL (SELECT (sum(greatest(end_offset - greatest(next_offset, 0), 0)) FILTER (WHERE end_offset >= 0))::bigint AS lag,
                    count(DISTINCT topic) FILTER (WHERE partition >= 0) AS topics_found,
                    count(*) FILTER (WHERE partition >= 0 AND next_offset < 0) AS unread,
                    string_agg(concat_ws(': ', nullif(topic, '') || coalesce(' partition ' || nullif(partition, -1), ''), error),
                               '; ' ORDER BY topic, partition) FILTER (WHERE error <> '') AS error
             FROM outbox.offsets WHERE subscription = name AND (topic = ANY (topics) OR topic = '')) o,
    LATERAL (SELECT count(*) FILTER (WHERE state = 'retrying') AS retrying, count(*) FILTER (WHERE state = 'failed') AS failed,
                    count(*) FILTER (WHERE state = 'blocked') AS blocked
             FROM outbox.held WHERE subscription = name) h;
COMMENT ON VIEW outbox.subscriptions IS 'Each subscription with its state and lag';

-- A handler's error can quote the payload, so it is hidden with that.
CREATE VIEW outbox.inbox_failures WITH (security_barrier) AS
    SELECT subscription, (message).id, state AS status, (message).topic, (message).partition, (message)."offset",
           (shown).key, (message).event_type, (shown).payload, (shown).payload_bytes, (shown).headers,
           (message).correlation_id, (message).created_at, attempts, error_code,
           CASE WHEN readable THEN last_error END AS last_error, next_attempt_at, h.changed_at AS failed_at,
           (SELECT count(*) FROM outbox.held b
            WHERE b.subscription = h.subscription AND b.lane = h.lane AND b.position > h.position) AS blocked_count
    FROM outbox.held h JOIN outbox._visible_subscribers s ON s.name = h.subscription,
    LATERAL (SELECT CASE WHEN readable THEN message END AS shown) rights
    WHERE state IN ('retrying', 'failed');
COMMENT ON VIEW outbox.inbox_failures IS 'Messages whose handler raised an error, and how many wait behind each';

CREATE FUNCTION outbox._subscribe(
    new_name text, new_topics text[], handler regproc, new_timeout interval, new_max_attempts integer,
    new_avro boolean, new_paused boolean, caller oid, callers_path text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    h outbox._handlers := (SELECT candidate FROM outbox._handlers candidate WHERE oid = handler);
BEGIN
    IF new_name COLLATE "C" !~ '^[A-Za-z0-9._-]{1,100}$' THEN
        RAISE invalid_name USING MESSAGE = 'a subscription''s name must be 1 to 100 of A-Z a-z 0-9 . _ -';
    ELSIF num_nulls(new_timeout, new_avro, new_paused) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'timeout, avro and paused must not be NULL';
    ELSIF extract(epoch FROM new_timeout) NOT BETWEEN 0.001 AND 86400 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'timeout must be between a millisecond and a day';
    ELSIF new_max_attempts < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_attempts must be at least 1';
    ELSIF h.oid IS NULL OR h.pronamespace = pg_my_temp_schema() OR pg_is_other_temp_schema(h.pronamespace) THEN
        RAISE invalid_function_definition USING MESSAGE = format('%s cannot be a handler', handler),
            DETAIL = 'A handler is a function that takes one outbox.message or an array of them, returns no set, and is not temporary.';
    END IF;
    -- A dump leaves out the subscriptions of dropped roles, but not their rows.
    DELETE FROM outbox.offsets WHERE subscription = new_name AND subscription NOT IN (SELECT name FROM outbox.subscribers);
    DELETE FROM outbox.held WHERE subscription = new_name AND subscription NOT IN (SELECT name FROM outbox.subscribers);
    INSERT INTO outbox.subscribers AS s
    VALUES (new_name, ARRAY(SELECT DISTINCT unnest(new_topics) ORDER BY 1), h.handler_schema, h.handler_name, caller,
            callers_path, new_timeout, new_max_attempts, new_avro, new_paused, outbox._origin(), clock_timestamp(),
            pg_get_userbyid(h.proowner), h.takes_array)
    ON CONFLICT (name) DO UPDATE
        SET (topics, handler_schema, handler_name, owner, search_path, timeout, max_attempts, avro, paused, changed_at,
             handler_owner, takes_array)
          = (excluded.topics, h.handler_schema, h.handler_name, caller, callers_path, new_timeout, new_max_attempts,
             new_avro, new_paused, excluded.changed_at, excluded.handler_owner, h.takes_array)
        WHERE s.owner::oid = caller;
    IF NOT FOUND THEN
        -- Even for a superuser, with whose rights that role's handler would then run.
        RAISE duplicate_object USING MESSAGE = format('subscription "%s" belongs to another role', new_name),
            HINT = 'Choose another name, or change it after SET ROLE.';
    ELSIF EXISTS (SELECT FROM outbox.held WHERE subscription = new_name AND (message).topic <> ALL (new_topics)) THEN
        -- Rights to its messages follow a subscription's topics.
        RAISE object_in_use USING MESSAGE = format('subscription "%s" has failed messages of another topic', new_name),
            HINT = 'Run outbox.inbox_retry() or outbox.inbox_discard() first.';
    ELSIF (SELECT problem FROM outbox._subscribers WHERE name = new_name) IS NOT NULL THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for function %s', handler);
    END IF;
END $$;
COMMENT ON FUNCTION outbox._subscribe IS 'Internal: the work of outbox.subscribe()';

CREATE FUNCTION outbox._require_subscription(of_name text, caller oid, operable text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM outbox.subscribers WHERE name = of_name
                   AND (pg_has_role(caller, owner::oid, 'USAGE') OR outbox._covers(operable, topics))) THEN
        RAISE undefined_object USING MESSAGE = format('subscription %s does not exist', to_json(of_name)),
            DETAIL = 'Or it is another role''s, and you do not operate all of its topics.';
    END IF;
END $$;
COMMENT ON FUNCTION outbox._require_subscription IS 'Internal: checks that the caller may manage a subscription';

CREATE FUNCTION outbox._unsubscribe(of_name text) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM outbox.subscribers WHERE name = of_name;
    DELETE FROM outbox.offsets WHERE subscription = of_name;
    DELETE FROM outbox.held WHERE subscription = of_name;
$$;
COMMENT ON FUNCTION outbox._unsubscribe IS 'Internal: the work of outbox.unsubscribe()';

CREATE FUNCTION outbox._seek(of_name text, of_topic text, of_partition integer, new_offset bigint) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF of_partition < 0 OR new_offset < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'partition and offset must not be negative';
    END IF;
    UPDATE outbox.subscribers SET changed_at = clock_timestamp() WHERE name = of_name AND of_topic = ANY (topics);
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('subscription "%s" does not read topic %s', of_name, to_json(of_topic));
    END IF;
    PERFORM outbox._save_offsets(of_name, ARRAY[of_topic], ARRAY[of_partition], ARRAY[coalesce(new_offset, -1)], '{-1}', '{""}');
END $$;
COMMENT ON FUNCTION outbox._seek IS 'Internal: the work of outbox.seek()';

CREATE FUNCTION outbox._mark_held(of_name text, only_id text, new_state text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
    SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    marked bigint;
BEGIN
    UPDATE outbox.held SET state = new_state, attempts = 0, next_attempt_at = now()
    WHERE subscription = of_name AND state IN ('retrying', 'failed')
      AND (only_id IS NULL OR hashtext((message).id) = hashtext(only_id) AND (message).id = only_id);
    GET DIAGNOSTICS marked = ROW_COUNT;
    RETURN marked;
END $$;
COMMENT ON FUNCTION outbox._mark_held IS 'Internal: the work of outbox.inbox_retry() and outbox.inbox_discard()';

-- The lock waits for a batch that has read these rows. They are left for the consumer to release, since a
-- message that this transaction cannot see may wait behind them.
CREATE FUNCTION outbox._erase_held(of_topic text, of_key text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_bytes bytea[] := ARRAY[convert_to(of_key, 'UTF8'), decode(substring(of_key, '^\\x((?:[0-9a-f]{2})+)$'), 'hex')];
    erased bigint;
BEGIN
    PERFORM FROM outbox.subscribers WHERE of_topic = ANY (topics) AND name IN (
        SELECT subscription FROM outbox.held WHERE record_key = ANY (key_bytes))
    ORDER BY name FOR NO KEY UPDATE;
    UPDATE outbox.held
    SET state = 'discarded', next_attempt_at = now(), error_code = NULL, last_error = NULL, size = 0,
        message = (NULL, of_topic, (message).partition, (message)."offset", NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        record_key = NULL, record_value = NULL, record_headers = '{}'
    WHERE record_key = ANY (key_bytes) AND (message).topic = of_topic
      AND coalesce((message).key = of_key, true); -- NULL if the record could not be read
    GET DIAGNOSTICS erased = ROW_COUNT;
    RETURN erased;
END $$;
COMMENT ON FUNCTION outbox._erase_held IS 'Internal: blanks and gives up the held messages of a key, for outbox.erase()';

CREATE FUNCTION outbox.subscribe(
    name text, topics text[], handler regproc, timeout interval DEFAULT '30s', max_attempts integer DEFAULT NULL,
    avro boolean DEFAULT true, paused boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_subscribe';
COMMENT ON FUNCTION outbox.subscribe IS 'Has a function called once for each message of these topics, with the caller''s rights';

CREATE FUNCTION outbox.unsubscribe(name text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_unsubscribe';
COMMENT ON FUNCTION outbox.unsubscribe IS 'Ends a subscription, and drops its offsets and failures';

CREATE FUNCTION outbox.seek(subscription text, topic text, partition integer, "offset" bigint DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_seek';
COMMENT ON FUNCTION outbox.seek IS 'Has a subscription go on at this offset, or at the earliest that Kafka has';

CREATE FUNCTION outbox.inbox_retry(subscription text, id text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_inbox_retry';
COMMENT ON FUNCTION outbox.inbox_retry IS 'Gives a subscription''s failures, or one, a new round of attempts, and counts them';

CREATE FUNCTION outbox.inbox_discard(subscription text, id text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_inbox_discard';
COMMENT ON FUNCTION outbox.inbox_discard IS 'Gives up a message whose handler failed, which lets its key go on, and counts it';
-- Operating.
-- Each public function checks the caller's rights in C, then runs its internal twin as the owner.
-- Parked events are only marked here: the relay alone moves them, and frees their lanes.

CREATE FUNCTION outbox._emit_again(event outbox.log, topic text, value bytea, format "char", replayed boolean)
    RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_emit_again';
COMMENT ON FUNCTION outbox._emit_again IS 'Internal: emits a copy of a stored event';

CREATE FUNCTION outbox._with_value(event outbox.log, value bytea, format "char") RETURNS outbox.log
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'outbox_with_value';
COMMENT ON FUNCTION outbox._with_value IS 'Internal: a stored event with another value, encoded and checked';

CREATE FUNCTION outbox._remove(positions bigint[], new_state text, reason text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    removed bigint;
BEGIN
    FOR attempt IN 1..100 LOOP
        BEGIN
            IF new_state = 'erased' THEN
                WITH deleted AS (
                    DELETE FROM outbox.log WHERE position = ANY (positions) AND segment <> -2 RETURNING 1
                ), blanked AS (
                    UPDATE outbox.log
                    SET state = 'erased', revision = revision + 1, next_attempt_at = NULL, holds_topic = false,
                        key = NULL, value = NULL, headers = NULL, event_type = NULL, correlation_id = NULL,
                        traceparent = NULL, source_id = NULL
                    WHERE position = ANY (positions) AND segment = -2 AND state <> 'erased' RETURNING 1
                )
                SELECT (SELECT count(*) FROM deleted) + (SELECT count(*) FROM blanked) INTO removed;
            ELSE
                UPDATE outbox.log
                SET state = 'discarded', revision = coalesce(revision, 0) + 1, changed_at = now(),
                    segment = CASE WHEN segment = -2 THEN segment ELSE outbox._open_segment() END,
                    last_error = coalesce(reason, last_error), next_attempt_at = NULL, holds_topic = false
                WHERE position = ANY (positions) AND (state IS NULL OR state NOT IN ('published', 'discarded', 'erased'));
                GET DIAGNOSTICS removed = ROW_COUNT;
            END IF;
            RETURN removed;
        EXCEPTION WHEN serialization_failure THEN
            -- The relay moved a row to another partition meanwhile.
            IF attempt = 100 OR current_setting('transaction_isolation') <> 'read committed' THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    RETURN removed;
END $$;
COMMENT ON FUNCTION outbox._remove IS 'Internal: discards or erases the events at these positions';

CREATE FUNCTION outbox._refuse_id(patterns text[], event_id uuid, action text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_status text := (SELECT status FROM outbox._described
                          WHERE id = event_id AND outbox._matches(topic, patterns) ORDER BY position DESC LIMIT 1);
BEGIN
    IF found_status IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('event %s does not exist', event_id),
            DETAIL = 'It was never committed, has expired, or is on a topic to which you have no access.';
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('cannot %s event %s, which is %s', action, event_id, found_status),
        HINT = 'outbox.failed_events lists the events that need an operator; outbox.replay() sends published ones again.';
END $$;
COMMENT ON FUNCTION outbox._refuse_id IS 'Internal: says why an operation does not apply to an event';

CREATE FUNCTION outbox._retry_all(patterns text[], only_topic text, only_id uuid) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH retried AS (
        UPDATE outbox.parked
        SET state = CASE WHEN holds_topic THEN 'retrying' ELSE 'ready' END,
            next_attempt_at = CASE WHEN holds_topic THEN now() END,
            attempts = 0, queue = -1, revision = revision + 1, changed_at = now()
        WHERE state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)
          AND topic = coalesce(only_topic, topic) AND id = coalesce(only_id, id)
        RETURNING 1
    )
    SELECT count(*) FROM retried
$$;
COMMENT ON FUNCTION outbox._retry_all IS 'Internal: gives refused events a new round of attempts';

CREATE FUNCTION outbox._retry(patterns text[], event_id uuid, new_value bytea, new_format "char", new_topic text)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event outbox.log;
    corrected outbox.log;
    mended boolean := false;
BEGIN
    FOR event IN SELECT * FROM outbox.parked
                 WHERE id = event_id AND state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)
                 ORDER BY position FOR UPDATE
    LOOP
        mended := true;
        IF new_topic <> event.topic THEN
            -- It takes its place in the other topic's lane as of this commit.
            PERFORM outbox._emit_again(event, new_topic, new_value, new_format, false),
                    outbox._remove(ARRAY[event.position], 'erased', NULL);
        ELSIF new_value IS NOT NULL THEN
            corrected := outbox._with_value(event, new_value, new_format);
            UPDATE outbox.parked
            SET (value, format, avro_schema, size)
              = (corrected.value, corrected.format, corrected.avro_schema, corrected.size)
            WHERE position = event.position;
            -- Under a key of its own, so that the relay never waits for this transaction.
            PERFORM outbox._add_to_totals(~ outbox._origin(), ARRAY[event.topic],
                                          set_aside_bytes => ARRAY[corrected.size - event.size]);
        END IF;
    END LOOP;
    PERFORM outbox._refuse_id(patterns, event_id, 'retry') WHERE NOT mended;
    PERFORM outbox._retry_all(patterns, NULL, event_id);
END $$;
COMMENT ON FUNCTION outbox._retry IS 'Internal: the work of outbox.retry()';

CREATE FUNCTION outbox._discard(patterns text[], event_id uuid, reason text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A refused event is found by index; any other needs a scan of the backlog.
    positions bigint[] := coalesce(
        (SELECT array_agg(position) FROM outbox.parked
         WHERE id = event_id AND state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)),
        (SELECT array_agg(position) FROM outbox._unsent WHERE id = event_id AND outbox._matches(topic, patterns)));
BEGIN
    IF outbox._remove(positions, 'discarded', reason) = 0 THEN
        PERFORM outbox._refuse_id(patterns, event_id, 'discard');
    END IF;
END $$;
COMMENT ON FUNCTION outbox._discard IS 'Internal: the work of outbox.discard()';

CREATE FUNCTION outbox._discard_all(only_topic text, pending_too boolean) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._remove(CASE WHEN pending_too
        THEN ARRAY(SELECT position FROM outbox._unsent WHERE topic = only_topic)
        ELSE ARRAY(SELECT position FROM outbox.parked WHERE topic = only_topic AND state = 'failed') END,
        'discarded', NULL)
$$;
COMMENT ON FUNCTION outbox._discard_all IS 'Internal: the work of outbox.discard_all()';

CREATE FUNCTION outbox._erase(only_topic text, only_key text) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._remove(ARRAY(SELECT position FROM outbox.log WHERE topic = only_topic AND key = only_key),
                          'erased', NULL)
           + outbox._erase_held(only_topic, only_key)
$$;
COMMENT ON FUNCTION outbox._erase IS 'Internal: the work of outbox.erase()';

CREATE FUNCTION outbox._replay(only_topic text, since timestamptz, until timestamptz, only_key text) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(outbox._emit_again(event, NULL, NULL, NULL, true)) FROM (
        SELECT l AS event FROM outbox.log l
        WHERE segment >= 0 AND topic = only_topic AND created_at BETWEEN since AND until
          AND (only_key IS NULL OR key = only_key) AND replayed IS NULL
          AND (state = 'published' OR state IS NULL
               AND position <= (SELECT c.position FROM outbox.cursors c WHERE c.origin = l.origin))
        ORDER BY position) published
$$;
COMMENT ON FUNCTION outbox._replay IS 'Internal: the work of outbox.replay()';

-- Others lock these tables in other orders. Letting go and trying again keeps clear of deadlocks,
-- and emitters do not queue for long behind a reset that itself waits for pg_dump.
CREATE FUNCTION outbox._reset() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms' AS $$
BEGIN
    LOOP
        BEGIN
            LOCK ONLY outbox.log, outbox.parked, outbox.loose; -- the order in which most others come
            TRUNCATE outbox.log, outbox.marks, outbox.topic_totals;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.05);
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION outbox._reset IS 'Internal: the work of outbox.reset()';

CREATE FUNCTION outbox._configure_topic(
    new_pattern text, new_envelope text, new_on_failure text, new_max_attempts integer, schema text)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_schema uuid := encode(substr(sha256(convert_to(schema, 'UTF8')), 1, 16), 'hex');
BEGIN
    INSERT INTO outbox.avro_schemas SELECT new_schema, schema WHERE schema IS NOT NULL ON CONFLICT DO NOTHING;
    IF new_on_failure NOT IN ('block', 'skip') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'on_failure must be ''block'' or ''skip''';
    ELSIF new_max_attempts < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_attempts must be at least 1';
    ELSIF num_nonnulls(new_envelope, new_on_failure, new_max_attempts, new_schema) = 0 THEN
        DELETE FROM outbox.topic_options WHERE pattern = new_pattern;
    ELSE
        INSERT INTO outbox.topic_options AS o
        VALUES (new_pattern, new_envelope, new_on_failure, new_max_attempts, new_schema)
        ON CONFLICT (pattern) DO UPDATE SET envelope = coalesce(new_envelope, o.envelope),
                                            on_failure = coalesce(new_on_failure, o.on_failure),
                                            max_attempts = coalesce(new_max_attempts, o.max_attempts),
                                            avro_schema = coalesce(new_schema, o.avro_schema);
    END IF;
END $$;
COMMENT ON FUNCTION outbox._configure_topic IS 'Internal: the work of outbox.configure_topic()';

CREATE FUNCTION outbox.retry(id uuid, payload anycompatible DEFAULT NULL, topic text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_retry';
COMMENT ON FUNCTION outbox.retry IS 'Tries a refused event again, with a corrected payload or topic if given';

CREATE FUNCTION outbox.retry_all(topic text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_retry_all';
COMMENT ON FUNCTION outbox.retry_all IS 'Tries all refused events again, or those of one topic, and counts them';

CREATE FUNCTION outbox.discard(id uuid, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard';
COMMENT ON FUNCTION outbox.discard IS 'Gives up an unsent event, which lets its lane go on';

CREATE FUNCTION outbox.discard_all(topic text, pending boolean DEFAULT false) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard_all';
COMMENT ON FUNCTION outbox.discard_all IS 'Gives up the failed events of a topic, or all its unsent ones, and counts them';

CREATE FUNCTION outbox.replay(topic text, since timestamptz, until timestamptz DEFAULT now(), key text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_replay';
COMMENT ON FUNCTION outbox.replay IS 'Sends published events again, with their ids and a replayed header, and counts them';

CREATE FUNCTION outbox.erase(topic text, key text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase';
COMMENT ON FUNCTION outbox.erase IS 'Deletes every stored event and held message of a key, and counts them';

CREATE FUNCTION outbox.reset() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset';
COMMENT ON FUNCTION outbox.reset IS 'Drops all events, sent or not, and keeps the configuration';

CREATE FUNCTION outbox.pause() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_pause';
COMMENT ON FUNCTION outbox.pause IS 'Stops publishing until outbox.resume(); emitting goes on';

CREATE FUNCTION outbox.resume() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_resume';
COMMENT ON FUNCTION outbox.resume IS 'Ends a pause, or lets a restored copy publish';

CREATE FUNCTION outbox.configure_topic(
    topic text, envelope text DEFAULT NULL, on_failure text DEFAULT NULL, max_attempts integer DEFAULT NULL,
    avro_schema text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_configure_topic';
COMMENT ON FUNCTION outbox.configure_topic IS
    'Sets options for a topic, or a prefix such as ''orders.*''; with no option, clears them';
-- Access levels.

CREATE FUNCTION outbox._set_grants(grantee regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    levels text[] := ARRAY(SELECT level FROM outbox.access WHERE role = grantee);
    g record;
BEGIN
    FOR g IN SELECT * FROM (VALUES
        ('{emit,consume,monitor,operate}'::text[], 'USAGE ON SCHEMA outbox'),
        ('{emit,consume,monitor,operate}', 'EXECUTE ON FUNCTION outbox._allowed, outbox._matches'),
        ('{emit,monitor,operate}', 'SELECT ON outbox.events, outbox.pending_events'),
        ('{emit,monitor,operate}', 'EXECUTE ON FUNCTION outbox.wait, outbox.find, outbox._payload, outbox._uncommitted'),
        ('{consume,operate}', 'EXECUTE ON FUNCTION outbox.claim, outbox.claim_version, outbox.subscribe,
                               outbox.unsubscribe, outbox.seek, outbox.inbox_retry, outbox.inbox_discard'),
        ('{consume,monitor,operate}', 'SELECT ON outbox.subscriptions, outbox.inbox_failures'),
        ('{consume,monitor,operate}', 'EXECUTE ON FUNCTION outbox._covers, outbox._relay, outbox._origin'),
        ('{emit,operate}', 'EXECUTE ON FUNCTION outbox.emit, outbox.set_context'),
        ('{emit,operate}', 'EXECUTE ON ROUTINE outbox.capture, outbox.uncapture, outbox.backfill, outbox.route,
                            outbox.route_tables, outbox.unroute'),
        ('{emit,monitor,operate}', 'SELECT ON outbox.helpers, outbox.route_rules'),
        ('{monitor,operate}', 'SELECT ON outbox.failed_events, outbox.status, outbox.topic_stats'),
        ('{monitor,operate}', 'EXECUTE ON FUNCTION outbox.check, outbox.metrics, outbox._backlog, outbox._tally'),
        ('{operate}', 'SELECT ON outbox.topic_options, outbox.avro_schemas'),
        ('{operate}', 'EXECUTE ON FUNCTION outbox.retry, outbox.retry_all, outbox.discard, outbox.discard_all,
                       outbox.replay, outbox.erase, outbox.reset, outbox.pause, outbox.resume,
                       outbox.configure_topic')) v (needs, privilege)
    LOOP
        EXECUTE format(CASE WHEN g.needs && levels THEN 'GRANT %s TO %s' ELSE 'REVOKE %s FROM %s' END,
                       g.privilege, grantee);
    END LOOP;
    DELETE FROM outbox.route_rules WHERE author = grantee AND NOT levels && '{emit,operate}';
END $$;
COMMENT ON FUNCTION outbox._set_grants IS 'Internal: makes a role''s privileges match its levels';

CREATE FUNCTION outbox.grant_access(role regrole, level text, topics text[] DEFAULT '{*}') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_access';
COMMENT ON FUNCTION outbox.grant_access IS 'Gives a role the level emit, consume, monitor or operate on these topics or prefixes';

CREATE FUNCTION outbox.revoke_access(role regrole) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access';
COMMENT ON FUNCTION outbox.revoke_access IS 'Takes all levels from a role';
-- What \d+ says of the public columns whose names do not say it all.

DO $$
DECLARE
    events constant text[] := '{events,pending_events,failed_events}';
    c record;
BEGIN
    FOR c IN SELECT relation, name, meaning FROM (VALUES
        (events, 'position', 'Sorts in log order'),
        (events, 'id', 'The header eventId, by which consumers drop duplicates'),
        (events, 'status', 'pending, retrying, blocked (behind an earlier event), failed, discarded or published'),
        (events, 'payload', 'JSON or Avro as jsonb, other text as a JSON string; NULL if binary, or without the level operate'),
        (events, 'payload_bytes', 'The value without envelope or schema prefix; NULL for a tombstone, or without the level operate'),
        (events, 'headers', 'The caller''s own; NULL without the level operate'),
        (events, 'partition', 'Only if the caller named one'),
        (events, 'schema_id', 'Only if the caller gave one'),
        (events, 'size', 'Bytes of the record''s key, value and headers'),
        (events, 'created_at', 'The time of outbox.emit(), and the record''s timestamp'),
        (events, 'published_at', 'May be a second late'),
        (events, 'attempts', 'Refusals by Kafka since the last retry; an outage counts none'),
        (events, 'last_error', 'Why Kafka last refused it, or the reason given to outbox.discard()'),
        ('{failed_events}', 'blocked_count', 'Events that wait until this one is retried or discarded; above 1000 it may be an estimate'),

        ('{status}', 'state', 'running, degraded (some events have failed), paused, broker_unavailable, auth_failed, '
                              'not_configured, restored, standby or stopped; outbox.check() gives the fix'),
        ('{status}', 'pid', 'The relay''s process; NULL between its turns'),
        ('{status}', 'last_error', 'What is wrong with the configuration, the brokers or the last refused event'),
        ('{status,topic_stats}', 'pending', 'Events on their way, retrying and blocked ones included'),
        ('{status,topic_stats}', 'blocked', 'Events that wait behind a refused one'),
        ('{status,topic_stats}', 'failed', 'Events that need outbox.retry() or outbox.discard()'),
        ('{status,topic_stats}', 'published', 'All since the last outbox.reset(), expired ones included'),
        ('{topic_stats}', 'retrying', 'Refused events that have attempts left'),
        ('{topic_stats}', 'lag', 'Age of the oldest pending event'),

        ('{topic_options}', 'pattern', 'A topic, or a prefix and *. For each option an exact name wins, then the longest prefix'),
        ('{topic_options}', 'envelope', 'plain, debezium, cloudevents or cloudevents_structured'),
        ('{topic_options}', 'on_failure', 'block holds a key behind its failed event; skip lets it go on, out of order'),
        ('{topic_options}', 'avro_schema', 'A fingerprint in outbox.avro_schemas'),
        ('{avro_schemas}', 'fingerprint', 'The start of the definition''s SHA-256, not a registry''s id'),
        ('{access}', 'level', 'emit, consume, monitor or operate'),
        ('{helpers}', 'kind', 'capture or route'),
        ('{helpers}', 'enabled', 'False if one of its triggers is disabled'),
        ('{helpers,route_rules}', 'options', 'The arguments of the call, by name'),
        ('{route_rules}', 'author', 'The role whose rights the rule has'),

        ('{subscriptions}', 'state', 'running, starting, degraded (some messages have failed), error (see last_error), '
                                     'or as in outbox.status'),
        ('{subscriptions}', 'owner', 'The role as which the handler runs'),
        ('{subscriptions}', 'pid', 'The consumer''s process; NULL between its turns'),
        ('{subscriptions}', 'consumer_group', 'Mirrors the offsets for lag tools, and is never read'),
        ('{subscriptions}', 'lag', 'Offsets yet to be read'),
        ('{subscriptions}', 'retrying', 'Messages whose handler raised an error, and that have attempts left'),
        ('{subscriptions}', 'failed', 'Messages that need outbox.inbox_retry() or outbox.inbox_discard()'),
        ('{subscriptions}', 'blocked', 'Messages that wait behind a retrying or failed one'),
        ('{subscriptions}', 'last_error', 'What keeps it from reading; handlers'' errors are in outbox.inbox_failures'),
        ('{subscriptions}', 'timeout', 'For each call of the handler'),
        ('{subscriptions}', 'avro', 'Whether values with Confluent''s prefix are decoded'),
        ('{message,inbox_failures}', 'id', 'The header ce_id, eventId or id, or else topic/partition/offset'),
        ('{message,inbox_failures}', 'payload', 'JSON or Avro as jsonb, other text as a JSON string; NULL if binary'),
        ('{message,inbox_failures}', 'payload_bytes', 'The record''s value; NULL for a tombstone'),
        ('{message,inbox_failures}', 'headers', 'All of the record''s, as an object of strings'),
        ('{message,inbox_failures}', 'created_at', 'The record''s timestamp'),
        ('{inbox_failures}', 'status', 'retrying, or failed once its attempts are spent'),
        ('{inbox_failures}', 'attempts', 'Errors of the handler since the last retry'),
        ('{inbox_failures}', 'error_code', 'The SQLSTATE of the last of them'),
        ('{inbox_failures}', 'last_error', 'Its message; NULL with only the level monitor, as it may quote the payload'),
        ('{inbox_failures}', 'blocked_count', 'Later messages of its key that wait behind it')
    ) v (relations, name, meaning), unnest(relations) relation
    LOOP
        EXECUTE format('COMMENT ON COLUMN outbox.%I.%I IS %L', c.relation, c.name, c.meaning);
    END LOOP;
END $$;
-- What must come after every other object.

-- Default privileges may have granted these objects to anyone at all.
DO $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT DISTINCT kind, name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM (SELECT 'TABLE', oid::regclass::text, relacl, relowner, tableoid, oid FROM pg_class
              UNION ALL
              SELECT 'ROUTINE', oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner,
                     tableoid, oid
              FROM pg_proc) o (kind, name, acl, owner, classid, objid)
        JOIN pg_depend USING (classid, objid), aclexplode(acl)
        WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'outbox') AND grantee <> owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', g.kind, g.name, g.grantee);
    END LOOP;
    -- Whoever can create a function here can overload one that runs as the owner.
    FOR g IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'outbox' AND grantee <> nspowner
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA outbox FROM %s CASCADE', g.grantee);
    END LOOP;
END $$;

-- A new partition gets its parent's triggers only if its creator may run them. The event trigger checks rights.
GRANT EXECUTE ON FUNCTION outbox._capture, outbox._route TO PUBLIC;

CREATE EVENT TRIGGER outbox_guard_helpers ON ddl_command_end
    WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA', 'ALTER TABLE', 'CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
    EXECUTE FUNCTION outbox._guard_helpers();
ALTER EVENT TRIGGER outbox_guard_helpers ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER outbox_guard_helpers IS 'Checks rights and columns of helpers, and routes new tables';

-- PostgreSQL 14's pg_dump crashes on the rows of an extension's partition, unless it also has a
-- privilege of that partition to dump. This grant adds nothing to what the role can do.
DO $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT relid FROM pg_partition_tree('outbox.log')
                WHERE isleaf AND current_setting('server_version_num')::integer < 150000
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO pg_read_all_data', part);
        DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass AND objoid = part;
    END LOOP;
END $$;
