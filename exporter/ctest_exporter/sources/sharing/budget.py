"""Caps what watching files may cost, whatever the host does."""

# Rough microseconds of CPU, the kernel's share included.
EVENT_COST = 2
USE_COST = 4
FOLDER_COST = 40

_PER_SECOND = 7_000
_BURST = 140_000


class Budget:
    """A token bucket. Once it is spent, watching pauses until it is half full again."""

    def __init__(self) -> None:
        self._left: float = _BURST
        self._refilled = 0.0
        self.spent = False

    @property
    def tight(self) -> bool:
        return self._left < _BURST / 2

    def charge(self, cost: int) -> None:
        self._left = max(self._left - cost, -_BURST / 2)

    def settle(self, now: float) -> None:
        self._left = min(_BURST, self._left + (now - self._refilled) * _PER_SECOND)
        self._refilled = now
        self.spent = self.tight if self.spent else self._left <= 0
