-- A transaction's events go to a temporary file once they outgrow memory.
\i test/sql/prelude.psql

-- Just too small to be compressed.
CREATE FUNCTION pg_temp.emit_range(first integer, last integer) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(outbox.emit('spill', repeat(md5(n::text), 60), n::text)) FROM generate_series(first, last) n
$$;
CREATE TEMP VIEW summary AS
    SELECT count(*), bool_and(key::integer = place) AS in_order,
           bool_and(payload_bytes = repeat(md5(key), 60)::bytea) AS intact
    FROM (SELECT key, payload_bytes, row_number() OVER (ORDER BY position) AS place FROM outbox.events) e;
CREATE TEMP VIEW own_files AS
    SELECT count(*) FROM pg_ls_tmpdir() WHERE name LIKE 'pgsql_tmp' || pg_backend_pid() || '.%';

BEGIN;
SELECT pg_temp.emit_range(1, 10);
TABLE own_files;
-- The file is opened in a subtransaction, and outlives its rollback.
SAVEPOINT few;
SELECT pg_temp.emit_range(100001, 103000);
ROLLBACK TO few;
TABLE own_files;
SELECT pg_temp.emit_range(11, 3000);
SAVEPOINT many;
SELECT pg_temp.emit_range(100001, 103000);
ROLLBACK TO many;
SELECT pg_temp.emit_range(3001, 4000);
TABLE summary;
COMMIT;
TABLE summary;
TABLE own_files;

BEGIN;
SELECT pg_temp.emit_range(4001, 7000);
ROLLBACK;
TABLE own_files;

-- Running out of temporary space fails the statement, not what was emitted before it.
BEGIN;
SELECT pg_temp.emit_range(4001, 4010);
SET LOCAL temp_file_limit = '5MB';
SELECT code FROM pg_temp.refusal('SELECT pg_temp.emit_range(100001, 105000)');
COMMIT;
TABLE summary;

-- Single events that are larger than the memory bound.
SET outbox.max_event_size = '8MB';
SELECT count(outbox.emit('huge', repeat(n::text, 3000000 * n))) FROM unnest(ARRAY[2, 1, 2]) n;
SELECT length(payload_bytes), length(btrim(payload_bytes, '12')) AS foreign_bytes
FROM outbox.events WHERE topic = 'huge' ORDER BY position;
