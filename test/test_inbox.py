"""Claims make a consumer in any language idempotent."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.waiting import wait_for

CLAIM = "SELECT outbox.claim(%s, %s)"
VERSION = "SELECT outbox.claim_version(%s, %s, %s)"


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


def test_old_claims_expire_around_a_locked_one(db):
    db.sql("SELECT count(outbox.claim(n::text, 'h')) FROM generate_series(1, 5000) n")
    db.sql("UPDATE outbox.claims SET claimed_at = claimed_at - interval '8 days' WHERE message_id <> '1'")
    holder = db.connect()
    holder.execute("BEGIN")
    holder.execute("SELECT FROM outbox.claims WHERE message_id = '2' FOR UPDATE")
    db.set("outbox.inbox_retention", "1h")

    wait_for(lambda: db.sql("SELECT message_id FROM outbox.claims ORDER BY 1") == [("1",), ("2",)])
    assert [db.value(CLAIM, [message, "h"]) for message in ("1", "3")] == [False, True]
