"""Real Apache Kafka in KRaft mode, on loopback, in a temporary directory."""

import base64
import logging
import shutil
import socket
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka import admin as admin_module
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness import kafka_security
from harness.certificates import Authority
from harness.java import QUICK_START, JavaProcess, listener_port, property_text, write_properties
from harness.waiting import wait_for

FULL_JIT = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")  # as kafka-server-start.sh

api: Any = admin_module  # its type hints export few of its classes

# Tests stop brokers on purpose, so the clients' complaints are noise.
_quiet = logging.getLogger("harness.kafka")
_quiet.addHandler(logging.NullHandler())
_quiet.propagate = False


def _dotted(settings: Mapping[str, object]) -> dict[str, str]:
    return {name.replace("_", "."): property_text(value) for name, value in settings.items()}


def _finish(futures: Mapping[Any, Any]) -> list[Any]:
    return [future.result(timeout=60) for future in futures.values()]


class Kafka:
    """Brokers are numbered from 1; `node=None` means all of them.

    One broker is its own controller. Several share a separate one, so any of them may stop.
    Settings are spelt with underscores or dots: `max_message_bytes=1000`.
    With `secure`, `authority` signs the brokers' certificate and those that the MTLS listener accepts.
    """

    def __init__(
        self, nodes: int = 1, secure: bool = False, full_jit: bool = False, **broker_settings: object
    ) -> None:
        self.nodes = list(range(1, nodes + 1))
        self._secure = secure
        self._flags = FULL_JIT if full_jit else QUICK_START
        self._overrides: dict[str, object] = {**_dotted(broker_settings)}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", **(kafka_security.LISTENERS if secure else {})}
        self._ports = {node: {name: listener_port() for name in self._protocols} for node in self.nodes}
        self._controller = 1 if nodes == 1 else 0
        self._controller_port = listener_port()
        self._processes: dict[int, JavaProcess] = {}
        self._frozen: set[int] = set()
        self._admin: AdminClient | None = None
        self.bootstrap = self.listener("PLAINTEXT")

    def __enter__(self) -> Kafka:
        self.directory = Path(tempfile.mkdtemp(prefix="outbox-kafka-"))
        try:
            self.directory.chmod(0o755)  # PostgreSQL reads the certificates
            if self._secure:
                self.authority = Authority(self.directory)
                self._overrides = kafka_security.security_settings(self.authority) | self._overrides
            self._format()
            self._launch(self._controller)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._admin = None
        for process in self._processes.values():
            process.stop(kill=True)
        shutil.rmtree(self.directory)

    # Brokers

    def listener(self, name: str) -> str:
        """Bootstrap servers for PLAINTEXT, SSL, MTLS, SASL_PLAINTEXT or SASL_SSL."""
        return ",".join(f"127.0.0.1:{ports[name.upper()]}" for ports in self._ports.values())

    @property
    def admin(self) -> AdminClient:
        if self._admin is None:
            self._admin = AdminClient(self._client_settings())
        return self._admin

    def start(self, node: int | None = None) -> None:
        """Returns once the brokers serve clients."""
        for each in self._chosen(node):
            self._launch(each)
        for each in self._chosen(node):
            self._await_broker(each)

    def stop(self, node: int | None = None, kill: bool = False) -> None:
        for each in self._chosen(node):
            self._processes[each].stop(kill)
            self._frozen.discard(each)
        self._admin = None

    def freeze(self, node: int | None = None) -> None:
        """The broker then accepts connections and never answers."""
        for each in self._chosen(node):
            self._processes[each].freeze()
            self._frozen.add(each)
        self._admin = None

    def thaw(self, node: int | None = None) -> None:
        for each in self._chosen(node):
            self._processes[each].thaw()
            self._frozen.discard(each)

    # Topics

    def create_topic(
        self, name: str, partitions: int = 1, replicas: int | Sequence[Sequence[int]] = 0, **config: object
    ) -> None:
        """Returns once the topic takes writes.

        `replicas` is a count (by default every broker), or each partition's brokers, leader first.
        """
        if isinstance(replicas, int):
            topic = NewTopic(name, partitions, replicas or len(self.nodes), config=_dotted(config))
        else:
            partitions = len(replicas)
            assignment = [list(brokers) for brokers in replicas]
            topic = NewTopic(name, partitions, replica_assignment=assignment, config=_dotted(config))
        _finish(self.admin.create_topics([topic]))
        self._await_partitions(name, partitions)

    def add_partitions(self, name: str, total: int) -> None:
        _finish(self.admin.create_partitions([NewPartitions(name, total)]))
        self._await_partitions(name, total)

    def alter_topic(self, name: str, **config: object) -> None:
        wanted = _dotted(config)
        entries = [
            api.ConfigEntry(key, value, incremental_operation=api.AlterConfigOpType.SET)
            for key, value in wanted.items()
        ]
        resource = api.ConfigResource(api.ResourceType.TOPIC, name, incremental_configs=entries)
        _finish(self.admin.incremental_alter_configs([resource]))

        def applied() -> bool:
            [now] = _finish(self.admin.describe_configs([api.ConfigResource(api.ResourceType.TOPIC, name)]))
            return all(now[key].value == value for key, value in wanted.items())

        self._await(applied, f"the new settings of {name}")

    def delete_topic(self, name: str) -> None:
        _finish(self.admin.delete_topics([name]))
        self._await(lambda: name not in self.admin.list_topics(timeout=5).topics, f"{name} to go")

    # Records

    def partitions(self, topic: str) -> list[int]:
        metadata = self.admin.list_topics(topic, timeout=10).topics[topic]
        if metadata.error:
            raise KafkaException(metadata.error)
        return sorted(metadata.partitions)

    def end_offsets(self, topic: str, partitions: Sequence[int] | None = None) -> dict[int, int]:
        chosen = self.partitions(topic) if partitions is None else partitions
        request = {TopicPartition(topic, partition): api.OffsetSpec.latest() for partition in chosen}
        futures = self.admin.list_offsets(request, request_timeout=10)
        return {place.partition: future.result().offset for place, future in futures.items()}

    def count(self, topic: str) -> int:
        """The sum of the end offsets, which includes any transaction markers."""
        return sum(self.end_offsets(topic).values())

    @contextmanager
    def consumer(
        self, topic: str, partitions: Sequence[int] | None = None, **settings: object
    ) -> Iterator[Consumer]:
        """A consumer at the start of the topic."""
        chosen = self.partitions(topic) if partitions is None else partitions
        own = {
            "group.id": "harness",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 20,
        }
        with closing(Consumer(self._client_settings() | own | _dotted(settings))) as consumer:
            # OFFSET_BEGINNING would cost every read librdkafka's half-second lookup backoff.
            consumer.assign([TopicPartition(topic, partition, 0) for partition in chosen])
            yield consumer

    def read(
        self, topic: str, count: int, timeout: float = 30, partitions: Sequence[int] | None = None
    ) -> list[Message]:
        """Waits for the first `count` records."""
        records: list[Message] = []
        with self.consumer(topic, partitions) as consumer:

            def complete() -> bool:
                while len(records) < count and (
                    batch := consumer.consume(min(count - len(records), 9999), 0.02)
                ):
                    records.extend(record for record in batch if not record.error())
                return len(records) == count

            try:
                wait_for(complete, timeout=timeout, what=f"{count} records in {topic}")
            except Exception as error:
                raise AssertionError(f"read {len(records)} of {count} records in {topic}") from error
        return records

    def read_all(self, topic: str, partitions: Sequence[int] | None = None) -> list[Message]:
        """The records up to the present end offsets."""
        return list(self.scan(topic, partitions))

    def scan(self, topic: str, partitions: Sequence[int] | None = None) -> Iterator[Message]:
        """As read_all, without holding the records in memory."""
        ends = {partition: end for partition, end in self.end_offsets(topic, partitions).items() if end}
        if not ends:
            return
        with self.consumer(
            topic, list(ends), enable_partition_eof=True, fetch_queue_backoff_ms=10
        ) as consumer:
            while ends:
                record = consumer.poll(60)
                if record is None:
                    raise TimeoutError(f"partitions {sorted(ends)} of {topic} gave no record for 60 s")
                partition, offset, error = record.partition() or 0, record.offset() or 0, record.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                # An earlier end is that of the stable records: a transaction is open there.
                if offset >= ends.get(partition, 0):
                    ends.pop(partition, None)
                elif not error:
                    yield record

    # Logins and permissions, with `secure`

    def set_scram_user(self, name: str, password: str) -> None:
        """Sets the password for both SCRAM-SHA-256 and SCRAM-SHA-512."""
        for mechanism in (api.ScramMechanism.SCRAM_SHA_256, api.ScramMechanism.SCRAM_SHA_512):
            credential = api.ScramCredentialInfo(mechanism, 4096)
            change = api.UserScramCredentialUpsertion(name, credential, password.encode())
            _finish(self.admin.alter_user_scram_credentials([change]))
        # Changes reach a broker in order, so the last login proves both.
        login = {
            "bootstrap.servers": self.listener("SASL_PLAINTEXT"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": name,
            "sasl.password": password,
        }
        client = AdminClient(self._client_settings() | login)
        self._await(lambda: bool(client.list_topics(timeout=2).brokers), f"the login of {name}")

    def deny_write(self, topic: str) -> None:
        """Nobody may write to the topic; all else stays allowed."""
        rules = [
            api.AclBinding(*self._acl_subject(topic), api.AclOperation.ALL, api.AclPermissionType.ALLOW),
            api.AclBinding(*self._acl_subject(topic), api.AclOperation.WRITE, api.AclPermissionType.DENY),
        ]
        _finish(self.admin.create_acls(rules))
        self._await_acls(topic, len(rules))

    def allow_write(self, topic: str) -> None:
        _finish(self.admin.delete_acls([self._acl_filter(topic)]))
        self._await_acls(topic, 0)

    @staticmethod
    def _acl_subject(topic: str) -> tuple[object, ...]:
        return api.ResourceType.TOPIC, topic, api.ResourcePatternType.LITERAL, "User:*", "*"

    def _acl_filter(self, topic: str) -> Any:
        return api.AclBindingFilter(
            *self._acl_subject(topic), api.AclOperation.ANY, api.AclPermissionType.ANY
        )

    def _await_acls(self, topic: str, count: int) -> None:
        self._await(
            lambda: len(self.admin.describe_acls(self._acl_filter(topic)).result()) == count,
            f"the ACLs of {topic}",
        )

    # Starting and waiting

    def _chosen(self, node: int | None) -> list[int]:
        return self.nodes if node is None else [node]

    def _client_settings(self) -> dict[str, Any]:
        awake = [n for n in self.nodes if self._processes[n].running and n not in self._frozen]
        return {
            "bootstrap.servers": ",".join(
                f"127.0.0.1:{self._ports[n]['PLAINTEXT']}" for n in awake or self.nodes
            ),
            "logger": _quiet,
            "socket.nagle.disable": True,
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 200,
        }

    def _node_settings(self, node: int) -> dict[str, object]:
        advertised = [f"{name}://127.0.0.1:{port}" for name, port in self._ports.get(node, {}).items()]
        controller = [f"CONTROLLER://127.0.0.1:{self._controller_port}"] if node == self._controller else []
        protocols = {"CONTROLLER": "PLAINTEXT", **self._protocols}
        return {
            "node.id": node,
            "process.roles": ",".join(["broker"] * bool(advertised) + ["controller"] * bool(controller)),
            "listeners": ",".join(advertised + controller),
            "advertised.listeners": ",".join(advertised + controller),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"{self._controller}@127.0.0.1:{self._controller_port}",
            "log.dirs": self.directory / f"data-{node}",
            "auto.create.topics.enable": False,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(self.nodes),
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": len(self.nodes),
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.segment.delete.delay.ms": 1000,
            # A killed broker cannot come back, or lose its partitions, until its session has expired.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            **self._overrides,
        }

    def _java(self, node: int, flags: Sequence[str], *arguments: str | Path) -> JavaProcess:
        return JavaProcess("kafka", arguments, self.directory / f"node-{node}.log", flags)

    def _format(self) -> None:
        cluster_id = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        for node in {self._controller, *self.nodes}:
            file = write_properties(self.directory / f"node-{node}.properties", self._node_settings(node))
            command = ("kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", file)
            self._processes[node] = self._java(node, QUICK_START, *command)
        for process in self._processes.values():
            process.finish()

    def _launch(self, node: int) -> None:
        if not self._processes[node].running:
            file = self.directory / f"node-{node}.properties"
            self._processes[node] = self._java(node, self._flags, "kafka.Kafka", file)

    def _await_broker(self, node: int) -> None:
        def serving() -> bool:
            for each in (self._controller, node):
                self._processes[each].require_running()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._ports[node]["PLAINTEXT"])):
                    return False
            return node in self.admin.list_topics(timeout=2).brokers

        self._await(serving, f"broker {node}", timeout=120)

    def _await_partitions(self, topic: str, count: int) -> None:
        # Only a leader that has opened its log answers for an offset.
        self._await(
            lambda: len(self.partitions(topic)) == count and len(self.end_offsets(topic)) == count,
            f"the leaders of {topic}",
        )

    @staticmethod
    def _await(condition: Callable[[], bool], what: str, timeout: float = 60) -> None:
        def holds() -> bool:
            try:
                return condition()
            except KafkaException:
                return False

        wait_for(holds, timeout=timeout, what=what)
