import socket
import subprocess

import pytest

from tests.support.gpu import SimulatedGpus
from tests.support.host import as_nobody
from tests.support.tools import EXPORTER, GIB, exporter, require, require_root


def refusal(tmp_path, *flags, **options):
    result = exporter("serve", "--state-dir", tmp_path, *flags, check=False, timeout=60, **options)
    assert result.returncode != 0
    [line] = result.stderr.splitlines()
    return line


def test_a_busy_port_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal(tmp_path, "--web.listen-address", address)
    assert address in line
    assert "in use" in line


@pytest.mark.parametrize(
    "flags",
    [["--no-such-flag"], ["--gpu.interval", "fast"], ["--metrics.max-tests", "0"]],
    ids=lambda flags: flags[0],
)
def test_a_bad_flag_gets_one_line(tmp_path, flags):
    assert flags[0] in refusal(tmp_path, *flags)


def test_flags_come_from_the_environment(start_agent, tmp_path):
    assert "'soon'" in refusal(tmp_path, env={"CTEST_EXPORTER_METRICS_PEAK_WINDOW": "soon"})
    agent = start_agent(env={"CTEST_EXPORTER_PROCESS_MODE": "polling"})
    assert agent.scrape().value("ctest_exporter_info", mode="polling") == 1
    assert agent.get("/healthz").strip() == "ok"


def test_doctor_as_root(tmp_path):
    require_root()
    gpus = SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB])
    report = exporter("doctor", "--state-dir", tmp_path / "state", env=gpus.env).stdout
    assert "Mode: events" in report
    assert "80.0 GiB" in report
    assert "limited" not in report
    assert not (tmp_path / "state").exists()


def doctor_under(prefix):
    command = [*prefix, *EXPORTER, "doctor", "--state-dir", "/no/such/folder"]
    output = subprocess.run(command, capture_output=True, text=True, check=True, cwd="/").stdout
    return " ".join(output.split())


def test_doctor_as_an_ordinary_user():
    report = doctor_under(as_nobody())
    for expected in ("Mode: polling", "CAP_NET_ADMIN", "only this user's", "cannot write to /"):
        assert expected in report


def test_doctor_notices_that_a_pid_namespace_gets_no_events():
    require_root()
    report = doctor_under([require("unshare"), "--pid", "--fork", "--mount-proc"])
    assert "Mode: polling" in report
    assert "only those in this PID namespace" in report
