"""`plan`, with real ctest on two simulated cards."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.sources.testfiles.oracle import load, write_tree
from tests.support.gpu import SimulatedGpus
from tests.support.plans import PlanFolder, peaks
from tests.support.suite import Suite
from tests.support.tools import GIB, cmake_tool, exporter, require_root

# Leaves its arguments, folder and environment in a file named by its first argument.
RECORDER = """#!/bin/bash -p
{ printf '%s\\0' "$PWD" "$@"; } > "$RECORDS/$1.arguments"
cat /proc/$$/environ > "$RECORDS/$1.environment"
"""


@pytest.fixture(params=["3.18", "newest"])
def ctest(request):
    return cmake_tool("ctest", request.param)


@pytest.fixture
def gpus(tmp_path):
    return SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB, 80 * GIB])


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path / "build")


@pytest.fixture
def plan(tmp_path, suite, gpus):
    return PlanFolder(tmp_path, suite, gpus.env | {"RECORDS": str(tmp_path)})


@pytest.fixture
def recorder(tmp_path):
    path = write_tree(tmp_path, {"bin/recorder": RECORDER}) / "bin/recorder"
    path.chmod(0o755)
    return path


def environment(tmp_path, record):
    entries = (tmp_path / f"{record}.environment").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def cards_of(tmp_path, record):
    return environment(tmp_path, record).get("CUDA_VISIBLE_DEVICES")


def exclusive(folder):
    """A command that fails if another like it is running."""
    return "sh", "-c", f"mkdir {folder}/busy && sleep 0.1 && rmdir {folder}/busy"


def all_passed(verdicts, count):
    return [outcome for _, outcome in verdicts] == ["passed"] * count


def test_a_suite_that_overruns_its_cards_passes_under_its_plan(
    ctest, gpus, suite, plan, start_agent
):
    sizes = {f"t{number}": (size,) for number, size in enumerate([45, 45, 40, 30, 30, 20, 8, 1])}
    sizes["pair"] = (10, 10)
    for name, gib in sizes.items():
        command = gpus.workload(mib=gib[0] * 1024, cards=len(gib), seconds=0.4)
        suite.add(name, *command, "--name", name)
    agent = start_agent(env=gpus.env)
    assert all_passed(suite.run(ctest=ctest, env=gpus.env), 9)
    measured = {run["id"] for run in agent.wait_for_runs(suite.project, 9)}

    assert "Run alone" not in plan.make("-j16").stdout
    assert all_passed(plan.run("-j16", ctest=ctest), 9), plan.output
    runs = [run for run in agent.wait_for_runs(suite.project, 18) if run["id"] not in measured]
    used = {run["test"]: {card["index"] for card in run["gpus"]} for run in runs}
    assert used.pop("pair") == {0, 1}
    assert used.keys() == sizes.keys() - {"pair"}
    assert {tuple(cards) for cards in used.values()} == {(0,), (1,)}

    unplanned = suite.start("-j16", "--output-on-failure", ctest=ctest, env=gpus.env)
    assert "out of memory" in unplanned.communicate()[0]


def test_verdicts_are_as_without_the_plan(ctest, suite, plan):
    files = {"here": "exit 0", "Debug/built": "#!/bin/sh", "deleted": "", "plain": "", "sub/x": ""}
    write_tree(suite.directory, files)
    for name in files.keys() - {"plain"}:
        (suite.directory / name).chmod(0o755)
    suite.add("fails", "false").add("should fail", "false", WILL_FAIL="ON")
    suite.add("crashes", "sh", "-c", "kill -SEGV $$", WILL_FAIL="ON")
    suite.add("skips", "sh", "-c", "exit 77", SKIP_RETURN_CODE=77)
    suite.add("times out", "sleep", "30", TIMEOUT=0.3).add("disabled", "true", DISABLED="ON")
    suite.add("silent", "true", FAIL_REGULAR_EXPRESSION=".")
    suite.add("missing", "/no/such/program", WILL_FAIL="ON").add("missing bare", "no-such-program")
    suite.add("deleted", suite.directory / "deleted").add("not executable", "./plain")
    suite.add("unavailable", "NOT_AVAILABLE").add("own PATH", "true", ENVIRONMENT="PATH=/nowhere")
    suite.add("in its folder", "here").add("in a configuration", "built").add("relative", "sub/x")
    suite.add("relative folder", "/bin/ls", "x", WORKING_DIRECTORY="sub")
    suite.add("setup", "false", FIXTURES_SETUP="f").add("user", "true", FIXTURES_REQUIRED="f")
    suite.add("twin", "true").add("twin", "false").add("ignored", "false")
    write_tree(suite.directory, {"CTestCustom.cmake": "set(CTEST_CUSTOM_TESTS_IGNORE ignored)"})
    plan.know({test.name.decode(): peaks(1) for test in load(suite.directory).tests})
    plan.make()
    (suite.directory / "deleted").unlink()

    expected = suite.run("-j8", ctest=ctest)
    assert len(expected) == 21
    assert plan.run("-j8", ctest=ctest) == expected, plan.output


def test_names_arguments_and_environment_are_untouched(
    ctest, tmp_path, gpus, suite, plan, recorder
):
    names = ["a;b", "x[1", 'q"\\', "${v} @v@ #", "é <T>(1)", "OFF", "a]=]", "t\tab"]
    arguments = [
        "",
        "a;b",
        "[",
        "\\",
        "${v}",
        "$(x) `x`",
        "two\nlines",
        "*",
        "'\"",
        "trailing\\",
        "",
    ]
    for number, name in enumerate(names):
        odd = "my.name=1" if number % 2 else "plain=1"
        suite.add(name, recorder, number, *arguments, ENVIRONMENT=f"A=x\\;y $z;{odd}")
    suite.add("labelled", "true", LABELS="quick")
    plan.know({name: peaks(1) for name in names})
    assert plan.make().stdout.count("Run alone") == 1

    def observe():
        for number in range(len(names)):
            variables = environment(tmp_path, number)
            for key in ("PWD", "OLDPWD", "SHLVL", "_"):
                variables.pop(key, None)
            yield (tmp_path / f"{number}.arguments").read_bytes(), variables

    verdicts = suite.run(ctest=ctest, env=plan.env)
    before = list(observe())
    assert plan.run("-j4", ctest=ctest) == verdicts
    after = list(observe())
    assert {variables.pop("CUDA_VISIBLE_DEVICES") for _, variables in after} == set(gpus.uuids)
    assert after == before
    assert plan.run("-R", "^x", ctest=ctest) == [("x[1", "passed")]
    assert plan.run("-L", "quick", ctest=ctest) == [("labelled", "passed")]

    original, planned = load(suite.directory), load(plan.directory)
    assert (planned.project, planned.problems) == (suite.project, ())
    for old, new in zip(original.tests, planned.tests, strict=True):
        assert (new.name, new.command[-len(old.command) :]) == (old.name, old.command)


def test_what_is_unknown_or_too_large_runs_alone(ctest, tmp_path, suite, plan):
    for name in ("unmeasured", "huge", "ram", "asked", "small"):
        suite.add(name, *exclusive(tmp_path))
    suite.add("own card", *exclusive(tmp_path), ENVIRONMENT="CUDA_VISIBLE_DEVICES=1")
    plan.know({name: peaks(1) for name in ("asked", "small", "own card")})
    plan.know({"huge": peaks(78), "ram": peaks(memory_bytes=2**50)})
    summary = plan.make("--alone", "^ask").stdout
    assert "never measured (1):\n  unmeasured\n" in summary
    assert "too large for the margin (2):\n  huge\n  ram\n" in summary
    assert "choosing their own cards (1):\n  own card\n" in summary
    suite.add("added; later", *exclusive(tmp_path), RUN_SERIAL="OFF")
    assert all_passed(plan.run("-j8", ctest=ctest), 7), plan.output


def test_tests_that_only_ctest_discovers_run_alone(tmp_path, suite, plan):
    suite.add("known", *exclusive(tmp_path))
    plan.know({"known": peaks(1)})
    script = "if [ $0 = list ]; then echo a; echo b; else " + exclusive(tmp_path)[2] + "; fi"
    with suite.test_file.open("a") as file:
        file.write(f"discover_tests(COMMAND /bin/sh -c [[{script}]] DISCOVERY_ARGS list ")
        file.write(
            'DISCOVERY_MATCH "^(.)$" TEST_NAME [[\\1]] TEST_ARGS run TEST_PROPERTIES LABELS d)'
        )
    assert "Tests that were not read will run alone" in plan.make().stdout
    newest = cmake_tool("ctest", "newest")
    assert all_passed(plan.run("-j8", ctest=newest), 3), plan.output
    assert all_passed(plan.run("-L", "d", ctest=newest), 2)


def test_a_tree_that_is_read_in_part_reads_the_same_through_its_plan(suite, plan):
    suite.test_file.write_text('include(Unknown OPTIONAL)\nadd_test("$ENV{USER}x" true)\n')
    suite.add("a", "/bin/true").add("b", "/bin/true", "b")
    plan.know({"a": peaks(1)})
    plan.make()
    assert [test.name for test in load(plan.directory).tests] == [b"a", b"b"]
    assert all_passed(plan.run(), 3)


def test_tests_on_one_port_share_a_lock(ctest, tmp_path, suite, plan):
    for name in "abc":
        suite.add(name, *exclusive(tmp_path))
    plan.know({name: peaks(ports=(29500,)) for name in "abc"})
    assert "the lock plan_port_29500" in plan.make("-j8").stdout
    assert all_passed(plan.run("-j8", ctest=ctest), 3), plan.output


def test_the_cards_that_the_job_was_given(ctest, tmp_path, gpus, suite, plan, recorder):
    for name in "ab":
        suite.add(name, "sh", "-c", f"{recorder} {name} && {exclusive(tmp_path)[2]}")
    plan.know({"a": peaks(50), "b": peaks(50)})
    plan.make(env={"CUDA_VISIBLE_DEVICES": "1"})
    assert all_passed(plan.run("-j8", ctest=ctest), 2), plan.output
    assert cards_of(tmp_path, "a") == cards_of(tmp_path, "b") == "1"

    plan.make()
    assert all_passed(plan.run("-j8", ctest=ctest, env={"CUDA_VISIBLE_DEVICES": "0"}), 2)
    assert cards_of(tmp_path, "a") == cards_of(tmp_path, "b") == "0"
    assert "not what this plan was made for" in plan.output


def test_memory_in_use_sends_large_tests_to_the_other_card(tmp_path, gpus, suite, plan, recorder):
    gpus.hold_unowned(0, 60 * GIB)
    suite.add("large", recorder, "large").add("huge", recorder, "huge")
    plan.know({"large": peaks(30), "huge": peaks(78)})
    assert "60.0 GiB of GPU 0 is in use now" in plan.make("--cards-by", "index").stdout
    assert all_passed(plan.run("-j8"), 2)
    assert cards_of(tmp_path, "large") == cards_of(tmp_path, "huge") == "1"
    assert environment(tmp_path, "huge")["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"


def test_a_projects_own_resources(ctest, tmp_path, suite, plan, recorder):
    for name in "ab":
        command = f"{recorder} {name} && {exclusive(tmp_path)[2]}"
        suite.add(name, "sh", "-c", command, RESOURCE_GROUPS="licences:1")
    plan.know({"a": peaks(1), "b": peaks(1)})

    def groups():
        return {k: v for k, v in environment(tmp_path, "a").items() if "CTEST_RESOURCE" in k}

    assert "take effect only if" in plan.make().stdout
    assert all_passed(plan.run(ctest=ctest), 2), plan.output
    assert groups() == {}

    spec = {"version": {"major": 1, "minor": 0}, "local": [{"licences": [{"id": "one"}]}]}
    (suite.directory / "spec.json").write_text(json.dumps(spec))
    with suite.test_file.open("a") as file:
        file.write("set(CTEST_RESOURCE_SPEC_FILE spec.json)\n")
    suite.run(ctest=ctest, env=plan.env)
    expected = groups()
    assert "the resource licences" in plan.make("-j8").stdout
    assert all_passed(plan.run("-j8", ctest=ctest), 2), plan.output
    assert groups() == expected != {}


def test_the_properties_can_be_committed(ctest, tmp_path, suite, plan):
    top = f"cmake_minimum_required(VERSION 3.18)\nproject({suite.project} NONE)\nenable_testing()\n"
    files = {
        "CMakeLists.txt": top + "add_subdirectory(sub)\ninclude(test-properties.cmake OPTIONAL)",
        "sub/CMakeLists.txt": "".join(
            f"add_test({name} sh -c [[{exclusive(tmp_path)[2]}]])\n" for name in "abc"
        ),
    }
    source = write_tree(tmp_path / "source", files)
    shutil.rmtree(suite.directory)
    configure = [os.path.dirname(ctest) + "/cmake", "-S", source, "-B", suite.directory]
    subprocess.run(configure, check=True, capture_output=True)
    plan.know({name: peaks(50) for name in "abc"})
    plan.make(env={"CUDA_VISIBLE_DEVICES": "0"})
    for name in ("test-properties.cmake", "resources.json"):
        shutil.copy(plan.directory / name, source)
    subprocess.run(configure, check=True, capture_output=True)
    flags = "-j8", "--resource-spec-file", source / "resources.json"
    assert all_passed(suite.run(*flags, ctest=ctest), 3)
    assert load(suite.directory).problems == ()


def test_the_summary_and_what_is_left_alone(suite, plan):
    for name in "abcd":
        suite.add(name, "true")
    (suite.directory / "DartConfiguration.tcl").write_text("TimeOut: 77\n")
    plan.know({name: peaks(30, seconds=10) for name in "abcd"})
    before = {path: path.read_bytes() for path in suite.directory.iterdir()}
    assert "about 10.0 s at -j8, against 40.0 s serial" in plan.make("-j8").stdout
    assert "about 20.0 s" in plan.make("-j8", "--margin", "50%").stdout
    summary = plan.make("-j8", "--host-fraction", "0.5").stdout
    assert re.search(r"GPU 0 40.0 GiB.*about 20.0 s.*limit is GPU memory.*ctest -j8", summary, re.S)
    plan.run("-V")
    assert "timeout computed to be: 77" in plan.output
    assert {path: path.read_bytes() for path in suite.directory.iterdir()} == before
    assert plan.run(ctest=cmake_tool("ctest", "3.16")) == []
    assert "needs ctest 3.18 or later" in plan.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("build --out build", "another folder than the build tree"),
        ("build --out other", "that is not from a plan"),
        ("other --out new", "found no tests"),
        ("build --out new --margin 0.2", "not a percentage"),
        ("build --out new --host-fraction nan", "not above 0"),
        ("build --out new --resource-spec-file build/CMakeCache.txt", "not a ctest resource spec"),
    ],
)
def test_mistakes_get_one_line(tmp_path, suite, flags, message):
    suite.add("a", "true")
    Suite(tmp_path / "other")
    result = exporter("plan", *flags.split(), "--state-dir", "state", check=False, cwd=tmp_path)
    assert result.returncode
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not (tmp_path / "new").exists()


def test_a_collision_that_was_seen_becomes_a_lock(tmp_path, suite, plan, start_agent):
    require_root()
    shared = tmp_path / "checkpoint"
    suite.add("writer", "sh", "-c", f"echo a > {shared}; sleep 0.6; grep -q a {shared}")
    suite.add("spoiler", "sh", "-c", f"sleep 0.3; echo b > {shared}; sleep 0.5")
    agent = start_agent(env=plan.env)
    assert all_passed(suite.run(), 2)
    assert ("writer", "failed") in suite.run("-j2")
    agent.wait_for_runs(suite.project, 4)
    assert "writer  (plan_pair_1)" in plan.make().stdout
    assert all_passed(plan.run("-j2"), 2)


def test_a_spec_that_a_test_generates(tmp_path, suite, plan):
    spec = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "0", "slots": 9}]}]}
    (tmp_path / "source.json").write_text(json.dumps(spec))
    path, newest = tmp_path / "spec.json", cmake_tool("ctest", "newest")
    generates = {"GENERATED_RESOURCE_SPEC_FILE": path, "FIXTURES_SETUP": "spec"}
    suite.add("generate", "cp", tmp_path / "source.json", path, **generates)
    check = 'test "$CTEST_RESOURCE_GROUP_0_GPUS $CTEST_RESOURCE_GROUP_COUNT" = "id:0,slots:3 1"'
    suite.add("user", "sh", "-c", check, RESOURCE_GROUPS="gpus:3", FIXTURES_REQUIRED="spec")
    plan.know({"generate": peaks(), "user": peaks(1)})
    assert all_passed(suite.run(ctest=newest), 2)
    assert "choose their own cards" in plan.make().stdout
    assert all_passed(plan.run("-j2", ctest=newest), 2), plan.output
