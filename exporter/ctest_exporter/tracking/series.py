"""Two small ways to remember a changing figure without losing its peaks."""

from collections import deque
from typing import Generic, TypeVar

from ctest_exporter.model.run import Timeline

Detail = TypeVar("Detail")

_MAX_STEPS = 64


class SlidingPeak(Generic[Detail]):
    """The highest value in a window of time. A value holds until the next one."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._replaced: deque[tuple[float, int, Detail]] = deque()  # values fall from left to right
        self._current: tuple[int, Detail] | None = None

    def add(self, at: float, value: int, detail: Detail) -> None:
        if self._current:
            self._replaced.append((at, *self._current))
        self._current = (value, detail)
        while self._replaced and self._replaced[-1][1] <= value:
            self._replaced.pop()
        while self._replaced and self._replaced[0][0] < at - self._seconds:
            self._replaced.popleft()

    def highest(self, now: float) -> tuple[int, Detail] | None:
        for until, value, detail in self._replaced:
            if until >= now - self._seconds:
                return value, detail
        return self._current


class Steps:
    """A figure over the length of a run, in a bounded number of steps."""

    __slots__ = ("_resolution", "_steps", "peak", "value")

    def __init__(self) -> None:
        self.value = self.peak = 0
        self._steps: list[tuple[float, int]] = []
        self._resolution = 0.0

    def add(self, at: float, value: int) -> None:
        self.value, self.peak = value, max(self.peak, value)
        if self._steps and self._steps[-1][1] * 0.98 <= value <= self._steps[-1][1]:
            return
        self._steps.append((at, value))
        while len(self._steps) > _MAX_STEPS:
            self._coarsen()

    def timeline(self, start: float) -> Timeline:
        return tuple((round(max(0.0, at - start), 3), value) for at, value in self._steps)

    def _coarsen(self) -> None:
        """Merges steps that are close in time into their highest. The last one stays as it is."""
        *steps, last = self._steps
        self._resolution = max(self._resolution, 2 * (last[0] - steps[0][0]) / _MAX_STEPS, 0.001)
        merged = [steps[0]]
        for (at, value), (until, _) in zip(steps[1:], self._steps[2:], strict=True):
            if until - merged[-1][0] <= self._resolution:
                merged[-1] = (merged[-1][0], max(merged[-1][1], value))
            else:
                merged.append((at, value))
        if len(merged) >= _MAX_STEPS * 3 // 4:
            self._resolution *= 1.5
        self._steps = [*merged, last]
