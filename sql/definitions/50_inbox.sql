-- Claims.

CREATE OR REPLACE FUNCTION outbox.claim(message_id text, handler text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim_needs_library_1_1';
COMMENT ON FUNCTION outbox.claim IS 'True once for each message and handler; rolls back with the transaction';

CREATE OR REPLACE FUNCTION outbox.claim_version(aggregate text, version bigint, handler text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim_version_needs_library_1_1';
COMMENT ON FUNCTION outbox.claim_version IS 'True if this version of the aggregate is newer than any that the handler has seen';

-- An index on claimed_at would cost every claim more than eight sweeps in each retention do.
CREATE OR REPLACE FUNCTION outbox._expire_claims() RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_tidscan = on SET enable_seqscan = off
    SET timezone = 'UTC' AS $$
DECLARE
    most_pages constant integer := 64;
    most_claims constant integer := 1000;
    retention interval := current_setting('outbox.inbox_retention');
    pages bigint := pg_relation_size('outbox.claims') / current_setting('block_size')::integer;
    began timestamptz;
    page bigint;
    start tid;
    stop tid;
    expired tid[];
BEGIN
    SELECT began_at, next_page INTO began, page FROM outbox.sweep;
    IF page IS NULL THEN
        IF pages = 0 OR began BETWEEN now() - retention / 8 AND now() THEN
            RETURN false;
        END IF;
        began := now();
        page := 0;
    END IF;
    start := format('(%s,0)', page);
    page := page + most_pages;
    stop := format('(%s,0)', page);
    expired := ARRAY(SELECT ctid FROM outbox.claims WHERE ctid >= start AND ctid < stop AND claimed_at < now() - retention
                     LIMIT most_claims FOR UPDATE SKIP LOCKED);
    DELETE FROM outbox.claims WHERE ctid = ANY (expired);
    IF cardinality(expired) = most_claims THEN
        page := (expired[most_claims]::text::point)[0];
    ELSIF page >= pages THEN
        page := NULL;
    END IF;
    INSERT INTO outbox.sweep VALUES (true, began, page)
    ON CONFLICT (only_row) DO UPDATE SET (began_at, next_page) = (began, page);
    RETURN page IS NOT NULL;
END $$;
COMMENT ON FUNCTION outbox._expire_claims IS 'Internal: deletes the expired claims of a few pages; true while a sweep goes on';
