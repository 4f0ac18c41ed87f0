"""Runs a Java program from the jars in .tools/, and makes sure that it ends."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m", "-Xmx512m")

# The kernel sends the parent-death signal when the starting thread ends, so use one that stays.
_starter = ThreadPoolExecutor(max_workers=1)
_reservations: list[socket.socket] = []


def listener_port() -> int:
    """A free port below the ephemeral range, so that no client takes it during a restart."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        # Holding its UDP twin keeps every other run of this harness off the port.
        twin = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                twin.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
            except OSError:
                twin.close()
                continue
        _reservations.append(twin)
        return port


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={property_text(value)}\n" for name, value in properties.items()))
    return path


def property_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class JavaProcess:
    def __init__(self, jars: str, arguments: Sequence[str | Path], log: Path, flags: Sequence[str]) -> None:
        if not (TOOLS / jars).is_dir():
            raise RuntimeError(f"{TOOLS / jars} is missing; scripts/provision installs it")
        command: list[str | Path] = [
            *("setpriv", "--pdeathsig", "KILL", "java", *flags, "-XX:-UsePerfData"),
            f"-Djava.io.tmpdir={log.parent}",
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            *("-cp", f"{TOOLS / jars}/*", *arguments),
        ]
        self.log = log
        with log.open("ab") as output:
            self._process = _starter.submit(
                lambda: subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
            ).result()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def require_running(self) -> None:
        if not self.running:
            raise self._failure()

    def finish(self) -> None:
        if self._process.wait(timeout=120) != 0:
            raise self._failure()

    def freeze(self) -> None:
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def stop(self, kill: bool = False) -> None:
        if not kill:
            self._process.terminate()
            self.thaw()
            try:
                self._process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                kill = True
        if kill:
            self._process.kill()
            self._process.wait()

    def _failure(self) -> RuntimeError:
        tail = self.log.read_text(errors="replace")[-4000:]
        return RuntimeError(f"java exited with status {self._process.returncode}:\n{tail}")
