"""Claims make a consumer in any language idempotent."""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from uuid import uuid4

import psycopg
import pytest

from harness.subscriber import wait_for_rows
from harness.waiting import wait_for

CLAIM = "SELECT outbox.claim(%s, %s)"
VERSION = "SELECT outbox.claim_version(%s, %s, %s)"
NUMBER = "encode(substr(key, 16), 'escape')::integer"  # of a stored claim whose id is one


def test_a_claim_is_true_once_for_each_message_and_handler(db):
    db.sql("BEGIN")
    assert db.value(CLAIM, ["m1", "billing"])
    db.sql("ROLLBACK")
    pairs = [("m1", "billing"), ("m1", "billing"), ("m1", "mail"), ("m2", "billing")]
    assert [db.value(CLAIM, pair) for pair in pairs] == [True, False, True, True]


@pytest.mark.parametrize(("ending", "second_wins"), [("COMMIT", False), ("ROLLBACK", True)])
@pytest.mark.parametrize("claim", ["outbox.claim('m', 'h')", "outbox.claim_version('a', 1, 'h')"])
def test_of_two_concurrent_claims_one_wins(db, claim, ending, second_wins):
    first, second = db.connect(), db.connect()
    first.execute("BEGIN")
    assert first.execute(f"SELECT {claim}").fetchone() == (True,)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(lambda: second.execute(f"SELECT {claim}").fetchone())
        wait_for(lambda: db.value("SELECT pg_blocking_pids(%s)", [second.info.backend_pid]))
        first.execute(ending)
        assert answer.result() == (second_wins,)


def test_only_a_newer_version_is_claimed(db):
    calls = [("a", 2, "h"), ("a", 2, "h"), ("a", 1, "h"), ("a", 5, "h"), ("b", 1, "h"), ("a", 1, "other")]
    assert [db.value(VERSION, call) for call in calls] == [True, False, False, True, True, True]


def test_one_statement_advances_a_version_many_times(db):
    newer = (
        "SELECT count(*) FILTER (WHERE outbox.claim_version('a', n / 2, 'h')) FROM generate_series(0, 1999) n"
    )
    assert [db.value(newer), db.value(newer)] == [1000, 0]
    assert db.sql("TABLE outbox.versions") == [("a", "h", 999)]
    longest = [uuid4().hex * 31, 1, uuid4().hex * 31]
    assert [db.value(VERSION, longest) for _ in range(2)] == [True, False]


def test_rivals_advance_a_version_in_order(db):
    db.sql("CREATE TABLE applied (n serial, aggregate int, version int)")
    apply = (
        "INSERT INTO applied (aggregate, version) SELECT %(a)s, %(v)s "
        "WHERE outbox.claim_version(%(a)s::text, %(v)s, 'h')"
    )

    def race(session):
        for n in range(1500):
            session.execute(apply, {"a": n % 3, "v": n})

    with ThreadPoolExecutor() as pool:
        list(pool.map(race, [db.connect(options="-c synchronous_commit=off") for _ in range(4)]))
    steps = "version - lag(version, 1, aggregate - 3) OVER (PARTITION BY aggregate ORDER BY n)"
    assert db.sql(f"SELECT {steps} FROM applied") == [(3,)] * 1500
    db.sql("CREATE EXTENSION amcheck; SELECT bt_index_check('outbox.versions_pkey', heapallindexed => true)")


def test_one_snapshot_does_not_act_on_a_version_that_it_cannot_see(db):
    db.sql(VERSION, ["a", 1, "h"])
    session = db.connect()
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert [session.execute(VERSION, ["b", n, "h"]).fetchone()[0] for n in (1, 2, 2)] == [True, True, False]
    db.sql(VERSION, ["a", 2, "h"])
    with pytest.raises(psycopg.errors.SerializationFailure):
        session.execute(VERSION, ["a", 3, "h"])


def test_bad_arguments_are_errors(db):
    for query, arguments, sqlstate in [
        (CLAIM, [None, "h"], "22004"),
        (CLAIM, ["m", None], "22004"),
        (CLAIM, ["", "h"], "22023"),
        (CLAIM, ["m" * 1001, "h"], "22023"),
        (VERSION, ["a", None, "h"], "22004"),
        (VERSION, [None, 1, "h"], "22004"),
    ]:
        with pytest.raises(psycopg.Error) as error:
            db.sql(query, arguments)
        assert error.value.sqlstate == sqlstate


def test_claiming_needs_the_level_consume(login):
    assert login("reader", consume=["*"]).execute(CLAIM, ["m", "h"]).fetchone() == (True,)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        login("writer", emit=["*"]).execute(CLAIM, ["m", "h"])


