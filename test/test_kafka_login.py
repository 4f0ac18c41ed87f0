"""TLS and SASL against a real broker, and credentials that change while events flow."""

import shutil
from pathlib import Path

import confluent_kafka
import pytest

from harness.certificates import Authority
from harness.kafka_security import PLAIN_USERS, unsecured_token
from harness.properties_file import PropertiesFile
from harness.steady_load import SteadyLoad
from harness.waiting import wait_for


@pytest.fixture
def name(db, secure_kafka):
    """A topic on the secure broker."""
    secure_kafka.create_topic(db.name, partitions=3)
    return db.name


@pytest.fixture
def file(db):
    return PropertiesFile(db)


def tls(kafka, listener="SSL"):
    return {
        "bootstrap.servers": kafka.listener(listener),
        "security.protocol": "SASL_SSL" if listener == "SASL_SSL" else "SSL",
        "ssl.ca.location": kafka.authority.certificate,
    }


def mutual_tls(kafka, identity):
    return tls(kafka, "MTLS") | {
        "ssl.certificate.location": identity.certificate,
        "ssl.key.location": identity.key,
    }


def sasl(kafka, mechanism, user, password):
    return tls(kafka, "SASL_SSL") | {
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": password,
    }


def emit(db, name):
    db.sql("SELECT outbox.emit(%s, 'hello')", [name])


def assert_arrives_with_no_attempt_spent(db, kafka, name):
    db.drain()
    assert [record.value() for record in kafka.read_all(name)] == [b"hello"]
    assert db.sql("SELECT attempts FROM outbox.events") == [(0,)]


def test_a_broker_of_an_unknown_authority_gets_nothing(db, file, secure_kafka, name):
    trusted = db.cluster.directory / f"{db.name}-ca.pem"
    shutil.copy(Authority(db.cluster.directory, "stranger").certificate, trusted)
    file.write(tls(secure_kafka) | {"ssl.ca.location": trusted})
    emit(db, name)
    file.wait_for_error("certificate verify failed")
    db.wait_for_state("auth_failed")
    assert secure_kafka.count(name) == 0

    shutil.copy(secure_kafka.authority.certificate, trusted)
    file.reload()
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)


def test_the_brokers_host_name_is_verified(db, file, secure_kafka, name):
    # The certificate is for 127.0.0.1 only.
    by_name = tls(secure_kafka) | {
        "bootstrap.servers": secure_kafka.listener("SSL").replace("127.0.0.1", "localhost"),
        "broker.address.family": "v4",
    }
    file.write(by_name)
    emit(db, name)
    file.wait_for_error("certificate verify failed")
    assert secure_kafka.count(name) == 0

    file.write(by_name | {"ssl.endpoint.identification.algorithm": "none"})
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)


def test_mutual_tls_needs_the_certificate_and_its_password(db, file, secure_kafka, name):
    properties = mutual_tls(secure_kafka, secure_kafka.authority.issue(db.name, password="key-secret"))
    file.write(tls(secure_kafka, "MTLS"))
    emit(db, name)
    db.wait_for_state("auth_failed")
    file.write(properties | {"ssl.key.password": "wrong-secret"})
    assert "wrong-secret" not in file.wait_for_error("line 5", "ssl.key.location")

    file.write(properties | {"ssl.key.password": "key-secret"})
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)


def test_certificates_can_be_written_into_the_file(db, file, secure_kafka, name):
    identity = secure_kafka.authority.issue(db.name)
    file.write(
        {
            "bootstrap.servers": secure_kafka.listener("MTLS"),
            "security.protocol": "SSL",
            "ssl.ca.pem": secure_kafka.authority.certificate.read_text().replace("\n", "\\n"),
            "ssl.certificate.pem": identity.certificate.read_text().strip().replace("\n", "\\n\\\n  "),
            "ssl.key.pem": identity.key.read_text().replace("\n", "\\n"),
        }
    )
    emit(db, name)
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)


def test_a_password_logs_in_and_is_never_shown(db, file, secure_kafka, name):
    file.write(sasl(secure_kafka, "PLAIN", "alice", "mistyped-secret"))
    emit(db, name)
    db.wait_for_state("auth_failed")
    assert db.sql("SELECT name FROM outbox.check() WHERE NOT ok") == [("login",)]
    shown = everything_visible(db)

    file.write(sasl(secure_kafka, "PLAIN", "alice", PLAIN_USERS["alice"]))
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)
    shown += everything_visible(db)
    assert str(file.path) in shown
    assert "mistyped-secret" not in shown
    assert PLAIN_USERS["alice"] not in shown


