import json
import os
import subprocess
import time

import pytest
from click.testing import CliRunner

from ctest_exporter.commands import state
from ctest_exporter.commands.main import verbs
from ctest_exporter.errors import UserError
from ctest_exporter.history import activity
from ctest_exporter.model.run import Overlap
from tests.history.samples import ODD_NAMES, full_run, make_run, needs, store
from tests.support.tools import EXPORTER, GIB, MIB, exporter


@pytest.fixture
def say(tmp_path):
    """Runs a verb in this process, on the store in tmp_path."""

    def run(*arguments, status=0):
        env = {"CTEST_EXPORTER_STATE_DIR": str(tmp_path)}
        result = CliRunner().invoke(verbs, map(str, arguments), env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_an_empty_store(say):
    assert json.loads(say("runs", "--json")) == json.loads(say("flaky", "--json")) == []
    assert "No runs are recorded" in say("runs")
    assert say("runs", "--csv").startswith("id,session,project,test,")
    for arguments in (["a"], ["--last"]):
        with pytest.raises(UserError, match="no runs are recorded"):
            say("why", *arguments)


def test_runs_json_has_the_promised_fields(say, tmp_path):
    store(tmp_path, full_run())
    (run,) = json.loads(say("runs", "--json"))
    promised = {
        "id": "0123456789abcdef",
        "project": "demo",
        "test": "victim",
        "outcome": "crashed",
        "started": 1_700_000_008.0,
        "ended": 1_700_000_010.5,
        "exit_code": 139,
        "signal": "SIGSEGV",
        "cpu_seconds": 1.25,
        "memory_peak_bytes": 10 * MIB,
    }
    assert promised.items() <= run.items()
    gpu = {"index": 0, "uuid": "GPU-0", "memory_peak_bytes": 518 * MIB}
    assert gpu.items() <= run["gpus"][0].items()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["new", "\\xff", "old"]),
        (["--limit", 1], ["new"]),
        (["--test", "\udcff"], ["\\xff"]),
        (["--project", "other"], ["new"]),
        (["--outcome", "failed", "--outcome", "timeout"], ["\\xff", "old"]),
        (["--since", "1h"], ["new"]),
        (["--since", "2024-03-02", "--until", "1.5h"], ["\\xff"]),
        (["--until", "2024-03-01"], ["old"]),
        (["--until", "2024-03-01 11:00"], []),
        (["--since", "2024-02-20T00:00:00Z", "--until", "1710000000"], ["old"]),
    ],
)
def test_runs_filters(say, tmp_path, flags, expected):
    store(
        tmp_path,
        make_run("old", "failed", ended=time.mktime((2024, 3, 1, 12, 0, 0, 0, 0, -1))),
        make_run("\\xff", "timeout", ended=time.time() - 7200),
        make_run("new", project="other"),
    )
    assert [run["test"] for run in json.loads(say("runs", "--json", *flags))] == expected


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["runs", "--since", "yesterday"], "is not a time"),
        (["runs", "--since", "01/02/2024"], "is not a time"),
        (["runs", "--json", "--csv"], "either"),
        (["why"], "either"),
        (["why", "a", "--last"], "either"),
    ],
)
def test_bad_usage(say, arguments, complaint):
    assert complaint in say(*arguments, status=2)


def test_names_cannot_steer_the_terminal(say, tmp_path):
    store(tmp_path, *(make_run(n, outcome) for n in ODD_NAMES for outcome in ("passed", "failed")))
    for arguments in (["runs"], ["why", "--last"], ["flaky"]):
        output = say(*arguments)
        assert "naïve \\x1b[31m" in output
        assert "two\\nlines" in output
        assert "007" in output


def test_a_closed_pipe_is_no_error(tmp_path):
    store(tmp_path, *(make_run() for _ in range(500)))
    command = [*EXPORTER, "runs", "--json", "--state-dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_why_shows_the_latest_failure_with_its_causes(say, tmp_path):
    store(tmp_path, make_run("victim", "failed", ended=5), full_run(), make_run("victim"))
    text = say("why", "victim")
    for part in (
        "crashed",
        "1. Not enough GPU memory",
        "60.0 GiB  hog",
        "2. A port",
        "Pick a port",
    ):
        assert part in text
    assert "A wrapper hid SIGSEGV" in text
    assert "passed since" in text
    assert "Nothing was contending" not in text
    answer = json.loads(say("why", "--json", "01234567"))
    assert answer["run"]["test"] == "victim"
    assert [(c["kind"], c["tests"], c["evidence"]) for c in answer["causes"]] == [
        ("gpu_memory", ["hog"], "hog held 60 GiB."),
        ("shared_port", ["hog"], "hog listened."),
    ]
    assert answer["notes"] == ["A wrapper hid SIGSEGV."]


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "Nothing was contending. It ran alone"),
        ({"overlaps": (Overlap("demo", "b", 1),)}, "Nothing was contending. It ran beside 1 other"),
        ({"coverage": "log"}, "is unknown"),
        ({"coverage": "partial"}, "only the later part"),
        ({"gpus_watched": False}, "out of sight"),
    ],
)
def test_why_clears_the_neighbours_only_if_it_watched(say, tmp_path, fields, verdict):
    store(tmp_path, make_run("a", "failed", **fields))
    text = say("why", "a")
    assert verdict in text
    assert ("Nothing was contending" in text) == verdict.startswith("Nothing")


