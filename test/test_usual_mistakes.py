"""Each mistake of a first day leads to a message that names the fix. test_check.py has more of them."""

import psycopg
import pytest

from harness.kafka_security import PLAIN_USERS
from harness.properties_file import PropertiesFile
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit('orders', 'x')"


def refusal(session, statement):
    with pytest.raises(psycopg.Error) as error:
        session.execute(statement)
    diagnostics = error.value.diag
    return f"{diagnostics.message_primary} / {diagnostics.message_detail} / {diagnostics.message_hint}"


def notices(session, statement):
    seen = []
    session.add_notice_handler(lambda n: seen.append(f"{n.message_detail} / {n.message_hint}"))
    session.execute(statement)
    return seen


def finding(db, name):
    return db.value("SELECT detail || ' / ' || fix FROM outbox.check() WHERE name = %s", [name]) or ""


def wait_for_finding(db, name, *parts):
    try:
        wait_for(lambda: all(part in text for text in [finding(db, name)] for part in parts), timeout=20)
    except TimeoutError:
        pytest.fail(f"wanted {parts} in {db.sql('SELECT * FROM outbox.check() WHERE NOT ok')}")


def test_the_extension_is_in_another_database(new_db):
    session = new_db(extension=False).connect()
    assert "CREATE EXTENSION outbox in this database" in refusal(session, EMIT)
    assert refusal(session, "SELECT inbox.emit()").endswith("None")


def test_no_grant(db, login):
    session = login()
    assert "outbox.grant_access" in refusal(session, EMIT)
    db.sql(f"GRANT USAGE ON SCHEMA outbox TO {session.info.user}")
    assert "outbox.grant_access" in refusal(session, EMIT)


def test_a_grant_of_another_level(login):
    session = login(emit=["*"])
    assert "'monitor' to watch" in refusal(session, "SELECT * FROM outbox.check()")
    assert "'monitor' to watch" in refusal(session, "SELECT * FROM outbox.status")


def test_the_refusals_of_other_objects_get_no_hint_of_ours(db, login):
    db.sql("CREATE SCHEMA outbox2; CREATE VIEW public.report AS SELECT 1")
    session = login(emit=["*"])
    assert refusal(session, "SELECT outbox2.emit()").endswith("None")
    assert refusal(session, "SELECT * FROM report, outbox.events").endswith("None")


def test_a_grant_for_another_topic(login):
    session = login(emit=["payments"])
    text = refusal(session, EMIT)
    assert f"SELECT outbox.grant_access('{session.info.user}', 'emit', '{{orders}}')" in text
    assert "replaces the topics" in text


def test_wait_says_why_it_gives_up(db, login, topic):
    name = topic(create=False)
    db.sql("SELECT outbox.emit(%s, 'x')", [name])
    db.wait_for_state("degraded")

    [notice] = notices(db.connect(), "SELECT outbox.wait('10ms')")
    assert notice.startswith(
        "The state is degraded: topic does not exist. / Run SELECT * FROM outbox.check()"
    )
    assert f"{name}: topic does not exist / Create the topic" in finding(db, "topics")

    [notice] = notices(login(emit=["*"]), "SELECT outbox.wait('10ms')")
    assert notice.startswith("None / A role with the level 'monitor' can run")
    assert notices(db.connect(), "SELECT outbox.wait('0')") == []


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("outbox.bootstrap_server = 'kafka:9092'", "outbox.bootstrap_server ({}) is no setting"),
        ("outbox.delivery = 'exactly-once'", "outbox.delivery ({}) has an invalid value"),
    ],
)
def test_a_mistyped_setting(db, line, complaint):
    file = db.cluster.datadir / "postgresql.conf"
    before = file.read_text()
    place = f"postgresql.conf, line {len(before.splitlines()) + 1}"
    file.write_text(f"{before}{line}\n")
    try:
        assert finding(db, "settings").startswith(complaint.format(place))
    finally:
        file.write_text(before)
    assert finding(db, "settings") == ""


def test_a_port_that_is_not_kafka(db):
    db.set("outbox.bootstrap_servers", f"127.0.0.1:{db.cluster.port}")
    wait_for_finding(db, "brokers", f"127.0.0.1:{db.cluster.port}", "not Kafka's: check the port")


@pytest.mark.parametrize("scheme", ["http", "SSL"])
def test_a_url_in_place_of_an_address(db, kafka, scheme):
    db.set("outbox.bootstrap_servers", f"plaintext://{kafka.bootstrap}, {scheme}://{kafka.bootstrap}")
    wait_for_finding(db, "configuration", f'"{scheme}://"; write it as host:port')
    db.set("outbox.bootstrap_servers", f"PLAINTEXT://{kafka.bootstrap}")
    wait_for(lambda: db.value("SELECT bool_and(ok) FROM outbox.check()"))


@pytest.mark.parametrize(
    ("listener", "protocol", "password", "check", "words"),
    [
        ("SSL", "PLAINTEXT", None, "brokers", "security.protocol"),
        ("SASL_PLAINTEXT", "PLAINTEXT", None, "brokers", "SASL"),
        ("PLAINTEXT", "SSL", None, "brokers", "SSL handshake failed"),
        ("SSL", "SSL", None, "login", "ssl.ca.location"),
        ("PLAINTEXT", "SASL_PLAINTEXT", PLAIN_USERS["alice"], "login", "this port takes no SASL"),
        ("SASL_PLAINTEXT", "SASL_PLAINTEXT", "mistyped", "login", "Invalid username or password"),
    ],
)
def test_security_that_does_not_match_the_listener(
    db, secure_kafka, listener, protocol, password, check, words
):
    properties = {"bootstrap.servers": secure_kafka.listener(listener), "security.protocol": protocol}
    if password:
        properties |= {"sasl.mechanism": "PLAIN", "sasl.username": "alice", "sasl.password": password}
    PropertiesFile(db).write(properties)
    fix = "security.protocol" if check == "brokers" else "outbox.kafka_config_file"
    wait_for_finding(db, check, words, fix)
