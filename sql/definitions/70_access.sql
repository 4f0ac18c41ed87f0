-- Access levels.

-- An object is new from the script that creates it until that commits; see sql/preamble.sql.
CREATE OR REPLACE VIEW outbox._objects AS
    SELECT kind, name, identity, acl, owner,
           format('%s/%s', classid, objid)
               <> ALL (nullif(current_setting('outbox_script.earlier_objects', true), '')::text[]) AS is_new
    FROM (SELECT 'TABLE', relname, oid::regclass::text, relacl, relowner, tableoid, oid FROM pg_class
          UNION ALL
          SELECT 'ROUTINE', proname, oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner,
                 tableoid, oid
          FROM pg_proc) o (kind, name, identity, acl, owner, classid, objid)
    JOIN pg_depend USING (classid, objid)
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'outbox');
COMMENT ON VIEW outbox._objects IS 'Internal: the tables, views and routines of the extension';

CREATE OR REPLACE VIEW outbox._privileges AS
    SELECT '{emit,consume,monitor,operate}'::text[] AS levels, 'USAGE ON SCHEMA outbox' AS privilege, false AS is_new
    UNION ALL
    SELECT levels, format('%s ON %s %s', CASE kind WHEN 'TABLE' THEN 'SELECT' ELSE 'EXECUTE' END, kind, identity), is_new
    FROM (VALUES
        ('{emit,consume,monitor,operate}'::text[], '{_allowed, _matches}'::name[]),
        ('{emit,monitor,operate}', '{events, pending_events, wait, find, _payload, _uncommitted, helpers, route_rules}'),
        ('{consume,operate}', '{claim, claim_version, subscribe, unsubscribe, seek, inbox_retry, inbox_discard}'),
        ('{consume,monitor,operate}', '{subscriptions, inbox_failures, _covers, _relay, _origin}'),
        ('{emit,operate}', '{emit, set_context, capture, uncapture, backfill, route, route_tables, unroute}'),
        ('{monitor,operate}', '{failed_events, status, topic_stats, check, metrics, _backlog, _tally}'),
        ('{operate}', '{topic_options, avro_schemas, retry, retry_all, discard, discard_all, replay, erase, reset,
                        pause, resume, configure_topic}')) v (levels, names)
    JOIN outbox._objects ON name = ANY (names);
COMMENT ON VIEW outbox._privileges IS 'Internal: each privilege, and the levels that give it';

CREATE OR REPLACE FUNCTION outbox._set_grants(grantee regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    levels text[] := ARRAY(SELECT level FROM outbox.access WHERE role = grantee);
    p record;
BEGIN
    FOR p IN TABLE outbox._privileges LOOP
        EXECUTE format(CASE WHEN p.levels && levels THEN 'GRANT %s TO %s' ELSE 'REVOKE %s FROM %s' END,
                       p.privilege, grantee);
    END LOOP;
    DELETE FROM outbox.route_rules WHERE author = grantee AND NOT levels && '{emit,operate}';
END $$;
COMMENT ON FUNCTION outbox._set_grants IS 'Internal: makes a role''s privileges match its levels';

-- The server takes a grant that a script makes for part of the extension, and leaves it out of dumps. So
-- an update only touches each role's rows, and this runs at its commit, under whichever role is then set.
CREATE OR REPLACE FUNCTION outbox._grant_new_objects() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p record;
BEGIN
    FOR p IN SELECT privilege FROM outbox._privileges
             JOIN outbox.access a ON a.level = ANY (levels) JOIN pg_roles r ON r.oid = a.role
             WHERE is_new AND (a.role, a.level) = (NEW.role, NEW.level)
    LOOP
        EXECUTE format('GRANT %s TO %s', p.privilege, NEW.role);
    END LOOP;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION outbox._grant_new_objects IS 'Internal: gives a role what an update has added to its level';

DROP TRIGGER IF EXISTS grant_new_objects ON outbox.access;
CREATE CONSTRAINT TRIGGER grant_new_objects AFTER UPDATE OF role ON outbox.access INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION outbox._grant_new_objects();
ALTER TABLE outbox.access ENABLE ALWAYS TRIGGER grant_new_objects;

CREATE OR REPLACE FUNCTION outbox.grant_access(role regrole, level text, topics text[] DEFAULT '{*}') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_access_needs_library_1_1';
COMMENT ON FUNCTION outbox.grant_access IS 'Gives a role the level emit, consume, monitor or operate on these topics or prefixes';

CREATE OR REPLACE FUNCTION outbox.revoke_access(role regrole) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access_needs_library_1_1';
COMMENT ON FUNCTION outbox.revoke_access IS 'Takes all levels from a role';
