"""Many failures in one batch, and the erasure of messages that are held."""

import random
from concurrent.futures import ThreadPoolExecutor

from harness.subscriber import RECORDER, produce, subscribe, wait_for_payloads, wait_for_rows
from harness.waiting import wait_for

COUNTS = "SELECT failed, blocked FROM outbox.subscriptions"
SUBSCRIBE = "SELECT outbox.subscribe(%s, ARRAY[%s], 'remember', max_attempts => %s)"


def records(keys, first=0):
    return [
        {"key": key, "value": str(n), "headers": {"eventId": f"id-{n}"}} for n, key in enumerate(keys, first)
    ]


def test_failures_share_transactions_and_each_holds_its_own_key(db, kafka, topic):
    name, chance = topic(), random.Random(1)
    keys = [chance.choice([None, *map(str, range(300))]) for _ in range(3000)]
    refused = set(chance.sample(range(3000), 600))
    produce(kafka, name, records(keys))
    db.sql(RECORDER + "; ALTER TABLE refused ADD PRIMARY KEY (payload)")
    db.sql("INSERT INTO refused SELECT to_jsonb(unnest(%s::int[]))", [list(refused)])
    db.sql(SUBSCRIBE, ["s", name, 2])

    def expect():
        stuck, handled, failed = set(), [], []
        for n, key in enumerate(keys):
            if key is None or key not in stuck:
                (failed if n in refused else handled).append((n,))
                stuck |= {key} if n in refused else set()
        failures = "SELECT payload::int FROM outbox.inbox_failures WHERE (status, attempts) = ('failed', 2)"
        wait_for_rows(db, failures + " ORDER BY 1", failed)
        wait_for_rows(db, "SELECT payload::int FROM seen ORDER BY 1", handled)
        wait_for_rows(db, COUNTS, [(len(failed), len(keys) - len(failed) - len(handled))])
        return {n for (n,) in failed}

    failed = expect()
    assert db.value("SELECT count(DISTINCT failed_at) FROM outbox.inbox_failures") < len(failed) / 2
    for mended in (failed, set(refused)):
        refused -= mended
        db.sql("DELETE FROM refused WHERE payload::int = ANY (%s)", [list(mended)])
        db.sql("SELECT outbox.inbox_retry('s')")
        expect()
    earlier = (
        "SELECT key, payload::int < lag(payload::int) OVER (PARTITION BY key ORDER BY n) AS back FROM seen"
    )
    assert db.sql(f"SELECT key FROM ({earlier}) s WHERE back AND key IS NOT NULL") == []


def test_large_messages_are_held_in_order(db, kafka, topic):
    name = topic()
    produce(kafka, name, [{"key": "k", "value": str(n).ljust(300_000)} for n in range(8)])
    db.sql(RECORDER + "; INSERT INTO refused VALUES ('0')")
    db.sql(SUBSCRIBE, ["s", name, 1])
    wait_for_rows(db, COUNTS, [(1, 7)])
    db.sql("DELETE FROM refused; SELECT outbox.inbox_retry('s')")
    wait_for_payloads(db, list(range(8)))


def test_erase_takes_a_keys_held_messages_from_each_subscription(db, kafka, topic):
    name, other = topic(), topic()
    db.sql(RECORDER + "; INSERT INTO refused VALUES ('0'), ('1'), ('4')")
    for subscription, source in [("a", name), ("b", name), ("c", other)]:
        db.sql(SUBSCRIBE, [subscription, source, 1])
    produce(kafka, name, records(["secret", "kept", "secret", "kept", b"\xff"]))
    produce(kafka, other, records(["secret"]))
    wait_for_rows(db, COUNTS + " ORDER BY name", [(3, 2), (3, 2), (1, 0)])

    db.sql("BEGIN")
    assert [
        db.value("SELECT outbox.erase(%s, %s)", [name, key]) for key in ("secret", "secret", r"\xff")
    ] == [4, 0, 2]
    traces = "SELECT subscription FROM outbox.held h WHERE h::text ~ 'secret|736563726574|refused 0|id-[02]'"
    assert db.sql(traces) == [("c",)]
    db.sql("COMMIT")
    produce(kafka, name, records(["secret"], first=5))
    wait_for_payloads(db, [5, 5])
    wait_for_rows(
        db,
        "SELECT (message).key, count(*) FROM outbox.held GROUP BY 1 ORDER BY 1",
        [("kept", 4), ("secret", 1)],
    )


def test_a_message_that_an_erasure_could_not_see_is_not_left_blocked(db, kafka, topic):
    name = topic()
    subscribe(db, name, ", max_attempts => 1")
    db.sql("INSERT INTO refused VALUES ('0')")
    produce(kafka, name, records(["k"]))
    wait_for_rows(db, COUNTS, [(1, 0)])
    eraser = db.connect()
    eraser.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    produce(kafka, name, records(["k"], first=1))
    wait_for_rows(db, COUNTS, [(1, 1)])
    assert eraser.execute("SELECT outbox.erase(%s, 'k')", [name]).fetchone() == (1,)
    eraser.execute("COMMIT")
    wait_for_payloads(db, [1])


def test_erase_waits_for_a_retry_that_is_under_way(db, kafka, topic):
    name = topic()
    subscribe(db, name, ", max_attempts => 1")
    db.sql("INSERT INTO refused VALUES ('0'), ('1')")
    produce(kafka, name, records("kkk"))
    wait_for_rows(db, COUNTS, [(1, 2)])
    holder, eraser = db.connect(), db.connect()
    holder.execute("BEGIN; LOCK seen")
    db.sql("DELETE FROM refused WHERE payload = '0'; SELECT outbox.inbox_retry('s')")
    wait_for(lambda: db.value("SELECT pg_blocking_pids(pid) FROM outbox.subscriptions"))
    with ThreadPoolExecutor() as pool:
        erased = pool.submit(lambda: eraser.execute("SELECT outbox.erase(%s, 'k')", [name]).fetchone())
        wait_for(lambda: db.value("SELECT pg_blocking_pids(%s)", [eraser.info.backend_pid]))
        holder.execute("COMMIT")
        assert erased.result() == (2,)
    wait_for_rows(db, "TABLE outbox.held", [])
    wait_for_payloads(db, [0])
