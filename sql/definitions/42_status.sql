-- The status, statistics and checks.

CREATE OR REPLACE FUNCTION outbox._relay(
    of_consumer boolean DEFAULT false,
    OUT state text, OUT pid integer, OUT last_error text, OUT config_error text, OUT stalled_partitions integer,
    OUT preloaded boolean)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_relay_needs_library_1_1';
COMMENT ON FUNCTION outbox._relay IS 'Internal: what this database''s relay, or its consumer, reports';

CREATE OR REPLACE FUNCTION outbox._backlog(OUT events bigint, OUT bytes bigint, OUT oldest timestamptz)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_backlog_needs_library_1_1';
COMMENT ON FUNCTION outbox._backlog IS 'Internal: the unsent events that are not parked, in bounded time';

CREATE OR REPLACE FUNCTION outbox._tally()
    RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'outbox_tally_needs_library_1_1';
COMMENT ON FUNCTION outbox._tally IS 'Internal: the tally that still describes the backlog, or 0';

CREATE OR REPLACE FUNCTION outbox._extend_tally(of_tally bigint, reached bigint) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM outbox.tallies WHERE tally <> of_tally;
    INSERT INTO outbox.tallies AS t
    SELECT of_tally, topic, reached, count(*), sum(size), min(created_at) FROM outbox._unsent_in_ring
    WHERE position > (SELECT coalesce(max(upto), 0) FROM outbox.tallies WHERE tally = of_tally)
      AND position <= reached GROUP BY topic
    ON CONFLICT (tally, topic) DO UPDATE
        SET upto = reached, events = t.events + excluded.events, bytes = t.bytes + excluded.bytes,
            oldest = least(t.oldest, excluded.oldest);
$$;
COMMENT ON FUNCTION outbox._extend_tally IS 'Internal: counts more of a backlog that cannot move, by topic';

-- Only a long queue of ready events is estimated, and such a queue is draining or its partition is down.
CREATE OR REPLACE VIEW outbox._topic_counts AS
    SELECT topic, published, published_bytes, failed, retrying,
           parked - failed - leaving AS pending, parked_bytes - settled_bytes AS pending_bytes,
           CASE WHEN ready = 10000 THEN 0 ELSE parked - failed - leaving - retrying - ready END AS blocked
    FROM (SELECT topic, sum(published)::bigint AS published, sum(published_bytes)::bigint AS published_bytes,
                 sum(parked)::bigint AS parked, sum(parked_bytes)::bigint AS parked_bytes
          FROM outbox.topic_totals GROUP BY topic) t,
    LATERAL (SELECT count(*) FILTER (WHERE state = 'failed') AS failed,
                    count(*) FILTER (WHERE state = 'retrying') AS retrying,
                    count(*) FILTER (WHERE state IN ('discarded', 'erased')) AS leaving,
                    coalesce(sum(size) FILTER (WHERE state <> 'retrying'), 0) AS settled_bytes
             FROM outbox.parked p
             WHERE t.parked > 0 AND p.topic = t.topic
               AND state IN ('retrying', 'failed', 'discarded', 'erased')) trouble,
    LATERAL (SELECT count(*) AS ready FROM (
                 SELECT FROM outbox.parked p
                 WHERE t.parked > 0 AND p.topic = t.topic AND state = 'ready'
                   AND NOT EXISTS (SELECT FROM outbox.parked h WHERE h.topic = t.topic AND h.holds_topic)
                 ORDER BY p.topic, p.queue, p.position LIMIT (SELECT 10000)) some_ready) waiting;
COMMENT ON VIEW outbox._topic_counts IS 'Internal: published and parked events by topic';

CREATE OR REPLACE VIEW outbox.status AS
    SELECT CASE WHEN pg_is_in_recovery() THEN 'standby'
                WHEN EXISTS (SELECT FROM outbox._restored) THEN 'restored'
                WHEN EXISTS (SELECT FROM outbox.pauses) THEN 'paused'
                WHEN relay.state = 'running' AND counts.failed > 0 THEN 'degraded'
                ELSE relay.state END AS state,
           relay.pid,
           backlog.events + counts.pending AS pending, backlog.bytes + counts.pending_bytes AS pending_bytes,
           counts.failed, counts.blocked, counts.published,
           clock_timestamp() - least(backlog.oldest,
               (SELECT created_at FROM outbox.parked WHERE state || '' IN ('ready', 'blocked', 'retrying')
                ORDER BY position LIMIT 1)) AS oldest_pending_age,
           coalesce(relay.config_error, relay.last_error,
               (SELECT last_error FROM outbox.parked WHERE state IN ('retrying', 'failed')
                ORDER BY changed_at DESC LIMIT 1)) AS last_error
    FROM outbox._relay() relay, outbox._backlog() backlog,
         (SELECT coalesce(sum(pending), 0)::bigint AS pending, coalesce(sum(pending_bytes), 0)::bigint AS pending_bytes,
                 coalesce(sum(failed), 0)::bigint AS failed, coalesce(sum(blocked), 0)::bigint AS blocked,
                 coalesce(sum(published), 0)::bigint AS published
          FROM outbox._topic_counts) counts;
