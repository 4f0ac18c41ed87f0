"""The manual and the comments say what the extension does."""

import re
from pathlib import Path

import pytest

from harness.install import releases
from harness.sources import clone
from harness.waiting import wait_for

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
EXAMPLE = re.compile(r"```sql\n(.*?)```\n(?:```result\n(.*?)```)?", re.DOTALL)

TOPICS = ("orders", "customers", "invoices")
ROLES = {"README.md": "shop", "operations.md": "prometheus"}
# What each page takes the reader to have already.
TABLES = {
    "inbox.md": """
        CREATE TABLE invoices (order_id integer);
        CREATE TABLE customers AS SELECT 7 AS id, 3 AS version""",
    "migration.md": """
        CREATE TABLE outboxevent (
            id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb);
        CREATE PUBLICATION dbz_publication FOR TABLE outboxevent;
        CREATE TABLE outbox_event (
            id uuid, aggregate_id text, payload jsonb, status text, created_at timestamptz)""",
    "triggers.md": """
        CREATE TABLE orders (id integer PRIMARY KEY, status text, total numeric);
        INSERT INTO orders VALUES (42, 'new', 19.90)""",
}
PLAIN_COLUMNS = {
    *("topic", "topics", "key", "event_type", "correlation_id", "traceparent", "partition", "offset"),
    *("name", "subscription", "handler", "tbl", "role", "schema", "suffix", "definition", "max_attempts"),
    *("pending_bytes", "published_bytes", "oldest_pending_age", "next_attempt_at", "failed_at"),
}


def has_examples(page):
    return EXAMPLE.search(page.read_text())


def name_of(page):
    return page.name


def released_pages():
    """What a released manual shows must keep working. Pages whose examples are still today's are left out."""
    current = [EXAMPLE.findall(page.read_text()) for page in PAGES]
    for version, commit in releases().items() if (ROOT / ".git").exists() else ():
        source = clone(ROOT, commit)
        for page in [source / "README.md", *sorted(source.glob("docs/*.md"))]:
            if has_examples(page) and EXAMPLE.findall(page.read_text()) not in current:
                yield pytest.param(page, id=f"{version}-{page.name}")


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


@pytest.fixture
def reader(page, new_db, kafka):
    """The database of someone who follows the page."""
    for name in set(TOPICS) - set(kafka.admin.list_topics(timeout=10).topics):
        kafka.create_topic(name)
    db = new_db(extension=page.name != "README.md")
    # The second event for a misspelt topic must not fail while the examples run.
    db.set("outbox.max_attempts", 1000)
    db.sql(TABLES.get(page.name, ""))
    role = ROLES.get(page.name)
    if role:
        db.sql(f"CREATE ROLE {role}")
    yield db
    if role:
        db.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES), *released_pages()], ids=name_of)
def test_sql_examples_run_and_give_the_results_shown(page, reader):
    db, text = reader, page.read_text()
    examples = EXAMPLE.findall(text)
    assert len(examples) == text.count("```sql")

    for statements, shown in examples:
        if not shown:
            run(db, f"PREPARE example AS {statements}" if "$1" in statements else statements)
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


@pytest.mark.parametrize("page", [ROOT / "README.md"], ids=name_of)
def test_the_first_example_reaches_kafka(page, reader, kafka):
    before = kafka.count("orders")
    assert run(reader, EXAMPLE.search(page.read_text())[1]) == [["name", "ok", "detail", "fix"]]
    [record] = kafka.read_all("orders")[before:]
    assert (record.key(), record.value()) == (b"42", b'{"id": 42, "total": 99.50}')


@pytest.mark.parametrize("page", [DOCS / "triggers.md"], ids=name_of)
def test_capture_gives_the_event_shown(page, reader):
    text = page.read_text()
    run(reader, EXAMPLE.search(text)[1])
    [event] = reader.sql("SELECT key, event_type, convert_from(payload_bytes, 'UTF8') FROM outbox.events")
    assert "key        {}\neventType  {}\nvalue      {}\n".format(*event) in text


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_named_files_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for test in re.findall(r"`(test_\w+)`", prose(page)):
        assert (ROOT / "test" / f"{test}.py").exists(), test
    for path in re.findall(r"`((?:backend|bgworker|store|format|sql|test)/[\w/]+\.\w+)`", prose(page)):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_comments_tell_public_objects_from_internal_ones(db):
    """test/sql/installation.sql checks that none is missing."""
    page = (DOCS / "sql.md").read_text()
    objects = db.sql(
        "SELECT proname, obj_description(oid, 'pg_proc') FROM pg_proc "
        "WHERE pronamespace = 'outbox'::regnamespace UNION ALL "
        "SELECT relname, coalesce(obj_description(oid, 'pg_class'), obj_description(reltype, 'pg_type')) "
        "FROM pg_class WHERE relnamespace = 'outbox'::regnamespace AND relkind NOT IN ('i', 'I')"
    )
    for name, comment in objects:
        is_public = re.search(rf"(?<!INDEX ON )outbox\.{name}\b", page) is not None
        assert comment.startswith("Internal: ") != is_public, name
        assert len(comment.split()) > 3, name


def test_public_columns_have_a_comment_or_a_plain_name(db):
    bare = db.sql(
        "SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
        "WHERE relnamespace = 'outbox'::regnamespace AND attnum > 0 "
        "AND col_description(c.oid, attnum) IS NULL "
        "AND coalesce(obj_description(c.oid, 'pg_class'), obj_description(reltype, 'pg_type')) !~ '^Internal'"
    )
    assert ("events", "topic") in bare
    assert [column for column in bare if column[1] not in PLAIN_COLUMNS] == []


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
