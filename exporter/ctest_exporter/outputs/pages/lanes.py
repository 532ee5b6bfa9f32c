"""Lays runs out as bars, side by side where they overlap."""

from collections.abc import Sequence

from msgspec import Struct

from ctest_exporter.model.run import FAILURES, Run
from ctest_exporter.outputs.pages.pools import Use
from ctest_exporter.outputs.pages.window import Window

MAX_LANES = 12
MAX_BARS = 200
# The finest steps in which bars are told apart, across the whole chart.
SLOTS = 1000


class Bar(Struct, frozen=True):
    use: Use
    lane: int
    left: float  # percent
    width: float


def culprits(run: Run | None) -> set[str]:
    return {test for cause in run.causes for test in cause.tests} if run else set()


def lay_out(uses: Sequence[Use], window: Window, focus: Run | None) -> list[Bar]:
    """Where not all fit, the run in focus and its culprits stay, then failures, then long runs."""
    blamed = culprits(focus)

    def rank(use: Use) -> tuple[bool, bool, bool, float]:
        run = use.run
        in_focus = focus is not None and run.id == focus.id
        return in_focus, run.test in blamed, run.outcome in FAILURES, run.seconds

    chosen = _pack(sorted(uses, key=rank, reverse=True), window)
    # Packing in order of time takes the fewest lanes, and reads as the tests were started.
    return _pack(sorted((bar.use for bar in chosen), key=lambda use: use.run.started), window)


def _pack(uses: Sequence[Use], window: Window) -> list[Bar]:
    bars: list[Bar] = []
    taken = [0] * MAX_LANES  # for each lane, a bit per slot
    for use in uses:
        first = min(round(window.percent(use.run.started) * SLOTS / 100), SLOTS - 1)
        width = max(round(window.percent(use.run.ended) * SLOTS / 100) - first, 1)
        slots = ((1 << width) - 1) << first
        lane = next((lane for lane in range(MAX_LANES) if not taken[lane] & slots), None)
        if lane is not None:
            taken[lane] |= slots
            bars.append(Bar(use, lane, first * 100 / SLOTS, width * 100 / SLOTS))
        if len(bars) == MAX_BARS:
            break
    return bars