COMMENT ON VIEW outbox.status IS 'One row: whether events flow, how many wait, and the last error';

-- The oldest parked event that is pending heads a queue, is retrying, or is next behind a refused one.
CREATE OR REPLACE VIEW outbox._topic_backlogs AS
    WITH tallied AS (SELECT * FROM outbox.tallies WHERE tally = (SELECT outbox._tally()))
    SELECT topic, sum(events)::bigint AS events, sum(bytes)::bigint AS bytes, min(oldest) AS oldest
    FROM (SELECT topic, events, bytes, oldest FROM tallied
          UNION ALL
          SELECT topic, 1, size, created_at FROM outbox._unsent_in_ring
          WHERE position > (SELECT coalesce(max(upto), 0) FROM tallied)
          UNION ALL
          SELECT topic, 1, size, created_at FROM outbox.loose
          UNION ALL
          SELECT topic, 0, 0, created_at FROM outbox.parked
          WHERE state || '' IN ('ready', 'blocked', 'retrying') AND position = ANY (ARRAY(
              SELECT position FROM outbox._parked_survey
              UNION ALL
              SELECT unnest(ARRAY[position, (
                  SELECT p.position FROM outbox.parked p
                  WHERE (p.lane, p.position) > (t.lane, t.position) AND p.lane <= t.lane
                  ORDER BY p.lane, p.position LIMIT 1)])
              FROM outbox._in_trouble t))) parts
    GROUP BY topic;
COMMENT ON VIEW outbox._topic_backlogs IS 'Internal: the unsent events that are not parked, and the oldest of all, by topic';

CREATE OR REPLACE VIEW outbox.topic_stats WITH (security_barrier) AS
    SELECT topic, coalesce(c.pending, 0) + coalesce(b.events, 0) AS pending,
           coalesce(c.pending_bytes, 0) + coalesce(b.bytes, 0) AS pending_bytes,
           coalesce(c.retrying, 0) AS retrying, coalesce(c.blocked, 0) AS blocked, coalesce(c.failed, 0) AS failed,
           coalesce(c.published, 0) AS published, coalesce(c.published_bytes, 0) AS published_bytes,
           clock_timestamp() - b.oldest AS lag
    FROM outbox._topic_counts c FULL JOIN outbox._topic_backlogs b USING (topic)
    WHERE outbox._matches(topic, (SELECT outbox._allowed('monitor')));
COMMENT ON VIEW outbox.topic_stats IS 'Counts, bytes and lag for each topic';

