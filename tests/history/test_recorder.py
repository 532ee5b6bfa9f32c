import math
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from ctest_exporter.history import activity
from ctest_exporter.history import recorder as recorder_module
from ctest_exporter.history.recorder import Recorder
from ctest_exporter.history.store import History
from ctest_exporter.model.health import Health
from ctest_exporter.model.need import NeedsKnown, Peaks
from ctest_exporter.model.run import CardLoad
from tests.history.samples import make_run, needs, store, stored
from tests.support.tools import GIB, require_root, unavailable, wait_for


class Watched(Recorder):
    """Keeps what was polled until a test asks for it."""

    def __init__(self, state_dir, max_age_seconds=86400):
        super().__init__(state_dir, max_age_seconds, GIB)
        self.unread = []

    def next(self, wanted):
        def first():
            self.unread += self.poll()
            return next(filter(wanted, self.unread), None)

        found = wait_for(first, "news from the recorder")
        self.unread = [
            news
            for position, news in enumerate(self.unread)
            if type(news) is not type(found) or position > self.unread.index(found)
        ]
        return found

    def health(self, up):
        return self.next(lambda news: isinstance(news, Health) and news.up == up).detail

    def needs(self):
        return self.next(lambda news: isinstance(news, NeedsKnown)).needs


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(recorder_module, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(recorder_module, "LOCK_TOLERANCE_SECONDS", 0.1)
    started = []

    def start(*arguments):
        started.append(Watched(*arguments))
        return started[-1]

    yield start
    for recorder in started:
        recorder.close()


@pytest.fixture
def small_disk(tmp_path):
    require_root()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=1m", "none", tmp_path]):
        unavailable("cannot mount a tmpfs")
    yield tmp_path
    subprocess.check_call(["umount", "--lazy", tmp_path])


def test_runs_and_loads_reach_the_disk_and_close_flushes(tmp_path, start):
    recorder = start(tmp_path)
    load = CardLoad(time.time(), "0", "m", 1, 1, 1)
    recorder.record([make_run("first")], [load])
    wait_for(lambda: stored(tmp_path))
    recorder.record([make_run("last")], [])
    recorder.close()
    with History.read(tmp_path) as history:
        assert [run.test for run in history.runs()] == ["last", "first"]
        assert history.loads(0, 9e9) == [load]
    assert recorder.unrecorded == 0


def test_needs_include_queued_runs_and_later_imports(tmp_path, start):
    recorder = start(tmp_path)
    recorder.health(up=True)
    recorder.record([make_run(gpu=GIB)], [])
    recorder.watch_needs(frozenset({"demo"}))
    assert recorder.needs()["a"].gpu_bytes == (GIB,)
    with History.write(tmp_path) as history:
        history.add_imported({("", "b"): Peaks((2 * GIB,))})
    recorder.next(lambda news: "b" in getattr(news, "needs", ()))
    recorder.watch_needs(frozenset())
    recorder.watch_needs(frozenset({"demo"}))
    assert set(recorder.needs()) == {"a", "b"}


def test_two_agents_double_nothing(tmp_path, start):
    agents = [start(tmp_path / "new"), start(tmp_path / "new")]
    runs = [make_run(f"test{number}") for number in range(200)]
    for run in runs:
        for agent in agents:
            agent.record([run], [])
    for agent in agents:
        agent.health(up=True)
    wait_for(lambda: len(stored(tmp_path / "new")) == len(runs))
    for agent in agents:
        agent.close()
    assert stored(tmp_path / "new") == runs[::-1]
    assert {len(need.recent) for need in needs(tmp_path / "new").values()} == {1}


@pytest.mark.parametrize("full_at_start", [True, False])
def test_a_full_disk_heals_and_loses_nothing(small_disk, start, full_at_start):
    state_dir = small_disk / "state"
    if not full_at_start:
        recorder = start(store(state_dir, make_run("known")))
        recorder.health(up=True)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**21))
    if full_at_start:
        recorder = start(state_dir)
    recorder.record([make_run(), make_run()], [])
    assert "full" in recorder.health(up=False)
    if not full_at_start:
        recorder.watch_needs(frozenset({"demo"}))
        assert "known" in recorder.needs()
    (small_disk / "filler").unlink()
    wait_for(lambda: len(stored(state_dir, test="a")) == 2)
    recorder.health(up=True)


