-- What \d+ says of the public columns whose names do not say it all.

DO $$
DECLARE
    events constant text[] := '{events,pending_events,failed_events}';
    c record;
BEGIN
    FOR c IN SELECT relation, name, meaning FROM (VALUES
        (events, 'position', 'Sorts in log order'),
        (events, 'id', 'The header eventId, by which consumers drop duplicates'),
        (events, 'status', 'pending, retrying, blocked (behind an earlier event), failed, discarded or published'),
        (events, 'payload', 'JSON or Avro as jsonb, other text as a JSON string; NULL if binary, or without the level operate'),
        (events, 'payload_bytes', 'The value without envelope or schema prefix; NULL for a tombstone, or without the level operate'),
        (events, 'headers', 'The caller''s own; NULL without the level operate'),
        (events, 'partition', 'Only if the caller named one'),
        (events, 'schema_id', 'Only if the caller gave one'),
        (events, 'size', 'Bytes of the record''s key, value and headers'),
        (events, 'created_at', 'The time of outbox.emit(), and the record''s timestamp'),
        (events, 'published_at', 'May be a second late'),
        (events, 'attempts', 'Refusals by Kafka since the last retry; an outage counts none'),
        (events, 'last_error', 'Why Kafka last refused it, or the reason given to outbox.discard()'),
        ('{failed_events}', 'blocked_count', 'Events that wait until this one is retried or discarded; above 1000 it may be an estimate'),

        ('{status}', 'state', 'running, degraded (some events have failed), paused, broker_unavailable, auth_failed, '
                              'not_configured, restored, standby or stopped; outbox.check() gives the fix'),
        ('{status}', 'pid', 'The relay''s process; NULL between its turns'),
        ('{status}', 'last_error', 'What is wrong with the configuration, the brokers or the last refused event'),
        ('{status,topic_stats}', 'pending', 'Events on their way, retrying and blocked ones included'),
        ('{status,topic_stats}', 'blocked', 'Events that wait behind a refused one'),
        ('{status,topic_stats}', 'failed', 'Events that need outbox.retry() or outbox.discard()'),
        ('{status,topic_stats}', 'published', 'All since the last outbox.reset(), expired ones included'),
        ('{topic_stats}', 'retrying', 'Refused events that have attempts left'),
        ('{topic_stats}', 'lag', 'Age of the oldest pending event'),

        ('{topic_options}', 'pattern', 'A topic, or a prefix and *. For each option an exact name wins, then the longest prefix'),
        ('{topic_options}', 'envelope', 'plain, debezium, cloudevents or cloudevents_structured'),
        ('{topic_options}', 'on_failure', 'block holds a key behind its failed event; skip lets it go on, out of order'),
        ('{topic_options}', 'avro_schema', 'A fingerprint in outbox.avro_schemas'),
        ('{avro_schemas}', 'fingerprint', 'The start of the definition''s SHA-256, not a registry''s id'),
        ('{access}', 'level', 'emit, consume, monitor or operate'),
        ('{helpers}', 'kind', 'capture or route'),
        ('{helpers}', 'enabled', 'False if one of its triggers is disabled'),
        ('{helpers,route_rules}', 'options', 'The arguments of the call, by name'),
        ('{route_rules}', 'author', 'The role whose rights the rule has'),

        ('{subscriptions}', 'state', 'running, starting, degraded (some messages have failed), error (see last_error), '
                                     'or as in outbox.status'),
        ('{subscriptions}', 'owner', 'The role as which the handler runs'),
        ('{subscriptions}', 'pid', 'The consumer''s process; NULL between its turns'),
        ('{subscriptions}', 'consumer_group', 'Mirrors the offsets for lag tools, and is never read'),
        ('{subscriptions}', 'lag', 'Offsets yet to be read'),
        ('{subscriptions}', 'retrying', 'Messages whose handler raised an error, and that have attempts left'),
        ('{subscriptions}', 'failed', 'Messages that need outbox.inbox_retry() or outbox.inbox_discard()'),
        ('{subscriptions}', 'blocked', 'Messages that wait behind a retrying or failed one'),
        ('{subscriptions}', 'last_error', 'What keeps it from reading; handlers'' errors are in outbox.inbox_failures'),
        ('{subscriptions}', 'timeout', 'For each call of the handler'),
        ('{subscriptions}', 'avro', 'Whether values with Confluent''s prefix are decoded'),
        ('{message,inbox_failures}', 'id', 'The header ce_id, eventId or id, or else topic/partition/offset'),
        ('{message,inbox_failures}', 'payload', 'JSON or Avro as jsonb, other text as a JSON string; NULL if binary'),
        ('{message,inbox_failures}', 'payload_bytes', 'The record''s value; NULL for a tombstone'),
        ('{message,inbox_failures}', 'headers', 'All of the record''s, as an object of strings'),
        ('{message,inbox_failures}', 'created_at', 'The record''s timestamp'),
        ('{inbox_failures}', 'status', 'retrying, or failed once its attempts are spent'),
        ('{inbox_failures}', 'attempts', 'Errors of the handler since the last retry'),
        ('{inbox_failures}', 'error_code', 'The SQLSTATE of the last of them'),
        ('{inbox_failures}', 'last_error', 'Its message; NULL with only the level monitor, as it may quote the payload'),
        ('{inbox_failures}', 'blocked_count', 'Later messages of its key that wait behind it')
    ) v (relations, name, meaning), unnest(relations) relation
    LOOP
        EXECUTE format('COMMENT ON COLUMN outbox.%I.%I IS %L', c.relation, c.name, c.meaning);
    END LOOP;
END $$;
