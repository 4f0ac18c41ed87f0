-- An update runs beside the application.

-- Sessions lock the views and tables in any order, so an attempt takes all of its locks or lets go. It can close
-- a cycle meanwhile, and therefore avoids the moments at which other sessions look for a deadlock: each does so
-- once, deadlock_timeout into its wait.
DO $$
DECLARE
    callers_timeout constant text := current_setting('lock_timeout');
    give_up_at constant timestamptz := clock_timestamp() + coalesce(nullif(callers_timeout::interval, '0'), '30s');
    check_after constant interval := current_setting('deadlock_timeout');
    longest constant interval := check_after / 2;
    patience interval := least('50ms', longest);
    attempt_ends_at timestamptz;
    -- Outer views first, as a query takes them; LOCK on a view would lock the catalogs that it reads. Then
    -- outbox.cursors, which keeps out whoever writes events or claims, and the other tables with triggers to replace.
    statements constant text[] := ARRAY(
        SELECT format(CASE relkind WHEN 'v' THEN 'ALTER VIEW %s OWNER TO %s' ELSE 'LOCK %s' END,
                      c.oid::regclass, relowner::regrole)
        FROM pg_class c JOIN pg_depend ON classid = c.tableoid AND objid = c.oid JOIN pg_extension e ON e.oid = refobjid
        WHERE deptype = 'e' AND extname = 'outbox' AND (relkind = 'v' OR relhastriggers)
        ORDER BY relkind DESC, relname <> 'cursors', c.oid DESC);
    statement text;
BEGIN
    LOOP
        attempt_ends_at := least(clock_timestamp() + patience, give_up_at);
        BEGIN
            IF EXISTS (SELECT FROM pg_locks WHERE waitstart + check_after
                       BETWEEN clock_timestamp() - check_after / 20 AND attempt_ends_at + check_after / 20) THEN
                RAISE lock_not_available;
            END IF;
            FOREACH statement IN ARRAY statements LOOP
                PERFORM set_config('lock_timeout',
                    greatest(ceil(1000 * extract(epoch FROM attempt_ends_at - clock_timestamp())), 1)::text, true);
                EXECUTE statement;
            END LOOP;
            -- The application now waits for this script, which must itself wait for little. end.sql undoes this.
            PERFORM set_config('lock_timeout', ceil(1000 * extract(epoch FROM longest))::text, true),
                    set_config('outbox_script.callers_timeout', callers_timeout, true);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            EXIT WHEN clock_timestamp() + patience >= give_up_at;
        END;
        PERFORM pg_sleep_for(patience);
        patience := least(2 * patience, longest);
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'cannot update outbox while other transactions keep using it',
        DETAIL = format('In use by: %s.', (
            SELECT coalesce(string_agg(DISTINCT coalesce('process ' || pid, 'a prepared transaction'), ', '), 'nobody by now')
            FROM pg_locks JOIN pg_class c ON c.oid = relation JOIN pg_database d ON d.oid = database
            WHERE datname = current_database() AND relnamespace = 'outbox'::regnamespace
              AND pid IS DISTINCT FROM pg_backend_pid())),
        HINT = 'Let them end, or end them, and run ALTER EXTENSION outbox UPDATE again.';
END $$;

-- It would read views that are half replaced. The definitions create it again.
DROP EVENT TRIGGER outbox_guard_helpers;
