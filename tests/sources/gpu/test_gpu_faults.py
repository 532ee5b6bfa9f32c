"""Cards and drivers that fail, and the sampler process itself."""

import os
import signal
import subprocess
import sys
import threading
from unittest.mock import Mock

import psutil
import pynvml
import pytest

from ctest_exporter.model.gpu import Card, CardDown, CardMemory, CardsListed, XidSeen
from ctest_exporter.model.health import Health
from ctest_exporter.sources.gpu import retry
from ctest_exporter.sources.gpu.child import Child
from ctest_exporter.sources.gpu.messages import Heartbeat
from ctest_exporter.sources.gpu.source import MAX_ABANDONED, NOT_ANSWERING, GpuSource, survey
from tests.support.tools import GIB, wait_for


@pytest.mark.parametrize("error", [pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_UNKNOWN])
def test_a_lost_card_is_down_while_the_other_carries_on(gpus, watch, error):
    watcher = watch()
    gpus.raise_xid(1, 79)
    gpus.lose(1, error)
    watcher.until(lambda: not watcher.memory("1") and watcher.last(XidSeen, "1"), timeout=10)
    assert watcher.health.detail == f"GPU 1: {pynvml.NVMLError(error)}"
    gpus.hold_unowned(0, GIB)
    watcher.until_memory("0", used_bytes=GIB)

    gpus.restore(1)
    watcher.until(lambda: watcher.memory("1") and watcher.health.up, timeout=10)
    assert [down.gpu for down in watcher.all(CardDown)] == ["1"]


def test_a_card_that_is_lost_from_the_start_is_down_until_it_answers(gpus, watch):
    gpus.lose(0)
    watcher = watch()
    assert (watcher.cards["0"].uuid, watcher.last(CardDown).gpu) == ("", "0")
    gpus.restore(0)
    watcher.until(lambda: watcher.memory("0") and watcher.health.up, timeout=10)
    assert watcher.cards["0"].uuid == gpus.uuids[0]


def test_with_every_card_lost_nvml_is_loaded_afresh_and_the_cards_keep_their_names(gpus, watch):
    watcher = watch()
    gpus.lose(0)
    gpus.lose(1)
    watcher.until(lambda: len(watcher.all(CardDown)) == 2)
    watcher.poll(skip=5)
    watcher.until(lambda: len(watcher.all(CardsListed)) == 2)
    assert gpus.state.inits == 2
    assert [card.uuid for card in watcher.cards.values()] == gpus.uuids


def test_a_sampler_that_dies_is_replaced_and_a_card_that_vanished_stays_down(gpus, watch):
    watcher = watch()
    gpus.state.cards = 1
    watcher.samplers[0].send_signal(signal.SIGKILL)
    watcher.until(lambda: not watcher.memory("0"))
    assert "sampler ended" in watcher.health.detail
    watcher.poll(skip=2)
    watcher.until(lambda: watcher.health.detail == "GPU 1: the driver no longer lists it")
    assert watcher.memory("0")
    assert watcher.cards["1"].uuid == gpus.uuids[1]


def test_a_hung_driver_is_down_within_ten_seconds_and_heals(gpus, watch):
    watcher = watch()
    threads = threading.active_count()
    gpus.hang()
    for _ in range(9):
        watcher.poll(skip=1)
    assert [(down.gpu, down.reason) for down in watcher.all(CardDown)] == [
        ("0", NOT_ANSWERING),
        ("1", NOT_ANSWERING),
    ]
    assert not watcher.health.up
    for _ in range(20):
        watcher.poll(skip=10)
    watcher.until(lambda: len(watcher.samplers) == 1)
    assert threading.active_count() == threads

    gpus.unhang()
    watcher.until(lambda: watcher.health.up and watcher.memory("0"), timeout=10)


def test_a_card_read_early_in_a_slow_start_is_up_once_the_start_ends(monkeypatch):
    card = Card("0", 0, "GPU-0", "scripted")
    memory = CardMemory(1.0, "0", GIB, 0, {})
    child = Mock(ended=False)
    child.read.side_effect = [[CardsListed("1", (card,)), memory], [], [Heartbeat()]]
    monkeypatch.setattr("ctest_exporter.sources.gpu.source.Child", lambda *_: child)
    source = GpuSource(0.01, None)
    seen = [news for now in (0, 1, 8, 9) for news in source.poll(now)]
    assert seen[-2:] == [memory, Health("gpu", True)]


