"""A short run of the fault suite, and proof that it notices a missing safeguard."""

import pytest

from chaos.brokers import Brokers
from chaos.mutants import MUTANTS
from chaos.run import MODES, Plan, run


@pytest.fixture(scope="module")
def brokers():
    with Brokers() as three:
        yield three


@pytest.mark.parametrize("mode", MODES)
def test_the_promises_hold_under_faults(brokers, mode):
    result = run(Plan(seed=1, mode=mode, faults=12, events=50_000), brokers)

    assert not result.checker.violations, str(result)
    assert result.checker.events >= 50_000
    assert result.timeline.tally().total() >= 12


@pytest.mark.parametrize("name", MUTANTS)
def test_a_build_without_a_safeguard_is_caught(brokers, name):
    """A run has one fault that exposes it, which can strike while a restarted relay has yet to send."""
    plan = Plan(seed=1, mode="at_least_once", faults=4, events=50_000, mutant=name)
    results = (run(plan, brokers) for _ in range(3))

    assert any(MUTANTS[name].violations.intersection(result.checker.violations) for result in results)
