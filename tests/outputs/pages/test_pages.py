import html
import re
import time

import pytest
from msgspec.structs import replace

from ctest_exporter.history.database import FILE_NAME
from ctest_exporter.model.health import Health
from ctest_exporter.model.live import Live, LiveCard
from ctest_exporter.model.run import CAUSE_KINDS, COVERAGES, OUTCOMES, Cause, GpuUse, Overlap
from ctest_exporter.outputs.pages import served
from ctest_exporter.outputs.pages.provisional import with_provisional_id
from ctest_exporter.outputs.pages.report import MAX_SECTIONS, render_report
from ctest_exporter.outputs.pages.served import home_page, run_page
from tests.outputs.pages.scenes import make_load, make_run, out_of_memory, record
from tests.support.tools import GIB

CARD = LiveCard("0", "Simulated GPU", True, 80 * GIB, 5 * GIB, 9 * GIB)


@pytest.fixture
def now():
    return time.time()


def words(page):
    body = page.partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def home(state_dir, chosen_range=None, **live):
    status, page = home_page(Live(**live), state_dir, chosen_range)
    assert status == 200
    return words(page)


def explained(state_dir, run, **live):
    status, page = run_page(Live(**live), state_dir, run.id)
    assert status == 200
    return page


def test_the_empty_page_says_what_to_do_and_creates_nothing(tmp_path):
    down = replace(CARD, gpu="1", up=False)
    health = (Health("file_events", False, "needs a capability"), Health("ports", True))
    text = home(tmp_path / "state", cards=(CARD, down), health=health)
    assert "Waiting for the first test" in text
    assert "GPU 0 Simulated GPU · 80.0 GiB No tests · now 5.0 GiB in use" in text
    assert "GPU 1 Simulated GPU · 80.0 GiB No tests · down" in text
    assert "file events: needs a capability." in text
    assert "ports" not in text
    assert not list(tmp_path.iterdir())


def test_the_default_shows_the_latest_activity_however_old(tmp_path, now):
    hog, victim, loads = out_of_memory(now - 5 * 86400)
    record(tmp_path, [make_run("before_a_pause", hog.started - 600, 1), hog, victim], loads)
    text = home(tmp_path)
    assert "2 runs ended 1 failed, 1 with a cause found 1 GPU oversubscribed" in text
    assert "demand reached 91.0 GiB Peak 62.0 GiB" in text
    assert "victim demo failed Not enough GPU memory GPU 0, with hog" in text
    assert "hog demo 60.0 GiB 200 MiB 10.0 s" in text
    assert "No test ran in this period" in home(tmp_path, "1h")


def test_a_range_holds_its_runs_and_loads(tmp_path, now):
    hog, victim, loads = out_of_memory(now - 2 * 3600)
    record(tmp_path, [hog, victim, make_run("recent", now - 60, 1)], loads)
    assert "1 run ended 0 failed 0 GPUs oversubscribed" in home(tmp_path, "1h")
    assert "3 runs ended 1 failed, 1 with a cause found 1 GPU over" in home(tmp_path, "6h")


def test_without_a_gpu_there_is_ram(tmp_path, now):
    record(tmp_path, [make_run("a", now - 9, 5), make_run("b", now - 7, 5)])
    text = home(tmp_path)
    assert re.search(r"Host RAM [\d.]+ GiB Peak 400 MiB", text)
    assert "GPU" not in text


def test_a_run_both_running_and_recorded_counts_once(tmp_path, now):
    run = make_run("a", now - 5, 5, [(0, 10 * GIB)])
    record(tmp_path, [run])
    running = (replace(run, id="temporary", outcome="unknown", started=run.started + 0.001),)
    assert "Peak 10.0 GiB" in home(tmp_path, running=running)
    assert "a passed demo" in words(explained(tmp_path, run, running=running))


def test_a_link_to_a_running_test_outlives_it(tmp_path, now):
    runs = [make_run("a", now - 5, 5), make_run("a", now - 5.1, 0.1), make_run("b", now - 5, 5)]
    live = Live(running=(replace(runs[0], id="temporary", outcome="unknown"),))
    (link,) = set(re.findall(r'href="runs/([^"]+)"', home_page(live, tmp_path, None)[1]))
    assert "a running demo" in words(run_page(live, tmp_path, link)[1])
    assert run_page(Live(), tmp_path, link)[0] == 404
    record(tmp_path, runs)
    assert f"run {runs[0].id}" in words(run_page(Live(), tmp_path, link)[1])


def test_the_present_is_shown_when_history_is_damaged(tmp_path, now):
    (tmp_path / FILE_NAME).write_bytes(b"junk" * 100)
    run = make_run("busy", now - 5, 5, [(0, 9 * GIB), (3, 4 * GIB)], outcome="unknown")
    text = home(tmp_path, cards=(CARD,), running=(run,), unnamed=2)
    assert "History cannot be read" in text
    assert "3 running now" in text
    assert "busy demo 4.0 GiB on GPU 0 200 MiB 5.00 s" in text
    assert "0 failed" not in text
    assert "busy running" in words(explained(tmp_path, with_provisional_id(run), running=(run,)))
    assert run_page(Live(), tmp_path, run.id)[0] == 503


