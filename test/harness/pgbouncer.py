"""PgBouncer in transaction mode, with one server connection that all clients share."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from harness.java import listener_port
from harness.postgres import HOST, SUPERUSER, Cluster
from harness.waiting import wait_for


@contextmanager
def pgbouncer(cluster: Cluster, database: str) -> Iterator[str]:
    """Yields the connection string."""
    port = listener_port()
    users, configuration = cluster.directory / "pgbouncer.users", cluster.directory / "pgbouncer.ini"
    users.write_text(f'"{SUPERUSER}" ""\n')
    configuration.write_text(
        f"[databases]\n{database} = host={HOST} port={cluster.port}\n"
        f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    cluster.give(users)
    cluster.give(configuration)
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    account = ["--user=nobody"] if os.geteuid() == 0 else []
    dsn = psycopg.conninfo.make_conninfo(host=HOST, port=port, dbname=database, user=SUPERUSER)
    with subprocess.Popen([program, *account, str(configuration)]) as process:
        try:
            wait_for(lambda: psycopg.pq.PGconn.ping(dsn.encode()) == psycopg.pq.Ping.OK, what="PgBouncer")
            yield dsn
        finally:
            process.kill()
