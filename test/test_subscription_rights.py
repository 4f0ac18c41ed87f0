"""A handler has its subscriber's rights, and leaves nothing in the worker's session."""

import psycopg
import pytest

from harness.subscriber import produce, wait_for_rows

RUNNER = """
    CREATE TABLE notes (n serial, note text);
    CREATE FUNCTION run(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        EXECUTE m.payload #>> '{}';
    END $$"""
NOTES = "SELECT note FROM notes ORDER BY n"
FAILURES = 'SELECT error_code FROM outbox.inbox_failures ORDER BY "offset"'


@pytest.fixture
def name(topic):
    return topic()


@pytest.fixture
def user(login, name):
    """Its subscription `s` runs each message as SQL."""
    session = login(consume=[name])
    session.execute(RUNNER)
    session.execute("SELECT outbox.subscribe('s', ARRAY[%s], 'run', '1s', max_attempts => 1)", [name])
    return session


@pytest.fixture
def run(user, kafka, name):
    return lambda *statements: produce(kafka, name, [{"value": statement} for statement in statements])


def note(expression):
    return f"INSERT INTO notes (note) SELECT {expression}"


def test_a_handler_cannot_leave_its_role(db, user, run):
    refused = [
        "TABLE pg_authid",
        "TABLE outbox.claims",
        "SELECT outbox.emit('t', 'x')",
        "RESET ROLE",
        "SET SESSION AUTHORIZATION postgres",
        "SELECT set_config('role', 'postgres', true)",
        "SET session_replication_role = replica",
        "CREATE TEMP TABLE notes (note text)",
        "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
        "PREPARE p AS SELECT 1",
        "LISTEN x",
    ]
    run(*refused, note("current_user"))
    wait_for_rows(db, NOTES, [(user.info.user,)])
    assert db.sql(FAILURES) == [("42501",)] * len(refused)


def test_a_handler_leaves_nothing_in_the_session(db, run):
    run(
        "SET search_path = nowhere; SET work_mem = '77MB'; DECLARE c CURSOR FOR SELECT 1",
        "DECLARE c CURSOR FOR SELECT pg_advisory_lock(1); FETCH c; CREATE DOMAIN pg_temp.text AS int",
        note("current_setting('work_mem')"),
    )
    wait_for_rows(db, NOTES, [("4MB",)])
    assert db.sql("SELECT FROM pg_locks WHERE locktype = 'advisory'") == []
    assert db.sql("SELECT count(*) FROM pg_type WHERE typname = 'text'") == [(1,)]


def test_a_deferred_trigger_fires_as_the_subscriber(db, user, run):
    user.execute(
        f"""CREATE TABLE t ();
        CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {note("current_user")}; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION late()"""
    )
    run("SET CONSTRAINTS ALL DEFERRED; INSERT INTO t DEFAULT VALUES", "INSERT INTO t DEFAULT VALUES")
    wait_for_rows(db, NOTES, [(user.info.user,)])
    assert db.sql(FAILURES) == [("42501",)]


def test_a_handler_that_catches_its_timeout_still_ends(db, run):
    stubborn = """DO $$ BEGIN LOOP
        BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN END;
    END LOOP; END $$"""
    run(stubborn, note("'next'"))
    wait_for_rows(db, NOTES, [("next",)])
    assert db.sql("SELECT error_code, last_error FROM outbox.inbox_failures") == [
        ("57014", "the handler ran longer than the subscription's timeout")
    ]


def test_revoked_access_stops_the_subscription(db, user, run, name):
    db.sql("SELECT outbox.revoke_access(%s)", [user.info.user])
    run(note("'granted again'"))
    wait_for_rows(db, "SELECT state, lag FROM outbox.subscriptions", [("error", 1)])
    assert db.sql(NOTES) == []
    db.sql("SELECT outbox.grant_access(%s, 'consume', ARRAY[%s])", [user.info.user, name])
    wait_for_rows(db, NOTES, [("granted again",)])


def test_who_sees_and_manages_a_subscription(db, user, run, login, name):
    other, monitor = login("other", consume=["*"]), login("monitor", monitor=["*"])
    run("secret")
    wait_for_rows(db, FAILURES, [("42601",)])
    shown = "SELECT payload, last_error IS NOT NULL FROM outbox.inbox_failures"
    assert [session.execute(shown).fetchall() for session in (user, monitor, other)] == [
        [("secret", True)],
        [(None, False)],
        [],
    ]
    assert other.execute("TABLE outbox.subscriptions").fetchall() == []

    user.execute("REVOKE ALL ON FUNCTION run FROM PUBLIC")
    for session, call, sqlstate in [
        (user, "subscribe('x', '{another}', 'run')", "42501"),
        (other, "subscribe('x', '{t}', 'run')", "42501"),
        (other, "subscribe('s', '{t}', 'run')", "42710"),
        (other, "unsubscribe('s')", "42704"),
        (other, "inbox_retry('s')", "42704"),
        (monitor, "inbox_retry('s')", "42501"),
    ]:
        with pytest.raises(psycopg.Error) as error:
            session.execute(f"SELECT outbox.{call}")
        assert error.value.sqlstate == sqlstate, call
    login("operator", operate=[name]).execute("SELECT outbox.unsubscribe('s')")
    assert db.sql("SELECT FROM outbox.offsets UNION ALL SELECT FROM outbox.held") == []


def test_two_roles_never_share_a_process(db, kafka, topic, user, run):
    other = topic()
    db.sql("SELECT outbox.subscribe('another', ARRAY[%s], 'run')", [other])
    whose = note("current_user || ' ' || pg_backend_pid()")
    for count in (2, 4):
        run(whose)
        produce(kafka, other, [{"value": whose}])
        wait_for_rows(db, "SELECT count(*) FROM notes", [(count,)])
    served = {tuple(text.split()) for (text,) in db.sql(NOTES)}
    assert {role for role, _ in served} == {"postgres", user.info.user}
    assert len({pid for _, pid in served}) == len(served)


def test_a_strangers_function_does_not_take_a_dropped_handlers_place(db, kafka, login, name):
    db.sql(RUNNER)
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'run')", [name])
    db.sql("DROP FUNCTION run; DROP TABLE notes")
    login(emit=["other"]).execute(RUNNER)
    produce(kafka, name, [{"value": note("current_user")}])
    wait_for_rows(
        db, "SELECT lag, last_error LIKE '%subscribe again%' FROM outbox.subscriptions", [(1, True)]
    )
    assert db.sql(NOTES) == []


def test_a_topic_with_failed_messages_cannot_be_left(db, run):
    run("secret")
    wait_for_rows(db, FAILURES, [("42601",)])
    db.sql("SELECT outbox.grant_access(owner, 'consume') FROM outbox.subscriptions")
    db.sql("SELECT set_config('role', owner::text, false) FROM outbox.subscriptions")
    with pytest.raises(psycopg.errors.ObjectInUse):
        db.sql("SELECT outbox.subscribe('s', '{public}', 'run')")


def test_each_subscription_has_its_own_search_path_also_after_an_error(db, user, run, name):
    user.execute("SET search_path = elsewhere, public")
    user.execute("SELECT outbox.subscribe('other', ARRAY[%s], 'run', max_attempts => 1)", [name])
    run("SET search_path = nowhere; SELECT 1 / 0", note("current_setting('search_path')"))
    wait_for_rows(db, "SELECT note FROM notes ORDER BY 1", [('"$user", public',), ("elsewhere, public",)])
