"""Builds that lack one safeguard each, to show that the checker notices."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import install


@dataclass(frozen=True)
class Mutant:
    file: str
    original: str
    replacement: str
    violations: frozenset[str]


MUTANTS = {
    # A crash can bring skipped events back, late.
    "no_slot_check": Mutant(
        "store/tickets.c", "horizon = Min(horizon, floor - 1);", "continue;", frozenset({"loss", "order"})
    ),
    "no_fence": Mutant("bgworker/relay/fence.c", "XLogFlush(required);", "", frozenset({"ghost"})),
}


def build(mutant: Mutant, directory: Path) -> Path:
    """Returns the programs of a copy of the installation that has the mutant's library."""
    root, library = directory / "install", Path(install.pg_config("pkglibdir"), "outbox.so")
    bindir = install.copy_installation(root)
    # With the objects and their dates, so that one file is compiled.
    source = shutil.copytree(install.build_directory(), directory / "source", ignore_dangling_symlinks=True)

    text = (source / mutant.file).read_text()
    if text.count(mutant.original) != 1:
        raise RuntimeError(f"{mutant.file} must have {mutant.original!r} exactly once")
    (source / mutant.file).write_text(text.replace(mutant.original, mutant.replacement))
    result = install.make(f"--directory={source}")
    if result.returncode != 0:
        raise RuntimeError(f"the mutant does not build:\n{result.stdout}")
    shutil.copy(source / library.name, root / library.relative_to("/"))
    return bindir
