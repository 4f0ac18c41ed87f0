"""A cluster of the PostgreSQL that OTHER_PG_CONFIG names, or else of the usual one."""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from harness import install
from harness.postgres import Cluster


@functools.cache
def _bindir() -> Path:
    if not (pg_config := os.environ.get("OTHER_PG_CONFIG")):
        return install.bindir()
    root = install.new_root()
    # A process builds for one PostgreSQL only.
    environment = os.environ | {"PG_CONFIG": pg_config, "PYTHONPATH": str(install.CHECKOUT / "test")}
    return Path(subprocess.check_output([sys.executable, "-m", __name__, root], env=environment, text=True))


def other_cluster(settings: Mapping[str, object]) -> Cluster:
    return Cluster(settings, bindir=_bindir())


if __name__ == "__main__":
    print(install.copy_installation(Path(sys.argv[1])), end="")
