-- outbox.capture() and outbox.route().

-- These functions keep their arguments by name, as JSON in the triggers that they create.
CREATE OR REPLACE FUNCTION outbox.capture(
    tbl regclass, topic text, columns text[], key_columns text[] DEFAULT NULL,
    operations text[] DEFAULT '{insert,update,delete}', condition text DEFAULT NULL,
    tombstones boolean DEFAULT false, backfill boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_needs_library_1_1';
COMMENT ON FUNCTION outbox.capture IS 'Publishes the changes to these columns of a table';

CREATE OR REPLACE PROCEDURE outbox.backfill(tbl regclass, batch_size integer DEFAULT 1000)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_backfill_needs_library_1_1';
COMMENT ON PROCEDURE outbox.backfill IS 'Emits the rows of a captured table in batches, while writers go on';

CREATE OR REPLACE FUNCTION outbox.uncapture(tbl regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'outbox_uncapture_needs_library_1_1';
COMMENT ON FUNCTION outbox.uncapture IS 'Ends outbox.capture(); false if the table was not captured';

CREATE OR REPLACE FUNCTION outbox.route(
    tbl regclass, topic text DEFAULT 'outbox.event.${aggregatetype}',
    id_column text DEFAULT NULL, key_column text DEFAULT NULL, payload_column text DEFAULT 'payload',
    type_column text DEFAULT NULL, partition_column text DEFAULT NULL, schema_id_column text DEFAULT NULL,
    correlation_id_column text DEFAULT NULL, header_columns text[] DEFAULT NULL, envelope text DEFAULT NULL,
    keep_rows boolean DEFAULT true, tombstones boolean DEFAULT false, allowed_topics text[] DEFAULT NULL,
    take_over text DEFAULT NULL, take_over_order text[] DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_route_needs_library_1_1';
COMMENT ON FUNCTION outbox.route IS
    'Turns each INSERT into an outbox table into an event, and counts the existing rows that it takes over';

CREATE OR REPLACE FUNCTION outbox.route_tables(
    schema regnamespace, suffix text, topic text DEFAULT 'outbox.event.${aggregatetype}',
    id_column text DEFAULT NULL, key_column text DEFAULT NULL, payload_column text DEFAULT 'payload',
    type_column text DEFAULT NULL, partition_column text DEFAULT NULL, schema_id_column text DEFAULT NULL,
    correlation_id_column text DEFAULT NULL, header_columns text[] DEFAULT NULL, envelope text DEFAULT NULL,
    keep_rows boolean DEFAULT true, tombstones boolean DEFAULT false, allowed_topics text[] DEFAULT NULL,
    later_tables boolean DEFAULT NULL) RETURNS TABLE (tbl regclass, routed boolean, problem text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_route_tables_needs_library_1_1';
COMMENT ON FUNCTION outbox.route_tables IS
    'Routes each table of a schema whose name has this suffix, and reports those of the wrong shape';

CREATE OR REPLACE FUNCTION outbox.unroute(tbl regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'outbox_unroute_needs_library_1_1';
COMMENT ON FUNCTION outbox.unroute IS 'Ends outbox.route(); false if the table was not routed';

CREATE OR REPLACE FUNCTION outbox._capture()
    RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_trigger_needs_library_1_1';
COMMENT ON FUNCTION outbox._capture IS 'Internal: the trigger of outbox.capture()';

CREATE OR REPLACE FUNCTION outbox._route()
    RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_route_trigger_needs_library_1_1';
COMMENT ON FUNCTION outbox._route IS 'Internal: the trigger of outbox.route()';

CREATE OR REPLACE VIEW outbox._helper_triggers AS
    SELECT oid, tgrelid, kind, tgenabled IN ('O', 'A') AS enabled,
           convert_from(rtrim(tgargs, decode('00', 'hex')), getdatabaseencoding()) AS options
    FROM pg_trigger
    JOIN (VALUES ('outbox._capture'::regproc::oid, 'capture'), ('outbox._route'::regproc::oid, 'route'))
         helper (tgfoid, kind) USING (tgfoid)
    WHERE tgparentid = 0;
COMMENT ON VIEW outbox._helper_triggers IS 'Internal: the triggers of helpers, without their copies on partitions';

CREATE OR REPLACE VIEW outbox.helpers AS
    SELECT tgrelid::regclass AS tbl, kind, options::jsonb ->> 'topic' AS topic, bool_and(enabled) AS enabled,
           options::jsonb - 'topic' AS options
    FROM outbox._helper_triggers t GROUP BY tgrelid, kind, t.options;
COMMENT ON VIEW outbox.helpers IS 'The captured and the routed tables';

CREATE OR REPLACE FUNCTION outbox._set_route_rule(of_schema regnamespace, of_suffix text, new_options jsonb, of_author oid)
    RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM outbox.route_rules r USING pg_namespace n
    WHERE n.oid = of_schema AND schema = n.nspname AND suffix = of_suffix AND pg_has_role(of_author, r.author::oid, 'USAGE');
    INSERT INTO outbox.route_rules
    SELECT nspname, of_suffix, of_author, new_options FROM pg_namespace WHERE oid = of_schema AND new_options IS NOT NULL;
$$;
COMMENT ON FUNCTION outbox._set_route_rule IS 'Internal: sets or removes a rule for later tables';

CREATE OR REPLACE VIEW outbox._routable AS
    SELECT oid AS tbl, relnamespace::regnamespace AS schema, relname::text AS name, relowner AS owner
    FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition;
COMMENT ON VIEW outbox._routable IS 'Internal: the tables that outbox.route_tables() considers';

-- A rule reaches only the tables that its author could route by hand.
CREATE OR REPLACE VIEW outbox._rules_for_new_tables AS
    SELECT DISTINCT ON (t.tbl) t.tbl, r.options, r.author
    FROM outbox.route_rules r
    JOIN pg_namespace n ON n.nspname = r.schema
    JOIN outbox._routable t ON t.schema = n.oid AND right(t.name, length(r.suffix)) = r.suffix
    JOIN pg_event_trigger_ddl_commands() c ON c.classid = 'pg_class'::regclass AND c.objid = t.tbl
    WHERE pg_has_role(r.author::oid, t.owner, 'USAGE')
    ORDER BY t.tbl, length(r.suffix) DESC, r.author;
COMMENT ON VIEW outbox._rules_for_new_tables IS 'Internal: the tables that this command has created, with their rules';

CREATE OR REPLACE VIEW outbox._touched_helpers AS
    WITH RECURSIVE altered (tbl) AS (
        SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass
        UNION
        SELECT inhrelid FROM altered JOIN pg_inherits ON inhparent = tbl)
    SELECT t.tgrelid, t.kind, t.options, true AS is_new
    FROM pg_event_trigger_ddl_commands() c,
    LATERAL (SELECT * FROM outbox._helper_triggers WHERE c.classid = 'pg_trigger'::regclass AND oid = c.objid OFFSET 0) t
    UNION
    SELECT t.tgrelid, t.kind, t.options, false
    FROM altered a, LATERAL (SELECT * FROM outbox._helper_triggers WHERE tgrelid = a.tbl OFFSET 0) t;
COMMENT ON VIEW outbox._touched_helpers IS 'Internal: the helpers that this command has created, or whose table it has altered';

CREATE OR REPLACE FUNCTION outbox._guard_helpers()
    RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_guard_helpers_needs_library_1_1';
COMMENT ON FUNCTION outbox._guard_helpers IS 'Internal: checks rights and columns of helpers, and routes new tables';
