\echo Use "CREATE EXTENSION outbox" or "ALTER EXTENSION outbox UPDATE" to load this file. \quit

-- Names that start with an underscore, and most tables, are internal, and their comments say so.
-- docs/design.md explains how they fit together.

SET LOCAL search_path = pg_catalog, pg_temp;

-- A server goes on with the library that it has loaded, whatever files were installed since.
LOAD 'MODULE_PATHNAME';
DO $$
DECLARE
    -- Only release 1.0 does not say.
    library constant text := coalesce(current_setting('outbox.library_version', true), '1.0');
    script constant text := (SELECT extversion FROM pg_extension WHERE extname = 'outbox');
BEGIN
    IF library <> script THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('outbox %s needs its own library, but the server has loaded that of %s', script, library),
            HINT = 'Restart the server, then run the command again.';
    END IF;
END $$;

-- Only the objects that this script adds get their privileges set. It lasts until the commit.
SELECT set_config('outbox_script.earlier_objects', ARRAY(
    SELECT format('%s/%s', classid, objid) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND extname = 'outbox')::text, true);
