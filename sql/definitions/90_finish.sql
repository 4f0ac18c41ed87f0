-- What must come after every other object.

-- Default privileges may have granted these objects to anyone at all.
DO $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT DISTINCT kind, identity, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM outbox._objects, aclexplode(acl) WHERE is_new AND grantee <> owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', g.kind, g.identity, g.grantee);
    END LOOP;
END $$;

-- An event trigger cannot be replaced, so sql/update/begin.sql drops it.
CREATE EVENT TRIGGER outbox_guard_helpers ON ddl_command_end
    WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA', 'ALTER TABLE', 'CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
    EXECUTE FUNCTION outbox._guard_helpers();
ALTER EVENT TRIGGER outbox_guard_helpers ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER outbox_guard_helpers IS 'Checks rights and columns of helpers, and routes new tables';
