"""reset() locks every segment, and deadlocks with none of the others that do."""

import threading
from concurrent.futures import ThreadPoolExecutor

from harness.records import texts


def test_reset_beside_emitters_readers_and_the_relay(db, kafka, topic):
    busy, quiet = topic(), topic()
    log_start, done = len(db.cluster.log()), threading.Event()
    emit = f"SELECT outbox.emit('{busy}', 'x')"
    workloads = [
        [emit],
        ["BEGIN", emit, "PREPARE TRANSACTION 'turn'", "COMMIT PREPARED 'turn'"],
        ["TABLE outbox.status", "TABLE outbox.topic_stats"],
    ]

    def repeat(session, statements):
        while not done.is_set():
            for statement in statements:
                session.execute(statement)

    with ThreadPoolExecutor(len(workloads)) as pool:
        running = [pool.submit(repeat, db.connect(), statements) for statements in workloads]
        try:
            for _ in range(10):
                db.sql("SELECT outbox.reset()")
        finally:
            done.set()
    for workload in running:
        workload.result()

    db.sql("SELECT outbox.emit(%s, 'after')", [quiet])
    db.drain()
    assert texts(kafka.read_all(quiet)) == ["after"]
    assert "deadlock detected" not in db.cluster.log()[log_start:]