def test_too_many_runs_shorten_the_period_and_say_so(tmp_path, now, monkeypatch):
    monkeypatch.setattr(served, "MAX_RUNS", 300)
    long = make_run("long", now - 500, 500)
    short = [make_run(f"t{n}", now - n - 2, 1, outcome="failed") for n in range(400)]
    record(tmp_path, [long, *short])
    text = home(tmp_path, "1h")
    assert "Shortened" in text
    assert "300 runs ended" in text
    assert "Bars for 200 of 300 runs" in text
    assert "These are the latest 20." in text
    assert "those that ended first are left out" in explained(tmp_path, long)


def test_a_run_page_says_who_held_what(tmp_path, now):
    hog, victim, loads = out_of_memory(now - 60)
    victim = replace(victim, notes=("A wrapper hid SIGSEGV.",))
    record(tmp_path, [hog, victim], loads)
    page = explained(tmp_path, victim)
    text = words(page)
    assert "hog held 60.0 GiB Outside tests: 1.0 GiB This test needed 30.0 GiB" in text
    assert "What to do: Run them apart. Worth knowing A wrapper hid SIGSEGV." in text
    assert "hog demo passed GPU 0 4.00 s" in text
    assert "No contention" not in text
    assert f'href="{hog.id}">hog</a> held' in page


def test_the_blamed_card_is_drawn_for_a_test_that_never_got_onto_it(tmp_path, now):
    hog, victim, loads = out_of_memory(now - 60)
    record(tmp_path, [hog, replace(victim, gpus=())], loads)
    assert "GPU 0 Simulated GPU · 80.0 GiB oversubscribed" in words(explained(tmp_path, victim))


def test_links_lead_to_the_right_repeat_and_to_a_test_long_gone(tmp_path, now):
    leakers = [make_run("leaker", now - ago, 1) for ago in (9000, 5000, 10)]
    repeats = [make_run("again", now - 100, 2), make_run("again", now - 97, 5)]
    cause = Cause("leaked_process", ("leaker",), "It held the port.", "End it.")
    overlaps = (Overlap("demo", "again", 5), Overlap("demo", "again", 2))
    victim = make_run("v", now - 100, 10, outcome="failed", causes=(cause,), overlaps=overlaps)
    record(tmp_path, [*leakers, *repeats, victim])
    links = re.findall(r'class="name" href="(\w+)"', explained(tmp_path, victim))
    assert links == [leakers[1].id, repeats[1].id, repeats[0].id]


@pytest.mark.parametrize(
    ("fields", "heading"),
    [
        ({}, "No contention was seen"),
        ({"coverage": "log"}, "Not watched"),
        ({"coverage": "partial"}, "No contention was seen in the part watched"),
        ({"gpus_watched": False}, "No contention was seen, but a GPU was out of sight"),
    ],
)
def test_no_contention_is_claimed_only_as_far_as_it_was_watched(tmp_path, now, fields, heading):
    run = make_run("lonely", now - 9, 1, outcome="crashed", **fields)
    record(tmp_path, [run])
    for page in (explained(tmp_path, run), render_report([run], [])):
        assert f"<h2>{heading}</h2>" in page
    for text in (home(tmp_path), words(render_report([run], []))):
        assert ("contention was seen" in text) == (run.coverage != "log")


def test_every_kind_of_run_can_be_shown_and_unknown_is_not_zero(tmp_path, now):
    unmeasured = {"memory_peak_bytes": None, "memory_timeline": ()}
    unmeasured["gpus"] = (GpuUse(0, "0:1", "MIG-0", None),)
    causes = tuple(Cause(kind, (), "Evidence.", "Remedy.") for kind in CAUSE_KINDS)
    runs = [make_run("a", now, 0, outcome=outcome, **unmeasured) for outcome in OUTCOMES]
    runs += [make_run("b", now, -1, coverage=coverage, **unmeasured) for coverage in COVERAGES]
    runs += [make_run("c", now, 0, outcome="failed", causes=causes, **unmeasured)]
    record(tmp_path, runs)
    pages = [words(explained(tmp_path, run)) for run in runs]
    assert all("Peak on GPU 0:1 unknown" in page for page in pages)
    for text in (*pages, home(tmp_path), words(render_report(runs, []))):
        assert "No memory measured" in text
        assert not re.search(r"\bNone\b| 0 MiB|0 GPUs", text)


def test_a_report_of_nothing():
    assert "No tests ran" in render_report([], [])


def test_a_large_report_is_cut_and_every_link_has_its_target(now):
    runs = [make_run(f"t{n}", now + n / 8, 1, [(0, n * 2**20)]) for n in range(3000)]
    hog, victim, loads = out_of_memory(now + 100)
    page = render_report([*runs, hog, victim], [make_load(now, 0, 0), *loads])
    targets = set(re.findall(r' id="([^"]+)"', page))
    assert {f"run-{hog.id}", f"run-{victim.id}"} <= set(re.findall(r'href="#([^"]+)"', page))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= targets
    assert f"details of {MAX_SECTIONS} of 3,002 runs" in page
    assert len(page) < 3 * 2**20
