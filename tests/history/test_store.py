import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctest_exporter.history.pruning import Pruner
from ctest_exporter.history.store import History, HistoryError
from ctest_exporter.model.need import Peaks
from ctest_exporter.model.run import CardLoad, Cause, Overlap
from tests.history.samples import ODD_NAMES, card, full_run, make_run, needs, store, stored
from tests.support.tools import GIB, MIB, require_root

NOBODY = 65534


def test_a_missing_store_is_empty_and_stays_missing(tmp_path):
    with History.read(tmp_path / "state") as history:
        assert (history.runs(), history.needs("demo"), history.loads(0, 1)) == ([], {}, [])
    assert list(tmp_path.iterdir()) == []


def test_runs_come_back_whole(tmp_path):
    runs = [full_run(), *(make_run(n, overlaps=(Overlap(n, n, 0.5),)) for n in ODD_NAMES)]
    state_dir = store(tmp_path / "odd? #%41 \udcff", *runs)
    assert stored(state_dir) == runs[::-1]


def test_a_store_of_format_1_still_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as db:
        db.executescript(Path(__file__).with_name("format_1.sql").read_text())
    store(tmp_path, make_run("new"))
    with History.read(tmp_path) as history:
        assert history.run("01234567") == full_run()
        assert [run.test for run in history.runs()] == ["new", "victim", "hog"]
        assert history.needs("demo")["hog"].gpu_bytes == (60 * GIB,)
        assert history.needs("demo")["imported"].gpu_bytes == (GIB,)
        assert history.collisions("demo") == {("hog", "victim")}
        assert history.loads(0, 2e9) == [CardLoad(1.7e9, "0", "Simulated", 80, 60, 90)]
    with History.write(tmp_path) as history:
        history.prune(Pruner(86400, GIB))
        assert [run.test for run in history.runs()] == ["new"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"project": "other"}, [30]),
        ({"project": "a"}, []),
        ({"test": "a"}, [30, 10]),
        ({"test": "a", "project": "demo"}, [10]),
        ({"outcomes": ("failed", "timeout"), "limit": 1}, [30]),
        ({"session": "s"}, [20]),
        ({"since": 19, "until": 26}, [30, 20]),
        ({"until": 4}, []),
    ],
)
def test_filters(tmp_path, filters, expected):
    store(
        tmp_path,
        make_run("b", "failed", ended=20, seconds=5, session="s"),
        make_run("a", "timeout", ended=30, seconds=5, project="other"),
        make_run("a", ended=10, seconds=5),
    )
    assert [run.ended for run in stored(tmp_path, **filters)] == expected


