-- Claims.

-- store/claims.c writes these columns too. Only a subscription's claims have a topic.
CREATE TABLE outbox.claims (
    message_id text COLLATE "C",
    handler    text COLLATE "C",
    topic      text COLLATE "C",
    claimed_at timestamptz NOT NULL,
    PRIMARY KEY (message_id, handler, topic)
) USING heap WITH (vacuum_truncate = false);
CREATE INDEX claims_age ON outbox.claims (claimed_at);
COMMENT ON TABLE outbox.claims IS 'Internal: the messages that each handler has seen';

CREATE TABLE outbox.versions (
    aggregate text COLLATE "C",
    handler   text COLLATE "C",
    version   bigint NOT NULL,
    PRIMARY KEY (aggregate, handler)
) USING heap WITH (fillfactor = 90);
COMMENT ON TABLE outbox.versions IS 'Internal: the newest version of each aggregate that each handler has seen';

SELECT pg_extension_config_dump('outbox.claims', '');
SELECT pg_extension_config_dump('outbox.versions', '');

CREATE FUNCTION outbox._refuse_claim(names text, any_null boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF any_null THEN
        RAISE null_value_not_allowed USING MESSAGE = format('%s must not be NULL', names);
    END IF;
    RAISE invalid_parameter_value USING MESSAGE = format('the texts among %s must have 1 to 1000 bytes', names),
        HINT = 'Pass a hash of a longer one.';
END $$;
COMMENT ON FUNCTION outbox._refuse_claim IS 'Internal: says what is wrong with the arguments of a claim';

CREATE FUNCTION outbox.claim(message_id text, handler text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (octet_length(message_id) BETWEEN 1 AND 1000 AND octet_length(handler) BETWEEN 1 AND 1000) IS NOT TRUE THEN
        PERFORM outbox._refuse_claim('message_id and handler', num_nulls(message_id, handler) > 0);
    END IF;
    INSERT INTO outbox.claims VALUES (message_id, handler, '', clock_timestamp()) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION outbox.claim IS 'True once for each message and handler; rolls back with the transaction';

CREATE FUNCTION outbox.claim_version(aggregate text, version bigint, handler text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (octet_length(aggregate) BETWEEN 1 AND 1000 AND octet_length(handler) BETWEEN 1 AND 1000
        AND version IS NOT NULL) IS NOT TRUE THEN
        PERFORM outbox._refuse_claim('aggregate, version and handler', num_nulls(aggregate, version, handler) > 0);
    END IF;
    INSERT INTO outbox.versions AS v VALUES (aggregate, handler, version)
    ON CONFLICT ON CONSTRAINT versions_pkey DO UPDATE SET version = excluded.version WHERE v.version < excluded.version;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION outbox.claim_version IS 'True if this version of the aggregate is newer than any that the handler has seen';

CREATE FUNCTION outbox._expire_claims(since timestamptz) RETURNS timestamptz
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET enable_tidscan = on AS $$
    WITH expired AS (
        DELETE FROM outbox.claims WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox.claims
            WHERE claimed_at >= coalesce(since, '-infinity')
              AND claimed_at < now() - current_setting('outbox.inbox_retention')::interval
            ORDER BY claimed_at LIMIT 1000 FOR UPDATE SKIP LOCKED))
        RETURNING claimed_at)
    SELECT max(claimed_at) FROM expired HAVING count(*) = 1000
$$;
COMMENT ON FUNCTION outbox._expire_claims IS 'Internal: deletes some expired claims, and returns where to go on if there may be more';
