"""Follows one card's memory, with as few driver calls as will catch a short spike."""

import time
from contextlib import suppress

import pynvml

from ctest_exporter.model.gpu import CardDown, CardMemory
from ctest_exporter.sources.gpu.messages import Send
from ctest_exporter.sources.gpu.sampler.calls import ProcessList, memory_reader
from ctest_exporter.sources.gpu.sampler.inventory import Device
from ctest_exporter.sources.gpu.sampler.unowned import Sizes, Unowned

# While a context is made or dropped, the call for the total sleeps until the driver is free, but
# the call for the process list spins. So the total is always read first, and the list sparingly.
# After a rise it is read on every tick: one process may free what another takes, and leave the
# total as it was.
ALERT_SECONDS = 0.1
# The longest that each list is skipped.
LIST_SECONDS = 0.25
RARE_LISTS_SECONDS = 1.0
IDLE_LISTS_SECONDS = 5.0
# One failed call is not a failed card, unless the driver says that the card is lost.
ERRORS_IN_A_ROW = 3
RETRY_SECONDS = 1.0


class MemoryWatch:
    def __init__(self, device: Device, send: Send) -> None:
        self.device = device
        self.processes: Sizes = {}
        self.failing = False
        self._send = send
        self._read_total = memory_reader(device.handle)
        self._compute = ProcessList(device.handle, "Compute")
        self._rare = [ProcessList(device.handle, kind) for kind in ("Graphics", "MPSCompute")]
        self._rare_found: list[Sizes] = [{}, {}]
        self._total: tuple[int | None, int | None] = (None, None)
        self._unowned = Unowned()
        self._errors = 0
        self._reported: object = None
        self._alert_until = self._retry_at = float("-inf")
        self._list_at = self._rare_at = float("-inf")

    def sample(self, now: float, busy: bool) -> None:
        if now < self._retry_at:
            return
        if self.device.error:
            self._fail(now, self.device.error)
            return
        try:
            if self.device.sliced:
                self._read_total()  # only to learn whether the card answers
                self._report(now, None, None)
            else:
                self._sample(now, busy)
            self.failing, self._errors = False, 0
        except pynvml.NVMLError as error:
            self._errors += 1
            lost = error.value == pynvml.NVML_ERROR_GPU_IS_LOST
            if lost or self._errors >= ERRORS_IN_A_ROW or not self._reported:
                self._fail(now, str(error))

    def _sample(self, now: float, busy: bool) -> None:
        total = self._read_total()
        if busy:
            due = now < self._alert_until or now - self._list_at >= LIST_SECONDS
        else:
            due = now - self._list_at >= IDLE_LISTS_SECONDS or not self._unowned.is_settled
        if total == self._total and total[1] is not None and not due and not self._errors:
            return
        computing = self._compute.read()
        at = self._list_at = time.monotonic()

        capacity, used = total
        rare_seconds = RARE_LISTS_SECONDS if busy else IDLE_LISTS_SECONDS
        processes = self._merge(computing, capacity, ask_all=False)
        if now - self._rare_at >= rare_seconds or self._unowned.has_risen(used or 0, processes):
            self._rare_at = now
            processes = self._merge(computing, capacity, ask_all=True)
        if (used or 0) > (self._total[1] or 0) or any(
            (size or 0) > (self.processes.get(pid) or 0) for pid, size in processes.items()
        ):
            self._alert_until = at + ALERT_SECONDS
        self._total, self.processes = total, processes
        doubtful = self._unowned.doubtful_bytes(now, used or 0, processes)
        self._report(at, capacity, used and used - doubtful)

    def _merge(self, computing: Sizes, capacity: int | None, ask_all: bool) -> Sizes:
        """A process in several lists has the same memory in each, so it counts once."""
        processes: Sizes = {}
        for position, rare in enumerate(self._rare):
            if ask_all or self._rare_found[position]:
                with suppress(pynvml.NVMLError):  # the other calls tell whether the card is up
                    self._rare_found[position] = rare.read()
                processes |= self._rare_found[position]
        processes |= computing
        if capacity is None:
            return processes
        return {pid: None if size and size > capacity else size for pid, size in processes.items()}

    def _report(self, at: float, capacity: int | None, used: int | None) -> None:
        if (figures := (capacity, used, self.processes)) != self._reported:
            self._reported = figures
            self._send(CardMemory(at, self.device.card.gpu, *figures))

    def _fail(self, now: float, reason: str) -> None:
        if not self.failing:
            self._send(CardDown(now, self.device.card.gpu, reason))
        self.failing, self.processes, self._reported = True, {}, None
        self._unowned = Unowned()
        self._retry_at = now + RETRY_SECONDS