def test_samplers_that_cannot_die_do_not_pile_up(gpus, watch, monkeypatch):
    watcher = watch()
    gpus.hang()
    stuck = []
    with monkeypatch.context() as patch:
        patch.setattr(Child, "kill", lambda child: stuck.append(child))
        for _ in range(30):
            watcher.poll(skip=100)
    assert len(stuck) == MAX_ABANDONED
    watcher.until(lambda: len(watcher.samplers) == MAX_ABANDONED)

    gpus.unhang()
    for child in stuck:
        child.kill()
    watcher.until(lambda: watcher.health.up, timeout=10)


def test_a_survey_of_a_hung_driver_gives_up(gpus):
    gpus.hang()
    assert survey(timeout=0.5) == ([], "", NOT_ANSWERING, False)


def test_init_errors_are_explained_and_outlived(gpus, watch):
    gpus.fail_init(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    watcher = watch()
    assert "version mismatch" in watcher.health.detail
    assert not watcher.source.absent
    for error, words in (
        (pynvml.NVML_ERROR_UNKNOWN, "Unknown Error"),
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, "no NVIDIA driver is loaded"),
    ):
        gpus.fail_init(error)
        watcher.poll(skip=2)
        watcher.until(lambda words=words: words in watcher.health.detail)
    assert not watcher.all((CardsListed, CardDown))

    gpus.restore_init()
    watcher.poll(skip=2)
    watcher.until(lambda: watcher.health.up and watcher.memory())


def test_without_a_driver_few_samplers_start_yet_one_that_appears_is_picked_up(
    gpus, watch, monkeypatch
):
    # This host's own files would also count, such as its linker cache when a package installs.
    monkeypatch.setattr(retry, "DRIVER_FILES", ())
    (gpus.directory / "libnvidia-ml.so.1").unlink()
    if survey().cards:
        pytest.skip("this host has a real driver")
    watcher = watch(busy=False)
    assert "no NVIDIA driver" in watcher.health.detail
    assert watcher.source.absent
    with monkeypatch.context() as patch:
        patch.setattr(Child, "__init__", lambda *_: pytest.fail("a sampler was started"))
        for _ in range(300):
            watcher.poll(skip=1)
    assert watcher.seen == [watcher.health]

    gpus.install_driver()
    watcher.poll(skip=2)
    watcher.until(lambda: watcher.health.up and watcher.memory())
    assert not watcher.source.absent


def test_the_sampler_sleeps_while_idle_and_wakes_when_told(gpus, watch):
    watcher = watch(busy=False)
    calls = gpus.state.memory_calls
    gpus.hold_unowned(0, GIB)
    watcher.until_memory(used_bytes=GIB)
    assert gpus.state.memory_calls - calls < 20
    watcher.source.set_busy(True)
    wait_for(lambda: gpus.state.memory_calls - calls > 60, timeout=10)


def test_the_sampler_dies_with_its_parent_even_inside_a_hung_call(gpus):
    script = (
        "import sys; from ctest_exporter.sources.gpu.source import GpuSource\n"
        "source = GpuSource(0.01, None); source.poll(0); sys.stdin.read()"
    )
    gpus.hang()
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as parent:
        wait_for(lambda: gpus.in_use)
        (sampler,) = psutil.Process(parent.pid).children()
        assert os.getsid(sampler.pid) == sampler.pid
        parent.kill()
        wait_for(lambda: not gpus.in_use)


def test_the_sampler_imports_nothing_from_the_current_folder(gpus, watch, tmp_path, monkeypatch):
    for module in ("pynvml", "msgspec", "threading"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    assert watch().health.up


def test_a_state_folder_that_cannot_be_made_does_not_stop_sampling(gpus, watch, tmp_path):
    (tmp_path / "file").touch()
    assert watch(state_dir=tmp_path / "file" / "state").health.up
