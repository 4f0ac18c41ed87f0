"""Each level allows what it says, on its topics, and leads to nothing more."""

import pytest
from psycopg.errors import (
    DuplicateFunction,
    InsufficientPrivilege,
    InvalidName,
    InvalidParameterValue,
    UndefinedObject,
)

from harness.waiting import wait_for

EMITTING = ["SELECT outbox.emit('mine', 'x')", "SELECT outbox.set_context('c')"]
WATCHING = [
    "TABLE outbox.status",
    "TABLE outbox.topic_stats",
    "TABLE outbox.failed_events",
    "SELECT outbox.metrics()",
    "SELECT outbox.check()",
]
OPERATING = [
    "SELECT outbox.retry_all()",
    "SELECT outbox.discard_all('mine')",
    "SELECT outbox.replay('mine', '-infinity')",
    "SELECT outbox.erase('mine', 'k')",
    "SELECT outbox.configure_topic('mine', max_attempts => 2)",
    "TABLE outbox.topic_options",
    "SELECT outbox.pause()",
    "SELECT outbox.resume()",
    "SELECT outbox.reset()",
]
ANY_LEVEL = ["TABLE outbox.events", "TABLE outbox.pending_events", "SELECT outbox.wait('0s')"]
SUPERUSER_ONLY = [
    "SELECT outbox.grant_access(current_user::regrole, 'operate')",
    "SELECT outbox.revoke_access(current_user::regrole)",
    "TABLE outbox.log",
    "TABLE outbox.parked",
    "TABLE outbox._described",
    "SELECT outbox._erase('mine', 'k')",
    "INSERT INTO outbox.access VALUES (current_user::regrole, 'operate', '{*}')",
    "CREATE TABLE outbox.own ()",
    "SET outbox.kafka_config_file = 'other.properties'",
    "SET outbox.max_event_size = 2000000",
]


def allowed(session, statement):
    try:
        session.execute(statement)
    except InsufficientPrivilege:
        return False
    return True


def failed_event(db, topic):
    event = db.value("SELECT outbox.emit(%s, 'secret', key => 'k', max_attempts => 1)", [topic])
    wait_for(lambda: db.value("SELECT true FROM outbox.failed_events WHERE id = %s", [event]))
    return event


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        (None, []),
        ("emit", ANY_LEVEL + EMITTING),
        ("monitor", ANY_LEVEL + WATCHING),
        ("operate", ANY_LEVEL + EMITTING + WATCHING + OPERATING),
    ],
)
def test_a_level_allows_exactly_its_statements(login, level, expected):
    session = login(**({level: ["*"]} if level else {}))
    statements = ANY_LEVEL + EMITTING + WATCHING + OPERATING + SUPERUSER_ONLY
    assert [statement for statement in statements if allowed(session, statement)] == expected


def test_public_has_nothing_whatever_the_default_privileges(new_db):
    db = new_db(extension=False)
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
        db.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO PUBLIC")
    db.sql("CREATE EXTENSION outbox")

    assert not db.sql(
        """SELECT proname FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace
               AND has_function_privilege('public', oid, 'EXECUTE')
               AND proname NOT IN ('_capture', '_route') -- see test_trigger_access.py
           UNION ALL
           SELECT relname FROM pg_class WHERE relnamespace = 'outbox'::regnamespace AND relkind <> 'i'
               AND has_table_privilege('public', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
           UNION ALL
           SELECT 'schema' WHERE has_schema_privilege('public', 'outbox', 'USAGE, CREATE')"""
    )


def test_a_schema_that_a_user_owns_is_refused(new_db):
    db = new_db(extension=False)
    db.sql(f"CREATE ROLE {db.name}_owner; CREATE SCHEMA outbox AUTHORIZATION {db.name}_owner")
    with pytest.raises(InsufficientPrivilege, match="not owned by a superuser"):
        db.sql("CREATE EXTENSION outbox")


def test_a_schema_with_functions_that_could_overload_ours_is_refused(new_db):
    db = new_db(extension=False)
    db.sql("CREATE SCHEMA outbox; CREATE FUNCTION outbox._has_pages(text) RETURNS boolean RETURN true")
    with pytest.raises(DuplicateFunction, match="already has functions"):
        db.sql("CREATE EXTENSION outbox")


