"""What the source reports from cards that work, across the kinds of card and driver."""

import subprocess

import psutil
import pynvml
import pytest

from ctest_exporter.model.gpu import (
    Card,
    CardActivity,
    CardMemory,
    CardsListed,
    CardVitals,
    XidSeen,
)
from ctest_exporter.sources.gpu.source import list_cards, survey
from tests.support.gpu import CONTEXT_BYTES, RESERVED_BYTES
from tests.support.tools import GIB, MIB, require, require_root


def test_cards_are_listed_with_capacity_less_reserved(gpus, watch):
    watcher = watch()
    assert watcher.health.up
    assert watcher.cards["1"] == Card("1", 1, gpus.uuids[1], "Simulated GPU")
    assert watcher.last(CardsListed).driver_version == "580.0.simulated"
    assert (watcher.memory("1").capacity_bytes, watcher.memory("1").used_bytes) == (40 * GIB, 0)


@pytest.mark.parametrize("allowed", [True, False])
def test_peer_access_is_given_for_each_ordered_pair(gpus, watch, allowed):
    gpus.set_peer_access(allowed)
    assert watch().last(CardsListed).peer_access == (("0", "1", allowed), ("1", "0", allowed))


def test_each_process_gets_its_own_memory_and_activity(watch, hold):
    watcher = watch()
    small, large = hold(mib=1024, busy=0.2), hold(mib=3072, busy=0.6)
    sizes = {small.pid: GIB + CONTEXT_BYTES, large.pid: 3 * GIB + CONTEXT_BYTES}
    watcher.until_memory(processes=sizes, used_bytes=sum(sizes.values()))
    shares = {small.pid: (0.2, 0.1), large.pid: (0.6, 0.3)}
    watcher.until(lambda: sum(a.processes == shares for a in watcher.all(CardActivity, "0")) > 1)
    before, after = watcher.all(CardActivity, "0")[-2:]
    assert after.seconds == pytest.approx(after.at - before.at)
    assert not watcher.all(CardActivity, "1")

    large.kill()
    watcher.until_memory(processes={small.pid: sizes[small.pid]}, used_bytes=sizes[small.pid])


def test_a_spike_between_two_polls_is_reported(gpus, watch):
    watcher = watch()
    subprocess.run(gpus.workload(mib=1024, seconds=0.2, spike_mib=4096, spike_ms=400), check=True)
    watcher.poll()
    assert max(memory.used_bytes for memory in watcher.all(CardMemory)) == 5 * GIB + CONTEXT_BYTES


def test_a_steady_card_is_not_reported_again_and_its_lists_are_rarely_read(gpus, watch, hold):
    hold(mib=1024)
    watcher = watch()
    totals, lists = gpus.state.memory_calls, gpus.state.list_calls
    watcher.until(lambda: gpus.state.memory_calls > totals + 150)
    assert gpus.state.list_calls - lists < 75
    assert len(watcher.all(CardMemory, "0")) == 1


def test_graphics_and_mps_processes_count_once_each(watch, hold):
    watcher = watch()
    pids = [hold(mib=1024, kind=kind).pid for kind in ("graphics", "mps", "compute+graphics")]
    each = GIB + CONTEXT_BYTES
    watcher.until_memory(processes=dict.fromkeys(pids, each), used_bytes=3 * each)


def test_more_processes_than_the_first_buffer_holds(gpus, watch):
    for pid in range(1, 301):
        gpus.list_process(0, pid, pid * MIB)
    assert watch().memory().processes == {pid: pid * MIB for pid in range(1, 301)}


def test_managed_memory_is_in_the_total_though_no_process_owns_it(watch, hold):
    watcher = watch()
    pid = hold(managed_mib=70 * 1024).pid
    watcher.until_memory(processes={pid: CONTEXT_BYTES}, used_bytes=70 * GIB + CONTEXT_BYTES)


def test_process_memory_that_is_not_available_is_unknown(gpus, watch, hold):
    gpus.hide_process_memory()
    pid = hold(mib=1024).pid
    watch().until_memory(processes={pid: None}, used_bytes=GIB + CONTEXT_BYTES)


def test_a_process_in_a_container_is_listed_under_its_host_pid(watch, hold):
    require_root()
    outer = hold(prefix=[require("unshare"), "--pid", "--mount-proc", "--kill-child"], mib=1024)
    (inner,) = psutil.Process(outer.pid).children()
    assert watch().memory().processes == {inner.pid: GIB + CONTEXT_BYTES}


@pytest.mark.parametrize(
    ("driver", "reserved"), [("current", 0), ("early-535", 0), ("old", RESERVED_BYTES)]
)
def test_every_generation_of_driver_gives_every_process(gpus, watch, driver, reserved):
    gpus.install_driver(driver)
    for pid in (11, 12, 13):
        gpus.list_process(0, pid, pid * GIB)
    watcher = watch()
    memory = watcher.memory()
    assert memory.processes == {11: 11 * GIB, 12: 12 * GIB, 13: 13 * GIB}
    assert (memory.capacity_bytes, memory.used_bytes) == (80 * GIB + reserved, 36 * GIB + reserved)
    vitals = watcher.until(lambda: watcher.last(CardVitals, "0"))
    assert (vitals.temperature_celsius, vitals.throttled["power_cap"]) == (40, False)


