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

CREATE FUNCTION outbox._relay(
    of_consumer boolean DEFAULT false,
    OUT state text, OUT pid integer, OUT last_error text, OUT config_error text, OUT stalled_partitions integer,
    OUT preloaded boolean)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_relay';
COMMENT ON FUNCTION outbox._relay IS 'Internal: what this database''s relay, or its consumer, reports';

CREATE FUNCTION outbox._backlog(OUT events bigint, OUT bytes bigint, OUT oldest timestamptz)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_backlog';
COMMENT ON FUNCTION outbox._backlog IS 'Internal: the unsent events that are not parked, in bounded time';

CREATE VIEW outbox._described AS
    SELECT position, id,
           CASE WHEN state = 'ready' THEN
                    CASE WHEN topic IN (SELECT topic FROM outbox.parked WHERE holds_topic)
                         THEN 'blocked' ELSE 'pending' END
                WHEN state IS NOT NULL THEN state
                WHEN passed THEN 'published' ELSE 'pending' END AS status,
           topic, key, event_type, format, avro_schema, value, headers, correlation_id, traceparent, partition, schema_id,
           size, created_at,
           CASE WHEN state = 'published' THEN changed_at
                WHEN state IS NULL AND passed THEN
                    (SELECT m.passed_at FROM outbox.marks m WHERE m.position >= l.position ORDER BY m.position LIMIT 1)
           END AS published_at,
           coalesce(attempts, 0) AS attempts, last_error,
           CASE WHEN state = 'retrying' THEN next_attempt_at END AS next_attempt_at,
           changed_at, state, segment, lane, holds_topic, passed
    FROM outbox.log l,
    LATERAL (SELECT segment >= 0 AND position <= coalesce(
                 (SELECT c.position FROM outbox.cursors c WHERE c.origin = l.origin), 0) AS passed) cursor
    WHERE state IS DISTINCT FROM 'erased';
COMMENT ON VIEW outbox._described IS 'Internal: stored events with their status';

-- The barrier keeps a caller's own functions from seeing rows that the caller may not.
CREATE VIEW outbox._visible WITH (security_barrier) AS
    SELECT position, id, status, topic,
           CASE WHEN readable THEN key END AS key, event_type, format, avro_schema,
           CASE WHEN readable THEN value END AS value,
           CASE WHEN readable THEN headers END AS headers,
           correlation_id, traceparent, partition, schema_id, size, created_at, published_at, attempts,
           last_error, next_attempt_at, changed_at, state, segment, lane, holds_topic
    FROM outbox._described,
    LATERAL (SELECT outbox._matches(topic, (SELECT outbox._allowed('operate'))) AS readable) rights
    WHERE outbox._matches(topic, (SELECT outbox._allowed('monitor')));
COMMENT ON VIEW outbox._visible IS 'Internal: stored events, as far as the caller may see them';

CREATE VIEW outbox._own AS
    SELECT position, id, 'pending' AS status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent,
           partition, schema_id, size, created_at, NULL::timestamptz AS published_at, 0 AS attempts,
           last_error, next_attempt_at
    FROM outbox._uncommitted();
COMMENT ON VIEW outbox._own IS 'Internal: the caller''s uncommitted events, in the shape of outbox.events';

CREATE VIEW outbox.events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent,
           partition, schema_id, size, created_at, published_at, attempts, last_error, next_attempt_at
    FROM outbox._visible
    UNION ALL TABLE outbox._own;
COMMENT ON VIEW outbox.events IS 'Every retained event, and the caller''s own uncommitted ones';

CREATE VIEW outbox.pending_events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent,
           partition, schema_id, size, created_at, published_at, attempts, last_error, next_attempt_at
    FROM (SELECT * FROM outbox._visible WHERE segment < 0::smallint
          UNION ALL
          SELECT * FROM outbox._visible
          WHERE segment >= 0::smallint AND position > (SELECT min(position) FROM outbox.cursors)) candidates
    WHERE status IN ('pending', 'retrying', 'blocked')
    UNION ALL TABLE outbox._own;
COMMENT ON VIEW outbox.pending_events IS 'Events on their way: status pending, retrying or blocked';

CREATE VIEW outbox.failed_events AS
    SELECT position, id, status, topic, key, event_type,
           outbox._payload(value, format, avro_schema) AS payload, value AS payload_bytes,
           headers, correlation_id, traceparent,
           partition, schema_id, size, created_at, published_at, attempts, last_error, next_attempt_at,
           changed_at AS failed_at,
           CASE WHEN holds_topic
                THEN (SELECT sum(t.parked)::bigint FROM outbox.topic_totals t WHERE t.topic = f.topic)
                     - (SELECT count(*) FROM outbox.parked p
                        WHERE p.topic = f.topic AND p.state IN ('retrying', 'failed', 'discarded', 'erased'))
                ELSE (SELECT count(*) FROM outbox.parked p
                      WHERE p.lane = f.lane AND p.position > f.position AND p.state NOT IN ('discarded', 'erased'))
           END AS blocked_count
    FROM outbox._visible f
    WHERE segment = (-2)::smallint AND state = 'failed';
COMMENT ON VIEW outbox.failed_events IS 'Events that Kafka refused at every attempt, and how many wait behind each';
