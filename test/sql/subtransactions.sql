-- Events follow savepoints, exception blocks, deferred triggers and procedures.
\i test/sql/prelude.psql

CREATE FUNCTION pg_temp.emit(topic text, payload text) RETURNS void LANGUAGE sql AS
    $$ SELECT outbox.emit(topic, payload) $$;
CREATE FUNCTION pg_temp.stored(name text) RETURNS text LANGUAGE sql AS
    $$ SELECT string_agg(payload #>> '{}', ', ' ORDER BY position) FROM outbox.events WHERE topic = name $$;

BEGIN;
SAVEPOINT before_any;
SELECT pg_temp.emit('savepoints', 'lost first') \gset
ROLLBACK TO before_any;
SELECT pg_temp.emit('savepoints', 'one') \gset
SAVEPOINT outer_point;
SAVEPOINT inner_point;
SELECT pg_temp.emit('savepoints', 'lost with its parent') \gset
RELEASE inner_point;
SELECT pg_temp.stored('savepoints');
ROLLBACK TO outer_point;
SELECT pg_temp.emit('savepoints', 'two') \gset
SAVEPOINT inner_point;
SELECT pg_temp.emit('savepoints', 'lost to an error') \gset
SELECT 1 / 0;
ROLLBACK TO inner_point;
SELECT pg_temp.emit('savepoints', 'three') \gset
COMMIT;
SELECT pg_temp.stored('savepoints');

DO $$
BEGIN
    FOR n IN 1..6 LOOP
        BEGIN
            PERFORM outbox.emit('blocks', n), 1 / (n % 3);
        EXCEPTION WHEN division_by_zero THEN
            PERFORM outbox.emit('blocks', 'caught');
        END;
    END LOOP;
END $$;
SELECT pg_temp.stored('blocks');

CREATE TEMP TABLE orders (id integer UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION pg_temp.announce() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM outbox.emit('deferred', 'order ' || NEW.id); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON orders INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION pg_temp.announce();
BEGIN;
INSERT INTO orders VALUES (1);
SELECT pg_temp.emit('deferred', 'before commit') \gset
COMMIT;
-- This commit fails after the trigger has emitted.
INSERT INTO orders VALUES (2), (1);
SELECT pg_temp.stored('deferred');

CREATE PROCEDURE pg_temp.batches() LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN 1..4 LOOP
        PERFORM outbox.emit('procedure', n);
        IF n = 2 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
    PERFORM outbox.emit('procedure', 'lost');
    RAISE 'the last batch fails';
END $$;
CALL pg_temp.batches();
SELECT pg_temp.stored('procedure');

-- A held cursor runs to its end during the commit.
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT outbox.emit('cursor', n) FROM generate_series(1, 3) n;
COMMIT AND CHAIN;
SELECT pg_temp.emit('cursor', 'lost') \gset
ROLLBACK;
SELECT pg_temp.stored('cursor');
