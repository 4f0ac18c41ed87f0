-- What outbox.capture() publishes, and what it refuses.
\i test/sql/prelude.psql

CREATE FUNCTION pg_temp.emitted() RETURNS TABLE (key text, event_type text, value text) LANGUAGE sql AS $$
    SELECT key, event_type, convert_from(payload_bytes, 'UTF8') FROM outbox.events ORDER BY position
$$;
CREATE SCHEMA shop;
SET search_path = shop;

-- Only the chosen columns, and only where one changes. A changed key is a delete and an insert.
CREATE TABLE orders (id integer PRIMARY KEY, total numeric, status text, secret text);
SELECT outbox.capture('orders', 'orders', '{total,status}', tombstones => true);
SELECT tbl, kind, topic, enabled, options FROM outbox.helpers;
BEGIN;
INSERT INTO orders VALUES (1, 12345678901234567890.1234567890, 'new', 'hidden');
UPDATE orders SET secret = 'still hidden';
UPDATE orders SET status = status;
UPDATE orders SET status = E'"paid"\n', total = 1.0;
UPDATE orders SET total = 1.00;
UPDATE orders SET id = 2;
INSERT INTO orders VALUES (2, NULL), (3, 'NaN') ON CONFLICT (id) DO UPDATE SET total = excluded.total;
INSERT INTO orders VALUES (3) ON CONFLICT DO NOTHING;
COPY orders (id, status) FROM stdin;
4	copied
\.
DELETE FROM orders WHERE id = 4;
TRUNCATE orders;
SELECT * FROM pg_temp.emitted();
ROLLBACK;

-- A second call replaces the first. Bare names in a condition mean the row, also the deleted one.
SELECT outbox.capture('orders', 'orders', '{status}', operations => '{insert,delete}', condition => 'total > 10 -- large');
BEGIN;
INSERT INTO orders VALUES (1, 5, 'small'), (2, 50, 'large');
UPDATE orders SET status = 'updated';
DELETE FROM orders;
SELECT * FROM pg_temp.emitted();
ROLLBACK;
SELECT outbox.capture('orders', 'orders', '{status}', operations => '{update}', condition => 'NEW.total > OLD.total');
BEGIN;
INSERT INTO orders VALUES (1, 5, 'new');
UPDATE orders SET status = 'raised', total = 6;
UPDATE orders SET status = 'lowered', total = 4;
SELECT * FROM pg_temp.emitted();
ROLLBACK;

-- Other columns and the table's name may change; published ones may not.
SELECT outbox.capture('orders', 'orders', '{status}');
ALTER TABLE orders DROP COLUMN total;
ALTER TABLE orders RENAME TO purchases;
ALTER TABLE purchases RENAME status TO state;
ALTER TABLE purchases DROP COLUMN status;
ALTER TABLE purchases RENAME id TO number;
BEGIN;
INSERT INTO purchases VALUES (1, '7');
ALTER TABLE purchases ALTER status TYPE integer USING status::integer;
INSERT INTO purchases VALUES (2, 8);
SELECT outbox.uncapture('purchases'), outbox.uncapture('purchases');
INSERT INTO purchases VALUES (3, 9);
SELECT * FROM pg_temp.emitted();
ROLLBACK;

-- A backfill obeys the condition, and copes with dropped columns.
BEGIN;
SELECT outbox.uncapture('purchases');
INSERT INTO purchases VALUES (1, 'old'), (2, 'skipped');
SELECT outbox.capture('purchases', 'orders', '{status}', condition => $$status <> 'skipped'$$, backfill => true);
SELECT key, payload, headers FROM outbox.events;
ROLLBACK;

-- Quoted names, a composite key, and partitions of another layout, one of them added later.
CREATE TABLE "Order ""Lines""" ("Order Id" integer, "line; no" text, "%s" text, PRIMARY KEY ("Order Id", "line; no"))
    PARTITION BY LIST ("Order Id");
