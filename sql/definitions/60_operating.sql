-- Operating.
-- Each public function checks the caller's rights in C, then runs its internal twin as the owner.
-- Parked events are only marked here: the relay alone moves them, and frees their lanes.

CREATE OR REPLACE FUNCTION outbox._emit_again(event outbox.log, topic text, value bytea, format "char", replayed boolean)
    RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_emit_again_needs_library_1_1';
COMMENT ON FUNCTION outbox._emit_again IS 'Internal: emits a copy of a stored event';

CREATE OR REPLACE FUNCTION outbox._with_value(event outbox.log, value bytea, format "char") RETURNS outbox.log
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'outbox_with_value_needs_library_1_1';
COMMENT ON FUNCTION outbox._with_value IS 'Internal: a stored event with another value, encoded and checked';

CREATE OR REPLACE FUNCTION outbox._remove(positions bigint[], new_state text, reason text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    removed bigint;
BEGIN
    FOR attempt IN 1..100 LOOP
        BEGIN
            IF new_state = 'erased' THEN
                WITH deleted AS (
                    DELETE FROM outbox.log WHERE position = ANY (positions) AND segment <> -2 RETURNING 1
                ), blanked AS (
                    UPDATE outbox.log
                    SET state = 'erased', revision = revision + 1, next_attempt_at = NULL, holds_topic = false,
                        key = NULL, value = NULL, headers = NULL, event_type = NULL, correlation_id = NULL,
                        traceparent = NULL, source_id = NULL
                    WHERE position = ANY (positions) AND segment = -2 AND state <> 'erased' RETURNING 1
                )
                SELECT (SELECT count(*) FROM deleted) + (SELECT count(*) FROM blanked) INTO removed;
            ELSE
                UPDATE outbox.log
                SET state = 'discarded', revision = coalesce(revision, 0) + 1, changed_at = now(),
                    segment = CASE WHEN segment = -2 THEN segment ELSE outbox._open_segment() END,
                    last_error = coalesce(reason, last_error), next_attempt_at = NULL, holds_topic = false
                WHERE position = ANY (positions) AND (state IS NULL OR state NOT IN ('published', 'discarded', 'erased'));
                GET DIAGNOSTICS removed = ROW_COUNT;
            END IF;
            RETURN removed;
        EXCEPTION WHEN serialization_failure THEN
            -- The relay moved a row to another partition meanwhile.
            IF attempt = 100 OR current_setting('transaction_isolation') <> 'read committed' THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    RETURN removed;
END $$;
COMMENT ON FUNCTION outbox._remove IS 'Internal: discards or erases the events at these positions';

CREATE OR REPLACE FUNCTION outbox._refuse_id(patterns text[], event_id uuid, action text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_status text := (SELECT status FROM outbox._described
                          WHERE id = event_id AND outbox._matches(topic, patterns) ORDER BY position DESC LIMIT 1);
BEGIN
    IF found_status IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('event %s does not exist', event_id),
            DETAIL = 'It was never committed, has expired, or is on a topic to which you have no access.';
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('cannot %s event %s, which is %s', action, event_id, found_status),
        HINT = 'outbox.failed_events lists the events that need an operator; outbox.replay() sends published ones again.';
END $$;
COMMENT ON FUNCTION outbox._refuse_id IS 'Internal: says why an operation does not apply to an event';

CREATE OR REPLACE FUNCTION outbox._retry_all(patterns text[], only_topic text, only_id uuid) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH retried AS (
        UPDATE outbox.parked
        SET state = CASE WHEN holds_topic THEN 'retrying' ELSE 'ready' END,
            next_attempt_at = CASE WHEN holds_topic THEN now() END,
            attempts = 0, queue = -1, revision = revision + 1, changed_at = now()
        WHERE state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)
          AND topic = coalesce(only_topic, topic) AND id = coalesce(only_id, id)
        RETURNING 1
    )
    SELECT count(*) FROM retried
$$;
COMMENT ON FUNCTION outbox._retry_all IS 'Internal: gives refused events a new round of attempts';

CREATE OR REPLACE FUNCTION outbox._retry(patterns text[], event_id uuid, new_value bytea, new_format "char", new_topic text)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event outbox.log;
    corrected outbox.log;
    mended boolean := false;
BEGIN
    FOR event IN SELECT * FROM outbox.parked
                 WHERE id = event_id AND state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)
                 ORDER BY position FOR UPDATE
    LOOP
        mended := true;
        IF new_topic <> event.topic THEN
            -- It takes its place in the other topic's lane as of this commit.
            PERFORM outbox._emit_again(event, new_topic, new_value, new_format, false),
                    outbox._remove(ARRAY[event.position], 'erased', NULL);
        ELSIF new_value IS NOT NULL THEN
            corrected := outbox._with_value(event, new_value, new_format);
            UPDATE outbox.parked
            SET (value, format, avro_schema, size)
              = (corrected.value, corrected.format, corrected.avro_schema, corrected.size)
            WHERE position = event.position;
            -- Under a key of its own, so that the relay never waits for this transaction.
            PERFORM outbox._add_to_totals(~ outbox._origin(), ARRAY[event.topic],
                                          set_aside_bytes => ARRAY[corrected.size - event.size]);
        END IF;
    END LOOP;
    PERFORM outbox._refuse_id(patterns, event_id, 'retry') WHERE NOT mended;
    PERFORM outbox._retry_all(patterns, NULL, event_id);
