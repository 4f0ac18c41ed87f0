-- What each type of payload is stored as, and how the views show it.
\i test/sql/prelude.psql

CREATE DOMAIN pg_temp.label AS text;
CREATE DOMAIN pg_temp.blob AS bytea;
CREATE TYPE pg_temp.line AS (sku text, quantity integer);
PREPARE untyped AS SELECT count(outbox.emit('types', $1, 'parameter'));
EXECUTE untyped('as sent');
DO $$
BEGIN
    PERFORM outbox.emit('types', 'plain words', 'literal'),
            outbox.emit('types', '{"b": 1,  "a": 2}', 'literal JSON'),
            outbox.emit('types', ''::text, 'empty text'),
            outbox.emit('types', 'abc'::varchar(5), 'varchar'),
            outbox.emit('types', 'abc'::pg_temp.label, 'text domain'),
            outbox.emit('types', '{"b": 1,  "a": 2}'::json, 'json'),
            outbox.emit('types', '{"b": 1,  "a": 2}'::jsonb, 'jsonb'),
            outbox.emit('types', 'null'::jsonb, 'jsonb null'),
            outbox.emit('types', '"quoted"'::jsonb, 'jsonb string'),
            outbox.emit('types', '\x00ff41'::bytea, 'bytea'),
            outbox.emit('types', '\x7b7d'::pg_temp.blob, 'bytea domain'),
            outbox.emit('types', 1.50, 'numeric'),
            outbox.emit('types', true, 'boolean'),
            outbox.emit('types', date '2024-02-29', 'date'),
            outbox.emit('types', ARRAY[1, NULL], 'array'),
            outbox.emit('types', ROW('a', 2)::pg_temp.line, 'composite'),
            outbox.emit('types', ROW(1, NULL), 'anonymous row'),
            outbox.emit('types', ROW(NULL, NULL)::pg_temp.line, 'row of nulls');
END $$;
SELECT key, encode(payload_bytes, 'escape') AS stored, payload FROM outbox.events ORDER BY position;

-- No stored value makes a view raise an error: what jsonb cannot hold shows as a string.
SELECT count(outbox.emit('odd', value)) FROM unnest(ARRAY[
    '{"a": "\u0000"}', '"\ud800"', '1e1000000', '{"cut": ', repeat('[', 100000)]) value;
SELECT jsonb_typeof(payload), left(payload #>> '{}', 20) AS start
FROM outbox.events WHERE topic = 'odd' ORDER BY position;

-- The event owns its bytes: it outlives the TOAST table that they came from.
CREATE TEMP TABLE documents AS
    SELECT string_agg(md5(n::text), '') AS body, repeat('k', 50000) AS key FROM generate_series(1, 20000) n;
SELECT md5(body) AS digest FROM documents \gset
BEGIN;
SELECT count(outbox.emit('large', body, key, headers => jsonb_build_object('h', key))) FROM documents;
DROP TABLE documents;
COMMIT;
SELECT length(payload_bytes), md5(payload_bytes) = :'digest' AS intact, length(key) AS key,
       length(headers ->> 'h') AS header
FROM outbox.events WHERE topic = 'large';

-- A cast to json may emit too.
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION mood_json(mood) RETURNS json LANGUAGE sql AS
    $$ SELECT outbox.emit('casts', 'inner'); SELECT '{"mood": 0}'::json $$;
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
SELECT count(outbox.emit('casts', 'calm'::mood));
SELECT payload FROM outbox.events WHERE topic = 'casts' ORDER BY position;
DROP TYPE mood CASCADE;
