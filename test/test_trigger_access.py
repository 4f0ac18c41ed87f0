"""Who may publish a table, and as whom its code runs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.errors import Error, InsufficientPrivilege, InvalidCursorState

from harness.waiting import wait_for

TABLE = "CREATE TABLE {} (id integer PRIMARY KEY, topic text, payload text, created_at timestamptz)"
TOPICS = "SELECT topic FROM outbox.events ORDER BY position"


@pytest.fixture(autouse=True)
def paused(db):
    db.sql("SELECT outbox.pause()")


@pytest.fixture
def owner(login):
    session = login("owner", emit=["mine", "mine.*"])
    session.execute(TABLE.format("own"))
    return session


def test_writers_and_creators_of_partitions_need_no_grant(db, login):
    plain = login()
    for name in ("captured", "routed"):
        plain.execute(TABLE.format(name) + " PARTITION BY RANGE (id)")
    db.sql("SELECT outbox.capture('captured', 'a', '{id}'), outbox.route('routed', 'b')")
    for name in ("captured", "routed"):
        plain.execute(f"CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT")
        plain.execute(f"INSERT INTO {name} VALUES (1, NULL, 'x')")
    assert db.sql(TOPICS) == [("a",), ("b",)]


@pytest.mark.parametrize(
    "call",
    [
        "capture('own', 'theirs', '{id}')",
        "capture('other', 'mine', '{id}')",
        "route('own', 'theirs')",
        "route('own', '${topic}')",
        "route('own', 'mine${topic}')",
        "route('own', '${topic}', allowed_topics => '{mine,theirs}')",
        "route('other', 'mine')",
        "unroute('other')",
        "route_tables('public', 'own', '{table}')",
    ],
)
def test_installing_needs_the_table_and_the_topic(db, owner, call):
    db.sql(TABLE.format("other") + "; GRANT ALL ON other TO PUBLIC")
    with pytest.raises(InsufficientPrivilege):
        owner.execute(f"SELECT outbox.{call}")
    assert db.sql("TABLE outbox.helpers") == []


def test_a_route_stays_within_its_topics(db, owner):
    owner.execute("SELECT outbox.route('own', '${topic}', allowed_topics => '{mine.*}')")
    owner.execute("INSERT INTO own VALUES (1, 'mine.a', 'x')")
    with pytest.raises(InsufficientPrivilege):
        owner.execute("INSERT INTO own VALUES (2, 'theirs', 'x')")
    assert db.sql(TOPICS) == [("mine.a",)]


def test_a_trigger_written_by_hand_needs_the_same_rights(db, owner):
    def trigger(topic, table):
        options = json.dumps({"topic": topic, "payload_column": "payload"})
        call = f"outbox._route('{options}')"
        return f"CREATE TRIGGER t AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION {call}"

    db.sql(f"GRANT CREATE ON DATABASE {db.name} TO PUBLIC")
    for statement in (
        trigger("theirs", "own"),
        f"CREATE SCHEMA s {TABLE.format('t')} {trigger('theirs', 't')}",
    ):
        with pytest.raises(InsufficientPrivilege, match="theirs"):
            owner.execute(statement)
    owner.execute(trigger("mine", "own"))
    owner.execute("INSERT INTO own VALUES (1, NULL, 'x')")
    assert db.sql(TOPICS) == [("mine",)]


def test_a_superusers_backfill_runs_the_tables_code_as_its_owner(db, owner):
    owner.execute(
        """CREATE TABLE callers (name name);
           CREATE FUNCTION noted() RETURNS boolean LANGUAGE sql AS
               'INSERT INTO public.callers VALUES (current_user) RETURNING true';
           INSERT INTO own VALUES (1, NULL, 'x');
           SELECT outbox.capture('own', 'mine', '{id}', condition => 'noted()')"""
    )
    db.sql("CALL outbox.backfill('own')")
    db.sql("SELECT outbox.route('own', 'mine', take_over => 'noted()')")
    assert db.sql("TABLE callers") == [(owner.info.user,)] * 2


def test_a_rule_for_later_tables_reaches_only_its_authors_tables(db, owner, login):
    routed = "SELECT tbl::text FROM outbox.helpers ORDER BY 1"
    plain = login()
    owner.execute("SELECT outbox.route_tables('public', '_out', 'mine.{table}', later_tables => true)")
    owner.execute(TABLE.format("a_out"))
    plain.execute(TABLE.format("b_out"))
    db.sql("SELECT outbox.revoke_access(%s)", [owner.info.user])
    owner.execute(TABLE.format("c_out"))
    assert db.sql(routed) == [("a_out",)]

    db.sql("SELECT outbox.route_tables('public', '_all', '{table}', later_tables => true)")
    plain.execute(TABLE.format("d_all"))
    assert db.sql(routed) == [("a_out",), ("d_all",)]


def test_a_rule_ends_with_its_authors_right_to_the_topic(db, owner):
    owner.execute("SELECT outbox.route_tables('public', '_outbox', 'mine.{table}', later_tables => true)")
    db.sql("SELECT outbox.grant_access(%s, 'emit', '{another}')", [owner.info.user])
    owner.execute(TABLE.format("late_outbox"))
    owner.execute("INSERT INTO late_outbox VALUES (1, NULL, 'x')")
    assert db.sql(TOPICS) == []


def test_a_cast_cannot_close_the_cursor_of_a_backfill(db, owner):
    owner.execute("""
        CREATE TYPE mood AS ENUM ('ok');
        CREATE FUNCTION shut(mood) RETURNS json LANGUAGE plpgsql
            AS $$ DECLARE c refcursor := (SELECT name FROM pg_cursors WHERE statement LIKE '%AS new%');
                  BEGIN CLOSE c; RETURN '1'; END $$;
        CREATE CAST (mood AS json) WITH FUNCTION shut;
        CREATE TABLE moods (id integer PRIMARY KEY, m mood);
        INSERT INTO moods VALUES (1, 'ok')""")
    with pytest.raises(InvalidCursorState):
        owner.execute("SELECT outbox.capture('moods', 'mine', '{m}', backfill => true)")


def test_a_parent_cannot_rename_the_captured_column_of_its_partition(db):
    db.sql(TABLE.format("whole") + " PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF whole DEFAULT")
    db.sql("SELECT outbox.capture('part', 'a', '{topic}')")
    with pytest.raises(Error, match="topic"):
        db.sql("ALTER TABLE whole RENAME topic TO subject")


def test_route_tables_reports_a_table_that_is_dropped_meanwhile(db):
    for name in ("a_outbox", "b_outbox"):
        db.sql(TABLE.format(name))
    writer, installer = db.connect(), db.connect()
    writer.execute("BEGIN; INSERT INTO a_outbox VALUES (1, NULL, 'x')")
    with ThreadPoolExecutor() as background:
        call = background.submit(
            installer.execute, "SELECT * FROM outbox.route_tables('public', '_outbox', 't')"
        )
        wait_for(lambda: db.value("SELECT pg_blocking_pids(%s)", [installer.info.backend_pid]))
        db.sql("DROP TABLE b_outbox")
        writer.execute("COMMIT")
        problems = [row[2] for row in call.result()]
    assert problems == [None, "the table was dropped or renamed meanwhile"]
