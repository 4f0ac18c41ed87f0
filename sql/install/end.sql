-- What only a new installation needs.

SELECT outbox._add_own_cursor();

-- A new partition gets its parent's triggers only if its creator may run them. The event trigger checks rights.
GRANT EXECUTE ON FUNCTION outbox._capture, outbox._route TO PUBLIC;

-- PostgreSQL 14's pg_dump crashes on the rows of an extension's partition, unless it also has a
-- privilege of that partition to dump. This grant adds nothing to what the role can do.
DO $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT relid FROM pg_partition_tree('outbox.log')
                WHERE isleaf AND current_setting('server_version_num')::integer < 150000
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO pg_read_all_data', part);
        DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass AND objoid = part;
    END LOOP;
END $$;
