-- Emitting.

CREATE OR REPLACE FUNCTION outbox.emit(
    topic text, payload anycompatible,
    key text DEFAULT NULL, event_type text DEFAULT NULL, headers jsonb DEFAULT NULL,
    correlation_id text DEFAULT NULL, partition integer DEFAULT NULL,
    id uuid DEFAULT NULL, schema_id integer DEFAULT NULL,
    max_attempts integer DEFAULT NULL, tombstone boolean DEFAULT false) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_emit_needs_library_1_1';
COMMENT ON FUNCTION outbox.emit IS
    'Publishes an event to Kafka if this transaction commits, and returns its id';

CREATE OR REPLACE FUNCTION outbox.set_context(correlation_id text DEFAULT NULL, traceparent text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_context_needs_library_1_1';
COMMENT ON FUNCTION outbox.set_context IS
    'Sets the correlation id and trace context of this transaction''s later events';

CREATE OR REPLACE FUNCTION outbox.wait(timeout interval DEFAULT '30s', id uuid DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait_needs_library_1_1';
COMMENT ON FUNCTION outbox.wait IS
    'Waits until all events committed so far, or one, are published or discarded; false at the timeout';