def test_ids_that_look_alike_are_claimed_apart(db):
    uuid = "41414141-4141-4141-4141-4141414141aa"
    ids = [uuid, uuid.upper(), uuid.replace("-", ""), uuid[:-1] + "g", uuid[:-2] + "41", "A" * 16, "é"]
    ids += ["x" * length for length in (128, 129, 999, 1000)]
    pairs = [(each, handler) for each in ids for handler in ("h", "hh", "h" * 1000)]
    assert [db.value(CLAIM, pair) for pair in pairs * 2] == [True] * len(pairs) + [False] * len(pairs)


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_stored_keys_keep_their_form_in_any_encoding(new_db, encoding):
    db = new_db(options=f"TEMPLATE template0 ENCODING {encoding}")
    uuid = uuid4()
    for each in (str(uuid), "é", "é" * 65):
        db.sql(CLAIM, [each, "ü"])
    scope = sha256("ü\0\0\0".encode()).digest()[:14]
    ids = [b"h" + sha256("é".encode() * 65).digest(), b"t" + "é".encode(), b"u" + uuid.bytes]
    assert db.sql("SELECT key FROM outbox.claims ORDER BY 1") == [(scope + each,) for each in ids]


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_one_snapshot_does_not_lose_to_a_claim_that_it_cannot_see(db, level):
    db.sql(CLAIM, ["earlier", "h"])
    session = db.connect()
    session.execute(f"BEGIN ISOLATION LEVEL {level}")
    several = "SELECT array_agg(outbox.claim(id, 'h')) FROM unnest('{earlier,own,own}'::text[]) id"
    assert session.execute(several).fetchone() == ([False, True, False],)
    db.sql(CLAIM, ["later", "h"])
    with pytest.raises(psycopg.errors.SerializationFailure):
        session.execute(CLAIM, ["later", "h"])


def test_a_claim_follows_savepoints_and_needs_a_writing_transaction(db):
    db.sql("BEGIN; SAVEPOINT s; SELECT outbox.claim('m', 'h'); ROLLBACK TO s")
    assert [db.value(CLAIM, ["m", "h"]) for _ in range(2)] == [True, False]
    db.sql("COMMIT; BEGIN READ ONLY")
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.sql(CLAIM, ["n", "h"])


def test_rivals_share_out_each_message_once_while_the_index_is_rebuilt(db):
    def race(session):
        mine = "SELECT n FROM generate_series(%s::int, %s) n WHERE outbox.claim(n::text, 'h')"
        return [n for first in range(0, 20000, 10) for (n,) in session.execute(mine, [first, first + 9])]

    with ThreadPoolExecutor() as pool:
        shares = pool.map(race, [db.connect(options="-c synchronous_commit=off") for _ in range(4)])
        db.sql("REINDEX TABLE CONCURRENTLY outbox.claims")
        assert sorted(n for share in shares for n in share) == list(range(20000))
    db.sql("CREATE EXTENSION amcheck; SELECT bt_index_check('outbox.claims_pkey', heapallindexed => true)")


def test_a_run_of_duplicates_writes_nothing(db):
    claims = "SELECT count(*) FILTER (WHERE outbox.claim(n::text, 'h')) FROM generate_series(1, 5000) n"
    size = "SELECT pg_relation_size('outbox.claims')"
    assert db.value(claims) == 5000
    before = db.value(size)
    assert db.value(claims) == 0
    assert db.value(size) <= before + 8192


def test_old_claims_expire_wherever_they_lie_and_around_a_locked_one(db):
    db.sql("SELECT count(outbox.claim(n::text, 'h')) FROM generate_series(1, 30000) n")
    db.sql(f"UPDATE outbox.claims SET claimed_at = claimed_at - interval '8 days' WHERE {NUMBER} % 10000 > 0")
    holder = db.connect()
    holder.execute(f"BEGIN; SELECT FROM outbox.claims WHERE {NUMBER} = 2 FOR UPDATE")
    db.sql("UPDATE outbox.sweep SET began_at = began_at - interval '8 days'")
    db.set("outbox.inbox_retention", "1h")

    wait_for_rows(db, f"SELECT {NUMBER} FROM outbox.claims ORDER BY 1", [(2,), (10000,), (20000,), (30000,)])
    assert [db.value(CLAIM, [message, "h"]) for message in ("10000", "3")] == [False, True]


def test_a_sweep_goes_in_small_steps_and_is_not_repeated_early(db):
    db.sql("BEGIN; LOCK outbox.sweep")  # keeps the relay out
    db.sql("INSERT INTO outbox.claims SELECT '2000-01-01', int4send(n) FROM generate_series(1, 2500) n")
    step = "SELECT outbox._expire_claims()"
    steps = [(db.value(step), db.value("SELECT count(*) FROM outbox.claims")) for _ in range(3)]
    assert steps == [(True, 1500), (True, 500), (False, 0)]

    db.sql("INSERT INTO outbox.claims VALUES ('2000-01-01', 'late')")
    for age, left in [("20 hours", 1), ("22 hours", 0)]:
        db.sql("UPDATE outbox.sweep SET began_at = now() - %s::interval", [age])
        db.sql(step)
        assert db.value("SELECT count(*) FROM outbox.claims") == left


def test_a_change_of_clocks_does_not_shorten_the_retention(db):
    day = "extract(doy FROM now() + interval '{} days') - 1"
    zone = db.value(f"SELECT format('AAA0BBB,%s,%s', {day.format(-3)}, {day.format(100)})")
    db.sql("SELECT outbox.claim('1', 'h'), outbox.claim('2', 'h')")
    with db.connect() as session, session.transaction():
        session.execute("SELECT set_config('timezone', %s, true)", [zone])
        session.execute("UPDATE outbox.claims SET claimed_at = now() - interval '167.5 hours'")
        session.execute("UPDATE outbox.sweep SET next_page = 0; SELECT outbox._expire_claims()")
        assert session.execute("SELECT now() - '7d'::interval > now() - '168h'::interval").fetchone() == (
            True,
        )
        assert session.execute("SELECT count(*) FROM outbox.claims").fetchone() == (2,)
