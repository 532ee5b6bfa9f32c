"""Memory that is in a card's total but in no process's figure.

The total and the process list never change at quite the same moment. Taken as read, a test's memory
would then count twice towards demand: as what the test needs, and as memory outside any test.
"""

from collections import deque

Sizes = dict[int, int | None]

# An allocation may fall between the two calls, so a rise counts once this many readings agree.
READINGS = 3
# A process may leave the list before its memory is free. After this long, the memory has leaked.
FREEING_SECONDS = 1.0
# A rise by this much may be a graphics or MPS process.
UNEXPLAINED_BYTES = 32 * 2**20


class Unowned:
    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=READINGS)
        self._processes: Sizes = {}
        self._freeing: list[tuple[float, int]] = []  # until when, and how many bytes

    @property
    def is_settled(self) -> bool:
        return len(set(self._recent)) == 1 and not self._freeing

    def has_risen(self, used: int, processes: Sizes) -> bool:
        """Only if a second reading confirms it, as new contexts cause brief rises all the time."""
        if len(self._recent) < 2:
            return False
        risen_to = min(_remainder(used, processes), self._recent[-1])
        return risen_to - self._recent[-2] >= UNEXPLAINED_BYTES

    def doubtful_bytes(self, now: float, used: int, processes: Sizes) -> int:
        """Takes a reading, and returns how much of `used` not to believe yet."""
        unowned = _remainder(used, processes)
        rise = unowned - self._recent[-1] if self._recent else 0
        self._freeing = [entry for entry in self._freeing if entry[0] > now]
        if rise > 0 and (given_up := _given_up(self._processes, processes)):
            self._freeing.append((now + FREEING_SECONDS, min(rise, given_up)))
        while rise < 0 and self._freeing:
            until, size = self._freeing.pop()
            rise += size
            if rise > 0:
                self._freeing.append((until, rise))
        self._recent.append(unowned)
        self._processes = processes
        return max(unowned - min(self._recent), sum(size for _, size in self._freeing))


def _remainder(used: int, processes: Sizes) -> int:
    return max(used - sum(filter(None, processes.values())), 0)


def _given_up(before: Sizes, after: Sizes) -> int:
    return sum(max((size or 0) - (after.get(pid) or 0), 0) for pid, size in before.items())
