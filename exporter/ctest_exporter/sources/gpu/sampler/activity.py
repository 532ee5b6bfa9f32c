"""How busy each process keeps a card."""

import time
from collections import defaultdict

import pynvml

from ctest_exporter.model.gpu import CardActivity
from ctest_exporter.sources.gpu.sampler.calls import UNSUPPORTED
from ctest_exporter.sources.gpu.sampler.inventory import Device

# The card notes one running process about this often. A query averages the notes after a cursor.
CARD_SAMPLE_MICROSECONDS = 200_000


class ActivityWatch:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._supported = device.is_physical and not device.sliced
        self._was_occupied = False
        self._asked_at = time.monotonic()
        self._cursor = time.time_ns() // 1000

    def read(self, occupied: bool) -> CardActivity | None:
        """Activity since the last call. The driver is asked only around a card's being in use."""
        now, clock = time.monotonic(), time.time_ns() // 1000
        seconds, self._asked_at = now - self._asked_at, now
        worth_asking, self._was_occupied = occupied or self._was_occupied, occupied
        # The driver stamps samples with the wall clock, which may have stepped either way.
        earliest = clock - int(seconds * 1e6) - CARD_SAMPLE_MICROSECONDS
        if not earliest <= self._cursor <= clock:
            self._cursor = earliest
        if not (self._supported and worth_asking):
            self._cursor = clock
            return None

        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(self._device.handle, self._cursor)
        except pynvml.NVMLError as error:
            if error.value not in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
                self._supported = error.value not in UNSUPPORTED
                return None
            samples = []
        since = self._cursor
        by_pid = defaultdict(list)
        for sample in samples:
            percents = (sample.smUtil, sample.memUtil)
            if sample.pid and sample.timeStamp > since and max(percents) <= 100:
                by_pid[sample.pid].append(percents)
                self._cursor = max(self._cursor, min(sample.timeStamp, clock))
        ratios = {
            pid: (_mean_ratio([row[0] for row in rows]), _mean_ratio([row[1] for row in rows]))
            for pid, rows in by_pid.items()
        }
        return CardActivity(now, self._device.card.gpu, seconds, ratios)


def _mean_ratio(percents: list[int]) -> float:
    return sum(percents) / len(percents) / 100
