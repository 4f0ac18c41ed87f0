"""Keeps one relay under load while its clients are rebuilt, and fails unless its resources stay flat."""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from chaos.faults import relay_pid
from chaos.run import MODES
from harness.database import Database
from harness.kafka import Kafka
from harness.lanes import SMALL_LIMIT, TOO_LARGE, emit_numbers
from harness.postgres import Cluster
from harness.waiting import wait_for

CYCLE_SECONDS = 0.5
EVENTS_PER_CYCLE = 5000
MEMORY = "private memory (kB)"
# From the second quarter to the last. The allocator keeps some memory, and the server some files.
ALLOWED_GROWTH = {MEMORY: 4096, "threads": 0, "descriptors": 2}

type Sample = dict[str, int]


def sample(pid: int) -> Sample:
    process = Path("/proc", str(pid))
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        MEMORY: sum(int(status[field].split()[0]) for field in ("RssAnon", "VmSwap")),
        "threads": int(status["Threads"]),
        "descriptors": len(list((process / "fd").iterdir())),
    }


def churn(db: Database, properties: Path, seconds: float) -> Iterator[Sample]:
    """Each cycle rebuilds the client by a reload, and every fourth also by a refusal."""
    relay, began = relay_pid(db), time.monotonic()
    for cycle in itertools.count(1):
        emit_numbers(db, "load", 1, EVENTS_PER_CYCLE, keys=100, padding=100)
        properties.write_text(f"client.id=soak-{cycle}\n")
        db.cluster.configure()
        if cycle % 4 == 0:
            refused = db.value("SELECT outbox.emit('small', %s, 'k', max_attempts => 1)", [TOO_LARGE])
            wait_for(lambda: db.value("SELECT count(*) FROM outbox.failed_events"), what="the refusal")
            db.sql("SELECT outbox.retry(%s, 'mended')", [refused])
        db.drain(timeout=120)
        time.sleep(max(0, began + cycle * CYCLE_SECONDS - time.monotonic()))
        if relay_pid(db) != relay:
            raise RuntimeError("the relay has restarted, which would hide a leak")
        yield sample(relay)
        if time.monotonic() > began + seconds:
            return


def is_flat(samples: Sequence[Sample]) -> bool:
    """Prints each quarter's lowest sample, which a leak raises and a client that is ending does not."""
    size = len(samples) // 4
    flat = True
    for name, allowed in ALLOWED_GROWTH.items():
        floors = [min(s[name] for s in samples[n * size :][:size]) for n in range(4)]
        grows = floors[3] - floors[1] > allowed
        print(f"{name:20}", *(f"{floor:8}" for floor in floors), "  GROWS" if grows else "  flat")
        flat &= not grows
    return flat


def soak(kafka: Kafka, cluster: Cluster, seconds: float) -> list[Sample]:
    kafka.create_topic("load", partitions=3, retention_bytes=1 << 26, segment_bytes=1 << 26)
    kafka.create_topic("small", **SMALL_LIMIT)
    properties = cluster.directory / "kafka.properties"
    properties.touch(0o600)
    cluster.give(properties)
    cluster.configure(outbox_kafka_config_file=properties)
    cluster.create_database("soak")
    return list(churn(Database(cluster, "soak"), properties, seconds))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")
    parser.add_argument("--mode", choices=MODES, default=MODES[0], help="default: %(default)s")
    options = parser.parse_args()
    if options.minutes < 0.5:
        parser.error("--minutes must be at least 0.5")

    settings = {"outbox.delivery": options.mode, "outbox.retention": "10s"}
    with Kafka() as kafka, Cluster(settings | {"outbox.bootstrap_servers": kafka.bootstrap}) as cluster:
        samples = soak(kafka, cluster, options.minutes * 60)
    print(f"{len(samples):,} client rebuilds, {len(samples) * EVENTS_PER_CYCLE:,} events; lows by quarter:")
    return 0 if is_flat(samples) else 1


if __name__ == "__main__":
    sys.exit(main())
