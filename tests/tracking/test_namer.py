"""Sightings that are hard to bring about with real processes."""

import pytest

from ctest_exporter.model.invocation import parse_invocation
from ctest_exporter.model.processes import Image
from ctest_exporter.model.testfiles import DeclaredTest, TestTree
from ctest_exporter.tracking.naming.namer import Namer


def namer(tests, ctest="ctest", programs=None):
    """Each test is its command, or its command and ENVIRONMENT."""
    declared = []
    for index, (name, test) in enumerate(tests.items(), 1):
        command, environment = (test, "") if isinstance(test, str) else test
        properties = {"ENVIRONMENT": environment.encode()}
        words = tuple(command.encode().split())
        declared.append(DeclaredTest(index, name.encode(), words, b"/b", properties))
    tree = TestTree("p", tuple(declared), programs={b"/b/prog": None, **(programs or {})})
    return Namer(tree, parse_invocation(ctest.encode().split()), b"HOME=/\0")


def names(namer, *command_lines, environment="", events=False):
    raw = f"HOME=/\0{environment}\0".encode()
    images = [Image(tuple(line.encode().split()), b"/b", raw, b"pipe") for line in command_lines]
    return sorted(test.name.decode() for test in namer.candidates(images, events))


def test_a_launcher_that_has_execd_leaves_a_doubt_that_events_remove():
    both = namer({"plain": "/b/prog 1", "launched": "nice /b/prog 1"})
    assert names(both, "/b/prog 1") == ["launched", "plain"]
    assert names(both, "/b/prog 1", events=True) == ["plain"]
    assert names(both, "/usr/bin/nice /b/prog 1", "/b/prog 1", events=True) == ["launched"]
    assert names(both, "/b/prog 1", "/b/prog 1", events=True) == ["launched", "plain"]


def test_an_opaque_wrapper_is_not_taken_for_the_test_that_it_imitates():
    scripts = {b"/b/wrap": (b'exec "$TOOL"',)}
    both = namer({"plain": "/b/prog", "wrapped": "/b/wrap"}, programs=scripts)
    assert names(both, "/b/prog", "/b/prog", events=True) == []


def test_a_binary_behind_a_launcher_is_no_script_behind_its_interpreter():
    both = namer({"plain": "/b/prog", "mpi": "mpirun /b/prog"})
    assert names(both, "/usr/bin/mpirun /b/prog") == ["mpi"]
    assert names(both, "/b/prog") == ["plain"]


def test_a_program_of_the_same_name_elsewhere_is_another():
    assert names(namer({"t": "/b/prog"}), "/other/prog") == []


@pytest.mark.parametrize(
    ("ctest", "seen"),
    [
        ("ctest -T MemCheck", "/usr/bin/valgrind.bin --log-file=/b/M.1.log -q --x --y /b/prog 1"),
        ("ctest -- --verbose", "/b/prog 1 --verbose"),
    ],
)
def test_words_that_ctest_adds(ctest, seen):
    assert names(namer({"one": "/b/prog 1", "two": "/b/prog 2"}, ctest), seen) == ["one"]


def test_thousands_of_tests_that_differ_only_by_environment():
    shards = namer({f"s{n}": ("/b/prog", f"TOTAL=5000;SHARD={n}") for n in range(5000)})
    assert names(shards, "/b/prog", environment="TOTAL=5000\0SHARD=4321") == ["s4321"]


def test_a_preset_may_have_set_the_variable_that_tells_two_tests_apart():
    tests = {"bare": "/b/prog", "set": ("/b/prog", "X=1")}
    assert names(namer(tests), "/b/prog", environment="X=1") == ["set"]
    assert names(namer(tests, "ctest --preset ci"), "/b/prog", environment="X=1") == ["bare", "set"]


def test_a_filter_that_could_backtrack_for_ever_is_not_run():
    twins = {"a" * 60 + "!": "/b/prog", "b": "/b/prog"}
    assert len(names(namer(twins, "ctest -R ^(a+)+$"), "/b/prog")) == 2
