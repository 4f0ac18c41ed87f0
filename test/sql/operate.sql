-- The operator's functions on events that no relay has touched.
\i test/sql/prelude.psql

\set first '''00000000-0000-0000-0000-000000000001'''
SELECT outbox.emit('orders', 'a', 'ann', id => :first);
SELECT count(outbox.emit(topic, 'b', key))
FROM (VALUES ('orders', 'bob'), ('orders', 'bob'), ('orders', 'cy'), ('payments', 'bob')) v (topic, key);

SELECT outbox.retry(:first);
SELECT outbox.discard(:first, 'sent by mistake');
SELECT outbox.wait('0', :first) AS discarded_one, outbox.wait('0') AS everything;
SELECT outbox.discard(:first);
SELECT outbox.erase('orders', 'bob');
SELECT outbox.retry_all(), outbox.replay('orders', '-infinity'), outbox.discard_all('orders');
SELECT topic, key, status, last_error FROM outbox.events ORDER BY position;
SELECT pending FROM outbox.status;
SELECT outbox.discard_all('orders', pending => true);
SELECT topic, key FROM outbox.pending_events;

SELECT outbox.configure_topic('orders.*', on_failure => 'skip'), outbox.configure_topic('audit', max_attempts => 9);
SELECT outbox.configure_topic('orders.*', max_attempts => 2);
SELECT outbox.reset();
SELECT count(*) FROM outbox.events;
SELECT pattern, envelope, on_failure, max_attempts FROM outbox.topic_options ORDER BY pattern;
SELECT outbox.configure_topic('orders.*'), outbox.configure_topic('audit');
SELECT count(*) FROM outbox.topic_options;

SELECT call, refusal.* FROM (VALUES
    ($$retry(NULL)$$),
    ($$retry(md5('')::uuid, 'mended')$$),
    ($$retry(md5('')::uuid, topic => 'a b')$$),
    ($$discard(NULL)$$),
    ($$discard_all(NULL)$$),
    ($$erase('orders', NULL)$$),
    ($$replay('orders', NULL)$$),
    ($$configure_topic('a*b', on_failure => 'skip')$$),
    ($$configure_topic('orders', on_failure => 'drop')$$),
    ($$configure_topic('orders', max_attempts => 0)$$),
    ($$emit('orders', 'x'), outbox.reset()$$)
) cases (call), pg_temp.refusal('SELECT outbox.' || call) refusal;
