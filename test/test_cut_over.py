"""Real Debezium beside outbox.route(), and the cut-overs of docs/migration.md under load."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Producer

from harness.connect_worker import ConnectWorker
from harness.database import Database
from harness.postgres import HOST, SUPERUSER, Cluster
from harness.table_load import TableLoad
from harness.waiting import wait_for

QUICK_START = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
GUIDE = (Path(__file__).parents[1] / "docs" / "migration.md").read_text()
TABLE = """CREATE TABLE outboxevent (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype varchar(255) NOT NULL,
    aggregateid varchar(255), type varchar(255) NOT NULL, payload {} {})"""
KEYS = ["42", "", "naïve ☃", "a" * 255, None, *map(str, range(20))]
JSON = ['{"b":1.50,  "a":[1e3,null]}', '"é\\n\\u2603"', "{}", "null", f'{{"big":"{"x" * 50000}"}}', None]


def steps(heading):
    section = GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sql\n(.*?)```", section, re.DOTALL)


@pytest.fixture(scope="module")
def worker(kafka, tmp_path_factory):
    directory = tmp_path_factory.mktemp("connect")
    with ConnectWorker(directory, kafka.bootstrap, QUICK_START, {"offset.flush.interval.ms": 200}) as started:
        yield started


@pytest.fixture(scope="module")
def logical(settings):
    with Cluster(settings | {"wal_level": "logical"}) as server:
        yield server


@pytest.fixture
def source(logical, topic):
    database = Database(logical, topic(create=False).replace("-", "_"))
    logical.create_database(database.name)
    yield database
    database.close()


@contextmanager
def debezium(worker, db, router=None):
    """Streams from a slot and a publication with Debezium's usual names, and is stopped at the end."""
    db.sql("CREATE PUBLICATION dbz_publication FOR TABLE outboxevent")
    db.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')")
    worker.create(
        db.name,
        {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": HOST,
            "database.port": db.cluster.port,
            "database.user": SUPERUSER,
            "database.dbname": db.name,
            "topic.prefix": db.name,
            "table.include.list": "public.outboxevent",
            "publication.autocreate.mode": "disabled",
            "snapshot.mode": "no_data",
            "poll.interval.ms": 20,
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            **{f"transforms.outbox.{name}": value for name, value in (router or {}).items()},
        },
    )
    active = "SELECT active FROM pg_replication_slots"
    try:
        wait_for(lambda: db.value(active), 60, "Debezium to stream")
        yield
    finally:
        worker.delete(db.name)
        wait_for(lambda: not db.value(active), 60, "Debezium to leave its slot")
        db.sql("SELECT pg_drop_replication_slot('debezium')")


def compare(db, kafka, name, count, headers):
    """Debezium has the topic to itself until the relay resumes, and then both have sent each row."""

    def essence(record):
        chosen = sorted((header, value) for header, value in record.headers() if header in headers)
        assert [header for header, _ in chosen] == sorted(headers)
        placed = record.key() is not None or "part" in headers
        return chosen, record.topic(), placed and record.partition(), record.key(), record.value()

    theirs = kafka.read(name, count)
    db.sql("SELECT outbox.resume()")
    db.drain()
    taken = {(record.partition(), record.offset()) for record in theirs}
    ours = [record for record in kafka.read_all(name) if (record.partition(), record.offset()) not in taken]
    assert sorted(map(essence, ours), key=repr) == sorted(map(essence, theirs), key=repr)


def test_with_no_options_the_records_are_debeziums(source, worker, kafka):
    name = f"outbox.event.{source.name}"
    kafka.create_topic(name, partitions=5)
    source.sql(TABLE.format("jsonb", ""))
    source.sql("SELECT outbox.pause(), outbox.route('outboxevent')")
    rows = [(source.name, key, JSON[n % len(JSON)]) for n, key in enumerate(KEYS)]
    with debezium(worker, source):
        for row in rows:
            source.sql("INSERT INTO outboxevent VALUES (DEFAULT, %s, %s, 'Placed', %s)", row)
            source.sql("UPDATE outboxevent SET type = 'Changed'; DELETE FROM outboxevent")
        compare(source, kafka, name, len(rows), ["id"])


