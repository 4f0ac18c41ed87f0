"""The systems in the race."""

from bench.systems import bare, debezium, outbox, poller
from bench.systems.base import System

ALL: dict[str, System] = {
    system.name: system
    for system in (
        outbox.SYSTEM,
        bare.SYSTEM,
        debezium.DEFAULT,
        debezium.TUNED,
        debezium.SMALL,
        poller.DEFAULT,
        poller.TUNED,
    )
}
PEERS = [name for name in ALL if name not in ("outbox", "bare")]


def turns(names: list[str], rounds: int) -> list[System]:
    """Interleaved, so that drift in the machine favours none."""
    return [ALL[name] for turn in range(rounds) for name in names if ALL[name].tuned or turn == 0]