def test_a_locked_store_keeps_a_bounded_backlog(tmp_path, start, monkeypatch):
    monkeypatch.setattr(recorder_module, "MAX_QUEUED_BYTES", 4000)
    recorder = start(tmp_path)
    recorder.health(up=True)
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as db:
        db.execute("BEGIN IMMEDIATE")
        recorder.record([make_run() for _ in range(8)], [])
        assert "locked" in recorder.health(up=False)
    recorder.health(up=True)
    assert (len(stored(tmp_path)), recorder.unrecorded) == (5, 3)


@pytest.mark.parametrize("delete", [shutil.rmtree, lambda d: (d / "history.sqlite").unlink()])
def test_a_deleted_store_starts_again(tmp_path, start, delete):
    recorder = start(store(tmp_path / "state", make_run("before")))
    recorder.health(up=True)
    delete(tmp_path / "state")
    recorder.record([make_run("after")], [])
    assert "deleted" in recorder.health(up=False)
    recorder.health(up=True)
    assert [run.test for run in stored(tmp_path / "state")] == ["after"]


@pytest.mark.parametrize("while_running", [True, False])
def test_a_corrupt_store_is_kept_until_moved_away(tmp_path, start, while_running):
    path = tmp_path / "history.sqlite"
    if while_running:
        recorder = start(tmp_path)
        recorder.health(up=True)
    path.write_bytes(b"garbage" * 999)
    if not while_running:
        recorder = start(tmp_path)
    recorder.record([make_run()], [])
    assert "damaged" in recorder.health(up=False)
    kept = path.rename(tmp_path / "kept")
    recorder.health(up=True)
    assert kept.read_bytes() == b"garbage" * 999
    assert len(stored(tmp_path)) == 1


def test_a_store_upgraded_beneath_us_is_left_alone(tmp_path, start):
    recorder = start(tmp_path)
    recorder.health(up=True)
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
        recorder.record([make_run()], [])
        assert "newer" in recorder.health(up=False)
        recorder.close()
        assert db.execute("SELECT count(*) FROM runs").fetchone() == (0,)
    assert recorder.unrecorded == 1


def test_a_run_that_cannot_be_encoded_holds_up_no_other(tmp_path, start):
    recorder = start(tmp_path)
    odd = [make_run(notes=("\udcff",)), make_run(memory_peak_bytes=2**70), make_run(ended=math.nan)]
    recorder.record([*odd, make_run("fine")], [])
    assert [run.test for run in wait_for(lambda: stored(tmp_path))] == ["fine"]
    assert recorder.unrecorded == 3


def test_old_runs_go_while_nothing_happens(tmp_path, start):
    start(store(tmp_path, make_run(ended=time.time())), 0.5)
    wait_for(lambda: not stored(tmp_path), "the run to expire")


def test_readers_wait_only_for_an_agent_at_work(tmp_path, monkeypatch):
    slept = []
    monkeypatch.setattr(activity, "time", SimpleNamespace(time=time.time, sleep=slept.append))

    def waited():
        slept.clear()
        activity.wait_for_ended_runs(tmp_path)
        return sum(slept)

    assert waited() == 0
    activity.mark(tmp_path)
    os.utime(tmp_path / "active", (time.time() + 1,) * 2)
    assert waited() == pytest.approx(activity.ARRIVAL_SECONDS)
    os.utime(tmp_path / "active", (1, 1))
    assert waited() == activity.NOTICE_SECONDS
