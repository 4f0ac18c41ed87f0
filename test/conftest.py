"""One broker and one cluster serve the whole run; each test gets its own database and topics."""

import itertools

import pytest

from harness.database import Database
from harness.install import releases
from harness.kafka import Kafka
from harness.postgres import Cluster

pytest.register_assert_rewrite("harness.every_state")

numbers = itertools.count(1)


def pytest_unconfigure(config):
    """The last line of a run. A test whose fixture breaks counts as failed."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None:
        return

    def tests(*outcomes):
        return {report.nodeid for outcome in outcomes for report in reporter.stats.get(outcome, [])}

    failed = tests("failed", "error")
    reporter.write_line(f"{len(tests('passed') - failed)} passed, {len(failed)} failed")


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as broker:
        yield broker


@pytest.fixture(scope="session")
def secure_kafka():
    """A second broker, with TLS, SASL and ACLs."""
    with Kafka(secure=True) as broker:
        yield broker


@pytest.fixture(scope="session")
def settings(kafka):
    """What a test that needs a cluster of its own starts from."""
    return {
        "outbox.bootstrap_servers": kafka.bootstrap,
        "outbox.retry_backoff": "50ms",
        "outbox.retry_backoff_max": "200ms",
        "max_prepared_transactions": 10,
    }


@pytest.fixture(scope="session")
def cluster(settings):
    with Cluster(settings) as server:
        yield server


@pytest.fixture(autouse=True)
def clean_server_log(request):
    """A test's own clusters check their logs as they end."""
    if "cluster" not in request.fixturenames:
        yield
        return
    server = request.getfixturevalue("cluster")
    start = len(server.log())
    yield
    print(server.log()[start:][-8000:])  # pytest shows it only for a test that fails
    server.check_log()


@pytest.fixture
def new_db(cluster):
    """Makes databases in the shared cluster; the arguments are those of Cluster.create_database."""
    made = []

    def create(**arguments):
        database = Database(cluster, f"test_{next(numbers)}")
        cluster.create_database(database.name, **arguments)
        made.append(database)
        return database

    yield create
    for database in made:
        database.close()
        with cluster.connect() as admin:
            prepared = admin.execute("SELECT gid FROM pg_prepared_xacts WHERE database = %s", [database.name])
            for (gid,) in prepared.fetchall():
                database.sql(f"ROLLBACK PREPARED '{gid}'")
            database.close()
            admin.execute(f"DROP DATABASE IF EXISTS {database.name} WITH (FORCE)")


@pytest.fixture
def db(new_db):
    return new_db()


@pytest.fixture(params=["at_least_once", "exactly_once"])
def delivery(request, db):
    """Runs the test in each mode."""
    db.set("outbox.delivery", request.param)
    return request.param


@pytest.fixture(params=releases())
def version(request):
    """Runs the test for each released version."""
    return request.param


@pytest.fixture
def own_db(settings):
    """A database in a cluster that the test may stop, crash or reconfigure: `own_db.cluster`."""
    with Cluster(settings) as server:
        server.create_database("own")
        database = Database(server, "own")
        yield database
        database.close()
        print(server.log()[-8000:])


@pytest.fixture
def topic(kafka):
    """Makes a topic and returns its name. With create=False, the name is that of a missing topic."""

    def make(partitions=1, create=True, **config):
        name = f"topic-{next(numbers)}"
        if create:
            kafka.create_topic(name, partitions=partitions, **config)
        return name

    return make


@pytest.fixture
def login(db):
    """Makes a role with these levels, each a list of patterns, and returns its session."""

    def make(name="user", **levels):
        role = f"{db.name}_{name}"
        db.sql(f"CREATE ROLE {role} LOGIN")
        db.sql(f"GRANT CREATE ON SCHEMA public TO {role}")
        for level, topics in levels.items():
            db.sql("SELECT outbox.grant_access(%s, %s, %s)", [role, level, topics])
        return db.connect(role)

    return make
