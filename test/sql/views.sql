-- The views count what waits, and wait() reports it.
\i test/sql/prelude.psql

CREATE TEMP VIEW status AS
    SELECT state, pending, pending_bytes, failed, blocked, published, oldest_pending_age > '0' AS aged
    FROM outbox.status;
TABLE status;
SELECT outbox.wait('0');

SELECT outbox.emit('orders', '1234567') AS id \gset
SELECT count(outbox.emit('payments', '1234567')) FROM generate_series(1, 2);
TABLE status;
SELECT topic, status FROM outbox.pending_events ORDER BY position;
SELECT count(*) FROM outbox.failed_events;
SELECT topic, pending, pending_bytes, retrying, blocked, failed, published, lag > '0' AS lags
FROM outbox.topic_stats ORDER BY topic;

SELECT outbox.wait('10ms') AS everything, outbox.wait('10ms', :'id') AS one;
SELECT outbox.wait(NULL);
SELECT outbox.wait(id => '00000000-0000-0000-0000-000000000000');
BEGIN;
SELECT outbox.emit('orders', 'x') \gset
SELECT outbox.wait();
ROLLBACK;

-- A large backlog is estimated.
SELECT count(outbox.emit('orders', '1234567')) FROM generate_series(1, 59997);
SELECT pending BETWEEN 54000 AND 66000 AS about_right FROM outbox.status;
SELECT sum(pending) FROM outbox.topic_stats;
