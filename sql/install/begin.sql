-- The schema may have been there before.

DO $$
DECLARE
    g record;
BEGIN
    IF NOT (SELECT r.rolsuper FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
            WHERE n.nspname = 'outbox') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "outbox" is not owned by a superuser',
            DETAIL = 'Its owner could replace the objects that the relay runs.',
            HINT = 'Rename that schema, or run ALTER SCHEMA outbox OWNER TO CURRENT_USER.';
    END IF;
    IF EXISTS (SELECT FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace) THEN
        RAISE duplicate_function USING
            MESSAGE = 'schema "outbox" already has functions',
            DETAIL = 'The relay could call one of them in place of its own.',
            HINT = 'Move them to another schema, or rename that schema.';
    END IF;
    -- Whoever can create a function here can overload one that runs as the owner.
    FOR g IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'outbox' AND grantee <> nspowner
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA outbox FROM %s CASCADE', g.grantee);
    END LOOP;
END $$;
