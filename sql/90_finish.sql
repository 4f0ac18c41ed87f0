-- What must come after every other object.

-- Default privileges may have granted these objects to anyone at all.
DO $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT DISTINCT kind, name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM (SELECT 'TABLE', oid::regclass::text, relacl, relowner, tableoid, oid FROM pg_class
              UNION ALL
              SELECT 'ROUTINE', oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner,
                     tableoid, oid
              FROM pg_proc) o (kind, name, acl, owner, classid, objid)
        JOIN pg_depend USING (classid, objid), aclexplode(acl)
        WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'outbox') AND grantee <> owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', g.kind, g.name, g.grantee);
    END LOOP;
    -- Whoever can create a function here can overload one that runs as the owner.
    FOR g IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'outbox' AND grantee <> nspowner
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA outbox FROM %s CASCADE', g.grantee);
    END LOOP;
END $$;

-- A new partition gets its parent's triggers only if its creator may run them. The event trigger checks rights.
GRANT EXECUTE ON FUNCTION outbox._capture, outbox._route TO PUBLIC;

CREATE EVENT TRIGGER outbox_guard_helpers ON ddl_command_end
    WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA', 'ALTER TABLE', 'CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
    EXECUTE FUNCTION outbox._guard_helpers();
ALTER EVENT TRIGGER outbox_guard_helpers ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER outbox_guard_helpers IS 'Checks rights and columns of helpers, and routes new tables';

-- PostgreSQL 14's pg_dump crashes on the rows of an extension's partition, unless it also has a
-- privilege of that partition to dump. This grant adds nothing to what the role can do.
DO $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT relid FROM pg_partition_tree('outbox.log')
                WHERE isleaf AND current_setting('server_version_num')::integer < 150000
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO pg_read_all_data', part);
        DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass AND objoid = part;
    END LOOP;
END $$;
