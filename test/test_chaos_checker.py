"""The fault suite's checker objects to each kind of violation, and to nothing that is promised."""

import pytest

from chaos.checker import Checker, Record
from chaos.ledger import Fate, Ledger
from chaos.timeline import Period, Strike, Timeline, Weather

FAULT_AT = 100
IN_ORDER = [0, 1, 2, 3]


def violations(
    numbers, weather=Weather.CRASH, first_written_at=FAULT_AT - 1, exactly_once=False, late=(), lagging=()
):
    """0 and 1 commit together, then 2 and 3 commit concurrently. 4 is undone, and 5 is rolled back."""
    ledger = Ledger()
    for size, began, ended in [(2, 0, 1), (1, 2, 4), (2, 3, 5), (1, 6, 7)]:
        transaction = ledger.open(size, "made up")
        transaction.fate, transaction.commit_began, transaction.commit_ended = Fate.IN_DOUBT, began, ended
    ledger.transactions[2].undone.append(range(4, 5))
    ledger.settle({0, 2, 3})
    timeline = Timeline()
    timeline.periods.append(Period(weather, 0, [Strike("a fault", FAULT_AT)]))
    timeline.late_answers += late

    checker = Checker(ledger, timeline, exactly_once)
    checker.check(
        Record(
            number,
            "topic",
            b"key",
            0,
            at,
            FAULT_AT + 1 if number in (*numbers[:at], *lagging) else first_written_at,
        )
        for at, number in enumerate(numbers)
    )
    return dict(checker.violations)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (IN_ORDER, {}),
        ([0, 1, 3, 2], {}),
        ([0, 1, 2, 1, 2, 3], {}),
        ([0, 1, 3], {"loss": 1}),
        ([*IN_ORDER, 4, 5, 6], {"ghost": 3}),
        ([1, 0, 2, 3], {"order": 1}),
        ([0, 2, 1, 3], {"order": 1}),
    ],
)
def test_loss_ghosts_and_order(numbers, expected):
    assert violations(numbers) == expected


@pytest.mark.parametrize(
    "circumstances",
    [{"exactly_once": True}, {"weather": Weather.CLEAN}, {"first_written_at": FAULT_AT - 10}],
    ids=["exactly once", "clean restart", "long before the crash"],
)
def test_a_duplicate_without_an_excuse(circumstances):
    assert violations([*IN_ORDER, 3], **circumstances) == {"duplicate": 1}


def test_a_late_answer_excuses_only_the_duplicates_of_its_time():
    assert violations([*IN_ORDER, 3], Weather.CLEAN, late=[FAULT_AT]) == {}
    assert violations([*IN_ORDER, 3], Weather.CLEAN, late=[FAULT_AT - 10, FAULT_AT + 10]) == {"duplicate": 1}
    assert violations([*IN_ORDER, 3], Weather.CLEAN, late=[FAULT_AT], exactly_once=True) == {"duplicate": 1}


def test_a_crash_repeats_old_events_only_behind_one_that_kafka_lacked():
    assert violations([*IN_ORDER, 3], first_written_at=FAULT_AT - 10, lagging=[2]) == {}
    assert violations([*IN_ORDER, 1], first_written_at=FAULT_AT - 10, lagging=[2]) == {"duplicate": 1}


def test_a_storm_repeats_at_most_a_second_for_each_fault():
    assert violations(IN_ORDER * 2, Weather.STORM) == {}
    assert violations(IN_ORDER * 3, Weather.STORM) == {"duplicate": 1}


def test_the_witness_table_must_agree_with_a_writer_that_is_sure():
    ledger = Ledger()
    transaction = ledger.open(1, "made up")
    transaction.fate = Fate.COMMITTED

    assert ledger.settle(set()) == [transaction]
