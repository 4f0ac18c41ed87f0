-- Rules that hold for every object, and the extension's coming and going.
\i test/sql/prelude.psql

SELECT pg_describe_object(classid, objid, 0) AS without_comment
FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
WHERE e.extname = 'outbox' AND deptype = 'e' AND classid <> 'pg_type'::regclass
  AND NOT EXISTS (SELECT FROM pg_description WHERE classoid = classid AND objoid = objid);

-- A trigger function cannot be called, and the event trigger checks who attaches one.
SELECT proname AS open_to_public FROM pg_proc
WHERE pronamespace = 'outbox'::regnamespace AND has_function_privilege('public', oid, 'EXECUTE')
  AND proname NOT IN ('_capture', '_route');

SELECT proname AS unpinned FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
WHERE pronamespace = 'outbox'::regnamespace AND lanname <> 'c'
  AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false);

-- A publication of all tables makes UPDATE and DELETE fail on a table without a key.
SELECT relname AS without_key FROM pg_class c
WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r'
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary);

SELECT relname AS not_dumped FROM pg_class c
WHERE relnamespace = 'outbox'::regnamespace AND relkind IN ('r', 'S')
  AND oid NOT IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'outbox')
ORDER BY 1;

-- A session that knew the old tables uses the new ones, also within one transaction.
SELECT outbox.emit('t', 'old') \gset
BEGIN;
DROP EXTENSION outbox;
CREATE EXTENSION outbox;
SELECT outbox.pause(), outbox.emit('t', 'new') \gset
COMMIT;
SELECT payload FROM outbox.events;

BEGIN;
DROP EXTENSION outbox;
CREATE EXTENSION outbox;
SELECT outbox.emit('t', 'rolled back') \gset
ROLLBACK;
SELECT outbox.emit('t', 'newer') \gset
SELECT payload FROM outbox.events ORDER BY position;

-- Events with nowhere to go fail the commit.
BEGIN;
SELECT outbox.emit('t', 'homeless') \gset
DROP EXTENSION outbox;
COMMIT;

BEGIN;
DROP EXTENSION outbox;
CREATE ROLE regress_outbox_owner;
ALTER SCHEMA outbox OWNER TO regress_outbox_owner;
\set VERBOSITY terse
CREATE EXTENSION outbox;
ROLLBACK;
