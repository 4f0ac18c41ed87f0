-- What the relay does with events that cannot go at the first try.

CREATE OR REPLACE FUNCTION outbox._add_to_totals(
    writer bigint, topics text[], sent bigint[] DEFAULT NULL, sent_bytes bigint[] DEFAULT NULL,
    set_aside bigint[] DEFAULT NULL, set_aside_bytes bigint[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO outbox.topic_totals AS t
    SELECT c.topic, writer, coalesce(s, 0), coalesce(s_bytes, 0), coalesce(p, 0), coalesce(p_bytes, 0)
    FROM unnest(topics, sent, sent_bytes, set_aside, set_aside_bytes) c (topic, s, s_bytes, p, p_bytes)
    ON CONFLICT (topic, origin) DO UPDATE
        SET published = t.published + excluded.published, published_bytes = t.published_bytes + excluded.published_bytes,
            parked = t.parked + excluded.parked, parked_bytes = t.parked_bytes + excluded.parked_bytes;
END $$;
COMMENT ON FUNCTION outbox._add_to_totals IS 'Internal: adds to the counts of published and of parked events';

-- A lane gets more the more it has just published, since a refusal sends them all back.
CREATE OR REPLACE FUNCTION outbox._promote(lanes bigint[], positions bigint[], departures bigint[])
    RETURNS TABLE (topic text, queue integer, ready_from bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    -- Row comparisons and concatenations keep the planner to the lane index, whatever the statistics.
    RETURN QUERY
    WITH next AS (
        SELECT n.position
        FROM unnest(lanes, positions, departures) gone (lane, position, events),
        LATERAL (SELECT p.position, p.state FROM outbox.parked p
                 WHERE (p.lane, p.position) > (gone.lane, gone.position) AND p.lane <= gone.lane
                 ORDER BY p.lane, p.position LIMIT greatest(256, 4 * gone.events)) n
        WHERE n.state || '' = 'blocked'
          AND (SELECT p.state FROM outbox.parked p
               WHERE (p.lane, p.position) > (gone.lane, gone.position) AND p.lane <= gone.lane
               ORDER BY p.lane, p.position LIMIT 1) = 'blocked'
    ), promoted AS (
        UPDATE outbox.parked p SET state = 'ready', queue = -1
        WHERE p.position = ANY (ARRAY(SELECT position FROM next)) AND p.state || '' = 'blocked'
        RETURNING p.topic, p.position
    )
    SELECT topic, -1, min(position) FROM promoted GROUP BY topic;
END $$;
COMMENT ON FUNCTION outbox._promote IS 'Internal: readies the blocked events that follow these places in their lanes';

CREATE OR REPLACE FUNCTION outbox._backoff(spent integer) RETURNS interval
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT least(current_setting('outbox.retry_backoff')::interval * 2 ^ least(greatest(spent - 1, 0), 20),
                 current_setting('outbox.retry_backoff_max')::interval) * (0.8 + 0.4 * random())
$$;
COMMENT ON FUNCTION outbox._backoff IS 'Internal: the wait after this many attempts, for events and for messages';

CREATE OR REPLACE FUNCTION outbox._spend_attempts(outcomes outbox._outcome[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE outbox.parked p
    SET (state, attempts, changed_at, next_attempt_at, lane) = (
        SELECT CASE WHEN last THEN 'failed' ELSE 'retrying' END, spent,
               CASE WHEN was_failed THEN p.changed_at ELSE now() END,
               -- A failed event that holds its topic goes on looking for it, free of charge.
               CASE WHEN NOT last OR p.holds_topic THEN now() + outbox._backoff(spent) END,
               CASE WHEN last AND on_failure = 'skip' AND NOT p.holds_topic THEN NULL ELSE p.lane END
        FROM (SELECT (array_agg(on_failure ORDER BY rank) FILTER (WHERE on_failure IS NOT NULL))[1] AS on_failure,
                     (array_agg(max_attempts ORDER BY rank) FILTER (WHERE max_attempts IS NOT NULL))[1] AS max_attempts
              FROM (SELECT *, CASE WHEN pattern = p.topic THEN -1000 ELSE -length(pattern) END AS rank
                    FROM outbox.topic_options WHERE outbox._matches(p.topic, ARRAY[pattern])) matching) options,
        LATERAL (SELECT p.state = 'failed' AS was_failed) earlier,
        LATERAL (SELECT coalesce(p.attempts, 0) + (NOT was_failed AND NOT o.excused)::integer AS spent) counted,
        LATERAL (SELECT was_failed OR NOT o.excused AND spent >= coalesce(
                     p.max_attempts, options.max_attempts, current_setting('outbox.max_attempts')::integer) AS last) judged)
    FROM unnest(outcomes) o
    WHERE o.state = 'refused' AND p.position = ANY (ARRAY[o.position]) AND p.revision = o.revision;
END $$;
COMMENT ON FUNCTION outbox._spend_attempts IS 'Internal: schedules or fails the events that Kafka refused';

-- An outcome whose revision is out of date has lost to an operator, but no retry undoes a publication.
-- Joins use ANY, for which the planner cannot scan a whole index that it believes to be empty.
CREATE OR REPLACE FUNCTION outbox._settle(outcomes outbox._outcome[])
    RETURNS TABLE (topic text, queue integer, ready_from bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
#variable_conflict use_column
DECLARE
    source smallint;
    totals record;
    lanes bigint[];
    positions bigint[];
    departures bigint[];
BEGIN
    FOR source IN SELECT DISTINCT segment FROM unnest(outcomes) ORDER BY 1 LOOP
        WITH moved AS (
            UPDATE outbox.log l
            SET segment = CASE WHEN o.state IN ('published', 'discarded') THEN outbox._open_segment() ELSE -2 END,
                state = CASE WHEN o.state = 'refused' THEN coalesce(l.state, 'retrying') ELSE o.state END,
                changed_at = CASE WHEN o.state IN ('refused', 'discarded') THEN l.changed_at ELSE now() END,
                last_error = coalesce(o.error, l.last_error), next_attempt_at = NULL,
                revision = o.revision, lane = o.lane, queue = o.queue, holds_topic = o.holds_topic
            FROM unnest(outcomes) o
            WHERE l.segment = source AND o.segment = source AND o.state <> 'erased'
              AND l.position = ANY (ARRAY[o.position])
              AND (coalesce(l.revision, 0) = o.revision
                   OR o.state = 'published' AND l.state || '' NOT IN ('discarded', 'erased'))
            RETURNING l.topic, l.size, (l.state = 'published')::integer AS sent,
                      (l.segment = -2)::integer - (source = -2)::integer AS parked
        ), erased AS (
            DELETE FROM outbox.parked p USING unnest(outcomes) o
            WHERE source = -2 AND o.state = 'erased' AND p.position = ANY (ARRAY[o.position])
            RETURNING p.topic, p.size, 0 AS sent, -1 AS parked
        )
        SELECT array_agg(topic) AS topics, array_agg(sent) AS sent, array_agg(sent_bytes) AS sent_bytes,
               array_agg(parked) AS parked, array_agg(parked_bytes) AS parked_bytes INTO totals
        FROM (SELECT topic, sum(sent) AS sent, sum(sent * size) AS sent_bytes,
                     sum(parked) AS parked, sum(parked * size) AS parked_bytes
              FROM (TABLE moved UNION ALL TABLE erased) changes WHERE sent <> 0 OR parked <> 0 GROUP BY topic) by_topic;
        PERFORM outbox._add_to_totals(outbox._origin(), totals.topics, totals.sent, totals.sent_bytes,
                                      totals.parked, totals.parked_bytes);
    END LOOP;
    PERFORM outbox._spend_attempts(outcomes) WHERE 'refused' IN (SELECT state FROM unnest(outcomes));

    -- A lane moves on where an event has left it, or where what blocked one has gone meanwhile.
    WITH freed AS (
        SELECT lane, position FROM unnest(outcomes) o
        WHERE lane IS NOT NULL
          AND CASE WHEN state = 'refused'
                   THEN (SELECT p.lane IS NULL FROM outbox.parked p WHERE p.position = o.position)
                   ELSE segment = -2 AND state IN ('published', 'discarded', 'erased') END
        UNION ALL
        SELECT lane, position - 1
        FROM (SELECT lane, min(position) AS position FROM unnest(outcomes)
              WHERE state = 'blocked' GROUP BY lane) first
        WHERE (SELECT p.position FROM outbox.parked p
               WHERE (p.lane, p.position) < (first.lane, first.position) AND p.lane >= first.lane
               ORDER BY p.lane DESC, p.position DESC LIMIT 1) IS NULL)
    SELECT array_agg(lane), array_agg(position), array_agg(n) INTO lanes, positions, departures
    FROM (SELECT lane, min(position) AS position, count(*) AS n FROM freed GROUP BY lane) earliest;
    IF lanes IS NOT NULL THEN
        RETURN QUERY SELECT * FROM outbox._promote(lanes, positions, departures);
    END IF;
END $$;
COMMENT ON FUNCTION outbox._settle IS 'Internal: stores outcomes, and returns where events became ready';

CREATE OR REPLACE FUNCTION outbox._marked(most integer) RETURNS outbox._outcome[]
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT ROW(position, segment, revision, state, lane, NULL, NULL, false, false)::outbox._outcome
                 FROM outbox.parked WHERE state IN ('discarded', 'erased') LIMIT most FOR UPDATE SKIP LOCKED)
$$;
COMMENT ON FUNCTION outbox._marked IS 'Internal: locks parked events that operators have given up, as outcomes';

CREATE OR REPLACE FUNCTION outbox._locked_among(outcomes outbox._outcome[]) RETURNS SETOF bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ordinality FROM unnest(outcomes) WITH ORDINALITY o
    WHERE (SELECT true FROM outbox.log l WHERE l.segment = o.segment AND l.position = o.position)
      AND (SELECT true FROM outbox.log l WHERE l.segment = o.segment AND l.position = o.position
           FOR UPDATE SKIP LOCKED) IS NULL
$$;
COMMENT ON FUNCTION outbox._locked_among IS 'Internal: locks the rows of outcomes, and numbers those that others hold';

-- A blocked row always has one in another state ahead of it, so one snapshot of these misses no topic.
CREATE OR REPLACE VIEW outbox._parked_survey AS
    WITH RECURSIVE heads AS (
        (SELECT topic, queue, position FROM outbox.parked WHERE state = 'ready' ORDER BY topic, queue, position LIMIT 1)
        UNION ALL
        SELECT next.* FROM heads h, LATERAL (
            SELECT topic, queue, position FROM outbox.parked p
            WHERE state = 'ready' AND (p.topic, p.queue) >= (h.topic, h.queue + 1)
            ORDER BY topic, queue, position LIMIT 1) next)
    SELECT *, false AS held FROM heads
    UNION ALL
    SELECT topic, NULL, NULL, bool_or(holds_topic) IS TRUE FROM outbox.parked
    WHERE state IN ('retrying', 'failed', 'discarded', 'erased') GROUP BY topic;
COMMENT ON VIEW outbox._parked_survey IS 'Internal: the head of each queue of ready events, and the topics with refused ones';
