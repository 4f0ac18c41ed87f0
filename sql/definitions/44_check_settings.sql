-- The server only logs a mistyped setting, and goes on with the default.

CREATE OR REPLACE VIEW outbox._check_settings AS
    WITH written (name, place, refused) AS (
        SELECT name, format('%s, line %s', regexp_replace(sourcefile, '.*/', ''), sourceline), error IS NOT NULL
        FROM pg_file_settings
        UNION ALL
        SELECT split_part(item, '=', 1), 'ALTER DATABASE', false
        FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) item
        WHERE datname = current_database() AND setrole = 0
    ), wrong AS (
        SELECT string_agg(format(CASE WHEN s.name IS NULL THEN '%s (%s) is no setting' ELSE '%s (%s) has an invalid value' END,
                                 w.name, place), '; ' ORDER BY w.name, place) AS detail
        FROM written w LEFT JOIN pg_settings s ON s.name = lower(w.name)
        WHERE w.name ILIKE 'outbox.%' AND (s.name IS NULL OR refused)
    )
    SELECT 'settings'::text AS name, detail IS NULL AS ok, detail,
           CASE WHEN detail IS NOT NULL
                THEN 'Correct it, then run SELECT pg_reload_conf(). pg_settings lists the names and their values.' END AS fix
    FROM wrong;
COMMENT ON VIEW outbox._check_settings IS 'Internal: the row of outbox.check() on mistyped settings';