def test_impossible_rows_are_rejected(gpus, watch):
    gpus.list_process(0, 0, GIB)
    gpus.list_process(0, 11, 900 * GIB)
    gpus.list_process(0, 12, GIB, busy=0.4)
    gpus.report_junk_utilization(0)
    watcher = watch()
    assert watcher.memory().processes == {11: None, 12: GIB}
    watcher.until(lambda: len(watcher.all(CardActivity)) > 1)
    assert watcher.last(CardActivity).processes == {12: (0.4, 0.2)}


def test_no_utilization_samples_means_idle(watch, hold):
    hold(mib=64)
    watcher = watch()
    assert watcher.until(lambda: watcher.last(CardActivity)).processes == {}
    assert watcher.health.up


def test_mig_slices_are_cards_of_their_own(gpus, watch, hold, monkeypatch):
    _, second = gpus.split_into_slices(0, [10 * GIB, 10 * GIB])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus.uuids[second])
    pid = hold(mib=9000, busy=1).pid
    watcher = watch()
    assert list(watcher.cards) == ["0", "0:0", "0:1", "1"]
    assert watcher.cards["0:1"] == Card("0:1", 0, gpus.uuids[second], "Simulated GPU MIG")
    assert watcher.memory("0").capacity_bytes is None
    assert (watcher.memory("0:0").capacity_bytes, watcher.memory("0:0").used_bytes) == (10 * GIB, 0)
    assert watcher.memory("0:1").processes == {pid: 9000 * MIB + CONTEXT_BYTES}
    vitals = watcher.until(lambda: watcher.last(CardVitals, "0"))
    assert (vitals.utilization_ratio, vitals.temperature_celsius) == (None, 40)
    assert watcher.health.up
    assert [card.gpu for card, _ in list_cards()] == ["0:0", "0:1", "1"]

    gpus.raise_xid(second, 31)
    gpus.raise_xid(0, 79)
    watcher.until(lambda: len(watcher.all(XidSeen)) >= 4)
    events = [(xid.gpu, xid.code) for xid in watcher.all(XidSeen)]
    assert events == [("0:1", 31), ("0", 79), ("0:0", 79), ("0:1", 79)]


def test_a_card_with_no_framebuffer_has_processes_but_no_total(gpus, watch, hold):
    gpus.remove_framebuffer(0)
    watcher = watch()
    sizes = {hold(mib=60 * 1024).pid: 60 * GIB + CONTEXT_BYTES}
    watcher.until_memory(processes=sizes, capacity_bytes=None, used_bytes=None)
    assert watcher.health.up


def test_a_card_that_belongs_to_another_container_is_left_out(gpus, watch):
    gpus.lose(0, pynvml.NVML_ERROR_NO_PERMISSION)
    watcher = watch()
    assert list(watcher.cards) == ["1"]
    assert watcher.health.up


def test_vitals(gpus, watch, hold):
    idle, power_cap, hardware_thermal = 0x1, 0x4, 0x40
    reasons = idle | power_cap | hardware_thermal
    gpus.set_vitals(
        0, throttle_reasons=reasons, ecc_corrected=7, ecc_uncorrected=1, remapped_rows=2
    )
    hold(busy=0.8)
    watcher = watch(busy=False)
    vitals = watcher.until(lambda: watcher.last(CardVitals, "0"))
    assert (vitals.utilization_ratio, vitals.memory_utilization_ratio) == (0.8, 0.4)
    assert (vitals.power_watts, vitals.power_limit_watts) == (350, 700)
    assert vitals.clock_hertz == {"graphics": 1.98e9, "sm": 1.98e9, "memory": 2.6e9}
    assert {name for name, on in vitals.throttled.items() if on} == {
        "power_cap",
        "hardware_thermal",
    }
    assert vitals.ecc_errors == {"corrected": 7, "uncorrected": 1}
    assert vitals.remapped_rows == {"correctable": 0, "uncorrectable": 2}
    assert (vitals.remap_pending, vitals.remap_failed) == (True, False)


def test_every_xid_is_reported_with_its_class(gpus, watch):
    watcher = watch(busy=False)
    for code in (31, 31, 62, 45, 109):
        gpus.raise_xid(1, code)
    watcher.until(lambda: len(watcher.all(XidSeen)) >= 5)
    assert [(xid.code, xid.xid_class) for xid in watcher.all(XidSeen, "1")] == [
        (31, "application"),
        (31, "application"),
        (62, "hardware"),
        (45, "application"),
        (109, "other"),
    ]


def test_a_survey_gives_the_cards_that_answer_and_says_why_not_the_others(gpus):
    gpus.hold_unowned(0, 3 * GIB)
    gpus.lose(1)
    found = survey()
    assert [(card.gpu, memory.used_bytes) for card, memory in found.cards] == [("0", 3 * GIB)]
    assert found.problem == "GPU 1: GPU is lost"
