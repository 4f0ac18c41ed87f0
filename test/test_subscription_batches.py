"""Messages are read and claimed ahead of their handlers, which must not show."""

import random

from harness.subscriber import RECORDER, produce, subscribe, wait_for_payloads, wait_for_rows
from harness.waiting import wait_for


def test_each_id_is_handled_once_wherever_its_duplicates_lie(db, kafka, topic):
    name, chance = topic(), random.Random(1)
    ids = [*range(500), *range(300), *(n // 2 for n in range(1000, 2000))]
    ids += [chance.choice([None, n, n, n - 3]) for n in range(1000, 3000)]
    headers = [{} if each is None else {"eventId": str(each)} for each in ids]
    produce(kafka, name, [{"value": str(n), "headers": each} for n, each in enumerate(headers)])
    subscribe(db, name)
    wait_for_payloads(db, [n for n, each in enumerate(ids) if each is None or ids.index(each) == n])
    assert db.value("SELECT count(*) FROM outbox.claims") == len(set(ids) - {None})
    db.sql("CREATE EXTENSION amcheck; SELECT bt_index_check('outbox.claims_pkey', heapallindexed => true)")


def test_a_slow_call_ends_its_batch_and_the_messages_behind_it_are_not_lost(db, kafka, topic):
    name = topic()
    produce(kafka, name, [{"value": str(n), "headers": {"eventId": str(n)}} for n in range(1, 401)])
    db.sql(RECORDER)
    db.sql(
        "CREATE FUNCTION linger(m outbox.message) RETURNS void LANGUAGE sql "
        "AS 'SELECT remember(m); SELECT pg_sleep(0.06) WHERE m.payload::int % 100 = 0'"
    )
    db.sql("SELECT outbox.subscribe('s', ARRAY[%s], 'linger')", [name])
    wait_for_payloads(db, list(range(1, 401)))
    last_of_batches = db.sql("SELECT max(payload::int) FROM seen GROUP BY xmin::text")
    assert {(100,), (200,), (300,)} <= set(last_of_batches)


def test_an_id_is_claimed_for_one_topic_and_source(db, kafka, topic):
    names = [topic(), topic()]
    for name in names:
        sources = [{}, {"ce_source": "a"}, {"ce_source": "b"}, {"ce_source": "a"}, {}]
        produce(
            kafka,
            name,
            [{"value": str(n), "headers": {"ce_id": "1", **each}} for n, each in enumerate(sources)],
        )
    db.sql(RECORDER + "; SELECT outbox.claim('1', 's')")
    db.sql("SELECT outbox.subscribe('s', %s, 'remember')", [names])
    wait_for_rows(db, "SELECT sum(next_offset) FROM outbox.offsets WHERE partition = 0", [(10,)])
    assert db.sql("SELECT payload, count(*) FROM seen GROUP BY 1 ORDER BY 1") == [(0, 2), (1, 2), (2, 2)]


def test_a_lock_on_the_claims_spends_no_attempt(db, kafka, topic):
    name = topic()
    subscribe(db, name, ", max_attempts => 1")
    waits = """SELECT max(waitstart) FROM pg_locks JOIN outbox.subscriptions USING (pid)
               WHERE relation = 'outbox.claims'::regclass"""
    with db.connect() as session, session.transaction():
        session.execute("LOCK outbox.claims")
        produce(kafka, name, [{"value": str(n), "headers": {"eventId": str(n)}} for n in range(2)])
        first = wait_for(lambda: db.value(waits))
        wait_for(lambda: db.value(waits) not in (None, first), what="the first wait to time out")
    wait_for_payloads(db, [0, 1])
