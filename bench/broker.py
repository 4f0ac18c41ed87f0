"""The broker, with more ways to reach it: over TLS, and from a distance."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka.cimpl import NewTopic

from bench.delay_line import DelayLine
from harness.certificates import Authority
from harness.java import listener_port
from harness.kafka import Kafka
from harness.postgres import HOST

PATIENCE = 120  # seconds
DIRECT, TLS = "PLAINTEXT", "SSL"
ROUND_TRIPS = (0, 2, 20)  # milliseconds; 0 shows what the proxy itself costs


def away(round_trip: int) -> str:
    return f"AWAY{round_trip}"


class Broker(Kafka):
    def __init__(self, directory: Path) -> None:
        self._authority = Authority(directory)
        keystore = self._authority.issue("broker").bundle
        super().__init__(full_jit=True, ssl_keystore_type="PEM", ssl_keystore_location=keystore)
        self._bound = {name: listener_port() for name in (TLS, *map(away, ROUND_TRIPS))}
        self._advertised = {TLS: self._bound[TLS]}
        for round_trip in ROUND_TRIPS:
            name = away(round_trip)
            self._advertised[name] = DelayLine(self._bound[name], round_trip / 1000).port

    def link(self, listener: str = DIRECT) -> dict[str, object]:
        """The properties of a client."""
        if listener == DIRECT:
            return {"bootstrap.servers": self.bootstrap}
        tls = {"security.protocol": "SSL", "ssl.ca.location": self._authority.certificate}
        servers = {"bootstrap.servers": f"{HOST}:{self._advertised[listener]}"}
        return {**servers, **(tls if listener == TLS else {})}

    @contextmanager
    def topics(self, names: list[str], partitions: int) -> Iterator[None]:
        """Creates many at once, for a `with` block."""
        for future in self.admin.create_topics([NewTopic(name, partitions, 1) for name in names]).values():
            future.result(PATIENCE)
        try:
            self._await_partitions(names[-1], partitions)
            yield
        finally:
            for future in self.admin.delete_topics(names).values():
                future.result(PATIENCE)
            # The broker takes changes in order, so it has then done with the deletions.
            self.create_topic(marker := f"{names[0]}_gone")
            self.delete_topic(marker)

    def _node_settings(self, node: int) -> dict[str, object]:
        settings = super()._node_settings(node)
        more = {
            "listeners": [f"{name}://{HOST}:{port}" for name, port in self._bound.items()],
            "advertised.listeners": [f"{name}://{HOST}:{port}" for name, port in self._advertised.items()],
            "listener.security.protocol.map": [f"{n}:{TLS if n == TLS else DIRECT}" for n in self._bound],
        }
        return settings | {name: ",".join([str(settings[name]), *items]) for name, items in more.items()}
