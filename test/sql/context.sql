-- set_context covers the later events of its transaction, and nothing after it.
\i test/sql/prelude.psql

CREATE FUNCTION pg_temp.set_inside() RETURNS void LANGUAGE sql SET search_path = '' AS
    $$ SELECT outbox.set_context('from a function') $$;

BEGIN;
SELECT outbox.emit('t', 'before') \gset
SELECT outbox.set_context('request-1', '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01') \gset
SELECT outbox.emit('t', 'after') \gset
SELECT outbox.emit('t', 'own id', correlation_id => 'own') \gset
SAVEPOINT point;
SELECT outbox.set_context('rolled back') \gset
ROLLBACK TO point;
SELECT outbox.emit('t', 'after a rollback') \gset
SELECT pg_temp.set_inside() \gset
SELECT outbox.emit('t', 'after a function') \gset
SELECT outbox.set_context() \gset
SELECT outbox.emit('t', 'cleared') \gset
SELECT outbox.set_context('left set') \gset
COMMIT;
SELECT outbox.emit('t', 'next transaction') \gset
SELECT payload, correlation_id, traceparent FROM outbox.events ORDER BY position;

-- A session-wide value would leak between a pooler's clients.
SET outbox.correlation_id = 'for the session';
SELECT outbox.set_context(repeat('x', 1000001));
