import json
import signal
import subprocess

import pytest

from tests.support.gpu import CONTEXT_BYTES, SimulatedGpus
from tests.support.host import as_nobody, give_to_nobody
from tests.support.suite import Suite, outcomes, verdicts
from tests.support.tools import EXPORTER, GIB, MIB, cmake_tool, exporter, wait_for


@pytest.fixture
def start_profile(suite, tmp_path):
    def start(*arguments, prefix=(), env=None):
        folders = ["--out", tmp_path / "out", "--state-dir", tmp_path / "state"]
        profile = [*prefix, *EXPORTER, "profile", *folders, "--"]
        return suite.start(*arguments, prefix=profile, env=env)

    return start


def test_one_parallel_run_as_an_ordinary_user(start_profile, suite, tmp_path):
    gpus = SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB, 80 * GIB])
    suite.add("small", *gpus.workload(mib=100, seconds=0.5))
    suite.add("large", *gpus.workload(mib=4096, seconds=0.5, device=1, exit_code=1))
    suite.add("no_gpu", "sleep", "0.2")
    give_to_nobody(tmp_path)
    running = start_profile("-j3", prefix=as_nobody(tmp_path), env=gpus.env)
    output = running.communicate()[0]

    assert running.returncode == 8
    assert verdicts(output) == [("large", "failed"), ("no_gpu", "passed"), ("small", "passed")]
    context = CONTEXT_BYTES // MIB
    assert (tmp_path / "out/UT_resource_sort.log").read_text().splitlines() == [
        f"large:{4096 + context}:0:0",
        f"small:{100 + context}:0:0",
        "no_gpu:0:0:0",
    ]
    assert "large" in (tmp_path / "out/report.html").read_text()
    assert output.rindex("large") < output.rindex("small")
    stored = json.loads(exporter("runs", "--json", "--state-dir", tmp_path / "state").stdout)
    assert outcomes(stored) == verdicts(output)


def test_it_neither_doubles_the_daemons_runs_nor_takes_another_jobs(
    start_profile, start_agent, suite, tmp_path
):
    other = Suite(tmp_path / "other").add("theirs", "sleep", "0.2")
    suite.add("ours", "sh", "-c", f"touch began; {suite.wait}")
    agent = start_agent()
    running = start_profile()
    wait_for((suite.directory / "began").exists)
    other.run()
    suite.open_gate()
    running.communicate()
    agent.wait_for_value("ctest_test_runs_total", 1, project=suite.project)
    agent.stop()

    assert outcomes(agent.runs(suite.project)) == [("ours", "passed")]
    assert (tmp_path / "out/while_list.log").read_text() == "ours\n"


def test_a_signal_reaches_ctest_and_comes_back(start_profile, suite, tmp_path):
    suite.add("done", "sleep", "0.1").add("cut_off", "sh", "-c", f"touch began; {suite.wait}")
    running = start_profile()
    wait_for((suite.directory / "began").exists)
    running.terminate()
    assert running.wait(30) == -signal.SIGTERM
    assert "done" in (tmp_path / "out/while_list.log").read_text()


def test_tests_inherit_nothing_from_it(start_profile, suite):
    report = "nice; ulimit -n; ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/$$/status"
    suite.add("t", "sh", "-c", f"({report}) >> seen")
    subprocess.run([cmake_tool("ctest")], cwd=suite.directory, capture_output=True, check=True)
    plain = (suite.directory / "seen").read_text()
    start_profile().communicate()
    assert (suite.directory / "seen").read_text() == plain * 2


def test_a_command_that_does_not_exist(tmp_path):
    folders = ["--out", tmp_path / "out", "--state-dir", tmp_path / "state"]
    result = exporter("profile", *folders, "--", "no-such-ctest", check=False)
    assert result.returncode == 1
    assert result.stderr == "ctest-exporter: cannot run no-such-ctest: No such file or directory\n"
