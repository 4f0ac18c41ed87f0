"""The one PostgreSQL cluster and the one broker that all systems share."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import events
from bench.broker import Broker
from bench.options import Options
from harness.connect_worker import ConnectWorker
from harness.database import Database
from harness.install import CHECKOUT, pg_config
from harness.java import TOOLS
from harness.postgres import Cluster

POSTGRES_SETTINGS = {
    "wal_level": "logical",  # only Debezium needs it
    "shared_buffers": "1GB",
    # Trials start from a checkpoint, and none should begin inside one.
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
}
# On few cores the parallel collector gives more throughput than Connect's usual G1.
CONNECT_FLAGS = ("-Xms2g", "-Xmx2g", "-XX:+UseParallelGC")
_started = time.monotonic()


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _started:4.0f} s] {text}", file=sys.stderr, flush=True)


class Lab:
    def __init__(self, options: Options, stack: ExitStack) -> None:
        self.options = options
        self.notes: list[str] = []
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outbox-bench-")))
        self.directory.chmod(0o755)  # PostgreSQL reads the broker's certificate
        self.kafka = Broker(self.directory)
        stack.enter_context(self.kafka)
        settings = {**POSTGRES_SETTINGS, "outbox.bootstrap_servers": self.kafka.bootstrap}
        self.cluster = stack.enter_context(Cluster(settings | dict(options.settings)))
        self._stack = stack
        self._numbers = itertools.count(1)
        self._worker: ConnectWorker | None = None

    def unique(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers)}"

    @contextmanager
    def database(self, extension: bool) -> Iterator[Database]:
        database = Database(self.cluster, self.unique("bench"))
        self.cluster.create_database(database.name, extension=extension)
        try:
            database.sql(events.SCHEMA)
            yield database
        finally:
            database.close()
            with self.cluster.connect() as admin:
                admin.execute(f"DROP DATABASE {database.name} WITH (FORCE)")

    @contextmanager
    def topic(self, name: str | None = None, **config: object) -> Iterator[str]:
        name = name or self.unique("topic")
        self.kafka.create_topic(name, self.options.partitions, 1, **config)
        try:
            yield name
        finally:
            self.kafka.delete_topic(name)

    def settle(self) -> None:
        """Writes out what the preparation left dirty, so that the measurement does not pay for it."""
        with self.cluster.connect() as admin:
            admin.execute("CHECKPOINT")

    def connect_worker(self) -> ConnectWorker:
        """One JVM for the whole run, so that it stays warm."""
        if self._worker is None:
            worker = ConnectWorker(self.directory, self.kafka.bootstrap, CONNECT_FLAGS)
            self._worker = self._stack.enter_context(worker)
        return self._worker

    def program(self, name: str, *libraries: str) -> Path:
        """Compiles bench/systems/NAME.c against the librdkafka that the extension uses."""
        binary = self.directory / name
        if not binary.exists():
            sources = [str(CHECKOUT / "bench" / "systems" / f"{each}.c") for each in (name, "producer")]
            flags = ["-std=gnu23", "-O2", "-Wall", f"-I{pg_config('includedir')}", f"-L{pg_config('libdir')}"]
            subprocess.run(
                ["cc", *flags, "-o", str(binary), *sources, "-lrdkafka", "-lm", *libraries], check=True
            )
        return binary

    def describe(self) -> dict[str, str]:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        cores = len(os.sched_getaffinity(0))
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
        return {
            "Machine": f"{cores} cores of {model[1] if model else os.uname().machine}, "
            f"{memory:.0f} GB, load {os.getloadavg()[0]:.1f} at the start",
            "PostgreSQL": pg_config("version").removeprefix("PostgreSQL "),
            "librdkafka": subprocess.check_output([self.program("bare"), "--version"], text=True).strip(),
            "Kafka": _jar_version("kafka", "kafka-clients"),
            "Debezium": _jar_version("connect", "debezium-connector-postgres"),
        }


def _jar_version(folder: str, name: str) -> str:
    return ", ".join(jar.stem.removeprefix(f"{name}-") for jar in (TOOLS / folder).glob(f"{name}-*.jar"))


@contextmanager
def open_lab(options: Options) -> Iterator[Lab]:
    progress("starting Kafka and PostgreSQL")
    with ExitStack() as stack:
        yield Lab(options, stack)
