"""Adds up one family's CPU, disk and RAM from two partial views."""

from dataclasses import dataclass, field

from ctest_exporter.model.processes import MemoryRead, ThreadAccounted, Totals, UsageRead
from ctest_exporter.tracking.series import Steps


@dataclass(slots=True)
class Usage:
    """Samples miss the end of every process, and final accounts miss those still alive.

    Each is a lower bound, so the larger is the better, and the accounts are exact at the end.
    """

    memory: Steps = field(default_factory=Steps)
    unreclaimable_bytes: int = 0  # now, without mapped files
    file_bytes_peak: int = 0
    processes_peak: int = 1
    cpus: int = -1  # a mask; all until read
    _high_water_bytes: int = 0
    _sampled: Totals | None = None
    _accounted: Totals | None = None
    _waits: dict[int, float] = field(default_factory=dict)
    _ended_waits: float = 0.0

    @property
    def totals(self) -> Totals | None:
        if self._sampled and self._accounted:
            return _larger(self._sampled, self._accounted)
        return self._sampled or self._accounted

    @property
    def memory_peak_bytes(self) -> int | None:
        return max(self.memory.peak, self._high_water_bytes) or None

    @property
    def wait_seconds(self) -> float | None:
        return self._ended_waits + sum(self._waits.values()) if self.totals else None

    def add_memory(self, read: MemoryRead) -> None:
        self.memory.add(read.at, read.memory_bytes)
        self.unreclaimable_bytes = read.memory_bytes - read.file_bytes
        self.file_bytes_peak = max(self.file_bytes_peak, read.file_bytes)
        self.processes_peak = max(self.processes_peak, read.processes)

    def add_sample(self, read: UsageRead) -> None:
        self._sampled = _larger(self._sampled or Totals(), read.totals)
        self._high_water_bytes = max(self._high_water_bytes, read.high_water_bytes)
        self.cpus = read.cpus or self.cpus
        self._waits.update(read.wait_seconds)

    def add_account(self, account: ThreadAccounted) -> None:
        self._accounted = (self._accounted or Totals()) + account.totals
        self._high_water_bytes = max(self._high_water_bytes, account.high_water_bytes)
        self._ended_waits += max(account.wait_seconds, self._waits.pop(account.thread, 0.0))


def _larger(one: Totals, other: Totals) -> Totals:
    return Totals(
        max(one.cpu_seconds, other.cpu_seconds),
        max(one.read_bytes, other.read_bytes),
        max(one.written_bytes, other.written_bytes),
    )
