"""Running tests get their own name, or none."""

import json
import subprocess
import sys

import pytest

from tests.support.suite import Suite, outcomes, verdicts
from tests.support.tools import cmake_tool, require, require_root, wait_for

MODES = ["events", "polling"]
HOLD = """
#include <unistd.h>
int main(int argc, char **argv) { while (access(argv[1], F_OK)) usleep(20000); }
"""


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    """A binary that runs until the file that it is given exists."""
    path = tmp_path_factory.mktemp("hold") / "hold"
    subprocess.run([require("cc"), "-xc", "-", "-o", path], input=HOLD, text=True, check=True)
    return path


def add_wrapped_tests(suite, hold):
    """Most of these end up with a command line that another of them declares."""
    gate = suite.gate
    python = f"import os, time\nwhile not os.path.exists('{gate}'): time.sleep(0.05)\n"
    (suite.directory / "elsewhere").mkdir()
    tests = {
        "plain": ([hold, gate], {}),
        "other_directory": ([hold, gate], {"WORKING_DIRECTORY": suite.directory / "elsewhere"}),
        "environment_one": ([hold, gate], {"ENVIRONMENT": "SHARD=1"}),
        "environment_two": ([hold, gate], {"ENVIRONMENT": "SHARD=2;OTHER=a\\;b"}),
        "cmake_env": ([cmake_tool("cmake"), "-E", "env", "SHARD=3", hold, gate], {}),
        "env": (["env", "SHARD=4", hold, gate], {}),
        "sh_exec": (["sh", "-c", f"cd /; exec {hold} {gate} 'a b' 2>&1"], {}),
        "nice": (["nice", "-n", "1", hold, gate, "niced"], {}),
        "launcher": ([suite.script("launch", '#!/bin/sh\nexec "$@"\n'), hold, gate, "x"], {}),
        "wrapper": ([suite.script("wrap", f'#!/bin/sh\nexec {hold} {gate} w "$@"\n'), "1"], {}),
        "shell_and_wrapper": (["sh", suite.directory / "wrap", "2"], {}),
        "shebang": ([suite.script("a.sh", f"#!/bin/sh\n{suite.wait}\n"), "arg"], {}),
        "env_shebang": ([suite.script("b.sh", f"#!/usr/bin/env bash\n{suite.wait}\n")], {}),
        "python": ([sys.executable, "-c", python, "", "semi;colon"], {}),
        'Suite/Case.x<int>(1) [gpu] "q" \\ é': ([hold, gate, "odd"], {}),
    }
    for name, (command, properties) in tests.items():
        suite.add(name, *command, **properties)
    return set(tests)


@pytest.mark.parametrize("mode", MODES)
def test_wrappers_do_not_confuse_it(start_agent, suite, hold, ctest, mode):
    names = add_wrapped_tests(suite, hold)
    agent = start_agent("--process.mode", mode)
    running = suite.start("-j20", ctest=ctest)
    agent.wait_until_running(suite.project, names)
    suite.open_gate()

    expected = verdicts(running.communicate()[0])
    assert outcomes(agent.wait_for_runs(suite.project, len(names))) == expected


def test_a_ctest_that_was_running_before_the_agent(start_agent, suite, hold):
    suite.add("done_already", "false", COST=9)
    names = add_wrapped_tests(suite, hold)
    running = suite.start("-j20")
    while "done_already ." not in running.stdout.readline():
        pass
    agent = start_agent()
    agent.wait_until_running(suite.project, names)
    suite.open_gate()
    running.communicate()

    runs = agent.runs_by_test(suite.project, len(names) + 1)
    assert (runs["done_already"]["outcome"], runs["done_already"]["coverage"]) == ("failed", "log")
    assert {runs[name]["outcome"] for name in names} == {"passed"}


def test_identical_tests_are_unattributed_until_logged(start_agent, suite, hold):
    suite.add("twin_a", hold, suite.gate).add("twin_b", hold, suite.gate)
    suite.add("single", hold, suite.gate, "x")
    agent = start_agent()
    running = suite.start("-j3")
    agent.wait_until_running(suite.project, {"single"})
    assert agent.scrape().value("ctest_unattributed_tests") >= 2
    suite.open_gate()
    running.communicate()

    runs = agent.runs_by_test(suite.project, 3)
    assert {name: run["coverage"] for name, run in runs.items()} == dict.fromkeys(
        ["twin_a", "twin_b", "single"], "events"
    )


def test_several_ctests_in_one_folder(start_agent, suite, hold, ctest):
    for name in ("a", "b", "c"):
        suite.add(name, hold, suite.gate)  # only each ctest's filter tells them apart
    agent = start_agent()
    runners = [suite.start("-R", f"^{name}$", ctest=ctest) for name in "abc"]
    agent.wait_until_running(suite.project, {"a", "b", "c"})
    suite.run("-N", ctest=ctest)  # unlinks the others' logs
    suite.open_gate()
    for runner in runners:
        runner.communicate()

    runs = agent.wait_for_runs(suite.project, 3)
    assert outcomes(runs) == [("a", "passed"), ("b", "passed"), ("c", "passed")]
    assert {overlap["test"] for overlap in runs[0]["overlaps"]} >= {"a", "b", "c"} - {
        runs[0]["test"]
    }