def test_patterns_cover_names_and_prefixes(login):
    session = login(emit=["orders", "billing.*"])
    topics = ["orders", "orders2", "order", "Orders", "billing.", "billing.eu", "billing", "billingXeu"]
    passed = [topic for topic in topics if allowed(session, f"SELECT outbox.emit('{topic}', 'x')")]
    assert passed == ["orders", "billing.", "billing.eu"]


def test_bad_grants_are_refused(db, login):
    role = login().info.user
    for arguments, error in [
        ("'admin'", InvalidParameterValue),
        ("'emit', '{}'", InvalidParameterValue),
        ("'emit', '{a*b}'", InvalidName),
    ]:
        with pytest.raises(error):
            db.sql(f"SELECT outbox.grant_access('{role}', {arguments})")
    assert db.value("SELECT count(*) FROM outbox.access") == 0


def test_changes_reach_open_sessions(db, login):
    group, member = login("group", emit=["a"]).info.user, login("member", emit=["other"])
    emit = "SELECT outbox.emit('{}', 'x')".format

    assert not allowed(member, emit("a"))
    db.sql(f"GRANT {group} TO {member.info.user}")
    assert allowed(member, emit("a"))
    db.sql("SELECT outbox.grant_access(%s, 'emit', '{b}')", [group])
    assert (allowed(member, emit("a")), allowed(member, emit("b"))) == (False, True)
    db.sql("SELECT outbox.revoke_access(%s)", [group])
    assert (allowed(member, emit("b")), allowed(member, emit("other"))) == (False, True)


def test_emit_sees_only_its_own_transaction(db, login, topic):
    name, session = topic(), login(emit=["*"])
    session.execute("SELECT outbox.emit(%s, 'committed')", [name])
    with session.transaction():
        session.execute("SELECT outbox.emit(%s, 'open')", [name])
        assert session.execute("SELECT payload FROM outbox.events").fetchall() == [("open",)]


def test_monitor_sees_its_topics_without_their_contents(db, login, topic):
    mine, other = topic(create=False), topic(create=False)
    failed_event(db, mine)
    failed_event(db, other)
    db.sql("""SELECT outbox.emit(%s, 'secret', key => 'k', headers => '{"h": "secret"}')""", [mine])
    session = login(monitor=[mine])

    for view in ("events", "pending_events", "failed_events"):
        rows = session.execute(f"SELECT topic, key, payload, payload_bytes, headers FROM outbox.{view}")
        assert set(rows) == {(mine, None, None, None, None)}
    assert session.execute("SELECT topic FROM outbox.topic_stats").fetchall() == [(mine,)]
    for query in ("SELECT outbox.metrics()", "SELECT detail FROM outbox.check() WHERE name = 'topics'"):
        [text] = session.execute(query).fetchone()
        assert mine in text
        assert other not in text


def test_operate_stops_at_its_topics(db, login, topic):
    mine, other = topic(create=False), topic(create=False)
    own_event, other_event = failed_event(db, mine), failed_event(db, other)
    session = login(operate=[mine])

    assert session.execute("SELECT payload FROM outbox.events").fetchall() == [("secret",)]
    for function in ("retry", "discard"):
        with pytest.raises(UndefinedObject):
            session.execute(f"SELECT outbox.{function}(%s)", [other_event])
    for call in (
        f"retry('{own_event}', topic => '{other}')",
        f"retry_all('{other}')",
        f"discard_all('{other}')",
        f"replay('{other}', '-infinity')",
        f"erase('{other}', 'k')",
        f"configure_topic('{mine}*', max_attempts => 1)",
        "pause()",
        "resume()",
        "reset()",
    ):
        assert not allowed(session, f"SELECT outbox.{call}"), call
    assert session.execute("SELECT outbox.retry_all()").fetchone() == (1,)


def test_a_cheap_function_sees_no_hidden_row(db, login, topic):
    mine, other = topic(), topic()
    db.sql("SELECT outbox.emit(t, 'x', key => 'k') FROM unnest(%s::text[]) t", [[mine, other]])
    db.drain()
    session, seen = login(monitor=[mine]), set()
    session.add_notice_handler(lambda notice: seen.add(notice.message_primary))
    session.execute(
        "CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.000001 "
        "AS $$ BEGIN RAISE NOTICE '%', $1; RETURN true; END $$"
    )

    session.execute("SELECT FROM outbox.events WHERE peek(topic) AND peek(key)")
    session.execute("SELECT FROM outbox.topic_stats WHERE peek(topic)")
    assert seen == {mine, "<NULL>"}