def test_a_long_listing_misses_no_tie_and_holds_up_no_checkpoint(tmp_path):
    runs = [make_run(ended=number // 700) for number in range(1100)]
    with History.read(store(tmp_path, *runs)) as history:
        stream = history.stream_runs(limit=1050)
        first = next(stream)
        store(tmp_path, make_run())
        assert (tmp_path / "history.sqlite-wal").stat().st_size == 0
        assert [first, *stream] == runs[::-1][:1050]


def test_an_ambiguous_prefix_finds_no_run(tmp_path):
    with History.read(store(tmp_path, make_run(id="abc1"), make_run(id="abc2"))) as history:
        assert [history.run(prefix) for prefix in ("abc", "", "abd")] == [None] * 3
        assert history.run("abc2").id == "abc2"


@pytest.mark.parametrize("order", [1, -1])
def test_the_fullest_account_is_kept_and_teaches_once(tmp_path, order):
    best = make_run(gpu=GIB)
    accounts = [replace(best, coverage=seen) for seen in ("log", "partial", "polling", "events")]
    for account in accounts[::order] * 2:
        store(tmp_path, account)
    assert stored(tmp_path) == [best]
    assert [peaks.gpu_bytes for peaks in needs(tmp_path)["a"].recent] == [(GIB,)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_verdict_beats_an_observer_that_stopped_early(tmp_path, order):
    finished = make_run(outcome="failed", coverage="partial")
    abandoned = replace(finished, outcome="unknown", coverage="events")
    assert stored(store(tmp_path, *[finished, abandoned][::order])) == [finished]


def test_failures_lower_no_need_and_shrinking_is_believed(tmp_path):
    store(tmp_path, make_run(gpu=30 * GIB), *(make_run("a", "failed", gpu=MIB) for _ in range(5)))
    assert needs(tmp_path)["a"].gpu_bytes == (30 * GIB,)
    store(tmp_path, *(make_run(gpu=GIB) for _ in range(3)))
    assert needs(tmp_path)["a"].gpu_bytes == (GIB,)


def test_an_import_counts_as_one_run_in_every_project(tmp_path):
    with History.write(store(tmp_path, make_run("seen", gpu=GIB))) as history:
        for size in (90 * GIB, 9 * GIB, 9 * GIB, 9 * GIB):
            history.add_imported({("", "seen"): Peaks((size,)), ("", "new"): Peaks((size,))})
        assert [p.gpu_bytes for p in history.needs("demo")["seen"].recent] == [(GIB,), (9 * GIB,)]
        history.add_runs([make_run("new", gpu=GIB)])
        assert history.needs("demo")["new"].gpu_bytes == (9 * GIB,)
        history.add_runs([make_run("new", gpu=GIB), make_run("new", gpu=GIB)])
        assert history.needs("demo")["new"].gpu_bytes == (GIB,)
        assert history.needs("other")["new"].gpu_bytes == (9 * GIB,)


def test_heaviest_ranks_by_gpu_then_ram(tmp_path):
    two_cards = make_run("two", gpus=(card(2 * GIB), card(2 * GIB, 1)))
    store(tmp_path, make_run("light"), make_run("ram", memory_peak_bytes=9 * GIB), two_cards)
    with History.write(tmp_path) as history:
        history.add_imported({("", "two"): Peaks((2 * GIB,)), ("", "one"): Peaks((3 * GIB,))})
        found = [(project, test) for project, test, _ in history.heaviest(3)]
    assert found == [("demo", "two"), ("", "one"), ("demo", "ram")]


def test_only_paths_and_ports_collide(tmp_path):
    causes = tuple(
        Cause(kind, (other, "m"), "", "")
        for kind, other in [("shared_path", "a"), ("shared_port", "z"), ("gpu_memory", "hog")]
    )
    with History.read(store(tmp_path, make_run("m", "failed", causes=causes))) as history:
        assert history.collisions("demo") == {("a", "m"), ("m", "z")}
        assert history.collisions("other") == set()


def test_loads_include_those_still_in_force(tmp_path):
    loads = [CardLoad(at, gpu, "m", 9, 1, 1) for at, gpu in enumerate("100001")]
    with History.write(tmp_path) as history:
        history.add_loads(loads * 2)
        assert history.loads(2.5, 4) == [loads[0], *loads[2:5]]


def make_newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")


def make_foreign(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA application_id = 7")


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (make_newer, "newer"),
        (make_foreign, "another program"),
        (lambda path: path.write_bytes(b"x"), "damaged"),
        (lambda path: path.write_bytes(b"garbage" * 999), "damaged"),
        (lambda path: os.truncate(path, 9000), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(2**17, b"x")), "damaged"),
    ],
)
def test_a_bad_store_is_named_and_kept(tmp_path, spoil, complaint):
    path = store(tmp_path, make_run()) / "history.sqlite"
    spoil(path)
    before = path.read_bytes()
    for use in (stored, store):
        with pytest.raises(HistoryError, match=complaint):
            use(tmp_path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-journal"])
def test_links_in_the_folder_are_not_followed(tmp_path, suffix):
    (tmp_path / f"history.sqlite{suffix}").symlink_to(tmp_path / "target")
    with pytest.raises(HistoryError, match="link"):
        store(tmp_path, make_run())
    assert not (tmp_path / "target").exists()


def test_root_follows_only_its_own_link_to_the_folder(tmp_path):
    require_root()
    (tmp_path / "real").mkdir()
    link = tmp_path / "link"
    link.symlink_to("real")
    assert len(stored(store(link, make_run()))) == 1
    os.lchown(link, NOBODY, NOBODY)
    with pytest.raises(HistoryError, match="another user"):
        store(link / "state")


def count_as_nobody(state_dir):
    script = f"""if True:
        import os, pathlib, sys
        from ctest_exporter.history.store import History
        os.setgid({NOBODY}); os.setuid({NOBODY})
        print(len(History.read(pathlib.Path(sys.argv[1])).runs()))"""
    return int(subprocess.check_output([sys.executable, "-c", script, state_dir]))


def test_others_can_read_whatever_became_of_the_writer(public_dir):
    require_root()
    with History.write(public_dir) as history:
        history.add_runs([make_run()])
        assert count_as_nobody(public_dir) == 1
    assert count_as_nobody(public_dir) == 1

    killed = """if True:
        import os, pathlib, sys
        from ctest_exporter.history.store import History
        from ctest_exporter.model.run import Run
        history = History.write(pathlib.Path(sys.argv[1]))
        history.add_runs([Run(id="1", session="1", project="p", test="t", outcome="passed",
                              started=1, ended=2, coverage="log")])
        os.kill(os.getpid(), 9)"""
    assert subprocess.call([sys.executable, "-c", killed, public_dir]) == -9
    assert count_as_nobody(public_dir) == 2

    store(public_dir)
    for suffix in ("wal", "shm"):
        (public_dir / f"history.sqlite-{suffix}").unlink()
    assert count_as_nobody(public_dir) == len(stored(public_dir)) == 2
    assert os.listdir(public_dir) == ["history.sqlite"]
