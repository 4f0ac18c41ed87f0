"""This library on the schema of a release, as after a restart; the update from there; and a newer schema."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psycopg
import pytest

from harness.records import texts
from harness.steady_load import SteadyLoad
from harness.subscriber import subscribe, wait_for_payloads
from harness.waiting import wait_for

UPDATE = "ALTER EXTENSION outbox UPDATE"
EMIT = "SELECT outbox.emit(%s, %s, 'k')"
RELAY = (
    "SELECT query FROM pg_stat_activity WHERE backend_type = 'outbox relay' AND datname = current_database()"
)


@pytest.fixture
def db(new_db, version):
    database = new_db(extension=False)
    database.sql(f"CREATE EXTENSION outbox VERSION '{version}'")
    return database


def wait_for_relay_to_stand_by(db):
    wait_for(lambda: db.value(RELAY) == f"waiting for {UPDATE}", what="the relay to see the schema")


def test_events_wait_and_everything_names_the_update(db, kafka, topic):
    name, session, warnings = topic(), db.connect(), []
    subscribe(db, name)
    session.add_notice_handler(lambda notice: warnings.append(notice.message_hint))
    session.execute(EMIT, [name, "stored"])
    assert warnings == [f"Run {UPDATE}."]

    wait_for_relay_to_stand_by(db)
    [(state, pending, error)] = db.sql("SELECT state, pending, last_error FROM outbox.status")
    assert (state, pending) == ("stopped", 1)
    assert UPDATE in error
    assert db.sql("SELECT state, last_error FROM outbox.subscriptions") == [("stopped", error)]
    assert db.sql("SELECT name, ok, fix FROM outbox.check()") == [("version", False, f"Run {UPDATE}.")]
    assert 'state="stopped"} 1' in db.value("SELECT outbox.metrics()")
    assert db.value("SELECT outbox.wait('50ms')") is False
    assert kafka.count(name) == 0

    db.sql(UPDATE)
    session.execute(EMIT, [name, "updated"])
    wait_for_payloads(db, ["stored", "updated"])
    assert db.sql("SELECT name FROM outbox.check() WHERE NOT ok") == []
    assert db.sql("SELECT state, last_error FROM outbox.status") == [("running", None)]


def test_every_function_and_view_works(db):
    calls = """
        CREATE TABLE t (id integer PRIMARY KEY, payload text); INSERT INTO t VALUES (1, 'row')
        CREATE FUNCTION handle(outbox.message) RETURNS void LANGUAGE sql AS ''
        SELECT outbox.wait()
        SELECT outbox.set_context('c'), outbox.configure_topic('t', on_failure => 'skip')
        SELECT outbox.capture('t', 't', '{id}'), outbox.route('t', 't')
        SELECT outbox.route_tables('public', '_x', 't')
        CALL outbox.backfill('t')
        SELECT outbox.uncapture('t'), outbox.unroute('t')
        SELECT outbox.claim('m', 'h'), outbox.claim_version('a', 1, 'h')
        SELECT outbox.subscribe('s', '{t}', 'handle'), outbox.seek('s', 't', 0)
        SELECT outbox.inbox_retry('s'), outbox.inbox_discard('s', 'm'), outbox.unsubscribe('s')
        SELECT outbox.find(id) FROM outbox.pending_events
        SELECT outbox.discard(id) FROM outbox.pending_events
        SELECT outbox.retry(id) FROM outbox.failed_events
        SELECT outbox.retry_all(), outbox.discard_all('t'), outbox.replay('t', now()), outbox.erase('t', '1')
        SELECT outbox.pause(), outbox.resume(), outbox.reset(), outbox.metrics(), outbox.check()
        SELECT outbox.grant_access('pg_monitor', 'monitor'), outbox.revoke_access('pg_monitor')
        SELECT outbox.emit('t', 'last')"""
    functions = db.sql(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace AND proname !~ '^_'"
    )
    assert set(re.findall(r"outbox\.(\w+)\(", calls)) == {name for (name,) in functions}

    for call in calls.strip().splitlines():
        db.sql(call)
    for (view,) in db.sql("SELECT viewname FROM pg_views WHERE schemaname = 'outbox' AND viewname !~ '^_'"):
        db.sql(f"TABLE outbox.{view}")
    assert db.sql("SELECT payload FROM outbox.pending_events") == [("last",)]


def test_a_wait_lets_the_update_in_and_then_ends(db, topic):
    db.sql(EMIT, [topic(), "awaited"])
    waiter = db.connect()
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(lambda: waiter.execute("SELECT outbox.wait('1min')").fetchone())
        sleeps = "SELECT wait_event = 'Extension' FROM pg_stat_activity WHERE pid = %s"
        wait_for(lambda: db.value(sleeps, [waiter.info.backend_pid]), what="the wait to begin")
        db.sql(f"SET lock_timeout = '10s'; {UPDATE}")
        assert waited.result() == (True,)


def test_a_wait_for_one_event_ignores_the_others(db, topic):
    discarded = db.value(EMIT, [topic(), "discarded"])
    db.sql("SELECT outbox.discard(%s)", [discarded])
    db.sql(EMIT, [topic(), "pending"])
    db.sql("SET statement_timeout = '20s'")
    assert db.value("SELECT outbox.wait('1h', %s)", [discarded]) is True


@pytest.mark.parametrize(
    "work",
    [
        "SELECT outbox.configure_topic('t', max_attempts => 2); SELECT outbox.wait()",
        "GRANT EXECUTE ON FUNCTION outbox.emit TO pg_monitor",
    ],
    ids=["holds_a_table", "grants"],
)
def test_the_update_keeps_no_emitter_waiting_behind_another_transaction(db, topic, work):
    name, other = topic(), db.connect()
    with other.transaction():
        other.execute(work)
        with SteadyLoad(db, name) as load, pytest.raises(psycopg.errors.LockNotAvailable):
            load.wait_for_more()
            db.sql(f"SET LOCAL deadlock_timeout = '200ms'; SET LOCAL lock_timeout = '2s'; {UPDATE}")


def test_the_update_makes_no_deadlock_of_an_ordinary_wait(db, topic):
    """One session has emitted, and waits for a row of another, which reads a view during an attempt."""
    db.sql("CREATE TABLE row AS SELECT 1 AS n")
    emitter, reader, updater = db.connect(), db.connect(), db.connect()

    def waiting_since(session, for_at_least="0"):
        query = "SELECT waitstart FROM pg_locks WHERE pid = %s AND waitstart < now() - %s::interval"
        return db.value(query, [session.info.backend_pid, for_at_least])

    reader.execute("BEGIN; UPDATE row SET n = 2")
    emitter.execute("BEGIN")
    emitter.execute(EMIT, [topic(), "emitted"])
    with ThreadPoolExecutor() as pool:
        update = pool.submit(updater.execute, UPDATE)
        # Attempts now come once in each deadlock_timeout, so the emitter's check would fall into the next.
        attempt = wait_for(lambda: waiting_since(updater, "250ms"), what="a long attempt")
        attempt = wait_for(lambda: (since := waiting_since(updater, "100ms")) != attempt and since)
        emitted = pool.submit(emitter.execute, "UPDATE row SET n = 3; COMMIT")
        wait_for(lambda: waiting_since(updater) not in (None, attempt), what="the next attempt")
        reader.execute("TABLE outbox.pending_events; COMMIT")
        emitted.result()
        update.result()


def test_the_update_fails_no_session_beside_it(db, kafka, topic):
    name, stop = topic(partitions=3), Event()

    def repeat(statements):
        with db.cluster.connect(db.name) as session:
            while not stop.wait(0.005):
                session.execute(statements)

    with ThreadPoolExecutor() as pool, SteadyLoad(db, name) as load:
        others = [
            pool.submit(repeat, "TABLE outbox.status; TABLE outbox.topic_stats"),
            pool.submit(repeat, "SELECT outbox.claim(random()::text, 'h'); TABLE outbox.failed_events"),
            pool.submit(repeat, "CREATE TEMPORARY TABLE t () ON COMMIT DROP"),
        ]
        try:
            load.wait_for_more()
            db.sql(UPDATE)
            load.wait_for_more()
        finally:
            stop.set()
        for other in others:
            other.result()
    load.assert_delivered_in_order(kafka)


def test_the_update_gives_way_to_an_open_transaction_and_names_it(db, kafka, topic):
    name, slow = topic(), db.connect()
    with slow.transaction():
        slow.execute(EMIT, [name, "slow"])
        with pytest.raises(psycopg.errors.LockNotAvailable) as refusal:
            db.sql(f"SET LOCAL lock_timeout = '300ms'; {UPDATE}")
        assert f"process {slow.info.backend_pid}" in refusal.value.diag.message_detail
        assert UPDATE in refusal.value.diag.message_hint

    with db.connect() as migration, migration.transaction():
        migration.execute(f"SET lock_timeout = '7s'; {UPDATE}")
        assert migration.execute("SHOW lock_timeout").fetchone() == ("7s",)
    db.drain()
    assert texts(kafka.read_all(name)) == ["slow"]


def test_an_update_that_rolls_back_leaves_the_relay_waiting(db, kafka, topic):
    name = topic()
    with db.connect() as session, session.transaction(force_rollback=True):
        session.execute(UPDATE)
        session.execute(EMIT, [name, "rolled back"])
    db.sql(EMIT, [name, "stored"])
    wait_for_relay_to_stand_by(db)
    assert db.value("SELECT state FROM outbox.status") == "stopped"
    db.sql(UPDATE)
    db.drain()
    assert texts(kafka.read_all(name)) == ["stored"]


def test_the_relay_leaves_with_the_extension(db):
    wait_for_relay_to_stand_by(db)
    db.sql("DROP EXTENSION outbox")
    wait_for(lambda: db.value(RELAY) is None, what="the relay to leave")


def dumped_grants(db):
    dump = db.cluster.run("pg_dump", "--schema-only", db.cluster.dsn(db.name))
    return {line for line in dump.splitlines() if line.startswith(("GRANT", "REVOKE")) and "outbox." in line}


def test_the_update_keeps_grants_and_extends_levels_to_what_it_adds(db, login):
    monitor, operator = (login(level, **{level: ["*"]}).info.user for level in ("monitor", "operate"))
    db.sql(f"GRANT SELECT ON outbox.topic_options TO {monitor}")
    db.sql(f"REVOKE EXECUTE ON FUNCTION outbox.reset FROM {operator}")
    db.sql("CREATE VIEW own AS SELECT id, status FROM outbox.events")
    before = dumped_grants(db)

    # These stand for objects that the release did not have.
    for added in ("FUNCTION outbox.find", "FUNCTION outbox.pause", "VIEW outbox.topic_stats"):
        db.sql(f"ALTER EXTENSION outbox DROP {added}; DROP {added}")
    stranger = login("stranger").info.user
    db.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {stranger}")
    db.sql(f"SET CONSTRAINTS ALL IMMEDIATE; {UPDATE}; SET LOCAL ROLE {stranger}")

    assert dumped_grants(db) == before
    allowed = """SELECT has_table_privilege(%(role)s, 'outbox.topic_stats', 'SELECT'),
                        has_function_privilege(%(role)s, 'outbox.pause()', 'EXECUTE')"""
    found = [db.sql(allowed, {"role": role})[0] for role in (operator, monitor, stranger)]
    assert found == [(True, True), (True, False), (False, False)]
    assert db.sql("TABLE own") == []


def test_a_level_that_the_updating_transaction_revokes_gains_nothing(db, login):
    before = dumped_grants(db)
    role = login(operate=["*"]).info.user
    db.sql("ALTER EXTENSION outbox DROP FUNCTION outbox.pause; DROP FUNCTION outbox.pause")
    db.sql(f"{UPDATE}; SELECT outbox.revoke_access('{role}')")
    assert dumped_grants(db) == before


def test_the_role_that_updates_comes_to_own_nothing(db):
    admin, before = f"{db.name}_admin", dumped_grants(db)
    db.sql(f"CREATE ROLE {admin} SUPERUSER LOGIN")
    db.connect(admin).execute(UPDATE)
    db.sql(f"DROP ROLE {admin}")
    assert dumped_grants(db) == before


def test_a_template_copy_publishes_after_its_own_update(db, new_db, kafka, topic):
    name = topic()
    db.close()
    copy = new_db(extension=False, options=f"TEMPLATE {db.name}")
    copy.sql(EMIT, [name, "copied"])
    copy.sql(UPDATE)
    copy.drain()
    assert texts(kafka.read_all(name)) == ["copied"]


def test_the_library_of_release_1_0_can_run_no_function_of_this_schema(new_db):
    symbols = new_db().sql("SELECT prosrc FROM pg_proc WHERE probin = '$libdir/outbox'")
    assert {symbol.endswith("_needs_library_1_1") for (symbol,) in symbols} == {True}


def test_this_library_refuses_a_newer_schema(own_db, kafka, topic):
    db, name = own_db, topic()
    current = db.value("SELECT extversion FROM pg_extension WHERE extname = 'outbox'")

    def restart_with_schema(version):
        db.sql("UPDATE pg_extension SET extversion = %s WHERE extname = 'outbox'", [version])
        db.close()
        db.cluster.restart()

    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "stored"])
    restart_with_schema("1.10")

    for statement in ["SELECT outbox.emit('t', '')", "SELECT outbox.claim('m', 'h')", "TABLE outbox.status"]:
        with pytest.raises(
            psycopg.errors.ObjectNotInPrerequisiteState, match=r"Install outbox 1\.10 or later"
        ):
            db.sql(statement)
    wait_for(lambda: re.search("outbox relay.*has outbox 1.10", db.cluster.log()), what="the relay to refuse")

    restart_with_schema(current)
    db.sql("SELECT outbox.resume()")
    db.drain()
    assert texts(kafka.read_all(name)) == ["stored"]
