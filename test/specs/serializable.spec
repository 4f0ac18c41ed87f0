# The outbox adds no dependency between serializable transactions, and hides none of their own.

setup { DO $$ BEGIN PERFORM outbox.pause(), outbox.reset(); END $$; }
setup { CREATE TABLE shifts (doctor text); }
teardown { DROP TABLE shifts; }

session a
setup { SET client_min_messages = error; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_emit { DO $$ BEGIN PERFORM outbox.emit('t', 'a', 'k'); END $$; }
step a_skew { INSERT INTO shifts SELECT 'a' WHERE NOT EXISTS (TABLE shifts); }
step a_commit { COMMIT; }

session b
setup { SET client_min_messages = error; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_emit { DO $$ BEGIN PERFORM outbox.emit('t', 'b', 'k'); END $$; }
step b_skew { INSERT INTO shifts SELECT 'b' WHERE NOT EXISTS (TABLE shifts); }
step b_commit { COMMIT; }

session operator
# As the relay does; emitters then read this table again.
step turn_ring { UPDATE outbox.cursors SET segment = (segment + 1) % 4; }
step read { SELECT payload FROM outbox.events ORDER BY position; }

permutation a_emit b_emit a_commit b_commit read
permutation a_emit b_emit turn_ring b_commit turn_ring a_commit read
permutation a_emit b_emit a_skew b_skew a_commit b_commit read