def test_with_the_routers_options_the_records_are_debeziums(source, worker, kafka):
    name = f"acme.{source.name}.v1"
    kafka.create_topic(name, partitions=5)
    source.sql(TABLE.format("text", ", part integer, tenant text"))
    source.sql(
        """SELECT outbox.pause(), outbox.route('outboxevent', 'acme.${aggregatetype}.v1', tombstones => true,
               header_columns => '{type:header:eventType,tenant:header,part:header}',
               partition_column => 'part')"""
    )
    router = {
        "route.topic.replacement": "acme.${routedByValue}.v1",
        "route.tombstone.on.empty.payload": True,
        "table.fields.additional.placement": "type:header:eventType,tenant:header,part:header,part:partition",
    }
    payloads = [*JSON, "", " \n", "plain text"]
    rows = [(source.name, k, payloads[n % 9], n % 5, ["é", None][n % 2]) for n, k in enumerate(KEYS)]
    with debezium(worker, source, router):
        for row in rows:
            source.sql("INSERT INTO outboxevent VALUES (DEFAULT, %s, %s, 'Placed', %s, %s, %s)", row)
        compare(source, kafka, name, len(rows), ["id", "eventType", "tenant", "part"])


def test_the_cut_over_from_debezium_has_no_gap_and_no_reordering(source, worker, kafka):
    name = f"outbox.event.{source.name}"
    for each in (name, "outbox.event.cutover"):
        kafka.create_topic(each, partitions=3)
    source.sql(TABLE.format("jsonb", ""))
    switch, resume = steps("From Debezium")
    load = TableLoad(source, f"INSERT INTO outboxevent VALUES (DEFAULT, '{source.name}', %s, 'Placed', %s)")
    with debezium(worker, source), load:
        kafka.read(name, 50)
        cursor = source.connect().execute(switch)
        [(_, position), _] = [result.fetchone() for result in cursor.results() if result.description]
        load.wait_for_more()
        wait_for(lambda: any(offset["lsn"] >= position for offset in worker.offsets(source.name)))
        source.sql(resume)
        load.wait_for_more()
    source.drain()
    records = kafka.read_all(name)
    load.assert_each_once_in_order(records)
    assert 0 < source.value("SELECT count(*) FROM outbox.events") < len(records)


def poll_once(db, producer, name):
    with db.connect() as session, session.transaction():
        claimed = session.execute(
            """SELECT id, aggregate_id, payload::text FROM outbox_event WHERE status = 'PENDING'
               ORDER BY created_at, ctid LIMIT 30 FOR UPDATE SKIP LOCKED"""
        ).fetchall()
        for _, key, payload in claimed:
            producer.produce(name, payload, key)
        assert producer.flush(30) == 0
        session.execute(
            "UPDATE outbox_event SET status = 'SENT' WHERE id = ANY (%s)", [[row[0] for row in claimed]]
        )


def test_the_cut_over_from_a_poller_has_no_gap_and_no_reordering(db, kafka, topic):
    name = topic(partitions=3)
    db.sql(
        """CREATE TABLE outbox_event (
               id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregate_id text, payload jsonb,
               status text DEFAULT 'PENDING', created_at timestamptz DEFAULT clock_timestamp())"""
    )
    producer = Producer(
        {"bootstrap.servers": kafka.bootstrap, "partitioner": "murmur2_random", "enable.idempotence": True}
    )
    [take_over] = steps("From a poller")
    with TableLoad(db, "INSERT INTO outbox_event (aggregate_id, payload) VALUES (%s, %s)") as load:
        for _ in range(4):
            load.wait_for_more(20)
            poll_once(db, producer, name)
        assert db.value(take_over.replace("'orders'", f"'{name}'")) > 0
        load.wait_for_more()
    db.drain()
    load.assert_each_once_in_order(kafka.read_all(name))
