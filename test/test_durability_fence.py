"""Nothing is sent that a crash or a synchronous failover could take back."""

import os
import signal

import pytest

from harness.records import texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def test_an_asynchronous_commit_is_flushed_before_its_event_is_sent(own_db, kafka, topic):
    db, name = own_db, topic()
    db.sql("SET synchronous_commit = off")
    find_wal_writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
    wal_writer = wait_for(lambda: db.value(find_wal_writer), what="the WAL writer")
    idle = "SELECT wait_event = 'WalWriterMain' FROM pg_stat_activity WHERE pid = %s"

    def stopped_without_locks():
        os.kill(wal_writer, signal.SIGSTOP)
        if db.value(idle, [wal_writer]):
            return True
        os.kill(wal_writer, signal.SIGCONT)
        return False

    # Only the relay is then left to flush.
    wait_for(stopped_without_locks, what="the WAL writer to be idle")
    try:
        with kafka.consumer(name) as consumer:
            for n in range(20):
                [(_, before_commit)] = db.sql(f"{EMIT}, pg_current_wal_insert_lsn()", [name, str(n)])
                assert texts([consumer.poll(30)]) == [str(n)]
                assert db.value("SELECT pg_current_wal_flush_lsn() > %s", [before_commit])
    finally:
        os.kill(wal_writer, signal.SIGCONT)


def test_nothing_is_sent_before_the_synchronous_standby_has_it(own_db, kafka, topic):
    db, primary, name = own_db, own_db.cluster, topic()
    with primary.standby() as standby:
        primary.configure(synchronous_standby_names="standby")
        db.sql(EMIT, [name, "confirmed"])
        db.drain()

        standby.stop()
        db.sql("SET synchronous_commit = local")
        db.sql(EMIT, [name, "unconfirmed"])
        assert not db.value("SELECT outbox.wait('1s')")
        assert kafka.count(name) == 1

        # After a crash the commit is visible, and nothing remembers that it was never confirmed.
        db.close()
        primary.restart("immediate")
        wait_for(lambda: db.value("SELECT pid FROM outbox.status"), what="a relay")
        assert not db.value("SELECT outbox.wait('1s')")
        assert "unconfirmed" not in texts(kafka.read_all(name))

        standby.start()
        db.drain()
        assert texts(kafka.read_all(name))[-1] == "unconfirmed"


@pytest.mark.parametrize("ending", [["COMMIT"], ["PREPARE TRANSACTION 'x'", "COMMIT PREPARED 'x'"]])
def test_a_visible_commit_waits_until_no_standby_is_asked_for(own_db, kafka, topic, ending):
    db, name = own_db, topic()
    db.sql(EMIT, [name, "confirmed"])
    db.drain()
    db.cluster.configure(synchronous_standby_names="absent")
    for statement in [
        "SET synchronous_commit = local",
        "BEGIN",
        f"SELECT outbox.emit('{name}', 'x')",
        *ending,
    ]:
        db.sql(statement)
    assert not db.value("SELECT outbox.wait('500ms')")
    assert kafka.count(name) == 1

    db.cluster.configure(synchronous_standby_names=None)
    assert texts(kafka.read(name, 2)) == ["confirmed", "x"]