@pytest.fixture
def recent_librdkafka(secure_kafka, monkeypatch):
    """Servers that start from now on load the librdkafka of the Python client's wheel."""
    [library] = Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")
    directory = secure_kafka.directory / "lib"
    directory.mkdir(exist_ok=True)
    shutil.copy(library, directory / "librdkafka.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(directory))


def test_scram_passwords_rotate_under_load(recent_librdkafka, own_db, secure_kafka):
    file, user, name = PropertiesFile(own_db), "shop", "scram"
    first, second = "first #with=signs\\and spaces", "second-secret"
    secure_kafka.create_topic(name, partitions=3)
    secure_kafka.set_scram_user(user, first)
    file.write(sasl(secure_kafka, "SCRAM-SHA-256", user, first))

    with SteadyLoad(own_db, name) as load:
        wait_for_flow(secure_kafka, name)
        # Too early: the broker does not know this password yet.
        file.write(sasl(secure_kafka, "SCRAM-SHA-512", user, second))
        own_db.wait_for_state("auth_failed")
        assert second not in everything_visible(own_db)
        secure_kafka.set_scram_user(user, second)
        wait_for_flow(secure_kafka, name)
    load.assert_delivered_in_order(secure_kafka)


def test_scram_with_the_systems_librdkafka_works_or_names_the_version_needed(db, file, secure_kafka, name):
    version = [int(part) for part in file.librdkafka_version().split(".")]
    secure_kafka.set_scram_user(db.name, "scram-secret")
    file.write(sasl(secure_kafka, "SCRAM-SHA-512", db.name, "scram-secret"))
    emit(db, name)
    if version < [2, 6, 1]:
        file.wait_for_error("invalid credentials", "needs librdkafka 2.6.1")
    else:
        assert_arrives_with_no_attempt_spent(db, secure_kafka, name)


def wait_for_flow(kafka, name):
    before = kafka.count(name)
    wait_for(lambda: kafka.count(name) > before + 50, what="events to flow")


def everything_visible(db):
    sources = ["outbox.status", "outbox.events", "outbox.check()", "outbox.metrics()"]
    sources += ["pg_settings", "pg_stat_activity", "pg_db_role_setting"]
    rows = [row for source in sources for (row,) in db.sql(f"SELECT t::text FROM {source} t")]
    return "\n".join(
        [*rows, db.cluster.log(), db.cluster.run("pg_dump", "--create", db.cluster.dsn(db.name))]
    )


def test_a_replaced_token_is_used_without_a_reload(db, file, secure_kafka, name):
    token = db.cluster.directory / f"{db.name}.token"
    expired = unsecured_token("shop", lifetime=-3600)
    token.write_text(expired)
    file.write(
        tls(secure_kafka, "SASL_SSL")
        | {
            "sasl.mechanism": "OAUTHBEARER",
            "outbox.oauthbearer.token.file": token,
            "outbox.oauthbearer.extensions": "logicalCluster=lkc-1, identityPoolId=pool-2",
        }
    )
    emit(db, name)
    db.wait_for_state("auth_failed")
    assert expired not in everything_visible(db)

    token.with_suffix(".new").write_text(unsecured_token("shop") + "\r\n")
    token.with_suffix(".new").replace(token)
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)


def test_a_token_file_of_another_form_is_named(db, file, secure_kafka):
    token = db.cluster.directory / f"{db.name}.token"
    token.write_text('{"access_token": "token-secret"}')
    login = {"sasl.mechanism": "OAUTHBEARER", "outbox.oauthbearer.token.file": token}
    file.write(tls(secure_kafka, "SASL_SSL") | login)
    assert "token-secret" not in file.wait_for_error(str(token), "the token and nothing else")
    db.wait_for_state("auth_failed")


def test_credentials_rotate_under_load(db, file, secure_kafka, name):
    file.write(sasl(secure_kafka, "PLAIN", "alice", PLAIN_USERS["alice"]))
    with SteadyLoad(db, name) as load:
        wait_for_flow(secure_kafka, name)
        file.write(sasl(secure_kafka, "PLAIN", "bob", "mistyped-secret"))
        db.wait_for_state("auth_failed")
        file.write(sasl(secure_kafka, "PLAIN", "bob", PLAIN_USERS["bob"]))
        wait_for_flow(secure_kafka, name)
        file.write(mutual_tls(secure_kafka, secure_kafka.authority.issue(db.name)))
        wait_for_flow(secure_kafka, name)
    load.assert_delivered_in_order(secure_kafka)
    assert db.value("SELECT max(attempts) FROM outbox.events") == 0


def test_a_reload_picks_up_a_replaced_client_certificate(db, file, secure_kafka, name):
    stranger = Authority(db.cluster.directory, "stranger").issue(db.name)
    file.write(mutual_tls(secure_kafka, stranger))
    emit(db, name)
    db.wait_for_state("auth_failed")

    proper = secure_kafka.authority.issue(db.name)
    shutil.copy(proper.certificate, stranger.certificate)
    shutil.copy(proper.key, stranger.key)
    file.reload()
    assert_arrives_with_no_attempt_spent(db, secure_kafka, name)
