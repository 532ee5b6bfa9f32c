"""What others' GPU exporters got wrong, as the daemon's metrics show it on simulated cards."""

import time
from contextlib import contextmanager
from pathlib import Path

import pynvml
import pytest

from tests.support.gpu import CONTEXT_BYTES, SimulatedGpus
from tests.support.suite import Suite
from tests.support.tools import GIB, exporter, wait_for

TEST_MEMORY = "ctest_test_gpu_memory_bytes"
UNATTRIBUTED = "ctest_gpu_memory_unattributed_bytes"


@pytest.fixture
def gpus(tmp_path):
    return SimulatedGpus(tmp_path / "gpus", [80 * GIB] * 4)


@pytest.fixture
def running(gpus, tmp_path):
    """Runs workloads, given as name=options, under ctest for the length of a block."""

    @contextmanager
    def run(**tests):
        suite, done = Suite(tmp_path / "build"), tmp_path / "done"
        for name, options in tests.items():
            visible = options.pop("visible", "0")
            command = gpus.workload(until=done, **options)
            suite.add(name, *command, ENVIRONMENT=f"CUDA_VISIBLE_DEVICES={visible}")
        ctest = suite.start(f"-j{len(tests)}")
        try:
            yield suite.project
        finally:
            done.touch()
            ctest.communicate()

    return run


def test_tests_are_charged_their_own_figures_on_the_card_where_nvml_lists_them(
    gpus, start_agent, running
):
    gpus.set_cuda_order([3, 2, 0, 1])
    agent = start_agent(env=gpus.env)
    small = {"mib": 1024, "busy": 0.2, "visible": "2,3"}
    large = {"mib": 3072, "busy": 0.6, "visible": "2,3"}
    managed = {"managed_mib": 70 * 1024, "visible": "2,3", "device": 1}
    with running(small=small, large=large, managed=managed) as project:
        for test, gpu, size in (("small", "0", GIB), ("large", "0", 3 * GIB), ("managed", "1", 0)):
            labels = {"project": project, "test": test, "gpu": gpu}
            agent.wait_for_value(TEST_MEMORY, size + CONTEXT_BYTES, **labels)
        agent.wait_for_value(UNATTRIBUTED, 70 * GIB, gpu="1")
        assert agent.scrape().value(UNATTRIBUTED, gpu="0") == 0
        assert len(agent.scrape().select(TEST_MEMORY, project=project)) == 3

        def busy():
            return agent.scrape().by("test", "ctest_test_gpu_busy_seconds_total", project=project)

        before = wait_for(lambda: (b := busy()).get("small") and b.get("large") and b)
        after = wait_for(lambda: (b := busy())["small"] > before["small"] and b)
        small_gain, large_gain = (after[test] - before[test] for test in ("small", "large"))
        assert large_gain == pytest.approx(3 * small_gain, abs=0.001)


def test_memory_that_is_not_available_is_left_out_but_the_test_is_counted(
    gpus, start_agent, running
):
    gpus.hide_process_memory()
    agent = start_agent(env=gpus.env)
    with running(hidden={"mib": 1024}) as project:
        agent.wait_for_value("ctest_gpu_tests", 1, gpu="0")
        assert not agent.scrape().select(TEST_MEMORY, project=project)
    (run,) = agent.wait_for_runs(project, 1)
    assert [use["memory_peak_bytes"] for use in run["gpus"]] == [None]


def test_pids_that_proc_lacks_are_unattributed_and_spoil_nothing(gpus, start_agent, running):
    no_such_pid = int(Path("/proc/sys/kernel/pid_max").read_text())
    gpus.list_process(0, no_such_pid, 5 * GIB, busy=0.5)
    agent = start_agent(env=gpus.env)
    with running(known={"mib": 1024}) as project:
        agent.wait_for_value(TEST_MEMORY, GIB + CONTEXT_BYTES, project=project)
        agent.wait_for_value(UNATTRIBUTED, 5 * GIB, gpu="0")
        agent.wait_for_value("ctest_exporter_source_up", 0, source="gpu_pids")
        assert not agent.scrape().value("ctest_test_gpu_busy_seconds_total", project=project)


