"""Each way to install gives an extension that publishes. All install below a throw-away root."""

import json
import os
import re
import zipfile

import pytest

from harness import install
from harness.database import Database
from harness.postgres import Cluster
from harness.records import texts
from harness.sources import clone, install_commit, run, snapshot

# Each compiles the whole extension, beside other tests.
pytestmark = pytest.mark.timeout(420)

META = json.loads((install.CHECKOUT / "META.json").read_text())
NAME = f"outbox-{META['version']}"
# This halves the time to compile. The Debian package and the suite's own build are optimized.
UNOPTIMIZED = "-O0"


@pytest.fixture
def assert_publishes(settings, kafka, topic):
    def check(bindir):
        name = topic()
        with Cluster(settings, bindir=bindir) as server:
            server.create_database("shop")
            db = Database(server, "shop")
            db.sql("SELECT outbox.emit(%s, 'installed')", [name])
            db.drain()
            db.close()
        assert texts(kafka.read_all(name)) == ["installed"]

    return check


def make_zip(source):
    run("scripts/package", "zip", cwd=source)
    return source / "dist" / f"{NAME}.zip"


def files(archive):
    with zipfile.ZipFile(archive) as opened:
        return {
            e.filename.removeprefix(f"{NAME}/"): opened.read(e) for e in opened.filelist if not e.is_dir()
        }


@pytest.fixture(scope="module")
def archive():
    return make_zip(clone(snapshot()))


@pytest.fixture
def unpacked(archive, tmp_path):
    run("unzip", archive, cwd=tmp_path)
    return tmp_path / NAME


def test_from_a_git_url(assert_publishes):
    assert_publishes(install_commit(snapshot(), "HEAD", f"COPT={UNOPTIMIZED}"))


def test_from_the_zip_with_pgxnclient(archive, assert_publishes):
    root, pg_config = install.new_root(), f"--pg_config={install.pg_config('bindir')}/pg_config"
    # It insists on a sudo program, although DESTDIR needs no privilege.
    run(
        "pgxn",
        "install",
        "--sudo=env",
        pg_config,
        archive,
        COPT=UNOPTIMIZED,
        DESTDIR=str(root),
        MAKEFLAGS=f"-j{os.cpu_count()}",
    )
    assert_publishes(install.add_postgres(root))


@pytest.mark.skipif(
    not install.pg_config("bindir").startswith("/usr/lib/postgresql/"),
    reason="a Debian package is for Debian's PostgreSQL, which PG_CONFIG does not name",
)
def test_from_the_debian_package(unpacked, assert_publishes):
    run("scripts/package", "deb", cwd=unpacked)
    packages = sorted(unpacked.glob("dist/*.deb"))
    assert run("lintian", "--fail-on=error,warning", *packages) == ""

    major, root = install.pg_config("bindir").split("/")[-2], install.new_root()
    [package] = unpacked.glob(f"dist/postgresql-{major}-outbox_{META['version']}_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").strip().split(", ")
    assert {f"postgresql-{major}", "librdkafka1", "libcurl4"} <= {
        re.sub("(t64)?( .*)?$", "", d) for d in depends
    }
    run("dpkg-deb", "--extract", package, root)
    assert_publishes(install.add_postgres(root))


def test_the_zip_has_the_tracked_files_as_they_are_now(archive):
    source, expected = clone(snapshot()), files(archive)
    assert set(expected) == set(run("git", "ls-files", cwd=source).splitlines())

    (source / "client.properties").write_text("sasl.password=secret")
    (source / "README.md").write_text("edited")
    (source / "CHANGELOG.md").unlink()
    del expected["CHANGELOG.md"]
    assert files(make_zip(source)) == expected | {"README.md": b"edited"}


def test_an_unpacked_zip_packs_again_without_what_was_built(archive, unpacked):
    (unpacked / "outbox.o").touch()
    assert files(make_zip(unpacked)) == files(archive)


def test_a_compiler_without_c23_gets_one_line(unpacked):
    compiler = unpacked / "old-cc"
    compiler.write_text('#!/bin/sh\nexec gcc "$@" -std=gnu17\n')
    compiler.chmod(0o755)
    with pytest.raises(RuntimeError) as failure:
        run("make", "--silent", f"CC={compiler}", cwd=unpacked)
    [line] = str(failure.value).splitlines()[1:]
    assert "outbox is written in C23" in line


def test_a_failed_build_shows_the_compilers_message_and_no_traceback(unpacked):
    (unpacked / ".tools").symlink_to(install.CHECKOUT / ".tools")
    (unpacked / "outbox.c").write_text("#error broken on purpose")
    with pytest.raises(RuntimeError, match=r"outbox\.c:1:2: error: #error broken on purpose") as failure:
        run("make", "demo", cwd=unpacked)
    assert "Traceback" not in str(failure.value)


def test_meta_json_has_what_pgxn_requires(archive):
    assert {"name", "version", "abstract", "maintainer", "license", "provides", "meta-spec"} <= set(META)
    assert re.fullmatch(r"\d+\.\d+\.\d+", META["version"])
    assert {META["provides"]["outbox"][key] for key in ("file", "docfile")} <= set(files(archive))


def test_all_files_name_one_version():
    def first(pattern, file):
        return re.search(pattern, (install.CHECKOUT / file).read_text(), re.MULTILINE)[1]

    assert META["provides"]["outbox"]["version"] == META["version"]
    assert first(r"^outbox \((.*)\)", "debian/changelog") == META["version"]
    assert first(r"^## (\S+)", "CHANGELOG.md") == META["version"]
    assert first(r"^default_version = '(.*)'", "outbox.control") == META["version"].rpartition(".")[0]