END $$;
COMMENT ON FUNCTION outbox._retry IS 'Internal: the work of outbox.retry()';

CREATE OR REPLACE FUNCTION outbox._discard(patterns text[], event_id uuid, reason text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A refused event is found by index; any other needs a scan of the backlog.
    positions bigint[] := coalesce(
        (SELECT array_agg(position) FROM outbox.parked
         WHERE id = event_id AND state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)),
        (SELECT array_agg(position) FROM outbox._unsent WHERE id = event_id AND outbox._matches(topic, patterns)));
BEGIN
    IF outbox._remove(positions, 'discarded', reason) = 0 THEN
        PERFORM outbox._refuse_id(patterns, event_id, 'discard');
    END IF;
END $$;
COMMENT ON FUNCTION outbox._discard IS 'Internal: the work of outbox.discard()';

CREATE OR REPLACE FUNCTION outbox._discard_all(only_topic text, pending_too boolean) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._remove(CASE WHEN pending_too
        THEN ARRAY(SELECT position FROM outbox._unsent WHERE topic = only_topic)
        ELSE ARRAY(SELECT position FROM outbox.parked WHERE topic = only_topic AND state = 'failed') END,
        'discarded', NULL)
$$;
COMMENT ON FUNCTION outbox._discard_all IS 'Internal: the work of outbox.discard_all()';

CREATE OR REPLACE FUNCTION outbox._erase(only_topic text, only_key text) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outbox._remove(ARRAY(SELECT position FROM outbox.log WHERE topic = only_topic AND key = only_key),
                          'erased', NULL)
           + outbox._erase_held(only_topic, only_key)
$$;
COMMENT ON FUNCTION outbox._erase IS 'Internal: the work of outbox.erase()';

CREATE OR REPLACE FUNCTION outbox._replay(only_topic text, since timestamptz, until timestamptz, only_key text)
    RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(outbox._emit_again(event, NULL, NULL, NULL, true)) FROM (
        SELECT l AS event FROM outbox.log l
        WHERE segment >= 0 AND topic = only_topic AND created_at BETWEEN since AND until
          AND (only_key IS NULL OR key = only_key) AND replayed IS NULL
          AND (state = 'published' OR state IS NULL
               AND position <= (SELECT c.position FROM outbox.cursors c WHERE c.origin = l.origin))
        ORDER BY position) published
$$;
COMMENT ON FUNCTION outbox._replay IS 'Internal: the work of outbox.replay()';

-- Others lock these tables in other orders. Letting go and trying again keeps clear of deadlocks,
-- and emitters do not queue for long behind a reset that itself waits for pg_dump.
CREATE OR REPLACE FUNCTION outbox._reset() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms' AS $$
BEGIN
    LOOP
        BEGIN
            LOCK ONLY outbox.log, outbox.parked, outbox.loose; -- the order in which most others come
            TRUNCATE outbox.log, outbox.marks, outbox.topic_totals;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.05);
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION outbox._reset IS 'Internal: the work of outbox.reset()';

