"""What operators call, what follows trouble, and receiving."""

from functools import partial

from bench.arrival import check_topic
from bench.events import Events
from bench.lab import Lab
from bench.scenarios import status, subscription
from bench.systems.outbox import open_outbox
from bench.systems.outbox_table import USUAL_TABLE
from bench.wide.case import Case, Sql, require, seconds
from bench.wide.publishing import arrival, publish
from bench.wide.storing import LITERAL, NUMBERS, TABLE

HISTORY = 20_000
FIELDS = f"'topic-' || n % 10, {LITERAL}, 'order-' || n"
ID = "md5({})::uuid"
EMITTED = f"""
    SELECT count(outbox.emit({FIELDS}, correlation_id => 'request-' || n, id => {ID.format("n::text")}))
    FROM {NUMBERS}"""
INSERTED = f"""
    {USUAL_TABLE};
    INSERT INTO usual_outbox (topic, payload, key, correlation_id, id)
    SELECT {FIELDS}, 'request-' || n, {ID.format("n::text")} FROM {NUMBERS};
    CREATE INDEX ON usual_outbox (correlation_id)"""
WANTED = "($n / 2)::text"


def reading(name: str, query: str, rows: int, peer_query: str = "") -> Case:
    def timer(query: str, setup: str) -> Sql:
        return Sql(query, f"SELECT count(*) = {rows} FROM ({query}) q", setup, per_call=True)

    peer = timer(peer_query, INSERTED) if peer_query else None
    return Case(name, HISTORY, "event", timer(query, EMITTED), TABLE if peer else "", peer, unit="call")


def finding(name: str, condition: str) -> Case:
    own, peer = (f"SELECT * FROM {table} WHERE {condition}" for table in ("outbox.events", "usual_outbox"))
    return reading(name, own, 1, peer)


def _find(lab: Lab, size: int) -> float:
    with open_outbox(lab) as outbox:
        outbox.store(Events("orders", size))
        middle = "SELECT id FROM outbox.events ORDER BY position OFFSET %s LIMIT 1"
        query, wanted = "SELECT id FROM outbox.find(%s)", outbox.database.value(middle, [size // 2])
        require("outbox.find()", outbox.database.value(query, [wanted]), wanted)
        return min(seconds(outbox.database.sql, query, [wanted]) for _ in range(3))


def changing(name: str, action: str, check: str, per_call: bool) -> Case:
    timer = Sql(action, check, EMITTED, repeats=1, per_call=per_call)
    return Case(name, HISTORY, "event", timer, unit="call" if per_call else "")


def _refusals(lab: Lab, size: int) -> float:
    with lab.topic(max_message_bytes=1000) as topic, open_outbox(lab) as outbox:
        outbox.start()
        return seconds(status.fail_events, outbox, topic, size) / size


def _retry_all(lab: Lab, size: int) -> float:
    with lab.topic(max_message_bytes=1000) as topic, open_outbox(lab) as outbox:
        outbox.start()
        status.fail_events(outbox, topic, size)
        lab.kafka.alter_topic(topic, max_message_bytes=1_048_588)
        elapsed = publish(outbox, start="SELECT outbox.retry_all()", first=arrival(lab, topic, size))
        check_topic(lab, Events(topic, size, size=status.TOO_LARGE))
    return elapsed / size


def _replay(lab: Lab, size: int) -> float:
    with lab.topic() as topic, open_outbox(lab) as outbox:
        outbox.store(Events(topic, size))
        publish(outbox)
        replay = f"SELECT outbox.replay('{topic}', '-infinity')"
        elapsed = publish(outbox, start=replay, first=arrival(lab, topic, 2 * size))
        require("the topic's count", lab.kafka.count(topic), 2 * size)
    return elapsed / size


def _consuming(consumer: str, lab: Lab, size: int) -> float:
    with lab.topic() as topic:
        events = Events(topic, size)
        with open_outbox(lab) as outbox:
            outbox.store(events)
            publish(outbox)
        return 1 / subscription.trial(lab, consumer, events)


APPLICATION = "application, arrays"
LEFT = "SELECT count(*) = {} FROM outbox.pending_events"

CASES = [
    Case("find() by an id that emit made", HISTORY, "event", _find, unit="call"),
    finding("find by id", f"id = {ID.format(WANTED)}"),
    finding("find by correlation id", f"correlation_id = 'request-' || {WANTED}"),
    reading(
        "first pending events",
        "SELECT * FROM outbox.pending_events ORDER BY position LIMIT 10",
        10,
        "SELECT * FROM usual_outbox WHERE status = 'pending' ORDER BY created_at LIMIT 10",
    ),
    reading("metrics", "SELECT outbox.metrics()", 1),
    changing("discard one", f"SELECT outbox.discard({ID.format(WANTED)})", LEFT.format("$n - 1"), True),
    changing("erase one key", "SELECT outbox.erase('topic-0', 'order-10')", LEFT.format("$n - 1"), True),
    changing(
        "discard_all of a tenth", "SELECT outbox.discard_all('topic-0', true)", LEFT.format("$n * 0.9"), False
    ),
    Case("refusal until failed", 200, "event", _refusals),
    Case("retry_all until sent", 200, "event", _retry_all),
    Case("replay until sent", 10_000, "event", _replay),
    Case(
        "subscription",
        20_000,
        "event",
        partial(_consuming, subscription.ONE_BY_ONE),
        APPLICATION,
        partial(_consuming, APPLICATION),
    ),
]
