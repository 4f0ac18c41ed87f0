-- Each argument of emit shows in outbox.events, and only a commit keeps the event.
\i test/sql/prelude.psql

SELECT outbox.emit('orders', '{"total": 12}'::jsonb, key => 'o-1', event_type => 'OrderPlaced',
                   headers => '{"tenant": "acme"}', correlation_id => 'request-7', partition => 3,
                   id => '00000000-0000-0000-0000-000000000001', schema_id => 42, max_attempts => 2);
SELECT id, status, topic, key, event_type, payload, headers, correlation_id, partition, schema_id, size,
       published_at, attempts, last_error, next_attempt_at
FROM outbox.events \gx

-- The transaction sees its own events, after those committed; a rollback leaves none.
BEGIN;
SELECT count(outbox.emit('orders', n)) FROM generate_series(1, 2) n;
SELECT status, payload FROM outbox.events ORDER BY position;
SELECT count(*) FROM outbox.pending_events;
ROLLBACK;
SELECT status, payload FROM outbox.events ORDER BY position;

-- A generated id is a UUIDv7 of the time of emit, which is also created_at.
BEGIN;
SELECT clock_timestamp() AS before \gset
SELECT outbox.emit('ids', 'x') AS id \gset
SELECT clock_timestamp() AS after \gset
COMMIT;
SELECT id::text ~ '^.{14}7.{4}[89ab]' AS version_and_variant,
       ('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint
           = floor(extract(epoch FROM created_at) * 1000) AS holds_time,
       created_at BETWEEN :'before' AND :'after' AS time_of_emit
FROM outbox.events WHERE id = :'id';
SELECT count(DISTINCT outbox.emit('ids', n)) FROM generate_series(1, 5000) n;

-- The caller's sequence state stays as it was.
CREATE TEMP SEQUENCE order_ids START 70;
SELECT nextval('order_ids'), outbox.emit('orders', 'x') IS NOT NULL AS emitted;
SELECT lastval();

-- An empty key is a key; a tombstone has no payload.
SELECT count(outbox.emit('keys', 'x', key)) FROM unnest(ARRAY['', NULL]) key;
SELECT count(outbox.emit('keys', NULL, 'gone', tombstone => true));
SELECT key, payload, payload_bytes FROM outbox.events WHERE topic = 'keys' ORDER BY position;

-- Parallel plans leave emit to the leader.
CREATE TABLE many AS SELECT generate_series(1, 1000) AS n;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT count(outbox.emit('parallel', n)) FROM many;
SELECT count(*), sum(payload::integer) FROM outbox.events WHERE topic = 'parallel';
DROP TABLE many;
