"""Three brokers, with a second listener that leads through the proxy."""

from confluent_kafka import ElectionType, TopicPartition

from chaos.proxy import HOST, Proxy
from harness.java import listener_port
from harness.kafka import Kafka


class Brokers(Kafka):
    def __init__(self) -> None:
        super().__init__(nodes=3, min_insync_replicas=2, auto_leader_rebalance_enable=False)
        self._protocols["PROXIED"] = "PLAINTEXT"
        self._proxy_ports = {node: listener_port() for node in self.nodes}
        for ports in self._ports.values():
            ports["PROXIED"] = listener_port()
        self.proxy = Proxy({port: self._ports[node]["PROXIED"] for node, port in self._proxy_ports.items()})
        self.proxied = ",".join(f"{HOST}:{port}" for port in self._proxy_ports.values())

    def __enter__(self) -> Brokers:
        super().__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self.proxy.close()
        super().__exit__(*details)

    def _node_settings(self, node: int) -> dict[str, object]:
        settings = super()._node_settings(node)
        if node in self.nodes:
            direct = f"PLAINTEXT://{HOST}:{self._ports[node]['PLAINTEXT']}"
            settings["advertised.listeners"] = f"{direct},PROXIED://{HOST}:{self._proxy_ports[node]}"
        return settings

    def _placements(self) -> list[tuple[TopicPartition, int, list[int], list[int]]]:
        """Each partition with its leader, its replicas and those in sync."""
        return [
            (TopicPartition(name, number), partition.leader, partition.replicas, partition.isrs)
            for name, topic in self.admin.list_topics(timeout=5).topics.items()
            for number, partition in topic.partitions.items()
        ]

    def await_deposed(self, node: int) -> None:
        self._await(
            lambda: all(leader != node for _, leader, _, _ in self._placements()),
            f"broker {node} to lose its partitions",
        )

    def await_in_sync(self) -> None:
        self._await(
            lambda: all(len(in_sync) == len(replicas) for _, _, replicas, in_sync in self._placements()),
            "all replicas to be in sync",
            timeout=120,
        )

    def _displaced(self) -> list[TopicPartition]:
        return [place for place, leader, replicas, _ in self._placements() if leader != replicas[0]]

    def restore_leaders(self) -> bool:
        """False if every partition has its preferred leader already."""

        def restored() -> bool:
            if displaced := self._displaced():
                self.admin.elect_leaders(ElectionType.PREFERRED, displaced).result(timeout=30)
            return not displaced

        if not self._displaced():
            return False
        self._await(restored, "the preferred leaders")
        return True
