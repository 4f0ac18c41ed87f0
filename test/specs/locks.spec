# Who waits for an emitter, and for whom it does not wait.

setup { DO $$ BEGIN PERFORM outbox.pause(), outbox.reset(); END $$; }

session emitter
setup { SET client_min_messages = error; }
step begin { BEGIN; }
step emit { DO $$ BEGIN PERFORM outbox.emit('t', 'x', 'k'); END $$; }
step commit { COMMIT; }
step count { SELECT count(*) FROM outbox.pending_events; }

session other
step hold { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step lock_rows { SELECT topic FROM outbox.log FOR UPDATE; }
step discard { SELECT outbox.discard_all('t', pending => true); }
step reset { DO $$ BEGIN PERFORM outbox.reset(); END $$; }
step drop { DROP EXTENSION outbox; }
step release { ROLLBACK; }

permutation emit hold lock_rows discard emit release count
# A reset drops what is committed, and leaves an open transaction's events to it.
permutation emit begin emit reset commit count
permutation begin emit hold drop commit release count
