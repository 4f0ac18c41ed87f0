# Positions follow commits, not emits, and an open transaction makes nobody wait.

setup { DO $$ BEGIN PERFORM outbox.pause(), outbox.reset(); END $$; }
setup { CREATE TABLE accounts AS SELECT 0 AS balance; }
teardown { DROP TABLE accounts; }

session a
setup { SET client_min_messages = error; BEGIN; }
step a_emit { DO $$ BEGIN PERFORM outbox.emit('t', 'a', 'k'); END $$; }
step a_update { UPDATE accounts SET balance = balance + 1; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET client_min_messages = error; BEGIN; }
step b_emit { DO $$ BEGIN PERFORM outbox.emit('t', 'b', 'k'); END $$; }
step b_update { UPDATE accounts SET balance = balance + 1; }
step b_read { SELECT payload FROM outbox.events ORDER BY position; }
step b_commit { COMMIT; }

session reader
step read { SELECT payload FROM outbox.events ORDER BY position; }

permutation a_emit b_emit b_read read b_commit read a_commit read
permutation a_emit b_emit b_update a_update b_commit a_commit read
permutation a_emit b_emit a_rollback b_commit read
