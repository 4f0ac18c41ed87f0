-- Restored and copied databases.

CREATE OR REPLACE FUNCTION outbox._adopt() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._add_own_cursor();
    INSERT INTO outbox.cursors (origin, installation, adopted_by, position)
    SELECT DISTINCT origin, 0, 0, 0 FROM outbox.log WHERE origin NOT IN (SELECT origin FROM outbox.cursors);
    UPDATE outbox.cursors SET adopted_by = outbox._origin(), followed = false WHERE adopted_by <> outbox._origin();
$$;
COMMENT ON FUNCTION outbox._adopt IS 'Internal: takes over the events that another database wrote';

-- A template copy has the installation of its source. With nothing unsent and no subscription,
-- it cannot send anything twice.
CREATE OR REPLACE FUNCTION outbox._start_relay() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._add_own_cursor();
    SELECT outbox._save_cursor(reached, '{}', '{}', '{}'), outbox._mark_published(done_ranges, done_rows)
    FROM outbox.intents WHERE origin = outbox._origin();
    UPDATE outbox.cursors c SET adopted_by = outbox._origin()
    WHERE adopted_by <> outbox._origin()
      AND adopted_by IN (SELECT origin FROM outbox.cursors
                         WHERE installation = (SELECT last_value FROM outbox.installation))
      AND CASE WHEN adopted_by <> outbox._origin() -- or the planner would look at every start
               THEN NOT EXISTS (SELECT FROM outbox._unsent WHERE origin <> outbox._origin())
                    AND NOT EXISTS (SELECT FROM outbox.subscribers WHERE origin <> outbox._origin()) END;
    -- The ranges of an intent would cover adopted events that no relay has read.
    WITH adopted AS (
        UPDATE outbox.cursors SET followed = true WHERE adopted_by = outbox._origin() AND NOT followed RETURNING 1)
    DELETE FROM outbox.intents WHERE origin = outbox._origin() AND EXISTS (TABLE adopted);
$$;
COMMENT ON FUNCTION outbox._start_relay IS 'Internal: prepares the tables for a relay';

-- A template copy that _start_relay() is about to adopt does not count.
CREATE OR REPLACE VIEW outbox._restored AS
    SELECT true AS restored FROM outbox.cursors
    WHERE adopted_by <> outbox._origin()
      AND (EXISTS (SELECT FROM outbox.cursors WHERE origin = outbox._origin())
           OR adopted_by NOT IN (SELECT origin FROM outbox.cursors
                                 WHERE installation = (SELECT last_value FROM outbox.installation))
           OR EXISTS (SELECT FROM outbox._unsent WHERE origin <> outbox._origin())
           OR EXISTS (SELECT FROM outbox.subscribers WHERE origin <> outbox._origin()))
    LIMIT 1;
COMMENT ON VIEW outbox._restored IS 'Internal: holds a row while this copy waits for outbox.resume()';

CREATE OR REPLACE FUNCTION outbox._note_foreign_origin(foreign_origin bigint) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Its own cursor row may be on its way, so a placeholder under another key marks the copy.
    INSERT INTO outbox.cursors (origin, installation, adopted_by, position)
    VALUES (~ foreign_origin, 0, 0, 0) ON CONFLICT DO NOTHING
$$;
COMMENT ON FUNCTION outbox._note_foreign_origin IS 'Internal: enters the state restored';