CREATE OR REPLACE FUNCTION outbox._configure_topic(
    new_pattern text, new_envelope text, new_on_failure text, new_max_attempts integer, schema text)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_schema uuid := encode(substr(sha256(convert_to(schema, 'UTF8')), 1, 16), 'hex');
BEGIN
    INSERT INTO outbox.avro_schemas SELECT new_schema, schema WHERE schema IS NOT NULL ON CONFLICT DO NOTHING;
    IF new_on_failure NOT IN ('block', 'skip') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'on_failure must be ''block'' or ''skip''';
    ELSIF new_max_attempts < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_attempts must be at least 1';
    ELSIF num_nonnulls(new_envelope, new_on_failure, new_max_attempts, new_schema) = 0 THEN
        DELETE FROM outbox.topic_options WHERE pattern = new_pattern;
    ELSE
        INSERT INTO outbox.topic_options AS o
        VALUES (new_pattern, new_envelope, new_on_failure, new_max_attempts, new_schema)
        ON CONFLICT (pattern) DO UPDATE SET envelope = coalesce(new_envelope, o.envelope),
                                            on_failure = coalesce(new_on_failure, o.on_failure),
                                            max_attempts = coalesce(new_max_attempts, o.max_attempts),
                                            avro_schema = coalesce(new_schema, o.avro_schema);
    END IF;
END $$;
COMMENT ON FUNCTION outbox._configure_topic IS 'Internal: the work of outbox.configure_topic()';

CREATE OR REPLACE FUNCTION outbox.retry(id uuid, payload anycompatible DEFAULT NULL, topic text DEFAULT NULL)
    RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_retry_needs_library_1_1';
COMMENT ON FUNCTION outbox.retry IS 'Tries a refused event again, with a corrected payload or topic if given';

CREATE OR REPLACE FUNCTION outbox.retry_all(topic text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_retry_all_needs_library_1_1';
COMMENT ON FUNCTION outbox.retry_all IS 'Tries all refused events again, or those of one topic, and counts them';

CREATE OR REPLACE FUNCTION outbox.discard(id uuid, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard_needs_library_1_1';
COMMENT ON FUNCTION outbox.discard IS 'Gives up an unsent event, which lets its lane go on';

CREATE OR REPLACE FUNCTION outbox.discard_all(topic text, pending boolean DEFAULT false) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard_all_needs_library_1_1';
COMMENT ON FUNCTION outbox.discard_all IS 'Gives up the failed events of a topic, or all its unsent ones, and counts them';

CREATE OR REPLACE FUNCTION outbox.replay(topic text, since timestamptz, until timestamptz DEFAULT now(), key text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_replay_needs_library_1_1';
COMMENT ON FUNCTION outbox.replay IS 'Sends published events again, with their ids and a replayed header, and counts them';

CREATE OR REPLACE FUNCTION outbox.erase(topic text, key text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_needs_library_1_1';
COMMENT ON FUNCTION outbox.erase IS 'Deletes every stored event and held message of a key, and counts them';

CREATE OR REPLACE FUNCTION outbox.reset()
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_needs_library_1_1';
COMMENT ON FUNCTION outbox.reset IS 'Drops all events, sent or not, and keeps the configuration';

CREATE OR REPLACE FUNCTION outbox.pause()
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_pause_needs_library_1_1';
COMMENT ON FUNCTION outbox.pause IS 'Stops publishing until outbox.resume(); emitting goes on';

CREATE OR REPLACE FUNCTION outbox.resume()
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_resume_needs_library_1_1';
COMMENT ON FUNCTION outbox.resume IS 'Ends a pause, or lets a restored copy publish';

CREATE OR REPLACE FUNCTION outbox.configure_topic(
    topic text, envelope text DEFAULT NULL, on_failure text DEFAULT NULL, max_attempts integer DEFAULT NULL,
    avro_schema text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_configure_topic_needs_library_1_1';
COMMENT ON FUNCTION outbox.configure_topic IS
    'Sets options for a topic, or a prefix such as ''orders.*''; with no option, clears them';
