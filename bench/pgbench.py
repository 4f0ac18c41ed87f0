"""Load from pgbench."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from bench.arrival import PATIENCE
from harness.database import Database

# Planning event_value() for each event would cost more than all the rest.
GENERIC_PLANS = {"PGOPTIONS": "-c plan_cache_mode=force_generic_plan"}


@contextmanager
def pgbench(database: Database, script: str, **options: object) -> Iterator[None]:
    """Runs during a `with` block, whose end waits for it. The options are pgbench's long ones."""
    file = database.cluster.directory / "load.sql"
    file.write_text(script)
    command = [
        *(str(database.cluster.bindir / "pgbench"), "--no-vacuum", f"--file={file}"),
        *(f"--{name}={value}" for name, value in {"protocol": "prepared", **options}.items()),
        database.cluster.dsn(database.name),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | GENERIC_PLANS) as process:
        try:
            yield
            if process.wait(PATIENCE):
                raise RuntimeError("pgbench failed")
        finally:
            process.kill()