def test_why_last_keeps_to_one_ctest(say, tmp_path):
    store(
        tmp_path,
        make_run("earlier", "failed", ended=10, session="1"),
        make_run("first", "timeout", ended=20, session="2"),
        make_run("second", "failed", ended=30, session="2"),
        make_run("fine", ended=40, session="2"),
        make_run("foreign", ended=50, session="3", project="other"),
    )
    answers = json.loads(say("why", "--last", "--json", "--project", "demo"))
    assert [answer["run"]["test"] for answer in answers] == ["first", "second"]
    assert json.loads(say("why", "--last", "--json")) == []
    assert "1 run: 1 passed" in say("why", "--last")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["test_matmul"], "no recorded failure; its latest outcome is passed"),
        (["test_matmull"], "did you mean 'test_matmul'"),
        (["MATMUL"], "did you mean 'test_matmul'"),
        (["test_matmul", "--project", "other"], "project 'demo' has one"),
        (["abcdef12"], "no test or run"),
        (["--last", "--project", "typo"], "no runs of project 'typo'"),
    ],
)
def test_why_helps_when_it_has_no_answer(say, tmp_path, arguments, complaint):
    store(tmp_path, make_run("test_matmul"), make_run("x", project="other"))
    with pytest.raises(UserError, match=complaint):
        say("why", *arguments)


def test_why_waits_for_the_failure_that_is_on_its_way(say, tmp_path, monkeypatch):
    activity.mark(store(tmp_path, make_run("a", "failed", ended=5)))
    arriving = make_run("a", "crashed")
    monkeypatch.setattr(time, "sleep", lambda _: store(tmp_path, arriving))
    assert json.loads(say("why", "a", "--json"))["run"]["id"] == arriving.id


def test_flaky_names_the_neighbour(say, tmp_path):
    hog = (Overlap("demo", "hog", 1),)
    runs = [make_run("victim", "failed", overlaps=hog) for _ in range(5)]
    runs += [make_run("victim") for _ in range(15)]
    store(tmp_path, *runs, make_run("victim", "skipped"), make_run("ok"), make_run("bad", "failed"))
    (found,) = json.loads(say("flaky", "--json"))
    assert (found["test"], found["runs"], found["failure_ratio"]) == ("victim", 20, 0.25)
    assert found["clean_reruns"] == 11
    assert "beside hog: 5 of 5 runs failed, against 0 of 15" in say("flaky")
    assert "No test both" in say("flaky", "--since", "1s")


def test_import_is_all_or_nothing(tmp_path):
    flags = ["--state-dir", tmp_path, "--project", "demo"]
    refused = exporter("import", "-", *flags, input="a:1024:0:0\nb:x:0:0\n", check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "line 2" in refused.stderr
    assert needs(tmp_path) == {}
    assert "1 test" in exporter("import", "-", *flags, input="a:1024:0:0\n").stdout
    assert needs(tmp_path)["a"].gpu_bytes == (GIB,)
    assert needs(tmp_path, "other") == {}


def test_a_user_reads_the_store_that_has_the_runs(tmp_path, monkeypatch):
    system, own = tmp_path / "system", tmp_path / "xdg/ctest-exporter"
    monkeypatch.setattr(state, "SYSTEM_STATE_DIR", system)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("XDG_STATE_HOME", str(own.parent))
    assert state.freshest_state_dir() == own
    store(system, make_run(ended=100))
    assert (state.freshest_state_dir(), state.own_state_dir()) == (system, own)
    store(own, make_run(ended=100.1))
    assert state.freshest_state_dir() == system
    store(own, make_run(ended=200))
    assert state.freshest_state_dir() == own
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert state.freshest_state_dir() == state.own_state_dir() == system
