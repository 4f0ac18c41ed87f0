-- The views of events.

CREATE OR REPLACE FUNCTION outbox._allowed(level text) RETURNS text[]
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'outbox_allowed_needs_library_1_1';
COMMENT ON FUNCTION outbox._allowed IS 'Internal: the topic patterns on which the caller has this level';

CREATE OR REPLACE FUNCTION outbox._uncommitted() RETURNS SETOF outbox.log
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'outbox_uncommitted_needs_library_1_1';
COMMENT ON FUNCTION outbox._uncommitted IS 'Internal: the events of the caller''s open transaction';

CREATE OR REPLACE FUNCTION outbox._payload(value bytea, format "char", avro_schema uuid) RETURNS jsonb
    LANGUAGE c STABLE COST 100 AS 'MODULE_PATHNAME', 'outbox_payload_needs_library_1_1';
COMMENT ON FUNCTION outbox._payload IS 'Internal: a stored value as jsonb, or NULL where it has no such form';

CREATE OR REPLACE VIEW outbox._described AS
    SELECT *, CASE WHEN state = 'ready' THEN
                       CASE WHEN topic IN (SELECT topic FROM outbox.parked WHERE holds_topic)
                            THEN 'blocked' ELSE 'pending' END
                   WHEN state IS NOT NULL THEN state
                   WHEN passed THEN 'published' ELSE 'pending' END AS status
    FROM outbox._log WHERE state IS DISTINCT FROM 'erased';
COMMENT ON VIEW outbox._described IS 'Internal: stored events with their status';

CREATE OR REPLACE VIEW outbox._masked AS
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
CREATE OR REPLACE VIEW outbox._visible WITH (security_barrier) AS TABLE outbox._masked;
COMMENT ON VIEW outbox._visible IS 'Internal: stored events, as far as the caller may see them';

-- A caller's ORDER BY cannot reach an index through the barrier, so the usual one is here. Negative
-- conditions keep the estimated rows high enough for the planner to merge the segments and not sort them.
CREATE OR REPLACE VIEW outbox._pending_in_ring WITH (security_barrier) AS
    SELECT * FROM outbox._masked
    WHERE segment >= 0::smallint AND status NOT IN ('published', 'discarded')
      AND position > (SELECT min(position) FROM outbox.cursors)
    ORDER BY position;
COMMENT ON VIEW outbox._pending_in_ring IS 'Internal: the pending events of the ring that the caller may see';

CREATE OR REPLACE VIEW outbox._pending_aside WITH (security_barrier) AS
    SELECT * FROM outbox._masked
    WHERE segment < 0::smallint AND status NOT IN ('failed', 'discarded')
    ORDER BY position;
COMMENT ON VIEW outbox._pending_aside IS 'Internal: the other pending events that the caller may see';

CREATE OR REPLACE VIEW outbox._own AS
    SELECT position, id, 'pending' AS status, topic, key, event_type, format, avro_schema, value, headers,
           correlation_id, traceparent, partition, schema_id, size, created_at, 0 AS attempts,
           last_error, next_attempt_at, changed_at, state, segment, lane, holds_topic
    FROM outbox._uncommitted();
COMMENT ON VIEW outbox._own IS 'Internal: the caller''s uncommitted events, in the shape of outbox._masked';

-- The costly columns come last, so that the planner can put them off until after a sort and a limit.
CREATE OR REPLACE VIEW outbox.events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent, partition, schema_id, size, created_at,
           CASE WHEN status = 'published' THEN coalesce(changed_at,
               (SELECT m.passed_at FROM outbox.marks m WHERE m.position >= e.position ORDER BY m.position LIMIT 1))
           END AS published_at,
           attempts, last_error, next_attempt_at
    FROM (TABLE outbox._visible UNION ALL TABLE outbox._own) e;
COMMENT ON VIEW outbox.events IS 'Every retained event, and the caller''s own uncommitted ones';

CREATE OR REPLACE VIEW outbox.pending_events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent, partition, schema_id, size, created_at,
           NULL::timestamptz AS published_at, attempts, last_error, next_attempt_at
    FROM (TABLE outbox._pending_in_ring UNION ALL TABLE outbox._pending_aside UNION ALL TABLE outbox._own) e;
COMMENT ON VIEW outbox.pending_events IS 'Events on their way: status pending, retrying or blocked';

-- Given a limit that it cannot see, the planner prefers the index's order whatever the statistics.
CREATE OR REPLACE VIEW outbox._followed AS
    SELECT position, topic, lane, state,
           (SELECT count(*) FROM (
                SELECT FROM outbox.parked p
                WHERE t.state NOT IN ('discarded', 'erased') AND p.state NOT IN ('discarded', 'erased')
                  AND (p.lane, p.position) > (t.lane, t.position) AND p.lane <= t.lane
                ORDER BY p.lane, p.position LIMIT (SELECT 1000)) counted) AS followers
    FROM outbox.parked t;
COMMENT ON VIEW outbox._followed IS 'Internal: parked rows, with a count of up to 1000 behind each';

CREATE OR REPLACE VIEW outbox._in_trouble AS
    SELECT * FROM outbox._followed WHERE state IN ('retrying', 'failed', 'discarded', 'erased');
COMMENT ON VIEW outbox._in_trouble IS 'Internal: the parked rows that others may wait behind';

-- The lanes that are too long to count share what the others leave of their topic's total.
CREATE OR REPLACE VIEW outbox.failed_events AS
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
CREATE OR REPLACE FUNCTION outbox.find(id uuid) RETURNS SETOF outbox.events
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
