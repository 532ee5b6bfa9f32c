"""The sampler's threads: memory on every tick, slow calls, Xid events, and the agent's orders."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
import pynvml

from ctest_exporter.model.gpu import CardVitals
from ctest_exporter.sources.gpu.messages import BUSY, Heartbeat, Message, NoCards
from ctest_exporter.sources.gpu.sampler import vitals
from ctest_exporter.sources.gpu.sampler.activity import ActivityWatch
from ctest_exporter.sources.gpu.sampler.inventory import Device, describe, find_devices
from ctest_exporter.sources.gpu.sampler.memory import MemoryWatch
from ctest_exporter.sources.gpu.sampler.xids import XidWatch

HEARTBEAT_SECONDS = 1.0
IDLE_TICK_SECONDS = 1.0
ACTIVITY_SECONDS = 0.6
IDLE_SLOW_TICK_SECONDS = 2.0
LOAD_SECONDS = 3.0
IDLE_LOAD_SECONDS = 15.0
CONDITION_SECONDS = 30.0
# The heartbeat stops while one card's slow calls take longer than this.
STUCK_SECONDS = 2.0

DRIVER_FOLDER = "/proc/driver/nvidia/gpus"  # there without the library, tests may still use cards
ABSENT = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "no NVIDIA driver: libnvidia-ml.so.1 was not found",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "no NVIDIA driver is loaded",
}

_busy = threading.Event()
_sending = threading.Lock()


def send(message: Message) -> None:
    # The leading newline parts it from anything that the driver's library has printed.
    with _sending:
        sys.stdout.buffer.write(b"\n" + msgspec.json.encode(message) + b"\n")
        sys.stdout.buffer.flush()


class Sampler:
    def __init__(self, devices: tuple[Device, ...]) -> None:
        self.devices = devices  # replaced by the slow thread
        self._watches: list[MemoryWatch] = []  # replaced by the fast thread
        self._slow_calls_began: float | None = None

    def follow_memory(self, interval: float) -> None:
        listed: tuple[Device, ...] = ()
        beat_at = float("-inf")
        while True:
            if self.devices is not listed:
                listed = self.devices
                send(describe(listed))
                self._watches = [MemoryWatch(device, send) for device in listed]
            now, busy = time.monotonic(), _busy.is_set()
            for watch in self._watches:
                watch.sample(now, busy)
            slow_seconds = now - (self._slow_calls_began or now)
            if now - beat_at >= HEARTBEAT_SECONDS and slow_seconds < STUCK_SECONDS:
                beat_at = now
                send(Heartbeat())
            if busy:
                # A call that had to wait gave a fresh answer, so the next need not follow at once.
                time.sleep(max(now + interval - time.monotonic(), interval / 2))
            else:
                _busy.wait(IDLE_TICK_SECONDS)

    def follow_the_rest(self) -> None:
        activity: dict[Device, ActivityWatch] = {}
        reported: dict[Device, CardVitals] = {}
        watches: list[MemoryWatch] = []
        load_at = condition_at = float("-inf")
        while True:
            now = self._slow_calls_began = time.monotonic()
            busy = _busy.is_set()
            if watches is not self._watches:
                watches, reported = self._watches, {}
                activity = {watch.device: ActivityWatch(watch.device) for watch in watches}
            load_due = now - load_at >= (LOAD_SECONDS if busy else IDLE_LOAD_SECONDS)
            condition_due = now - condition_at >= CONDITION_SECONDS
            for watch in watches:
                device, self._slow_calls_began = watch.device, time.monotonic()
                if watch.failing or device.error or not device.is_physical:
                    reported.pop(device, None)
                    continue
                if seen := activity[device].read(occupied=busy and bool(watch.processes)):
                    send(seen)
                before = reported.get(device)
                latest = before or CardVitals(device.card.gpu)
                if load_due or not before:
                    latest = vitals.with_load(latest, device.handle)
                if condition_due or not before:
                    latest = vitals.with_condition(latest, device.handle)
                if load_due or latest != before:
                    reported[device] = latest
                    send(latest)
            if condition_due or any(watch.failing for watch in watches):
                self._look_for_changes()
            load_at = now if load_due else load_at
            condition_at = now if condition_due else condition_at
            self._slow_calls_began = None
            if busy or not watches:
                time.sleep(ACTIVITY_SECONDS)
            else:
                _busy.wait(IDLE_SLOW_TICK_SECONDS)

    def _look_for_changes(self) -> None:
        with suppress(pynvml.NVMLError):
            if (devices := find_devices(self.devices)) != self.devices:
                self.devices = devices


def take_orders() -> None:
    """Returns when the agent has gone, however it went and whatever the other threads wait on."""
    while orders := os.read(sys.stdin.fileno(), 4096):
        (_busy.set if orders.endswith(BUSY) else _busy.clear)()


def start_essential(work: Callable[[], None]) -> None:
    """When this thread ends, so does the process."""

    def run() -> None:
        try:
            work()
        except Exception as error:
            os.write(sys.stderr.fileno(), f"\n{error!r}\n".encode())
        finally:
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


def sample(interval: float) -> None:
    try:
        pynvml.nvmlInit()
        devices = find_devices()
    except pynvml.NVMLError as error:
        reason = ABSENT.get(error.value, f"NVML cannot start: {error}")
        send(NoCards(reason, absent=error.value in ABSENT and not os.path.exists(DRIVER_FOLDER)))
        return
    if not devices:
        send(NoCards("the NVIDIA driver shows no card that this user may open", absent=True))
        return
    sampler = Sampler(devices)
    start_essential(XidWatch(lambda: sampler.devices, send).run)
    start_essential(sampler.follow_the_rest)
    sampler.follow_memory(interval)


def main(interval: float) -> None:
    start_essential(lambda: sample(min(interval, IDLE_TICK_SECONDS)))
    take_orders()
    os._exit(0)  # nvmlShutdown could hang, and exiting closes every handle just as well