def test_mig_slices_and_cards_with_no_framebuffer(gpus, start_agent, running):
    _, second = gpus.split_into_slices(0, [10 * GIB, 10 * GIB])
    gpus.remove_framebuffer(1)
    agent = start_agent(env=gpus.env)
    sliced, unified = {"mib": 9216, "visible": gpus.uuids[second]}, {"mib": 61440, "visible": "1"}
    with running(sliced=sliced, unified=unified) as project:
        agent.wait_for_value(TEST_MEMORY, 9 * GIB + CONTEXT_BYTES, project=project, gpu="0:1")
        agent.wait_for_value(TEST_MEMORY, 60 * GIB + CONTEXT_BYTES, project=project, gpu="1")
        scrape = agent.scrape()
    capacities = {"0:0": 10 * GIB, "0:1": 10 * GIB, "2": 80 * GIB, "3": 80 * GIB}
    assert scrape.by("gpu", "ctest_gpu_memory_capacity_bytes") == capacities
    used = {"0:0": 0, "0:1": 9 * GIB + CONTEXT_BYTES, "2": 0, "3": 0}
    assert scrape.by("gpu", "ctest_gpu_memory_used_bytes") == used
    assert set(scrape.by("gpu", "ctest_gpu_up").values()) == {1}


def test_xids_are_counted_and_a_lost_card_is_down_until_it_returns(gpus, start_agent):
    agent = start_agent(env=gpus.env)
    agent.wait_for_value("ctest_gpu_xid_errors_total", 0, gpu="1", **{"class": "hardware"})
    for code in (31, 31, 62, 45):
        gpus.raise_xid(1, code)
    agent.wait_for_value("ctest_gpu_xid_errors_total", 3, gpu="1", **{"class": "application"})
    scrape = agent.scrape()
    assert scrape.by("class", "ctest_gpu_xid_errors_total", gpu="1")["hardware"] == 1
    assert set(scrape.by("xid", "ctest_gpu_xid_last_timestamp_seconds")) == {"31", "45", "62"}

    gpus.lose(1)
    agent.wait_for_value("ctest_gpu_up", 0, gpu="1")
    scrape = agent.scrape()
    assert scrape.by("gpu", "ctest_gpu_up") == {"0": 1, "1": 0, "2": 1, "3": 1}
    assert scrape.value("ctest_gpu_memory_used_bytes", gpu="1") is None
    assert scrape.value("ctest_gpu_temperature_celsius", gpu="1") is None
    gpus.restore(1)
    agent.wait_for_value("ctest_gpu_up", 1, gpu="1")


def test_a_hung_driver_stalls_neither_scrapes_nor_shutdown(gpus, start_agent):
    agent = start_agent(env=gpus.env)
    agent.wait_for_value("ctest_gpu_up", 1, gpu="0")
    gpus.hang()
    hung_at = time.monotonic()
    agent.wait_for_value("ctest_gpu_up", 0, gpu="0")
    assert time.monotonic() - hung_at < 10
    assert agent.scrape().value("ctest_exporter_source_up", source="gpu") == 0
    agent.process.terminate()
    assert agent.process.wait(5) == 0
    wait_for(lambda: not gpus.in_use)


def test_tests_are_watched_while_the_driver_fails_and_cards_return_with_it(
    gpus, start_agent, running
):
    gpus.fail_init(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    agent = start_agent(env=gpus.env)
    with running(waiting={"mib": 1024}) as project:
        agent.wait_for_value("ctest_exporter_source_up", 0, source="gpu")
        wait_for(lambda: agent.scrape().value("ctest_test_memory_bytes", project=project))
        gpus.restore_init()
        agent.wait_for_value(TEST_MEMORY, GIB + CONTEXT_BYTES, project=project)


def test_released_cards_are_shown_as_such(gpus, start_agent):
    agent = start_agent(env=gpus.env)
    agent.wait_for_value("ctest_gpu_up", 1, gpu="0")
    exporter("gpus", "release", "--state-dir", agent.state_dir)
    assert not gpus.in_use
    agent.wait_for_value("ctest_exporter_gpus_released", 1)
    exporter("gpus", "resume", "--state-dir", agent.state_dir)
    agent.wait_for_value("ctest_exporter_gpus_released", 0)
    agent.wait_for_value("ctest_gpu_up", 1, gpu="0")
