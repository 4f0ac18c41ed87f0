-- Bad input is an error at emit, with a SQLSTATE and the cause, and leaves nothing behind.
\i test/sql/prelude.psql

SELECT arguments, refusal.* FROM (VALUES
    ($$NULL, 'x'$$),
    ($$'', 'x'$$),
    ($$'my orders', 'x'$$),
    ($$'orders.*', 'x'$$),
    ($$E'caf\u00e9', 'x'$$),
    ($$repeat('t', 250), 'x'$$),
    ($$'.', 'x'$$),
    ($$'..', 'x'$$),
    ($$'__consumer_offsets', 'x'$$),
    ($$'t', NULL$$),
    ($$'t', NULL::jsonb, 'k', tombstone => NULL$$),
    ($$'t', NULL, tombstone => true$$),
    ($$'t', 'x', 'k', tombstone => true$$),
    ($$'t', 'x', headers => '[]'$$),
    ($$'t', 'x', headers => '"text"'$$),
    ($$'t', 'x', headers => 'null'$$),
    ($$'t', 'x', partition => -1$$),
    ($$'t', 'x', schema_id => -1$$),
    ($$'t', 'x', max_attempts => 0$$),
    ($$'t', repeat('x', 1000000)$$)
) cases (arguments), pg_temp.refusal(format('SELECT outbox.emit(%s)', arguments)) refusal;

-- The hints say what to do.
SELECT outbox.emit('my orders', 'x');
SELECT outbox.emit('t', NULL);

BEGIN READ ONLY;
SELECT outbox.emit('t', 'x');
\echo :LAST_ERROR_SQLSTATE
ROLLBACK;

-- A statement that fails half way takes its earlier events with it.
SELECT outbox.emit('t', nullif(n, 3)) FROM generate_series(1, 3) n;
SELECT count(*) FROM outbox.events;

-- The limit covers the whole record, of which the eventId header takes 43 bytes.
SET outbox.max_event_size = 100;
SELECT arguments, refusal.* FROM (VALUES
    ($$repeat('x', 57)$$),
    ($$repeat('x', 58)$$),
    ($$repeat(E'\u00e9', 29)$$),
    ($$repeat('x', 57), key => 'k'$$),
    ($$repeat('x', 57), headers => '{"a": "b"}'$$),
    ($$repeat('x', 57), event_type => 'e'$$),
    ($$repeat('x', 57), schema_id => 1$$)
) cases (arguments), pg_temp.refusal(format('SELECT outbox.emit(''t'', %s)', arguments)) refusal;

-- The edges of what is legal.
SELECT count(outbox.emit(topic, 'x', partition => 0, schema_id => 0, max_attempts => 1))
FROM unnest(ARRAY[repeat('t', 249), '...', '_private', 'Az09._-']) topic;
SELECT length(topic), size FROM outbox.events ORDER BY position;
