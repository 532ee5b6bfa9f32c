"""The dashboards and rules on a real Prometheus that holds a simulated past."""

import time

import pytest

from ctest_dashboards.generate import dashboards
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog
from tests.support.dashboards import Viewer, panels
from tests.support.fleet import STRETCH, Fleet, backfill
from tests.support.fleet.simulation import ODD_NAME
from tests.support.prometheus import Prometheus
from tests.support.tools import GIB

TOP = 4
BOARDS = dashboards(Settings(top=TOP))
INTERVAL = 60
WEEK = 7 * 86400
START = int(time.time()) // STRETCH * STRETCH - WEEK


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    size = {"hosts": 2, "cards": 4, "jobs": 8, "tests": 80, "tests_per_host": 80}
    fleet = Fleet(START, START + 3 * STRETCH + 600, interval=INTERVAL, **size)
    with Prometheus(tmp_path_factory.mktemp("prometheus")) as prometheus:
        for _ in range(4):
            fleet.load_stretch([prometheus])
        yield fleet, prometheus


def viewer(history, test=ODD_NAME):
    fleet, prometheus = history
    chosen = {"host": "ci-01", "gpu": "0", "project": "tensor", "test": test}
    return Viewer(prometheus, START, fleet.now, INTERVAL, **chosen)


def test_failures_of_each_test_equal_the_truth(history):
    truth = history[0].hosts[0].failures
    shown = {
        name: viewer(history, name).read(BOARDS["ctest-test"], "Failures")[0][1][0]
        for name in truth
    }
    assert truth.total() > 10
    assert shown == truth


def test_bars_of_failures_add_up_to_the_truth(history):
    bars = viewer(history).read(BOARDS["ctest-hotspots"], "Failures by cause")
    assert {labels["cause"]: sum(values) for labels, values in bars} == history[0].hosts[0].causes


def test_an_odd_name_works_as_a_variable(history):
    [(_, [peak])] = viewer(history).read(BOARDS["ctest-test"], "Highest GPU peak")
    assert [peak] == [test.gpu for test in history[0].tests if test.name == ODD_NAME]


def test_the_heaviest_across_hosts_equal_the_truth(history):
    shown = viewer(history).read(BOARDS["ctest-memory"], "Highest RAM peaks, anywhere")
    truth = sorted(history[0].tests, key=lambda test: test.ram)[-TOP:]
    assert {labels["test"]: peak for labels, [peak] in shown} == {t.name: t.ram for t in truth}


def test_panels_rank_and_cut_tests(history):
    looking = viewer(history)
    for board in BOARDS.values():
        for panel in panels(board):
            for target in panel["targets"]:
                tests = {labels.get("test") for labels, _ in looking.ask(panel, target)}
                assert len(tests - {None}) <= TOP, panel["title"]


def test_a_healthy_busy_host_raises_no_alert(history):
    fleet, prometheus = history
    raised = prometheus.query("group by (instance) (count_over_time(ALERTS[1d]))", time=fleet.now)
    assert fleet.hosts[1].outcomes["passed"] > 500
    assert {labels.get("instance") for labels, _ in raised} - {None} == {"ci-01"}


def test_a_spike_in_one_scrape_shows_across_a_week(tmp_path):
    name = catalog.GPU_MEMORY_PEAK_BYTES.name
    samples = [
        (when * 1000, 70 * GIB if index == 5003 else GIB)
        for index, when in enumerate(range(START, START + WEEK, INTERVAL))
    ]
    with Prometheus(tmp_path) as prometheus:
        backfill.write(
            [prometheus], {(("__name__", name), ("gpu", "0"), ("instance", "a")): samples}
        )
        week = Viewer(prometheus, START, START + WEEK, INTERVAL, host="a", gpu="0")
        [(_, values)] = week.read(BOARDS["ctest-memory"], "Memory on GPU $gpu", "Peak use")
    assert len(values) < len(samples) / 10
    assert max(values) == 70 * GIB