CREATE TABLE first_lines PARTITION OF "Order ""Lines""" FOR VALUES IN (1);
SELECT outbox.capture('"Order ""Lines"""', 'lines', '{%s}');
CREATE TABLE second_lines ("%s" text, "line; no" text NOT NULL, "Order Id" integer NOT NULL);
ALTER TABLE "Order ""Lines""" ATTACH PARTITION second_lines FOR VALUES IN (2);
INSERT INTO first_lines VALUES (1, 'a', 'x'), (1, 'it''s', 'y');
UPDATE "Order ""Lines""" SET "Order Id" = 2 WHERE "line; no" = 'a';
CALL outbox.backfill('"Order ""Lines"""', batch_size => 1);
SELECT * FROM pg_temp.emitted();
SELECT outbox.reset();

-- The session's settings do not show.
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE moments (at timestamptz PRIMARY KEY, day date, local timestamp, span interval, ratio float8, raw bytea,
                      period tstzrange, times timestamptz[], mood mood, doc jsonb, big bigint, yes boolean);
SELECT outbox.capture('moments', 'moments', '{at,day,local,span,ratio,raw,period,times,mood,doc,big,yes}');
BEGIN;
SET LOCAL timezone = 'Asia/Kathmandu';
SET LOCAL datestyle = 'SQL, DMY';
SET LOCAL intervalstyle = sql_standard;
SET LOCAL extra_float_digits = -10;
SET LOCAL bytea_output = escape;
INSERT INTO moments VALUES ('2024-03-01 12:00:00.5Z', '2024-03-01', '2024-03-01 12:00', '1 day 2 hours', 1 / 3::float8, 'a',
                            '[2024-03-01 00:00Z,)', '{2024-03-01 00:00Z}', 'calm', '{"a": 1.50}', 9007199254740993, true);
\x on
SELECT * FROM pg_temp.emitted();
\x off
SHOW timezone;
ROLLBACK;

-- A TOASTed value is whole, also where the update leaves it alone.
CREATE TABLE documents (id integer PRIMARY KEY, body text, title text, views integer);
ALTER TABLE documents ALTER body SET STORAGE external;
SELECT outbox.capture('documents', 'documents', '{body,title}');
BEGIN;
INSERT INTO documents VALUES (1, repeat('long ', 20000), 'a');
UPDATE documents SET views = 1;
UPDATE documents SET body = repeat('long ', 20000);
UPDATE documents SET title = 'b';
DELETE FROM documents;
SELECT event_type, length(payload #>> '{before,body}') AS before, length(payload #>> '{after,body}') AS after
FROM outbox.events ORDER BY position;
ROLLBACK;

CREATE TABLE keyless (note text);
CREATE VIEW a_view AS TABLE keyless;
SELECT r.* FROM unnest(ARRAY[
    $$SELECT outbox.capture(NULL, 't', '{id}')$$,
    $$SELECT outbox.capture('a_view', 't', '{note}')$$,
    $$SELECT outbox.capture('outbox.cursors', 't', '{origin}')$$,
    $$SELECT outbox.capture('keyless', 't', '{note}')$$,
    $$SELECT outbox.capture('keyless', 't', '{note}', '{}', tombstones => true)$$,
    $$SELECT outbox.capture('documents', NULL, '{id}')$$,
    $$SELECT outbox.capture('documents', 'a b', '{id}')$$,
    $$SELECT outbox.capture('documents', 't', '{}')$$,
    $$SELECT outbox.capture('documents', 't', '{id,NULL}')$$,
    $$SELECT outbox.capture('documents', 't', '{id,id}')$$,
    $$SELECT outbox.capture('documents', 't', '{ctid}')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', operations => '{}')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', operations => '{truncate}')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', condition => 'true) OR (true')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', condition => 'true; SELECT 1')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', condition => 'true FROM keyless')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', condition => '')$$,
    $$SELECT outbox.capture('documents', 't', '{id}', condition => 'OLD.id > 1')$$,
    $$CALL outbox.backfill('documents')$$,
    $$CREATE TRIGGER own AFTER INSERT ON keyless FOR EACH ROW EXECUTE FUNCTION outbox._capture('[]')$$
]) statement, pg_temp.refusal(statement) r;
CALL outbox.backfill('keyless');
SELECT outbox.capture('keyless', 't', '{note}', key_columns => '{note}');
CALL outbox.backfill('keyless');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT outbox.capture('documents', 't', '{id}', backfill => true);
ROLLBACK;

DROP SCHEMA shop CASCADE;
SELECT count(*) FROM outbox.helpers;