CREATE OR REPLACE FUNCTION outbox.metrics() RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH status AS MATERIALIZED (TABLE outbox.status), topics AS MATERIALIZED (TABLE outbox.topic_stats),
    samples (name, type, help, label, value) AS (
        SELECT 'state_active', 'gauge', '1 for the current state of the relay.', format(',state="%s"', s), (s = state)::integer
        FROM status, unnest('{running,degraded,paused,broker_unavailable,auth_failed,not_configured,restored,standby,stopped}'::text[]) s
        UNION ALL
        SELECT name, type, help, '', value FROM status, LATERAL (VALUES
            ('pending_events', 'gauge', 'Events on their way to Kafka.', pending),
            ('pending_bytes', 'gauge', 'Size of the pending events.', pending_bytes),
            ('failed_events', 'gauge', 'Events that need an operator.', failed),
            ('blocked_events', 'gauge', 'Events that wait behind a refused one.', blocked),
            ('published_events_total', 'counter', 'Events that Kafka acknowledged.', published),
            ('oldest_pending_age_seconds', 'gauge', 'Age of the oldest pending event.',
             coalesce(extract(epoch FROM oldest_pending_age), 0))) m (name, type, help, value)
        UNION ALL
        SELECT name, type, help, format(',topic="%s"', topic), value FROM topics, LATERAL (VALUES
            ('topic_pending_events', 'gauge', 'Events on their way to the topic.', pending),
            ('topic_failed_events', 'gauge', 'Events of the topic that need an operator.', failed),
            ('topic_published_events_total', 'counter', 'Events that the topic acknowledged.', published),
            ('topic_published_bytes_total', 'counter', 'Size of the acknowledged events.', published_bytes),
            ('topic_lag_seconds', 'gauge', 'Age of the oldest pending event of the topic.',
             coalesce(extract(epoch FROM lag), 0))) m (name, type, help, value)
        UNION ALL
        SELECT m.name, type, help, format(',subscription="%s"', s.name), value FROM outbox.subscriptions s, LATERAL (VALUES
            ('subscription_up', 'gauge', '1 while the subscription handles messages.',
             (state IN ('running', 'degraded'))::integer),
            ('subscription_lag_messages', 'gauge', 'Offsets that the subscription has yet to read.', coalesce(lag, 0)),
            ('subscription_failed_messages', 'gauge', 'Messages of the subscription that need an operator.', failed)
        ) m (name, type, help, value)
    )
    SELECT string_agg(family, '' ORDER BY name) FROM (
        SELECT name, format(E'# HELP outbox_%1$s %2$s\n# TYPE outbox_%1$s %3$s\n', name, help, type)
               || string_agg(format(E'outbox_%s{database="%s"%s} %s\n', name, database, label, value), '' ORDER BY label)
               AS family
        FROM samples,
             replace(replace(replace(current_database(), E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n') database
        GROUP BY name, type, help) families
$$;
COMMENT ON FUNCTION outbox.metrics IS 'The status and topic statistics in Prometheus''s text format';

CREATE OR REPLACE FUNCTION outbox._check(answered boolean, patterns text[])
    RETURNS TABLE (name text, ok boolean, detail text, fix text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH facts AS (
        SELECT r.*, s.state AS overall, s.failed, pg_is_in_recovery() AS standby,
               (SELECT string_agg(DISTINCT topic || ': ' || last_error, '; ') FROM outbox.parked
                WHERE holds_topic AND state IN ('retrying', 'failed') AND outbox._matches(topic, patterns)) AS held,
               (SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'async') AS asynchronous,
               (SELECT count(*) FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum')) AS synchronous,
               current_setting('synchronous_standby_names') <> '' AS wants_standby
        FROM outbox._relay() r, outbox.status s
    )
    SELECT name, problem IS NULL AND NOT unknown,
           coalesce(problem, CASE WHEN unknown THEN 'not checked, because of the failure above' END),
           CASE WHEN problem IS NOT NULL THEN fix END
    FROM facts, LATERAL (SELECT answered AND state IN ('running', 'broker_unavailable', 'auth_failed') AS tried) t,
    LATERAL (VALUES
        (1, 'preload', false, CASE WHEN NOT preloaded THEN 'outbox is not preloaded' END,
         'Add outbox to shared_preload_libraries and restart the server.'),
        (2, 'worker', NOT preloaded,
         CASE WHEN standby THEN 'this server is a standby' WHEN preloaded AND NOT answered
              THEN 'no relay answered' END,
         CASE WHEN standby THEN 'Nothing: the primary publishes, and this server does once it is promoted.'
              ELSE 'Raise max_worker_processes, or see the server log. A template database gets no relay.' END),
        (3, 'configuration', NOT answered, CASE WHEN preloaded THEN config_error END,
         'Set outbox.bootstrap_servers in postgresql.conf, not with SET, or mend outbox.kafka_config_file, then run SELECT pg_reload_conf().'),
        (4, 'brokers', NOT tried, CASE WHEN state = 'broker_unavailable' THEN last_error END,
         'Check outbox.bootstrap_servers, security.protocol, and that the advertised listeners are reachable from this server.'),
        (5, 'login', NOT tried OR state = 'broker_unavailable', CASE WHEN state = 'auth_failed' THEN last_error END,
         'Mend the credentials or certificates in outbox.kafka_config_file, then run SELECT pg_reload_conf().'),
        (6, 'topics', false, held,
         'Create the topic, allow writing to it, or restore the schema registry; or use outbox.retry(id, topic => ...).'),
        (7, 'partitions', false,
         CASE WHEN stalled_partitions > 0 THEN format('%s partitions take no writes', stalled_partitions) END,
         'Restore their leaders and in-sync replicas. The server log names them.'),
        (8, 'failed events', false, CASE WHEN failed > 0 THEN format('%s events have failed', failed) END,
         'See outbox.failed_events, then run outbox.retry() or outbox.discard().'),
        (9, 'publishing', false,
         CASE overall WHEN 'paused' THEN 'publishing is paused'
                      WHEN 'restored' THEN 'this database holds events from another one'
                      WHEN 'stopped' THEN last_error END,
         CASE overall WHEN 'stopped' THEN 'Stop the copy that is not to publish, then run SELECT pg_reload_conf().'
                      ELSE 'Run SELECT outbox.resume(), if this database is to publish them.' END),
        (10, 'replication', false,
         CASE WHEN standby THEN NULL
              WHEN wants_standby AND synchronous = 0 THEN 'no synchronous standby is connected, so nothing is sent'
              WHEN NOT wants_standby AND asynchronous > 0
              THEN 'a failover to an asynchronous standby can drop commits whose events are in Kafka' END,
         CASE WHEN wants_standby THEN 'Start a standby that synchronous_standby_names lists.'
              ELSE 'List the standby in synchronous_standby_names.' END),
        (11, 'durability', false,
         CASE WHEN NOT current_setting('fsync')::boolean THEN 'a power cut can drop commits whose events are in Kafka' END,
         'Set fsync = on.')
    ) c (n, name, unknown, problem, fix)
    ORDER BY n
$$;
COMMENT ON FUNCTION outbox._check IS 'Internal: the rows of outbox.check()';

CREATE OR REPLACE FUNCTION outbox."check"() RETURNS TABLE (name text, ok boolean, detail text, fix text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_check_needs_library_1_1';
COMMENT ON FUNCTION outbox."check" IS 'One row for each thing that can be wrong, with its fix';
