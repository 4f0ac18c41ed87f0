"""Unreported work that lets the broker's and Kafka Connect's JIT compilers finish."""

from bench import systems
from bench.lab import Lab, progress
from bench.scenarios import drain, latency

WITHOUT_LATENCY = {"drain", "hot-key", "small-limit", "subscription", "big-transaction", "orders", "wide"}
WITHOUT_BROKER = {"bulk-emit", "status", "capture", "avro"}
BROKER_ROUNDS = 4  # its cost for each record falls until then


def warm_up(lab: Lab) -> None:
    options = lab.options
    if set(options.scenarios) <= WITHOUT_BROKER:
        return
    progress("warming up")
    for _ in range(BROKER_ROUNDS):
        drain.trial(lab, systems.ALL["bare"], options.backlog)
    racing = {"drain", "latency", "orders"} & set(options.scenarios)
    if racing and any(name.startswith("debezium") for name in options.systems):
        # Both variants run the same code in the same JVM.
        for _ in range(2):
            drain.trial(lab, systems.ALL["debezium-tuned"], options.backlog // 2 + 1)
        latency.trial(lab, systems.ALL["debezium-tuned"], options.rate, 2 * options.seconds)
    elif set(options.scenarios) - WITHOUT_LATENCY - WITHOUT_BROKER:
        latency.trial(lab, systems.ALL["bare"], 5 * options.rate, options.seconds)
