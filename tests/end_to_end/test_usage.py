"""What each test uses, as metrics and as recorded."""

import subprocess

import pytest

from tests.support.gpu import CONTEXT_BYTES, SimulatedGpus
from tests.support.host import as_nobody, give_to_nobody, in_container
from tests.support.programs import python
from tests.support.suite import Suite, outcomes
from tests.support.tools import GIB, MIB, cmake_tool, require, wait_for


@pytest.fixture
def gpus(tmp_path):
    return SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB, 80 * GIB])


def add_gpu_tests(suite, gpus):
    suite.add("small", *gpus.workload(mib=1024, until=suite.gate))
    wrapper = [cmake_tool("cmake"), "-E", "env", "CUDA_VISIBLE_DEVICES=1"]
    suite.add("wrapped", *wrapper, *gpus.workload(mib=3072, until=suite.gate))
    suite.add("two_cards", *gpus.workload(mib=2048, cards=2, until=suite.gate))
    one = " ".join(map(str, gpus.workload(mib=100, until=suite.gate)))
    suite.add("two_processes", "sh", "-c", f"{one} & {one}; wait")
    return {
        ("small", "0"): GIB + CONTEXT_BYTES,
        ("wrapped", "1"): 3 * GIB + CONTEXT_BYTES,
        ("two_cards", "0"): 2 * GIB + CONTEXT_BYTES,
        ("two_cards", "1"): 2 * GIB + CONTEXT_BYTES,
        ("two_processes", "0"): 2 * (100 * MIB + CONTEXT_BYTES),
    }


def check_gpu_memory(agent, suite, running, expected):
    def series(name):
        samples = agent.scrape().select(name, project=suite.project)
        return {(s.labels["test"], s.labels["gpu"]): s.value for s in samples}

    wait_for(lambda: series("ctest_test_gpu_memory_bytes") == expected, "each test's memory")
    assert agent.scrape().by("gpu", "ctest_gpu_tests") == {"0": 3, "1": 2}
    suite.open_gate()
    running.communicate()
    runs = agent.wait_for_runs(suite.project, 4)
    assert {run["outcome"] for run in runs} == {"passed"}
    recorded = {
        (run["test"], str(use["index"])): use["memory_peak_bytes"]
        for run in runs
        for use in run["gpus"]
    }
    assert recorded == series("ctest_test_gpu_memory_peak_bytes") == expected
    assert set(series("ctest_test_gpu_memory_bytes").values()) == {0}


def test_gpu_memory_per_test_and_card(start_agent, suite, gpus, ctest):
    expected = add_gpu_tests(suite, gpus)
    agent = start_agent(env=gpus.env)
    check_gpu_memory(agent, suite, suite.start("-j4", ctest=ctest, env=gpus.env), expected)


def test_in_a_container(start_agent, suite, gpus, ctest):
    expected = add_gpu_tests(suite, gpus)
    agent = start_agent(env=gpus.env)
    running = suite.start("-j4", ctest=ctest, env=gpus.env, prefix=in_container(suite.directory))
    check_gpu_memory(agent, suite, running, expected)


def test_as_an_ordinary_user(start_agent, suite, gpus, ctest, tmp_path):
    expected = add_gpu_tests(suite, gpus)
    give_to_nobody(tmp_path)
    nobody = as_nobody(tmp_path)
    agent = start_agent(env=gpus.env, prefix=nobody)
    assert agent.scrape().value("ctest_exporter_info", mode="polling") == 1
    assert "CAP_NET_ADMIN" in agent.log
    running = suite.start("-j4", ctest=ctest, env=gpus.env, prefix=nobody)
    check_gpu_memory(agent, suite, running, expected)


def test_an_ordinary_user_is_told_of_tests_it_cannot_see(start_agent, suite, tmp_path):
    suite.add("roots", "sh", "-c", suite.wait)
    give_to_nobody(tmp_path)
    agent = start_agent(prefix=as_nobody(tmp_path))
    running = suite.start()
    agent.wait_for_value("ctest_exporter_source_up", 0, source="process_access")
    assert agent.running(suite.project) == set()
    suite.open_gate()
    running.communicate()


def test_equal_paths_in_two_containers_are_two_trees(start_agent, suite, tmp_path):
    other = Suite(tmp_path / "other").add("theirs", "sh", "-c", suite.wait)
    suite.add("ours", "sh", "-c", suite.wait)
    agent = start_agent()
    runners = [tree.start(prefix=in_container(tree.directory)) for tree in (suite, other)]
    agent.wait_until_running(suite.project, {"ours"})
    agent.wait_until_running(other.project, {"theirs"})
    suite.open_gate()
    assert [runner.wait() for runner in runners] == [0, 0]


