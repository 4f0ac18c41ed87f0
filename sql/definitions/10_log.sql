-- Whose the log is, and which of its rows are unsent.

CREATE OR REPLACE FUNCTION outbox._origin() RETURNS bigint
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_origin_needs_library_1_1';
COMMENT ON FUNCTION outbox._origin IS 'Internal: the number that marks this database''s own events';

CREATE OR REPLACE FUNCTION outbox._announce() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_announce_needs_library_1_1';
COMMENT ON FUNCTION outbox._announce IS 'Internal: has sessions and the relay reread their state at commit';

-- Row triggers, enabled always, so that they also fire for a restore or a subscription.
CREATE OR REPLACE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE OF adopted_by, segment ON outbox.cursors
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
CREATE OR REPLACE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE ON outbox.access
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
CREATE OR REPLACE TRIGGER announce AFTER INSERT OR DELETE OR UPDATE ON outbox.topic_options
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
CREATE OR REPLACE TRIGGER announce AFTER INSERT OR DELETE ON outbox.pauses
    FOR EACH ROW EXECUTE FUNCTION outbox._announce();
ALTER TABLE outbox.cursors ENABLE ALWAYS TRIGGER announce;
ALTER TABLE outbox.access ENABLE ALWAYS TRIGGER announce;
ALTER TABLE outbox.topic_options ENABLE ALWAYS TRIGGER announce;
ALTER TABLE outbox.pauses ENABLE ALWAYS TRIGGER announce;

CREATE OR REPLACE FUNCTION outbox._add_own_cursor() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO outbox.cursors (origin, installation, adopted_by, position)
    SELECT outbox._origin(), last_value, outbox._origin(), 0 FROM outbox.installation
    WHERE NOT EXISTS (SELECT FROM outbox.cursors WHERE origin = outbox._origin())
    ON CONFLICT DO NOTHING
$$;
COMMENT ON FUNCTION outbox._add_own_cursor IS 'Internal: gives a new or copied database its cursor';

CREATE OR REPLACE FUNCTION outbox._open_segment() RETURNS smallint
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_open_segment_needs_library_1_1';
COMMENT ON FUNCTION outbox._open_segment IS 'Internal: the segment that takes new rows';

CREATE OR REPLACE FUNCTION outbox._matches(topic text, patterns text[]) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'outbox_matches_needs_library_1_1';
COMMENT ON FUNCTION outbox._matches IS 'Internal: whether any of the patterns covers the topic';

-- Arrays, because a subquery for each row costs several times the rest of a scan.
CREATE OR REPLACE VIEW outbox._log AS
    SELECT *, segment >= 0 AND position <= coalesce(
                  (SELECT array_agg(position ORDER BY origin) FROM outbox.cursors)[array_position(
                      (SELECT array_agg(origin ORDER BY origin) FROM outbox.cursors), origin)], 0) AS passed
    FROM outbox.log;
COMMENT ON VIEW outbox._log IS 'Internal: every stored event, and whether its cursor has passed it';

-- Given both ends of the range, the planner takes it for a short one and uses the index.
CREATE OR REPLACE VIEW outbox._unsent_in_ring AS
    SELECT * FROM outbox._log
    WHERE segment >= 0 AND state IS NULL AND NOT passed
      AND position > (SELECT min(position) FROM outbox.cursors) AND position <= (SELECT 9223372036854775807);
COMMENT ON VIEW outbox._unsent_in_ring IS 'Internal: the events of the ring that the cursor has yet to pass';

-- Each branch can use an index, which one condition on outbox.log could not.
CREATE OR REPLACE VIEW outbox._unsent AS
    SELECT *, false AS passed FROM outbox.parked WHERE state NOT IN ('discarded', 'erased')
    UNION ALL SELECT *, false FROM outbox.loose
    UNION ALL TABLE outbox._unsent_in_ring;
COMMENT ON VIEW outbox._unsent IS 'Internal: the events that are neither published nor discarded';
