"""Exits with 0 if the promises held or, with --mutant, if the checker caught the mutant."""

import argparse
import functools
import sys

from chaos.brokers import Brokers
from chaos.mutants import MUTANTS
from chaos.run import MODES, Plan, run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mode", choices=MODES, help="default: each in turn")
    parser.add_argument("--faults", type=int, default=500, help="at least this many (default: %(default)s)")
    parser.add_argument("--events", type=int, default=10_000_000, help="likewise (default: %(default)s)")
    parser.add_argument("--mutant", choices=MUTANTS, help="run a build that lacks this safeguard")
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")

    say = functools.partial(print, flush=True)
    passed = True
    with Brokers() as brokers:
        for mode in [options.mode] if options.mode else MODES:
            result = run(
                Plan(options.seed, mode, options.faults, options.events, options.mutant), brokers, say
            )
            say(result)
            violations = result.checker.violations
            if options.mutant:
                caught = not MUTANTS[options.mutant].violations.isdisjoint(violations)
                say("The mutant was caught." if caught else "The mutant went unnoticed.")
                passed &= caught
            else:
                passed &= not violations
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
