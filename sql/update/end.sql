-- At the commit, sessions read the schema's version again, and the relay starts to publish.
UPDATE outbox.cursors SET segment = segment;

-- And each role gets the privileges that this version adds to its levels.
SET CONSTRAINTS outbox.grant_new_objects DEFERRED;
UPDATE outbox.access SET role = role;

SELECT set_config('lock_timeout', current_setting('outbox_script.callers_timeout'), true);
