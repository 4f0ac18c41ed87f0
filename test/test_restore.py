"""A restored copy keeps every event, and sends none until outbox.resume()."""

import pytest

from harness.records import texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"
EVENTS = "SELECT id, status, payload FROM outbox.events ORDER BY position"


def restore(source, target, tmp_path, *options):
    cluster, archive = source.cluster, tmp_path / f"{source.name}.dump"
    cluster.run("pg_dump", "--format=custom", f"--file={archive}", cluster.dsn(source.name))
    cluster.run(
        "pg_restore", "--exit-on-error", f"--dbname={cluster.dsn(target.name)}", *options, str(archive)
    )


@pytest.fixture
def source(db, topic):
    """A paused database with one published event and two pending ones."""
    db.topic = topic()
    db.sql(EMIT, [db.topic, "published"])
    db.drain()
    db.sql("SELECT outbox.pause()")
    db.sql("BEGIN")
    db.sql(EMIT, [db.topic, "prepared"])
    db.sql("PREPARE TRANSACTION 'source'")
    db.sql("COMMIT PREPARED 'source'")
    db.sql(EMIT, [db.topic, "pending"])
    return db


@pytest.mark.parametrize("option", ["--jobs=1", "--jobs=3", "--single-transaction"])
def test_a_copy_is_silent_until_it_is_resumed(source, new_db, kafka, tmp_path, option):
    source.sql("SELECT outbox.configure_topic('orders.*', on_failure => 'skip')")
    copy = new_db(extension=False)
    restore(source, copy, tmp_path, option)
    assert copy.sql(EVENTS) == source.sql(EVENTS)
    assert copy.sql("TABLE outbox.topic_options") == [("orders.*", None, "skip", None, None)]

    session, warnings = copy.connect(), []
    session.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    session.execute(EMIT, [source.topic, "in the copy"])
    assert warnings == ["events are stored but not published, because this database is a restored copy"]
    wait_for(lambda: copy.value("SELECT pid FROM outbox.status"), what="a relay")
    assert not copy.value("SELECT outbox.wait('300ms')")
    assert copy.sql("SELECT state, pending FROM outbox.status") == [("restored", 3)]
    assert kafka.count(source.topic) == 1

    copy.sql("SELECT outbox.resume()")
    session.execute(EMIT, [source.topic, "resumed"])
    copy.drain()
    assert texts(kafka.read_all(source.topic)) == [
        "published",
        "prepared",
        "pending",
        "in the copy",
        "resumed",
    ]
    assert copy.sql("SELECT state, pending FROM outbox.status") == [("running", 0)]


def test_a_copy_of_a_resumed_copy_is_silent_too(source, new_db, kafka, tmp_path):
    first, second = new_db(extension=False), new_db(extension=False)
    restore(source, first, tmp_path)
    first.sql("SELECT outbox.resume()")
    first.drain()
    restore(first, second, tmp_path)
    assert second.sql("SELECT state, pending FROM outbox.status") == [("restored", 0)]

    second.sql("SELECT outbox.resume()")
    second.sql(EMIT, [source.topic, "second"])
    second.drain()
    assert texts(kafka.read_all(source.topic)) == ["published", "prepared", "pending", "second"]


def test_a_copy_of_the_schema_alone_publishes_at_once(source, new_db, kafka, tmp_path):
    copy = new_db(extension=False)
    restore(source, copy, tmp_path, "--schema-only")
    copy.sql(EMIT, [source.topic, "fresh"])
    copy.drain()

    assert texts(kafka.read_all(source.topic)) == ["published", "fresh"]
