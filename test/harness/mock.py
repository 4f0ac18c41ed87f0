"""librdkafka's embedded mock cluster, for the demo and for injecting errors.

It checks no sequence numbers or sizes, creates any topic that a client asks for, and keeps 5 MiB a partition.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int16, c_size_t, c_void_p
from typing import Any

_PRODUCE, _FIND_COORDINATOR = 0, 10  # Kafka's API keys
_PRODUCER = 0  # rd_kafka_type_t

# Each function's result type, then its argument types.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "conf_new": (c_void_p,),
    "conf_set": (c_int, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t),
    "new": (c_void_p, c_int, c_void_p, c_char_p, c_size_t),
    "destroy": (None, c_void_p),
    "err2str": (c_char_p, c_int),
    "mock_cluster_new": (c_void_p, c_void_p, c_int),
    "mock_cluster_destroy": (None, c_void_p),
    "mock_cluster_bootstraps": (c_char_p, c_void_p),
    "mock_topic_create": (c_int, c_void_p, c_char_p, c_int, c_int),
    "mock_topic_set_error": (None, c_void_p, c_char_p, c_int),
    "mock_broker_set_down": (c_int, c_void_p, c_int),
    "mock_broker_set_up": (c_int, c_void_p, c_int),
    "mock_broker_set_rtt": (c_int, c_void_p, c_int, c_int),
    "mock_push_request_errors_array": (None, c_void_p, c_int16, c_size_t, POINTER(c_int)),
    "mock_clear_request_errors": (None, c_void_p, c_int16),
}


class MockKafka:
    """Brokers are numbered from 1; `node=None` means all of them. Errors are KafkaError codes."""

    def __init__(self, nodes: int = 1) -> None:
        self.nodes = list(range(1, nodes + 1))
        self._library = ctypes.CDLL("librdkafka.so.1")

    def __enter__(self) -> MockKafka:
        error = ctypes.create_string_buffer(512)
        conf = self._call("conf_new")
        # This handle only owns the cluster, and would warn that it has no brokers.
        self._call("conf_set", conf, b"log_level", b"3", error, len(error))
        self._handle = self._call("new", _PRODUCER, conf, error, len(error))
        if not self._handle:
            raise RuntimeError(error.value.decode())
        self._cluster = self._call("mock_cluster_new", self._handle, len(self.nodes))
        if not self._cluster:
            self._call("destroy", self._handle)
            raise RuntimeError("could not start the mock cluster")
        self.bootstrap: str = self._call("mock_cluster_bootstraps", self._cluster).decode()
        return self

    def __exit__(self, *_: object) -> None:
        self._call("mock_cluster_destroy", self._cluster)
        self._call("destroy", self._handle)

    def create_topic(self, name: str, partitions: int = 1) -> None:
        self._command("mock_topic_create", name.encode(), partitions, len(self.nodes))

    def stop(self, node: int | None = None) -> None:
        for each in self._chosen(node):
            self._command("mock_broker_set_down", each)

    def start(self, node: int | None = None) -> None:
        for each in self._chosen(node):
            self._command("mock_broker_set_up", each)

    def set_rtt(self, milliseconds: int, node: int | None = None) -> None:
        for each in self._chosen(node):
            self._command("mock_broker_set_rtt", each, milliseconds)

    def set_topic_error(self, name: str, error: int) -> None:
        """Metadata reports this error for the topic; 0 ends that."""
        self._command("mock_topic_set_error", name.encode(), error)

    def push_produce_errors(self, *errors: int) -> None:
        """The next Produce requests get these errors, one each."""
        self._push_errors(_PRODUCE, errors)

    def push_find_coordinator_errors(self, *errors: int) -> None:
        self._push_errors(_FIND_COORDINATOR, errors)

    def clear_produce_errors(self) -> None:
        self._command("mock_clear_request_errors", _PRODUCE)

    def _push_errors(self, api: int, errors: tuple[int, ...]) -> None:
        self._command("mock_push_request_errors_array", api, len(errors), (c_int * len(errors))(*errors))

    def _chosen(self, node: int | None) -> list[int]:
        return self.nodes if node is None else [node]

    def _command(self, name: str, *arguments: object) -> None:
        if error := self._call(name, self._cluster, *arguments):
            raise RuntimeError(f"rd_kafka_{name}: {self._call('err2str', error).decode()}")

    def _call(self, name: str, *arguments: object) -> Any:
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype, *function.argtypes = _SIGNATURES[name]
        return function(*arguments)
