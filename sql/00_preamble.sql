\echo Use "CREATE EXTENSION outbox" to load this file. \quit

-- Names that start with an underscore, and most tables, are internal, and their comments say so.
-- docs/design.md explains how they fit together.

DO $$
BEGIN
    IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
            WHERE n.nspname OPERATOR(pg_catalog.=) 'outbox') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "outbox" is not owned by a superuser',
            DETAIL = 'Its owner could replace the objects that the relay runs.',
            HINT = 'Rename that schema, or run ALTER SCHEMA outbox OWNER TO CURRENT_USER.';
    END IF;
    IF EXISTS (SELECT FROM pg_catalog.pg_proc
               WHERE pronamespace OPERATOR(pg_catalog.=) 'outbox'::pg_catalog.regnamespace) THEN
        RAISE duplicate_function USING
            MESSAGE = 'schema "outbox" already has functions',
            DETAIL = 'The relay could call one of them in place of its own.',
            HINT = 'Move them to another schema, or rename that schema.';
    END IF;
END $$;

SET LOCAL search_path = pg_catalog, pg_temp;
