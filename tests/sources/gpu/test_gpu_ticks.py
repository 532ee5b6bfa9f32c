"""Races between two driver calls, which only a scripted driver can time exactly."""

from types import SimpleNamespace

import pynvml
import pytest

from ctest_exporter.model.gpu import Card, CardDown
from ctest_exporter.sources.gpu.sampler import activity, memory
from ctest_exporter.sources.gpu.sampler.inventory import Device
from tests.support.tools import GIB

DEVICE = Device(Card("0", 0, "GPU-0", "scripted"))


class ScriptedCard:
    def __init__(self, monkeypatch):
        self.lists = {"Compute": {1: GIB}, "Graphics": {}, "MPSCompute": {}}
        self.before_total = {}  # what compute processes change to just before the total is read
        self.unowned = 0
        self.errors = []
        self.sent = []
        self._now = 0.0
        monkeypatch.setattr(memory, "memory_reader", lambda _: self._total)
        monkeypatch.setattr(
            memory, "ProcessList", lambda _, kind: SimpleNamespace(read=self.lists[kind].copy)
        )
        self._watch = memory.MemoryWatch(DEVICE, self.sent.append)

    def _total(self):
        if self.errors:
            raise pynvml.NVMLError(self.errors.pop())
        self.lists["Compute"].update(self.before_total)
        return 80 * GIB, self.unowned + sum(sum(sizes.values()) for sizes in self.lists.values())

    def tick(self, count=1):
        for _ in range(count):
            self._now += 0.01
            self._watch.sample(self._now, busy=True)


@pytest.fixture
def card(monkeypatch):
    card = ScriptedCard(monkeypatch)
    card.tick(5)
    return card


def test_an_allocation_between_two_calls_never_shows_as_unowned_memory(card):
    card.lists["Compute"][2] = GIB
    card.tick()
    card.lists["Compute"][2] = 2 * GIB
    card.before_total = {1: 30 * GIB}
    card.tick(5)
    assert all(seen.used_bytes == sum(seen.processes.values()) for seen in card.sent)
    assert card.sent[-1].used_bytes == 32 * GIB


def test_memory_that_is_still_being_freed_is_not_unowned_but_memory_that_stays_is(card):
    for pid, left_behind in ((2, 0), (3, 4 * GIB)):
        card.lists["Compute"][pid] = 45 * GIB
        card.tick(5)
        card.unowned = card.lists["Compute"].pop(pid)
        card.tick(30)
        card.unowned = left_behind
        card.tick(5)
    assert all(seen.used_bytes == sum(seen.processes.values()) for seen in card.sent)
    card.tick(100)
    assert card.sent[-1].used_bytes == 5 * GIB


def test_one_failed_call_is_not_a_failed_card(card):
    card.errors = [pynvml.NVML_ERROR_UNKNOWN] * 2
    card.tick(5)
    assert len(card.sent) == 1
    card.errors = [pynvml.NVML_ERROR_UNKNOWN] * 3
    card.tick(3)
    assert isinstance(card.sent[-1], CardDown)


def test_a_swap_that_leaves_the_total_unchanged_is_seen_on_the_next_tick(card):
    card.lists["Compute"].update({1: 5 * GIB, 2: GIB})
    card.tick(2)
    card.lists["Compute"].update({1: GIB, 2: 5 * GIB})
    card.tick()
    assert card.sent[-1].processes == {1: GIB, 2: 5 * GIB}


def test_a_graphics_process_is_found_within_two_ticks_of_taking_memory(card):
    card.lists["Graphics"][2] = GIB
    card.tick(2)
    assert (card.sent[-1].processes, card.sent[-1].used_bytes) == ({1: GIB, 2: GIB}, 2 * GIB)


@pytest.mark.parametrize("step_seconds", [-3600, 3600])
def test_the_utilization_cursor_follows_a_clock_step(monkeypatch, step_seconds):
    clock = SimpleNamespace(wall=10**6, steady=0)
    fake_time = SimpleNamespace(monotonic=lambda: clock.steady, time_ns=lambda: clock.wall * 10**9)
    cursors = []
    monkeypatch.setattr(activity, "time", fake_time)
    monkeypatch.setattr(
        activity.pynvml, "nvmlDeviceGetProcessUtilization", lambda _, at: cursors.append(at) or []
    )
    watch = activity.ActivityWatch(DEVICE)
    clock.steady += 1
    clock.wall += 1 + step_seconds
    watch.read(occupied=True)
    assert 1 <= clock.wall - cursors[0] / 1e6 < 1.5
