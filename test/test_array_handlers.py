"""A handler that takes an array gets many messages in a call, with the promises of one that takes one."""

import random

import pytest

from harness.subscriber import RECORDER, produce, wait_for_payloads, wait_for_rows, wait_for_subscription

FAILURES = (
    "SELECT payload, attempts, blocked_count FROM outbox.inbox_failures WHERE status = 'failed' ORDER BY 1"
)


def subscribe(db, name, also="", options=""):
    db.sql(f"""
        CREATE TABLE calls (size integer);
        CREATE FUNCTION take(ms outbox.message[]) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO calls VALUES (cardinality(ms));
            PERFORM remember(m) FROM unnest(ms) m;
            {also}
        END $$""")
    db.sql(f"SELECT outbox.subscribe('s', ARRAY['{name}'], 'take', max_attempts => 1 {options})")


@pytest.fixture
def numbers(db, kafka, topic):
    """A topic with the payloads 0 to 999, on 50 keys."""
    name = topic()
    produce(
        kafka,
        name,
        [{"value": str(n), "key": str(n % 50), "headers": {"eventId": str(n)}} for n in range(1000)],
    )
    db.sql(RECORDER)
    return name


def test_each_id_comes_once_and_in_order(db, kafka, numbers):
    ids = [*range(700, 1000), *(n // 2 for n in range(2000, 2200))]
    produce(kafka, numbers, [{"value": str(n), "headers": {"eventId": str(n)}} for n in ids])
    subscribe(db, numbers)
    wait_for_payloads(db, list(range(1100)))
    assert db.sql("SELECT min(size), max(size) FROM calls") == [(1, 64)]


@pytest.mark.parametrize("seed", range(3))
def test_only_the_culprits_fail_and_only_their_keys_wait(db, numbers, seed):
    bad = sorted(random.Random(seed).sample(range(1000), 20))
    first_of_key = {n % 50: n for n in reversed(bad)}
    db.sql("INSERT INTO refused SELECT to_jsonb(unnest(%s::integer[]))", [bad])
    subscribe(db, numbers)
    wait_for_rows(db, FAILURES, [(n, 1, (999 - n) // 50) for n in sorted(first_of_key.values())])
    wait_for_payloads(db, [n for n in range(1000) if n < first_of_key.get(n % 50, 1000)])

    db.sql("DELETE FROM refused; SELECT outbox.inbox_retry('s')")
    by_key = "SELECT array_agg(payload::integer ORDER BY n) FROM seen GROUP BY key ORDER BY key::integer"
    wait_for_rows(db, by_key, [(list(range(key, 1000, 50)),) for key in range(50)])


def test_messages_that_fail_only_together_spend_no_attempt(db, numbers):
    subscribe(db, numbers, "ASSERT cardinality(ms) < 5;")
    wait_for_payloads(db, list(range(1000)))
    assert db.sql("TABLE outbox.inbox_failures") == []


def test_a_timeout_falls_to_the_slow_message(db, numbers):
    nap = "PERFORM pg_sleep(100) FROM unnest(ms) WHERE payload = '990';"
    subscribe(db, numbers, nap, ", timeout => '500ms'")
    wait_for_rows(db, FAILURES, [(990, 1, 0)])
    wait_for_payloads(db, [n for n in range(1000) if n != 990])


def test_its_events_inherit_nothing(db, kafka, topic):
    name = topic()
    produce(kafka, name, [{"value": "1", "headers": {"correlationId": "c"}}])
    db.sql(RECORDER + "; SELECT outbox.pause()")
    subscribe(db, name, "PERFORM outbox.emit('out', m.correlation_id) FROM unnest(ms) m;")
    wait_for_rows(db, "SELECT payload, correlation_id FROM outbox.events", [("c", None)])


def test_another_function_of_its_name_does_not_replace_it(db, numbers):
    subscribe(db, numbers)
    db.sql("CREATE FUNCTION take(outbox.message) RETURNS void LANGUAGE sql AS ''")
    wait_for_subscription(db, "running")
    db.sql("DROP FUNCTION take(outbox.message[])")
    error = "function public.take(outbox.message[]) does not exist"
    wait_for_rows(db, "SELECT state, last_error FROM outbox.subscriptions", [("error", error)])
