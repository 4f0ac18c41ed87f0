"""Unreported work that lets the broker's and Kafka Connect's JIT compilers finish."""

from bench import systems
from bench.lab import Lab, progress
from bench.scenarios import drain, latency


def warm_up(lab: Lab) -> None:
    progress("warming up")
    options = lab.options
    drain.trial(lab, systems.ALL["bare"], options.backlog // 2 + 1)
    racing = {"drain", "latency"} & set(options.scenarios)
    if racing and any(name.startswith("debezium") for name in options.systems):
        # Both variants run the same code in the same JVM.
        for _ in range(2):
            drain.trial(lab, systems.ALL["debezium-tuned"], options.backlog // 2 + 1)
        latency.trial(lab, systems.ALL["debezium-tuned"], 2 * options.seconds)
    else:
        latency.trial(lab, systems.ALL["poller-tuned"], 2 * options.seconds)
