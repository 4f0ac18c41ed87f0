-- Which envelope an event gets, and what counts as a traceparent. test_envelopes.py reads the records.
\i test/sql/prelude.psql

-- An exact name wins, then the longest prefix that sets the option. Earlier events keep theirs.
SELECT outbox.emit('a.b.c', 'before') \gset
SELECT outbox.configure_topic('a.*', 'debezium'), outbox.configure_topic('a.b.*', 'cloudevents'),
       outbox.configure_topic('a.b.c*', max_attempts => 1), outbox.configure_topic('a.b.', 'plain');
SELECT count(outbox.emit(topic, 'after')) FROM unnest('{a.x,a.b.c,a.b.,b}'::text[]) topic;
BEGIN;
SELECT outbox.configure_topic('b', 'cloudevents_structured');
ROLLBACK;
SELECT outbox.emit('b', 'rolled back') \gset
SELECT count(outbox.configure_topic(pattern)) FROM outbox.topic_options;
SELECT outbox.emit('a.x', 'cleared') \gset
SELECT topic, convert_from(value, 'UTF8') AS value, envelope FROM outbox.log ORDER BY position;
SELECT outbox.configure_topic('a', envelope => 'paper');

SELECT traceparent, r.code
FROM unnest(ARRAY['00-%1$s-%2$s-01', '01-%1$s-%2$s-01-more', '00-%1$s-%2$s-01-more', '00-%1$s-%2$s-01x', '00-%1$s-%2$s',
                  'ff-%1$s-%2$s-01', '00-%1$s-0000000000000000-01', '00-%2$s-%2$s-01', '00-%1$s-B7AD6B7169203331-01',
                  '00%1$s-%2$s-01', '']) form,
     format(form, '0af7651916cd43dd8448eb211c80319c', 'b7ad6b7169203331') traceparent,
     pg_temp.refusal(format('SELECT outbox.set_context(traceparent => %L)', traceparent)) r;
