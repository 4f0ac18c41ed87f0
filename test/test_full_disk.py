"""With the data disk full and WAL elsewhere, commits fail cleanly and the relay waits for space."""

import subprocess
from pathlib import Path

import psycopg
import pytest

from harness.lanes import SMALL_LIMIT, TOO_LARGE, emit_numbers, expected_numbers, numbers_by_key
from harness.waiting import wait_for


@pytest.fixture
def disk_full(own_db, monkeypatch):
    """A file whose presence fills the disk of own_db."""
    cluster, source = own_db.cluster, Path(__file__).parent / "harness" / "full_disk.c"
    library, switch = cluster.directory / "full_disk.so", cluster.directory / "full"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    cluster.give(library)
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(library))
        patch.setenv("FULL_DISK_SWITCH", str(switch))
        cluster.restart()
    return switch


def test_the_commit_fails_whole_and_holds_nothing_up(own_db, disk_full, kafka, topic):
    db, name = own_db, topic()
    db.sql("CREATE TABLE orders AS SELECT 1 AS n")
    emit_numbers(db, name, 1, 1)
    db.drain()

    disk_full.touch()
    db.sql("BEGIN; INSERT INTO orders VALUES (2)")
    emit_numbers(db, name, 1000, 2000)
    with pytest.raises(psycopg.errors.DiskFull):
        db.sql("COMMIT")
    # So many that they go to a temporary file before the commit.
    with pytest.raises(psycopg.errors.DiskFull, match="temporary file"):
        emit_numbers(db, name, 10_000, 20_000, padding=1000)
    assert db.sql("TABLE orders") == [(1,)]

    disk_full.unlink()
    emit_numbers(db, name, 2, 500)
    db.drain()
    assert numbers_by_key(kafka.read_all(name)) == expected_numbers(1, 500)


def test_the_relay_recovers_when_space_returns(own_db, disk_full, kafka, topic):
    db, name = own_db, topic(**SMALL_LIMIT)
    db.sql("SELECT outbox.pause()")
    emit_numbers(db, name, 1, 100)
    refused = db.value("SELECT outbox.emit(%s, %s, '0', max_attempts => 1)", [name, TOO_LARGE])
    emit_numbers(db, name, 102, 2000)
    relay = wait_for(lambda: db.value("SELECT pid FROM outbox.status"), what="a relay")

    # The relay cannot park the refused event and its lane.
    disk_full.touch()
    db.sql("SELECT outbox.resume()")
    wait_for(lambda: "No space left on device" in db.cluster.log(), what="the relay to run out of space")
    assert not db.value("SELECT outbox.wait('300ms')")

    disk_full.unlink()
    wait_for(lambda: db.value("SELECT id FROM outbox.failed_events") == refused, what="the failure")
    db.sql("SELECT outbox.retry(%s, '101')", [refused])
    db.drain()
    assert numbers_by_key(kafka.read_all(name), duplicates=True) == expected_numbers(1, 2000)
    assert db.sql("SELECT state, pid FROM outbox.status") == [("running", relay)]
