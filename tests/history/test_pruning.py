import os
import sqlite3
import time
from contextlib import closing

import pytest

from ctest_exporter.history.pruning import Pruner
from ctest_exporter.history.store import History
from ctest_exporter.model.need import Peaks
from ctest_exporter.model.run import CardLoad, Cause, Overlap
from tests.history.samples import make_run
from tests.support.tools import GIB, MIB

DAY = 86400


@pytest.fixture
def history(tmp_path):
    with History.write(tmp_path) as opened:
        yield opened


def prune(history, pruner):
    while history.prune(pruner):
        pass


def folder_bytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_old_runs_go_and_their_needs_stay(history):
    now = time.time()
    clash = (Cause("shared_path", ("other",), "", ""),)
    history.add_runs([make_run("old", "failed", ended=now - 9 * DAY, causes=clash)])
    history.add_runs([make_run("old", gpu=GIB, ended=now - 8 * DAY) for _ in range(600)])
    new = make_run("new", overlaps=(Overlap("demo", "old", 1.0),))
    history.add_runs([new])
    history.add_loads([CardLoad(now - days * DAY, "0", "m", 9, days, 0) for days in (9, 8, 1)])
    prune(history, Pruner(7 * DAY, GIB))
    assert history.runs() == [new]
    assert history.needs("demo")["old"].gpu_bytes == (GIB,)
    assert history.collisions("demo") == set()
    assert [load.used_bytes for load in history.loads(0, now)] == [8, 1]


def test_size_stays_bounded_though_every_name_is_new(history, tmp_path):
    pruner = Pruner(90 * DAY, MIB)
    for _ in range(60):
        names = [os.urandom(20).hex() for _ in range(50)]
        runs = [make_run(name, overlaps=(Overlap("demo", names[0], 1.0),)) for name in names]
        history.add_runs(runs)
        history.add_loads([CardLoad(run.ended, "0", "m", 1, 1, 1) for run in runs])
        prune(history, pruner)
    kept = history.runs()
    assert kept[:50] == runs[::-1]
    assert 500 < len(kept) < 3000
    assert len(history.needs("demo")) == 512
    assert names[-1] in history.needs("demo")
    assert folder_bytes(tmp_path) < 1.1 * MIB


def test_a_lowered_bound_shrinks_the_file(tmp_path):
    with History.write(tmp_path) as history:
        history.add_loads([CardLoad(at, "0", "m" * 99, 1, 1, 1) for at in range(9000)])
        history.add_imported({("", f"{n:01000}"): Peaks((1,)) for n in range(500)})
        prune(history, Pruner(1e10, MIB))
    assert 0.4 * MIB < folder_bytes(tmp_path) < MIB
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_guest_keeps_to_the_agents_bounds(history):
    history.add_runs([make_run(ended=time.time() - days * DAY) for days in (400, 200)])
    prune(history, Pruner(300 * DAY, GIB, guest=True))
    assert len(history.runs()) == 1
    prune(history, Pruner(365 * DAY, GIB))
    prune(history, Pruner(90 * DAY, GIB, guest=True))
    assert len(history.runs()) == 1


def test_a_clock_step_wipes_nothing(history, monkeypatch):
    now = time.time()
    history.add_runs([make_run("kept", ended=now - 5 * DAY)])
    running = Pruner(7 * DAY, GIB)
    prune(history, running)
    for step in (3650 * DAY, -3650 * DAY, 0):
        monkeypatch.setattr(time, "time", lambda step=step: now + step)
        prune(history, running)
        prune(history, Pruner(7 * DAY, GIB))  # as after a restart
        assert len(history.runs()) == 1
    prune(history, Pruner(4 * DAY, GIB))
    assert history.runs() == []
