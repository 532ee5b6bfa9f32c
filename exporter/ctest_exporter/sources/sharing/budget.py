"""Caps what watching files may cost, whatever the host does."""

from collections.abc import Iterable
from itertools import islice

from ctest_exporter.sources import procfs

# Rough microseconds of CPU, the kernel's share included.
EVENT_COST = 2
USE_COST = 8
FOLDER_COST = 40
_CALL_COST = 1.5

_PER_SECOND = 6_000
_BURST = 120_000

_METER_SECONDS = 0.25
_METERED_PROCESSES = 32
_HARMLESS_CALLS_PER_SECOND = 10_000


class Budget:
    """A token bucket. Once it is spent, watching pauses until it is half full again."""

    def __init__(self) -> None:
        self._left: float = _BURST
        self._refilled = 0.0
        self.spent = False
        self.owed = 0  # for events still queued, so that a storm shows before it is read

    @property
    def tight(self) -> bool:
        return self._left - self.owed < _BURST / 2

    def charge(self, cost: float) -> None:
        self._left = max(self._left - cost, -_BURST / 2)

    def settle(self, now: float) -> None:
        self._left = min(_BURST, self._left + (now - self._refilled) * _PER_SECOND)
        self._refilled = now
        self.spent = self.tight if self.spent else self._left <= self.owed


class CallMeter:
    """Finds the cost that no event shows: calls whose events the kernel merged or muted."""

    def __init__(self) -> None:
        self.writers: set[int] = set()  # PIDs seen to write since the last reading
        self._calls: dict[int, tuple[int, int]] = {}
        self._read_at = 0.0

    def cost(self, now: float, unheard: Iterable[int]) -> float:
        """`unheard` are the processes that may be at work in a muted folder."""
        seconds = now - self._read_at
        if seconds < _METER_SECONDS:
            return 0
        readers = set(islice(unheard, _METERED_PROCESSES))
        pids = readers.union(islice(self.writers, _METERED_PROCESSES))
        before, self._calls = self._calls, {pid: procfs.reads_and_writes(pid) for pid in pids}
        self._read_at, self.writers = now, set()
        cost = 0.0
        for pid in before.keys() & pids:
            reads, writes = (
                new - old for new, old in zip(self._calls[pid], before[pid], strict=True)
            )
            calls = writes + (reads if pid in readers else 0)
            if calls > seconds * _HARMLESS_CALLS_PER_SECOND:
                cost += calls * _CALL_COST
        return cost
