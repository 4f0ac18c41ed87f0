-- What outbox.route() and outbox.route_tables() make of a table, and what they refuse.
\i test/sql/prelude.psql

CREATE SCHEMA app;
SET search_path = app;

-- Debezium's table needs no options. Only INSERT gives an event.
CREATE TABLE outboxevent (id uuid PRIMARY KEY, aggregatetype varchar(255), aggregateid varchar(255), type varchar(255),
                          payload jsonb, part bigint, tenant text);
SELECT outbox.route('outboxevent');
SELECT tbl, kind, topic, options FROM outbox.helpers;
BEGIN;
SELECT outbox.set_context('request-7') \gset
INSERT INTO outboxevent VALUES ('00000000-0000-0000-0000-000000000001', 'Order', '42', 'Placed', '{"a": 1}');
UPDATE outboxevent SET type = 'Changed';
DELETE FROM outboxevent;
SELECT id, topic, key, event_type, payload, correlation_id FROM outbox.events;
ROLLBACK;

-- A row that is not kept still meets its constraints and shows in RETURNING.
SELECT outbox.route('outboxevent', '${tenant}.${aggregatetype}.v1', partition_column => 'part', keep_rows => false,
                    header_columns => '{tenant,part:p,type:header:kind,aggregateid:header}', allowed_topics => '{acme.*}');
BEGIN;
INSERT INTO outboxevent SELECT gen_random_uuid(), 'Order', NULL, 'Placed', '{}', n, 'acme' FROM generate_series(1, 2) n
RETURNING part;
SELECT count(*) FROM outboxevent;
SELECT topic, key, partition, headers FROM outbox.events ORDER BY position;
ROLLBACK;
SELECT r.* FROM unnest(ARRAY[$$'Order', 0, 'other'$$, $$'a b', 0, 'acme'$$, $$NULL, 0, 'acme'$$, $$'Order', -1, 'acme'$$,
                             $$'Order', 4294967296, 'acme'$$]) row,
pg_temp.refusal(format($$INSERT INTO outboxevent (id, payload, aggregatetype, part, tenant)
                         VALUES (gen_random_uuid(), '{}', %s)$$, row)) r;
ALTER TABLE outboxevent RENAME tenant TO customer;

-- A poller's unsent rows are taken over in order, once.
CREATE TABLE outbox_event (id uuid DEFAULT gen_random_uuid(), aggregate_id text, event_type text, payload text,
                           status text DEFAULT 'PENDING', created_at timestamptz DEFAULT now());
INSERT INTO outbox_event (aggregate_id, payload, status, created_at) VALUES
    ('a', 'third', 'PENDING', '2024-01-03'), ('a', 'sent', 'SENT', '2024-01-01'),
    ('a', 'first', 'PENDING', '2024-01-02'), ('a', 'second', 'PENDING', '2024-01-02');
SELECT outbox.route('outbox_event', 'events', take_over => $$status = 'PENDING'$$);
INSERT INTO outbox_event (aggregate_id, payload) VALUES ('a', 'later');
SELECT key, payload, id IN (SELECT id FROM outbox_event) AS same_id FROM outbox.events ORDER BY position;
SELECT outbox.route('outbox_event', 'events', take_over => 'true');
INSERT INTO outbox_event (aggregate_id) VALUES ('a');
BEGIN;
SELECT outbox.reset(), outbox.route('outbox_event', 'events', tombstones => true);
INSERT INTO outbox_event (aggregate_id, payload) VALUES ('null', NULL), ('blank', ' ');
SELECT outbox.unroute('outbox_event'), outbox.unroute('outbox_event');
INSERT INTO outbox_event (aggregate_id, payload) VALUES ('unrouted', 'x');
SELECT key, payload_bytes FROM outbox.events ORDER BY position;
ROLLBACK;

CREATE TABLE bare (id serial PRIMARY KEY, payload text);
CREATE TABLE child (id integer REFERENCES bare);
SELECT r.* FROM unnest(ARRAY[
    $$SELECT outbox.route('bare')$$,
    $$SELECT outbox.route('child', 't')$$,
    $$SELECT outbox.route('bare', NULL)$$,
    $$SELECT outbox.route('bare', 't.${id')$$,
    $$SELECT outbox.route('bare', 't.${id}!')$$,
    $$SELECT outbox.route('bare', 't', key_column => 'missing')$$,
    $$SELECT outbox.route('bare', 't', partition_column => 'payload')$$,
    $$SELECT outbox.route('bare', 't', envelope => 'paper')$$,
    $$SELECT outbox.route('bare', 't', keep_rows => false)$$,
    $$SELECT outbox.route('bare', 't', take_over => 'true')$$,
    $$SELECT outbox.route('bare', 't', take_over => 'true ORDER BY 1', take_over_order => '{id}')$$,
    $$SELECT outbox.route('bare', 't', take_over => 'true', take_over_order => '{id DESC}')$$,
    $$SELECT outbox.route_tables('app', '')$$
]) statement, pg_temp.refusal(statement) r;

-- Every table with the suffix; "_" is no wildcard.
SELECT outbox.reset();
CREATE TABLE orders_out (key text, payload bytea, schema_id integer);
CREATE TABLE wrong_out (key text, payload bytea, schema_id text);
CREATE TABLE "a b_out" (LIKE orders_out);
CREATE TABLE without (LIKE orders_out);
SELECT * FROM outbox.route_tables('app', '_out', 'app.{table}', schema_id_column => 'schema_id', later_tables => true);
SET client_min_messages = warning;
CREATE TABLE later_out (LIKE orders_out) PARTITION BY LIST (key);
CREATE TABLE part_out PARTITION OF later_out DEFAULT;
CREATE TABLE empty_out ();
SET client_min_messages = error;
INSERT INTO orders_out VALUES ('k', '\x01', 7);
INSERT INTO later_out VALUES ('k', '\x02', 8);
SELECT topic, payload_bytes, schema_id FROM outbox.events ORDER BY position;
SELECT count(*) FROM outbox.route_tables('app', '_out', 'app.{table}', schema_id_column => 'schema_id', later_tables => false);
CREATE TABLE too_late_out (LIKE orders_out);
SELECT tbl, topic FROM outbox.helpers ORDER BY topic;

DROP SCHEMA app CASCADE;
