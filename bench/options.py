"""The command line."""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    scenarios: list[str]
    systems: list[str]
    cases: re.Pattern[str]
    rounds: int
    backlog: int
    bulk: int
    pending: int
    parked: int
    rate: int
    seconds: int
    partitions: int
    settings: list[tuple[str, str]]
    results: Path


def _subset_of(known: list[str]) -> Callable[[str], list[str]]:
    def subset(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(unknown)}; choose from {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return subset


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse(scenarios: list[str], systems: list[str]) -> Options:
    parser = argparse.ArgumentParser(prog="bench", description="Pass options as: make bench BENCH='...'")
    add = parser.add_argument
    add("--scenarios", type=_subset_of(scenarios), default=scenarios, help=f"some of {','.join(scenarios)}")
    add("--systems", type=_subset_of(systems), default=systems, help=f"some of {','.join(systems)}")
    add("--cases", type=pattern, default="", help="regular expression for the names of wide cases")
    add("--rounds", type=count, default=3, help="turns of each system (%(default)s)")
    add("--backlog", type=count, default=1_000_000, help="events to drain (%(default)s)")
    add(
        "--bulk", type=count, default=5_000_000, help="events in big-transaction, held-snapshot (%(default)s)"
    )
    add("--pending", type=count, default=10_000_000, help="events behind a pause in status (%(default)s)")
    add("--parked", type=count, default=1_000_000, help="events parked in status (%(default)s)")
    add("--rate", type=count, default=1000, help="events a second while latency is measured (%(default)s)")
    add("--seconds", type=count, default=4, help="length of one spell of load (%(default)s)")
    add("--partitions", type=count, default=6, help="of each topic (%(default)s)")
    add("--set", type=setting, action="append", default=[], dest="settings", help="PostgreSQL's NAME=VALUE")
    add("--results", type=Path, default=Path(__file__).parent / "results", help="folder for the results")
    return Options(**vars(parser.parse_args()))
