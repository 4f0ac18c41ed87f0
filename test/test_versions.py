"""A run tests the PostgreSQL and the librdkafka that it claims to; see scripts/with-postgres."""

import ctypes
import os
from pathlib import Path

from harness import install
from harness.properties_file import PropertiesFile


def test_the_server_is_of_the_expected_major(db):
    expected = os.environ.get("EXPECTED_POSTGRES") or install.pg_config("version").split()[1].split(".")[0]
    assert db.connect().info.server_version // 10000 == int(expected)


def test_the_relay_runs_this_build_with_the_expected_librdkafka(db):
    expected = os.environ.get("EXPECTED_LIBRDKAFKA") or systems_librdkafka()
    assert PropertiesFile(db).librdkafka_version() == expected

    [library] = {line.split()[-1] for line in mapped_files(db) if line.endswith("/outbox.so")}
    assert Path(library).read_bytes() == (install.build_directory() / "outbox.so").read_bytes()


def mapped_files(db):
    return db.value("SELECT pg_read_file('/proc/self/maps')").splitlines()


def systems_librdkafka():
    version = ctypes.CDLL("librdkafka.so.1").rd_kafka_version()
    return ".".join(str(part) for part in version.to_bytes(4, "big")[:3])
