"""Oversubscription shows in demand, though no card is ever full."""

import pynvml
import pytest

from tests.support.gpu import CONTEXT_BYTES, SimulatedGpus
from tests.support.host import memory_limit
from tests.support.programs import python
from tests.support.tools import GIB, MIB, exporter, wait_for

NEED = 30 * GIB + CONTEXT_BYTES


@pytest.fixture
def gpus(tmp_path):
    return SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB, 80 * GIB])


def involved(scrape, metric="ctest_gpu_oversubscribed_test_demand_bytes", **labels):
    return scrape.by("test", metric, **labels)


@pytest.mark.parametrize("delay", [0.5, 0], ids=["victim_seen", "victim_gone_at_once"])
def test_three_large_tests(start_agent, suite, gpus, delay):
    for name in "abc":
        workload = gpus.workload(mib=30 * 1024, delay=delay, seconds=0.7)
        suite.add(name, *workload, ENVIRONMENT=f"NAME={name}")
    agent = start_agent(env=gpus.env)

    assert {outcome for _, outcome in suite.run(env=gpus.env)} == {"passed"}
    runs = agent.wait_for_runs(suite.project, 3)
    assert [o for run in runs for o in run["overlaps"] if o["project"] == suite.project] == []
    scrape = agent.scrape()
    capacity = scrape.value("ctest_gpu_memory_capacity_bytes", gpu="0")
    assert scrape.value("ctest_gpu_memory_demand_bytes", gpu="0") == pytest.approx(NEED, rel=0.01)
    assert scrape.value("ctest_gpu_oversubscribed_seconds_total", gpu="0") == 0
    assert involved(scrape) == {}

    assert [outcome for _, outcome in suite.run("-j3", env=gpus.env)].count("failed") == 1
    agent.wait_for_runs(suite.project, 6)
    scrape = agent.scrape()
    assert scrape.value("ctest_gpu_memory_peak_bytes", gpu="0") < 0.8 * capacity
    assert scrape.value("ctest_gpu_memory_demand_bytes", gpu="0") > capacity
    assert scrape.value("ctest_gpu_memory_demand_bytes", gpu="1") == 0
    everyone = dict.fromkeys("abc", NEED)
    assert involved(scrape, gpu="0") == everyone
    assert involved(scrape, "ctest_test_gpu_memory_need_bytes", project=suite.project) == everyone
    if delay:
        assert 0 < scrape.value("ctest_gpu_oversubscribed_seconds_total", gpu="0") < 2


def test_tests_that_cannot_be_told_apart_while_they_run(start_agent, suite, gpus):
    for name in "abc":
        suite.add(name, *gpus.workload(mib=30 * 1024, delay=0.5, seconds=1))
    agent = start_agent(env=gpus.env)
    suite.run(env=gpus.env)
    agent.wait_for_runs(suite.project, 3)
    suite.run("-j3", env=gpus.env)

    [victim] = [run for run in agent.wait_for_runs(suite.project, 6) if run["outcome"] == "failed"]
    assert sorted([victim["test"], *victim["causes"][0]["tests"]]) == ["a", "b", "c"]
    scrape = agent.scrape()
    assert involved(scrape) == dict.fromkeys("abc", NEED)
    assert scrape.value("ctest_gpu_oversubscribed_seconds_total", gpu="0") > 0


def test_imported_needs_count_at_once_and_the_window_closes(start_agent, suite, gpus, tmp_path):
    for name, mib in (("a", 1), ("b", 2)):
        suite.add(name, *gpus.workload(mib=mib, until=suite.gate))
    agent = start_agent("--metrics.peak-window", "1s", env=gpus.env)
    running = suite.start("-j2", env=gpus.env)
    agent.wait_until_running(suite.project, {"a", "b"})
    (tmp_path / "UT_resource.log").write_text("a:51200:0:0\nb:40960:0:0\n")
    exporter("import", "--state-dir", agent.state_dir, tmp_path / "UT_resource.log")

    wait_for(lambda: involved(agent.scrape()) == {"a": 50 * GIB, "b": 40 * GIB})
    suite.open_gate()
    running.communicate()
    agent.wait_for_value("ctest_gpu_memory_demand_bytes", 0, gpu="0")
    for run in agent.wait_for_runs(suite.project, 2):
        assert 0 < run["gpus"][0]["oversubscribed_seconds"] <= run["gpus"][0]["shared_seconds"]
        assert ["0"] in [overlap["gpus"] for overlap in run["overlaps"]]


def test_a_test_that_shrank_is_believed(start_agent, suite, gpus):
    agent = start_agent(env=gpus.env)
    needs = []
    for count, (mib, code) in enumerate([(4096, 0), (1, 1), (1024, 0), (1024, 0), (1024, 0)], 1):
        suite.test_file.write_text("")
        suite.add("t", *gpus.workload(mib=mib, seconds=0.3, exit_code=code)).run(env=gpus.env)
        agent.wait_for_runs(suite.project, count)
        need = agent.scrape().value("ctest_test_gpu_memory_need_bytes", project=suite.project)
        needs.append((need - CONTEXT_BYTES) / GIB)
    assert needs == [4, 4, 4, 4, 1]


def test_mapped_files_are_no_need(start_agent, suite):
    (suite.directory / "data").write_bytes(bytes(100 * MIB))
    mapping = "m = mmap.mmap(os.open('data', 0), 0, prot=1); m[::4096]"
    suite.add("t", *python(f"import mmap; {mapping}; own = take(20); time.sleep(0.8)"))
    agent = start_agent()
    suite.run()
    assert agent.wait_for_runs(suite.project, 1)[0]["memory_peak_bytes"] > 120 * MIB
    need = agent.scrape().value("ctest_test_memory_need_bytes", project=suite.project)
    assert 20 * MIB < need < 40 * MIB


def test_a_failing_driver_does_not_erase_a_need(start_agent, suite, gpus):
    suite.add("t", *gpus.workload(mib=30 * 1024, seconds=0.3))
    seeing = start_agent(env=gpus.env)
    suite.run(env=gpus.env)
    seeing.wait_for_runs(suite.project, 1)
    seeing.stop()
    gpus.fail_init(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    blind = start_agent(env=gpus.env)
    suite.run("--repeat-until-fail", 4, env=gpus.env)
    assert [run["gpus_watched"] for run in blind.wait_for_runs(suite.project, 5)].count(True) == 1
    assert blind.scrape().value("ctest_test_gpu_memory_need_bytes", project=suite.project) == NEED


def test_ram_demand_honours_a_containers_limit(start_agent, suite):
    for name in "ab":
        suite.add(
            name, *python(f"wait('{suite.gate}') if os.environ.get('HOLD') else take(200)#{name}")
        )
    agent = start_agent()
    with memory_limit(300 * MIB) as limited:
        suite.run(prefix=limited)
        agent.wait_for_runs(suite.project, 2)
        metric = "ctest_host_oversubscribed_test_demand_bytes"
        assert involved(agent.scrape(), metric, project=suite.project) == {}
        running = suite.start("-j2", prefix=limited, env={"HOLD": "1"})
        found = wait_for(lambda: agent.scrape().select(metric, project=suite.project))
        suite.open_gate()
        running.communicate()

    assert {sample.labels["test"] for sample in found} == {"a", "b"}
    pool = found[0].labels["pool"]
    assert agent.scrape().value("ctest_host_memory_capacity_bytes", pool=pool) == 300 * MIB