def test_two_ctests_that_share_one_log(start_agent, suite):
    for name, code in (("a", 0), ("b", 1), ("c", 0), ("d", 2)):
        suite.add(name, "sh", "-c", f"{suite.wait}; sleep 0.1; exit {code} # {name}")
    # By chance, both unlink the log before either opens it. Here neither can unlink it.
    log = suite.directory / "Testing/Temporary/LastTest.log.tmp"
    log.parent.mkdir(parents=True)
    log.touch()
    require_root()
    pin = f'mount --bind {log} {log} && exec "$@"'
    pinned = [require("unshare"), "--mount", "sh", "-c", pin, "sh"]
    old = cmake_tool("ctest", "3.18")
    agent = start_agent()
    runners = [suite.start("-R", names, ctest=old, prefix=pinned) for names in ("a|b", "c|d")]
    agent.wait_until_running(suite.project, {"a", "c"})
    suite.open_gate()

    expected = sorted(pair for runner in runners for pair in verdicts(runner.communicate()[0]))
    assert log.read_text().count(" Testing: ") < len(expected) == 4
    assert outcomes(agent.wait_for_runs(suite.project, 4)) == expected


def test_a_nested_ctest_is_part_of_its_test(start_agent, suite, hold, tmp_path):
    inner = Suite(tmp_path / "inner").add("inner", "sh", "-c", f"touch began; {suite.wait}")
    suite.add("outer", cmake_tool("ctest"), WORKING_DIRECTORY=inner.directory)
    agent = start_agent()
    running = suite.start()
    wait_for((inner.directory / "began").exists)
    agent.wait_until_running(suite.project, {"outer"})
    suite.open_gate()
    running.communicate()

    assert outcomes(agent.wait_for_runs(suite.project, 1)) == [("outer", "passed")]
    assert agent.runs(inner.project) == []


def test_every_way_of_starting_ctest(start_agent, suite, hold, tmp_path):
    source, build = tmp_path / "source", tmp_path / "multi"
    (source / "sub").mkdir(parents=True)
    (source / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject({suite.project} NONE)\n"
        "include(CTest)\nadd_subdirectory(sub)\n"
    )
    (source / "sub/CMakeLists.txt").write_text(
        f"add_test(NAME debug COMMAND {hold} {suite.gate} CONFIGURATIONS Debug)\n"
        f"add_test(NAME release COMMAND {hold} {suite.gate} CONFIGURATIONS Release)\n"
        f"add_test(NAME always COMMAND {hold} {suite.gate} $<CONFIG>)\n"
    )
    presets = {
        "version": 3,
        "configurePresets": [
            {"name": "c", "generator": "Ninja Multi-Config", "binaryDir": str(build)}
        ],
        "testPresets": [{"name": "t", "configurePreset": "c", "configuration": "Release"}],
    }
    (source / "CMakePresets.json").write_text(json.dumps(presets))
    (source / "dashboard.cmake").write_text(
        f'set(CTEST_SOURCE_DIRECTORY "{source}")\nset(CTEST_BINARY_DIRECTORY "{build}")\n'
        "ctest_start(Experimental)\nexecute_process(COMMAND true)\nctest_test(PARALLEL_LEVEL 2)\n"
    )
    cmake, ctest = cmake_tool("cmake", "newest"), cmake_tool("ctest", "newest")
    require("ninja")
    subprocess.run([cmake, "--preset", "c"], cwd=source, check=True, capture_output=True)
    make = [cmake, "-S", source, "-B", tmp_path / "make", "-G", "Unix Makefiles"]
    subprocess.run(make, check=True, capture_output=True)

    agent = start_agent()
    expected = []
    for command, names in [
        ([ctest, "--preset", "t", "-j2"], {"release", "always"}),
        ([ctest, "--test-dir", build, "-C", "Debug", "-j2"], {"debug", "always"}),
        ([ctest, "--test-dir", build / "sub", "-C", "Debug", "-j2"], {"debug", "always"}),
        ([ctest, "--test-dir", build, "-C", "Debug", "-T", "Test", "-j2"], {"debug", "always"}),
        ([ctest, "-S", "dashboard.cmake", "-C", "Release"], {"release", "always"}),
        (["make", "-C", tmp_path / "make", "test", "ARGS="], {"always"}),
    ]:
        suite.gate.unlink(missing_ok=True)
        running = subprocess.Popen(command, cwd=source, stdout=subprocess.DEVNULL)
        agent.wait_until_running(suite.project, names)
        suite.open_gate()
        running.wait()
        expected += [(name, "passed") for name in names]
        assert outcomes(agent.wait_for_runs(suite.project, len(expected))) == sorted(expected)


def test_a_name_that_is_huge_or_not_utf8_spoils_nothing(start_agent, suite):
    suite.add("job-\udce6\udcad", "sleep", "0.1").add("two\nlines", "sleep", "0.11")
    suite.add("x" * 100_000 + "1", "sleep", "0.12").add("x" * 100_000 + "2", "sleep", "0.13")
    agent = start_agent()
    suite.run("-j4")

    names = set(agent.runs_by_test(suite.project, 4))
    assert {"job-\\xe6\\xad", "two\nlines"} < names
    assert sorted(map(len, names))[-2:] == [1024, 1024]
    assert set(agent.scrape().by("test", "ctest_test_running", project=suite.project)) == names