def test_a_spike_outlives_its_test_for_every_scraper(start_agent, suite, gpus):
    suite.add("spiky", *gpus.workload(mib=100, seconds=0.8, spike_mib=4096, spike_ms=200))
    agent = start_agent(env=gpus.env)
    suite.run(env=gpus.env)
    agent.wait_for_runs(suite.project, 1)

    peak = 4196 * MIB + CONTEXT_BYTES
    for scrape in (agent.scrape(), agent.scrape()):
        assert scrape.value("ctest_test_gpu_memory_peak_bytes", project=suite.project) == peak
        assert scrape.value("ctest_gpu_memory_peak_bytes", gpu="0") == pytest.approx(peak, rel=0.01)
        assert scrape.value("ctest_gpu_memory_used_bytes", gpu="0") == 0
    lint = [require("promtool"), "check", "metrics"]
    result = subprocess.run(lint, input=scrape.text, text=True, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_cpu_ram_and_disk(start_agent, suite):
    children = "for _ in range(40):\n  if not os.fork(): burn(0.01); os._exit(0)\n  os.wait()"
    suite.add("brief_children", *python(children))
    suite.add("brief_spike", *python("take(200)"))
    workers = (
        "shared = take(150)\nfor _ in range(3):\n"
        "  if not os.fork(): own = take(50); time.sleep(1.5); os._exit(0)\n"
        "for _ in range(3): os.wait()"
    )
    suite.add("forked_workers", *python(workers))
    writer = "with open('data', 'wb') as f: f.write(take(20)); f.flush(); os.fsync(f.fileno())"
    suite.add("writer", *python(writer))
    agent = start_agent()
    suite.run()

    runs = agent.runs_by_test(suite.project, 4)
    assert 0.4 <= runs["brief_children"]["cpu_seconds"] < 1.0
    assert 200 * MIB < runs["brief_spike"]["memory_peak_bytes"] < 230 * MIB
    assert 300 * MIB < runs["forked_workers"]["memory_peak_bytes"] < 340 * MIB
    assert runs["forked_workers"]["processes_peak"] == 4
    assert 20 * MIB <= runs["writer"]["disk_written_bytes"] < 22 * MIB
    cpu = agent.scrape().by("test", "ctest_test_cpu_seconds_total", project=suite.project)
    assert cpu == {name: run["cpu_seconds"] for name, run in runs.items()}


def test_a_daemon_belongs_to_its_test_and_then_leaks(start_agent, suite, gpus):
    holder = " ".join(map(str, gpus.workload(mib=1024, until=suite.gate)))
    script = f"(setsid {holder} >/dev/null 2>&1 3>&- &); until [ -e go ]; do sleep 0.05; done"
    suite.add("leaky", "sh", "-c", script)
    agent = start_agent(env=gpus.env)
    running = suite.start(env=gpus.env)
    held = GIB + CONTEXT_BYTES
    agent.wait_for_value("ctest_test_gpu_memory_bytes", held, project=suite.project)
    (suite.directory / "go").touch()
    running.communicate()

    agent.wait_for_value("ctest_test_leaked_gpu_memory_bytes", held, project=suite.project)
    scrape = agent.scrape()
    assert scrape.value("ctest_test_leaked_processes", project=suite.project) == 1
    assert scrape.value("ctest_test_running", project=suite.project) == 0
    assert agent.wait_for_runs(suite.project, 1)[0]["leaked_processes"] == 1
    suite.open_gate()
    agent.wait_for_value("ctest_test_leaked_processes", None, project=suite.project)


def test_series_are_capped_and_expire(start_agent, suite, gpus):
    suite.add("fails", "sh", "-c", "sleep 0.2; exit 1")
    for number in range(100):
        suite.add(f"t{number}", *gpus.workload(mib=number + 1))
    agent = start_agent("--metrics.max-tests", 20, "--metrics.retention", "4s", env=gpus.env)

    def device_series(scrape):
        return {
            (s.name, *s.labels.values()) for s in scrape.samples if "_gpu_memory" in s.name[:16]
        }

    wait_for(lambda: len(agent.scrape().select("ctest_gpu_memory_utilization_ratio")) == 2)
    before = device_series(agent.scrape())
    expected = suite.run(env=gpus.env)
    assert outcomes(agent.wait_for_runs(suite.project, 101)) == expected

    scrape = agent.scrape()
    exported = scrape.by("test", "ctest_test_running", project=suite.project)
    assert len(exported) <= 20
    assert scrape.value("ctest_exporter_tests_dropped_total") >= 70
    assert device_series(scrape) == before
    wait_for(lambda: suite.project not in agent.scrape().text, "the series to expire")
