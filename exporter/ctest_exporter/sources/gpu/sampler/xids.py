"""The driver's error events."""

import time
from collections.abc import Callable
from typing import Any

import pynvml

from ctest_exporter.model.gpu import XidClass, XidSeen
from ctest_exporter.sources.gpu.messages import Send
from ctest_exporter.sources.gpu.sampler.calls import UNSUPPORTED, optional
from ctest_exporter.sources.gpu.sampler.inventory import Device

# After NVIDIA's Xid catalogue and its Kubernetes device plugin. Where those two disagree (109) or
# the class depends on a sub-code that NVML does not give (144 to 150), the class is "other".
APPLICATION = {11, 13, 25, 31, 32, 43, 45, 68, 69, 80}
HARDWARE = {46, 48, 62, 64, 74, 79, 94, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158}
WAIT_MILLISECONDS = 5000


def classify(code: int) -> XidClass:
    return "application" if code in APPLICATION else "hardware" if code in HARDWARE else "other"


class XidWatch:
    """Listens from the moment it is made, since the driver replays nothing."""

    def __init__(self, devices: Callable[[], tuple[Device, ...]], send: Send) -> None:
        self._devices = devices
        self._send = send
        self._events: Any = None
        self._registered: set[Device] = set()
        self._register()

    def run(self) -> None:
        while True:
            try:
                if self._events is None or not self._registered:
                    time.sleep(WAIT_MILLISECONDS / 1000)
                else:
                    self._report(pynvml.nvmlEventSetWait_v2(self._events, WAIT_MILLISECONDS))
            except pynvml.NVMLError as error:
                if error.value != pynvml.NVML_ERROR_TIMEOUT:
                    optional("nvmlEventSetFree", self._events)
                    self._events = None
                    self._registered.clear()
                else:
                    time.sleep(0.05)  # a timeout may come at once, and this must not spin
            self._register()

    def _register(self) -> None:
        if self._events is None:
            self._events = optional("nvmlEventSetCreate")
        for device in self._devices() if self._events is not None else ():
            if device.is_physical and not device.error and device not in self._registered:
                try:
                    pynvml.nvmlDeviceRegisterEvents(
                        device.handle, pynvml.nvmlEventTypeXidCriticalError, self._events
                    )
                except pynvml.NVMLError as error:
                    if error.value not in UNSUPPORTED:
                        continue
                self._registered.add(device)

    def _report(self, event: Any) -> None:
        """An event falls on the MIG slice that it names, or else on the card and all its slices."""
        now = time.monotonic()
        # Handles are pointers. A card that has fallen off the bus could not tell its index.
        indexes = {d.card.index for d in self._registered if bytes(d.handle) == bytes(event.device)}
        on_card = [device for device in self._devices() if device.card.index in indexes]
        named = [device for device in on_card if device.instance == event.gpuInstanceId]
        for device in named or on_card:
            self._send(XidSeen(now, device.card.gpu, event.eventData, classify(event.eventData)))
