"""Among many overlapping patterns, a session finds the ones that a plain comparison with each would."""

import itertools
import random

import psycopg
import pytest

NAMES = ["".join(letters) for size in range(1, 5) for letters in itertools.product("a-b", repeat=size)]
ENVELOPES = {"plain": None, "debezium": "d", "cloudevents": "c"}


def some_patterns(rng, count):
    return rng.sample(NAMES + [f"{name}*" for name in NAMES], count)


def covering(patterns, name):
    """The narrowest first."""
    candidates = [name] + [f"{name[:size]}*" for size in range(len(name), -1, -1)]
    return [pattern for pattern in candidates if pattern in patterns]


def may_emit(session, name):
    try:
        with session.transaction(force_rollback=True):
            session.execute("SELECT outbox.emit(%s, 1)", [name])
    except psycopg.errors.InsufficientPrivilege:
        return False
    return True


@pytest.mark.parametrize("seed", range(3))
def test_the_narrowest_pattern_gives_the_envelope(db, seed):
    rng = random.Random(seed)
    options = {pattern: rng.choice(list(ENVELOPES)) for pattern in some_patterns(rng, 80) + ["*"] * seed}
    db.sql("SELECT outbox.pause()")
    for pattern, envelope in options.items():
        db.sql("SELECT outbox.configure_topic(%s, envelope => %s)", [pattern, envelope])

    db.sql("SELECT outbox.emit(name, 1) FROM unnest(%s::text[]) name", [NAMES])

    narrowest = {name: next(iter(covering(options, name)), None) for name in NAMES}
    assert dict(db.sql("SELECT topic, envelope::text FROM outbox.log")) == {
        name: ENVELOPES[options.get(pattern, "plain")] for name, pattern in narrowest.items()
    }


def test_each_role_of_a_session_keeps_its_own_topics_until_they_change(db):
    rng = random.Random(0)
    roles = [f"{db.name}_{n}" for n in range(3)]
    session = db.connect()
    for role in roles:
        db.sql(f"CREATE ROLE {role}")

    for _ in range(2):
        grants = {role: some_patterns(rng, 30) for role in roles}
        for role, patterns in grants.items():
            db.sql("SELECT outbox.grant_access(%s, 'emit', %s)", [role, patterns[:20]])
            db.sql("SELECT outbox.grant_access(%s, 'operate', %s)", [role, patterns[10:]])
        for name, role in itertools.product(NAMES, roles):
            session.execute(f"SET ROLE {role}")
            assert may_emit(session, name) == bool(covering(grants[role], name)), (name, grants[role])
