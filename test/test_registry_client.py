"""The registry client against the test double, called through harness/registry_probe.c."""

import json
import subprocess
from collections import namedtuple

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import avro_functions, install
from harness.certificates import Authority
from harness.database import Database
from harness.java import listener_port, write_properties
from harness.postgres import Cluster
from harness.registry import RegistryDouble

Result = namedtuple("Result", "outcome id schema problem")
LOGIN = "relay:s3cr3t:word"


def order(*extra):
    fields = [{"name": "id", "type": "long", "doc": "número 🙂"}, *extra]
    return json.dumps({"type": "record", "name": "Order", "fields": fields}, indent=1, ensure_ascii=False)


@pytest.fixture(scope="module")
def probe_db():
    with Cluster(preload=False) as server:
        library, build = server.directory / "probe.so", install.build_directory()
        objects = [source.with_suffix(".o") for source in build.glob("*/**/*.c")]
        subprocess.run(
            [
                "gcc",
                "-std=gnu23",
                *("-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, f"-I{install.CHECKOUT}"),
                *(f"-I{install.pg_config('includedir-server')}", *install.pg_config("cppflags").split()),
                *(install.CHECKOUT / "test/harness/registry_probe.c", *filter(lambda o: o.exists(), objects)),
                *(f"-Wl,--version-script={build}/exports.map", *install.pg_config("ldflags").split()),
                *("-lrdkafka", "-lcurl"),
            ],
            check=True,
        )
        db = Database(server, "postgres")
        db.sql(
            f"""CREATE FUNCTION probe(text, text, text, bytea, integer,
                                      OUT outcome text, OUT id integer, OUT schema bytea, OUT problem text)
                LANGUAGE c AS '{library}', 'outbox_registry_probe'"""
        )
        yield db
        db.close()


@pytest.fixture
def ask(probe_db):
    """Asks for the schema of an id, or the id of a schema."""

    def call(url, what, properties=None, subject="orders-value"):
        path = write_properties(probe_db.cluster.directory / "client.properties", properties or {})
        path.chmod(0o644)
        schema, id = (None, what) if isinstance(what, int) else (what.encode(), None)
        row = probe_db.sql("SELECT * FROM probe(%s, %s, %s, %s, %s)", [str(path), url, subject, schema, id])
        return Result(*row[0])

    return call


@pytest.fixture
def registry():
    with RegistryDouble() as double:
        yield double


@pytest.fixture(scope="module")
def authority(probe_db):
    return Authority(probe_db.cluster.directory)


def assert_fails(result, outcome, text):
    assert result.outcome == outcome
    assert text in result.problem
    assert "s3cr3t" not in result.problem


def test_registers_the_original_text_once(ask, registry):
    assert ask(registry.url, "\ufeff" + order())[:2] == ("ok", 1)
    assert ask(registry.url + "/", order())[:2] == ("ok", 1)
    look_up, register = ("POST", "/subjects/orders-value"), ("POST", "/subjects/orders-value/versions")
    assert registry.requests == [look_up, register, look_up]
    assert ask(registry.url, 1) == ("ok", 1, order().encode(), "")


def test_escapes_the_subject(ask, registry):
    assert ask(registry.url, order(), subject="a/b c?").outcome == "ok"
    assert list(registry.subjects) == ["a/b c?"]


def test_refusals_carry_the_reason(ask, registry):
    ask(registry.url, order())
    assert_fails(
        ask(registry.url, order({"name": "total", "type": "int"})), "refused", "earlier schema: total"
    )
    assert ask(registry.url, order({"name": "total", "type": "int", "default": 0}))[:2] == ("ok", 2)
    assert_fails(ask(registry.url, '"integer"'), "refused", "HTTP 422: Invalid schema")
    assert_fails(ask(registry.url, 77), "refused", "Schema 77 not found")


def test_confluents_deserializer_reads_what_is_registered_and_encoded(ask, registry, probe_db):
    avro_functions.create(probe_db)
    registry.login = LOGIN
    schema = order({"name": "note", "type": ["null", "string"]})
    id = ask(registry.url, schema, {"basic.auth.user.info": LOGIN}).id
    value = probe_db.value("""SELECT avro_encode(%s, '{"id": 7, "note": "é"}'::jsonb)""", [schema])
    with SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": LOGIN}) as client:
        read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
        context = SerializationContext("orders", MessageField.VALUE)
        assert read(b"\0" + id.to_bytes(4, "big") + value, context) == {"id": 7, "note": "é"}


@pytest.mark.parametrize(
    ("answer", "outcome", "text"),
    [
        ((503, {"error_code": 50301, "message": LOGIN}), "unavailable", "HTTP 503"),
        ((429, b""), "unavailable", "HTTP 429"),
        ((403, b""), "unavailable", "lacks the right"),
        ((302, b""), "unavailable", "redirects are not followed"),
        ((404, {"error_code": 404}), "unavailable", "check its URL"),
        ((200, b"<html>\xff"), "unavailable", "not a registry's"),
        ((200, b"[" * 100_000), "unavailable", "not a registry's"),
        ((200, {"schema": 1}), "unavailable", "not a registry's"),
        ((200, b" " * 5_000_000), "refused", "more than 4194304 bytes"),
        ((200, {"schema": "", "schemaType": "PROTOBUF"}), "refused", "schema 1 is PROTOBUF, not Avro"),
        ((422, {"message": "a\nb é" + "x" * 9000}), "refused", "a b ??xxx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_odd_answers(ask, registry, answer, outcome, text):
    registry.forced_answer = answer
    assert_fails(ask(registry.url, 1), outcome, text)
    assert len(registry.requests) == 1


def test_outages_pass(ask, registry):
    registry.outage = True
    assert_fails(ask(registry.url, order()), "unavailable", "HTTP 503")
    registry.outage = False
    registry.answering.clear()
    assert_fails(ask(registry.url, 1, {"schema.registry.request.timeout.ms": 50}), "unavailable", "timed out")
    registry.answering.set()
    assert ask(registry.url, order()).outcome == "ok"


def test_a_failure_selects_the_next_url(ask, registry):
    urls = f"http://127.0.0.1:{listener_port()}, {registry.url}"
    ask(urls, order())
    assert [ask(urls, order()).outcome for _ in range(2)] == ["ok", "ok"]


@pytest.mark.parametrize("key", ["basic.auth.user.info", "schema.registry.basic.auth.user.info"])
def test_login_and_url_come_from_the_file(ask, registry, key):
    registry.login = LOGIN
    assert ask("", order(), {key: LOGIN, "schema.registry.url": registry.url}).outcome == "ok"
    assert_fails(ask(registry.url, 1, {key: "relay:s3cr3t"}), "unavailable", "the login failed")
    assert_fails(ask(registry.url, 1), "unavailable", "the login failed")


@pytest.mark.parametrize(
    ("url", "properties", "text"),
    [
        ("", {}, "set outbox.schema_registry_url"),
        (f"http://{LOGIN}@ADDRESS", {}, "has a login in it"),
        ("ftp://ADDRESS", {}, "must have the form"),
        ("ADDRESS", {}, "must have the form"),
        ("http://ADDRESS", {"basic.auth.user.info": "{{ KEY }}:{{ SECRET }}"}, "placeholder"),
        ("http://ADDRESS", {"basic.auth.user.info": "s3cr3t"}, "user:password"),
        ("http://ADDRESS", {"schema.registry.ssl.ca.location": "ca.pem"}, "no effect without TLS"),
        ("https://ADDRESS", {"schema.registry.ssl.truststore.location": "a.jks"}, "keytool"),
        ("http://ADDRESS", {"schema.registry.request.timeout.ms": "5s"}, "as a number"),
    ],
)
def test_wrong_settings_send_nothing(ask, registry, url, properties, text):
    url = url.replace("ADDRESS", registry.url.removeprefix("http://"))
    assert_fails(ask(url, order(), properties), "unavailable", text)
    assert registry.requests == []


def test_tls_verifies_the_authority_and_the_host(ask, authority):
    trust = {"schema.registry.ssl.ca.location": authority.certificate}
    with RegistryDouble(identity=authority.issue("registry")) as registry:
        assert_fails(ask(registry.url, order()), "unavailable", "certificate")
        assert ask(registry.url, order(), trust).outcome == "ok"
    with RegistryDouble(identity=authority.issue("other", "DNS:other.invalid")) as registry:
        assert_fails(ask(registry.url, order(), trust), "unavailable", "subject name")


def test_client_certificates(ask, authority):
    client = authority.issue("client", password="s3cr3t")
    store = client.key.with_suffix(".p12")
    export = [
        "-export",
        "-in",
        client.bundle,
        "-out",
        store,
        "-passin",
        "pass:s3cr3t",
        "-passout",
        "pass:p12",
    ]
    subprocess.run(["openssl", "pkcs12", *export], check=True)
    store.chmod(0o644)

    with RegistryDouble(identity=authority.issue("registry"), client_ca=authority.certificate) as registry:

        def outcome(tls):
            tls = {"ca.location": authority.certificate, **tls}
            return ask(registry.url, order(), {f"schema.registry.ssl.{k}": v for k, v in tls.items()}).outcome

        pem = {"certificate.location": client.certificate, "key.location": client.key}
        assert outcome({}) == "unavailable"
        assert outcome(pem) == "unavailable"
        assert outcome(pem | {"key.password": "s3cr3t"}) == "ok"
        assert outcome({"keystore.location": store, "keystore.password": "p12"}) == "ok"
