"""The scenarios, in the order in which they run."""

from collections.abc import Callable

from bench.lab import Lab
from bench.report import Report
from bench.scenarios import (
    avro,
    big_transaction,
    bulk_emit,
    capture,
    drain,
    exactly_once,
    held_snapshot,
    hot_key,
    latency,
    missing_topic,
    orders,
    small_limit,
    status,
    subscription,
    wide,
)

ALL: dict[str, Callable[[Lab, Report], None]] = {
    "drain": drain.run,
    "latency": latency.run,
    "orders": orders.run,
    "bulk-emit": bulk_emit.run,
    "status": status.run,
    "subscription": subscription.run,
    "hot-key": hot_key.run,
    "small-limit": small_limit.run,
    "missing-topic": missing_topic.run,
    "held-snapshot": held_snapshot.run,
    "big-transaction": big_transaction.run,
    "capture": capture.run,
    "exactly-once": exactly_once.run,
    "avro": avro.run,
    "wide": wide.run,
}
