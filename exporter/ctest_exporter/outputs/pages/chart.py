"""The geometry of one pool's chart: memory stacked by test, against capacity and demand."""

import heapq
import math
import zlib
from collections.abc import Iterable
from itertools import accumulate

from msgspec import Struct

from ctest_exporter.model.run import FAILURES, Run
from ctest_exporter.outputs.pages.columns import (
    Change,
    changes_of,
    highest_moments,
    highest_nearby,
    step_path,
    stretches,
)
from ctest_exporter.outputs.pages.lanes import Bar, culprits, lay_out
from ctest_exporter.outputs.pages.pools import Pool
from ctest_exporter.outputs.pages.window import Tick, Window

HEIGHT = 170
COLOURS = 8
# Below this share of capacity, drawing to scale would flatten the tests into a line.
ZOOM_BELOW = 0.25
MAX_MARKS = 40

TestKey = tuple[str, str]


class Band(Struct, frozen=True):
    test: str | None  # None gathers the tests that have no colour of their own
    colour: str
    path: str


class Chart(Struct, frozen=True, kw_only=True):
    pool: Pool
    focus: Run | None
    ticks: list[Tick]
    levels: list[tuple[int, str]]  # the grid lines' heights and labels
    bands: list[Band]  # from the floor up; each path reaches down to the floor
    colours: dict[TestKey, str]
    outside_path: str | None
    demand_path: str | None
    capacity_y: int | None  # None when it is unknown or above the chart
    oversubscribed: list[tuple[int, int]]
    peak_bytes: int
    marks: list[tuple[float, Run]]  # where failures ended
    bars: list[Bar]

    @property
    def colours_by_name(self) -> dict[str, str]:
        return {test: colour for (_, test), colour in self.colours.items()}


def charts_of(pools: Iterable[Pool], window: Window, focus: Run | None = None) -> list[Chart]:
    charts: list[Chart] = []
    earlier: dict[TestKey, str] = {}
    for pool in pools:
        charts.append(_chart(pool, window, focus, _colours(_tests_to_name(pool, focus), earlier)))
        earlier = charts[-1].colours | earlier
    return charts


def _chart(pool: Pool, window: Window, focus: Run | None, colours: dict[TestKey, str]) -> Chart:
    stacks, outside = _stacks(pool, window, list(colours))
    stacked_peak = max(stack[-1] for stack in stacks)
    with_outside = [stack[-1] + size for stack, size in zip(stacks, outside, strict=True)]
    highest = max(*with_outside, *pool.demand, 2**20)
    capacity = pool.capacity_bytes
    to_scale = capacity if capacity and highest >= capacity * ZOOM_BELOW else 0
    top = max(highest, to_scale) * 1.12

    def path(sizes: Iterable[int]) -> str:
        return step_path((math.ceil(size / top * HEIGHT) for size in sizes), HEIGHT)

    bands = [
        Band(key[1], colours[key], path(stack[band] for stack in stacks))
        for band, key in enumerate(colours)
    ]
    if any(use.timeline and (use.run.project, use.run.test) not in colours for use in pool.uses):
        bands.append(Band(None, "rest", path(stack[-1] for stack in stacks)))
    failures = [use.run for use in pool.uses if use.run.outcome in FAILURES]
    marked = heapq.nlargest(MAX_MARKS, failures, key=lambda run: run.ended)
    return Chart(
        pool=pool,
        focus=focus,
        ticks=window.ticks(focus.started if focus else None),
        levels=[(HEIGHT - round(size / top * HEIGHT), label) for size, label in _levels(top)],
        bands=bands,
        colours=colours,
        outside_path=path(with_outside) if any(outside) else None,
        demand_path=path(pool.demand) if any(pool.demand) else None,
        capacity_y=HEIGHT - math.ceil(to_scale / top * HEIGHT) if to_scale else None,
        oversubscribed=stretches(bool(capacity and size > capacity) for size in pool.demand),
        peak_bytes=max(pool.used) or stacked_peak,
        marks=[(window.percent(run.ended), run) for run in marked if run.ended <= window.until],
        bars=lay_out(pool.uses, window, focus),
    )


def _tests_to_name(pool: Pool, focus: Run | None) -> list[TestKey]:
    """The test in focus and its culprits, then the largest."""
    blamed = culprits(focus)
    peaks: dict[TestKey, int] = {}
    for use in pool.uses:
        if use.timeline:
            key = (use.run.project, use.run.test)
            peaks[key] = max(peaks.get(key, 0), use.peak_bytes or 0)

    def rank(key: TestKey) -> tuple[bool, bool, int]:
        in_focus = focus is not None and key == (focus.project, focus.test)
        return in_focus, key[1] in blamed, peaks[key]

    return heapq.nlargest(COLOURS, peaks, key=rank)


def _stacks(pool: Pool, window: Window, named: list[TestKey]) -> tuple[list[list[int]], list[int]]:
    """For each column, the top of each band, and the use that no test accounts for."""
    band_of = {key: band for band, key in enumerate(named)}
    changes: list[Change] = []
    for use in (*pool.uses, *pool.near_uses):
        band = band_of.get((use.run.project, use.run.test), len(named))
        changes.extend(changes_of(use.run, use.timeline, band))
    changes.sort()
    bands = len(named) + 1
    stacks = [list(accumulate(held)) for held in highest_moments(changes, bands, window)]
    explained = highest_nearby(changes, bands, window) if any(pool.used) else pool.used
    return stacks, [max(used - held, 0) for used, held in zip(pool.used, explained, strict=True)]


def _colours(tests: list[TestKey], earlier: dict[TestKey, str]) -> dict[TestKey, str]:
    """Where it is free, a test keeps its colour from the charts above and from the last visit."""
    colours: dict[TestKey, str] = {}
    for key in sorted(tests, key=lambda key: key not in earlier):
        wish = zlib.crc32(key[1].encode(errors="replace"))
        choices = [f"c{(wish + shift) % COLOURS}" for shift in range(COLOURS)]
        choices.sort(key=lambda colour: (colour != earlier.get(key), colour in earlier.values()))
        colours[key] = next(colour for colour in choices if colour not in colours.values())
    return {key: colours[key] for key in tests}


def _levels(top: float) -> list[tuple[float, str]]:
    unit, name = (2**30, "GiB") if top >= 2**31 else (2**20, "MiB")
    least = top / unit / 6
    decade = 10 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    return [(n * step * unit, f"{n * step:g} {name}") for n in range(1, int(top / unit / step) + 1)]
