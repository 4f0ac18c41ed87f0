-- What the consumer runs.

CREATE OR REPLACE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE ON outbox.subscribers
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
ALTER TABLE outbox.subscribers ENABLE ALWAYS TRIGGER announce;

CREATE OR REPLACE VIEW outbox._handlers AS
    SELECT p.oid, n.nspname AS handler_schema, p.proname AS handler_name, p.pronamespace, p.proowner,
           p.proargtypes[0] <> 'outbox.message'::regtype AS takes_array
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE p.pronargs = 1 AND p.proargtypes[0] IN ('outbox.message'::regtype, 'outbox.message[]'::regtype)
      AND p.provariadic = 0 AND p.prokind = 'f' AND NOT p.proretset
      AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype, 'internal'::regtype);
COMMENT ON VIEW outbox._handlers IS 'Internal: the functions that can be handlers';

CREATE OR REPLACE VIEW outbox._subscribers AS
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
CREATE OR REPLACE VIEW outbox._to_serve AS
    SELECT name, changed_at, owner, search_path, ceil(1000 * extract(epoch FROM timeout))::integer AS timeout, avro,
           consumer_group, topics,
           (SELECT ceil(1000 * extract(epoch FROM min(next_attempt_at) - clock_timestamp()))::bigint
            FROM outbox.held WHERE subscription = name) AS held_due_in
    FROM outbox._subscribers
    WHERE NOT paused AND origin IN (SELECT origin FROM outbox.cursors)
      AND NOT EXISTS (SELECT FROM outbox.cursors WHERE adopted_by <> outbox._origin());
COMMENT ON VIEW outbox._to_serve IS 'Internal: the subscriptions that a consumer is to serve now';

CREATE OR REPLACE FUNCTION outbox._begin_batch(of_name text, as_of timestamptz)
    RETURNS TABLE (handler oid, any_held boolean)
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

CREATE OR REPLACE FUNCTION outbox._save_offsets(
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
CREATE OR REPLACE FUNCTION outbox._held_among(of_name text, lanes bigint[]) RETURNS SETOF integer
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT l.n::integer FROM unnest(lanes) WITH ORDINALITY l (lane, n)
    WHERE (SELECT h.lane FROM outbox.held h WHERE subscription = of_name AND h.lane BETWEEN l.lane AND l.lane
           ORDER BY h.lane LIMIT 1) IS NOT NULL
$$;
COMMENT ON FUNCTION outbox._held_among IS 'Internal: numbers the lanes that have a held message';

-- A first row that has not failed brings its lane along. A batch stops at about 8 MB.
CREATE OR REPLACE FUNCTION outbox._due_held(of_name text, most integer)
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

CREATE OR REPLACE FUNCTION outbox._release_held(of_name text, positions bigint[]) RETURNS void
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

CREATE OR REPLACE FUNCTION outbox._hold(of_name text, holdings outbox._holding[]) RETURNS void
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
