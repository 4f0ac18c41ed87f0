"""Builds the extension and installs it into a throw-away copy of the PostgreSQL that PG_CONFIG names.

PostgreSQL finds its files relative to its own executable, so a tree of symbolic links with a few
real programs is a whole installation. The machine's own one is never written to.
"""

import atexit
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SOURCES = (
    "Makefile",
    "exports.map",
    "outbox.control",
    "sql/**/*.sql",
    "*.[ch]",
    "*/*.[ch]",
    "bgworker/*/*.[ch]",
    "test/sql/*",
    "test/specs/*.spec",
    "test/expected/*.out",
)
# These resolve links to find the rest of the installation.
REAL_PROGRAMS = ("postgres", "initdb", "pg_ctl", "pg_upgrade")


@functools.cache
def pg_config(option: str) -> str:
    program = os.environ.get("PG_CONFIG", "pg_config")
    return subprocess.check_output([program, f"--{option}"], text=True).strip()


def releases() -> dict[str, str]:
    """The commit of each released version."""
    lines = (CHECKOUT / "test/releases.txt").read_text().splitlines()
    return dict(line.split() for line in lines if line and not line.startswith("#"))


def build_directory() -> Path:
    """One for each installation of PostgreSQL, kept so that the next build is incremental."""
    identity = hashlib.sha256((pg_config("bindir") + pg_config("version")).encode()).hexdigest()
    return CHECKOUT / "build" / f"pg{pg_config('version').split()[1]}-{identity[:8]}"


def make(*arguments: str, environment: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs make in the build directory, apart from any make that started this process."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL")}
    return subprocess.run(
        ["make", "--silent", f"--jobs={os.cpu_count() or 1}", *arguments],
        cwd=build_directory(),
        env=inherited | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def _link_sources(build: Path) -> None:
    """Unlike VPATH, links cannot pick up objects that a plain `make` left in the checkout."""
    for link in build.rglob("*"):
        if link.is_symlink() and not link.exists():
            link.unlink()
    for pattern in (*SOURCES, *(f"outbox--{version}.sql" for version in releases())):
        for source in CHECKOUT.glob(pattern):
            link = build / source.relative_to(CHECKOUT)
            if not link.is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)  # an install script that was built here before its release
                link.symlink_to(source)


def _inside(root: Path, directory: str) -> Path:
    return root / Path(directory).relative_to("/")


def _link_entries(root: Path, directory: str) -> None:
    copy = _inside(root, directory)
    copy.mkdir(parents=True, exist_ok=True)
    for entry in Path(directory).iterdir():
        # An outbox that the machine has installed must not stand in for a missing file.
        if not os.path.lexists(copy / entry.name) and not entry.name.startswith("outbox"):
            (copy / entry.name).symlink_to(entry)


def _relocate(root: Path, old_root: Path = Path("/")) -> None:
    """conda's server heeds only its compiled-in paths. They are padded so that they can be rewritten."""
    if not Path(pg_config("bindir")).with_name("conda-meta").is_dir():
        return
    server = _inside(root, pg_config("bindir")) / "postgres"
    program = server.read_bytes()
    for directory in (pg_config("sharedir"), pg_config("pkglibdir")):
        old, new = bytes(_inside(old_root, directory)), bytes(_inside(root, directory))
        size = max(len(old), len(new)) + 1
        if old.ljust(size, b"\0") not in program:
            raise RuntimeError(f"{server} has no room for the path {new.decode()}")
        program = program.replace(old.ljust(size, b"\0"), new.ljust(size, b"\0"))
    server.write_bytes(program)


def new_root() -> Path:
    """An empty directory that lasts as long as this process."""
    root = Path(tempfile.mkdtemp(prefix="outbox-install-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def add_postgres(root: Path) -> Path:
    """Makes a whole installation of the extension's files below `root`, and returns its programs.

    Install nothing there afterwards: it could follow a link into the real installation.
    """
    programs = _inside(root, pg_config("bindir"))
    programs.mkdir(parents=True, exist_ok=True)
    for name in REAL_PROGRAMS:
        shutil.copy(Path(pg_config("bindir"), name), programs)
    _relocate(root)
    _link_entries(root, f"{pg_config('sharedir')}/extension")
    for option in ("bindir", "pkglibdir", "sharedir"):
        _link_entries(root, pg_config(option))
    for directory, _, _ in os.walk(root):
        Path(directory).chmod(0o755)
    return programs


def _build(*arguments: str) -> subprocess.CompletedProcess[str]:
    build = build_directory()
    build.mkdir(parents=True, exist_ok=True)
    with (build / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _link_sources(build)
        return make(*arguments)


@functools.cache
def bindir() -> Path:
    """The programs of an installation that has the extension, and lasts as long as this process."""
    root = new_root()
    result = _build("install", f"DESTDIR={root}")
    if result.returncode != 0:
        raise RuntimeError(f"the extension does not build:\n{result.stdout}")
    return add_postgres(root)


def root_of(programs: Path) -> Path:
    """The directory that holds the whole of an installation."""
    return programs.parents[len(Path(pg_config("bindir")).parts) - 2]


def copy_installation(root: Path) -> Path:
    """Copies the installation that has the extension to `root`, and returns the copy's programs."""
    original = root_of(bindir())
    shutil.copytree(original, root, symlinks=True, dirs_exist_ok=True)
    _relocate(root, original)
    return _inside(root, pg_config("bindir"))


# The make targets build first, so that a failure shows as the compiler's message and starts no server.
if __name__ == "__main__":
    built = _build()
    sys.stderr.write(built.stdout)
    sys.exit(built.returncode)
