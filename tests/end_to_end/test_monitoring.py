"""Real ctest on simulated cards, through the agent, Prometheus and Alertmanager."""

import collections
import contextlib
import sys
import time
from types import SimpleNamespace

import pytest

from ctest_dashboards.generate import dashboards, write_all
from ctest_dashboards.settings import Settings
from tests.support.agent import Agent
from tests.support.dashboards import Viewer
from tests.support.gpu import CONTEXT_BYTES, SimulatedGpus
from tests.support.prometheus import Alertmanager, Prometheus, Webhook
from tests.support.suite import Suite
from tests.support.tools import GIB, MIB, wait_for

SETTINGS = Settings(summary_interval=2)
BOARDS = dashboards(SETTINGS)
ALERT = "GpuMemoryOversubscribed"
HEAVY = ["train_large", "Suite/Case.x<int>(1) [gpu]", 'infer "fast"']
HEAVY_MIB = 30 * 1024
PEAK_WINDOW = 4

# Eight threads on one CPU wait for it, however many CPUs the machine has.
CROWDED = """
import hashlib, os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def spin(until=time.monotonic() + 1.5):
    while time.monotonic() < until:
        hashlib.sha256(bytes(1 << 20))
for _ in range(8):
    threading.Thread(target=spin).start()
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    gpus = SimulatedGpus(folder / "gpus", capacities=[80 * GIB, 80 * GIB])
    write_all(folder, SETTINGS)
    with contextlib.ExitStack() as running:
        agent = Agent(folder / "state", "--metrics.peak-window", PEAK_WINDOW, env=gpus.env)
        running.callback(agent.stop)
        agent.wait_until_ready().wait_for_value("ctest_gpu_up", 1, gpu="0")
        webhook = running.enter_context(Webhook())
        alertmanager = running.enter_context(Alertmanager(folder / "alertmanager", webhook))
        rules = [folder / "rules/*.yml"]
        prometheus = running.enter_context(
            Prometheus(
                folder / "prometheus", [agent.address], rules=rules, alertmanager=alertmanager
            )
        )
        prometheus.wait_until_scraping()
        yield SimpleNamespace(
            gpus=gpus, agent=agent, webhook=webhook, prometheus=prometheus, started=time.time()
        )


def counted(stack, suite):
    """The runs of a suite by name and outcome, with the query that the docs give."""
    runs = f'sum_over_time(instance_test:ctest_runs:new{{project="{suite.project}"}}[1h])'
    found = stack.prometheus.query(f"sum by (test, outcome) ({runs})")
    return collections.Counter({(labels["test"], labels["outcome"]): n for labels, n in found})


def wait_until_counted(stack, suite, verdicts):
    wait_for(lambda: counted(stack, suite).total() >= len(verdicts), "the runs to be counted")


@pytest.fixture(scope="module")
def overrun(stack, tmp_path_factory):
    """Three tests that fit a card one at a time run at -j1, then at -j3."""
    suite = Suite(tmp_path_factory.mktemp("heavy"))
    for index, name in enumerate(HEAVY):
        delay = 0.2 + 0.4 * index
        suite.add(name, *stack.gpus.workload(mib=HEAVY_MIB, delay=delay, seconds=2.5 - delay))
    serial = suite.run("-j1", env=stack.gpus.env)
    wait_until_counted(stack, suite, serial)
    # Alerts are another group, which has seen the run's end only after another evaluation.
    evaluations = "count_over_time(instance:ctest_agent:up[1h])"
    [(_, so_far)] = stack.prometheus.query(evaluations)
    wait_for(lambda: stack.prometheus.query(evaluations)[0][1] >= so_far + 2, "more evaluations")
    serial_alerts = stack.prometheus.query('count_over_time(ALERTS{gpu!=""}[1h])')
    parallel = suite.run("-j3", env=stack.gpus.env)
    wait_until_counted(stack, suite, serial + parallel)
    return SimpleNamespace(
        suite=suite, serial=serial, serial_alerts=serial_alerts, parallel=parallel
    )


def viewer(stack, suite, test):
    chosen = {"host": stack.agent.address, "gpu": "0", "project": suite.project, "test": test}
    return Viewer(stack.prometheus, stack.started - 60, time.time(), 1, **chosen)


def test_the_suite_is_quiet_one_at_a_time(overrun):
    assert overrun.serial == sorted((name, "passed") for name in HEAVY)
    assert overrun.serial_alerts == []


def test_an_overrun_reaches_the_webhook_naming_its_tests_and_resolves(stack, overrun):
    alert, *_ = wait_for(lambda: stack.webhook.alerts(ALERT, "firing"), "the alert")
    assert alert["labels"]["instance"] == stack.agent.address
    assert alert["labels"]["gpu"] == "0"
    description = alert["annotations"]["description"]
    assert description.startswith("Demand reached 91.52GiB against a capacity of 80GiB.")
    for name in HEAVY:
        assert f"{name} (30.51GiB)" in description
    [resolved] = wait_for(lambda: stack.webhook.alerts(ALERT, "resolved"), "it to resolve")
    assert resolved["fingerprint"] == alert["fingerprint"]


def test_dashboards_show_the_true_failures_and_peaks(stack, overrun):
    [failed] = [name for name, outcome in overrun.parallel if outcome == "failed"]
    for name in HEAVY:
        looking = viewer(stack, overrun.suite, name)
        for title, truth in [
            ("Runs", 2),
            ("Failures", name == failed),
            ("Highest GPU peak", HEAVY_MIB * MIB + CONTEXT_BYTES),
        ]:
            assert looking.read(BOARDS["ctest-test"], title) == [({}, [truth])], (name, title)
    causes = viewer(stack, overrun.suite, failed).read(BOARDS["ctest-test"], "Failures by cause")
    assert [labels for labels, _ in causes] == [{"cause": "gpu_memory"}]


def test_every_dashboard_query_returns_data(stack, overrun, tmp_path):
    gpus, release = stack.gpus, tmp_path / "release"
    suite = Suite(tmp_path / "troubled")
    for size in (1024, 4096):
        suite.test_file.write_text("")
        suite.add("grows", *gpus.workload(mib=size, seconds=0.5))
        suite.run(env=gpus.env)
        recorded = f'test:ctest_memory_need_bytes:max{{test="grows"}} > {size * MIB}'
        wait_for(lambda query=recorded: stack.prometheus.query(query), "the need to be recorded")
    survivor = gpus.workload(mib=1024, until=release)
    suite.add("leaks", "sh", "-c", '"$@" >/dev/null 2>&1 & sleep 0.5', "sh", *survivor)
    suite.add("crowded", sys.executable, "-c", CROWDED)
    try:
        suite.run("-j3", env=gpus.env)
        gpus.raise_xid(1, 79)
        stack.agent.wait_for_value(
            "ctest_gpu_xid_errors_total", 1, gpu="1", **{"class": "hardware"}
        )
        gpus.lose(1)
        [failed] = [name for name, outcome in overrun.parallel if outcome == "failed"]
        deadline = time.monotonic() + 30
        while empty := viewer(stack, overrun.suite, failed).unanswered(BOARDS):
            assert time.monotonic() < deadline, empty
    finally:
        release.touch()
        gpus.restore(1)


def test_counts_equal_ctests_across_a_restart_of_prometheus(stack, tmp_path):
    suite = Suite(tmp_path).add("passes", "sleep", "0.5").add("fails", "false")
    suite.add("crashes", "sh", "-c", "kill -SEGV $$")
    verdicts = suite.run() + suite.run()
    wait_until_counted(stack, suite, verdicts)
    stack.prometheus.stop()
    verdicts += suite.run()
    stack.prometheus.start()
    verdicts += suite.run("-E", "crashes")
    wait_until_counted(stack, suite, verdicts)
    assert counted(stack, suite) == collections.Counter(verdicts)
