"""The span of time that a page's charts show."""

import math
import time
from collections.abc import Sequence

from msgspec import Struct

from ctest_exporter.model.run import Run

# A pause longer than this ends a spell of activity.
PAUSE_SECONDS = 30
# A card's load is its highest in a second or two, so it can stem from a test this far away.
LOAD_BLUR_SECONDS = 3
MAX_TICKS = 8
TICK_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
TICK_STEPS_IN_HOURS = (1, 2, 3, 6, 12, 24)


class Tick(Struct, frozen=True):
    percent: float
    label: str


class Window(Struct, frozen=True):
    since: float
    until: float

    @property
    def seconds(self) -> float:
        return self.until - self.since

    @property
    def blurred(self) -> "Window":
        return Window(self.since - LOAD_BLUR_SECONDS, self.until + LOAD_BLUR_SECONDS)

    def percent(self, at: float) -> float:
        return round(min(max((at - self.since) / self.seconds, 0), 1) * 100, 2)

    def shows(self, run: Run) -> bool:
        return run.started <= self.until and run.ended >= self.since

    def ticks(self, origin: float | None = None) -> list[Tick]:
        """Times of day, or times from `origin`."""
        steps = (*TICK_STEPS, *(hours * 3600 for hours in TICK_STEPS_IN_HOURS))
        least = self.seconds / MAX_TICKS
        step = next((step for step in steps if step >= least), math.ceil(least / 86400) * 86400)
        zero = -time.localtime(self.since).tm_gmtoff if origin is None else origin
        ticks = []
        for count in range(
            math.ceil((self.since - zero) / step), int((self.until - zero) / step) + 1
        ):
            at = zero + count * step
            label = _clock(at, step) if origin is None else _offset(count * step, step)
            ticks.append(Tick(self.percent(at), label))
        return ticks


def padded(since: float, until: float, share: float) -> Window:
    margin = max((until - since) * share, 0.05)
    return Window(since - margin, max(since, until) + margin)


def around(run: Run) -> Window:
    """Little follows the end, where later runs would only crowd out the neighbours."""
    window = padded(run.started, run.ended, 0.2)
    return Window(window.since, min(window.until, max(run.started, run.ended) + 5))


def spanning(runs: Sequence[Run]) -> Window:
    return padded(min(run.started for run in runs), max(run.ended for run in runs), 0.02)


def latest_spell(runs: Sequence[Run]) -> list[Run]:
    """The runs since the last pause."""
    spell: list[Run] = []
    since = math.inf
    for run in sorted(runs, key=lambda run: -run.ended):
        if spell and run.ended < since - PAUSE_SECONDS:
            break
        spell.append(run)
        since = min(since, run.started)
    return spell


def _clock(at: float, step: float) -> str:
    whole, hundredths = divmod(round(at * 100), 100)
    layout = "%-d %b" if step >= 86400 else "%H:%M" if step >= 60 else "%H:%M:%S"
    return time.strftime(layout, time.localtime(whole)) + (f".{hundredths:02}" if step < 1 else "")


def _offset(seconds: float, step: float) -> str:
    size, unit = (3600, "h") if step >= 3600 else (60, "min") if step >= 60 else (1, "s")
    return f"{seconds / size:+g} {unit}" if seconds else "start"
