-- Claims.

-- store/claims.c writes these columns, and format/claim_key.c describes the key.
CREATE TABLE outbox.claims (
    claimed_at timestamptz NOT NULL,
    key        bytea PRIMARY KEY
) USING heap WITH (vacuum_truncate = false);
COMMENT ON TABLE outbox.claims IS 'Internal: the messages that each handler has seen';

-- At most one row. A dump leaves it out, since a restore moves the claims to other pages.
CREATE TABLE outbox.sweep (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    began_at  timestamptz NOT NULL,
    next_page bigint -- NULL between sweeps
) USING heap;
COMMENT ON TABLE outbox.sweep IS 'Internal: how far the search for expired claims has come';

-- store/versions.c writes these columns.
CREATE TABLE outbox.versions (
    aggregate text COLLATE "C",
    handler   text COLLATE "C",
    version   bigint NOT NULL,
    PRIMARY KEY (aggregate, handler)
) USING heap WITH (fillfactor = 90);
COMMENT ON TABLE outbox.versions IS 'Internal: the newest version of each aggregate that each handler has seen';

SELECT pg_extension_config_dump('outbox.claims', '');
SELECT pg_extension_config_dump('outbox.versions', '');

CREATE FUNCTION outbox.claim(message_id text, handler text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim';
COMMENT ON FUNCTION outbox.claim IS 'True once for each message and handler; rolls back with the transaction';

CREATE FUNCTION outbox.claim_version(aggregate text, version bigint, handler text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim_version';
COMMENT ON FUNCTION outbox.claim_version IS 'True if this version of the aggregate is newer than any that the handler has seen';

-- An index on claimed_at would cost every claim more than eight sweeps in each retention do.
CREATE FUNCTION outbox._expire_claims() RETURNS boolean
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
