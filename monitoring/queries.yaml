# For postgres_exporter's --extend.query-path. The names are those of outbox.metrics().

outbox_state:
  query: |
    SELECT current_database() AS database, known AS state, (known = s.state)::integer AS active
    FROM outbox.status s,
         unnest(ARRAY['running', 'degraded', 'paused', 'broker_unavailable', 'auth_failed',
                      'not_configured', 'restored', 'standby', 'stopped']) known
  metrics:
    - database: {usage: LABEL, description: The database.}
    - state: {usage: LABEL, description: A state of outbox.status.}
    - active: {usage: GAUGE, description: 1 for the current state of the relay.}

outbox:
  query: |
    SELECT current_database() AS database, pending AS pending_events, pending_bytes,
           failed AS failed_events, blocked AS blocked_events, published AS published_events_total,
           coalesce(extract(epoch FROM oldest_pending_age), 0)::float8 AS oldest_pending_age_seconds
    FROM outbox.status
  metrics:
    - database: {usage: LABEL, description: The database.}
    - pending_events: {usage: GAUGE, description: Events on their way to Kafka.}
    - pending_bytes: {usage: GAUGE, description: Size of the pending events.}
    - failed_events: {usage: GAUGE, description: Events that need an operator.}
    - blocked_events: {usage: GAUGE, description: Events that wait behind a refused one.}
    - published_events_total: {usage: COUNTER, description: Events that Kafka acknowledged.}
    - oldest_pending_age_seconds: {usage: GAUGE, description: Age of the oldest pending event.}

outbox_topic:
  query: |
    SELECT current_database() AS database, topic, pending AS pending_events, failed AS failed_events,
           published AS published_events_total, published_bytes AS published_bytes_total,
           coalesce(extract(epoch FROM lag), 0)::float8 AS lag_seconds
    FROM outbox.topic_stats
  metrics:
    - database: {usage: LABEL, description: The database.}
    - topic: {usage: LABEL, description: The Kafka topic.}
    - pending_events: {usage: GAUGE, description: Events on their way to the topic.}
    - failed_events: {usage: GAUGE, description: Events of the topic that need an operator.}
    - published_events_total: {usage: COUNTER, description: Events that the topic acknowledged.}
    - published_bytes_total: {usage: COUNTER, description: Size of the acknowledged events.}
    - lag_seconds: {usage: GAUGE, description: Age of the oldest pending event of the topic.}

outbox_subscription:
  query: |
    SELECT current_database() AS database, name AS subscription, (state IN ('running', 'degraded'))::integer AS up,
           coalesce(lag, 0) AS lag_messages, failed AS failed_messages
    FROM outbox.subscriptions
  metrics:
    - database: {usage: LABEL, description: The database.}
    - subscription: {usage: LABEL, description: The subscription.}
    - up: {usage: GAUGE, description: 1 while the subscription handles messages.}
    - lag_messages: {usage: GAUGE, description: Offsets that the subscription has yet to read.}
    - failed_messages: {usage: GAUGE, description: Messages of the subscription that need an operator.}
