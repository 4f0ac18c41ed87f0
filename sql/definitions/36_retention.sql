-- Turning the ring.

CREATE OR REPLACE FUNCTION outbox._has_pages(segment regclass) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$ SELECT pg_relation_size(segment) > 0 $$;
COMMENT ON FUNCTION outbox._has_pages IS 'Internal: whether a segment was written since it was last emptied';

CREATE OR REPLACE FUNCTION outbox._turn_ring() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    retention interval := current_setting('outbox.retention');
    ring outbox.cursors;
    name regclass;
BEGIN
    SELECT * INTO ring FROM outbox.cursors WHERE origin = outbox._origin();
    FOR n IN 0..3 LOOP
        name := format('outbox.log_%s', n);
        CONTINUE WHEN n = ring.segment OR NOT outbox._has_pages(name) OR ring.drained_at[n] + retention > now();
        BEGIN
            -- Tried, never queued for: writers would queue behind it.
            EXECUTE format('LOCK %s IN %s MODE NOWAIT', name,
                           CASE WHEN ring.drained_at[n] IS NULL THEN 'SHARE' ELSE 'ACCESS EXCLUSIVE' END);
        EXCEPTION WHEN lock_not_available THEN
            CONTINUE;
        END;
        CONTINUE WHEN EXISTS (SELECT FROM outbox._unsent_in_ring WHERE segment = n::smallint);
        IF ring.drained_at[n] IS NOT NULL THEN
            EXECUTE format('TRUNCATE %s', name);
        END IF;
        UPDATE outbox.cursors SET drained_at[n] = CASE WHEN ring.drained_at[n] IS NULL THEN now() END
        WHERE origin = ring.origin;
    END LOOP;

    IF ring.opened_at + retention / 2 <= now()
       AND outbox._has_pages(format('outbox.log_%s', ring.segment)::regclass)
       AND NOT outbox._has_pages(format('outbox.log_%s', (ring.segment + 1) % 4)::regclass) THEN
        UPDATE outbox.cursors SET segment = (segment + 1) % 4, opened_at = now(), drained_at[(segment + 1) % 4] = NULL
        WHERE origin = ring.origin;
    END IF;
    DELETE FROM outbox.marks
    WHERE position < coalesce((SELECT min(position) FROM outbox.log WHERE segment >= 0), 9223372036854775807);
END $$;
COMMENT ON FUNCTION outbox._turn_ring IS 'Internal: empties expired segments and opens the next';
