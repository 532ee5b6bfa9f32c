"""The agent outlives what goes wrong around it, and other jobs do not notice."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from ctest_exporter.history.database import FILE_NAME
from tests.support.programs import python
from tests.support.suite import Suite, outcomes, verdicts
from tests.support.tools import MIB, require, require_root, wait_for


def test_kill_9_and_a_restart_lose_nothing_and_double_nothing(start_agent, suite):
    for number in range(20):
        suite.add(f"early{number}", "sh", "-c", f"sleep 0.05; exit {number % 2} # {number}")
    suite.add("unwatched", "sh", "-c", "until [ -e go ]; do sleep 0.02; done")
    suite.add("spanning", "sh", "-c", f"touch spanning; {suite.wait}")
    suite.add("late", "sleep", "0.1")
    first = start_agent()
    running = suite.start()
    before = first.wait_for_runs(suite.project, 20)
    first.process.kill()
    first.process.wait()
    (suite.directory / "go").touch()
    wait_for((suite.directory / "spanning").exists)

    second = start_agent()
    second.wait_until_running(suite.project, {"spanning"})
    suite.open_gate()
    expected = verdicts(running.communicate()[0])
    after = second.wait_for_runs(suite.project, 23)
    assert outcomes(after) == expected
    assert all(run in after for run in before)
    counted = second.scrape().by("test", "ctest_test_runs_total", project=suite.project)
    assert counted == {"spanning": 1, "late": 1}


def test_two_agents_on_one_state_folder(start_agent, suite):
    for number in range(10):
        suite.add(f"t{number}", "sleep", f"0.1{number}")
    agents = [start_agent(), start_agent("--process.mode", "polling")]
    expected = suite.run("-j4")
    for agent in agents:
        agent.wait_for_value("ctest_test_runs_total", 1, project=suite.project, test="t9")
        agent.stop()
    runs = agents[0].runs(suite.project)
    assert outcomes(runs) == expected
    assert {run["coverage"] for run in runs} == {"events"}


def test_events_overflow_in_a_fork_storm(start_agent, suite):
    storm = (
        "import _thread\nwait('go')\n"
        "for _ in range(25000):\n"
        "  done = _thread.allocate_lock(); done.acquire()\n"
        "  _thread.start_new_thread(done.release, ()); done.acquire()"
    )
    suite.add("storm", *python(storm))
    suite.add("during", "sh", "-c", "exit 1", DEPENDS="storm")
    suite.add("after", "sh", "-c", f"touch after; {suite.wait}", DEPENDS="during")
    agent = start_agent()
    running = suite.start()
    agent.wait_until_running(suite.project, {"storm"})
    agent.process.send_signal(signal.SIGSTOP)
    try:
        (suite.directory / "go").touch()
        wait_for((suite.directory / "after").exists, timeout=120)
    finally:
        agent.process.send_signal(signal.SIGCONT)

    wait_for(lambda: agent.running(suite.project) == {"after"})
    assert agent.scrape().value("ctest_exporter_event_overflows_total") >= 1
    suite.open_gate()
    expected = verdicts(running.communicate()[0])
    assert outcomes(agent.wait_for_runs(suite.project, 3)) == expected


@pytest.mark.parametrize("mode", ["events", "polling"])
def test_a_reused_pid_is_not_the_test(start_agent, suite, mode):
    require_root()
    script = "sleep 0.3 & echo $! > child; wait; touch ended; " + suite.wait
    suite.add("test", "sh", "-c", script)
    agent = start_agent("--process.mode", mode)
    running = suite.start()
    wait_for((suite.directory / "ended").exists)
    pid = int((suite.directory / "child").read_text())

    def take_the_pid():
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
        code = f"kept = take(200); touch('{suite.directory}/taken'); wait('{suite.gate}')"
        process = subprocess.Popen(python(code))
        if process.pid == pid:
            return process
        process.kill()
        process.wait()
        return None

    stranger = wait_for(take_the_pid)
    wait_for((suite.directory / "taken").exists)
    taken = time.time()
    wait_for(lambda: agent.scrape().value("ctest_exporter_last_sample_timestamp_seconds") > taken)
    suite.open_gate()
    running.communicate()
    stranger.wait()
    assert agent.wait_for_runs(suite.project, 1)[0]["memory_peak_bytes"] < 50 * MIB


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
def test_ctest_is_killed(start_agent, suite, death):
    suite.add("finished", "sleep", "0.1").add("cut_off", "sh", "-c", f"touch began; {suite.wait}")
    agent = start_agent()
    running = suite.start()
    wait_for((suite.directory / "began").exists)
    wait_for(lambda: agent.running(suite.project) == {"cut_off"})
    running.send_signal(death)
    running.wait()

    runs = agent.wait_for_runs(suite.project, 2)
    assert outcomes(runs) == [("cut_off", "unknown"), ("finished", "passed")]
    assert agent.running(suite.project) == set()
    wait_for(lambda: agent.scrape().value("ctest_test_leaked_processes", project=suite.project))
    descriptors = Path(f"/proc/{agent.process.pid}/fd")
    assert not any(str(suite.directory) in os.path.realpath(fd) for fd in descriptors.iterdir())


def test_more_processes_than_descriptors(start_agent, suite):
    suite.add("crowd", "sh", "-c", "for n in $(seq 200); do sleep 1 & done; wait")
    few = [require("prlimit"), "--nofile=128:128"]
    agent = start_agent("--process.mode", "polling", prefix=few)
    suite.run()
    [run] = agent.wait_for_runs(suite.project, 1)
    assert (run["outcome"], run["processes_peak"] > 100) == ("passed", True)


def test_the_build_tree_is_deleted_mid_run(start_agent, suite):
    suite.add("running", "sh", "-c", suite.wait)
    suite.add("next", "sleep", "0.1", WORKING_DIRECTORY="/")
    agent = start_agent()
    running = suite.start()
    agent.wait_until_running(suite.project, {"running"})
    shutil.rmtree(suite.directory)
    suite.open_gate()
    expected = verdicts(running.communicate()[0])

    assert ("running", "passed") in expected
    assert outcomes(agent.wait_for_runs(suite.project, len(expected))) == expected


def test_a_gigabyte_of_output(start_agent, suite, tmp_path):
    # Through the inherited log, since ctest itself would take minutes to copy that much.
    flood = "yes 'a line of output at some time' | head -c 1G >&3; exit 1"
    suite.add("flood", "sh", "-c", flood).add("next", "sleep", "0.1")
    other = Suite(tmp_path / "other").add("bystander", "sleep", "0.3")
    agent = start_agent()
    running = suite.start()
    other.run()
    assert outcomes(agent.wait_for_runs(other.project, 1)) == [("bystander", "passed")]
    expected = verdicts(running.communicate()[0])
    shutil.rmtree(suite.directory / "Testing")

    assert outcomes(agent.wait_for_runs(suite.project, 2)) == expected
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 200 * MIB


def test_a_bad_tree_is_refused_and_its_tests_are_named_by_the_log(start_agent, suite, tmp_path):
    suite.add("in_bad_tree", "sh", "-c", suite.wait)
    running = suite.start()
    while "Start" not in running.stdout.readline():
        pass
    suite.test_file.unlink()
    os.mkfifo(suite.test_file)
    other = Suite(tmp_path / "other").add("bystander", "sh", "-c", suite.wait)
    agent = start_agent()
    beside = other.start()

    agent.wait_until_running(other.project, {"bystander"})
    agent.wait_for_value("ctest_exporter_source_up", 0, source="test_files")
    suite.open_gate()
    running.communicate()
    beside.communicate()
    assert outcomes(agent.wait_for_runs(suite.project, 1)) == [("in_bad_tree", "passed")]


def test_metrics_go_on_with_a_corrupt_store(start_agent, suite, tmp_path):
    content = b"not a database" * 500
    store = tmp_path / "state" / FILE_NAME
    store.parent.mkdir()
    store.write_bytes(content)
    agent = start_agent()
    suite.add("t", "sleep", "0.1").run()

    agent.wait_for_value("ctest_test_runs_total", 1, project=suite.project)
    assert agent.scrape().value("ctest_exporter_source_up", source="history") == 0
    agent.stop()
    assert store.read_bytes() == content


def test_sigterm_ends_it_cleanly_in_the_middle_of_a_suite(start_agent, suite):
    suite.add("done", "sleep", "0.1").add("running", "sh", "-c", f"touch began; {suite.wait}")
    agent = start_agent()
    running = suite.start()
    agent.wait_for_value("ctest_test_runs_total", 1, project=suite.project)
    agent.process.terminate()
    assert agent.process.wait(2) == 0
    suite.open_gate()
    assert running.wait() == 0
    assert outcomes(agent.runs(suite.project)) == [("done", "passed")]


def test_it_never_opens_smaps_and_leaves_the_build_tree_alone(start_agent, suite, tmp_path):
    trace = tmp_path / "trace"
    strace = [require("strace"), "-D", "-f", "-qq", "-e", "trace=%file", "-o", trace]
    suite.add("t", "sleep", "2.5")
    agent = start_agent(prefix=strace)
    suite.run()
    agent.wait_for_runs(suite.project, 1)
    agent.stop()

    calls = trace.read_text().splitlines()
    assert any("/statm" in call for call in calls)
    assert not [call for call in calls if re.search(r'open.*/smaps(_rollup)?"', call)]
    in_tree = [call for call in calls if str(suite.directory) in call]
    assert in_tree
    assert not [
        c for c in in_tree if any(w in c for w in ("exec", "O_WRONLY", "O_RDWR", "O_CREAT"))
    ]
