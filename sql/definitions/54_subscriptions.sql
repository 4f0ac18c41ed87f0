-- Watching and managing subscriptions.

CREATE OR REPLACE FUNCTION outbox._covers(patterns text[], topics text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(outbox._matches(topic, patterns)) FROM unnest(topics) topic
$$;
COMMENT ON FUNCTION outbox._covers IS 'Internal: whether the patterns cover all of the topics';

CREATE OR REPLACE VIEW outbox._visible_subscribers WITH (security_barrier) AS
    SELECT *, pg_has_role(owner::oid, 'USAGE') OR outbox._covers((SELECT outbox._allowed('operate')), topics) AS readable
    FROM outbox._subscribers
    WHERE pg_has_role(owner::oid, 'USAGE') OR outbox._covers((SELECT outbox._allowed('monitor')), topics);
COMMENT ON VIEW outbox._visible_subscribers IS 'Internal: the subscriptions that the caller may see';

CREATE OR REPLACE VIEW outbox.subscriptions AS
    SELECT name,
           CASE WHEN pg_is_in_recovery() THEN 'standby'
                WHEN EXISTS (SELECT FROM outbox._restored) THEN 'restored'
                WHEN paused THEN 'paused'
                WHEN problem IS NOT NULL THEN 'error'
                WHEN consumer.state <> 'running' THEN consumer.state
                WHEN coalesce(o.error, consumer.last_error) IS NOT NULL THEN 'error'
                WHEN o.topics_found < cardinality(topics) OR o.unread > 0 THEN 'starting'
                WHEN h.failed > 0 THEN 'degraded'
                ELSE 'running' END AS state,
           topics, format('%I.%I', handler_schema, handler_name) AS handler, owner, consumer.pid, consumer_group,
           o.lag, h.retrying, h.failed, h.blocked,
           coalesce(problem, consumer.config_error, consumer.last_error, o.error) AS last_error,
           timeout, max_attempts, avro
    FROM outbox._visible_subscribers s, outbox._relay(of_consumer => true) consumer,
    LATERAL (SELECT (sum(greatest(end_offset - greatest(next_offset, 0), 0)) FILTER (WHERE end_offset >= 0))::bigint AS lag,
                    count(DISTINCT topic) FILTER (WHERE partition >= 0) AS topics_found,
                    count(*) FILTER (WHERE partition >= 0 AND next_offset < 0) AS unread,
                    string_agg(concat_ws(': ', nullif(topic, '') || coalesce(' partition ' || nullif(partition, -1), ''), error),
                               '; ' ORDER BY topic, partition) FILTER (WHERE error <> '') AS error
             FROM outbox.offsets WHERE subscription = name AND (topic = ANY (topics) OR topic = '')) o,
    LATERAL (SELECT count(*) FILTER (WHERE state = 'retrying') AS retrying, count(*) FILTER (WHERE state = 'failed') AS failed,
                    count(*) FILTER (WHERE state = 'blocked') AS blocked
             FROM outbox.held WHERE subscription = name) h;
COMMENT ON VIEW outbox.subscriptions IS 'Each subscription with its state and lag';

-- A handler's error can quote the payload, so it is hidden with that.
CREATE OR REPLACE VIEW outbox.inbox_failures WITH (security_barrier) AS
    SELECT subscription, (message).id, state AS status, (message).topic, (message).partition, (message)."offset",
           (shown).key, (message).event_type, (shown).payload, (shown).payload_bytes, (shown).headers,
           (message).correlation_id, (message).created_at, attempts, error_code,
           CASE WHEN readable THEN last_error END AS last_error, next_attempt_at, h.changed_at AS failed_at,
           (SELECT count(*) FROM outbox.held b
            WHERE b.subscription = h.subscription AND b.lane = h.lane AND b.position > h.position) AS blocked_count
    FROM outbox.held h JOIN outbox._visible_subscribers s ON s.name = h.subscription,
    LATERAL (SELECT CASE WHEN readable THEN message END AS shown) rights
    WHERE state IN ('retrying', 'failed');
COMMENT ON VIEW outbox.inbox_failures IS 'Messages whose handler raised an error, and how many wait behind each';

CREATE OR REPLACE FUNCTION outbox._subscribe(
    new_name text, new_topics text[], handler regproc, new_timeout interval, new_max_attempts integer,
    new_avro boolean, new_paused boolean, caller oid, callers_path text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    h outbox._handlers := (SELECT candidate FROM outbox._handlers candidate WHERE oid = handler);
BEGIN
    IF new_name COLLATE "C" !~ '^[A-Za-z0-9._-]{1,100}$' THEN
        RAISE invalid_name USING MESSAGE = 'a subscription''s name must be 1 to 100 of A-Z a-z 0-9 . _ -';
    ELSIF num_nulls(new_timeout, new_avro, new_paused) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'timeout, avro and paused must not be NULL';
    ELSIF extract(epoch FROM new_timeout) NOT BETWEEN 0.001 AND 86400 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'timeout must be between a millisecond and a day';
    ELSIF new_max_attempts < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_attempts must be at least 1';
    ELSIF h.oid IS NULL OR h.pronamespace = pg_my_temp_schema() OR pg_is_other_temp_schema(h.pronamespace) THEN
        RAISE invalid_function_definition USING MESSAGE = format('%s cannot be a handler', handler),
            DETAIL = 'A handler is a function that takes one outbox.message or an array of them, returns no set, and is not temporary.';
    END IF;
    -- A dump leaves out the subscriptions of dropped roles, but not their rows.
    DELETE FROM outbox.offsets WHERE subscription = new_name AND subscription NOT IN (SELECT name FROM outbox.subscribers);
    DELETE FROM outbox.held WHERE subscription = new_name AND subscription NOT IN (SELECT name FROM outbox.subscribers);
    INSERT INTO outbox.subscribers AS s
    VALUES (new_name, ARRAY(SELECT DISTINCT unnest(new_topics) ORDER BY 1), h.handler_schema, h.handler_name, caller,
            callers_path, new_timeout, new_max_attempts, new_avro, new_paused, outbox._origin(), clock_timestamp(),
            pg_get_userbyid(h.proowner), h.takes_array)
    ON CONFLICT (name) DO UPDATE
        SET (topics, handler_schema, handler_name, owner, search_path, timeout, max_attempts, avro, paused, changed_at,
             handler_owner, takes_array)
          = (excluded.topics, h.handler_schema, h.handler_name, caller, callers_path, new_timeout, new_max_attempts,
             new_avro, new_paused, excluded.changed_at, excluded.handler_owner, h.takes_array)
        WHERE s.owner::oid = caller;
    IF NOT FOUND THEN
        -- Even for a superuser, with whose rights that role's handler would then run.
        RAISE duplicate_object USING MESSAGE = format('subscription "%s" belongs to another role', new_name),
            HINT = 'Choose another name, or change it after SET ROLE.';
    ELSIF EXISTS (SELECT FROM outbox.held WHERE subscription = new_name AND (message).topic <> ALL (new_topics)) THEN
        -- Rights to its messages follow a subscription's topics.
        RAISE object_in_use USING MESSAGE = format('subscription "%s" has failed messages of another topic', new_name),
            HINT = 'Run outbox.inbox_retry() or outbox.inbox_discard() first.';
    ELSIF (SELECT problem FROM outbox._subscribers WHERE name = new_name) IS NOT NULL THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for function %s', handler);
    END IF;
END $$;
COMMENT ON FUNCTION outbox._subscribe IS 'Internal: the work of outbox.subscribe()';

CREATE OR REPLACE FUNCTION outbox._require_subscription(of_name text, caller oid, operable text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM outbox.subscribers WHERE name = of_name
                   AND (pg_has_role(caller, owner::oid, 'USAGE') OR outbox._covers(operable, topics))) THEN
        RAISE undefined_object USING MESSAGE = format('subscription %s does not exist', to_json(of_name)),
            DETAIL = 'Or it is another role''s, and you do not operate all of its topics.';
    END IF;
END $$;
COMMENT ON FUNCTION outbox._require_subscription IS 'Internal: checks that the caller may manage a subscription';

CREATE OR REPLACE FUNCTION outbox._unsubscribe(of_name text) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM outbox.subscribers WHERE name = of_name;
    DELETE FROM outbox.offsets WHERE subscription = of_name;
    DELETE FROM outbox.held WHERE subscription = of_name;
$$;
COMMENT ON FUNCTION outbox._unsubscribe IS 'Internal: the work of outbox.unsubscribe()';

CREATE OR REPLACE FUNCTION outbox._seek(of_name text, of_topic text, of_partition integer, new_offset bigint)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF of_partition < 0 OR new_offset < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'partition and offset must not be negative';
    END IF;
    UPDATE outbox.subscribers SET changed_at = clock_timestamp() WHERE name = of_name AND of_topic = ANY (topics);
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('subscription "%s" does not read topic %s', of_name, to_json(of_topic));
    END IF;
    PERFORM outbox._save_offsets(of_name, ARRAY[of_topic], ARRAY[of_partition], ARRAY[coalesce(new_offset, -1)], '{-1}', '{""}');
END $$;
COMMENT ON FUNCTION outbox._seek IS 'Internal: the work of outbox.seek()';

CREATE OR REPLACE FUNCTION outbox._mark_held(of_name text, only_id text, new_state text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
    SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    marked bigint;
BEGIN
    UPDATE outbox.held SET state = new_state, attempts = 0, next_attempt_at = now()
    WHERE subscription = of_name AND state IN ('retrying', 'failed')
      AND (only_id IS NULL OR hashtext((message).id) = hashtext(only_id) AND (message).id = only_id);
    GET DIAGNOSTICS marked = ROW_COUNT;
    RETURN marked;
END $$;
COMMENT ON FUNCTION outbox._mark_held IS 'Internal: the work of outbox.inbox_retry() and outbox.inbox_discard()';

-- The lock waits for a batch that has read these rows. They are left for the consumer to release, since a
-- message that this transaction cannot see may wait behind them.
CREATE OR REPLACE FUNCTION outbox._erase_held(of_topic text, of_key text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_bytes bytea[] := ARRAY[convert_to(of_key, 'UTF8'), decode(substring(of_key, '^\\x((?:[0-9a-f]{2})+)$'), 'hex')];
    erased bigint;
BEGIN
    PERFORM FROM outbox.subscribers WHERE of_topic = ANY (topics) AND name IN (
        SELECT subscription FROM outbox.held WHERE record_key = ANY (key_bytes))
    ORDER BY name FOR NO KEY UPDATE;
    UPDATE outbox.held
    SET state = 'discarded', next_attempt_at = now(), error_code = NULL, last_error = NULL, size = 0,
        message = (NULL, of_topic, (message).partition, (message)."offset", NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        record_key = NULL, record_value = NULL, record_headers = '{}'
    WHERE record_key = ANY (key_bytes) AND (message).topic = of_topic
      AND coalesce((message).key = of_key, true); -- NULL if the record could not be read
    GET DIAGNOSTICS erased = ROW_COUNT;
    RETURN erased;
END $$;
COMMENT ON FUNCTION outbox._erase_held IS 'Internal: blanks and gives up the held messages of a key, for outbox.erase()';

CREATE OR REPLACE FUNCTION outbox.subscribe(
    name text, topics text[], handler regproc, timeout interval DEFAULT '30s', max_attempts integer DEFAULT NULL,
    avro boolean DEFAULT true, paused boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_subscribe_needs_library_1_1';
COMMENT ON FUNCTION outbox.subscribe IS 'Has a function called once for each message of these topics, with the caller''s rights';

CREATE OR REPLACE FUNCTION outbox.unsubscribe(name text)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_unsubscribe_needs_library_1_1';
COMMENT ON FUNCTION outbox.unsubscribe IS 'Ends a subscription, and drops its offsets and failures';

CREATE OR REPLACE FUNCTION outbox.seek(subscription text, topic text, partition integer, "offset" bigint DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_seek_needs_library_1_1';
COMMENT ON FUNCTION outbox.seek IS 'Has a subscription go on at this offset, or at the earliest that Kafka has';

CREATE OR REPLACE FUNCTION outbox.inbox_retry(subscription text, id text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_inbox_retry_needs_library_1_1';
COMMENT ON FUNCTION outbox.inbox_retry IS 'Gives a subscription''s failures, or one, a new round of attempts, and counts them';

CREATE OR REPLACE FUNCTION outbox.inbox_discard(subscription text, id text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_inbox_discard_needs_library_1_1';
COMMENT ON FUNCTION outbox.inbox_discard IS 'Gives up a message whose handler failed, which lets its key go on, and counts it';
