"""One run: a new cluster and new topics, faults under load, then the check."""

import random
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from chaos import mutants
from chaos.brokers import Brokers
from chaos.checker import Checker, Record
from chaos.faults import Stage, replace_client
from chaos.schedule import Schedule, drain
from chaos.timeline import Timeline
from chaos.writers import TOPIC_LIMIT_BYTES, WITNESS_TABLE, Load
from harness import install
from harness.database import Database
from harness.postgres import Cluster

MODES = ("at_least_once", "exactly_once")
PARTITIONS = 3
EVIDENCE = install.CHECKOUT / "build" / "chaos"


@dataclass(frozen=True)
class Plan:
    seed: int
    mode: str
    faults: int
    events: int
    mutant: str | None = None

    @property
    def command(self) -> str:
        return "python -m chaos " + " ".join(f"--{k} {v}" for k, v in vars(self).items() if v is not None)


@dataclass(frozen=True)
class Result:
    plan: Plan
    checker: Checker
    timeline: Timeline
    seconds: float
    evidence: Path

    def __str__(self) -> str:
        checker, tally = self.checker, self.timeline.tally()
        repeats = ", ".join(f"{n:,} in {weather.value} periods" for weather, n in checker.duplicates.items())
        lines = [
            self.plan.command,
            *(f"{count:6} {fault.replace('_', ' ')}" for fault, count in tally.most_common()),
            f"{tally.total()} faults, {checker.events:,} committed events, {self.seconds:.0f} s",
            f"duplicates: {repeats or 'none'}",
            f"violations: {checker.violations.total() or 'none'}",
        ]
        for kind, count in checker.violations.items():
            lines += [f"{kind}: {count:,}", *(f"    {example}" for example in checker.examples[kind])]
        if checker.violations:
            lines.append(f"The server's log and the times of the faults are in {self.evidence}")
        return "\n".join(lines)


def _cluster(plan: Plan, brokers: Brokers, properties: Path) -> Cluster:
    cluster = Cluster(
        {
            "outbox.bootstrap_servers": brokers.proxied,
            "outbox.kafka_config_file": properties,
            "outbox.delivery": plan.mode,
            "outbox.max_attempts": 2,
            "outbox.retry_backoff": "50ms",
            "outbox.retry_backoff_max": "200ms",
            "max_prepared_transactions": 10,
            # The faults kill processes, not the machine: what is written survives them unsynced.
            "fsync": False,
            "max_wal_size": "128MB",
            "log_checkpoints": False,
        }
    )
    cluster.crash_expected = True
    if plan.mutant is not None:
        cluster.bindir = mutants.build(mutants.MUTANTS[plan.mutant], properties.parent)
    return cluster


def _create_topics(brokers: Brokers) -> list[str]:
    """The first refuses poison events, and large batches of good ones."""
    topics = []
    for limit in (TOPIC_LIMIT_BYTES, 1 << 20):
        topics.append(f"chaos-{uuid.uuid4().hex[:6]}")
        brokers.create_topic(
            topics[-1], PARTITIONS, max_message_bytes=limit, message_timestamp_type="LogAppendTime"
        )
    return topics


def _records(brokers: Brokers, topics: Sequence[str]) -> Iterator[Record]:
    for topic in topics:
        for message in brokers.scan(topic):
            number, key = int(message.value() or b""), message.key() or b""
            written_at = message.timestamp()[1] / 1000
            yield Record(number, topic, key, message.partition() or 0, message.offset() or 0, written_at)


def _play(plan: Plan, stage: Stage, timeline: Timeline, progress: Callable[[str], None]) -> None:
    schedule = Schedule(stage, timeline, plan.faults, plan.events)
    stage.brokers.proxy.late_answers = timeline.late_answers
    replace_client(stage)
    with stage.load:
        while schedule.struck < plan.faults:
            schedule.play_round()
            progress(f"{schedule.struck} faults, {stage.load.committed:,} events")
        schedule.top_up()
    drain(stage)


def _check(stage: Stage, timeline: Timeline) -> Checker:
    ledger = stage.load.ledger
    disputed = ledger.settle({first for (first,) in stage.db.sql("SELECT first FROM witness")})
    checker = Checker(ledger, timeline, stage.exactly_once)
    for transaction in disputed:
        checker.report("witness", f"the witness table contradicts {transaction}")
    checker.check(_records(stage.brokers, stage.load.topics))
    return checker


def run(plan: Plan, brokers: Brokers, progress: Callable[[str], None] = print) -> Result:
    began, timeline = time.monotonic(), Timeline()
    evidence = EVIDENCE / f"{plan.mutant or plan.mode}-{plan.seed}"
    evidence.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="outbox-chaos-") as scratch:
        properties = Path(scratch, "kafka.properties")
        properties.parent.chmod(0o755)
        properties.touch(0o600)
        with _cluster(plan, brokers, properties) as cluster:
            cluster.give(properties)
            cluster.create_database("chaos")
            db = Database(cluster, "chaos")
            db.sql(WITNESS_TABLE)
            load = Load(cluster, db.name, _create_topics(brokers), plan.seed)
            stage = Stage(db, brokers, load, properties, plan.mode == MODES[1], random.Random(plan.seed))
            try:
                _play(plan, stage, timeline, progress)
                checker = _check(stage, timeline)
            finally:
                db.close()
                (evidence / "server.log").write_text(cluster.log())
                (evidence / "faults.log").write_text("\n".join(timeline.lines()) + "\n")
    return Result(plan, checker, timeline, time.monotonic() - began, evidence)
