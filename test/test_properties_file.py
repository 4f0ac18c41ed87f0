"""A properties file either works, or gets a message with the line and the fix."""

import os

import pytest

from harness.properties_file import PropertiesFile

JAVA_DOWNLOAD = """\
# Required connection configs for Kafka producer, consumer, and admin
bootstrap.servers={brokers}
security.protocol=PLAINTEXT
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
enable.idempotence=true
key.serializer=org.apache.kafka.common.serialization.StringSerializer
schema.registry.url={{{{ SR_ENDPOINT }}}}
basic.auth.user.info={{{{ SR_API_KEY }}}}:{{{{ SR_API_SECRET }}}}
"""
WORKING = {
    "notepad": "\ufeffbootstrap.servers={brokers}\r\n\r\nlinger.ms=1",
    "spaces": "  ! a comment\n\tbootstrap.servers  =  {brokers} \t\n  # another\n",
    "continued": "bootstrap.servers=\\\n    {brokers}\n",
    "repeated": "bootstrap.servers=old.invalid\nmetadata.broker.list={brokers}\n",
    "tuned": "bootstrap.servers={brokers}\ncompression.type=lz4\nreconnect.backoff.ms=5000\ntopic.acks=-1\n",
    "download": JAVA_DOWNLOAD,
}

SASL = "security.protocol=SASL_PLAINTEXT"
# The last line is the one at fault, and hunter2 must never be shown.
REFUSED = [
    (
        'sasl.jaas.config=PlainLoginModule required \\\n password="hunter2";',
        "sasl.username and sasl.password",
    ),
    ("ssl.truststore.location=truststore.jks", "ssl.ca.location"),
    ("sasl.password hunter2", "name=value"),
    ("sasl.pasword=hunter2", "does not know sasl.pasword"),
    ("hunter2==", "does not know this property"),
    ('sasl.password="hunter2"', "remove the quotes"),
    ("sasl.password={{ hunter2 }}", "replace the placeholder"),
    ("sasl.mechanism=", "has no value"),
    ("ssl.endpoint.identification.algorithm=", "=none"),
    ("compression.type=hunter2", "compression.type is not valid"),
    ("batch.size=1MB", "plain number"),
    ("bootstrap.servers=127.0.0.1\\:9092", "host:port"),
    ("sasl.password=hunter2", "security.protocol to SASL_SSL"),
    ("ssl.ca.location=ca.pem", "security.protocol to SSL"),
    (SASL, "add sasl.mechanism"),
    (f"{SASL}\nsasl.mechanism=scram", "SCRAM-SHA-512"),
    (f"{SASL}\nsasl.mechanism=PLAIN", "add sasl.username"),
    (f"{SASL}\nsasl.mechanism=OAUTHBEARER", "add outbox.oauthbearer.token.file"),
    ("outbox.oauthbearer.extensions=hunter2", "name=value,name=value"),
    ("security.protocol=SSL\nssl.ca.location=missing.pem", "No such file"),
    ("security.protocol=SSL\nssl.key.pem=hunter2", "not in PEM format"),
    ("max.in.flight.requests.per.connection=6", "<= 5"),
    *(
        (line, f"remove {line.partition('=')[0]}:")
        for line in (
            "acks=1",
            "request.required.acks=0",
            "topic.acks=1",
            "enable.idempotence=false",
            "enable.gapless.guarantee=false",
            "delivery.timeout.ms=120000",
            "topic.message.timeout.ms=1",
            "message.send.max.retries=3",
            "topic.partitioner=random",
            "delivery.report.only.error=true",
            "transactional.id=shop",
            "plugin.library.paths=missing-plugin",
            "ssl.providers=legacy",
            "sasl.kerberos.kinit.cmd=true",
            "test.mock.num.brokers=1",
            "debug=all",
        )
    ),
]


def assert_publishes(db, kafka, name):
    db.sql("SELECT outbox.emit(%s, 'hello')", [name])
    db.drain()
    assert [record.value() for record in kafka.read_all(name)] == [b"hello"]


@pytest.mark.parametrize("style", WORKING)
def test_a_file_as_people_have_it_works(db, kafka, topic, style):
    PropertiesFile(db).write(WORKING[style].format(brokers=kafka.bootstrap))
    assert_publishes(db, kafka, topic())
    assert db.sql("SELECT state, last_error FROM outbox.status") == [("running", None)]


def test_a_bad_line_is_named_with_its_fix_and_the_old_client_goes_on(db, kafka, topic):
    file, good = PropertiesFile(db), f"bootstrap.servers={kafka.bootstrap}\n"
    file.write(good)
    db.wait_for_state("running")

    for lines, fix in REFUSED:
        file.write(f"# brokers\n{good}{lines}\n")
        line = 3 + lines.replace("\\\n", "").count("\n")
        assert "hunter2" not in file.wait_for_error(f'"{file.path}", line {line}: ', fix)

    assert_publishes(db, kafka, topic())
    assert db.sql("SELECT name FROM outbox.check() WHERE NOT ok") == [("configuration",)]
    assert "hunter2" not in db.cluster.log()
    file.write(good)
    assert db.sql("SELECT name FROM outbox.check() WHERE NOT ok") == []


def test_what_is_no_properties_file_is_refused_until_it_is_mended(db, kafka, topic):
    file, good = PropertiesFile(db), f"bootstrap.servers={kafka.bootstrap}\n"
    file.reload()
    file.wait_for_error("No such file")
    os.mkfifo(file.path)
    file.reload()
    file.wait_for_error("not a regular file")
    file.write("#" * (2 << 20))
    file.wait_for_error("larger than 1 MB")
    file.write(good.encode("utf-16"))
    file.wait_for_error("save it as UTF-8")
    file.path.chmod(0)
    file.reload()
    file.wait_for_error("Permission denied")
    assert db.value("SELECT state FROM outbox.status") == "not_configured"

    file.write(good)
    assert_publishes(db, kafka, topic())


def test_a_java_keystore_is_recognised(db, kafka):
    keystore = db.cluster.directory / "client.jks"
    keystore.write_bytes(bytes.fromhex("feedfeed 00000002 00000000"))
    file = PropertiesFile(db)
    file.write(f"security.protocol=SSL\nssl.keystore.location={keystore}\nssl.keystore.password=hunter2\n")
    assert "keytool" in file.wait_for_error("line 2", "Java keystore")


def test_the_settings_brokers_win(db, kafka, topic):
    PropertiesFile(db).write("bootstrap.servers=127.0.0.1:1\n")
    db.wait_for_state("broker_unavailable")
    db.set("outbox.bootstrap_servers", kafka.bootstrap)
    assert_publishes(db, kafka, topic())
