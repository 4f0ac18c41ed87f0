"""The demo runs to its end on either kind of broker."""

import os
import re
import socket
import subprocess
import sys

from harness.install import CHECKOUT
from harness.waiting import wait_for


def run_demo(brokers):
    environment = os.environ | {"BROKERS": brokers, "PYTHONPATH": "test"}
    command = [sys.executable, "-m", "demo"]
    return subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, check=False)


def check_story(result):
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert re.findall(r"Kafka \| .* key order-(\d)", result.stdout) == ["1", "3", "4", "5"]
    assert re.search(r"broker_unavailable +2 ", result.stdout)


def test_on_the_mock_broker_it_says_so():
    result = run_demo("")
    check_story(result)
    assert "mock" in result.stdout


def test_on_a_real_broker_it_leaves_no_topic(kafka):
    result = run_demo(kafka.bootstrap)
    check_story(result)
    assert "mock" not in result.stdout
    wait_for(lambda: not any("outbox-demo" in name for name in kafka.admin.list_topics(timeout=10).topics))


def test_a_broker_that_does_not_answer_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = run_demo(address)
    assert result.returncode == 1
    assert result.stderr.startswith(f"demo: no Kafka broker answers at {address}")
