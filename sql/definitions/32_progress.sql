-- How the relay records what it has published.

CREATE OR REPLACE FUNCTION outbox._save_cursor(reached bigint, topics text[], events bigint[], bytes bigint[])
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE outbox.cursors SET position = reached WHERE adopted_by = outbox._origin() AND followed AND position < reached;
    IF FOUND THEN
        INSERT INTO outbox.marks VALUES (outbox._origin(), reached, now()) ON CONFLICT DO NOTHING;
    END IF;
    PERFORM outbox._add_to_totals(outbox._origin(), topics, events, bytes);
END $$;
COMMENT ON FUNCTION outbox._save_cursor IS 'Internal: records how far the relay has come';

CREATE OR REPLACE FUNCTION outbox._save_intent(
    of_role integer, slot integer, token text, topic text, sent_ranges bigint[], sent_rows bigint[],
    reached bigint, done_ranges bigint[], done_rows bigint[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO outbox.intents
    VALUES (outbox._origin(), of_role, slot, token, topic, sent_ranges, sent_rows, reached, done_ranges, done_rows)
    ON CONFLICT ON CONSTRAINT intents_pkey DO UPDATE
        SET (slot, token, topic, sent_ranges, sent_rows, reached, done_ranges, done_rows)
          = (slot, token, topic, sent_ranges, sent_rows, reached, done_ranges, done_rows);
END $$;
COMMENT ON FUNCTION outbox._save_intent IS 'Internal: records what a Kafka transaction is about to commit';

CREATE OR REPLACE FUNCTION outbox._mark_published(ranges bigint[], positions bigint[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outbox._settle(ARRAY(
        SELECT ROW(position, segment, coalesce(revision, 0), 'published', lane, NULL, NULL, false, false)::outbox._outcome
        FROM (SELECT u.* FROM generate_series(1, cardinality(ranges), 2) n,
              LATERAL (SELECT * FROM outbox._unsent_in_ring WHERE position BETWEEN ranges[n] AND ranges[n + 1] OFFSET 0) u
              WHERE u.origin = ANY (ARRAY(SELECT origin FROM outbox.cursors
                                          WHERE adopted_by = outbox._origin() AND followed))
              UNION ALL
              SELECT * FROM outbox._log
              WHERE segment < 0 AND position = ANY (positions)
                AND coalesce(state, '') NOT IN ('discarded', 'erased')) unsent));
END $$;
COMMENT ON FUNCTION outbox._mark_published IS 'Internal: stores that an earlier relay published these events';

CREATE OR REPLACE FUNCTION outbox._resolve_intent(of_role integer, committed boolean) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._mark_published(sent_ranges, sent_rows) FROM outbox.intents
    WHERE committed AND origin = outbox._origin() AND role = of_role;
    DELETE FROM outbox.intents WHERE origin = outbox._origin() AND role = of_role;
$$;
COMMENT ON FUNCTION outbox._resolve_intent IS 'Internal: ends the doubt about an earlier relay''s Kafka transaction';