def test_the_callers_own_code_never_runs_as_the_owner(db, login, topic):
    name = topic()
    event = failed_event(db, topic(create=False))
    session, ran_as = login(operate=["*"]), set()
    session.add_notice_handler(lambda notice: ran_as.add(notice.message_primary))
    session.execute(
        """CREATE FUNCTION report() RETURNS void LANGUAGE plpgsql
               AS $$ BEGIN RAISE NOTICE '%', current_user; END $$;
           CREATE FUNCTION equal(text, text) RETURNS boolean
               RETURN public.report()::text IS NOT NULL AND pg_catalog.texteq($1, $2);
           CREATE OPERATOR = (FUNCTION = equal, LEFTARG = text, RIGHTARG = text);
           CREATE FUNCTION public.now() RETURNS timestamptz
               RETURN CASE WHEN public.report()::text IS NOT NULL THEN pg_catalog.now() END;
           CREATE TYPE mood AS ENUM ('ok');
           CREATE FUNCTION as_json(mood) RETURNS json RETURN to_json(public.report()::text);
           CREATE CAST (mood AS json) WITH FUNCTION as_json;
           CREATE DOMAIN pg_temp.regclass AS pg_catalog.regclass CHECK (public.report()::text IS NOT NULL);
           CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (public.report()::text IS NOT NULL);
           CREATE TABLE orders (id integer);
           CREATE FUNCTION deferred() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN PERFORM public.report(); RETURN NULL; END $$;
           CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON orders INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION deferred();
           SET search_path = pg_temp, public, pg_catalog"""
    )

    with session.transaction():
        session.execute("INSERT INTO orders VALUES (1)")
        session.execute("SELECT outbox.retry(%s, 'ok'::mood, %s)", [event, name])
        session.execute("SELECT outbox.emit(%s, 'ok'::mood)", [name])
    for statement in ANY_LEVEL + EMITTING + WATCHING + OPERATING:
        session.execute(statement)
    assert ran_as == {session.info.user}


def test_the_relay_runs_no_code_of_the_databases_owner(db, login, kafka, topic):
    role, name = login().info.user, topic()
    db.sql(f"ALTER DATABASE {db.name} OWNER TO {role}")
    owner = db.connect(role)
    owner.execute(
        f"""CREATE FUNCTION public.now() RETURNS timestamptz LANGUAGE plpgsql
                AS $$ BEGIN RAISE 'the relay called public.now()'; END $$;
            CREATE FUNCTION less(bigint, bigint) RETURNS boolean RETURN public.now() IS NULL;
            CREATE OPERATOR < (FUNCTION = less, LEFTARG = bigint, RIGHTARG = bigint);
            ALTER DATABASE {db.name} SET search_path = public, pg_catalog;
            ALTER DATABASE {db.name} SET role = {role};
            ALTER DATABASE {db.name} SET default_transaction_read_only = on"""
    )
    db.set("outbox.max_attempts", 2)  # restarts the relay, which then inherits the rest

    failed = failed_event(db, topic(create=False))
    db.sql("SELECT outbox.retry(%s, topic => %s)", [failed, name])
    db.drain()
    assert [record.value() for record in kafka.read_all(name)] == [b"secret"]
    assert "called public.now()" not in db.cluster.log()


def test_no_function_trusts_the_callers_search_path(db):
    assert not db.sql(
        """SELECT proname FROM pg_proc p JOIN pg_language l ON l.oid = prolang
           WHERE pronamespace = 'outbox'::regnamespace
             AND (prosecdef OR lanname <> 'c')
             AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)"""
    )


def test_the_rights_of_the_database_owner_end_with_the_ownership(db, login):
    session = login(emit=["mine"])
    db.sql("SELECT outbox.grant_access('pg_database_owner', 'emit', '{owned}')")
    db.sql(f"ALTER DATABASE {db.name} OWNER TO {db.name}_user")
    assert allowed(session, "SELECT outbox.emit('owned', 'x')")
    db.sql(f"ALTER DATABASE {db.name} OWNER TO CURRENT_USER")
    assert not allowed(session, "SELECT outbox.emit('owned', 'x')")
