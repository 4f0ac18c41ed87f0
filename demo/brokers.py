"""The demo's two kinds of broker, each with a topic and a way to stage an outage."""

import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from demo.screen import say
from harness.mock import MockKafka
from harness.postgres import Cluster
from harness.waiting import wait_for


class BrokerError(Exception):
    pass


@dataclass(frozen=True)
class Broker:
    description: str
    servers: str
    topic: str
    outage: Callable[[Cluster], AbstractContextManager[None]]


@contextmanager
def mock_broker() -> Iterator[Broker]:
    @contextmanager
    def outage(_: Cluster) -> Iterator[None]:
        say("Stopping the broker.")
        mock.stop()
        yield
        say("Starting the broker again.")
        mock.start()

    with MockKafka() as mock:
        mock.create_topic("orders")
        description = (
            "The broker is librdkafka's embedded mock, not Apache Kafka. "
            "For a real one, run: make demo BROKERS=host:port"
        )
        yield Broker(description, mock.bootstrap, "orders", outage)


@contextmanager
def real_broker(servers: str) -> Iterator[Broker]:
    @contextmanager
    def outage(cluster: Cluster) -> Iterator[None]:
        say("The demo will not stop your broker, so it points the relay at a closed port instead.")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            cluster.configure(outbox_bootstrap_servers=f"127.0.0.1:{closed.getsockname()[1]}")
            yield
            say("Pointing the relay at your broker again.")
            cluster.configure(outbox_bootstrap_servers=servers)

    with _temporary_topic(servers) as topic:
        description = (
            f"The broker is {servers}. The demo creates the topic {topic} and deletes it at the end."
        )
        yield Broker(description, servers, topic, outage)


@contextmanager
def _temporary_topic(servers: str) -> Iterator[str]:
    topic = f"outbox-demo-{secrets.token_hex(3)}"
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    try:
        admin.list_topics(timeout=5)
    except KafkaException as error:
        raise BrokerError(
            f"no Kafka broker answers at {servers}: {error.args[0].str()}\n"
            "BROKERS takes host:port of a listener without TLS or SASL."
        ) from error
    try:
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
    except KafkaException as error:
        raise BrokerError(f"could not create the topic {topic}: {error.args[0].str()}") from error
    try:
        wait_for(lambda: admin.list_topics(topic, timeout=5).topics[topic].partitions, what=f"topic {topic}")
        yield topic
    finally:
        admin.delete_topics([topic])[topic].result()
