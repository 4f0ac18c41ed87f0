-- What must come after every other object.

-- An event trigger cannot be replaced, so sql/update/begin.sql drops it.
CREATE EVENT TRIGGER outbox_guard_helpers ON ddl_command_end
    WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA', 'ALTER TABLE', 'CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
    EXECUTE FUNCTION outbox._guard_helpers();
ALTER EVENT TRIGGER outbox_guard_helpers ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER outbox_guard_helpers IS 'Checks rights and columns of helpers, and routes new tables';

DO $$
DECLARE
    extension_owner constant regrole := (SELECT relowner FROM pg_class WHERE oid = 'outbox.log'::regclass);
    g record;
BEGIN
    -- Another superuser may run an update, and the library runs its SQL as the owner of the tables.
    FOR g IN SELECT kind, identity FROM outbox._objects WHERE is_new AND owner <> extension_owner LOOP
        EXECUTE format('ALTER %s %s OWNER TO %s', g.kind, g.identity, extension_owner);
    END LOOP;
    IF (SELECT rolsuper FROM pg_roles WHERE oid = extension_owner) THEN
        EXECUTE format('ALTER EVENT TRIGGER outbox_guard_helpers OWNER TO %s', extension_owner);
    END IF;

    -- Default privileges may have granted these objects to anyone at all.
    FOR g IN
        SELECT DISTINCT kind, identity, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM outbox._objects, aclexplode(acl) WHERE is_new AND grantee <> owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', g.kind, g.identity, g.grantee);
    END LOOP;
END $$;
