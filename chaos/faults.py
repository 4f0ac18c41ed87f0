"""The faults. Each returns once the server is usable again, and False if it found nothing to strike."""

import os
import random
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psycopg

from chaos import proxy
from chaos.brokers import Brokers
from chaos.writers import TOPIC_LIMIT_BYTES, VALUE_BYTES, Load
from harness.database import Database
from harness.waiting import wait_for

CUT_WITHIN_SECONDS = 1
MEND = f"""SELECT count(outbox.retry(id, rpad(rtrim(convert_from(payload_bytes, 'UTF8')), {VALUE_BYTES})))
           FROM outbox.failed_events WHERE length(payload_bytes) > {VALUE_BYTES}"""


@dataclass
class Stage:
    db: Database
    brokers: Brokers
    load: Load
    properties: Path
    exactly_once: bool
    chance: random.Random


type Fault = Callable[[Stage], bool]
type Outage = Callable[[Brokers, int], None]


def relay_pid(db: Database, other_than: int | None = None) -> int:
    def running() -> int | None:
        try:
            pid: int | None = db.value("SELECT pid FROM outbox._relay()")
        except psycopg.OperationalError:
            db.close()
            return None
        return pid if pid != other_than else None

    return wait_for(running, timeout=120, what="a relay")


def _kill(db: Database, pid: int) -> None:
    """The postmaster answers by ending every session and recovering from WAL."""
    relay = relay_pid(db)
    os.kill(pid, signal.SIGKILL)
    relay_pid(db, other_than=relay)


def relay_terminated(stage: Stage) -> bool:
    pid = relay_pid(stage.db)
    stage.db.sql("SELECT pg_terminate_backend(%s)", [pid])
    relay_pid(stage.db, other_than=pid)
    return True


def relay_killed(stage: Stage) -> bool:
    _kill(stage.db, relay_pid(stage.db))
    return True


def server_restarted(stage: Stage) -> bool:
    stage.db.close()
    stage.db.cluster.restart("fast")
    return True


def server_stopped_at_once(stage: Stage) -> bool:
    stage.db.close()
    stage.db.cluster.restart("immediate")
    return True


def unflushed_commits_lost(stage: Stage) -> bool:
    """With the WAL writer frozen and every commit asynchronous, only the relay's fence flushes."""
    find = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
    wal_writer = wait_for(lambda: stage.db.value(find), what="the WAL writer")
    relay = relay_pid(stage.db)
    stage.load.asynchronous_only = True
    os.kill(wal_writer, signal.SIGSTOP)
    try:
        time.sleep(stage.chance.uniform(0.3, 0.6))
    finally:
        os.kill(wal_writer, signal.SIGKILL)
        stage.load.asynchronous_only = False
    relay_pid(stage.db, other_than=relay)
    return True


def answer_to_produce_cut(stage: Stage) -> bool:
    return stage.brokers.proxy.cut_before_answer(proxy.PRODUCE, CUT_WITHIN_SECONDS)


def answer_to_commit_cut(stage: Stage) -> bool:
    return stage.exactly_once and stage.brokers.proxy.cut_before_answer(
        proxy.END_TRANSACTION, CUT_WITHIN_SECONDS
    )


def poison_event(stage: Stage) -> bool:
    stage.load.poison()
    return True


def poison_retried(stage: Stage) -> bool:
    return bool(stage.db.value("SELECT outbox.retry_all()"))


def poison_mended(stage: Stage) -> bool:
    return bool(stage.db.value(MEND))


def paused_and_resumed(stage: Stage) -> bool:
    stage.db.sql("SELECT outbox.pause()")
    time.sleep(stage.chance.uniform(0, 0.2))
    stage.db.sql("SELECT outbox.resume()")
    return True


def replace_client(stage: Stage, batch_bytes: int = TOPIC_LIMIT_BYTES // 2) -> None:
    """By default every batch fits its topic, since a refused one may repeat others that were in flight."""
    stage.properties.write_text(f"client.id=chaos-{stage.chance.getrandbits(32)}\nbatch.size={batch_bytes}\n")
    stage.db.cluster.configure()


def reloaded_with_new_client(stage: Stage) -> bool:
    replace_client(stage)
    return True


def reloaded_with_oversized_batches(stage: Stage) -> bool:
    replace_client(stage, 5 * TOPIC_LIMIT_BYTES)
    return True


def segment_rotated(stage: Stage) -> bool:
    """The ring goes on turning, under the faults that follow, until the retention is reset."""
    open_segment = "SELECT outbox._open_segment()"
    before = stage.db.value(open_segment)
    stage.db.cluster.configure(outbox_retention="1s")
    wait_for(lambda: stage.db.value(open_segment) != before, timeout=60, what="the ring to turn")
    return True


def broker_frozen(brokers: Brokers, node: int) -> None:
    brokers.freeze(node)
    try:
        brokers.await_deposed(node)
    finally:
        brokers.thaw(node)


def broker_killed(brokers: Brokers, node: int) -> None:
    brokers.stop(node, kill=True)
    brokers.start(node)


CLEAN: list[Fault] = [segment_rotated, relay_terminated, server_restarted]
CRASHES: list[Fault] = [unflushed_commits_lost, relay_killed, server_stopped_at_once]
STORM: list[Fault] = [
    *CRASHES,
    relay_terminated,
    server_restarted,
    *[answer_to_produce_cut, answer_to_commit_cut, poison_event] * 2,
    reloaded_with_new_client,
    reloaded_with_oversized_batches,
    poison_retried,
    poison_mended,
    paused_and_resumed,
]
OUTAGES: list[Outage] = [broker_frozen, broker_killed]
