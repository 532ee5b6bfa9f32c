"""Finds the real programs that tests drive, and runs our own."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
CTEST_VERSIONS = ["3.16", "system", "newest"]
EXPORTER = [sys.executable, "-m", "ctest_exporter"]
MIB = 2**20
GIB = 2**30


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def require_root():
    if os.geteuid() != 0:
        unavailable("this test needs root")


def cmake_tool(name, version="system"):
    """`cmake` or `ctest`, of the system or as scripts/install-test-tools laid it out."""
    if version == "system":
        return require(name)
    path = REPOSITORY / f".tools/cmake-{version}/cmake/data/bin/{name}"
    return str(path) if path.exists() else unavailable(f"cmake {version} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", timeout=30):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.03)
    return value


def exporter(*arguments, check=True, env=None, **options):
    """Runs one ctest-exporter command to its end."""
    result = subprocess.run(
        [*EXPORTER, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
