"""A short run of the fault suite, and proof that it notices a missing safeguard."""

import pytest

from chaos.brokers import Brokers
from chaos.faults import relay_pid
from chaos.mutants import MUTANTS
from chaos.run import MODES, Plan, run
from harness.properties_file import PropertiesFile
from harness.records import texts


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


@pytest.fixture
def slow_brokers(brokers):
    brokers.proxy.produce_delay = 0.3
    yield brokers
    brokers.proxy.produce_delay = 0


@pytest.mark.parametrize("change", ["restart", "reload"])
def test_an_orderly_change_waits_for_slow_answers(slow_brokers, own_db, change):
    """Each event is a request of its own, so the answers to one flight take 3.6 seconds."""
    db, name, properties = own_db, f"slow-{change}", PropertiesFile(own_db)
    slow_brokers.create_topic(name)
    properties.write({"bootstrap.servers": slow_brokers.proxied, "batch.size": 1})
    db.sql("SELECT count(outbox.emit(%s, n, 'k')) FROM generate_series(1, 13) n", [name])
    slow_brokers.read(name, 2)

    if change == "restart":
        db.sql("SELECT pg_terminate_backend(%s)", [relay_pid(db)])
    else:
        properties.write({"bootstrap.servers": slow_brokers.proxied, "client.id": "another"})
    db.drain()

    assert texts(slow_brokers.read_all(name)) == [str(n) for n in range(1, 14)]
