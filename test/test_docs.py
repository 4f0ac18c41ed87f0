"""The reference pages say what the extension does."""

import re
from pathlib import Path

from harness.waiting import wait_for

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLE = re.compile(r"```sql\n(.*?)```\n(?:```result\n(.*?)```)?", re.DOTALL)


def run(db, statements):
    """The result of the last statement as psql shows it, with the column names first."""
    cursor = db.connect().execute(statements)
    while cursor.nextset():
        pass
    result = cursor.pgresult
    columns = range(result.nfields)
    rows = [[result.get_value(row, column) or b"" for column in columns] for row in range(result.ntuples)]
    table = [[cell.decode() for cell in row] for row in [[result.fname(c) for c in columns], *rows]]
    db.close()
    return table


def test_sql_examples_give_the_results_shown(db, kafka):
    if "orders" not in kafka.admin.list_topics(timeout=10).topics:
        kafka.create_topic("orders")
    # The second event for the misspelt topic must not fail while the examples run.
    db.set("outbox.max_attempts", 1000)
    examples = EXAMPLE.findall((DOCS / "sql.md").read_text())
    assert len(examples) > 20

    for statements, shown in examples:
        if not shown:
            run(db, statements)
            continue
        expected = [[cell.strip() for cell in line.split("|")] for line in shown.splitlines()]
        if re.search(r"FROM outbox\.", statements):
            # Views catch up with the relay in a moment.
            try:
                wait_for(lambda: run(db, statements) == expected, timeout=15)  # noqa: B023
                continue
            except TimeoutError:
                pass
        assert run(db, statements) == expected, statements


def test_every_public_function_and_view_is_described(db):
    page = (DOCS / "sql.md").read_text()
    functions = db.sql(
        "SELECT proname, proargnames FROM pg_proc "
        "WHERE pronamespace = 'outbox'::regnamespace AND proname !~ '^_'"
    )
    views = db.sql("SELECT viewname FROM pg_views WHERE schemaname = 'outbox' AND viewname !~ '^_'")
    assert set(re.findall(r"^### outbox\.(\w+)", page, re.MULTILINE)) == {row[0] for row in functions + views}

    for name, parameters in functions:
        signature = re.search(rf"```text\noutbox\.{name}\((.*?)```", page, re.DOTALL)[1]
        assert re.findall(r"(?:^|[,(]\s*)(\w+) \w", signature) == (parameters or []), name


def test_every_setting_is_listed_with_its_default(db):
    page = (DOCS / "settings.md").read_text()
    listed = dict(re.findall(r"^\| `(outbox\.\w+)` \| `?(\w+)`? \|", page, re.MULTILINE))
    defaults = db.sql("SELECT name, boot_val, unit FROM pg_settings WHERE name LIKE 'outbox.%'")
    assert set(listed) == {name for name, _, _ in defaults}

    for name, default, unit in defaults:
        if unit:
            db.sql("SELECT set_config(%s, %s, false)", [name, listed[name]])
            assert db.value("SELECT setting FROM pg_settings WHERE name = %s", [name]) == default, name
        else:
            assert listed[name] == (default or "empty"), name
