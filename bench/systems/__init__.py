"""The systems in the race."""

from bench.systems import bare, debezium, outbox, poller
from bench.systems.base import System

ALL: dict[str, System] = {
    system.name: system
    for system in (outbox.SYSTEM, bare.SYSTEM, debezium.DEFAULT, debezium.TUNED, poller.DEFAULT, poller.TUNED)
}
PEERS = [name for name in ALL if name not in ("outbox", "bare")]
