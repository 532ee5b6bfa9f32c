"""The child process: what it reports around the tests, and how it bears bad trees."""

import os
import subprocess
import sys
import threading

import psutil
import pytest

from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.testfiles import limits
from ctest_exporter.sources.testfiles.loader import load_tree
from tests.sources.testfiles.oracle import evaluate, load, names, write_tree

TOP = "CTestTestfile.cmake"
ENDLESS = "while(1)\nendwhile()\n"


def project(directory, text):
    return write_tree(directory, {TOP: text, "CMakeCache.txt": "CMAKE_PROJECT_NAME:STATIC=demo\n"})


def test_programs_directories_and_settings(tmp_path):
    files = {
        TOP: """
            set(CTEST_RESOURCE_SPEC_FILE spec.json)
            add_test(binary /bin/true)
            add_test(missing /no/such/program)
            add_test(script run.sh)
            set_tests_properties(script PROPERTIES WORKING_DIRECTORY link)
        """,
        "real/Debug/run.sh": '#!/bin/sh\n# exec no\nmpiexec -n 2\ncd / && exec ./tool \\\n"$@"\n',
        "DartConfiguration.tcl": "# TimeOut: 1\nTimeOut: 90\n",
    }
    (write_tree(tmp_path, files) / "link").symlink_to("real")
    tree = load(tmp_path)
    assert tree.programs == {b"/bin/true": None, b"run.sh": (b'cd / && exec ./tool  "$@"',)}
    assert tree.physical_directories == {bytes(tmp_path / "link"): bytes(tmp_path / "real")}
    assert tree.resource_spec_file == bytes(tmp_path / "spec.json")
    assert (tree.project, tree.dashboard_timeout, tree.problems) == ("unknown", 90, ())


def test_a_folder_without_a_cache_takes_the_project_that_it_leads_to(tmp_path):
    build = project(tmp_path / "build", "add_test(a x)")
    assert load(write_tree(tmp_path / "plan", f"subdirs(gone {build})")).project == "demo"


def test_names_keep_their_bytes(tmp_path):
    tree = load(project(tmp_path, f'add_test("\udcff é" x)\nadd_test({"n" * 100_000} x)'))
    assert [test.name for test in tree.tests] == [b"\xff \xc3\xa9", b"n" * 100_000]


def test_a_container_is_read_as_it_sees_itself(tmp_path):
    write_tree(tmp_path, {"outside.cmake": "add_test(outside x)"})
    container = write_tree(tmp_path / "container", {"inside.cmake": "add_test(inside x)"})
    build = project(container / "build", "include(in.cmake)\ninclude(out.cmake)")
    (build / "in.cmake").symlink_to("/inside.cmake")
    (build / "out.cmake").symlink_to(tmp_path / "outside.cmake")
    with Root(os.open(container, os.O_PATH)) as root:
        tree = load_tree(root, b"/build")
    assert (tree.project, names(tree)) == ("demo", ["inside"])
    assert "/build/out.cmake: No such file" in tree.problems[0]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("fifo", "Not a regular file"),
        ("/dev/zero", "Not a regular file"),
        ("huge", "Larger than 134,217,728 bytes"),
        ("secret", "line 1 is not valid CMake"),
    ],
)
def test_a_bad_include_costs_only_itself(tmp_path, name, reason):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "secret").write_text("hunter2 is the password")
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(2**32)
    tree = load(project(tmp_path, f"add_test(a x)\ninclude({tmp_path / name})\nadd_test(b x)"))
    assert names(tree) == ["a", "b"]
    assert reason in tree.problems[0]
    assert "hunter2" not in tree.problems[0]


RUNAWAYS = {
    "include loop": (f"include({TOP})\ninclude({TOP})", "nest more than 100 deep"),
    "folder loop": ("subdirs(. .)", "nest more than 100 deep"),
    "recursion": ("macro(m)\nm()\nm()\nendmacro()\nm()", "nest more than 100 deep"),
    "deep blocks": ("if(1)\n" * 5000 + "endif()\n" * 5000, "nest too deeply"),
    "doubling": ('set(a x)\nwhile(1)\nset(a "${a}${a}")\nendwhile()', "beyond 32 MiB"),
    "one vast value": ("string(REPEAT xx 9000000000 a)", "need over 1024 MiB"),
    "backtracking": (f'if({"a" * 80}b MATCHES "^(a+)+$")\nendif()', "over 4 s of CPU"),
}


@pytest.mark.parametrize("case", RUNAWAYS)
def test_a_runaway_tree_is_refused(tmp_path, case):
    text, reason = RUNAWAYS[case]
    tree = load(project(tmp_path, "add_test(a x)\n" + text))
    assert (tree.project, tree.tests) == ("demo", ())
    assert reason in tree.problems[0]


@pytest.mark.parametrize(
    ("limit", "value", "text", "reason"),
    [
        ("WALL_SECONDS", 0.3, ENDLESS, "takes over 0.3 s"),
        ("REPLY_BYTES", 2**20, "string(REPEAT x 3000000 a)\nadd_test(${a} x)", "larger than 1 MiB"),
    ],
)
def test_the_parent_has_limits_too(tmp_path, monkeypatch, limit, value, text, reason):
    monkeypatch.setattr(limits, limit, value)
    assert reason in load(project(tmp_path, text)).problems[0]


def test_cancelling_ends_the_child(tmp_path):
    before, cancelled = psutil.Process().children(), threading.Event()
    threading.Timer(0.2, cancelled.set).start()
    assert "cancelled" in load(project(tmp_path, ENDLESS), cancelled=cancelled).problems[0]
    assert set(psutil.Process().children()) <= set(before)


def test_a_missing_tree_and_a_closed_root(tmp_path):
    assert "has no CTestTestfile.cmake" in load(tmp_path / "gone").problems[0]
    root = Root.of_process(os.getpid())
    root.close()
    assert "did not start" in load_tree(root, b"/").problems[0]


def test_the_child_imports_nothing_from_the_current_folder(tmp_path, monkeypatch):
    write_tree(tmp_path, {f"{name}.py": "raise SystemExit" for name in ("re", "msgspec")})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    assert names(load(project(tmp_path, "add_test(a x)"))) == ["a"]


def test_the_daemon_does_not_load_the_evaluator():
    script = "import sys, ctest_exporter.sources.testfiles.loader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "testfiles.loader" in modules
    assert "testfiles.cmake" not in modules


@pytest.mark.parametrize(
    "text",
    ['add_test(b "x', "add_test(b [[x)", "if(1)\n", "endif()", "else()", "x y", ")", "#[[", "\0"],
)
def test_a_half_written_file_keeps_its_earlier_tests(tmp_path, text):
    tree = evaluate(write_tree(tmp_path, "add_test(a x)\n" + text))
    assert names(tree) == ["a"]
    assert tree.problems == (f"{tmp_path / TOP}: line 2 is not valid CMake",)
