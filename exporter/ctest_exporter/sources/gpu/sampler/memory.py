"""Follows one card's memory, with as few driver calls as will catch a short spike."""

import time
from collections import deque

import pynvml

from ctest_exporter.model.gpu import CardDown, CardMemory
from ctest_exporter.sources.gpu.messages import Send
from ctest_exporter.sources.gpu.sampler.calls import ProcessList, memory_reader
from ctest_exporter.sources.gpu.sampler.inventory import Device

# After a move, the process list is read first and on every tick: one process may free what another
# takes, which leaves the total as it was, and a second call may wait until a spike is over.
ALERT_SECONDS = 1.0
# The longest that each reading is skipped.
TOTAL_SECONDS = 0.05
LIST_SECONDS = 0.25
RARE_LISTS_SECONDS = 1.0
IDLE_LISTS_SECONDS = 5.0
# Unowned memory that moves by this much may be a graphics or MPS process.
UNEXPLAINED_BYTES = 32 * 2**20
RETRY_SECONDS = 1.0


class MemoryWatch:
    def __init__(self, device: Device, send: Send) -> None:
        self.device = device
        self.processes: dict[int, int | None] = {}
        self.failing = False
        self._send = send
        self._read_total = memory_reader(device.handle)
        self._compute = ProcessList(device.handle, "Compute")
        self._rare = [ProcessList(device.handle, kind) for kind in ("Graphics", "MPSCompute")]
        self._rare_found: list[dict[int, int | None]] = [{}, {}]
        self._total: tuple[int | None, int | None] = (None, None)
        self._unowned: deque[int] = deque(maxlen=3)
        self._reported: object = None
        self._alert_until = self._retry_at = float("-inf")
        self._total_at = self._list_at = self._rare_at = float("-inf")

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
            self.failing = False
        except pynvml.NVMLError as error:
            self._fail(now, str(error))

    def _sample(self, now: float, busy: bool) -> None:
        settled = len(set(self._unowned)) == 1
        list_seconds = LIST_SECONDS if busy else IDLE_LISTS_SECONDS
        if now < self._alert_until or now - self._list_at >= list_seconds or not settled:
            computing = self._compute.read()
            at = time.monotonic()
            unchanged = computing == self.processes and settled
            if unchanged and now - self._total_at < TOTAL_SECONDS:
                return
            total = self._read_total()
        else:
            total = self._read_total()
            if total == self._total and total[1] is not None:
                return
            computing = self._compute.read()
            at = time.monotonic()
        self._list_at = self._total_at = now

        capacity, used = total
        rare_seconds = RARE_LISTS_SECONDS if busy else IDLE_LISTS_SECONDS
        processes = self._merge(computing, capacity, ask_all=False)
        if now - self._rare_at >= rare_seconds or self._is_unexplained(used, processes):
            self._rare_at = now
            processes = self._merge(computing, capacity, ask_all=True)
        if self._reported and (total != self._total or processes != self.processes):
            self._alert_until = now + ALERT_SECONDS
        self._total, self.processes = total, processes

        # An allocation between the two calls looks like memory that nobody owns, and would count
        # twice towards demand. Unowned memory is believed once a few readings agree on it.
        self._unowned.append(_unowned(used, processes))
        if used is not None:
            used -= self._unowned[-1] - min(self._unowned)
        self._report(at, capacity, used)

    def _merge(
        self, computing: dict[int, int | None], capacity: int | None, ask_all: bool
    ) -> dict[int, int | None]:
        """A process in several lists has the same memory in each, so it counts once."""
        processes: dict[int, int | None] = {}
        for position, rare in enumerate(self._rare):
            if ask_all or self._rare_found[position]:
                self._rare_found[position] = rare.read()
                processes |= self._rare_found[position]
        processes |= computing
        if capacity is None:
            return processes
        return {pid: None if size and size > capacity else size for pid, size in processes.items()}

    def _is_unexplained(self, used: int | None, processes: dict[int, int | None]) -> bool:
        """Only a rise that a second reading confirms, as contexts cause brief ones all the time."""
        if len(self._unowned) < 2:
            return False
        risen_to = min(_unowned(used, processes), self._unowned[-1])
        return risen_to - self._unowned[-2] >= UNEXPLAINED_BYTES

    def _report(self, at: float, capacity: int | None, used: int | None) -> None:
        if (figures := (capacity, used, self.processes)) != self._reported:
            self._reported = figures
            self._send(CardMemory(at, self.device.card.gpu, *figures))

    def _fail(self, now: float, reason: str) -> None:
        if not self.failing:
            self._send(CardDown(now, self.device.card.gpu, reason))
        self.failing, self.processes, self._reported = True, {}, None
        self._unowned.clear()
        self._retry_at = now + RETRY_SECONDS


def _unowned(used: int | None, processes: dict[int, int | None]) -> int:
    return max((used or 0) - sum(filter(None, processes.values())), 0)
