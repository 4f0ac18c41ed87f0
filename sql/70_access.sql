-- Access levels.

CREATE FUNCTION outbox._set_grants(grantee regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    levels text[] := ARRAY(SELECT level FROM outbox.access WHERE role = grantee);
    g record;
BEGIN
    FOR g IN SELECT * FROM (VALUES
        ('{emit,consume,monitor,operate}'::text[], 'USAGE ON SCHEMA outbox'),
        ('{emit,consume,monitor,operate}', 'EXECUTE ON FUNCTION outbox._allowed, outbox._matches'),
        ('{emit,monitor,operate}', 'SELECT ON outbox.events, outbox.pending_events'),
        ('{emit,monitor,operate}', 'EXECUTE ON FUNCTION outbox.wait, outbox.find, outbox._payload, outbox._uncommitted'),
        ('{consume,operate}', 'EXECUTE ON FUNCTION outbox.claim, outbox.claim_version, outbox.subscribe,
                               outbox.unsubscribe, outbox.seek, outbox.inbox_retry, outbox.inbox_discard'),
        ('{consume,monitor,operate}', 'SELECT ON outbox.subscriptions, outbox.inbox_failures'),
        ('{consume,monitor,operate}', 'EXECUTE ON FUNCTION outbox._covers, outbox._relay, outbox._origin'),
        ('{emit,operate}', 'EXECUTE ON FUNCTION outbox.emit, outbox.set_context'),
        ('{emit,operate}', 'EXECUTE ON ROUTINE outbox.capture, outbox.uncapture, outbox.backfill, outbox.route,
                            outbox.route_tables, outbox.unroute'),
        ('{emit,monitor,operate}', 'SELECT ON outbox.helpers, outbox.route_rules'),
        ('{monitor,operate}', 'SELECT ON outbox.failed_events, outbox.status, outbox.topic_stats'),
        ('{monitor,operate}', 'EXECUTE ON FUNCTION outbox.check, outbox.metrics, outbox._backlog, outbox._tally'),
        ('{operate}', 'SELECT ON outbox.topic_options, outbox.avro_schemas'),
        ('{operate}', 'EXECUTE ON FUNCTION outbox.retry, outbox.retry_all, outbox.discard, outbox.discard_all,
                       outbox.replay, outbox.erase, outbox.reset, outbox.pause, outbox.resume,
                       outbox.configure_topic')) v (needs, privilege)
    LOOP
        EXECUTE format(CASE WHEN g.needs && levels THEN 'GRANT %s TO %s' ELSE 'REVOKE %s FROM %s' END,
                       g.privilege, grantee);
    END LOOP;
    DELETE FROM outbox.route_rules WHERE author = grantee AND NOT levels && '{emit,operate}';
END $$;
COMMENT ON FUNCTION outbox._set_grants IS 'Internal: makes a role''s privileges match its levels';

CREATE FUNCTION outbox.grant_access(role regrole, level text, topics text[] DEFAULT '{*}') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_access';
COMMENT ON FUNCTION outbox.grant_access IS 'Gives a role the level emit, consume, monitor or operate on these topics or prefixes';

CREATE FUNCTION outbox.revoke_access(role regrole) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access';
COMMENT ON FUNCTION outbox.revoke_access IS 'Takes all levels from a role';
