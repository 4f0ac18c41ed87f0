"""A pytest plugin that runs the tests' servers under AddressSanitizer and UBSan; see scripts/sanitize.

Only the extension is instrumented. An overrun that stays inside one of palloc's blocks goes unseen.
"""

import functools
import os
import subprocess
from pathlib import Path

from harness import install

FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1"
# The runtime has to be loaded first, and into the server alone. Server processes free nothing at exit.
WRAPPER = """#!/bin/sh
export LD_PRELOAD="{runtime} {starter} $LD_PRELOAD"
export ASAN_OPTIONS=detect_leaks=0:abort_on_error=1:log_path={reports}/report
export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1:log_path={reports}/report
exec "$0.real" "$@"
"""


def _build_starter(directory: Path) -> Path:
    """An empty library that starts the runtime. Started from p11-kit's constructor, it hangs setlocale()."""
    library = directory / "start_sanitizers.so"
    command = ["gcc", "-xc", "-", "-shared", "-fsanitize=address", "-Wl,-z,initfirst", "-o", str(library)]
    subprocess.run(command, input=b"", check=True)
    return library


def pytest_configure() -> None:
    build = install.build_directory()
    install.build_directory = lambda: build.with_name(f"{build.name}-sanitized")
    install.make = functools.partial(install.make, f"COPT={FLAGS}")

    server = install.bindir() / "postgres"
    runtime = " ".join(
        subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()
        for library in ("libasan.so", "libubsan.so")
    )
    server.rename(server.with_suffix(".real"))
    starter, reports = _build_starter(server.parent), os.environ["SANITIZER_REPORTS"]
    server.write_text(WRAPPER.format(runtime=runtime, starter=starter, reports=reports))
    server.chmod(0o755)
