"""A cluster of the PostgreSQL that OTHER_PG_CONFIG names, or else of the usual one."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness import install
from harness.postgres import Cluster


def copy_installation(root: Path) -> Path:
    """Copies the installation that has the extension to `root`, and returns the copy's programs."""
    bindir = Path(install.pg_config("bindir")).relative_to("/")
    shutil.copytree(install.bindir().parents[len(bindir.parts) - 1], root, symlinks=True, dirs_exist_ok=True)
    return root / bindir


@functools.cache
def _bindir() -> Path:
    if not (pg_config := os.environ.get("OTHER_PG_CONFIG")):
        return install.bindir()
    root = tempfile.mkdtemp(prefix="outbox-install-")
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    # A process builds for one PostgreSQL only.
    environment = os.environ | {"PG_CONFIG": pg_config, "PYTHONPATH": str(install.CHECKOUT / "test")}
    return Path(subprocess.check_output([sys.executable, "-m", __name__, root], env=environment, text=True))


def other_cluster(settings: Mapping[str, object]) -> Cluster:
    cluster = Cluster(settings)
    cluster.bindir = _bindir()
    return cluster


if __name__ == "__main__":
    print(copy_installation(Path(sys.argv[1])), end="")
