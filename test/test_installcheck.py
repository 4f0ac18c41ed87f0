"""Runs `make installcheck` with and without preloading, and reports each file as a test."""

import pytest

from harness import install
from harness.postgres import HOST, SUPERUSER, Cluster

TESTS = install.CHECKOUT / "test"
NAMES = sorted(path.stem for pattern in ("sql/*.sql", "specs/*.spec") for path in TESTS.glob(pattern))


@pytest.fixture(scope="module", params=["preloaded", "not_preloaded"])
def results(request):
    output = install.build_directory() / request.param
    for stale in output.glob("results/*"):
        stale.unlink()
    with Cluster(preload=request.param == "preloaded") as server:
        address = {"PGHOST": HOST, "PGPORT": str(server.port), "PGUSER": SUPERUSER}
        # One at a time, since make would stop at the first suite that fails.
        for other_suite in ("ISOLATION", "REGRESS"):
            run = install.make(
                "installcheck", f"{other_suite}=", f"REGRESS_OUTPUT={output}", environment=address
            )
            print(run.stdout)
        yield output / "results"


@pytest.mark.parametrize("name", NAMES)
def test_output_is_as_expected(results, name):
    assert (results / f"{name}.out").read_text() == (TESTS / "expected" / f"{name}.out").read_text()
