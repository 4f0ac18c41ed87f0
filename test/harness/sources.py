"""The sources as a git repository, and installations built from one as a user would."""

import functools
import os
import subprocess
from pathlib import Path

from harness import install


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> str:
    """Runs a program apart from any make or git that started this process, and returns its output."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "GIT_"))}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@functools.cache
def snapshot() -> Path:
    """A repository whose HEAD has the sources as they are now, be they uncommitted or an unpacked zip."""
    repository = install.new_root()
    git = ("git", f"--git-dir={repository}", f"--work-tree={install.CHECKOUT}")
    author = ("-c", "user.name=outbox", "-c", "user.email=outbox@example.org")
    run("git", "init", "--bare", repository)
    run(*git, "add", "--all", cwd=install.CHECKOUT)
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=snapshot")
    return repository


def clone(repository: Path, commit: str = "HEAD") -> Path:
    directory = install.new_root() / "outbox"
    run("git", "clone", "--no-checkout", repository.as_uri(), directory)
    run("git", "checkout", "--detach", commit, cwd=directory)
    return directory


@functools.cache
def install_commit(repository: Path, commit: str = "HEAD", *variables: str) -> Path:
    """Clones, runs `make && make install`, and returns the programs of the installation."""
    source, root = clone(repository, commit), install.new_root()
    run("make", f"--jobs={os.cpu_count() or 1}", *variables, cwd=source)
    run("make", "install", f"DESTDIR={root}", cwd=source)
    return install.add_postgres(root)


def install_release(version: str) -> Path:
    """Release 1.0 names no C standard, and does not compile as C23. A later one's own choice wins.

    Not optimizing halves the time that it takes.
    """
    return install_commit(install.CHECKOUT, install.releases()[version], "COPT=-std=gnu17 -O0")
