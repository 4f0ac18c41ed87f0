"""A throw-away PostgreSQL cluster on loopback, with the extension installed."""

import functools
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import TupleRow

from harness import install
from harness.java import listener_port
from harness.waiting import wait_for

type Connection = psycopg.Connection[TupleRow]

HOST = "127.0.0.1"
SUPERUSER = "postgres"
STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
CRASH = re.compile(r"was terminated by signal|terminating any other active server processes")
DEFECT = re.compile(
    r"TRAP:|PANIC:|was terminated by signal (4|6|7|8|11):"
    r"|WARNING: .*(leak|was not closed|still (active|referenced)|non-empty SPI stack"
    r"|you don't own a lock|problem in alloc set|write past chunk end)"
)


def _server_account() -> dict[str, Any]:
    """Arguments for subprocess. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


@functools.cache
def _new_data(bindir: Path) -> Path:
    """What initdb makes. Copying it takes a tenth of the time."""
    directory = install.new_root()
    Cluster.give(directory)
    options = ("--no-sync", "--auth=trust", "--no-locale", "--encoding=UTF8", f"--username={SUPERUSER}")
    subprocess.run(
        [bindir / "initdb", *options, "data"],
        cwd=directory,
        stdout=subprocess.DEVNULL,
        check=True,
        **_server_account(),
    )
    return directory / "data"


def _text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def setting_name(name: str) -> str:
    """Lets a keyword argument such as outbox_retention stand for outbox.retention."""
    return re.sub(r"^outbox_", "outbox.", name)


class Cluster:
    """Runs inside a `with` block, whose end raises an error if the log shows a crash or a leak."""

    def __init__(
        self, settings: Mapping[str, object] | None = None, preload: bool = True, bindir: Path | None = None
    ) -> None:
        self.bindir = bindir or install.bindir()
        self.port = listener_port()
        self.crash_expected = False
        """Set this before killing a server process on purpose."""
        self._settings: dict[str, object] = {
            "listen_addresses": HOST,
            "unix_socket_directories": "",
            "shared_preload_libraries": "outbox" if preload else "",
            "log_line_prefix": "%m [%p] %b %d ",
            **(settings or {}),
        }
        self._primary: Cluster | None = None
        self._postmaster: subprocess.Popen[bytes] | None = None
        self._log_checked = 0

    def __enter__(self) -> Cluster:
        self.directory = Path(tempfile.mkdtemp(prefix="outbox-cluster-"))
        self.datadir = self.directory / "data"
        try:
            self.give(self.directory)
            self._create()
            self.start()
        except BaseException:
            self._destroy()
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self.check_log()
        finally:
            self._destroy()

    def _create(self) -> None:
        if self._primary is None:
            subprocess.run(["cp", "--archive", _new_data(self.bindir), self.datadir], check=True)
        else:
            self._run_as_server(
                "pg_basebackup",
                "--no-sync",
                "--checkpoint=fast",
                "--write-recovery-conf",
                f"--dbname={self._primary.dsn()}",
            )
        with (self.datadir / "postgresql.conf").open("a") as conf:
            for name, value in {**self._settings, "port": self.port}.items():
                quoted = _text(value).replace("\\", "\\\\").replace("'", "''")
                conf.write(f"{setting_name(name)} = '{quoted}'\n")

    def _destroy(self) -> None:
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self.directory, ignore_errors=True)

    def _run_as_server(self, program: str, *arguments: str) -> None:
        self.run(program, f"--pgdata={self.datadir}", *arguments, cwd=self.directory, **_server_account())

    def run(self, program: str, *arguments: str, **options: Any) -> str:
        """Runs one of PostgreSQL's programs, such as pg_dump, and returns its output."""
        result = subprocess.run(
            [self.bindir / program, *arguments], capture_output=True, text=True, check=False, **options
        )
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")
        return str(result.stdout)

    def restore_from(self, source: Cluster, name: str, dump: Path, form: str, jobs: int = 1) -> None:
        """Dumps another cluster's database with this one's programs, and restores it here under its name."""
        self.run("pg_dump", f"--format={form}", f"--jobs={jobs}", f"--file={dump}", source.dsn(name))
        self.create_database(name, extension=False)
        if form == "plain":
            self.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file={dump}", self.dsn(name))
        else:
            self.run(
                "pg_restore", "--exit-on-error", f"--jobs={jobs}", f"--dbname={self.dsn(name)}", str(dump)
            )

    def upgrade_from(self, old: Cluster) -> None:
        """Replaces this cluster's data with another's through pg_upgrade. Both must be stopped."""
        self.run(
            "pg_upgrade",
            f"--username={SUPERUSER}",
            *(f"--old-bindir={old.bindir}", f"--old-datadir={old.datadir}", f"--old-port={old.port}"),
            *(f"--new-bindir={self.bindir}", f"--new-datadir={self.datadir}", f"--new-port={self.port}"),
            cwd=self.directory,
            **_server_account(),
        )

    @staticmethod
    def give(path: Path) -> None:
        """Makes the server's account the owner of a file."""
        if account := _server_account():
            os.chown(path, account["user"], account["group"])

    @property
    def pid(self) -> int:
        """The postmaster's."""
        if self._postmaster is None:
            raise RuntimeError("the server is stopped")
        return self._postmaster.pid

    def start(self) -> None:
        with (self.directory / "log").open("ab") as log:
            self._postmaster = subprocess.Popen(
                # The server ends with this thread, even if that is killed.
                ["setpriv", "--pdeathsig", "QUIT", self.bindir / "postgres", "-D", self.datadir],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                **_server_account(),
            )
        wait_for(self.accepts_connections, timeout=120, what="PostgreSQL to start")

    def accepts_connections(self) -> bool:
        if self._postmaster is None or self._postmaster.poll() is not None:
            raise RuntimeError(f"the server is not running:\n{self.log()[-4000:]}")
        return psycopg.pq.PGconn.ping(self.dsn().encode()) == psycopg.pq.Ping.OK

    def stop(self, mode: str = "fast") -> None:
        """The mode `immediate` is a crash: the next start recovers from WAL."""
        if self._postmaster is not None:
            self._postmaster.send_signal(STOP_SIGNALS[mode])
            self._postmaster.wait(timeout=60)
            self._postmaster = None

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def standby(self, settings: Mapping[str, object] | None = None) -> Cluster:
        """A streaming standby whose application_name is `standby`, for a `with` block of its own."""
        standby = Cluster({**self._settings, "cluster_name": "standby", **(settings or {})})
        standby._primary = self
        return standby

    def dsn(self, db: str = "postgres", user: str = SUPERUSER) -> str:
        return psycopg.conninfo.make_conninfo(host=HOST, port=self.port, dbname=db, user=user)

    def connect(self, db: str = "postgres", user: str = SUPERUSER, **options: Any) -> Connection:
        """In autocommit mode."""
        return psycopg.connect(self.dsn(db, user), autocommit=True, **options)

    def create_database(self, name: str, extension: bool = True, options: str = "") -> None:
        """`options` is the rest of the CREATE DATABASE statement."""
        with self.connect() as admin:
            admin.execute(sql.SQL("CREATE DATABASE {} {}").format(sql.Identifier(name), sql.SQL(options)))
        if extension:
            with self.connect(name) as connection:
                connection.execute("CREATE EXTENSION outbox")

    def configure(self, **settings: object) -> None:
        """Changes settings, or resets those given as None, and waits for the postmaster to reload."""
        with self.connect() as admin:
            for name, value in settings.items():
                literal = sql.DEFAULT if value is None else sql.Literal(_text(value))
                admin.execute(
                    sql.SQL("ALTER SYSTEM SET {} = {}").format(sql.SQL(setting_name(name)), literal)
                )
            before = self._configuration_loaded_at()
            admin.execute("SELECT pg_reload_conf()")
        wait_for(lambda: self._configuration_loaded_at() != before, what="the reload")

    def _configuration_loaded_at(self) -> object:
        with self.connect() as fresh:
            return fresh.execute("SELECT pg_conf_load_time()").fetchone()

    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def check_log(self) -> None:
        """Raises an error if the log has shown a crash or a leak since the last call."""
        log = self.log()
        lines, self._log_checked = log[self._log_checked :].splitlines(), len(log)
        bad = [
            line for line in lines if DEFECT.search(line) or (CRASH.search(line) and not self.crash_expected)
        ]
        if bad:
            raise AssertionError("the server log shows a defect:\n" + "\n".join(bad[:20]))
